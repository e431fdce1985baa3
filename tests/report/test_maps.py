import numpy as np
import pytest
from PIL import Image

from oscc_tl.images.scenes import Photograph
from oscc_tl.report import map_pictures
from oscc_tl.report.canvas import MARGIN, scale_bar
from oscc_tl.runs.tile_maps import TileMap

BOXES = np.array([(x, y, 500, 500) for y in (0, 500) for x in range(0, 4000, 500)])
LEGEND = map_pictures.Legend(["Cancer"], "how much a tile speaks for Cancer")


def map_of(**scores):
    values = np.full(16, 0.01)
    values[[int(name[1:]) for name in scores]] = list(scores.values())
    return TileMap(values, None, BOXES, microns_per_pixel=0.5)


def drawn(path, tiles, legend=LEGEND):
    scene = Photograph(Image.new("RGB", (4000, 1000), "white"), 0.5)
    map_pictures.write_heatmap(path, scene, tiles, legend)
    return np.asarray(Image.open(path)).astype(int)


@pytest.mark.parametrize(
    ("width", "scale", "bar"),
    [(4000, 0.5, (1000, "500 µm")), (90_000, 0.25, (20_000, "5 mm")), (999, None, (200, "200 px"))],
)
def test_the_scale_bar_is_round_and_true(width, scale, bar):
    assert scale_bar(width, scale) == bar


def test_a_map_marks_its_tile_to_scale_and_a_healthy_one_nothing(tmp_path):
    pixels = drawn(tmp_path / "ill.png", map_of(t14=0.99))
    red = (pixels[..., 0] - pixels[..., 1] > 100)[:, 900:]
    row = red[red.sum(axis=1).argmax()]
    # The bar of 500 µm is two tiles long, and the tile is the seventh of eight.
    assert (pixels[:, :260].max(axis=2) < 60).sum(axis=1).max() == pytest.approx(
        2 * row.sum(), 0.05
    )
    assert row.argmax() == pytest.approx(2 * MARGIN + 6 / 8 * 900, abs=2)
    assert np.ptp(drawn(tmp_path / "well.png", map_of(t14=0.03))[:, 900:], axis=2).max() < 3


def test_a_long_title_stays_inside_the_picture(tmp_path):
    legend = map_pictures.Legend(["A diagnosis of very many words, " * 20], "x")
    pixels = drawn(tmp_path / "a.png", map_of(), legend)
    assert pixels[:, -MARGIN + 2 :].min() == 255
    assert len(pixels) > len(drawn(tmp_path / "b.png", map_of()))


def test_marked_tiles_that_touch_are_one_region_and_the_worst_comes_first():
    regions = map_of(t0=0.6, t9=0.7, t5=0.95, t7=0.55).regions()
    columns = ["rank", "x", "y", "width", "height", "tiles", "top_tile"]
    expected = [
        [1, 2500, 0, 500, 500, 1, 5],
        [2, 0, 0, 1000, 1000, 2, 9],
        [3, 3500, 0, 500, 500, 1, 7],
    ]
    assert regions[columns].to_numpy().tolist() == expected
    assert list(regions["area_mm2"]) == [0.0625, 0.125, 0.0625]
    assert not map_of(t3=0.2).regions()["marked"].any()
