"""Seeded, stratified splits and folds that keep every group whole.

They depend on the images' contents, labels and groups, never on paths or the order of rows.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oscc_tl.data.labels import natural_order
from oscc_tl.data.partition import partition
from oscc_tl.errors import UserError, some_of
from oscc_tl.settings import Settings


def _deal(
    table: pd.DataFrame, fractions: list[float], seed: list[int], first_trains: bool
) -> np.ndarray:
    """The part, counted from 0, of each row."""
    repeat = table.groupby(["digest", "label"]).cumcount().astype(str)
    own = "image " + table["digest"] + table["label"] + repeat
    unit, names = pd.factorize(own.where(table["group"] == "", "group " + table["group"]), True)
    if len(names) < len(fractions):
        grouped = (table["group"] != "").any()
        raise UserError(
            f"Too few {'groups' if grouped else 'images'} to split: {len(names)} cannot fill "
            f"{len(fractions)} parts. Add more, or ask for fewer folds"
            + (". --ignore-groups splits at random, which leaks." if grouped else ".")
        )
    label, classes = pd.factorize(table["label"], sort=True)
    units = np.zeros((len(names), len(classes)))
    np.add.at(units, (unit, label), 1)
    shares = np.array(fractions) / sum(fractions)
    return partition(units, shares, np.random.default_rng(seed), first_trains)[unit]


def _carve(
    table: pd.DataFrame, split: pd.Series, wanted: Mapping[str, float], seed: list[int]
) -> pd.Series:
    """Move whole groups from train into new splits; `wanted` gives their shares of train."""
    wanted = {name: share for name, share in wanted.items() if share > 0}
    split = split.rename("split").copy()
    if wanted:
        training = split == "train"
        parts = _deal(table[training], [1 - sum(wanted.values()), *wanted.values()], seed, True)
        split[training] = np.array(["train", *wanted])[parts]
    return split


def _tuning_shares(settings: Settings) -> dict[str, float]:
    return {"val": settings.val_fraction, "calibration": settings.calibration_fraction}


def make_split(table: pd.DataFrame, settings: Settings) -> pd.Series:
    """Keep the table's own split, if any, and take from train the parts that it lacks."""
    given = table["split"] if "split" in table else pd.Series("train", table.index)
    present = set(given)
    if "train" not in present:
        raise UserError("The given split has no train images. Add some, or use evaluate.")
    shares = _tuning_shares(settings) | {"test": settings.test_fraction}
    left = 1 - sum(share for name, share in shares.items() if name in present)
    wanted = {name: share / left for name, share in shares.items() if name not in present}
    return _carve(table, given, wanted, [settings.seed])


def make_folds(table: pd.DataFrame, folds: int, seed: int) -> pd.Series:
    """Follow the table's own folds, renumbered from 0 in their order, or make new ones."""
    if "fold" not in table:
        return pd.Series(_deal(table, [1.0] * folds, [seed], False), table.index)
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


def split_for_fold(table: pd.DataFrame, fold: int, settings: Settings) -> pd.Series:
    """That fold is the test; validation and calibration are whole groups of the other folds."""
    split = pd.Series(np.where(table["fold"] == fold, "test", "train"), table.index)
    return _carve(table, split, _tuning_shares(settings), [settings.seed, fold + 1])


def split_for_final(table: pd.DataFrame, settings: Settings) -> pd.Series:
    """All the data, with no test split."""
    split = pd.Series("train", table.index)
    return _carve(table, split, _tuning_shares(settings), [settings.seed])


def missing_classes(table: pd.DataFrame, column: str) -> dict[str, list[str]]:
    """For each split or fold that lacks classes, their names."""
    classes = natural_order(table["label"].unique())
    present = {str(place): set(labels) for place, labels in table.groupby(column)["label"]}
    return {
        place: [name for name in classes if name not in labels]
        for place, labels in present.items()
        if len(labels) < len(classes)
    }
