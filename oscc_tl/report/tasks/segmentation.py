"""What a report of outlines draws and says, and its part of the Methods."""

from collections.abc import Iterator

import numpy as np

from oscc_tl.messages.words import capital, plural
from oscc_tl.report.blanking import blanked
from oscc_tl.report.figures.outlines import Example, agreement_figure, examples_figure
from oscc_tl.report.methods.outlines import drawing_sentences
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView, pictures_in
from oscc_tl.report.style import figure_names
from oscc_tl.report.tables.scores import INTERVALS, score_cell
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tasks.base import Drawing
from oscc_tl.report.tasks.outcome import OutcomePages
from oscc_tl.report.wording.scores import shown, shown_interval
from oscc_tl.report.wording.segmentation import SegmentationWording
from oscc_tl.runs.names import MISTAKES
from oscc_tl.stats.outcomes.overlap import AGREEMENT_SDS, dice_of_each, shares_of_each
from oscc_tl.tasks.segmentation.metrics import examples_of, overlaps_of
from oscc_tl.tasks.segmentation.task import OUTLINED, Segmentation


class SegmentationPages(OutcomePages[Segmentation]):
    @property
    def _compared(self) -> str:
        return SegmentationWording(self.task).compared

    def notes(self, run: RunView, level: Level) -> list[tuple[str, str]]:
        name, usual = self.task.classes[0], level.scores["baselines"]["mean_share"]["share_error"]
        told = (
            f"Dice and IoU are of {name}, with the areas of all {level.plural} pooled. A share is "
            f"{name}'s part of {self._compared} in one {level.noun}. The bias is the mean of the "
            "model's share less the outlined one, and the error the mean size of that difference, "
            "in percentage points. "
            f"Always giving the mean share of these {level.plural} has an error of {shown(usual)}."
        )
        told += " Mean Dice is that of all the classes." if self.task.width > 2 else ""
        if limits := level.scores["limits_of_agreement"]:
            told += f" The limits of agreement are {shown_interval(limits)}."
        return [("table", told), ("top", told)]

    def tables(self, run: RunView, level: Level) -> Iterator[Table]:
        titles = {name: title for name, title in run.scoring.titles.items() if name != "mean_dice"}
        rows = [
            [name, shown(scores[OUTLINED]), *(score_cell(scores, score) for score in titles)]
            for name, scores in level.scores["per_class"].items()
        ]
        header = ["Class", "Mean outlined share", *titles.values()]
        yield Table("classes", f"Each class, on {level.sample}", header, rows, INTERVALS)

    def figures(self, run: RunView, level: Level) -> Iterator[Drawing]:
        name = self.task.classes[0]
        if examples := [*self._examples(run, level)]:
            caption = (
                f"Both outlines of {name}, on the {level.plural} with the best, the median and the "
                "worst Dice among those that have any. What is not tissue, or may be writing, is "
                "blanked. The key to the numbers is the run's key.csv."
            )
            yield Drawing("outlines", "Outlines", caption, examples_figure(examples), "top")
        given, measured = (shares[:, 0] for shares in shares_of_each(overlaps_of(level.part)))
        if np.isfinite(given).any():
            figure = agreement_figure(given, measured, level.figure_title, figure_names([name])[0])
            caption = (
                f"Each point is a {level.noun}. About 95% of the differences are expected between "
                "the limits."
            )
            yield Drawing("agreement", "Bland–Altman plot of the shares", caption, figure, "top")

    def _examples(self, run: RunView, level: Level) -> Iterator[Example]:
        saved, dice = pictures_in(run.folder / MISTAKES), dice_of_each(overlaps_of(level.part))
        names = [run.key.shown("path", str(path)) for path in saved.get("paths", ())]
        for title, row in examples_of(level.part).items():
            if (name := level.part.rows["path"][row]) in names:
                picture, *more = (saved[n][names.index(name)] for n in ("images", "lines", "sizes"))
                title += f": Dice {dice[row, 0]:.2f}\n{capital(name)}"
                yield Example(title, blanked(picture)[0], *more)

    def calibration_methods(self, run: RunView, cite: Citations) -> list[str]:
        mean = run.record.kind == "evaluation" and run.record.settings.folds
        mean = mean and not run.record.settings.final_fit
        first = ["Probabilities were the mean of the folds' models."] if mean else []
        return first + self.call_methods(run, cite)

    def call_methods(self, run: RunView, cite: Citations) -> list[str]:
        return drawing_sentences(self.task)

    def score_methods(self, run: RunView, cite: Citations) -> list[str]:
        name, files = self.task.classes[0], plural(run.noun)
        missed = "Outlined areas in which no tissue was found counted as missed."
        if self.task.width > 2:
            missed += f" The classes' mean Dice is that of all {self.task.width}, without weights."
        return [
            f"Overlap was scored by Dice's coefficient ({cite('dice1945')}) and the intersection "
            f"over union (IoU), from the areas of all {files} pooled, beside calling all tissue "
            f"{name}. {missed}",
            f"Each {run.noun}'s share of {name} in {self._compared} was compared with the outlined "
            "one by the mean absolute error, beside always giving the mean share, and by the mean "
            f"difference ± {AGREEMENT_SDS} SD, with {files} taken as independent "
            f"({cite('bland1986')}).",
        ]
