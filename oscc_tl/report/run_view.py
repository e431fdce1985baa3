"""A run folder, read once into what the tables, figures and texts of its report share.

It holds no identifier, free text or path, so nothing that is made from it can.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.labels import column_named
from oscc_tl.data.splitting.external import cells_with, external_values
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.words import capital, counted, plural
from oscc_tl.report import verdict
from oscc_tl.report.style import fits
from oscc_tl.report.wording.base import wording_of
from oscc_tl.report.wording.scores import SPLIT_NAMES
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.metrics import EXTERNAL, current_metrics, levels, main_split, read_metrics
from oscc_tl.runs.names import FINAL, RECORD, external_folder, fold_folder
from oscc_tl.runs.predictions import read_predictions, read_split
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.sharing.key import Key
from oscc_tl.runs.sharing.origins import origins_of
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.runs.sites import Revealed, sites_revealed
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.clinical.columns import values_of
from oscc_tl.tasks.clinical.model import Category
from oscc_tl.tasks.metrics import Metrics, metrics_of
from oscc_tl.tasks.predictions import Predictions

_LONGEST_NOUN = 12


def figure_noun(noun: str) -> str:
    return noun if fits(noun, _LONGEST_NOUN) else "group"


@dataclass
class Level:
    """The main split's results with one row a group, or with one row an image or a bag."""

    noun: str
    # Such as "24 test patients", and the same for a figure.
    sample: str
    figure_title: str
    scores: Metrics
    part: Predictions

    @property
    def of_groups(self) -> bool:
        return self.scores["row"] == "group"

    @property
    def prefix(self) -> str:
        """Of its files' names."""
        return "group_" if self.of_groups else ""

    @property
    def plural(self) -> str:
        return plural(self.noun)


class RunView:
    def __init__(self, folder: Path, key: Key | None = None) -> None:
        """With another run's `key`, the folder is that run's external test."""
        private, rows = read_record(folder), read_split(folder)
        self.folder, self.record = folder, shareable(private)
        external_rows = _external_rows(folder) if private.has_external else None
        self.key = key or Key(
            folder, private, pd.concat([rows, external_rows], ignore_index=True).fillna("")
        )
        self.task = self.record.task
        self.scoring, self.wording = metrics_of(self.task), wording_of(self.task)
        # A fold's report goes without the paper's figures and files.
        self.for_paper = True
        # Of its files' names.
        self.prefix = f"{EXTERNAL}_" if key else ""
        metrics = current_metrics(folder)
        self.metrics, self.rescored = self.key.metrics(metrics), metrics != read_metrics(folder)
        held_out = main_split(metrics)
        self.split, self.scores = EXTERNAL if key else held_out, self.metrics[held_out]
        # Every image or bag that was used, with the manifest's plain columns.
        self.rows = self.key.rows(rows)
        self.origins = origins_of(folder, private, rows)
        # What a row is: an image, a photograph, a slide or a bag.
        self.noun = verdict.noun(self.record, self.scores)
        self.grouped = bool((self.rows["group"] != "").any())
        # What is independent of the others: a patient, where they are known.
        self.unit = self.record.settings.group_name if self.grouped else self.noun
        predictions = read_predictions(folder).of_split(held_out)
        # The cases of an evaluation that are unlike the training data. None if it did not say.
        self.unfamiliar: set[str] | None = None
        if private.kind == "evaluation" and "unfamiliar" in predictions.rows:
            paths = predictions.rows["path"][predictions.column("unfamiliar") == "True"]
            self.unfamiliar = {self.key.shown("path", path) for path in paths}
        self.part = replace(predictions, rows=self.key.rows(predictions.rows))
        # The clinical columns of those rows, as numbers or as categories that may be shown.
        self.covariates = self._covariates(predictions)
        self.row_level = self._level(self.scores)
        # The leading level comes first.
        self.levels = [self._level(block) for block in levels(self.scores)]
        # The folders that each hold one model's training: the run's own, or its folds'.
        folders = {
            "single": [folder],
            "cross-validation": [
                fold_folder(folder, number) for number in range(self.record.settings.folds or 0)
            ],
        }.get(self.record.kind, [])
        self.members = {member: shareable(read_record(member)) for member in folders}
        has_final = private.kind == "cross-validation" and (folder / FINAL / RECORD).exists()
        self.final = shareable(read_record(folder / FINAL)) if has_final else None

        self.external: RunView | None = None
        # The columns that chose the external cohort, with their values.
        self.external_by: dict[str, list[str]] = {}
        if external_rows is not None:
            self.external = RunView(external_folder(folder), self.key)
            self.metrics[EXTERNAL] = self.external.scores
            for column, value in external_values(private.settings.external):
                cells = cells_with(external_rows, column, value)
                shown = [self.key.shown(str(cells.name), cell) for cell in cells[:1]]
                self.external_by.setdefault(str(cells.name), []).extend(shown)

    def _level(self, scores: Metrics) -> Level:
        part = group_predictions(self.part) if scores["row"] == "group" else self.part
        assert part is not None
        noun, count = verdict.noun(self.record, scores), len(part.labels)
        cases = f"{verdict.split_name(self.record, self.split)} {figure_noun(noun)}"
        title = counted(count + scores.get("mixed_groups", 0), cases)
        title = f"{count:,} of {title}" if scores.get("mixed_groups") else title
        sample = verdict.counted_cases(self.record, scores, self.split)
        return Level(noun, sample, title, scores, part)

    def _covariates(self, private: Predictions) -> pd.DataFrame:
        model, found = private.calibrations[0].clinical, {}
        for column in model.columns if model else ():
            values = values_of(column, private.rows)
            if isinstance(column, Category):
                name = column_named(private.rows, column.column, "--clinical")
                values = values.map(partial(self.key.shown, name), na_action="ignore")
            found[column.column] = values
        return pd.DataFrame(found)

    @property
    def cohorts(self) -> "list[RunView]":
        """The run's own, and any external one."""
        return [self, *filter(None, [self.external])]

    @property
    def models(self) -> list[RunRecord]:
        """Every one that was trained."""
        return [*self.members.values(), *filter(None, [self.final])]

    @cached_property
    def counts_patients(self) -> bool:
        """Outcomes are counted by patient, unless some patients have several."""
        truths, owners = (
            self.rows[self.task.truth_columns(self.task.settings)],
            owners_of(self.rows),
        )
        return self.grouped and len(truths.assign(who=owners).drop_duplicates()) == owners.nunique()

    @cached_property
    def sites(self) -> list[Revealed]:
        return sites_revealed(self.folder)

    def parts(self) -> dict[str, pd.DataFrame]:
        """The rows of each split, or each fold's test rows."""
        rows = self.rows
        if self.record.kind == "cross-validation":
            folds = sorted(set(rows["fold"]), key=lambda fold: (len(fold), fold))
            return {f"Fold {fold}": rows[rows["fold"] == fold] for fold in folds}
        splits = [split for split in SPLIT_NAMES if (rows["split"] == split).any()]
        return {
            capital(verdict.split_name(self.record, s)): rows[rows["split"] == s] for s in splits
        }


def _external_rows(run: Path) -> pd.DataFrame:
    folder = external_folder(run)
    if not (folder / RECORD).exists() or read_record(folder).status != "finished":
        raise UserError(
            f"{folder} lacks the run's external test. Restore it from a copy or, if the run was "
            "interrupted, repeat its train command with --resume."
        )
    return read_split(folder)


def pictures_in(path: Path) -> dict[str, np.ndarray]:
    """Without the run's pictures, a report is drawn without patients' tissue."""
    return read_arrays(path) if path.exists() else {}
