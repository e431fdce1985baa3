"""A run folder, read once into what the tables, figures and texts of its report share.

It holds no identifier, free text or path, so nothing that is made from it can.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.messages.words import counted, plural
from oscc_tl.report import verdict
from oscc_tl.report.style import fits
from oscc_tl.report.wording.base import wording_of
from oscc_tl.report.wording.scores import SPLIT_NAMES
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.metrics import current_metrics, levels, main_split, read_metrics
from oscc_tl.runs.names import fold_folder
from oscc_tl.runs.predictions import read_predictions, read_split
from oscc_tl.runs.record import read_record
from oscc_tl.runs.sharing.key import Key
from oscc_tl.runs.sharing.origins import origins_of
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.tasks.metrics import Metrics, metrics_of
from oscc_tl.tasks.predictions import Predictions

_LONGEST_NOUN = 12


def figure_noun(noun: str) -> str:
    return noun if fits(noun, _LONGEST_NOUN) else "group"


def capital(text: str) -> str:
    """Unlike str.capitalize, it leaves the other letters of WSI alone."""
    return text[:1].upper() + text[1:]


@dataclass
class Level:
    """The main split's results with one row a group, or with one row an image or a bag."""

    noun: str
    split: str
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

    @property
    def sample(self) -> str:
        return self._counted(self.noun)

    @property
    def figure_title(self) -> str:
        return self._counted(figure_noun(self.noun))

    def _counted(self, noun: str) -> str:
        return counted(len(self.part.labels), f"{SPLIT_NAMES[self.split]} {noun}")


class RunView:
    def __init__(self, folder: Path) -> None:
        private, rows = read_record(folder), read_split(folder)
        self.folder, self.record, self.key = folder, shareable(private), Key(folder, private, rows)
        self.task = self.record.task
        self.scoring, self.wording = metrics_of(self.task), wording_of(self.task)
        # A fold's report goes without the paper's figures and files.
        self.for_paper = True
        metrics = current_metrics(folder)
        self.metrics, self.rescored = self.key.metrics(metrics), metrics != read_metrics(folder)
        self.split = main_split(self.metrics)
        self.scores = self.metrics[self.split]
        # Every image or bag that was used, with the manifest's plain columns.
        self.rows = self.key.rows(rows)
        self.origins = origins_of(folder, private, rows)
        # What a row is: an image, a photograph, a slide or a bag.
        self.noun = verdict.noun(self.record, self.scores)
        self.grouped = bool((self.rows["group"] != "").any())
        predictions = read_predictions(folder)
        # The cases of an evaluation that are unlike the training data. None if it did not say.
        self.unfamiliar: set[str] | None = None
        if private.kind == "evaluation" and "unfamiliar" in predictions.rows:
            paths = predictions.rows["path"][predictions.column("unfamiliar") == "True"]
            self.unfamiliar = {self.key.shown("path", path) for path in paths}
        predictions = replace(predictions, rows=self.key.rows(predictions.rows))
        self.part = predictions.of_split(self.split)
        self.row_level = Level(self.noun, self.split, self.scores, self.part)
        # The leading level comes first.
        self.levels = [self._level(b, predictions) for b in levels(self.scores)]
        # The folders that each hold one model's training: the run's own, or its folds'.
        folders = {
            "single": [folder],
            "cross-validation": [
                fold_folder(folder, number) for number in range(self.record.settings.folds or 0)
            ],
        }.get(self.record.kind, [])
        self.members = {member: shareable(read_record(member)) for member in folders}

    def _level(self, block: Metrics, predictions: Predictions) -> Level:
        rows = group_predictions(predictions) if block["row"] == "group" else predictions
        assert rows is not None
        return Level(verdict.noun(self.record, block), self.split, block, rows.of_split(self.split))

    @property
    def warnings(self) -> list[str]:
        found = self.record.warnings + verdict.result_warnings(self.record, self.metrics)
        return list(dict.fromkeys(found))

    def parts(self) -> dict[str, pd.DataFrame]:
        """The rows of each split, or each fold's test rows."""
        rows = self.rows
        if self.record.kind == "cross-validation":
            folds = sorted(set(rows["fold"]), key=lambda fold: (len(fold), fold))
            return {f"Fold {fold}": rows[rows["fold"] == fold] for fold in folds}
        parts = {capital(t): rows[rows["split"] == s] for s, t in SPLIT_NAMES.items()}
        return {title: part for title, part in parts.items() if len(part)}


def pictures_in(path: Path) -> dict[str, np.ndarray]:
    """Without the run's pictures, a report is drawn without patients' tissue."""
    return read_arrays(path) if path.exists() else {}
