import cv2
import numpy as np
import pytest
from PIL import Image

from oscc_tl.images.reading import find_images, read_image
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tissue import (
    CUTTING_RULE,
    MIN_SHARPNESS,
    TissueRule,
    sharpness,
    tissue_fraction,
)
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


def kept_of(pixels, rule, side=128):
    tiler = Tiler(Photograph(Image.fromarray(pixels), 0.5), rule, "")
    starts = [range(0, length - side + 1, side) for length in pixels.shape[:2]]
    boxes = [(x, y, side, side) for y in starts[0] for x in starts[1]]
    return {box[:2] for box, _ in tiler.cut(boxes, side)}


@pytest.mark.parametrize("colour", [(215, 170, 205), (170, 170, 170), (35, 75, 165)])
def test_a_net_of_membranes_is_fat_unless_it_is_grey_or_ink(colour):
    pixels = np.random.default_rng(0).normal(243, 1, (768, 1536, 3)).astype(np.uint8)
    for start in range(0, 769, 192):  # Cells of 96 µm, on the left half.
        cv2.line(pixels, (start, 0), (start, 768), colour, 4)
        cv2.line(pixels, (0, start), (768, start), colour, 4)
    fat = {(x, y) for x in range(0, 768, 128) for y in range(0, 768, 128)}
    assert kept_of(pixels, CUTTING_RULE) == (fat if colour[0] == 215 else set())
    # A stored run keeps its rule.
    assert not kept_of(pixels, TissueRule.parse("texture-without-ink tissue>=0.5 sharpness>=0"))


def test_a_rule_is_its_text():
    assert str(CUTTING_RULE) == "field-without-ink tissue>=0.5 sharpness>=0.17"
    for detector in ("texture", "texture-without-ink", "region", "region-without-ink", "field"):
        text = f"{detector} tissue>=0.3 sharpness>=0 at 256 px"
        assert str(TissueRule.parse(text)) == text


def test_real_fat_is_kept_and_real_glass_is_not(real_data):
    def mosaic(name):
        files = [p for p in find_images(real_data / "kather2016") if name in p.parent.name][::6]
        tiles = np.array([read_image(path) for path in files[:100]])
        return tiles.reshape(10, 10, 150, 150, 3).swapaxes(1, 2).reshape(1500, 1500, 3)

    assert len(kept_of(mosaic("ADIPOSE"), CUTTING_RULE, 150)) >= 90
    assert len(kept_of(mosaic("EMPTY"), CUTTING_RULE, 150)) <= 1
