"""`train`: one model or a cross-validation, begun, resumed or replaced."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.scenes import reading_of
from oscc_tl.data.sources import list_data
from oscc_tl.data.splitting.earlier_runs import take_rows_as_begun
from oscc_tl.data.splitting.external import set_aside
from oscc_tl.data.splitting.splits import split_for_final, split_for_fold
from oscc_tl.images.decoded import decoding_once
from oscc_tl.images.samples import Reading
from oscc_tl.images.tissue import TissueRule
from oscc_tl.jobs.external_test import check_before_training, run_external_test
from oscc_tl.jobs.outlines import gather_outlines
from oscc_tl.jobs.run_files import finish
from oscc_tl.jobs.training.facts import plan_for
from oscc_tl.jobs.training.held_out_results import explain_mistakes_of_folds
from oscc_tl.jobs.training.job import Job, write_plan
from oscc_tl.jobs.training.job_maker import JobMaker
from oscc_tl.jobs.training.one_model import say_what_was_kept, train_model
from oscc_tl.jobs.training.printed_plan import print_plan
from oscc_tl.jobs.training.request import Request, asked_for
from oscc_tl.messages.events import progress_in_parts
from oscc_tl.messages.words import counted
from oscc_tl.planning.plan import Plan
from oscc_tl.process.backend import process_index
from oscc_tl.runs import folder as runs
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.data_record import class_counts
from oscc_tl.runs.names import FINAL, RECORD, VECTORS, external_folder
from oscc_tl.runs.predictions import read_split
from oscc_tl.runs.record import RunRecord, read_record, write_record
from oscc_tl.runs.results import join_folds
from oscc_tl.settings import Settings
from oscc_tl.tasks import task_type
from oscc_tl.terminal.console import say


def run_training(
    recipe: str, given: Settings, request: Request, backbone: keras.Model | None
) -> None:
    goes_on = request.resume or request.fold is not None
    stored = runs.stored_record(request.out) if goes_on else None
    if stored:
        given = given.model_copy(update={"blind_to_test": stored.settings.blind_to_test})
    asked, kind = asked_for(recipe, given, stored if request.resume else None), task_type(given)
    if stored and stored.resumes_from_split:
        data = given.data if request.frame is None else request.frame
        listing = list_data(data, given.root, labelled=False)
        take_rows_as_begun(listing, request.out, stored.data.grouped_by, stored.settings)
        if answer := kind.answer(given):
            listing.answer_columns = answer.columns
        listing.classes = stored.classes
    else:
        listing = kind.listed(asked.settings, request.frame)
        kind.ask_of_new(listing, asked.settings)
    external = set_aside(listing, given.external, asked.settings) if given.external else None
    if stored:
        listing.detector = TissueRule.parse(stored.data.tissue_rule).detector
    listing.reading = Reading.parse(stored.data.reading) if stored else reading_of(listing.table)
    if external:
        external.reading = listing.reading
    plan = plan_for(asked, listing.table, backbone)
    settings = plan.settings
    if stored and request.resume:
        runs.refuse_changed_settings(request.out, stored.settings, settings)
    # Whole pictures are kept at the network's size instead.
    with decoding_once(bool(plan.tiling.value)):
        job_for = JobMaker(recipe, settings, listing, backbone, request, stored)
        if external:
            _check_external(request, external, job_for)
        if settings.folds:
            _cross_validate(request, plan, job_for)
        else:
            job = job_for(job_for.dataset.table["split"])
            print_plan(plan, job)
            _train(request.out, job, request)
        if external and process_index() == 0:
            with request.turn():
                if _is_finished(request.out):
                    run_external_test(request.out, external, request.home or request.out)


def _check_external(request: Request, external: Listing, job_for: JobMaker) -> None:
    if request.output:
        request.output.check_names([external_folder(request.out).name])
    check_before_training(external, job_for.dataset, job_for.task)
    files, rules = counted(len(external.table), "file"), " ".join(job_for.task.settings.external)
    say(f"External {files} ({rules}), kept from all that follows, and scored once at the end")


def _claim(folder: Path, job: Job, request: Request, keep: bool) -> bool:
    """Make the locked folder this job's, and say whether work is left to do in it."""
    stored = runs.stored_record(folder) if keep else None
    if stored:
        runs.refuse_changes(folder, stored, job.record, job.table)
        # Never "planned" again, even for a moment: a plan may be replaced without asking.
        job.record.status = "running"
        job.record.resumes_from_split = stored.resumes_from_split
        if stored.status == "finished":
            return False
        # A checkpoint made in float16 holds the loss scale too, so it fits no other precision.
        job.record.training.precision = stored.training.precision
        job.resources = replace(job.resources, precision=stored.training.precision)
    if process_index() == 0:
        # Only a cross-validation's are not made again by the work that is left.
        kept = stored and stored.kind == "cross-validation" and (folder / VECTORS).exists()
        vectors = _vectors_in_order(folder, job.table) if kept else None
        (folder / VECTORS).unlink(missing_ok=True)
        write_plan(folder, job, request.dry_run)
        if vectors:
            write_arrays(folder / VECTORS, vectors)
    return not request.dry_run


def _vectors_in_order(folder: Path, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """They follow the rows of split.csv, which a resumed run may list in another order."""
    stored = read_arrays(folder / VECTORS, "Delete it.")
    position = dict(zip(read_split(folder)["digest"][stored["rows"]], count()))
    features = stored["features"][table["digest"].map(position)]
    return {"rows": np.arange(len(table)), "features": features}


def _train(folder: Path, job: Job, request: Request, top: Path | None = None) -> None:
    if _claim(folder, job, request, keep=request.resume):
        train_model(folder, job, request.resume, top)
        if not top:
            say_what_was_kept([job.record])


def _is_finished(folder: Path) -> bool:
    whole = runs.latest(folder) == folder and (folder / RECORD).exists()
    return whole and read_record(folder).status == "finished"


def _cross_validate(request: Request, plan: Plan, job_for: JobMaker) -> None:
    settings = plan.settings
    out, alone, table = request.out, request.fold is None, job_for.dataset.table
    folders = [runs.fold_folder(out, fold) for fold in range(settings.folds or 0)]
    mine = range(len(folders)) if request.fold is None else [request.fold]
    first = job_for(split_for_fold(table, mine[0], settings))
    print_plan(plan, first)
    whole_table = table.assign(split="test")
    record = first.record.model_copy(update={"kind": "cross-validation"}, deep=True)
    record.target_state = job_for.task.state
    record.data.counts = class_counts(whole_table, record.classes)

    with request.turn():
        whole = replace(first, table=whole_table, record=record)
        _claim(out, whole, request, keep=request.resume or not alone)
    if request.dry_run:
        return

    left = [fold for fold in mine if not (request.resume and _is_finished(folders[fold]))]
    with progress_in_parts("training_model", len(left) + settings.final_fit * alone) as part_done:
        for fold in left:
            with request.member(folders[fold]) as folder:
                job = first if fold == mine[0] else job_for(split_for_fold(table, fold, settings))
                _train(folder, job, request, out)
            part_done(1)

        with request.turn():
            if not left and _is_finished(out):
                return
            if process_index() == 0:
                # What was joined before a fold was replaced no longer holds.
                write_record(out, record)
            # Other hosts finish their steps before the first has written the last fold.
            if not alone and (process_index() > 0 or not all(map(_is_finished, folders))):
                return
            kept = (request.resume or not alone) and _is_finished(out / FINAL)
            if settings.final_fit and not kept:
                # A probe needs no validation split, so it learns from every patient.
                split = split_for_final(table, settings) if settings.val_fraction else None
                with request.member(out / FINAL) as folder:
                    job = job_for(pd.Series("train", table.index) if split is None else split)
                    _train(folder, job, request, out)
                part_done(1)
            if process_index() == 0:
                _join(out, record, folders, first)


def _join(out: Path, record: RunRecord, folders: list[Path], job: Job) -> None:
    folds = [read_record(folder) for folder in folders]
    say_what_was_kept(folds)
    record.training.seconds = sum(fold.training.seconds for fold in folds)
    record.training.vectors_cached = any(fold.training.vectors_cached for fold in folds)
    record.training.prediction_seconds = folds[0].training.prediction_seconds
    record.notices = [*{str(each): each for fold in folds for each in fold.notices}.values()]
    if shares := [f.training.lesion_share for f in folds if f.training.lesion_share is not None]:
        record.training.lesion_share = float(np.mean(shares))
    record.data.cut = folds[0].data.cut
    join_folds(out, record, folders, job.table)
    if record.settings.final_fit:
        record.calibration = read_record(out / FINAL).calibration
    if record.task.by_patch:
        gather_outlines(out, folders, job.pictures)
    explain_mistakes_of_folds(out, job, folders)
    finish(out, record)
