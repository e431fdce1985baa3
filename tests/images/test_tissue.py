import cv2
import numpy as np
import pytest

from oscc_tl.images.reading import read_image
from oscc_tl.images.tissue import MIN_SHARPNESS, sharpness, tissue_fraction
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
