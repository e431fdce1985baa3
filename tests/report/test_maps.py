import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from oscc_tl.report import maps
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions
from tests.runs.simulated import make_record

BOXES = np.array([(x, y, 500, 500) for y in (0, 500) for x in range(0, 4000, 500)])
ATTENTION = np.where(np.arange(16) == 14, 0.85, 0.01)
OVERVIEW = maps.Overview(np.full((50, 200, 3), 255, np.uint8), 4000, 0.5)


@pytest.mark.parametrize(
    ("width", "scale", "bar"),
    [(4000, 0.5, (1000, "500 µm")), (90_000, 0.25, (20_000, "5 mm")), (999, None, (200, "200 px"))],
)
def test_the_scale_bar_is_round_and_true(width, scale, bar):
    assert maps.scale_bar(width, scale) == bar


def yellow(path):
    red, green, blue = np.moveaxis(np.asarray(Image.open(path).convert("RGB")).astype(int), 2, 0)
    return (red > 245) & (green > 230) & (blue < 140)


def test_maps_mark_the_tile_and_draw_the_bar_to_scale(tmp_path):
    maps.write_attention_map(tmp_path / "a.png", OVERVIEW, BOXES, ATTENTION)
    scores = np.column_stack([ATTENTION < 0.5, ATTENTION > 0.5]).astype(float)
    tiles = Predictions.of(make_record().task, pd.DataFrame(BOXES), 20 * scores, Calibration())
    maps.write_heatmap(tmp_path / "h.png", OVERVIEW, BOXES, tiles, 0)
    for path in (tmp_path / "a.png", tmp_path / "h.png"):
        marked = yellow(path)
        row = marked[marked.sum(axis=1).argmax()]
        plain = np.asarray(Image.open(path).convert("L"))[:, : len(row) // 3]
        # The bar of 500 µm is two tiles long, and the tile lies at the lower right.
        assert (plain < 60).sum(axis=1).max() == pytest.approx(2 * row.sum(), rel=0.07)
        assert row.argmax() > 0.7 * len(row) and marked.sum(axis=1).argmax() > len(marked) / 2


def test_the_gallery_and_the_geojson_follow_the_attention(tmp_path):
    asked = []

    def read(*box):
        asked.append(box[:4])
        return np.zeros((8, 8, 3), np.uint8)

    maps.write_attention_gallery(tmp_path / "g.png", read, BOXES[13:], ATTENTION[13:], None)
    assert asked == [(3000, 500, 500, 500), (2500, 500, 500, 500), (3500, 500, 500, 500)]
    maps.write_attention_geojson(tmp_path / "a.geojson", BOXES, ATTENTION)
    tiles = json.loads((tmp_path / "a.geojson").read_text())["features"]
    (high,) = [t for t in tiles if t["properties"]["classification"]["name"] == "High attention"]
    assert high["geometry"]["coordinates"][0][::2] == [[3000, 500], [3500, 1000], [3000, 500]]
    assert high["properties"]["measurements"]["attention"] == 0.85
