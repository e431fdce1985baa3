import cv2
import numpy as np
import pytest

from oscc_tl.report.blanking import BLANK, blanked
from tests.data.pictures import texture

COLOURS = [(0, 0, 0), (255, 255, 255), (255, 255, 0), (255, 0, 0), (0, 0, 255)]


@pytest.mark.parametrize("colour", COLOURS)
@pytest.mark.parametrize("height", [30, 170])
@pytest.mark.parametrize("turns", [0, 1])
def test_writing_on_glass_or_tissue_is_blanked_and_the_tissue_stays(colour, height, turns):
    picture, letters = texture(0, 224, grain=3), np.zeros((224, 224), np.uint8)
    picture[:50] = 235
    for canvas, ink in ((picture, colour), (letters, 1)):
        cv2.putText(canvas, "Mary Smith 1951", (8, height), cv2.FONT_HERSHEY_SIMPLEX, 0.6, ink, 2)
    turned = np.rot90(picture, turns)
    shown, overlay = (np.rot90(x, -turns) for x in blanked(turned, 255 - turned))
    assert (shown[letters > 0] == BLANK).all() and (overlay[letters > 0] == BLANK).all()
    assert np.array_equal(shown[75:115], picture[75:115])


def test_a_label_and_its_code_leave_nothing():
    code = np.random.default_rng(0).integers(0, 2, (16, 16)).repeat(14, 0).repeat(14, 1)
    assert (blanked(np.dstack([code * 220 + 15] * 3).astype(np.uint8))[0] == BLANK).all()
