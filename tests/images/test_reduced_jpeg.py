"""Slides read at low power, against their usual readers."""

import cv2
import numpy as np
import pytest
import tifffile

from oscc_tl import UserError
from oscc_tl.images import reduced_jpeg
from oscc_tl.images.reduced_jpeg import ReducedJpegSlide, at_low_power
from oscc_tl.images.slides import open_scene

COARSE = np.random.default_rng(0).integers(40, 220, (12, 16, 3), np.uint8)
PIXELS = cv2.resize(COARSE, (1000, 760), interpolation=cv2.INTER_CUBIC)


def write(path, compression="jpeg", **more):
    is_ome = path.name.endswith(".ome.tif")
    with tifffile.TiffWriter(path, ome=is_ome) as file:
        for step in (1, 4):
            level = cv2.resize(PIXELS, (1000 // step, 760 // step), interpolation=cv2.INTER_AREA)
            place = {"subfiletype": int(step > 1), "subifds": int(is_ome and step == 1) or None}
            file.write(level, tile=(64, 64), compression=compression, **place, **more)
    return path


@pytest.mark.parametrize("name", ["plain.tif", "described.ome.tif"])
@pytest.mark.parametrize("colours", ["YCBCR", "RGB"])
def test_any_region_looks_as_the_usual_reader_shows_it(tmp_path, name, colours):
    random, options = np.random.default_rng(0), {"outcolorspace": colours}
    path = write(tmp_path / name, compressionargs=options)
    with open_scene(path) as usual, at_low_power(usual) as quick:
        assert isinstance(quick, ReducedJpegSlide)
        for side in (50, 100, 111, 200, 400):
            # Each takes a level's nearest pixel, so between them they may be a little apart.
            box = *(8 * random.integers((700 - side) // 8, size=2)).tolist(), side, side, 50
            assert cv2.absdiff(quick.read(*box), usual.read(*box)).mean() < 4
        assert quick.read(960, 720, 100, 100, 50)[22:, 22:].min() == 255


def test_each_stored_tile_is_decoded_once_and_at_half_its_size(tmp_path, monkeypatch):
    decode, shapes = reduced_jpeg.simplejpeg.decode_jpeg, []
    with open_scene(write(tmp_path / "a.tif")) as usual, at_low_power(usual) as quick:

        def counted(*given, **named):
            shapes.append((tile := decode(*given, **named)).shape)
            return tile

        monkeypatch.setattr(reduced_jpeg.simplejpeg, "decode_jpeg", counted)
        for y, x in np.ndindex(8, 10):
            quick.read(100 * x, 100 * y, 100, 100, 50)
    assert shapes == [(32, 32, 3)] * 16 * 12


def test_other_compressions_keep_their_reader(tmp_path):
    with open_scene(write(tmp_path / "a.tif", "zlib")) as usual, at_low_power(usual) as quick:
        assert quick is usual


def test_a_damaged_tile_is_named(tmp_path):
    with tifffile.TiffFile(path := write(tmp_path / "a.ome.tif")) as file:
        sizes = np.array(file.pages[0].databytecounts)
        index = int(np.argmin(sizes[:15]))
        end = file.pages[0].dataoffsets[index] + sizes[index]
    content = bytearray(path.read_bytes())
    content[end - 60 : end] = bytes(60)
    path.write_bytes(content)
    named = pytest.raises(UserError, match=r"a\.ome\.tif cannot be decoded")
    with open_scene(path) as usual, at_low_power(usual) as quick, named:
        quick.read(64 * index, 0, 64, 64, 32)


def test_an_aperio_slide_of_unmarked_rgb_keeps_its_colours(real_data):
    path, box = real_data / "slide" / "CMU-1-Small-Region.svs", (1000, 900, 224, 224, 112)
    with open_scene(path) as usual, at_low_power(usual) as quick:
        assert quick is not usual and cv2.absdiff(quick.read(*box), usual.read(*box)).mean() < 4
