"""The kinds of answer that a model can give. docs/architecture.md says how to add one."""

from importlib import import_module
from typing import TYPE_CHECKING

from oscc_tl.settings import Settings

if TYPE_CHECKING:
    from oscc_tl.tasks.task import Task

# By the setting that asks for each. Saved models hold these keys.
_TASKS = {
    "classes": "classification",
    "grades": "ordinal",
    "number_column": "regression",
    "time_column": "survival",
    "masks": "segmentation",
    "annotations": "segmentation",
}
TASK_NAMES = tuple(dict.fromkeys(_TASKS.values()))


def task_key(settings: Settings) -> str:
    return next((key for key in _TASKS if getattr(settings, key, None)), "classes")


def task_type_of_key(key: str) -> type["Task"]:
    """A task is imported only when it is used, since its statistics are slow to load."""
    name = _TASKS[key]
    return getattr(import_module(f"{__name__}.{name}.task"), name.title())


def task_type(settings: Settings) -> type["Task"]:
    return task_type_of_key(task_key(settings))
