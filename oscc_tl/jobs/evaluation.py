"""`evaluate`: a finished run's scores and report on another set."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import BagSet, ImageSet, load_external
from oscc_tl.inference.tiling import Scale
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.jobs.pictures import save_mistakes
from oscc_tl.jobs.predicting.bags import BagScoring
from oscc_tl.jobs.predicting.opening import open_run
from oscc_tl.jobs.predicting.scoring import ImageScoring, Result
from oscc_tl.jobs.predicting.sources import sources_of
from oscc_tl.jobs.predicting.verdicts import with_tile_counts
from oscc_tl.jobs.training.bag_inputs import probe_baselines
from oscc_tl.jobs.training.one_model import finish
from oscc_tl.jobs.training.planning import check_columns, data_record, write_split
from oscc_tl.leakage.copies import find_copies
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import GROUPS, SEEN
from oscc_tl.runs.predictions import Predictions, read_split
from oscc_tl.runs.record import write_record
from oscc_tl.runs.results import write_results
from oscc_tl.settings import Settings
from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.terminal.console import warn
from oscc_tl.terminal.errors import UserError, some_of

# What each of the run's models kept of its training data.
Seen = list[dict[str, np.ndarray]]


def _joined(seen: Seen, name: str) -> np.ndarray:
    return np.concatenate([arrays[name] for arrays in seen])


def _overlap_warnings(run: TrainedRun, dataset: ImageSet | BagSet, seen: Seen) -> list[str]:
    table, rows = dataset.table, "bags" if isinstance(dataset, BagSet) else "images"
    used = pd.concat(read_split(folder) for folder in run.folders)
    used = used[used["split"] != "test"]
    known = table["digest"].isin(used["digest"]).to_numpy(copy=True)
    if isinstance(dataset, ImageSet):
        known[find_copies(dataset.signatures, _joined(seen, "signatures"))[:, 0]] = True
    warnings = []
    if known.any():
        names = some_of([Path(path).name for path in table["path"][known]], 3)
        warnings.append(
            f"{known.sum():,} of these {len(table):,} {rows} are, or are copies of, {rows} that "
            f"the run trained on or was tuned on ({names}). This is no external validation."
        )
    shared = sorted(set(table["group"]) & set(used["group"]) - {""})
    if shared and dataset.grouping and run.record.data.grouping:
        warnings.append(
            f"The run trained on or was tuned on groups of the same names ({some_of(shared)}). "
            "If those are the same patients or slides, the scores are too high."
        )
    return warnings


def _load(
    run: TrainedRun, settings: Settings, frame: pd.DataFrame | None, unusable: list[str]
) -> ImageSet:
    size, classes = run.record.model.image_size, run.record.classes
    dataset = load_external(settings, size, classes, frame, unusable)
    if not isinstance(dataset, ImageSet):
        raise UserError(f"{settings.data} holds bags, and the run learned from images. Give those.")
    check_columns(dataset, settings.by)
    return dataset


def _score(
    run: TrainedRun, settings: Settings, frame: pd.DataFrame | None, scale: Scale
) -> tuple[ImageSet, list[Result]]:
    """The set, less what could not be scored, and a result for each of its rows."""
    dataset = _load(run, settings, frame, [])
    sources = sources_of(dataset.table, settings.microns_per_pixel, scale.trained_microns)
    scoring = ImageScoring(run, scale)
    found: dict[str, Result] = {}
    # A missing scale shows in the first step, before any slide is worked through.
    for step in (scoring.whole_images, scoring.large_images):
        found |= {result.source.path: result for result in step(sources)}
        reasons = [scoring.failures[source] for source in sources if source in scoring.failures]
        if len(reasons) == len(sources) or (reasons and not settings.skip_broken):
            cure = "" if settings.skip_broken else "\nWith --skip-broken they are left out."
            named = some_of(reasons, 20, "\n  ")
            raise UserError(
                f"{len(reasons)} of {len(sources)} images cannot be scored:\n  {named}{cure}"
            )
    if scoring.failures:
        dataset = _load(run, settings, frame, [source.path for source in scoring.failures])
    table, results = dataset.table, [found[path] for path in dataset.table["path"]]
    if tiled := sum(result.tiled for result in results):
        dataset.warnings += [
            *scoring.warnings,
            f"{tiled:,} of the {len(table):,} images are larger than the training images, and were "
            "scored tile by tile. The threshold and conformal sets for images were fitted on "
            "single tiles, and may not hold for them.",
        ]
        if settings.aggregate == "top":
            # Even a healthy slide's worst tiles look ill, and only a group's verdict allows for it.
            table["group"] = table["group"].where(table["group"] != "", table["path"])
    for result, group in zip(results, table["group"], strict=True):
        result.source = replace(result.source, group=group)
    return dataset, results


def _score_bags(
    run: TrainedRun, settings: Settings, frame: pd.DataFrame | None
) -> tuple[BagSet, list[Result]]:
    dataset = load_external(settings, None, run.record.classes, frame)
    assert isinstance(dataset, BagSet)
    check_columns(dataset, settings.by)
    scoring = BagScoring(run)
    results = list(scoring.results(sources_of(dataset.table, None, None)))
    if scoring.failures:
        reason = next(iter(scoring.failures.values()))
        raise UserError(f"{reason} Make the bags with the encoder that made the run's.")
    dataset.warnings += scoring.warnings
    return dataset, results


def _baselines(
    dataset: ImageSet | BagSet, results: list[Result], seen: Seen
) -> dict[str, np.ndarray]:
    labels = _joined(seen, "labels")
    if isinstance(dataset, BagSet):
        return probe_baselines(seen, labels, dataset.means)
    colour = [r.colour if r.tiled else c for r, c in zip(results, dataset.colour, strict=True)]
    return baseline_predictions(_joined(seen, "colour"), labels, np.array(colour))


def run_evaluation(
    folder: Path, settings: Settings, frame: pd.DataFrame | None, scale: Scale, out: Path
) -> None:
    run = open_run(folder, settings.aggregate)
    seen = [read_arrays(member / SEEN) for member in run.folders]
    dataset, results = (
        _score_bags(run, settings, frame)
        if run.record.data.bags
        else _score(run, settings, frame, scale)
    )
    tiled = any(result.tiled for result in results)
    logits, features, novelty = (
        np.array([getattr(result, name) for result in results])
        for name in ("logits", "features", "novelty")
    )
    warnings = _overlap_warnings(run, dataset, seen) + dataset.warnings
    if np.mean(novelty > 1) > 0.2:
        warnings.append(f"{np.mean(novelty > 1):.0%} of the files are unlike the training data.")
    for warning in warnings:
        warn(warning)

    record = run.record.model_copy(
        update={
            "kind": "evaluation",
            "status": "running",
            "settings": settings,
            "data": data_record(dataset, dataset.table),
            "calibration": run.calibration,
            "warnings": warnings,
        }
    )
    record.data.tissue_rule = run.record.data.tissue_rule
    write_record(out, record)
    write_split(out, dataset, dataset.table)
    baselines = _baselines(dataset, results, seen)
    predictions = Predictions.of(record.target, dataset.table, logits, run.calibration, baselines)
    write_results(out, record, predictions, features)
    if tiled and (out / GROUPS).exists():
        groups = with_tile_counts(read_table(out / GROUPS), results, record.classes)
        write_table(out / GROUPS, groups)
    if isinstance(dataset, ImageSet):
        explained = run.explains and not tiled
        attention = np.array([result.attention for result in results]) if explained else None
        save_mistakes(out, dataset, np.arange(len(results)), predictions, attention)
    finish(out, record)
