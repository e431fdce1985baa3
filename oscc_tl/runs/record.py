"""run.json: what a run was asked to do, and what it found out on the way."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ValidationError, computed_field

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import Notice
from oscc_tl.runs.names import RECORD
from oscc_tl.runs.record_upgrades.formats import FORMAT_VERSION, upgraded
from oscc_tl.settings import Settings
from oscc_tl.storage.files import write_json
from oscc_tl.tasks import task_type
from oscc_tl.tasks.calibration import Calibration

if TYPE_CHECKING:
    from oscc_tl.tasks.task import Task


class WeightsRecord(BaseModel):
    source: str
    licence: str
    sha256: str | None = None
    # The source that was tried first and could not be reached.
    instead_of: str | None = None


class ModelRecord(BaseModel):
    name: str
    parameters: int
    trainable_parameters: int
    depth: int
    frozen_depth: int
    image_size: int
    scaling: str
    weights: WeightsRecord


class BagsRecord(BaseModel):
    width: int
    encoder: str | None = None
    # The median number in a bag.
    tiles: int
    # Those that all the bags share. From `embed`, they say how to make a bag of a new slide.
    attributes: dict[str, str | int | float] = {}
    # What each was made of. Earlier formats did not say.
    noun: Literal["photograph", "slide"] | None = None


class CutRecord(BaseModel):
    """Pictures that `train` cut into tiles itself."""

    noun: Literal["photograph", "slide"]
    # The median number that was kept of one picture.
    tiles: int = 0
    # Whether slides' JPEG tiles were decoded at a reduced size, as new ones must then be.
    low_power: bool = False
    # For outlines: the pixels from one tile to the next, and the patches across a tile.
    stride: int | None = None
    patches_across: int | None = None


class DataRecord(BaseModel):
    fingerprint: str
    synthetic: bool = False
    credit: str | None = None
    # How groups were formed; None for a random split.
    grouped_by: Notice | None = None
    # Images of each class in each split.
    counts: dict[str, dict[str, int]]
    # Images left out, by reason. left_out.csv names them.
    left_out: dict[str, int] = {}
    # Files, and groups, before any was left out. None in older runs, and without groups.
    found: int | None = None
    groups_found: int | None = None
    # Groups that lost their last file, or never had one, by reason.
    groups_left_out: dict[str, int] = {}
    # A tile's width and height before resizing.
    field_px: tuple[int, int]
    # The greatest short side and long side of a picture that is one tile.
    largest_px: tuple[int, int]
    resize_filter: str
    # Which tiles of a large image count: the text of a TissueRule. None means the default rule.
    tissue_rule: str | None = None
    # How files become pixels: the text of a Reading.
    reading: str = "sRGB"
    microns_per_pixel: float | None = None
    # None in a run on images. A run on bags has sizes of 0.
    bags: BagsRecord | None = None
    cut: CutRecord | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grouping(self) -> str | None:
        """In words."""
        return str(self.grouped_by) if self.grouped_by else None

    @property
    def learned_from_bags(self) -> bool:
        """Whether the head learned from whole bags of tiles, and not from single tiles."""
        return bool(self.bags or self.cut)


class ProbeRecord(BaseModel):
    """The head as first fitted, on frozen vectors. It counts as epoch 0."""

    strength: float
    # The last layer's share of the vector's squared length. Earlier depths have the rest.
    last_share: float = 1.0
    # Flips and turns of each image whose vectors were averaged.
    views: int
    # None without a validation split.
    val_accuracy: float | None = None
    val_balanced_accuracy: float | None = None
    val_loss: float | None = None


class TrainingRecord(BaseModel):
    device: str
    feed: str
    precision: str
    trunk_cache: bool
    # The precision in which the scored vectors were made, which `predict` repeats.
    arithmetic: str = "float32"
    probe: ProbeRecord | None = None
    # The lesion head's share in the answers, if there is one. Of folds, it is the mean.
    lesion_share: float | None = None
    epochs_run: int = 0
    # 0 is the probe.
    best_epoch: int = 0
    # From preparing the images to the last epoch, compilation included.
    seconds: float = 0.0
    # The feature cache supplied vectors, whose time `seconds` therefore lacks.
    vectors_cached: bool = False
    # The saved model's time for one image, within a batch.
    prediction_seconds: float = 0.0


class AdaptationRecord(BaseModel):
    # Where the parent lay, and the checksum of its run.json, by which shared files name it.
    parent: str
    sha256: str
    # Of the data that the model first learned from.
    credit: str | None = None
    # Without labels, the run's split and scores are its parent's.
    labelled: bool
    refitted: list[str] = []
    # Above 1, the run is the mean of so many, which lie in folders as folds do.
    models: int = 1

    @property
    def name(self) -> str:
        return self.sha256[:8]


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["single", "cross-validation", "evaluation", "adaptation"] = "single"
    status: Literal["planned", "running", "finished"] = "planned"
    recipe: str
    classes: list[str]
    positive_class: str | None = None
    target_state: dict[str, Any] = {}
    settings: Settings
    model: ModelRecord
    data: DataRecord
    training: TrainingRecord
    calibration: Calibration | None = None
    # An evaluation keeps that of the run which it scored.
    adaptation: AdaptationRecord | None = None
    # Anything that undermines the result. The report opens with them.
    notices: list[Notice] = []
    versions: dict[str, str]
    # Whether new files are grouped as the run's were, and its own get their held-out answers.
    remembers_cohort: bool = True
    # Other rules gave it its labels and groups, so it resumes with the rows of its split.csv.
    resumes_from_split: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """In words. run.json has both."""
        return list(map(str, self.notices))

    @property
    def has_external(self) -> bool:
        """Whether its folder is to hold an external test. A fold's and the final model's do not."""
        whole = self.kind == ("cross-validation" if self.settings.folds else "single")
        return whole and bool(self.settings.external)

    @property
    def goes_beyond_probe(self) -> bool:
        return bool(self.settings.epochs) or self.training.lesion_share is not None

    @property
    def task(self) -> "Task":
        known = self.classes, self.positive_class, self.target_state
        return task_type(self.settings)(self.settings, *known, self.kind == "evaluation")

    @property
    def stamp(self) -> str:
        """Tells one training from any other. A copy or an export of the run keeps it."""
        return f"{self.data.fingerprint[:16]} {self.training.seconds}"


def write_record(folder: Path, record: RunRecord) -> None:
    write_json(folder / RECORD, record.model_dump(mode="json"))


def record_in(content: dict[str, Any], where: Path) -> RunRecord:
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{where} is in run format {content['format_version']}, and this oscc_tl reads up to "
            f"{FORMAT_VERSION}. Upgrade oscc_tl."
        )
    return RunRecord.model_validate(upgraded(content))


def read_record(folder: Path) -> RunRecord:
    path = folder / RECORD
    if not path.is_file():
        raise UserError(f"{folder} is not a run folder: it has no run.json. Give train's --out.")
    try:
        return record_in(json.loads(path.read_bytes()), folder)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Restore it from a copy. ({error})") from error


def read_finished_record(folder: Path) -> RunRecord:
    record = read_record(folder)
    if record.status != "finished":
        raise UserError(f"{folder} has not finished. Repeat its train command with --resume.")
    return record
