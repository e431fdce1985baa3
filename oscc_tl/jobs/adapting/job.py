"""`adapt`: from a finished run and local cases to a new run."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.labels import column_identity
from oscc_tl.data.listing import Listing
from oscc_tl.data.sources import list_data
from oscc_tl.images.decoded import decoding_once
from oscc_tl.jobs.adapting.cases import Correction, LocalCases, Version
from oscc_tl.jobs.adapting.model_selection import Adapted, adapted, obstacle
from oscc_tl.jobs.adapting.saving import copy_file, save_models
from oscc_tl.jobs.evaluation import Evaluation, copies_of_seen, listed_for, loaded_for
from oscc_tl.jobs.predicting.scoring import Scored, Scoring
from oscc_tl.jobs.predicting.sources import sources_for_run
from oscc_tl.jobs.predicting.training_overlap import (
    NO_FOLD,
    TRAINED_ON,
    overlap_with_training,
    read_cohort,
)
from oscc_tl.jobs.run_files import finish
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.metrics import compute_metrics, read_metrics, strict
from oscc_tl.runs.names import LEFT_OUT, METRICS, MISTAKES, RECORD, SEEN, SPLIT, VECTORS
from oscc_tl.runs.predictions import read_feature_sample, read_predictions
from oscc_tl.runs.record import AdaptationRecord, RunRecord
from oscc_tl.runs.results import write_scores
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.settings import Settings
from oscc_tl.storage.files import write_json
from oscc_tl.storage.names import identity
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.metrics import metrics_of

USED_BY_PARENT = "the parent was fitted on the same patient"


@decoding_once()
def run_adaptation(
    folder: Path, settings: Settings, frame: pd.DataFrame | None, scale: ScaleFlags, out: Path
) -> None:
    run = TrainedRun(folder, prevalence=settings.prevalence)
    members = [member.calibration for member in run.members]
    parent = Version([Correction()] * len(members), members, run.calibration)
    if (files := _without_labels(run, settings, frame)) is None:
        record = _with_labels(run, parent, *listed_for(run, settings, frame), scale, out)
    else:
        record = _unchanged(run, parent, settings, _unfamiliar(run, files, scale), out)
    finish(out, record)


def _as_adapted(record: RunRecord, run: TrainedRun, refitted: list[str] | None) -> RunRecord:
    """`refitted` is None without labels."""
    earlier = run.record.adaptation
    record.kind, record.status, record.resumes_from_split = "adaptation", "running", False
    # Without the advice to adapt.
    record.notices = [
        replace(each, code="unfamiliar_files_adapted") if each.code == "unfamiliar_files" else each
        for each in record.notices
    ]
    record.data.synthetic |= run.record.data.synthetic
    record.adaptation = AdaptationRecord(
        parent=str(run.folder.absolute()),
        sha256=hashlib.sha256((run.folder / RECORD).read_bytes()).hexdigest(),
        credit=earlier.credit if earlier else run.record.data.credit,
        labelled=refitted is not None,
        refitted=refitted or [],
        models=len(run.members),
    )
    return record


def _fitted_on(run: TrainedRun) -> pd.DataFrame:
    """Only a single run's test is new to its model: the folds' models and the final one saw all."""
    cohort = read_cohort(run.folder)
    return cohort[cohort["split"] != "test"] if run.record.kind == "single" else cohort


def _leave_out_known(run: TrainedRun, settings: Settings, listing: Listing) -> None:
    """The parent's answers for its own patients say nothing of how it does on new ones."""
    dataset = loaded_for(run, settings, listing)
    table, seen = dataset.table, [read_arrays(member / SEEN) for member in run.folders]
    marks, folds = overlap_with_training(run.folder, run.record, table)
    known = (marks == TRAINED_ON) | (folds != NO_FOLD)
    known[copies_of_seen(dataset, seen)] = True
    known = owners_of(table).isin(owners_of(table)[known])
    if known.all():
        raise UserError(
            f"{run.folder} was fitted on all of these cases, or on others of the same patients. "
            "Give cases of the new laboratory as --data."
        )
    listing.leave_out(listing.table["path"].isin(table["path"][known]), USED_BY_PARENT, True)


@dataclass
class _Kept:
    """By path, what each of the run's models made of a case."""

    logits: dict[str, np.ndarray] = field(default_factory=dict)
    # Of the case as a whole, or else of its middle tile.
    vectors: dict[str, list[np.ndarray]] = field(default_factory=dict)
    colour: dict[str, np.ndarray] = field(default_factory=dict)

    def __call__(self, scored: Scored) -> None:
        path, inputs = scored.source.path, scored.run.head_inputs(scored.embeddings)
        self.logits[path], middle = scored.run.member_logits(scored.embeddings), len(inputs[0]) // 2
        self.vectors[path] = [x[middle].copy() for x in inputs]
        colour = scored.embeddings.colour
        self.colour[path] = colour[middle] if scored.is_summary else colour.mean(axis=0)


def _with_labels(
    run: TrainedRun,
    parent: Version,
    settings: Settings,
    listing: Listing,
    scale: ScaleFlags,
    out: Path,
) -> RunRecord:
    inherited = _fitted_on(run)
    _leave_out_known(run, settings, listing)
    if not listing.grouping:
        listing.warnings.append(notice("local_cases_without_groups"))
    elif not (settings.group_pattern or settings.group_blocks):
        settings = settings.model_copy(update={"group_pattern": run.record.settings.group_pattern})
    evaluation = Evaluation(run, settings, listing, scale, kept := _Kept())
    record, dataset = _as_adapted(evaluation.record, run, []), evaluation.dataset
    rows, paths, summed = evaluation.rows, evaluation.rows["path"], evaluation.summed
    if summed.any():
        # As in `predict`, such a picture gets a group's verdict even if it is alone.
        rows["group"] = dataset.table["group"] = owners_of(rows)
    vectors = np.array([kept.vectors[path] for path in paths]).swapaxes(0, 1)
    cases = LocalCases(record.task, rows, [kept.logits[path] for path in paths], summed)
    # A picture's label does not say which of its tiles show it.
    if all(member.scorer.is_linear for member in run.members) and not summed.any():
        cases.vectors = [
            m.scorer.standardised(x) for m, x in zip(run.members, vectors, strict=True)
        ]
    found = adapted(cases, parent)

    assert record.adaptation
    record.adaptation.refitted, record.calibration = found.refitted, found.version.calibration
    if why := obstacle(found.before):
        record.notices.append(why)
    else:
        # The run has now been tried on such images, so they are no longer unfamiliar.
        colour = np.array([kept.colour[path] for path in paths])
        for member, own in zip(run.members, vectors, strict=True):
            member.detector.add(own[:, : member.scorer.feature_width], colour)
    signatures = dataset.signatures_of(slice(None))
    save_models(out, run, found.version, record, pd.concat([inherited, rows]), signatures)
    evaluation.write(out, found.after)
    features = evaluation.scoring.column(rows, "features")
    write_arrays(out / VECTORS, {"rows": np.arange(len(rows)), "features": features})
    _add_parents_scores(out, record, found)
    return record


def _add_parents_scores(out: Path, record: RunRecord, found: Adapted) -> None:
    """To each level of metrics.json, with the change in each key score."""
    metrics, task = read_metrics(out), record.task
    ours, theirs = metrics["test"], compute_metrics(record, found.before)["test"]
    rows = found.after, found.before
    for own, parents, parts in (
        (ours["per_group"], theirs.pop("per_group"), map(group_predictions, rows)),
        (ours, theirs, rows),
    ):
        if own:
            after, before = (metrics_of(task).resampled(part) for part in parts if part)
            own["parent"] = parents
            for name in metrics_of(task).key_scores:
                change, *ends = after.difference(before, name)
                parents[f"{name}_change"], parents["intervals"][f"{name}_change"] = change, ends
    write_json(out / METRICS, strict(metrics))


def _without_labels(
    run: TrainedRun, settings: Settings, frame: pd.DataFrame | None
) -> pd.DataFrame | None:
    """The files, unless they have labels or a flag speaks of any."""
    task, asked = run.task, run.task.asked_columns(settings)
    flagged = settings.labels or settings.label_column or settings.relabel
    if flagged or asked != task.asked_columns(run.record.settings):
        return None
    table = list_data(settings.data if frame is None else frame, settings.root, False).table
    names, known = set(map(identity, table["label"])) - {""}, set(map(identity, task.classes))
    if asked:
        labelled = {*map(column_identity, asked)} & {*map(column_identity, table)}
        return None if labelled else table
    # More folders than classes, and none named as a class, are patients' folders.
    return None if names & known or 0 < len(names) <= len(known) else table


def _unfamiliar(run: TrainedRun, files: pd.DataFrame, scale: ScaleFlags) -> list[Notice]:
    """Warnings. How far the files lie from the training data is all that they can tell."""
    scoring, sources = Scoring(run, scale), sources_for_run(files, scale, run.record.data)
    scoring.score(sources, np.full(len(sources), NO_FOLD))
    if not scoring.results:
        causes = some_of(list(dict.fromkeys(scoring.failures.values())), 5, " ")
        raise UserError(f"No file could be scored. {causes}")
    count = sum(result.novelty > 1 for result in scoring.results.values())
    return [
        notice("local_cases_unlabelled"),
        notice("local_files_unfamiliar", count=count, total=len(scoring.results)),
        *scoring.warnings,
    ]


def _unchanged(
    run: TrainedRun, parent: Version, settings: Settings, warnings: list[Notice], out: Path
) -> RunRecord:
    """The parent's model, split and scores, at any new prevalence."""
    read_metrics(run.folder)
    record = _as_adapted(run.record.model_copy(deep=True), run, None)
    asked = {"prevalence": settings.prevalence, "report": settings.report}
    record.settings, record.calibration = record.settings.model_copy(update=asked), run.calibration
    record.notices += warnings
    announce(*warnings)
    part, sample = read_predictions(run.folder), read_feature_sample(run.folder)
    save_models(out, run, parent, record, _fitted_on(run))
    for name in (SPLIT, LEFT_OUT, MISTAKES, VECTORS):
        if (run.folder / name).exists():
            copy_file(run.folder / name, out)
    write_scores(out, record, part, sample)
    return record
