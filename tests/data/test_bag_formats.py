"""Bags as CLAM, TRIDENT and STAMP write them, and ours as they read them."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from oscc_tl.data.bags import (
    compare_with_run,
    read_bag,
    shared_attributes,
    summarise_bags,
    write_bag,
)
from oscc_tl.data.listing import list_folder
from oscc_tl.images.positions import Positions
from oscc_tl.messages.errors import UserError
from tests.notices import values_of

TORCH_FILES = Path(__file__).parents[1] / "storage/torch_files"
VALUES = np.arange(12, dtype="float32").reshape(3, 4)
PLACES = np.array([[0, 0], [224, 0], [672, 448]])


def hdf5(path, attributes=(), on_coords=(), **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
        if on_coords:
            file["coords"].attrs.update(on_coords)
    return path


def together(*paths):
    found, faults = summarise_bags(paths)
    assert not faults
    return shared_attributes({str(paths[row]): bag for row, bag in found.items()})


@pytest.mark.parametrize("name", ["clam", "trident", "named"])
def test_pytorchs_files(name):
    bag = read_bag(TORCH_FILES / f"{name}.pt")
    np.testing.assert_array_equal(bag.features, VALUES)
    assert bag.features.dtype == np.float32 and (bag.coords is not None) == (name == "named")


@pytest.mark.parametrize("shape", [(3, 4), (1, 3, 4), (3, 1, 4), (3, 4, 1, 1)])
def test_spare_axes(shape, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES.reshape(shape), ">f8"))
    placed = read_bag(hdf5(tmp_path / "a.h5", features=VALUES.reshape(shape), coords=PLACES[None]))
    for bag in (placed, read_bag(tmp_path / "a.npy")):
        np.testing.assert_array_equal(bag.features, VALUES)
    np.testing.assert_array_equal(placed.coords, PLACES)


def test_other_files_are_named(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"features": VALUES}]))
    np.save(tmp_path / "cube.npy", np.ones((2, 2, 2)))
    (tmp_path / "cut.pt").write_bytes((TORCH_FILES / "clam.pt").read_bytes()[:900])
    for path, message in {
        tmp_path / "objects.npy": "not a readable NumPy file",
        tmp_path / "cube.npy": "not one row of numbers a tile",
        tmp_path / "cut.pt": "not a readable PyTorch file",
        TORCH_FILES / "model.pt": "plain tensors",
        TORCH_FILES / "state.pt": "no array named features",
    }.items():
        with pytest.raises(UserError, match=f"{path.name}.*{message}"):
            read_bag(path)


def test_each_version_of_stamp_gives_microns_and_one_name(tmp_path):
    name, microns = "xiyuewang-ctranspath-7c998680", PLACES * 256 / 224
    newest = {"unit": "um", "tile_size_um": 256.0, "tile_size_px": 224}
    versions = [
        ({"extractor": f"STAMP-extract-001_01-10-2023_{name}"}, PLACES),
        ({"extractor": f"{name}-02627079", "unit": "um", "tile_size": 256.0}, microns),
        ({"extractor": "ctranspath-a1b2c3d4"} | newest, microns),
        ({"extractor": "ctranspath", "feat_type": "tile"} | newest, microns),
    ]
    paths = [
        hdf5(tmp_path / f"{n}.h5", a, feats=VALUES, coords=c) for n, (a, c) in enumerate(versions)
    ]
    for bag in map(read_bag, paths):
        assert (bag.unit, bag.tile_side, bag.positions) == ("um", 256, None)
        np.testing.assert_allclose(bag.coords, microns)
    assert together(*paths)[0]["encoder"] == "ctranspath"
    # A stored run holds the name as it was.
    assert not compare_with_run("a", read_bag(paths[3]), 4, {"encoder": name})
    with pytest.raises(UserError, match="mixed encoders"):
        together(paths[3], hdf5(tmp_path / "c.h5", {"extractor": "chief-ctranspath"}, feats=VALUES))


def test_tridents_magnification_is_a_scale(tmp_path):
    arrays = {"features": VALUES, "coords": PLACES}
    a, b = (hdf5(tmp_path / f"{n}.h5", (), {"target_magnification": n}, **arrays) for n in (20, 5))
    attributes, warnings = together(a)
    assert (attributes["microns_per_pixel"], warnings) == (0.5, [])
    assert values_of("bags_differ", together(a, b)[1])["column"] == "microns_per_pixel"
    scales = values_of("bags_differ_from_run", compare_with_run("b", read_bag(b), 4, attributes))
    assert (scales["theirs"], scales["ours"]) == (2.0, 0.5)


def test_vectors_of_slides_and_patients_are_never_mixed_with_tiles(tmp_path):
    tiles = hdf5(tmp_path / "tiles.h5", features=VALUES)
    trident = hdf5(tmp_path / "trident.h5", features=VALUES[0], coords=PLACES)
    stamp = hdf5(tmp_path / "stamp.h5", {"feat_type": "slide"}, feats=VALUES[:1])
    patient = hdf5(tmp_path / "patient.h5", {"feat_type": "patient"}, feats=VALUES[0])
    one_tile = hdf5(tmp_path / "one.h5", features=VALUES[0], coords=PLACES[0])
    unsaid = hdf5(tmp_path / "unsaid.h5", features=VALUES[:1])
    of_slides = together(trident, stamp, unsaid)[0]
    assert (of_slides["feat_type"], together(tiles, one_tile, unsaid)[0]["feat_type"]) == (
        "slide",
        "tile",
    )
    for mixture in ((tiles, trident), (tiles, stamp), (stamp, patient)):
        with pytest.raises(UserError, match="mixed kinds"):
            together(*mixture)
    with pytest.raises(UserError, match="describes a tile, and the run's bags slides"):
        compare_with_run("a", read_bag(tiles), 4, of_slides)


def test_tridents_viewer_finds_our_tiles_where_they_lie(tmp_path):
    ours = {"patch_size": 224, "stride": 200, "patch_size_level0": 443, "microns_per_pixel": 0.5}
    write_bag(tmp_path / "a.h5", VALUES, Positions(PLACES, "scanned area", (512, 64)), ours)
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["coords"], PLACES + np.array([512, 64]))
        theirs = dict(file["coords"].attrs)
    zoom = theirs["level0_magnification"] / theirs["target_magnification"]
    assert round(theirs["patch_size"] * zoom) == theirs["patch_size_level0"] == 443
    assert (theirs["target_magnification"], theirs["overlap"]) == (20, 24)
    positions = read_bag(tmp_path / "a.h5").positions
    assert positions.origin == "file"
    np.testing.assert_array_equal(positions.counted_from("scanned area"), PLACES)


@pytest.mark.parametrize(
    ("bag", "beside"),
    [
        (
            "20x/features_uni/a.h5",
            "thumbnails/a.jpg 20x/visualization/a.jpg 20x/patches/a_patches.h5",
        ),
        ("h5_files/a.h5", "pt_files/a.pt masks/a.jpg stitches/a.jpg patches/a.h5"),
        ("pt_files/a.pt", "masks/a.jpg patches/a.h5"),
        ("uni/a.h5", "uni/a.jpg"),
    ],
)
def test_a_tools_whole_folder_gives_its_bags(bag, beside, tmp_path):
    for path in (tmp_path / name for name in (bag, *beside.split())):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".jpg":
            Image.new("RGB", (8, 8)).save(path)
        elif path.suffix == ".pt":
            shutil.copy(TORCH_FILES / "clam.pt", path)
        else:
            hdf5(
                path, coords=PLACES, **({} if path.parent.name == "patches" else {"feats": VALUES})
            )
    listing = list_folder(tmp_path, labelled=False)
    assert (listing.table["path"].tolist(), listing.warnings) == ([str(tmp_path / bag)], [])


def test_what_is_passed_over_is_named(tmp_path):
    hdf5(tmp_path / "a.h5", features=VALUES)
    shutil.copy(TORCH_FILES / "state.pt", tmp_path)
    listing = list_folder(tmp_path, labelled=False)
    assert len(listing.table) == 1
    assert values_of("files_without_vectors", listing.warnings) == {"names": "state.pt"}
    Image.new("RGB", (8, 8)).save(tmp_path / "b.png")
    listing = list_folder(tmp_path, labelled=False)
    assert listing.table["path"][0].endswith("b.png")
    assert values_of("bags_beside_images", listing.warnings)["names"] == "a.h5"
