"""What `train` was asked to do with its folder, and its hold on that folder meanwhile."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.outputs import Output
from oscc_tl.planning.facts import Asked
from oscc_tl.process.backend import process_index
from oscc_tl.recipes import recipe_values, resolve_settings
from oscc_tl.runs import folder as runs
from oscc_tl.runs.record import RunRecord
from oscc_tl.settings import Settings
from oscc_tl.tasks import task_type

# What run.json gives as the data when that was no file.
FRAME = "DataFrame"
# The model's settings stay; those that describe the training data do not.
_OF_THE_TRAINING_DATA = (
    *("root", "microns_per_pixel", "group_pattern", "group_blocks", "ignore_groups", "split_by"),
    *("labels", "label_column", "id_column", "relabel", "by", "skip_broken", "report"),
    *("split_from", "external", "event_values"),
)


def settings_and_frame(
    recipe: str | None, config: Path | None, given: Mapping[str, Any], stored: RunRecord | None
) -> tuple[str, Settings, pd.DataFrame | None]:
    """The recipe's name, the settings, and `data` if it is a DataFrame, which they cannot hold."""
    if not isinstance(frame := given.get("data"), pd.DataFrame):
        return *resolve_settings(recipe, config, given, stored), None
    name, settings = resolve_settings(recipe, config, {**given, "data": FRAME}, stored)
    return name, settings.model_copy(update={"data": FRAME}), frame


def asked_for(recipe: str, settings: Settings, begun: RunRecord | None) -> Asked:
    """Tells the user's own settings from those that the recipe or the `begun` run would give."""
    kind = task_type(settings)
    inherited = [recipe_values(recipe, settings.model), kind.defaults]
    origin = f"the recipe {recipe}"
    if begun:
        inherited.append(dict(begun.settings))
        origin = "the begun run"
    own = frozenset(
        name
        for name in settings.model_fields_set
        if not any((name, getattr(settings, name)) in values.items() for values in inherited)
    )
    return Asked(kind.settled(settings), own, origin)


def settings_for_another_set(
    run: Path, record: RunRecord, arguments: Mapping[str, Any]
) -> tuple[Settings, pd.DataFrame | None]:
    """From those of a command's `arguments` that are settings. The backend stays the training's."""
    given = {name: arguments[name] for name in arguments.keys() & Settings.model_fields}
    del given["backend"]
    outlined = given.get("masks") or given.get("annotations")
    if record.task.by_patch and not outlined:
        raise UserError(f"{run} outlines. Give the set's own outlines as --masks or --annotations.")
    kept = record.settings.model_dump(exclude=set(_OF_THE_TRAINING_DATA))
    record.settings = record.settings.model_validate(kept)
    _, settings, frame = settings_and_frame(None, None, given, record)
    if task_type(settings) is not task_type(record.settings):
        raise UserError(f"{run} gives another kind of answer. Leave out the flags for its columns.")
    task_type(settings).settled(settings)
    return settings, frame


@dataclass(frozen=True)
class Request:
    out: Path
    fold: int | None
    resume: bool
    overwrite: bool
    dry_run: bool
    inputs: tuple[str | Path | None, ...] = ()
    frame: pd.DataFrame | None = None
    scheduler: str | None = None
    # None on every host but the first, which alone writes.
    output: Output | None = None
    # Where the run will lie, since one that replaces another grows in a hidden folder.
    home: Path | None = None

    @contextmanager
    def granted(self) -> Iterator["Request"]:
        """Hold the folder to the end. Yields the request with `out` where the work is done."""
        if process_index() > 0:
            yield replace(self, out=self._followed(self.out))
            return
        if self.dry_run:
            holding = runs.writing_plan(self.out)
        elif self.fold is None:
            holding = runs.writing_run(self.out, self.resume, self.overwrite, self.inputs)
        else:
            holding = runs.sharing_run(self.out, self.fold, self.resume or self.overwrite)
        with holding as output:
            yield replace(self, out=output.folder, output=output, home=self.out)

    @contextmanager
    def member(self, folder: Path) -> Iterator[Path]:
        """Hold the folder of a fold, or of the final fit, and yield where to train it."""
        if self.output is None:
            yield self._followed(folder)
            return
        with runs.writing_run(folder, self.resume, self.overwrite, self.inputs) as output:
            yield output.folder

    def turn(self) -> AbstractContextManager[object]:
        """Jobs of an array share the top folder, and write in it one at a time."""
        return self.output.turn() if self.output else nullcontext()

    def _followed(self, folder: Path) -> Path:
        return runs.latest(folder) if self.resume else folder
