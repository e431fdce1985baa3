"""What a study is: its arms, and what is to be reported of them."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from oscc_tl.runs.sharing.record import LOCAL_MODEL, shared_model
from oscc_tl.settings.model_names import MODEL_NAMES


@dataclass
class Arm:
    # What tells it apart in results.csv. The last is what the study asks about.
    columns: dict[str, Any]
    # For `train`. They beat the settings that all arms share.
    settings: dict[str, Any] = field(default_factory=dict)
    # It would be meaningless if training stopped at the probe.
    fine_tunes: bool = False
    # It trains on the images together with warped copies of them.
    copies: bool = False
    # The start of its runs' folder names.
    stem: str = field(init=False)

    def __post_init__(self) -> None:
        words = (_model_word(v) if k == "model" else str(v) for k, v in self.columns.items())
        self.stem = re.sub(r"[^\w.]+", "-", "_".join(words))
        # The columns go into files for sharing, which hold no path.
        if "model" in self.columns and shared_model(self.columns["model"]) == LOCAL_MODEL:
            self.columns = self.columns | {"model": f"local-{_digest(self.columns['model'])}"}

    @property
    def family(self) -> tuple[Any, ...]:
        """Arms are compared within a family, such as one model's fractions."""
        return tuple(self.columns.values())[:-1]


def short_model(model: str) -> str:
    return PurePath(model).name


def _model_word(model: str) -> str:
    if model.lower() in MODEL_NAMES:
        return model
    return f"{short_model(model).lstrip('.')[:40]}-{_digest(model)}"


def _digest(model: str) -> str:
    return hashlib.sha256(model.encode(errors="replace")).hexdigest()[:8]


@dataclass(frozen=True)
class Study:
    # The stem of its figure's files.
    name: str
    arms: list[Arm]
    # Columns of results.csv: those that table.md averages over seeds,
    means: tuple[str, ...]
    # those that are compared with intervals,
    scores: tuple[str, ...] = ("balanced_accuracy",)
    # those that describe an arm, and those that the figure shows as its costs.
    facts: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    # Whether the arms are scored on the same images.
    paired: bool = True
    # More tables of columns of results.csv, each with its file's stem and its title.
    more: tuple[tuple[str, str, tuple[str, ...]], ...] = ()
    # Whether each arm gets a reliability diagram and a t-SNE map.
    diagrams: bool = False

    def __post_init__(self) -> None:
        # A value given twice would be two runs in one folder.
        self.arms[:] = {arm.stem: arm for arm in self.arms}.values()

    def reference_of(self, arm: Arm) -> Arm:
        return next(other for other in self.arms if other.family == arm.family)
