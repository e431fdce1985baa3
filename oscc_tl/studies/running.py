"""Trains the runs of a study that are not yet finished, each with its own log."""

import gc
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path

from oscc_tl.messages.errors import RunFailed, UserError
from oscc_tl.messages.events import progress
from oscc_tl.storage.files import write_text
from oscc_tl.studies.planning import Run
from oscc_tl.terminal.console import say
from oscc_tl.train import train


def _log(run: Run) -> Path:
    return run.folder.with_name(f"{run.folder.name}.log")


def untimed_mark(run: Run) -> Path:
    """It is there if the run shared the machine with others, so that its times mean nothing."""
    return run.folder.with_name(f"{run.folder.name}.untimed")


def _train(run: Run) -> None:
    with (
        _log(run).open("a", buffering=1, encoding="utf-8", errors="backslashreplace") as log,
        redirect_stdout(log),
        redirect_stderr(log),
    ):
        try:
            train(**run.arguments())
        except (UserError, RunFailed) as error:
            raise type(error)(f"In the run {run.folder.name}: {error}") from error
    # The last model holds device memory until its cycles are collected.
    gc.collect()


def finished_runs(runs: Sequence[Run], jobs: int) -> Iterator[Run]:
    """Yield each run, in order, once it is finished."""
    # One finished run of each seed still goes through `train`, which sees if the data changed.
    due = {run.folder: run for run in runs if not run.finished or run.arm is runs[0].arm}
    for run in due.values():
        if not _log(run).exists():
            write_text(_log(run), "")
        if jobs > 1 and not run.finished:
            write_text(untimed_mark(run), "")
    with ExitStack() as stack:
        started = {}
        if jobs > 1:
            # Neither backend survives a fork.
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            started = {folder: pool.submit(_train, run) for folder, run in due.items()}
        say(f"Each run has a log in {runs[0].folder.parent}")
        advance = stack.enter_context(progress("training", sum(not run.finished for run in runs)))
        for run in runs:
            if run.folder in started:
                started[run.folder].result()
            elif run.folder in due:
                _train(run)
            advance(not run.finished)
            yield run
