"""A run reads new pictures as it read its own, whether they come as files or from Python."""

import json
import shutil
from functools import partial

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.data.bags import read_bag
from oscc_tl.images.samples import AS_STORED, Reading
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import Tiling
from oscc_tl.images.tissue import CUTTING_RULE
from oscc_tl.predictor import encoders
from tests.data.pictures import save, texture
from tests.images.fake_encoder import Quarters
from tests.images.scanner_files import write_with_unscanned_margin
from tests.images.test_colours import ADOBE, in_adobe_rgb
from tests.test_stored_runs import unpacked
from tests.tiny import planted, probabilities_in, record_of, train_tiny

TILE = planted(np.random.default_rng(0), 3, 12)


def write_deep(path, pixels, light):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.uint16(np.asarray(pixels) * (light / 255))[..., ::-1])
    return path


def answers(run, pictures, out):
    return probabilities_in(oscc_tl.predict(run, pictures, out=out / "p.csv", overwrite=True))


def test_a_picture_from_python_is_read_as_its_file_is(tiny_run, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = save(
        tmp_path / "turned.png", in_adobe_rgb(np.rot90(TILE)), exif=exif, icc_profile=ADOBE
    )
    deep, grey = write_deep(tmp_path / "deep.png", TILE, 4080), tmp_path / "grey.png"
    cv2.imwrite(str(grey), TILE[..., 1] * np.uint16(16))
    alike = [
        (turned, Image.open(turned), Image.open(turned).copy()),
        (deep, Image.open(deep), TILE * np.uint16(16)),
        (grey, Image.open(grey), Image.open(grey).copy()),
    ]
    found = answers(tiny_run, alike, tmp_path).reshape(3, 3, 2)
    np.testing.assert_allclose(found, found[:, [0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize("cut_first", [False, True])
def test_a_run_keeps_its_cameras_depth(tiny_set, tmp_path, cut_first):
    for number, path in enumerate(sorted(tiny_set.rglob("*.png"))):
        # Half of them would pass for 10 bits.
        light = 1000 + 500 * (number % 2)
        write_deep(tmp_path / "in" / path.relative_to(tiny_set), Image.open(path), light)
    data = tmp_path / "in"
    if cut_first:
        data = oscc_tl.patches(data, out=tmp_path / "tiles", size=32, min_tissue=0, min_sharpness=0)
    train_tiny(data, tmp_path / "run", epochs=0, head_start="probe")
    assert record_of(tmp_path / "run")["data"]["reading"] == "sRGB, 12 bits"
    dim = write_deep(tmp_path / "dim.png", TILE, 1020)
    found = answers(tmp_path / "run", [dim, TILE // 4], tmp_path)
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.slow
def test_a_run_of_format_2_keeps_its_way_of_reading(tmp_path):
    run, wide = unpacked("format-2", tmp_path) / "probe", in_adobe_rgb(TILE)
    profiled = save(tmp_path / "a.png", wide, icc_profile=ADOBE)
    found = answers(run, [profiled, wide, TILE], tmp_path)
    assert np.array_equal(found[0], found[1]) and not np.array_equal(found[0], found[2])


def test_the_reading_is_in_the_key_of_cached_vectors(tmp_path):
    path = str(save(tmp_path / "a.png", texture(0, 128)))
    tiling, readings = (
        Tiling((32, 32), None, CUTTING_RULE),
        (AS_STORED, Reading(), Reading(False, (12,))),
    )
    keys = [Source(path, path, reading=r).case(tiling, 32).key for r in (*readings, Reading())]
    assert len(set(keys)) == 3


def test_predict_says_how_much_it_skipped(tiny_run, tmp_path, capsys):
    pixels = texture(0, 128)
    pixels[:, :32] = 243
    table = oscc_tl.predict(tiny_run, pixels, out=tmp_path / "p.csv")
    assert (table["tiles"][0], table["tiles_skipped"][0]) == (12, 4)
    assert "Skipped 4 of 16 tiles, 25% (dropped: 4 glass)" in capsys.readouterr().out


@pytest.fixture
def embed(tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "open_encoder", lambda *_, **__: Quarters())
    return partial(oscc_tl.embed, tmp_path / "in", model="x", out=tmp_path / "out", treat_as="bags")


def test_bags_record_their_reading_and_an_old_folder_keeps_its_own(embed, tmp_path):
    write_deep(tmp_path / "in/a.png", texture(0, 64), 1500)
    embed()
    write_deep(tmp_path / "in/b.png", texture(1, 64), 900)
    (tmp_path / "in/a.png").unlink()
    embed()
    for name in "ab":
        attributes = read_bag(tmp_path / f"out/bags/{name}.h5").attributes
        assert Reading.from_attributes(attributes) == Reading(camera_bits=(12,))
    recipe = json.loads((tmp_path / "out/embed.json").read_text())
    del recipe["pixel_reading"], recipe["camera_bits"]
    recipe["tissue_rule"] = recipe["tissue_rule"].replace("region", "texture")
    (tmp_path / "out/embed.json").write_text(json.dumps(recipe))
    shutil.copy(tmp_path / "in/b.png", tmp_path / "in/c.png")
    embed()
    attributes = read_bag(tmp_path / "out/bags/c.h5").attributes
    assert Reading.from_attributes(attributes) == AS_STORED
    assert attributes["tissue_rule"] == recipe["tissue_rule"]


@pytest.mark.slow
def test_a_bags_tiles_lie_where_its_slides_do(embed, tmp_path):
    for number in range(6):
        pixels = np.pad(texture(number, 64), ((64, 128), (96, 96), (0, 0)), constant_values=243)
        slide = write_with_unscanned_margin(
            tmp_path / f"in/{'ab'[number % 2]}/{number}.tif", pixels
        )
    oscc_tl.train(data=embed(), out=tmp_path / "run", folds=2, report=False)
    bag = read_bag(tmp_path / "out/bags/5.h5")
    assert bag.coords.min(axis=0).tolist() == [512 + 96, 256 + 64]
    assert (bag.attributes["level0_width"], bag.attributes["level0_height"]) == (768, 512)
    both = [slide, tmp_path / "out/bags/5.h5"]
    oscc_tl.predict(tmp_path / "run", both, out=tmp_path / "p.csv", explain=True)
    drawn = [json.loads((tmp_path / f"p_files/{p.name}.geojson").read_text()) for p in both]
    shapes = [[tile["geometry"] for tile in each["features"]] for each in drawn]
    assert shapes[0] == shapes[1] and shapes[0][0]["coordinates"][0][0] == [96, 64]
    assert pd.read_csv(tmp_path / "p_files/5.h5.tiles.csv")["x"].min() == 96
