"""What a Keras export says of its run: all that scoring needs, and nothing of any patient."""

import json
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.naming import NamingRule
from oscc_tl.runs.record import ModelRecord, RunRecord, read_finished_record, record_in
from oscc_tl.runs.sharing.record import LOCAL_MODEL, shareable
from oscc_tl.tasks.calibration import Calibration

# The model's last layer, which holds an `Exported` as JSON.
LAYER = "export"
# By these a bag of another encoder is known.
_OF_THE_ENCODER = ("weights_sha256", "encoder_key", "feat_type")


class ExportedMember(BaseModel):
    """One of the models whose mean answer the file gives."""

    calibration: Calibration
    # An out-of-distribution detector of one row, the mean of all, and int8's ranges.
    familiar: dict[str, list[list[float]] | list[float]]
    ranges: dict[str, list[list[float]]]


class Exported(BaseModel):
    record: RunRecord
    # For each way of summing up a group.
    calibrations: dict[str, Calibration]
    members: list[ExportedMember]
    # Where the model learned from bags: the network that made them, and its numbers.
    encoder: ModelRecord | None = None
    encoder_precision: str = "float32"
    # How files make patients.
    naming: NamingRule | None = None
    # For a patient's page: the run's scores as `train` printed them, and the doubts about them.
    scores: list[str] = []
    doubts: list[str] = []


def exportable(record: RunRecord) -> RunRecord:
    """A shareable copy that can be read again, and scored with."""
    shared = shareable(record)
    model = "custom" if shared.settings.model == LOCAL_MODEL else shared.settings.model
    shared.settings = shared.settings.model_copy(update={"model": model, "group_pattern": None})
    if (bags := record.data.bags) and shared.data.bags:
        kept = {
            *_OF_THE_ENCODER,
            *(["encoder"] if shared.data.bags.encoder == bags.encoder else []),
        }
        shared.data.bags.attributes |= {k: v for k, v in bags.attributes.items() if k in kept}
    return shared


def is_export(path: Path) -> bool:
    return path.is_file() or (path.suffix == ".keras" and not path.exists())


def read_export(path: Path) -> Exported:
    """Without Keras: the file is a zip archive."""
    if not path.exists():
        raise UserError(f"There is no {path}. Give a run's folder, or its Keras export.")
    if path.suffix != ".keras":
        raise UserError(
            f"{path} is no run folder, and is not named .keras. Give train's --out, or the file "
            "from oscc-tl export --format keras."
        )
    try:
        with ZipFile(path) as archive:
            last = json.loads(archive.read("config.json"))["config"].get("layers", [{}])[-1]
        if last.get("name") != LAYER:
            raise UserError(
                f"{path} is a plain Keras model, as a run's own file and the exports of 0.2 or "
                "earlier are. It lacks the scale, the tile rule and the thresholds. Give the run's "
                "folder, or ask its owner for a new file from oscc-tl export --format keras."
            )
        content = json.loads(last["config"]["about"])
        return Exported.model_validate(content | {"record": record_in(content["record"], path)})
    except (BadZipFile, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged or cut short. Copy it again.") from error


def read_model_record(path: Path) -> RunRecord:
    """Of a finished run's folder, or of its export."""
    return read_export(path).record if is_export(path) else read_finished_record(path)
