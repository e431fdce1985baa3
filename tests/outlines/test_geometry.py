"""Blending, polygons and sampling, without a network."""

import numpy as np
import pytest
import shapely
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from oscc_tl.images import grid as grids
from oscc_tl.images.grid import Grid
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import Tiling, covering
from oscc_tl.images.tissue import OUTLINING_RULE
from oscc_tl.images.tissue_tiles import Tile, TissueTiles
from oscc_tl.tasks.segmentation.class_map import Blending, ClassMap
from oscc_tl.training import patch_sample
from tests.tiny import tissue


@pytest.mark.parametrize("seed", range(4))
def test_polygons_are_valid_and_share_the_tissue_out_as_the_areas_say(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(4, 90, 120)), (0, 4, 4))
    noise = noise.astype("float32")
    drawn = ClassMap(Grid((410, 301), (90, 120)), softmax(10 * noise[:3], 0), 0.6 + 2 * noise[3])
    each = [shapely.MultiPolygon(drawn.polygons(number)) for number in range(3)]
    assert all(shapely.is_valid(each)) and shapely.box(0, 0, 410, 301).covers(each[0])
    np.testing.assert_allclose(shapely.area(each), drawn.areas, rtol=0.015)
    assert shapely.union_all(each).area == pytest.approx(sum(shapely.area(each)), rel=2e-3)


def test_tiles_that_disagree_leave_no_step():
    random, blending = np.random.default_rng(0), Blending(Grid.over((700, 500), 3.5), 2)
    for box in covering((700, 500), (224, 224), 168):
        chance = random.integers(2)
        blending.add(Tile(box, None, np.ones((64, 64))), np.tile([chance, 1 - chance], (16, 16, 1)))
    chances = blending.finished().chances[0]
    assert np.ptp(chances) > 0.99
    # Side by side, two tiles would go from 0 to 1 within three cells.
    assert max(np.abs(np.diff(chances, axis=axis)).max() for axis in (0, 1)) < 0.1


def test_a_slides_grid_does_not_grow_with_it():
    assert np.prod(Grid.over((200_000, 90_000), 7).shape) == pytest.approx(grids.MOST_CELLS, 0.01)


def test_the_sample_holds_a_small_tumour_and_weighs_it_as_small(monkeypatch):
    monkeypatch.setattr(patch_sample, "MOST_TILES", 12)
    monkeypatch.setattr(patch_sample, "MOST_PATCHES", 100)
    pixels = tissue(np.random.default_rng(0), 320, 320).astype("uint8")
    case = Source("a", "a", pixels=pixels).case(Tiling((32, 32), None, OUTLINING_RULE), 32)
    truth = np.ones((320, 320), "uint8")
    truth[40:72, 200:232] = 0
    with case.open() as scene:
        chosen = patch_sample.choose_patches(TissueTiles(case, scene), truth, 2, 8, 1, seed=0)
    assert len(chosen.tiles) == 12 and np.bincount(chosen.truth.argmax(axis=1)).tolist() == [50, 50]
    np.testing.assert_allclose(chosen.truth.sum(axis=0), [0.01, 0.99])
    for tile, place, own in zip(chosen.tile, chosen.place, chosen.truth, strict=True):
        x, y, *_ = chosen.tiles[tile].box
        assert own.argmax() == truth[y + 4 * (place // 8), x + 4 * (place % 8)]
