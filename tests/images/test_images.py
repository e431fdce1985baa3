import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from oscc_tl.images.reading import find_images, is_slide, read_image
from oscc_tl.messages.errors import UserError
from tests.data.pictures import save, texture, write_pyramid

PIXELS = texture(0)[:24]
OPAQUE = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])


@pytest.mark.parametrize(
    "name, write",
    [
        ("a.png", lambda path: save(path, PIXELS)),
        ("a.BMP", lambda path: save(path, PIXELS)),
        ("a.tif", lambda path: tifffile.imwrite(path, PIXELS)),
        ("lzw.tif", lambda path: save(path, PIXELS, compression="tiff_lzw")),
        ("deflate.tiff", lambda path: tifffile.imwrite(path, PIXELS, compression="zlib")),
        ("tiled.tif", lambda path: tifffile.imwrite(path, PIXELS, tile=(16, 16))),
        ("16.tif", lambda path: tifffile.imwrite(path, PIXELS.astype(np.uint16) * 257)),
        ("rgba.png", lambda path: save(path, OPAQUE)),
        ("tiff.JPG", lambda path: save(path, PIXELS, format="TIFF")),
        ("pages.tif", lambda path: tifffile.imwrite(path, np.stack([PIXELS, 255 - PIXELS]))),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, name, write):
    write(tmp_path / name)
    assert find_images(tmp_path) == [tmp_path / name]
    np.testing.assert_array_equal(read_image(tmp_path / name), PIXELS)


def test_colour_modes(tmp_path):
    palette = Image.new("P", (4, 4))
    palette.putpalette([200, 100, 50])
    cases = {
        "palette.png": (palette, (200, 100, 50)),
        "grey.png": (Image.new("L", (4, 4), 77), (77, 77, 77)),
        "grey16.png": (Image.new("I;16", (4, 4), 77 * 257), (77, 77, 77)),
        "cmyk.tif": (Image.new("CMYK", (4, 4), (55, 155, 205, 0)), (200, 100, 50)),
        "clear.png": (Image.new("RGBA", (4, 4), (9, 9, 9, 0)), (255, 255, 255)),
    }
    for name, (image, colour) in cases.items():
        image.save(tmp_path / name)
        assert read_image(tmp_path / name).getpixel((1, 1)) == colour, name
    palette.save(tmp_path / "keyed.png", transparency=0)
    assert read_image(tmp_path / "keyed.png").getpixel((1, 1)) == (255, 255, 255)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {}
    path = save(tmp_path / f"a.{suffix}", np.rot90(PIXELS), exif=exif, **options)
    np.testing.assert_allclose(np.asarray(read_image(path), int), PIXELS, atol=4)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    content = bytearray(save(tmp_path / "huge.png", PIXELS).read_bytes())
    for side in (10_000, 100_000):
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        (tmp_path / "huge.png").write_bytes(content)
        with pytest.raises(UserError, match=r"huge\.png has more than 80,000,000 pixels"):
            read_image(tmp_path / "huge.png")


def test_a_slide_points_to_patches(tmp_path):
    (tmp_path / "a.svs").write_bytes(b"any")
    for slide in (tmp_path / "a.svs", write_pyramid(tmp_path / "b.tif", texture(0, 512))):
        assert is_slide(slide)
        with pytest.raises(UserError, match="oscc-tl patches"):
            read_image(slide)
    assert not is_slide(save(tmp_path / "c.tif", PIXELS))
    assert len(find_images(tmp_path, include_slides=True)) == len(find_images(tmp_path)) + 1


def test_a_link_back_up_is_not_followed(tmp_path):
    image = save(tmp_path / "a" / "1.png", PIXELS)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [image]
