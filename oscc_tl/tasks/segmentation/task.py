"""Segmentation: the head gives each patch a class, and a picture's answer is each class's share.

A picture's logits are the logarithms of its classes' areas, so one softmax serves both.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.sources import AroundSheet, list_labelled
from oscc_tl.images.grid import Grid
from oscc_tl.images.scenes import Scene
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.settings import Settings, flag_of
from oscc_tl.stats.outcomes.linear import Loss, fit_linear
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.segmentation.reading import add_outlines
from oscc_tl.tasks.segmentation.truth import DIGEST, NAMES, classes_in, true_classes
from oscc_tl.tasks.task import Scaled, Task

# A row's columns: how the model's outlines match those that were given.
DICE, OUTLINED = "dice", "outlined_share"
# The probe learns from so many of a set's patches, so that its memory does not grow.
MOST_PATCHES = 32_000
# What a ridge's outputs are multiplied by, where no fold could measure that.
_USUAL_SLOPE = 4.0

_FROZEN = "which are learned by a linear probe of the frozen network's patches"
_MEASURED = "whose answers are areas"
# The only value that each may have, and why.
_FIXED: dict[str, tuple[Any, str]] = {
    **{
        name: (Settings.model_fields[name].default, why)
        for why, names in {
            _FROZEN: ("head", "head_start", "loss", "class_weights"),
            "whose patches must stay in their places": ("zoom", "test_views"),
            _MEASURED: ("clinical", "prevalence", "sensitivity", "coverage"),
            "which are not calibrated": ("calibration_fraction",),
        }.items()
        for name in names
    },
    "epochs": (0, _FROZEN),
    "aggregate": ("mean", _MEASURED),
    "treat_as": ("bags", "for which every picture is cut"),
}


class Segmentation(Task):
    """The first class is the one that the leading scores are of."""

    name, by_patch, baseline_names = "segmentation", True, ()
    defaults: Mapping[str, Any] = {  # type: ignore[misc]
        **{name: _FIXED[name][0] for name in ("epochs", "aggregate", "treat_as")},
        "val_fraction": 0.0,
    }

    @classmethod
    def settled(cls, settings: Settings) -> Settings:
        given = settings.model_fields_set
        for name in sorted(given & _FIXED.keys()):
            if getattr(settings, name) != _FIXED[name][0]:
                raise UserError(
                    f"{flag_of(name)} does not go with outlines, {_FIXED[name][1]}. Leave it out, "
                    "or the recipe that sets it."
                )
        usual = {name: value for name, value in cls.defaults.items() if name not in given}
        return Settings.model_construct(set(given), **dict(settings) | usual)

    @classmethod
    def answer(cls, settings: Settings) -> Answer:
        """No column of a sheet holds it."""
        return Answer((), ())

    @classmethod
    def truth_columns(cls, settings: Settings) -> list[str]:
        return [DIGEST]

    @classmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        add_outlines(listing, settings)

    def listed_beside(
        self, settings: Settings, frame: pd.DataFrame | None, around_sheet: AroundSheet
    ) -> Listing:
        listing = list_labelled(settings, frame, self.answer(settings), around_sheet)
        add_outlines(listing, settings, self.classes, self.outside)
        listing.table = listing.table.reset_index(drop=True)
        return listing

    @classmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        return cls(settings, classes)

    @property
    def outside(self) -> str:
        """The class of the tissue outside the outlines. Without one, that tissue is not used."""
        return self.state["outside"]

    def true_classes(self, row: Mapping[str, str], scene: Scene, grid: Grid) -> np.ndarray:
        return true_classes(row, scene, grid, self.classes, self.outside)

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        """Only the stratum. How a row's outlines match is in its `overlaps`."""
        return pd.Index(self.classes).get_indexer(rows["label"])

    def check(self, rows: pd.DataFrame) -> list[Notice]:
        sides = {"the split": rows[rows["split"] == "train"]}
        if self.settings.folds:
            folds = sorted(set(rows["fold"]))
            sides = {f"fold {fold}": rows[rows["fold"] != fold] for fold in folds}
        gaps = []
        for where, side in sides.items():
            held = {self.outside}.union(*map(classes_in, side[NAMES]))
            if not (lacking := [name for name in self.classes if name not in held]):
                continue
            gaps.append(f"{where} trains without {some_of(lacking)}")
            if self.width - len(lacking) < 2:
                raise UserError(
                    f"There is nothing to tell apart: {gaps[-1]}, since only the files that it "
                    "tests have such outlines. Outline that in more patients, or split otherwise."
                )
        return [notice("class_never_trained", gaps=some_of(gaps, 10, "; "))] if gaps else []

    @property
    def width(self) -> int:
        return len(self.classes)

    def ridge_targets(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the probe, a row is a patch, and its `truth` the area of each class that it stands
        for. Classes weigh the same here, since a ridge passes over a rare one.
        """
        weights = _balanced(truth).sum(axis=1)
        shares = truth / truth.sum(axis=1, keepdims=True)
        return (shares - 1 / self.width).astype("float32"), weights.astype("float32")

    def ridge_loss(self, outputs: np.ndarray, truth: np.ndarray) -> Scaled:
        """The bias gives the classes their own frequencies again, unless they are examples."""
        mix = _USUAL_SLOPE * np.eye(self.width)
        if not len(truth):
            return Scaled(mix, np.zeros(self.width), 0.0)
        loss = self.likelihood(
            truth * len(truth) / truth.sum() if self.outside else _balanced(truth)
        )
        logits, nothing = outputs @ mix, np.zeros((len(truth), 0))
        _, bias, (slope,) = fit_linear(loss, nothing, self.width, 0, logits[..., None])
        return Scaled(slope * mix, bias, loss(slope * logits + bias)[0])

    def likelihood(self, truth: np.ndarray) -> Loss:
        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(logits, axis=1)
            return -float((truth * logs).sum()), np.exp(logs) * truth.sum(axis=1)[:, None] - truth

        return loss

    @property
    def answer_names(self) -> list[str]:
        return self.classes

    @property
    def call_names(self) -> list[str]:
        return []

    @staticmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        return softmax(logits, axis=-1) if ops is np else ops.softmax(logits)

    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        """From shares, or from areas."""
        return ops.log(ops.maximum(answers, 1e-30))

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        shares = answers.astype(np.float64).round(7).T
        each = zip(self.classes, shares, strict=True)
        return {"predicted": shares[0]} | {f"share_{name}": own for name, own in each}


def _balanced(truth: np.ndarray) -> np.ndarray:
    """With the same weight for each class, and a mean of 1 for a row."""
    even = truth / np.maximum(truth.sum(axis=0), 1e-12)
    return even * len(even) / even.sum()
