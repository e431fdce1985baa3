from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oscc_tl import UserError, patches
from oscc_tl.images.reading import read_image, resize
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.slides import open_scene
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import covering
from oscc_tl.images.tissue import TissueRule
from oscc_tl.runs.record import read_record
from oscc_tl.storage.tables import read_table
from tests.data.pictures import save, texture


def test_a_stride_holds_whole_tiles_and_reaches_the_edges():
    corners = [box[:2] for box in covering((11, 7), (4, 4), 3, edges=False)]
    assert corners == [(0, 0), (3, 0), (6, 0), (0, 3), (3, 3), (6, 3)]
    assert [box[0] for box in covering((11, 4), (4, 4), 3)] == [0, 3, 6, 7]
    assert covering((3, 10), (4, 4)) == []
    with pytest.raises(UserError, match="5,000,000 positions"):
        covering((100_000, 100_000), (16, 16))


def test_a_covering_leaves_no_pixel_out_and_never_overhangs():
    random = np.random.default_rng(0)
    for _ in range(50):
        size = random.integers(1, 60, 2)
        seen = np.zeros(size, bool)
        for x, y, width, height in covering(size, random.integers(1, size + 1)):
            assert seen[x : x + width, y : y + height].shape == (width, height)
            seen[x : x + width, y : y + height] = True
        assert seen.all()


def test_a_manifests_rule_gives_again_the_very_tiles_that_trained(tmp_path):
    pixels = texture(0, 192)
    pixels[:64, :40] = 243
    pixels[64:128, :64] = texture(1, 64, grain=7)
    pixels[128:, :64] = (40, 70, 170)
    source = save(tmp_path / "a.png", pixels)
    table = read_table(patches(source, out=tmp_path / "out", size=64, source_microns_per_pixel=4))
    with open_scene(source, 4) as scene:
        tiler = Tiler(scene, TissueRule.commonest(table["tissue_rule"]), "")
        tiles = dict(tiler.cut(covering(scene.size, (64, 64)), 24))
    assert tiler.dropped == {"glass": 1, "blurred": 1, "ink": 1} and len(table) == 6
    for row in table.itertuples():
        trained_on = resize(read_image(tmp_path / "out" / row.path), 24)
        np.testing.assert_array_equal(tiles[int(row.x), int(row.y), 64, 64], trained_on)


def test_a_released_run_keeps_its_rule():
    stored = next((Path(__file__).parents[1] / "stored" / "format-1").rglob("run.json"))
    rule = TissueRule.parse(read_record(stored.parent).data.tissue_rule)
    pixels = np.hstack([texture(0, 64, grain=7), texture(1, 64), np.full((64, 64, 3), 243, "u1")])
    pixels[:, 64:104] = 243
    pixels[:, 128:160] = (40, 70, 170)
    tiler = Tiler(Photograph(Image.fromarray(pixels)), rule, "")
    assert len(list(tiler.cut(covering((192, 64), (64, 64)), 64))) == 3


def test_a_rule_survives_as_text():
    for rule in (TissueRule(), TissueRule(1e-5, 0.17, True, 256), TissueRule(0, 1)):
        assert TissueRule.parse(str(rule)) == rule
    with pytest.raises(UserError, match="'otsu' is not a tissue rule"):
        TissueRule.parse("otsu")
