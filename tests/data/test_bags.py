import h5py
import numpy as np
import pandas as pd
import pytest

from oscc_tl.data.bags import read_bag, write_bag
from oscc_tl.data.sources import count_bags
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import Settings
from tests.data.pictures import load, write_set
from tests.notices import values_of


def vectors(seed, width=6):
    return np.random.default_rng(seed).standard_normal((3 + seed % 4, width), np.float32)


def put(path, features, **attributes):
    write_bag(path, features, np.zeros((len(features), 2)), {"encoder": "uni"} | attributes)


@pytest.fixture
def bags(tmp_path):
    for n in range(12):
        put(tmp_path / "ab"[n % 2] / f"p{n:02}.h5", vectors(n), microns_per_pixel=0.5, name=str(n))
    return tmp_path


def test_we_write_what_trident_reads(tmp_path):
    corners = [[0, 0], [512, 0], [0, 512]]
    given = {"encoder": "uni", "patch_size_level0": 512, "microns_per_pixel": None}
    write_bag(tmp_path / "a.h5", vectors(0), np.array(corners), given)
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["features"], vectors(0))
        assert file["coords"].attrs["patch_size_level0"] == 512
        assert file["features"].attrs["encoder"] == "uni"
    bag = read_bag(tmp_path / "a.h5")
    assert (bag.coords.tolist(), bag.unit, bag.tile_side) == (corners, "px", 512)
    assert bag.attributes == {"encoder": "uni", "patch_size_level0": 512, "feat_type": "tile"}


def test_stamps_layout(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["feats"], file["coords"] = vectors(0).astype(np.float16), np.ones((3, 2))
        file.attrs.update(extractor=np.bytes_(b"ctranspath"), tile_size_um=256.0, tile_size_px=512)
    bag = read_bag(tmp_path / "a.h5")
    assert (bag.features.dtype, bag.unit, bag.tile_side) == (np.float32, "um", 256)
    assert (bag.attributes["encoder"], bag.attributes["microns_per_pixel"]) == ("ctranspath", 0.5)


def test_each_row_has_its_own_bag(bags):
    put(bags / "a" / "empty.h5", np.zeros((0, 6)))
    dataset = load(bags, None, skip_broken=True)
    assert dataset.attributes == {"encoder": "uni", "microns_per_pixel": 0.5, "feat_type": "tile"}
    assert (dataset.bags.means.shape[1], dataset.microns_per_pixel, len(dataset.table)) == (
        6,
        0.5,
        12,
    )
    for row, path in enumerate(dataset.table["path"]):
        expected = vectors(int(path[-5:-3]))
        np.testing.assert_array_equal(dataset.bags.read(row), expected)
        np.testing.assert_allclose(dataset.bags.means[row], expected.mean(0), atol=1e-6)
        assert dataset.bags.counts[row] == len(expected)


@pytest.mark.parametrize(
    ("features", "attributes", "message"),
    [
        (np.zeros((0, 6)), {}, r"odd\.h5 is an empty bag"),
        (np.array([[np.nan] * 6, [0] * 6]), {}, r"odd\.h5 has values that are not finite in 1 of"),
        (vectors(50, 7), {}, r"mixed widths: 7 \(.*odd\.h5\); 6"),
        (vectors(50), {"encoder": "conch"}, r"mixed encoders.* conch \(.*odd\.h5\); uni"),
    ],
)
def test_an_odd_bag_is_named(bags, features, attributes, message):
    put(bags / "a" / "odd.h5", features, **attributes)
    with pytest.raises(UserError, match=message):
        load(bags)


def test_identical_bags_stay_together_or_go(bags):
    put(bags / "a" / "again.h5", vectors(0))
    put(bags / "a" / "wrong.h5", vectors(1))
    dataset = load(bags)
    assert "a/again.h5 and a/p00.h5" in values_of("identical_bags", dataset.warnings)["names"]
    assert (dataset.table["group"] != "").sum() == 2
    assert [path[-6:] for path in dataset.left_out["path"]] == ["ong.h5", "p01.h5"]


def test_the_kind_is_told_from_names(bags):
    assert count_bags(Settings(data=str(bags)))
    rows = write_set(bags, each=1)
    assert not count_bags(Settings(data=str(bags)))
    with pytest.raises(UserError, match="mixes bags"):
        count_bags(Settings(data="", root=str(bags)), pd.DataFrame({"path": [rows[0][0], "a.h5"]}))


@pytest.mark.slow
def test_the_lung_bags_by_site(real_data):
    dataset = load(real_data / "tcga-lung-bags", None, folds=5, split_by="site")
    assert dataset.bags.means.shape == (958, 192)
    assert dataset.table.groupby("site")["fold"].nunique().max() == 1
    assert pd.crosstab(dataset.table["fold"], dataset.table["label"]).min(axis=None) > 70
