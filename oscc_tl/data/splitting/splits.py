"""Seeded, stratified splits and folds that keep every group whole.

They depend on the groups and their labels, and on the contents of images without a group: never
on paths or the order of rows.
"""

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from oscc_tl.data.labels import column_named, natural_order
from oscc_tl.data.patients import linked, ties_of
from oscc_tl.data.splitting.partition import partition
from oscc_tl.data.splitting.strata import StrataSettings, with_own_strata
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.settings import USUAL_VAL_FRACTION, Stratify
from oscc_tl.storage.names import identity, unpadded

INNER_FOLDS = 5
_MANY_GROUPS = 20


class SplitSettings(StrataSettings, Protocol):
    """The settings that decide a split."""

    seed: int
    val_fraction: float
    test_fraction: float
    calibration_fraction: float
    folds: int | None
    split_by: str | None
    stratify: Stratify
    ignore_groups: bool
    allow_leaks: bool


def kept_together(table: pd.DataFrame, split_by: str | None) -> pd.Series:
    """A name shared by the rows that a split must not part; empty for a row on its own."""
    columns = ties_of(table)
    if split_by:
        values = table[column_named(table, split_by, "--split-by")]
        # A patient seen at two sites ties those sites together.
        columns.insert(0, values.map({value: identity(value) for value in values.unique()}))
    return linked(*columns) if len(columns) > 1 else table["group"]


def _units(table: pd.DataFrame, together: pd.Series) -> np.ndarray:
    """A number for each row, shared by those that stay together."""
    repeat = table.groupby(["digest", "label"]).cumcount().astype(str)
    own = "image " + table["digest"] + table["label"] + repeat
    return pd.factorize(own.where(together == "", "group " + together), sort=True)[0]


def _counted(table: pd.DataFrame) -> np.ndarray:
    """A row for each class of each patient, so that photographs, tiles and bags weigh alike."""
    grouped, first = table["group"] != "", ~table.duplicated(["group", "label"])
    groups = table["group"][grouped].nunique()
    if groups >= _MANY_GROUPS or (first & grouped).sum() == groups:
        return (first | ~grouped).to_numpy()
    # Among few groups of several classes, it matters who has many pictures of a class.
    if "source" in table and table.groupby(["group", "source"])["label"].nunique().max() == 1:
        return (~table.duplicated(["group", "source"]) | ~grouped).to_numpy()
    return np.ones(len(table), bool)


def _deal_units(
    unit: np.ndarray,
    labels: pd.Series,
    fractions: list[float],
    seed: list[int],
    first_trains: bool,
    counted: np.ndarray | int = 1,
) -> np.ndarray:
    label, classes = pd.factorize(labels, sort=True)
    units = np.zeros((unit.max() + 1, len(classes)))
    np.add.at(units, (unit, label), counted)
    shares = np.array(fractions) / sum(fractions)
    return partition(units, shares, np.random.default_rng(seed), first_trains)[unit]


def _deal(
    table: pd.DataFrame,
    fractions: list[float],
    seed: list[int],
    first_trains: bool,
    split_by: str | None,
    stratify: Stratify,
) -> np.ndarray:
    """The part, counted from 0, of each row."""
    together = kept_together(table, split_by)
    if stratify == "patients":
        # The order of the patients must not depend on whether 7 is written 007.
        together = together.map(
            {name: name and f"{unpadded(name)} {name}" for name in together.unique()}
        )
    unit = _units(table, together)
    count = len(np.unique(unit))
    if count >= len(fractions):
        counted = _counted(table) if stratify == "patients" else 1
        return _deal_units(unit, table["label"], fractions, seed, first_trains, counted)
    shortfall = f"to split: {count} cannot fill {len(fractions)} parts."
    if split_by:
        raise UserError(
            f"Too few values of {split_by} {shortfall} Training, validation and test need one "
            "each, as does every fold. With two, train on one and run evaluate on the other."
        )
    grouped = (table["group"] != "").any()
    raise UserError(
        f"Too few {'groups' if grouped else 'images'} {shortfall} Add more, or ask for fewer folds"
        + (". --ignore-groups splits at random, which leaks." if grouped else ".")
    )


def _carve(
    table: pd.DataFrame,
    split: pd.Series,
    wanted: Mapping[str, float],
    seed: list[int],
    settings: SplitSettings,
) -> pd.Series:
    """Move whole groups from train into new splits; `wanted` gives their shares of train."""
    wanted = {name: share for name, share in wanted.items() if share > 0}
    split = split.rename("split").copy()
    if wanted:
        training, fractions = split == "train", [1 - sum(wanted.values()), *wanted.values()]
        rows = with_own_strata(table[training], settings)
        parts = _deal(rows, fractions, seed, True, settings.split_by, settings.stratify)
        split[training] = np.array(["train", *wanted])[parts]
    return split


def _tuning_shares(settings: SplitSettings) -> dict[str, float]:
    return {"val": settings.val_fraction, "calibration": settings.calibration_fraction}


def make_split(table: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    """Keep the table's own split, if any, and take from train the parts that it lacks."""
    given = table["split"] if "split" in table else pd.Series("train", table.index)
    present = set(given)
    if "train" not in present:
        raise UserError("The given split has no train images. Add some, or use evaluate.")
    shares = _tuning_shares(settings) | {"test": settings.test_fraction}
    left = 1 - sum(share for name, share in shares.items() if name in present)
    wanted = {name: share / left for name, share in shares.items() if name not in present}
    return _carve(table, given, wanted, [settings.seed], settings)


def make_folds(
    table: pd.DataFrame,
    folds: int,
    seed: int,
    split_by: str | None = None,
    stratify: Stratify = "patients",
) -> pd.Series:
    """Follow the table's own folds, renumbered from 0 in their order, or make new ones."""
    if "fold" not in table:
        dealt = _deal(table, [1.0] * folds, [seed], False, split_by, stratify)
        return pd.Series(dealt, table.index)
    numbers = table["fold"].str.extract(r"(?i)^(?:fold[ _-]?)?(\d{1,9})(?:\.0+)?$")[0]
    if numbers.isna().any():
        row = table[numbers.isna()].iloc[0]
        raise UserError(f"The fold of {row['path']} is '{row['fold']}'. Give it a whole number.")
    given = numbers.map(int)
    names = sorted(set(given))
    if len(names) != folds:
        raise UserError(
            f"--folds is {folds}, but the manifest has {len(names)} folds ({some_of(names, 10)}). "
            f"Give --folds {len(names)}, or a manifest without the column fold."
        )
    return given.map({name: number for number, name in enumerate(names)}).astype(int)


def split_for_fold(table: pd.DataFrame, fold: int, settings: SplitSettings) -> pd.Series:
    """That fold is the test; validation and calibration are whole groups of the other folds."""
    split = pd.Series(np.where(table["fold"] == fold, "test", "train"), table.index)
    seed = [settings.seed, fold + 1]
    return _carve(table, split, _tuning_shares(settings), seed, settings)


def split_for_final(table: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    """All the data, with no test split."""
    split = pd.Series("train", table.index)
    # Its only held-out images are these.
    shares = _tuning_shares(settings) | {"val": settings.val_fraction or USUAL_VAL_FRACTION}
    return _carve(table, split, shares, [settings.seed], settings)


def patient_folds(table: pd.DataFrame, most: int, seed: int) -> np.ndarray:
    """Each row's fold, with groups whole and the labels spread. Every row has one."""
    unit = _units(table, table["group"])
    return _deal_units(unit, table["label"], [1.0] * min(most, unit.max() + 1), [seed], False)


def inner_folds(
    table: pd.DataFrame, given: pd.Series | None, seed: int, split_by: str | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Up to five pairs of positions, to fit on and to score. Every fit has every class.

    No row is scored twice, and a group that alone holds a class is never scored. The list is
    empty only where no division, even of single rows, could score two classes.
    """
    labels = table["label"].to_numpy(object)
    for unit, fold in _inner_divisions(table, given, seed, split_by):
        pairs = []
        for number in np.unique(fold):
            held = fold == number
            unlearnable = ~table["label"].isin(labels[~held]).to_numpy()
            held &= ~np.isin(unit, unit[unlearnable])
            if held.any():
                pairs.append((np.flatnonzero(~held), np.flatnonzero(held)))
        if len({label for _, scored in pairs for label in labels[scored]}) > 1:
            return pairs
    return []


def _inner_divisions(
    table: pd.DataFrame, given: pd.Series | None, seed: int, split_by: str | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each row's unit and fold, from the strictest division to the loosest."""
    if given is not None:
        # The manifest's folds keep neighbouring groups together, which a new deal would part.
        unit = _units(table, kept_together(table, split_by))
        order = pd.Index(natural_order(given)).get_indexer(given)
        fold = order * INNER_FOLDS // (order.max() + 1)
        if pd.Series(fold).groupby(unit).nunique().max() == 1:
            yield unit, fold
    strict, by_group = kept_together(table, split_by), kept_together(table, None)
    for together in (strict, by_group, pd.Series("", table.index)):
        unit = _units(table, together)
        if (count := min(INNER_FOLDS, unit.max() + 1)) > 1:
            yield unit, _deal_units(unit, table["label"], [1.0] * count, [seed], False)


def missing_classes(table: pd.DataFrame, column: str) -> dict[str, list[str]]:
    """For each split or fold that lacks classes, their names."""
    classes = natural_order(table["label"].unique())
    present = {str(place): set(labels) for place, labels in table.groupby(column)["label"]}
    return {
        place: [name for name in classes if name not in labels]
        for place, labels in present.items()
        if len(labels) < len(classes)
    }
