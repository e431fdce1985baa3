import sys

import numpy as np
import pytest
from PIL import Image

from oscc_tl.images import scanners, scenes
from oscc_tl.images.reading import find_images, is_slide, read_image
from oscc_tl.images.slides import open_scene
from oscc_tl.messages.errors import UserError
from tests.data.pictures import save, texture, write_pyramid
from tests.images.scanner_files import write_aperio_jpeg_2000, write_dicom_level, write_ventana


@pytest.mark.parametrize("out_size", [512, 256, 128])
def test_a_square_lies_in_one_place_at_every_level(tmp_path, out_size):
    pixels = np.full((768, 1024, 3), 255, np.uint8)
    pixels[400:464, 600:664] = (200, 100, 50)
    with open_scene(write_pyramid(tmp_path / "a.tif", pixels, 0.25)) as scene:
        assert (scene.size, scene.microns_per_pixel) == ((1024, 768), 0.25)
        region = scene.read(256, 128, 512, 512, out_size)
    rows, columns = np.nonzero(region[..., 2] < 150)
    shrink = 512 // out_size
    assert (columns.min() * shrink + 256, rows.min() * shrink + 128) == (600, 400)
    assert len(rows) * shrink**2 == 64 * 64


def test_a_slide_and_a_photograph_read_alike(tmp_path):
    pixels = texture(0, 300)
    expected = np.full((100, 100, 3), 255)
    expected[:, :50] = pixels[20:120, 250:]
    for path in (write_pyramid(tmp_path / "a.tif", pixels), save(tmp_path / "a.png", pixels)):
        with open_scene(path) as scene:
            assert scene.microns_per_pixel is None
            np.testing.assert_array_equal(scene.read(250, 20, 100, 100, 100), expected)


def test_a_thumbnail_is_made_of_bounded_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "PIECE", 200)
    pixels = texture(0, 900, grain=12)[:600]
    scene = open_scene(write_pyramid(tmp_path / "a.svs", pixels, levels=1))
    sizes, read_region = [], scene._slide.read_region
    scene._slide.read_region = lambda *place: sizes.append(place[2]) or read_region(*place)
    thumbnail = scene.thumbnail(210).astype(int)
    assert np.abs(thumbnail - Image.fromarray(pixels).resize((210, 140))).mean() < 1
    assert np.max(sizes) <= 200


def test_a_broken_slide_is_named(tmp_path):
    (tmp_path / "a.svs").write_text("no slide")
    with pytest.raises(UserError, match=r"a\.svs cannot be opened"):
        open_scene(tmp_path / "a.svs")


@pytest.mark.parametrize("name", ["a.tif", "a.jpg", "a.scan", "1.2.840"])
@pytest.mark.parametrize("write", [write_ventana, write_aperio_jpeg_2000])
def test_a_scanners_slide_is_known_by_its_content(tmp_path, write, name):
    pixels = texture(0, 128)
    path = write(tmp_path / name, pixels)
    (tmp_path / f"{name}.bak").write_bytes(path.read_bytes())
    assert find_images(tmp_path, include_slides=True) == [path] and is_slide(path)
    with pytest.raises(UserError, match="is a whole slide"):
        read_image(path)
    with open_scene(path) as scene:
        assert scene.microns_per_pixel == 0.465
        np.testing.assert_array_equal(scene.read(0, 0, 128, 128, 128), pixels)


def test_a_dicom_series_is_one_slide(tmp_path):
    pixels = texture(0, 128)
    write_dicom_level(tmp_path / "a.dcm", pixels[::2, ::2], series=1)
    first = write_dicom_level(tmp_path / "b.dcm", pixels, series=1)
    second = write_dicom_level(tmp_path / "c", pixels[::-1], series=2)
    assert find_images(tmp_path, include_slides=True) == [first, second]
    for path, expected in ((first, pixels), (second, pixels[::-1])):
        with open_scene(path) as scene:
            np.testing.assert_array_equal(scene.read(0, 0, 128, 128, 128), expected)


def test_no_slide_is_passed_over(tmp_path):
    readable = [write_pyramid(tmp_path / name, texture(0, 256)) for name in ("a.btf", "b.qptiff")]
    closed = [save(tmp_path / name, texture(0), format="TIFF") for name in ("c.isyntax", "d.vsi")]
    assert find_images(tmp_path, include_slides=True) == readable + closed
    assert [open_scene(path).size for path in readable] == [(256, 256)] * 2
    for path in closed:
        with pytest.raises(UserError, match=f"{path.name} is in a scanner's format.*OME-TIFF"):
            open_scene(path)


def test_without_openslide_a_pyramid_is_read_and_a_scanners_file_named(tmp_path, monkeypatch):
    monkeypatch.setattr(scanners, "_openslide", lambda: None)
    monkeypatch.setitem(sys.modules, "openslide", None)
    pixels = texture(0, 256)
    with open_scene(write_pyramid(tmp_path / "a.tif", pixels, 0.25)) as scene:
        assert scene.microns_per_pixel == 0.25
        np.testing.assert_array_equal(scene.read(0, 0, 256, 256, 256), pixels)
    with pytest.raises(UserError, match=r"b\.tif is a scanner's slide.*slides"):
        open_scene(write_ventana(tmp_path / "b.tif", pixels))
