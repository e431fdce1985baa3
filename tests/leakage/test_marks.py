import cv2
import numpy as np
import pytest
from PIL import Image

from oscc_tl.leakage.overlaps import OverlapSearch
from tests.data.pictures import texture


def marked(pixels):
    pixels = pixels.copy()
    cv2.rectangle(pixels, (170, 220), (250, 250), (255, 255, 255), -1)
    cv2.putText(pixels, "250 um", (174, 242), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 2)
    cv2.putText(pixels, "2024-05-17 x40", (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 0), 2)
    return pixels


def pairs_among(pictures):
    search = OverlapSearch(len(pictures))
    for row, pixels in enumerate(pictures):
        search.add(row, Image.fromarray(pixels))
    return set(search.matches(np.arange(len(pictures))))


@pytest.mark.parametrize("others", [1, 30])
def test_a_scale_bar_and_a_date_are_no_shared_tissue(others):
    field = texture(0, 320, grain=3)
    pictures = [field[:256, :256], field[64:, 40:296]]
    pictures += [texture(seed, 256, grain=3) for seed in range(1, others + 1)]
    assert pairs_among([marked(pixels) for pixels in pictures]) == {(0, 1)}


def test_many_close_copies_are_no_mark():
    field = texture(0, 256, grain=3)
    assert len(pairs_among([field - np.uint8(n) for n in range(8)])) >= 7


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255)])
def test_a_caption_without_a_box_is_no_shared_tissue(colour):
    field = texture(0, 320, grain=3)
    pictures = [field[:256, :256].copy(), field[64:, 40:296].copy()]
    pictures += [texture(seed, 256, grain=6) for seed in range(1, 7)]
    pictures += [np.full((256, 256, 3), 150 + n, np.uint8) for n in range(3)]
    for n, pixels in enumerate(pictures):
        caption = f"P{'1' * (n % 4)} Oral Pathology H&E"
        cv2.putText(pixels, caption, (4, 230), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 2)
    assert pairs_among(pictures) == {(0, 1)}
