"""Patients keep their names and their folds, whatever form their tissue comes in."""

import shutil

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.data.sources import list_labelled
from oscc_tl.data.splitting.splits import make_folds, make_split, split_for_fold
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import Settings
from oscc_tl.storage.tables import read_table, write_table
from tests.data.pictures import load, save, texture


def places(table, seed):
    chosen = Settings(data="unused", seed=seed)
    table = table.assign(digest=np.random.default_rng(len(table)).random(len(table)).astype(str))
    table["split"], table["fold"] = make_split(table, chosen), make_folds(table, 4, seed)
    table["tuning"] = split_for_fold(table, 0, chosen)
    return set(
        zip(table["group"].map(int), table["split"], table["fold"], table["tuning"], strict=True)
    )


@pytest.mark.parametrize(("count", "mixed"), [(12, False), (12, True), (25, True), (90, False)])
@pytest.mark.parametrize("seed", range(2))
def test_photographs_tiles_and_bags_are_split_alike(count, mixed, seed):
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(count), rng.integers(1, 5, count))
    labels = rng.integers(2, size=len(patients)) if mixed else patients % 2
    photographs = pd.DataFrame({"group": patients.astype(str), "label": labels.astype(str)})
    bags = photographs.assign(source=photographs.index.astype(str))
    tiles = bags.loc[bags.index.repeat(rng.integers(1, 40, len(bags)))].reset_index(drop=True)
    tiles["group"] = tiles["group"].str.zfill(3)
    assert places(photographs, seed) == places(bags, seed) == places(tiles, seed)
    assert len(places(tiles, seed)) == count and places(tiles, seed) != places(tiles, seed + 1)


def test_patients_who_share_a_picture_stay_together_and_remain_two(tmp_path):
    for n in range(24):
        save(tmp_path / "in" / f"PT{n // 2:03}_{n % 2}.png", texture(n))
    shutil.copy(tmp_path / "in/PT004_0.png", tmp_path / "in/PT005_2.png")
    sheet, names = tmp_path / "sheet.csv", [f"PT{n:03}" for n in range(12)]
    write_table(sheet, pd.DataFrame({"patient": names, "label": list("aaaaaabbbbbb")}))
    oscc_tl.audit(tmp_path / "in", labels=sheet, out=tmp_path / "audit")
    manifest = read_table(tmp_path / "audit/manifest.csv")
    # The manifest alone has to hold them together, as it must for overlapping fields.
    write_table(tmp_path / "m.csv", manifest[~manifest["path"].str.endswith("PT005_2.png")])
    for data, flags in ((tmp_path / "in", {"labels": str(sheet)}), (tmp_path / "m.csv", {})):
        for seed in range(3):
            table = load(data, folds=5, seed=seed, **flags).table
            assert sorted(set(table["group"])) == names
            assert table["fold"][table["group"].isin(["PT004", "PT005"])].nunique() == 1
    sides = np.where(manifest["group"] == "PT005", "test", "train")
    write_table(tmp_path / "m.csv", manifest.assign(split=sides).drop_duplicates("group"))
    with pytest.raises(UserError, match="the group PT004 is in the splits test and train"):
        load(tmp_path / "m.csv")


@pytest.fixture
def repeated(tmp_path):
    def repeat(earlier, groups, **flags):
        (tmp_path / "a.png").touch()
        paths = ["a.png", *(f"{n}.png" for n in range(1, len(groups)))]
        rows = pd.DataFrame({"path": paths, "label": "x", "group": groups, "split": "train"})
        write_table(tmp_path / "split.csv", pd.DataFrame({"path": "other.png"} | earlier))
        flags |= {"data": "a DataFrame", "root": str(tmp_path), "split_from": str(tmp_path)}
        return list_labelled(Settings(**flags), rows)

    return repeat


def test_a_runs_folds_are_repeated_by_patient(repeated):
    earlier = {"group": ["007", "P2 + P3", "P4"], "split": "test", "fold": [1, 0, 1]}
    listing = repeated(earlier, ["7", "7", "p2", "P3", "P9"], folds=2)
    assert list(listing.table["fold"]) == ["1", "1", "0", "0"] and "split" not in listing.table
    assert [row.group for row in listing.left_out] == ["P9"]
    with pytest.raises(UserError, match="none of these patients"):
        repeated(earlier, ["Q1"], folds=2)


def test_without_groups_a_split_is_repeated_by_picture(repeated, tmp_path):
    sources = [str(tmp_path / name) for name in ("1.png", "1.png", "a.png")]
    earlier = {"source": sources, "group": "", "split": ["val", "val", "test"]}
    assert list(repeated(earlier, ["", ""]).table["split"]) == ["test", "val"]
