import numpy as np
import pandas as pd
import pytest

from oscc_tl.data.named.public import MANIFESTS
from oscc_tl.data.splitting.splits import (
    inner_folds,
    make_folds,
    make_split,
    split_for_final,
    split_for_fold,
)
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import Settings
from oscc_tl.storage.tables import read_table


def table_of(labels, groups=""):
    digests = [f"{n:016x}" for n in range(len(labels))]
    return pd.DataFrame({"label": np.array(labels, str), "group": groups, "digest": digests})


def settings(**given):
    return Settings(data="unused", **given)


def test_ungrouped_images_get_exact_sizes_and_even_classes():
    table = table_of(np.arange(5000) % 8)
    split = make_split(table, settings())
    assert split.value_counts().to_dict() == {"train": 3500, "val": 750, "test": 750}
    assert set(table["label"][split == "test"].value_counts()) == {93, 94}
    assert (split != make_split(table, settings(seed=1))).mean() > 0.3


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_properties_of_random_sets(seed):
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(count := rng.integers(40, 120)), rng.integers(1, 15, count))
    classes = rng.integers(2, 5)
    labels = patients % classes if seed % 2 else rng.integers(classes, size=len(patients))
    table = table_of(
        labels, np.where(rng.random(len(patients)) < 0.1 * (seed % 5), "", patients.astype(str))
    )
    stratify = ("patients", "images")[seed % 3 == 0]
    chosen = settings(seed=seed, calibration_fraction=0.1, stratify=stratify)
    table["split"], table["fold"] = (
        make_split(table, chosen),
        make_folds(table, 4, seed, None, stratify),
    )
    table["inner"] = split_for_fold(table, 1, chosen)

    assert (
        table[table["group"] != ""].groupby("group")[["split", "fold", "inner"]].nunique() == 1
    ).all(axis=None)
    again = table.duplicated(["group", "label"]) & (table["group"] != "")
    counted = table if stratify == "images" else table[~again]
    shares = pd.crosstab(counted["split"], counted["label"], normalize="columns")
    wanted = pd.Series({"train": 0.6, "val": 0.15, "test": 0.15, "calibration": 0.1})
    assert shares.sub(wanted, axis=0).abs().max(axis=None) < 0.07
    assert np.abs(counted["fold"].value_counts(normalize=True) - 0.25).max() < 0.03
    assert (table["inner"] == "test").equals(table["fold"] == 1)

    shuffled = table[["label", "group", "digest"]].sample(frac=1, random_state=seed)
    assert make_split(shuffled, chosen).sort_index().tolist() == table["split"].tolist()
    assert make_folds(shuffled, 4, seed, None, stratify).sort_index().equals(table["fold"])


@pytest.mark.parametrize("common", [10, 400])
def test_a_class_of_three_reaches_every_split(common):
    table = table_of(["common"] * common + ["rare"] * 3)
    assert sorted(make_split(table, settings())[-3:]) == ["test", "train", "val"]


def test_validation_comes_from_a_given_train_split():
    table = table_of(np.arange(200) % 2).assign(split=["train"] * 170 + ["test"] * 30)
    split = make_split(table, settings())
    assert (split[170:] == "test").all()
    assert split[:170].value_counts().to_dict() == {"train": 140, "val": 30}


def test_kathers_ten_uneven_slides_leave_every_class_in_training():
    table = read_table(MANIFESTS / "kather2016.csv").assign(digest="")
    table["fold"] = make_folds(table, 5, seed=0)
    splits = [split_for_fold(table, fold, settings()) for fold in range(5)]
    for split in (*splits, split_for_final(table, settings()), make_split(table, settings())):
        available = split != "test"
        assert (split[available] == "train").groupby(table["label"]).mean().min() >= 0.5
        assert 0.08 < (split[available] == "val").mean() < 0.25


def test_given_folds_are_followed_or_refused():
    table = table_of(list("abab")).assign(fold=["2", "Fold 10", "1", "2.0"])
    assert make_folds(table, 3, seed=0).tolist() == [1, 2, 0, 1]
    with pytest.raises(UserError, match="Give --folds 3"):
        make_folds(table, 5, seed=0)
    with pytest.raises(UserError, match=r"a\.png is 'n/a'"):
        make_folds(table.assign(path="a.png", fold=["0", "1", "n/a", "1"]), 3, seed=0)


def test_too_few_groups():
    with pytest.raises(UserError, match="Too few groups"):
        make_split(table_of(list("aabb"), list("xxyy")), settings())


@pytest.mark.parametrize("seed", range(4))
def test_split_by_keeps_sites_and_patients_whole(seed):
    rng = np.random.default_rng(seed)
    patients = rng.integers(60, size=200)
    sites = np.where(patients == 7, "", (patients % 14).astype(str))
    sites[0] = "13"
    table = table_of(patients % 2, patients.astype(str)).assign(Site=sites)
    chosen = settings(seed=seed, split_by="site")
    table["fold"] = make_folds(table, 4, seed, "site")
    table["single"] = make_split(table, chosen)
    table["inner"] = split_for_fold(table, 0, chosen)
    table["tuning"] = -1
    for number, (_, scored) in enumerate(inner_folds(table, None, seed, "site")):
        table.loc[scored, "tuning"] = number
    for unit in ("Site", "group"):
        places = table[table[unit] != ""].groupby(unit)[["fold", "single", "inner", "tuning"]]
        assert (places.nunique() == 1).all(axis=None)
    assert set(table["tuning"]) == set(range(5))
    with pytest.raises(UserError, match="Too few values of site"):
        make_split(table.assign(Site=table["label"]), chosen)


def test_inner_folds_follow_the_manifests():
    table = table_of(np.arange(40) % 2, (np.arange(40) // 2).astype(str))
    given = pd.Series(np.arange(40) // 10 + 8).astype(str)
    scored = [held.tolist() for _, held in inner_folds(table, given, 0)]
    assert scored == np.arange(40).reshape(4, 10).tolist()


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_inner_folds_on_few_groups_and_rare_classes(seed):
    rng = np.random.default_rng(seed)
    labels = np.array([0, 0, 1, 1, *rng.choice(4, 12, p=[0.6, 0.3, 0.05, 0.05])])
    groups = labels if seed % 4 == 0 else rng.integers(1 + seed % 7, size=16)
    pairs = inner_folds(table_of(labels, groups.astype(str)), None, seed)
    scored = np.concatenate([held for _, held in pairs])
    assert len(set(scored)) == len(scored) and len(set(labels[scored])) > 1
    for fit, held in pairs:
        assert set(labels[fit]) == set(labels) and sorted([*fit, *held]) == list(range(16))
