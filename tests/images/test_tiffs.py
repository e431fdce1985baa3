import struct
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from oscc_tl.images.reading import is_slide, read_image
from oscc_tl.images.samples import upright
from oscc_tl.images.slides import open_scene
from oscc_tl.images.tiffs import Tiff
from oscc_tl.messages.errors import UserError
from tests.data.pictures import texture

PIXELS = texture(0, 96)[:80]
PLANES = PIXELS.transpose(2, 0, 1)
GREY = {"photometric": "minisblack"}
APART = {"photometric": "rgb", "planarconfig": "separate"}
BACKWARDS = {"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}}
STACK = np.stack([PLANES, 255 - PLANES])
ENDLESS = '<OME><Image><Pixels SizeX="96" SizeZ="30000" SizeT="1000"/></Image></OME>'
KINDS = {
    "planar": (PLANES, APART),
    "planar, 16 bits": (PLANES * np.uint16(257), APART),
    "OME pages": (PLANES, GREY | {"ome": True, "metadata": {"axes": "CYX"}}),
    "OME pages, blue first": (PLANES[::-1], GREY | {"ome": True, "metadata": BACKWARDS}),
    "OME stack": (STACK, GREY | {"ome": True, "metadata": {"axes": "ZCYX"}}),
    "OME stack by channel": (
        STACK.swapaxes(0, 1),
        GREY | {"ome": True, "metadata": {"axes": "CZYX"}},
    ),
    "ImageJ pages": (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "bare pages": (PLANES, GREY | {"metadata": None}),
    "unnamed samples": (PIXELS, GREY | {"planarconfig": "contig"}),
    "BigTIFF": (PIXELS, {"bigtiff": True}),
    "14 bits": (PIXELS * np.uint16(64), {}),
    "zstd": (PIXELS, {"compression": "zstd"}),
    "JPEG 2000": (PIXELS, {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
}


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_gives_the_same_pixels(tmp_path, kind, byteorder):
    samples, options = KINDS[kind]
    for pieces in ({"rowsperstrip": 32}, {"tile": (32, 64)}):
        if "imagej" in options or (kind == "JPEG 2000" and "tile" not in pieces):
            pieces = {} if "imagej" in options else {"tile": (32, 32)}
        tifffile.imwrite(tmp_path / "a.tif", samples, byteorder=byteorder, **pieces, **options)
        np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), PIXELS)


def test_pages_that_were_written_one_by_one(tmp_path):
    for plane in PLANES:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    tifffile.imwrite(tmp_path / "b.tif", PIXELS[::4, ::4], subfiletype=1)
    tifffile.imwrite(tmp_path / "b.tif", PIXELS, append=True)
    for name in ("a.tif", "b.tif"):
        np.testing.assert_array_equal(read_image(tmp_path / name), PIXELS)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_cameras_bits_in_a_file_of_sixteen(tmp_path, bits):
    noise = np.random.default_rng(0).integers(2 ** (bits - 8), size=PIXELS.shape)
    samples = (PIXELS * np.uint16(2 ** (bits - 8)) + noise).astype(np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), samples[..., ::-1])
    tifffile.imwrite(tmp_path / "a.tif", samples)
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(samples, reversible=True))
    for name in ("a.png", "a.tif", "a.jp2"):
        np.testing.assert_array_equal(read_image(tmp_path / name), PIXELS)


def test_a_dark_picture_of_known_depth_stays_dark(tmp_path):
    dark = PIXELS // 8
    tifffile.imwrite(tmp_path / "a.tif", dark * np.uint16(257))
    tifffile.imwrite(tmp_path / "b.ome.tif", dark * np.uint16(16), metadata={"SignificantBits": 12})
    for name in ("a.tif", "b.ome.tif"):
        np.testing.assert_array_equal(read_image(tmp_path / name), dark)


@pytest.mark.parametrize(
    "samples, options, message",
    [
        (np.zeros((5, 32, 32), "u1"), {"ome": True, "metadata": {"axes": "CYX"}}, "has 5 channels"),
        (PIXELS, {"description": ENDLESS, "metadata": None, "tile": (16, 16)}, "has over 100,000"),
        (np.zeros((32, 32), "f4"), {}, "has signed or 32-bit"),
    ],
)
def test_what_is_no_colour_picture_is_named(tmp_path, samples, options, message):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    with pytest.raises(UserError, match=f"a.tif {message}"):
        read_image(tmp_path / "a.tif")


def test_orientations_agree_with_pillow():
    for orientation in range(1, 9):
        image = Image.fromarray(PIXELS)
        image.getexif()[0x0112] = orientation
        np.testing.assert_array_equal(upright(PIXELS, orientation), ImageOps.exif_transpose(image))


def test_any_region_equals_a_slice(tmp_path):
    random = np.random.default_rng(0)
    padded = np.pad(PIXELS, ((100, 100), (100, 100), (0, 0)), constant_values=7)
    tifffile.imwrite(tmp_path / "a.tif", PLANES, tile=(48, 64), **APART)
    with Tiff(tmp_path / "a.tif") as tiff:
        for _ in range(200):
            (x, y), (width, height) = random.integers(-70, 110, 2), random.integers(1, 70, 2)
            np.testing.assert_array_equal(
                tiff.values(0, (x, y, x + width, y + height), 7),
                padded[y + 100 : y + 100 + height, x + 100 : x + 100 + width],
            )


@pytest.mark.parametrize("kind", ["rgb", "pages", "12 bits"])
def test_an_ome_pyramid_has_its_levels_and_scale(tmp_path, kind):
    levels = [texture(0, 256), texture(1, 128)]
    scale = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        stated = {"subifds": 1, "metadata": scale | {"axes": "CYX" if kind == "pages" else "YXS"}}
        for pixels, options in zip(levels, [stated, {"subfiletype": 1}], strict=True):
            if kind == "pages":
                file.write(pixels.transpose(2, 0, 1), tile=(64, 64), **GREY, **options)
            else:
                deep = pixels * np.uint16(16)
                file.write(pixels if kind == "rgb" else deep, tile=(64, 64), **options)
    assert is_slide(tmp_path / "a.ome.tif")
    with open_scene(tmp_path / "a.ome.tif") as scene:
        assert (scene.size, scene.microns_per_pixel) == ((256, 256), 0.25)
        np.testing.assert_array_equal(scene.read(50, 20, 90, 90, 90), levels[0][20:110, 50:140])
        np.testing.assert_array_equal(scene.read(50, 20, 90, 90, 45), levels[1][10:55, 25:70])


def test_a_photographs_scale_comes_from_ome_or_imagej_and_never_from_a_printers_dots(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata={"PhysicalSizeX": 0.5})
    imagej = {"imagej": True, "metadata": {"unit": "micron"}}
    tifffile.imwrite(tmp_path / "b.tif", PIXELS, resolution=(4, 4), **imagej)
    tifffile.imwrite(tmp_path / "c.tif", PIXELS, resolution=(2400, 2400), resolutionunit="INCH")
    scales = [open_scene(path).microns_per_pixel for path in sorted(tmp_path.iterdir())]
    assert scales == [0.5, 0.25, None]


def test_a_slide_that_is_cut_short_is_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", texture(0, 256), tile=(64, 64))
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:100_000])
    with pytest.raises(UserError, match=r"a\.tif is cut short"):
        open_scene(tmp_path / "a.tif")


def write_false_sizes(path, image_side, tile_side, **options):
    tifffile.imwrite(path, np.zeros((16, 16, 3), "u1"), tile=(16, 16), metadata=None, **options)
    content = bytearray(path.read_bytes())
    sides = dict.fromkeys((256, 257), image_side) | dict.fromkeys((322, 323), tile_side)
    with tifffile.TiffFile(path) as file:
        for code, side in sides.items():
            struct.pack_into("<HII", content, file.pages[0].tags[code].offset + 2, 4, 1, side)
    path.write_bytes(content)
    return path


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_false_sizes_are_refused_within_four_gigabytes(tmp_path):
    paths = [
        write_false_sizes(tmp_path / "a.tif", 65_536, 65_536),
        write_false_sizes(tmp_path / "b.tif", 16, 65_536),
        write_false_sizes(tmp_path / "c.svs", 65_536, 65_536, description="Aperio Image"),
        write_false_sizes(tmp_path / "d.tif", 1_000_000, 256),
    ]
    code = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
from oscc_tl.patches import main
for path in sys.argv[1:]:
    try:
        main([path, "--out", path + ".out"])
    except SystemExit as stop:
        print(stop.code)
"""
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert done.stdout.split() == ["2"] * 4, done.stderr
    causes = ["is stored in tiles of 65,536 × 65,536 px; the limit"] * 3 + ["is cut short"]
    for line, path, cause in zip(done.stderr.splitlines(), paths, causes, strict=True):
        assert f"{path} {cause}" in line
