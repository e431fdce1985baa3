"""Outlines and their measures in words."""

import pandas as pd

from oscc_tl.messages.words import counted, listed, plural
from oscc_tl.report.wording.base import cure_for_weakness
from oscc_tl.report.wording.outcome import OutcomeWording
from oscc_tl.report.wording.scores import rivals, score_line, shown, shown_interval
from oscc_tl.runs.tile_maps import AREA
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.segmentation.task import Segmentation
from oscc_tl.tasks.segmentation.truth import NAMES, classes_in


class SegmentationWording(OutcomeWording[Segmentation]):
    output_words = "for each patch of the tile, by row and column, each class's probability"
    tiles_recipe = (
        "blend their answers where they overlap, and give each place of tissue its likeliest class"
    )

    @property
    def outlined(self) -> list[str]:
        return [name for name in self.task.classes if name != self.task.outside]

    @property
    def compared(self) -> str:
        """What the shares that are scored are shares of."""
        return "the tissue" if self.task.outside else "the outlined tissue"

    @property
    def end_point(self) -> str:
        return f"outlines of {listed(self.outlined)}"

    def outcome_sentence(self) -> str:
        kind = "masks" if self.task.settings.masks else "drawn annotations"
        rest = "was neither learned from nor scored"
        if self.task.outside:
            rest = f"was the class {self.task.outside}"
        text = f"The reference was {self.end_point}, given as {kind}. Tissue outside them {rest}."
        if self.task.settings.annotations:
            text += (
                " Any area that was marked to be ignored, or claimed by two classes, was unused."
            )
        return text

    def outcomes(self, rows: pd.DataFrame) -> None:
        return None

    @property
    def unused_settings(self) -> set[str]:
        unused = {"aggregate", "zoom", "test_views", "feature_cache", "feature_cache_gb"}
        return super().unused_settings | unused | {"calibration_fraction"}

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        held = rows[NAMES].map(classes_in)
        files = {name: sum(name in own for own in held) for name in self.outlined}
        told = ", ".join(f"{name} in {counted(count, 'file')}" for name, count in files.items())
        if empty := sum(not own for own in held):
            told += f", and {counted(empty, 'file')} without any"
        if len(files) > 1:
            told += f"; scores lead with {self.outlined[0]}, or with --positive-class"
        if (first := self.outlined[0]).isdigit() or first.startswith("#"):
            told += f"; --relabel '{first}=NAME' names a class"
        outside = f"the class {self.task.outside}" if self.task.outside else "not used"
        reason = self.task.state["outside_reason"]
        return {"Outlines": told, "Outside": f"other tissue is {outside}, {reason}"}

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        def beside(name: str) -> str:
            if name == "share_bias" and (limits := scores["limits_of_agreement"]):
                return f"limits of agreement {shown_interval(limits)}"
            others = {rival: its[name] for rival, its in rivals(scores).items() if name in its}
            return ", ".join(f"{rival} {shown(its, name)}" for rival, its in others.items())

        lines = [score_line(t, scores, n, beside(n)) for n, t in self.metrics.titles.items()]
        return [*lines, f"The class is {self.outlined[0]}, and shares are of {self.compared}."]

    def meaning(self) -> str:
        text = (
            f"A picture's answer is the share of its tissue that was drawn as {self.outlined[0]}."
        )
        if not self.task.outside:
            text += f" All tissue is given one of {listed(self.task.classes, 'or')}."
        return text

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        return [f"A {noun}'s column predicted is its share of {self.outlined[0]}."]

    def pooling_recipe(self, calibration: Calibration) -> str:
        return "add up each class's areas"

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        if scores["dice"] is None:
            return super().warnings(scores, noun, split, leading)
        found, name, baselines = [], self.outlined[0], scores["baselines"]
        gain, ends = baselines["all_tissue"]["model_gain"], baselines["all_tissue"]["intervals"]
        if min(ends["model_gain"] or [gain or 0]) <= 0:
            found.append(
                f"On {split} {plural(noun)}, Dice is not clearly above that of calling all tissue "
                f"{name}.{cure_for_weakness(split)}"
            )
        error, usual = scores["share_error"], baselines["mean_share"]["share_error"]
        if usual and max(scores["intervals"]["share_error"] or [error]) > usual:
            found.append(
                f"On {split} {plural(noun)}, the measured share of {name} is off by {shown(error)} "
                f"on average, which is not clearly less than the {shown(usual)} of always giving "
                "the mean share."
            )
        if not self.task.outside:
            found.append(
                "Only outlined tissue was scored. Where the outlines are clear examples, the model "
                "does worse on the rest."
            )
        return found

    def calls(self, part: Predictions) -> list[str]:
        name = self.outlined[0]
        areas = part.rows.get(AREA + name, [""] * len(part.rows))
        # A patient's row holds the area of their first file.
        areas = areas if "images" not in part.rows else [""] * len(part.rows)
        return [
            f"{name}, {share:.1%} of the tissue" + (f", {float(area):.3g} mm²" if area else "")
            for share, area in zip(part.calls, areas, strict=True)
        ]
