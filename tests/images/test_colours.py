"""Profiles, a JPEG's luma and chroma, and the depth of 16-bit pictures."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from oscc_tl import UserError
from oscc_tl.images import cameras
from oscc_tl.images.reading import read_image
from oscc_tl.images.samples import AS_STORED, Reading
from oscc_tl.images.slides import open_scene
from oscc_tl.images.source import Source
from tests.data.pictures import save, texture
from tests.images.scanner_files import write_dicom_level

PIXELS = texture(0, 128, grain=3)
ADOBE = imagecodecs.cms_profile("adobergb")


def off_by(found, expected=PIXELS):
    return np.abs(np.asarray(found, float) - expected).mean()


def in_adobe_rgb(pixels):
    """By the two standards' formulae: they differ in their curves and in the green primary."""
    values = pixels / 255
    linear = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    mixed = linear @ np.array([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]]).T
    return np.uint8(np.round(255 * mixed ** (256 / 563)))


def test_a_photographs_profile_is_applied(tmp_path):
    wide, fine = in_adobe_rgb(PIXELS), {"quality": 100, "subsampling": 0}
    for name in ("a.png", "a.tif", "a.jpg"):
        save(tmp_path / name, wide, icc_profile=ADOBE, **fine if name == "a.jpg" else {})
    save(
        tmp_path / "alpha.png",
        np.dstack([wide, np.full_like(wide[..., 0], 255)]),
        icc_profile=ADOBE,
    )
    tifffile.imwrite(tmp_path / "deep.tif", wide * np.uint16(257), iccprofile=ADOBE)
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    save(tmp_path / "camera.jpg", wide, exif=exif, **fine)
    assert off_by(wide) > 5
    for path in tmp_path.iterdir():
        assert off_by(read_image(path)) < 1, path
        assert off_by(read_image(path, AS_STORED), wide) < 1, path


def test_srgb_a_damaged_profile_and_a_slides_change_nothing(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, ADOBE[:200], imagecodecs.cms_profile("gray", gamma=1.8)):
        assert off_by(read_image(save(tmp_path / "a.png", PIXELS, icc_profile=profile))) == 0
    with tifffile.TiffWriter(tmp_path / "slide.tif") as file:
        file.write(PIXELS, tile=(64, 64), iccprofile=ADOBE)
        file.write(PIXELS[::2, ::2], tile=(64, 64), subfiletype=1)
    assert off_by(open_scene(tmp_path / "slide.tif").thumbnail(128)) == 0


def jpeg(pixels, **options):
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=98, **options)
    return content.getvalue()


@pytest.mark.parametrize("subsampling", [0, 2])
def test_tiles_of_luma_and_chroma_under_a_header_that_says_rgb(tmp_path, subsampling):
    frame, half = jpeg(PIXELS, subsampling=subsampling), PIXELS[::2, ::2]
    dicom = write_dicom_level(tmp_path / "a.dcm", PIXELS, 1, frame)
    # The converter made this level itself, and named it rightly.
    write_dicom_level(tmp_path / "b.dcm", half, 1, jpeg(half, subsampling=0), "YBR_FULL_422")
    options = {"shape": PIXELS.shape, "dtype": "u1", "compression": "jpeg", "metadata": None}
    options |= {"compressionargs": {"outcolorspace": "rgb"}, "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "flat.tif", iter([frame]), rowsperstrip=128, **options)
    aperio = {"tile": (128, 128), "description": "Aperio Image Library v12\n|MPP = 0.5"}
    tifffile.imwrite(tmp_path / "a.svs", iter([frame]), **aperio, **options)
    for path in (dicom, tmp_path / "flat.tif", tmp_path / "a.svs"):
        assert off_by(open_scene(path).thumbnail(128)) < 2, path
    assert off_by(open_scene(dicom).thumbnail(64), half) < 2
    assert off_by(open_scene(dicom, reading=AS_STORED).thumbnail(128)) > 20


def test_tiles_of_rgb_are_read_or_named(tmp_path):
    frame = jpeg(PIXELS, keep_rgb=True)
    assert (
        off_by(open_scene(write_dicom_level(tmp_path / "a/a.dcm", PIXELS, 1, frame)).thumbnail(128))
        < 2
    )
    with pytest.raises(UserError, match="calls its colours YCbCr"):
        open_scene(write_dicom_level(tmp_path / "b/b.dcm", PIXELS, 1, frame, "YBR_FULL_422"))


def surveyed(reading, paths):
    return cameras.surveyed(reading, [Source(str(path), path.name) for path in paths])


def exposed(path, light, size=128):
    """16 bits in which the picture's white would be `light`."""
    samples = np.uint16(PIXELS[:size, :size] * (light / 255))
    cv2.imwrite(str(path), samples[..., ::-1])
    return path


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("stray", [4096, 65535])
def test_stray_values_move_nothing(tmp_path, suffix, stray):
    for scale in (16, 257):
        samples = PIXELS * np.uint16(scale)
        samples[60:62, 60:80] = stray - 1 if scale == 257 else stray
        cv2.imwrite(str(tmp_path / f"a{suffix}"), samples[..., ::-1])
        assert off_by(read_image(tmp_path / f"a{suffix}")) < 1
    if stray == 4096:
        cv2.imwrite(str(tmp_path / "b.png"), np.where(samples == stray - 1, stray, samples // 16))
        assert np.mean(read_image(tmp_path / "b.png", AS_STORED)) < PIXELS.mean() / 3


def test_one_cameras_pictures_get_one_scaling(tmp_path):
    lights = [700, 950, 1100, 1300, 1600]
    paths = [exposed(tmp_path / f"{n}.{'tif' if n % 200 else 'png'}", n) for n in lights]
    reading = surveyed(Reading(), [*paths, save(tmp_path / "plain.png", PIXELS)])
    assert str(reading) == "sRGB, 12 bits" and Reading.parse(str(reading)) == reading
    for light, path in zip(lights, paths, strict=True):
        assert off_by(read_image(path, reading), PIXELS * (light / 4080)) < 1
    # Later, a run reads a lone picture as it read its own, be it dim or a little too bright.
    assert surveyed(reading, paths[:1]) == reading
    dim = surveyed(Reading(), paths[:2])
    assert surveyed(dim, paths[3:4]) == dim == Reading(camera_bits=(10,))
    assert np.mean(read_image(paths[3], dim)) > PIXELS.mean()
    assert surveyed(AS_STORED, paths) == Reading.parse(str(AS_STORED)) == AS_STORED


@pytest.mark.parametrize(("white", "size"), [(65280, 128), (16320, 100)])
def test_two_cameras_get_a_scaling_each(tmp_path, white, size):
    paths = exposed(tmp_path / "a.tif", 4080), exposed(tmp_path / "b.tif", white, size)
    reading = surveyed(Reading(), paths)
    assert off_by(read_image(paths[0], reading)) < 1
    assert off_by(read_image(paths[1], reading), PIXELS[:size, :size]) < 1
    assert surveyed(Reading(camera_bits=(16,)), paths[:1]).camera_bits == (12,)
