"""`evaluate`: a finished run's scores and report on another set."""

from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import BagSet, ImageSet
from oscc_tl.data.listing import Listing
from oscc_tl.data.loading import load_external
from oscc_tl.data.patients import groups_are_patients
from oscc_tl.images.samples import Reading
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.jobs.baselines import Seen, baselines_of, joined
from oscc_tl.jobs.pictures import save_mistakes
from oscc_tl.jobs.predicting.own_cases import (
    OWN,
    grouped_as_in_run,
    own_case_warnings,
    own_cases,
    same_name_warnings,
)
from oscc_tl.jobs.predicting.scoring import Scoring
from oscc_tl.jobs.predicting.sources import sources_for_run
from oscc_tl.jobs.predicting.verdicts import with_tile_counts
from oscc_tl.jobs.training.one_model import finish
from oscc_tl.jobs.training.planning import check_columns, set_record, write_split
from oscc_tl.leakage.copies import find_copies
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.groups import SUMMED_UP
from oscc_tl.runs.names import GROUPS, SEEN
from oscc_tl.runs.predictions import read_split
from oscc_tl.runs.record import write_record
from oscc_tl.runs.results import write_results
from oscc_tl.runs.tiling import ScaleFlags, write_scored_by
from oscc_tl.settings import Settings
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.targets.clinical.columns import new_case_warnings
from oscc_tl.terminal.console import warn
from oscc_tl.terminal.errors import UserError, some_of


def _overlap_warnings(
    run: TrainedRun, dataset: ImageSet | BagSet, seen: Seen, marks: np.ndarray
) -> list[str]:
    table, warnings = dataset.table, own_case_warnings(marks, "files")
    if isinstance(dataset, ImageSet) and seen and "signatures" in seen[0]:
        copies = np.unique(find_copies(dataset.signatures, joined(seen, "signatures"))[:, 0])
        if len(copies := copies[marks[copies] == ""]):
            names = some_of([Path(path).name for path in table["path"][copies]], 3)
            warnings.append(
                f"{len(copies):,} of these {len(table):,} images are, or are copies of, images "
                f"that the run trained on or was tuned on ({names}). This is no external "
                "validation."
            )
    new = table["group"][marks == ""] if dataset.grouping else []
    return warnings + same_name_warnings(map(read_split, run.folders), run.record, new)


def _scored(
    run: TrainedRun, settings: Settings, listing: Listing, scale: ScaleFlags
) -> tuple[ImageSet | BagSet, Scoring]:
    """The set, less what could not be scored."""
    record = run.record
    listing.reading = Reading.parse(record.data.reading)
    # Pictures are kept at this size only to be shown.
    size = record.model.image_size or 224
    dataset = load_external(settings, size, record.classes, deepcopy(listing))
    check_columns(dataset, settings.by)
    scoring = Scoring(run, scale, stops=not settings.skip_broken)
    sources = sources_for_run(dataset.table, scale, record.data)
    scoring.score(sources, own_cases(run.folder, record, dataset.table)[1])
    if reasons := [scoring.failures[s.path] for s in sources if s.path in scoring.failures]:
        if not (scoring.results and settings.skip_broken):
            cure = "" if settings.skip_broken else "\nWith --skip-broken they are left out."
            named = some_of(list(dict.fromkeys(reasons)), 20, "\n  ")
            raise UserError(
                f"{len(reasons)} of {len(sources)} files cannot be scored:\n  {named}{cure}"
            )
        dataset = load_external(settings, size, record.classes, listing, list(scoring.failures))
    return dataset, scoring


def run_evaluation(
    folder: Path, settings: Settings, frame: pd.DataFrame | None, scale: ScaleFlags, out: Path
) -> None:
    run = TrainedRun(folder, aggregate=settings.aggregate, prevalence=settings.prevalence)
    listing = run.target.listed(settings, frame, partial(grouped_as_in_run, folder, run.record))
    if settings.group_name == "group" and groups_are_patients(listing.table):
        settings = settings.model_copy(update={"group_name": "patient"})
    listing.warnings += new_case_warnings(run.calibration, listing.table)
    dataset, scoring = _scored(run, settings, listing, scale)
    table, seen = dataset.table, [read_arrays(member / SEEN) for member in run.folders]
    results = [scoring.results[path] for path in table["path"]]
    marks, novelty = own_cases(folder, run.record, table)[0], scoring.column(table, "novelty")

    warnings = _overlap_warnings(run, dataset, seen, marks) + dataset.warnings + scoring.warnings
    if (summed := np.array([result.calls is not None for result in results])).any():
        warnings.append(
            f"{summed.sum():,} of the {len(table):,} images are larger than the training images, "
            "and were scored tile by tile. The threshold and conformal sets for images were "
            "fitted on single tiles, and may not hold for them."
        )
        if settings.aggregate == "top":
            # Even a healthy slide's worst tiles look ill, and only a group's verdict allows for it.
            table["group"] = owners_of(table)
    if unfamiliar := np.sum(novelty > 1):
        warnings.append(
            f"{unfamiliar:,} of the {len(table):,} files are unlike the training data; see the "
            "column unfamiliar."
        )
    for warning in warnings:
        warn(warning)

    record = run.record.model_copy(
        update={
            "kind": "evaluation",
            "status": "running",
            "settings": settings,
            "data": run.record.data.model_copy(update=set_record(dataset, table)),
            "calibration": run.calibration,
            "warnings": warnings,
        }
    )
    write_record(out, record)
    write_split(out, dataset, table)
    write_scored_by(out, folder, scale)
    marked = table.assign(novelty=novelty.round(3), unfamiliar=novelty > 1)
    if summed.any():
        marked[SUMMED_UP] = summed
    part = scoring.predictions(marked.assign(**{OWN: marks}) if any(marks) else marked)
    colour = None
    if isinstance(dataset, ImageSet):
        # Like with like: a run on tiles knows the colours of tiles, and others those of pictures.
        colour = np.where(summed[:, None], scoring.column(table, "colour"), dataset.colour)
    if seen:
        means = scoring.column(table, "means").swapaxes(0, 1)
        part.baselines = baselines_of(run.target, seen, means, colour)
    write_results(out, record, part, scoring.column(table, "features"))
    if (out / GROUPS).exists():
        write_table(out / GROUPS, with_tile_counts(read_table(out / GROUPS), part, results))
    explains = run.explains and all(result.is_tile for result in results)
    save_mistakes(out, dataset, np.arange(len(table)), part, run.grad_cam if explains else None)
    finish(out, record)
