"""A study's runs, with every one's settings checked before any of them starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from oscc_tl.data.sources import list_labelled
from oscc_tl.jobs.training.request import FRAME, asked_for, settings_and_frame
from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import backend_name, process_count, start_backend
from oscc_tl.recipes import overlay
from oscc_tl.runs.folder import refuse_changed_settings, stored_record
from oscc_tl.runs.record import RunRecord
from oscc_tl.settings import Settings
from oscc_tl.settings.model_names import FOR_BAGS
from oscc_tl.studies.copies import copies_manifest
from oscc_tl.studies.design import Arm, Study

RUNS = "runs"
# For data that is a table of whole paths and final labels, with no other column.
_LABELLED: dict[str, Any] = dict.fromkeys(("root", "labels", "label_column", "id_column"))
_LABELLED |= {"relabel": (), "by": ()}


@dataclass(frozen=True)
class Shared:
    """What the user asked of all arms."""

    recipe: str | None
    config: Path | None
    settings: Mapping[str, Any]

    @property
    def frame(self) -> pd.DataFrame | None:
        data = self.settings.get("data")
        return data if isinstance(data, pd.DataFrame) else None

    @cached_property
    def files(self) -> pd.DataFrame:
        return list_labelled(self.resolved()[1], self.frame).table

    def resolved(
        self, changes: Mapping[str, Any] | None = None, begun: RunRecord | None = None
    ) -> tuple[str, Settings]:
        given = overlay(self.settings, changes or {})
        return settings_and_frame(self.recipe, self.config, given, begun)[:2]


@dataclass(frozen=True)
class Run:
    arm: Arm
    folder: Path
    recipe: str
    settings: Settings
    frame: pd.DataFrame | None
    finished: bool

    def arguments(self) -> dict[str, Any]:
        """For `train`."""
        data = {} if self.frame is None else {"data": self.frame}
        asked = {"out": self.folder, "recipe": self.recipe, "resume": True}
        return self.settings.model_dump(exclude_unset=True) | data | asked


def run_folder(out: Path, arm: Arm, seed: int) -> Path:
    return out / RUNS / f"{arm.stem}_seed{seed}"


def plan_runs(study: Study, shared: Shared, seeds: Sequence[int], out: Path) -> list[Run]:
    """Seed by seed, so that a study stopped early has whole comparisons."""
    if process_count() > 1:
        raise UserError("A study runs on one host. Start it on one, with --jobs or --devices.")
    wanted = [
        (arm, seed, run_folder(out, arm, seed))
        for seed in dict.fromkeys(seeds)
        for arm in study.arms
    ]
    stored = {folder: stored_record(folder) for _, _, folder in wanted}
    # Defaults may have changed since the study began, and a model's arms must be trained alike.
    examples: dict[Any, RunRecord] = {}
    for arm, _, folder in wanted:
        if (record := stored[folder]) and study.reference_of(arm) is arm:
            examples.setdefault(arm.settings.get("model"), record)
    runs = []
    for arm, seed, folder in wanted:
        like = stored[folder] or examples.get(arm.settings.get("model"))
        try:
            recipe, settings = _checked(arm, seed, shared, like)
        except UserError as error:
            raise UserError(f"In the run {folder.name}: {error}") from None
        frame = shared.frame
        if arm.settings.get("ignore_groups"):
            settings, frame = _ungrouped(arm, settings, shared, out)
        if record := stored[folder]:
            refuse_changed_settings(folder, record.settings, settings)
        finished = record is not None and record.status == "finished"
        runs.append(Run(arm, folder, recipe, settings, frame, finished))
    if len({(run.recipe, run.settings.folds) for run in runs}) > 1:
        raise UserError(
            f"{out} was begun with another --recipe or --folds. Give those again, or choose "
            "another --out."
        )
    return runs


def _checked(arm: Arm, seed: int, shared: Shared, like: RunRecord | None) -> tuple[str, Settings]:
    recipe, asked = shared.resolved(arm.settings | {"seed": seed}, like)
    # A page for each run would take longer than a probe does.
    usual: dict[str, Any] = {} if "report" in asked.model_fields_set else {"report": False}
    # Arms are paired on one split, whether or not they fine-tune, and none needs a model to ship.
    usual |= asked.model_dump(include={"test_fraction", "final_fit"})
    if "views" in arm.settings:
        # Some steps act only on epochs, so all arms get them.
        usual["epochs"] = asked.epochs
    asked = asked.model_copy(update=usual | {"backend": backend_name(asked.backend)})
    if arm.fine_tunes and "epochs" in asked.model_fields_set and not asked.epochs:
        raise UserError(
            "It needs fine-tuning, and --recipe probe or --epochs 0 stops before that. "
            "Give --epochs 1 or more."
        )
    start_backend(asked.backend)
    from oscc_tl.jobs.training.facts import plan_for

    return recipe, plan_for(asked_for(recipe, asked, like), shared.files, None).settings


def _ungrouped(
    arm: Arm, settings: Settings, shared: Shared, out: Path
) -> tuple[Settings, pd.DataFrame | None]:
    """The settings and the data of an arm that splits at random."""
    settings = settings.model_copy(update={"split_by": None})
    if arm.copies and settings.model == FOR_BAGS:
        raise UserError("Bags of vectors cannot be warped into copies. Pass --splits random.")
    if arm.copies:
        return settings.model_copy(update=_LABELLED | {"data": str(copies_manifest(out))}), None
    grouped = shared.resolved()[1]
    if not grouped.labels:
        return settings, shared.frame
    # A sheet's labels are joined by group, so that is done before the groups are dropped.
    frame = list_labelled(grouped, shared.frame).table[["path", "label"]]
    return settings.model_copy(update=_LABELLED | {"data": FRAME}), frame
