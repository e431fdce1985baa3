import cv2
import numpy as np
import pytest

from oscc_tl.images.reading import find_images, read_image
from oscc_tl.images.tissue import MIN_SHARPNESS, TissueRule, sharpness, tissue_fraction
from tests.data.pictures import texture


@pytest.mark.parametrize(
    "tint", [(243, 243, 243), (255, 205, 250), (150, 190, 220), (130, 145, 125)]
)
def test_glass_of_any_tint_is_not_tissue(tint):
    tile = np.random.default_rng(0).normal(tint, 2, (128, 128, 3)).clip(0, 255).astype(np.uint8)
    assert tissue_fraction(tile) == 0
    tile[:32] = texture(0, 128)[:32]
    assert tissue_fraction(tile) == pytest.approx(0.25, abs=0.03)


def test_a_real_photograph(real_data):
    pixels = np.asarray(read_image(real_data / "oral-photographs" / "Normal" / "Normal_100x_1.jpg"))
    pink_glass, epithelium = pixels[:200, 700:900], pixels[768:1024, 768:1024]
    assert tissue_fraction(pink_glass) < 0.05 and tissue_fraction(epithelium) > 0.95
    assert (
        sharpness(cv2.GaussianBlur(epithelium, (0, 0), 2)) < MIN_SHARPNESS < sharpness(epithelium)
    )


@pytest.mark.parametrize("ink", [(35, 75, 165), (30, 130, 80), (25, 25, 30), (200, 40, 45)])
def test_a_markers_stroke_is_not_tissue(ink):
    tile = np.full((128, 128, 3), 243.0)
    tile[20:110] = ink + np.random.default_rng(0).normal(0, 8, (90, 128, 1))
    tile = tile.clip(0, 255).astype(np.uint8)
    assert tissue_fraction(tile) < 0.02
    tile[:, :64] = texture(0, 128)[:, :64]
    assert tissue_fraction(tile) == pytest.approx(0.5, abs=0.06)


def test_real_tissue_is_not_taken_for_ink(real_data):
    for folder in ("kather2016", "oral-rahman-224"):
        tiles = [np.asarray(read_image(path)) for path in find_images(real_data / folder)[::50]]
        lost = [TissueRule(keep_ink=True).judge(t)[0] - tissue_fraction(t) for t in tiles]
        assert np.mean(lost) < 0.01
