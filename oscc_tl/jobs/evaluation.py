"""`evaluate`: a finished run's scores and report on another set."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import Dataset, ImageSet
from oscc_tl.data.labels import as_spelled
from oscc_tl.data.listing import DEVELOPMENT, NO_IMAGES, NO_ROW, Listing, read_left_out
from oscc_tl.data.loading import load_external
from oscc_tl.data.patients import groups_are_patients
from oscc_tl.images.decoded import decoding_once
from oscc_tl.images.samples import Reading
from oscc_tl.jobs.baselines import Seen, baselines_of, joined
from oscc_tl.jobs.outlines import Comparison, save_examples
from oscc_tl.jobs.pictures import save_mistakes
from oscc_tl.jobs.predicting.grouping import grouped_as_in_run
from oscc_tl.jobs.predicting.scoring import Scored, Scoring
from oscc_tl.jobs.predicting.sources import sources_for_run
from oscc_tl.jobs.predicting.training_overlap import (
    OWN,
    cohort_of,
    overlap_warnings,
    overlap_with_training,
    read_cohort,
    same_name_warnings,
)
from oscc_tl.jobs.run_files import check_columns, finish, write_split
from oscc_tl.leakage.copies import find_copies
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.data_record import set_record
from oscc_tl.runs.groups import SUMMED_UP, with_tile_counts
from oscc_tl.runs.names import SEEN
from oscc_tl.runs.record import RunRecord, write_record
from oscc_tl.runs.results import write_results
from oscc_tl.runs.tiling import ScaleFlags, write_scored_by
from oscc_tl.settings import Settings
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.clinical.columns import new_case_warnings
from oscc_tl.tasks.predictions import Predictions

Observer = Callable[[Scored], None]
_UNMATCHED = (NO_ROW, NO_IMAGES)


def listed_for(
    run: TrainedRun, settings: Settings, frame: pd.DataFrame | None
) -> tuple[Settings, Listing]:
    listing = run.task.listed_beside(settings, frame, partial(_around_sheet, run))
    return matched_to(run, settings, listing), listing


@contextmanager
def _around_sheet(run: TrainedRun, listing: Listing) -> Iterator[None]:
    """One sheet or folder may hold both cohorts. The run's own patients are then no loss."""
    with grouped_as_in_run(run.folder, run.record, listing):
        yield
    if (cohort := cohort_of(run.folder)) is None:
        return
    unused = [row for row in read_left_out(run.folder) if row.reason not in _UNMATCHED]
    paths = {*cohort["path"], *(row.path for row in unused)} - {""}
    names = set(cohort["group"]) - {""}
    if not names.isdisjoint(listing.table["group"]):
        # Two hospitals may number their patients alike.
        names = set()
    for reason in _UNMATCHED:
        listing.restate_left_out(reason, DEVELOPMENT, lambda r: r.path in paths or r.group in names)


def matched_to(run: TrainedRun, settings: Settings, listing: Listing) -> Settings:
    """Check another set against the run, and have it read as the run's own was."""
    run.task.check_external(settings, listing.table)
    settings = settings.model_copy(update={"by": as_spelled(listing.table, settings.by)})
    if settings.group_name == "group" and groups_are_patients(listing.table):
        settings = settings.model_copy(update={"group_name": "patient"})
    listing.warnings += new_case_warnings(run.calibration.clinical, listing.table)
    listing.reading = Reading.parse(run.record.data.reading)
    return settings


def loaded_for(
    run: TrainedRun, settings: Settings, listing: Listing, unusable: Sequence[str] = ()
) -> Dataset:
    # Pictures are kept at this size only to be shown.
    size = run.record.model.image_size or 224
    return load_external(settings, size, run.record.classes, deepcopy(listing), unusable)


def copies_of_seen(dataset: Dataset, seen: Seen) -> np.ndarray:
    """The rows of the images that the run was fitted on, even if resized or saved again."""
    signatures = dataset.signatures_of(slice(None))
    if signatures is None or not (seen and "signatures" in seen[0]):
        return np.zeros(0, int)
    return np.unique(find_copies(signatures, joined(seen, "signatures"))[:, 0])


def _leak_warnings(
    run: TrainedRun, dataset: Dataset, seen: Seen, marks: np.ndarray
) -> list[Notice]:
    table, warnings = dataset.table, overlap_warnings(marks)
    copies = copies_of_seen(dataset, seen)
    if len(copies := copies[marks[copies] == ""]):
        names = some_of([Path(path).name for path in table["path"][copies]], 3)
        warnings.append(
            notice("copies_of_training", count=len(copies), total=len(table), names=names)
        )
    new = table["group"][marks == ""] if dataset.grouping else []
    return warnings + same_name_warnings(map(read_cohort, run.folders), run.record, new)


def _answer_warnings(summed: np.ndarray, novelty: np.ndarray, adapts: bool) -> list[Notice]:
    warnings = []
    if summed.any():
        warnings.append(notice("scored_tile_by_tile", count=summed.sum(), total=len(summed)))
    if unfamiliar := np.sum(novelty > 1):
        code = "unfamiliar_files" if adapts else "unfamiliar_files_adapted"
        warnings.append(notice(code, count=unfamiliar, total=len(novelty)))
    return warnings


def _scored(
    run: TrainedRun, settings: Settings, listing: Listing, scale: ScaleFlags, observe: Observer
) -> tuple[Dataset, Scoring]:
    """The set, less what could not be scored."""
    record, dataset = run.record, loaded_for(run, settings, listing)
    check_columns(dataset, settings.by)
    scoring = Scoring(run, scale, stops=not settings.skip_broken)
    sources = sources_for_run(dataset.table, scale, record.data)
    scoring.score(sources, overlap_with_training(run.folder, record, dataset.table)[1], observe)
    if reasons := [scoring.failures[s.path] for s in sources if s.path in scoring.failures]:
        if not (scoring.results and settings.skip_broken):
            cure = "" if settings.skip_broken else "\nWith --skip-broken they are left out."
            named = some_of(list(dict.fromkeys(reasons)), 20, "\n  ")
            raise UserError(
                f"{len(reasons)} of {len(sources)} files cannot be scored:\n  {named}{cure}"
            )
        dataset = loaded_for(run, settings, listing, list(scoring.failures))
    return dataset, scoring


class Evaluation:
    """A labelled set as a run has scored it, and the record of that."""

    def __init__(
        self,
        run: TrainedRun,
        settings: Settings,
        listing: Listing,
        scale: ScaleFlags,
        observe: Observer = lambda scored: None,
    ) -> None:
        dataset, scoring = _scored(run, settings, listing, scale, observe)
        self._run, self._scale, self.dataset, self.scoring = run, scale, dataset, scoring
        table, seen = dataset.table, [read_arrays(member / SEEN) for member in run.folders]
        results = [scoring.results[path] for path in table["path"]]
        marks = overlap_with_training(run.folder, run.record, table)[0]
        novelty = scoring.column(table, "novelty")
        summed = np.array([result.is_summary for result in results])
        warnings = _leak_warnings(run, dataset, seen, marks) + dataset.warnings
        warnings += scoring.warnings + _answer_warnings(summed, novelty, not run.task.by_patch)
        if summed.any() and settings.aggregate == "top":
            # Even a healthy slide's worst tiles look ill, and only a group's verdict allows for it.
            table["group"] = owners_of(table)
        marked = table.assign(novelty=novelty.round(3), unfamiliar=novelty > 1)
        if summed.any():
            marked[SUMMED_UP] = summed
        self.rows = marked.assign(**{OWN: marks}) if any(marks) else marked
        self.summed, self._seen, self._results = summed, seen, results
        self.record = run.record.model_copy(
            update={
                "kind": "evaluation",
                "status": "running",
                "settings": settings,
                "data": run.record.data.model_copy(update=set_record(dataset, table)),
                "calibration": run.calibration,
                "notices": warnings,
            }
        )

    def write(self, out: Path, part: Predictions) -> None:
        """With these answers for its `rows`."""
        run, dataset, table = self._run, self.dataset, self.dataset.table
        column = partial(self.scoring.column, table)
        announce(*self.record.notices)
        write_record(out, self.record)
        write_split(out, dataset, table)
        write_scored_by(out, run.folder, self._scale)
        if (colour := dataset.colour_of(slice(None))) is not None:
            # Like with like: a run on tiles knows tiles' colours, and others those of pictures.
            colour = np.where(self.summed[:, None], column("colour"), colour)
        if self._seen:
            means = column("means").swapaxes(0, 1)
            tasks = [run.task.in_unit_of(member.calibration) for member in run.members]
            part.baselines = baselines_of(tasks, self._seen, means, colour)
        maps = self.scoring.maps(table)
        write_results(out, self.record, with_tile_counts(part, maps), column("features"))
        if run.task.by_patch and isinstance(dataset, ImageSet):
            save_examples(out, dataset, part)
            return
        explains = run.explains and all(result.is_tile for result in self._results)
        grad_cam = run.grad_cam if explains else None
        save_mistakes(out, dataset, np.arange(len(table)), part, grad_cam, maps)


def evaluate_into(
    out: Path, run: TrainedRun, settings: Settings, listing: Listing, scale: ScaleFlags
) -> RunRecord:
    """Writes all but the report."""
    comparison, given = Comparison(run.task, out), listing.table.set_index("path", drop=False)

    def compare(scored: Scored) -> None:
        if scored.outlined:
            comparison.add(scored.outlined, given.loc[scored.source.path])

    evaluation = Evaluation(run, settings, listing, scale, compare)
    part = evaluation.scoring.predictions(evaluation.rows)
    evaluation.write(out, comparison.with_overlaps(part) if run.task.by_patch else part)
    return evaluation.record


@decoding_once()
def run_evaluation(
    folder: Path, settings: Settings, frame: pd.DataFrame | None, scale: ScaleFlags, out: Path
) -> None:
    run = TrainedRun(folder, aggregate=settings.aggregate, prevalence=settings.prevalence)
    finish(out, evaluate_into(out, run, *listed_for(run, settings, frame), scale))
