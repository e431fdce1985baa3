"""`export`: writes a model and its card, and proves the model against the run."""

import io
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import get_args

import keras
import numpy as np

from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.store import Embeddings
from oscc_tl.jobs.predicting.grouping import rule_to_send
from oscc_tl.messages.errors import RunFailed, UserError, import_extra
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.models.classifier import Carrier, assemble_encoder, with_columns
from oscc_tl.predictor.encoders import source_of_bags
from oscc_tl.predictor.export_formats import FORMATS, Format
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.process.backend import native_logs_hidden
from oscc_tl.report.model_card import Usage, Written, model_card
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.calibration import run_calibration
from oscc_tl.runs.exported import LAYER, Exported, ExportedMember, exportable
from oscc_tl.runs.names import MISTAKES, PREDICTIONS, TRANSFORMS
from oscc_tl.runs.naming import NamingRule
from oscc_tl.runs.sharing.record import shareable_model
from oscc_tl.storage.files import write_text, writing
from oscc_tl.tasks.clinical.model import Category
from oscc_tl.tasks.joint_model import joint_answers
from oscc_tl.terminal.flags import AggregateName

TOLERANCE = 1e-3
Batches = list[list[np.ndarray]]


def _carrying(
    model: keras.Model, run: TrainedRun, encoder: keras.Model | None, naming: NamingRule | None
) -> keras.Model:
    """The run's `model`, with the `encoder` of its vectors if it takes those."""
    record, settings = run.record, run.record.settings
    about = Exported(
        record=exportable(record),
        naming=naming,
        calibrations={settings.aggregate: run.calibration.anonymous()},
        members=[
            ExportedMember(
                calibration=member.calibration.anonymous(),
                familiar={k: v.tolist() for k, v in vars(member.detector.averaged()).items()},
                ranges={name: values.tolist() for name, values in member.scorer.ranges.items()},
            )
            for member in run.members
        ],
    )
    others = set(get_args(AggregateName)) - {"attention", settings.aggregate}
    for aggregate in sorted(others) if (run.folder / PREDICTIONS).exists() else ():
        with suppress(UserError):  # Not every kind of answer has both.
            record.task.settled(settings.model_copy(update={"aggregate": aggregate}))
            about.calibrations[aggregate] = run_calibration(run.folder, aggregate).anonymous()
    if record.data.bags and encoder is not None:
        about.encoder = shareable_model(run.sole_encoder.record)
        source = source_of_bags(record.data.bags.attributes)
        about.encoder_precision = source.get("precision", "float32")
    last = Carrier(about.model_dump_json(), encoder, name=LAYER)
    return keras.Model(model.input, last(model.output), name="classifier")


def _check_tiles(run: TrainedRun) -> np.ndarray:
    """Training tiles, a blank, and mistakes, whose probabilities are the least saturated."""
    tiles = [read_arrays(run.folders[0] / TRANSFORMS)["Resized"]]
    if (run.folders[0] / MISTAKES).exists() and not run.task.by_patch:
        tiles.append(read_arrays(run.folders[0] / MISTAKES)["images"][-4:])
    return np.concatenate([*tiles, np.full_like(tiles[0][:1], 255)])


def _refuse_too_large(model: keras.Model, kind: Format) -> None:
    if 4 * model.count_params() > kind.most_bytes:
        raise UserError(
            f"The model takes {4 * model.count_params() / 1e9:.1f} GB, and this format is one "
            f"file of at most {kind.most_bytes / 1e9:.1f} GB. Use --format savedmodel or keras."
        )


def _answers_of_written(model: keras.Model, kind: Format, out: Path, inputs: Batches) -> np.ndarray:
    with writing(out), native_logs_hidden(), redirect_stdout(io.StringIO()):
        kind.write(model, out)
        runtime = kind.load(out)
        return np.concatenate([runtime(*each) for each in inputs])


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    # A number may be in the thousands, where float32 has fewer decimals.
    return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1))


def _require_same(found: np.ndarray, expected: np.ndarray) -> float:
    if not (difference := _difference(found, expected)) <= TOLERANCE:
        raise RunFailed(
            f"The export differs from the run by {difference:.2g}, over the limit of {TOLERANCE}. "
            "Nothing was written. Try another --format."
        )
    return difference


def _exported_encoder(run: TrainedRun, kind: Format, out: Path | None) -> keras.Model | None:
    """From tiles to the vectors that the run pools. It is written to `out`, if one is given."""
    bags, views = run.record.data.bags, run.record.settings.test_views
    if bags and "encoder_source" not in bags.attributes:
        return None
    try:
        own = run.sole_encoder
        model = assemble_encoder(own.network, own.fixed, views, depths=not bags)
        _refuse_too_large(model, kind)
    except UserError as error:
        if not bags:
            raise
        announce(notice("export_without_encoder", error=error))
        return None
    # A run on bags has no pictures.
    tiles = np.random.default_rng(0).integers(0, 256, (3, *model.input.shape[1:]), np.uint8)
    inputs = [[tiles[:1]], [tiles[1:]]]
    found = _answers_of_written(model, kind, out, inputs) if out else model.predict_on_batch(tiles)
    exact = Encoder(own.network, len(tiles), own.fixed, depths=not bags)
    _require_same(found, Embeddings.of_images(tiles, exact, views).vectors)
    return model


def export_run(folder: Path, format_name: str, out: Path, card: Path, beside: Path) -> float:
    """Returns the greatest difference between the answers of the export and of the run.

    Only Keras holds an encoder in the same file. Another format's is written `beside` it.
    """
    kind, in_one_file = FORMATS[format_name], format_name == "keras"
    for module, extra in kind.needs:
        import_extra(module, extra)
    run = TrainedRun(folder)
    model, encoder, width = run.one_model(), None, 0
    _refuse_too_large(model, kind)
    if run.exports_pooling:
        encoder = _exported_encoder(run, kind, None if in_one_file else beside)
        # Bags whose tiles are the training bags' pooled vectors.
        cases = np.resize(run.members[0].detector.features, (6, 5, width := model.input.shape[-1]))
    else:
        cases = _check_tiles(run)
    # Two batch sizes, and for bags two lengths, so that one frozen into the file shows.
    batches = [cases[:1, :3] if width else cases[:1], cases[1:]]
    inputs, clinical = [[batch] for batch in batches], run.calibration.clinical
    if clinical:
        model = with_columns(model, run.task, run.calibration)
        codes = clinical.examples(len(cases))
        inputs = [[batches[0], codes[:1]], [batches[1], codes[1:]]]

    def answers_of(source: TrainedRun) -> np.ndarray:
        image = np.concatenate([source.answers_for(batch) for batch in batches])
        return joint_answers(run.task, run.calibration, image, codes) if clinical else image

    if in_one_file:
        model = _carrying(model, run, encoder, rule_to_send(folder, run.record))
    found = _answers_of_written(model, kind, out, inputs)
    exact = run if run.precision == "float32" else run.in_float32()
    difference = _require_same(found, answers_of(exact))
    if exact is not run:
        difference = _difference(found, answers_of(run))

    usage = Usage(out.name, kind.opening_of(out.name), kind.call_of(model, "model"))
    written = Written(usage, kind.packages, kind.imports, difference, len(cases), run.precision)
    written.whole, written.width = in_one_file, width
    if encoder is not None:
        inner = f'model.get_layer("{LAYER}").encoder'
        opening = inner if in_one_file else kind.opening_of(beside.name)
        written.encoder = Usage(beside.name, opening, kind.call_of(encoder, "encoder"))
        written.side = encoder.input.shape[1]
    for column in clinical.columns if clinical else ():
        if isinstance(column, Category) and column != column.anonymous():
            announce(notice("words_withheld", column=column.column, coding=column.coding))
    write_text(card, model_card(folder, run.record, written))
    return difference
