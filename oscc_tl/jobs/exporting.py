"""`export`: writes a model and its card, and proves the model against the run."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from oscc_tl.inference.formats import FORMATS
from oscc_tl.inference.novelty import Familiar
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.models.classifier import with_columns
from oscc_tl.process.backend import native_logs_hidden
from oscc_tl.report.model_card import model_card
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import MISTAKES, TRANSFORMS
from oscc_tl.storage.files import write_text, writing
from oscc_tl.targets.clinical.fitting import joint_answers
from oscc_tl.terminal.errors import RunFailed, UserError, import_extra

TOLERANCE = 1e-3


def _check_tiles(run: TrainedRun) -> np.ndarray:
    """Training tiles, a blank, and mistakes, whose probabilities are the least saturated."""
    tiles = [read_arrays(run.folders[0] / TRANSFORMS)["Resized"]]
    if (run.folders[0] / MISTAKES).exists():
        tiles.append(read_arrays(run.folders[0] / MISTAKES)["images"][-4:])
    return np.concatenate([*tiles, np.full_like(tiles[0][:1], 255)])


def _check_bags(run: TrainedRun, width: int) -> np.ndarray:
    """Bags whose tiles are the training bags' pooled vectors."""
    return np.resize(Familiar.load(run.folders[0]).features, (6, 5, width))


def export_run(folder: Path, format_name: str, out: Path, card: Path) -> float:
    """Returns the greatest difference between the answers of the export and of the run."""
    kind = FORMATS[format_name]
    for module, extra in kind.needs:
        import_extra(module, extra)
    run = TrainedRun(folder)
    model = run.one_model()
    if 4 * model.count_params() > kind.most_bytes:
        raise UserError(
            f"The model takes {4 * model.count_params() / 1e9:.1f} GB, and {format_name} is one "
            f"file of at most {kind.most_bytes / 1e9:.1f} GB. Use --format savedmodel or keras."
        )
    on_bags = run.exports_pooling
    tiles = _check_bags(run, model.input.shape[-1]) if on_bags else _check_tiles(run)
    # Two batch sizes, and for bags two lengths, so that one frozen into the file shows.
    batches = [tiles[:1, :3] if on_bags else tiles[:1], tiles[1:]]
    inputs, clinical = [[batch] for batch in batches], run.calibration.clinical
    if clinical:
        model = with_columns(model, run.target, run.calibration)
        codes = clinical.examples(len(tiles))
        inputs = [[batches[0], codes[:1]], [batches[1], codes[1:]]]

    def difference_from(source: TrainedRun) -> float:
        expected = np.concatenate([source.score(batch) for batch in batches])
        if clinical:
            expected = joint_answers(run.target, run.calibration, expected, codes)
        # A number may be in the thousands, where float32 has fewer decimals.
        return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1))

    exact = run if run.precision == "float32" else run.in_float32()
    with writing(out), native_logs_hidden(), redirect_stdout(io.StringIO()):
        kind.write(model, out)
        runtime = kind.load(out)
        found = np.concatenate([runtime(*each) for each in inputs])
    difference = difference_from(exact)
    if not difference <= TOLERANCE:
        raise RunFailed(
            f"The {format_name} export differs from the run by {difference:.2g}, "
            f"over the limit of {TOLERANCE}. Nothing was written. "
            "Try another --format."
        )
    if exact is not run:
        difference = difference_from(run)
    usage = kind.usage_of(model, out.name)
    about = {"file": out.name, "packages": kind.packages, "imports": kind.imports}
    width = tiles.shape[-1] * on_bags
    page = model_card(
        folder,
        run.record,
        width,
        precision=run.precision,
        usage=usage,
        difference=difference,
        tiles=len(tiles),
        **about,
    )
    write_text(card, page)
    return difference
