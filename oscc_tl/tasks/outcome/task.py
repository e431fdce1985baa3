"""What the ordinal, regression and survival tasks share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from oscc_tl.messages.errors import UserError
from oscc_tl.settings import Settings, flag_of
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.task import Task

# Settings that speak of unordered classes, with the values that do no harm.
_FOR_CLASSES: dict[str, tuple[Any, ...]] = {
    "loss": ("hard",),
    "class_weights": ("none",),
    "best_by": ("loss", "last"),
    "aggregate": ("worst", "mean", "attention"),
    "positive_class": (None,),
    "prevalence": (None,),
    "sensitivity": (Settings.model_fields["sensitivity"].default,),
}
_USUAL: Mapping[str, Any] = {"class_weights": "none", "best_by": "loss"}
# For answers that describe a tumour as a whole. A lesion head added nothing to survival.
OF_THE_WHOLE: Mapping[str, Any] = {**_USUAL, "aggregate": "mean"}


def scaled(logits: Any, calibration: Calibration) -> Any:
    return logits / calibration.temperature + np.array(calibration.shift or 0, "float32")


class Outcome(Task):
    # The task in a sentence, such as "a number".
    noun: ClassVar[str]
    baseline_names = ("probe",)
    defaults = _USUAL

    @classmethod
    def settled(cls, settings: Settings) -> Settings:
        given = settings.model_fields_set
        for name in given & _FOR_CLASSES.keys():
            if (value := getattr(settings, name)) not in _FOR_CLASSES[name]:
                raise UserError(
                    f"{flag_of(name)} {value} is for unordered classes, and has no meaning for "
                    f"{cls.noun}. Leave it out, or the recipe that sets it."
                )
        usual = {name: value for name, value in cls.defaults.items() if name not in given}
        # They stay defaults: what the user gave also decides others.
        return Settings.model_construct(set(given), **dict(settings) | usual)

    @property
    def width(self) -> int:
        return 1
