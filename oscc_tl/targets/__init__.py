"""The kinds of answer that a model can give. `target.py` says what a kind must provide."""

from importlib import import_module
from typing import TYPE_CHECKING

from oscc_tl.settings import Settings

if TYPE_CHECKING:
    from oscc_tl.targets.target import Target

# By the setting that asks for each kind: its module and class. Saved models hold these keys.
_KINDS = {
    "classes": ("classes.target", "Classes"),
    "grades": ("grades", "Grades"),
    "number_column": ("number", "Number"),
    "time_column": ("survival.target", "Survival"),
}


def kind_name(settings: Settings) -> str:
    return next((name for name in _KINDS if getattr(settings, name, None)), "classes")


def kind_named(name: str) -> type["Target"]:
    """A kind is imported only when it is used, since its statistics are slow to load."""
    module, kind = _KINDS[name]
    return getattr(import_module(f"{__name__}.{module}"), kind)


def kind_of(settings: Settings) -> type["Target"]:
    return kind_named(kind_name(settings))
