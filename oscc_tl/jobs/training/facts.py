"""Finds out what a plan needs to know of the data and the model, and makes it."""

from dataclasses import replace
from typing import Any, Literal

import keras
import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.field_of_view import are_tiles
from oscc_tl.data.labels import as_spelled, column_named
from oscc_tl.data.patients import groups_are_patients
from oscc_tl.data.splitting.division import has_split
from oscc_tl.images.reading import is_picture, is_slide
from oscc_tl.models.network import model_facts
from oscc_tl.planning.facts import Asked, DataFacts
from oscc_tl.planning.plan import Plan, make_plan
from oscc_tl.storage.owners import owners_of

USUAL_FOLDS = 5


def plan_for(asked: Asked, table: pd.DataFrame, backbone: keras.Model | None) -> Plan:
    """`table` lists the data."""
    settings, patients = asked.settings, owners_of(table)
    kind: Literal["tiles", "pictures", "bags"]
    if is_bag(table["path"].iloc[0]):
        kind, model = "bags", None
    else:
        model = model_facts(settings, backbone)
        whole = settings.treat_as == "tiles" or (
            not settings.treat_as and are_tiles(table, model.image_size)
        )
        kind = "tiles" if whole else "pictures"
    folds = _folds(table, patients, settings.split_by)
    slides = kind == "pictures" and _are_slides(table["path"])
    data = DataFacts(kind, len(table), patients.nunique(), folds, has_split(table), slides)
    plan = make_plan(asked, data, model)

    words: dict[str, Any] = {"by": as_spelled(table, settings.by)}
    if groups_are_patients(table):
        words |= asked.unless_given({"group_name": "patient"})
    return replace(plan, settings=plan.settings.model_copy(update=words))


def _are_slides(paths: pd.Series) -> bool:
    """A damaged file, which will be left out, does not count."""
    return all(map(is_slide, filter(is_picture, paths))) and any(map(is_slide, paths))


def _folds(table: pd.DataFrame, patients: pd.Series, split_by: str | None) -> int:
    """The data's own, or as many as can each hold a patient of the two commonest classes."""
    if "fold" in table:
        return max(table["fold"].nunique(), 2)
    most = [USUAL_FOLDS, patients.groupby(table["label"]).nunique().nlargest(2).min()]
    if split_by:
        most.append(table[column_named(table, split_by, "--split-by")].nunique())
    return max(int(min(most)), 2)
