import numpy as np
import pytest
from PIL import Image

from oscc_tl.errors import UserError
from oscc_tl.images import slides
from oscc_tl.images.slides import open_scene
from tests.data.pictures import save, texture, write_pyramid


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
    monkeypatch.setattr(slides, "_PIECE", 200)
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
