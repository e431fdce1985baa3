"""The settings whose defaults depend on the data: cutting, attention, folds and the final fit."""

from collections.abc import Set
from typing import Any

import keras
import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.field_of_view import are_tiles
from oscc_tl.data.labels import as_spelled, column_named
from oscc_tl.data.patients import groups_are_patients
from oscc_tl.data.splitting.division import has_split
from oscc_tl.models.bag_network import complete_bag_settings, with_attention
from oscc_tl.models.network import complete_settings
from oscc_tl.settings import Settings, flag_of
from oscc_tl.storage.owners import owners_of
from oscc_tl.terminal.errors import UserError

USUAL_FOLDS = 5
# With fewer, a validation split is too small to show a gain, and its patients are missed.
FEWEST_PATIENTS_FOR_ATTENTION = 120
_FRACTIONS = {"val_fraction", "test_fraction", "calibration_fraction"}
_OF_EPOCHS = {"epochs", "loss", "learning_rate", "best_by", "head_start"}


def completed(asked: Settings, table: pd.DataFrame, backbone: keras.Model | None) -> Settings:
    """`table` lists the data. What the user gave stays, as does all of a run that is resumed."""
    given, patients = asked.model_fields_set, owners_of(table)
    many = patients.nunique() >= FEWEST_PATIENTS_FOR_ATTENTION
    if is_bag(table["path"].iloc[0]):
        if not (many or given & {"aggregate", *_OF_EPOCHS}):
            asked = asked.model_copy(update={"aggregate": "mean"})
        settings = complete_bag_settings(asked, len(table))
    else:
        settings = _for_pictures(asked, table, backbone, many)
    if not settings.fine_tunes:
        folds = settings.folds
        if not given & {"folds", *_FRACTIONS} and not (settings.split_from or has_split(table)):
            folds = _folds(table, patients, settings.split_by)
        usual: dict[str, Any] = {"folds": folds, "final_fit": bool(folds)}
        if folds and not settings.epochs:
            # A probe is tuned and calibrated inside its training split, so it can learn from more.
            usual["val_fraction"] = 0.0
        settings = settings.model_copy(update=_unless_given(usual, given))
    settings = settings.model_copy(update={"by": as_spelled(table, settings.by)})
    if "group_name" not in given and groups_are_patients(table):
        settings = settings.model_copy(update={"group_name": "patient"})
    if settings.fine_tunes and settings.precision == "int8":
        raise UserError("--precision int8 is for a frozen network. Add --epochs 0.")
    if settings.final_fit and not settings.folds:
        raise UserError("--final-fit follows a cross-validation. Add --folds.")
    return settings


def _unless_given(usual: dict[str, Any], given: Set[str]) -> dict[str, Any]:
    return {name: value for name, value in usual.items() if name not in given}


def _for_pictures(
    asked: Settings, table: pd.DataFrame, backbone: keras.Model | None, many: bool
) -> Settings:
    given, attends = asked.model_fields_set, asked.aggregate == "attention"
    # The flags of training are then attention's, and the network stays frozen.
    frozen = asked.model_copy(update={"epochs": 0, "loss": "hard"} if attends else {})
    settings = complete_settings(frozen, backbone)
    assert settings.image_size
    if asked.treat_as == "tiles" or (not asked.treat_as and are_tiles(table, settings.image_size)):
        if attends:
            raise UserError(
                "--aggregate attention weighs the tiles of a photograph or slide, and these "
                "pictures are single tiles. Give what they were cut from, or --aggregate top."
            )
        return settings
    # The vectors are then those of `embed`, and a slide's are not thirteen times as large.
    usual = {"treat_as": "bags", **_unless_given({"pooling": "last"}, given)}
    settings = settings.model_copy(update=usual)
    if not (attends or (many and not settings.epochs and not given & {"aggregate", "epochs"})):
        return settings
    for name in ("freeze", "freeze_depth"):
        if getattr(asked, name) not in (None, getattr(settings, name)):
            raise UserError(f"Under attention the network stays frozen. Leave {flag_of(name)} out.")
    own = {name: getattr(asked, name) for name in given & {"epochs", "loss"}}
    return with_attention(settings.model_copy(update=own), given, len(table))


def _folds(table: pd.DataFrame, patients: pd.Series, split_by: str | None) -> int:
    """The data's own, or as many as can each hold a patient of the two commonest classes."""
    if "fold" in table:
        return max(table["fold"].nunique(), 2)
    most = [USUAL_FOLDS, patients.groupby(table["label"]).nunique().nlargest(2).min()]
    if split_by:
        most.append(table[column_named(table, split_by, "--split-by")].nunique())
    return max(int(min(most)), 2)
