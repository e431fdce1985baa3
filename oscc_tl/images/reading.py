"""Finding image files, and reading each as the same 8-bit RGB everywhere."""

import io
import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL import TiffImagePlugin as Tags

from oscc_tl.images.colours import profile_of
from oscc_tl.images.decoded import current_store
from oscc_tl.images.samples import USUAL_READING, Reading, as_rgb, light_of, picture_of, upright
from oscc_tl.images.scanners import SLIDE_SUFFIXES, scanner_of, spare_dicom_files
from oscc_tl.images.tiffs import COMMON_COMPRESSIONS, Tiff
from oscc_tl.images.walk import walk
from oscc_tl.messages.errors import UserError

RESIZE_FILTER = "Pillow Image.Resampling.BICUBIC"
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 1_000_000_000
_PILLOWS_TIFFS = (b"II*\0", b"MM\0*", b"II+\0")
# The last is a big-endian BigTIFF.
TIFF_STARTS = (*_PILLOWS_TIFFS, b"MM\0+")

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000")
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
IMAGE_SUFFIXES |= {".jp2", ".j2k", ".btf", ".tf2", ".tf8", ".qptiff", ".ptif", ".ptiff"}
# Listed so that they are named as unreadable rather than passed over.
IMAGE_SUFFIXES |= {".heic", ".heif", ".avif"}
# Tables and vectors need no look inside, and a backup is not a second slide.
_NEVER_SLIDES = re.compile(
    r"\.(csv|txt|xml|(geo)?json|h5|hdf5|dat|bak|old|tmp|part|crdownload)|.*~"
)
_STATES_SCALE = re.compile(r"PhysicalSizeX|\nunit=")
# A flat TIFF's tags count up to the scale of a 4× objective. A flatbed's 9,600 dpi lie beyond.
_COARSEST_TAGGED_MICRONS = 2.55

# MAX_PIXELS is below Pillow's own limit, so its warning would only precede our message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class SlideGiven(UserError):
    """A whole slide stands where a tile should."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is a whole slide. Cut it into tiles with: oscc-tl patches")


def start_of(path: Path) -> bytes:
    """Enough of a file to tell its format, or nothing: whoever reads it next names the fault."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(132)
    return b""


def is_image(path: Path, include_slides: bool = True) -> bool:
    """By its suffix or, for a slide, by its content. A slide saved as .tif always counts."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return True
    if not include_slides or _NEVER_SLIDES.fullmatch(suffix):
        return False
    return suffix in SLIDE_SUFFIXES or (path.is_file() and scanner_of(path) is not None)


def find_images(folder: str | Path, include_slides: bool = False) -> list[Path]:
    """The images under a folder, sorted."""
    return images_among(walk(folder), include_slides)


def images_among(files: Iterable[Path], include_slides: bool = False) -> list[Path]:
    found = [path for path in files if is_image(path, include_slides)]
    others = (path for path in found if path.suffix.lower() not in IMAGE_SUFFIXES)
    spare = spare_dicom_files([path for path in others if start_of(path)[128:] == b"DICM"])
    return [path for path in found if path not in spare] if spare else found


def is_slide(path: str | Path) -> bool:
    """Whether this is a scanner's format, or a tiled TIFF that is a pyramid or very large."""
    path = Path(path)
    if path.suffix.lower() in SLIDE_SUFFIXES:
        return True
    start = start_of(path)
    if not start or start.startswith((b"\xff\xd8", b"\x89PNG")):
        return False
    if scanner_of(path):
        return True
    if start.startswith(TIFF_STARTS):
        with suppress(UserError), Tiff(path) as tiff:  # If it is broken, `read_image` says so.
            width, height = tiff.sizes[0]
            large = tiff.page.is_tiled and width * height > MAX_PIXELS
            return large or tiff.is_pyramid or (tiff.page.is_tiled and tiff.is_from_scanner)
    return False


def size_of(path: Path) -> tuple[int, int]:
    """Width and height as stored, from the header, or zeros: `read_image` names the fault."""
    start = start_of(path)
    with suppress(Exception):
        if start.startswith(TIFF_STARTS):
            with Tiff(path) as tiff:
                return tiff.sizes[0]
        if start:
            with Image.open(path, formats=_FORMATS) as image:
                return image.size
    return 0, 0


def is_picture(path: str | Path) -> bool:
    """Whether it is a slide, or an image whose header can be read."""
    return is_slide(path) or any(size_of(Path(path)))


def is_deep(path: Path) -> bool:
    """Whether it may have more than 8 bits a channel, from the header."""
    start = start_of(path)
    if start.startswith(TIFF_STARTS):
        with suppress(UserError), Tiff(path) as tiff:
            return tiff.dtype.itemsize > 1
    is_jpeg_2000 = start.startswith((b"\0\0\0\x0cjP", b"\xffO\xffQ"))
    return is_jpeg_2000 or (start.startswith(b"\x89PNG") and start[24:25] == b"\x10")


def read_file(path: Path) -> bytes:
    """The bytes of a file that is small enough to be an image."""
    try:
        size = path.stat().st_size
        if path.suffix.lower() in SLIDE_SUFFIXES or (size > 2**24 and is_slide(path)):
            raise SlideGiven(path)
        if size > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Save it smaller.")
        if not path.is_file():
            raise UserError(f"{path} is not a file.")
        return path.read_bytes()
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist.") from error
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be opened ({error}).") from error


def spans_files(content: bytes) -> bool:
    """Whether a picture's bytes may not be all of it: an OME-TIFF can name other files."""
    return content.startswith(TIFF_STARTS) and b"FileName=" in content


def check_size(size: tuple[int, int], path: Path) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> UserError:
    return UserError(
        f"{path} has more than {MAX_PIXELS:,} pixels. Save it as a tiled TIFF, which "
        "patches and predict read as a slide."
    )


@contextmanager
def opened(content: bytes, path: Path) -> Iterator[Image.Image]:
    """Pillow's view of a file, with each failure in the block turned into a message."""
    if not content:
        raise UserError(f"{path} is empty.")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        check_size(image.size, path)
        yield image
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Image.UnidentifiedImageError as error:
        if is_slide(path):
            raise SlideGiven(path) from error
        raise UserError(f"{path} is not a readable JPEG, PNG, TIFF or BMP image.") from error
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UserError(f"{path} is damaged ({error}).") from error


def decode_image(content: bytes, path: Path, reading: Reading = USUAL_READING) -> Image.Image:
    """The first picture, upright, in sRGB, with transparent areas white.

    `format` tells the file's type. Where the file gives them, `info` has its `scale`, across and
    down, its `light` and the number of `other_scenes`.
    """
    if not (store := current_store()):
        return _decode(content, path, reading)
    key = path, len(content), zlib.crc32(content), reading
    if (image := store.get(key)) is None:
        store.put(key, image := _decode(content, path, reading))
    return image


def _decode(content: bytes, path: Path, reading: Reading) -> Image.Image:
    if content.startswith(TIFF_STARTS):
        plain = content.startswith(_PILLOWS_TIFFS) and _decode_plain_tiff(content, path, reading)
        return plain or _decode_any_tiff(content, path, reading)
    with opened(content, path) as image:
        profile = None if reading.as_stored else profile_of(image)
        if (deep := _sixteen_bits(image, content)) is not None:
            deep = upright(np.atleast_3d(deep), image.getexif().get(ExifTags.Base.Orientation, 1))
            rgb = picture_of(deep, reading.bits(deep, path), profile=profile)
            rgb.info["light"] = light_of(deep)
        else:
            ImageOps.exif_transpose(image, in_place=True)
            rgb = as_rgb(image, profile)
    rgb.format = image.format
    return rgb


def _sixteen_bits(image: Image.Image, content: bytes) -> np.ndarray | None:
    """Pillow would keep only the upper byte of each colour."""
    if image.format == "PNG" and content[24] == 16:
        return imagecodecs.png_decode(content)
    if image.format == "JPEG2000":
        samples = imagecodecs.jpeg2k_decode(content)
        return None if samples.dtype == np.uint8 else samples
    return None


def _decode_plain_tiff(content: bytes, path: Path, reading: Reading) -> Image.Image | None:
    """The quick way, for a tile: one page of 8 bits in strips."""
    with suppress(UserError), opened(content, path) as image:
        assert isinstance(image, Tags.TiffImageFile)
        tags = image.tag_v2
        if (
            not image.is_animated
            and Tags.TILEWIDTH not in tags
            and max(tags.get(Tags.BITSPERSAMPLE, (1,))) <= 8
            and tags.get(Tags.PLANAR_CONFIGURATION, 1) == 1
            and tags.get(Tags.COMPRESSION, 1) in COMMON_COMPRESSIONS
            and not _STATES_SCALE.search(str(tags.get(Tags.IMAGEDESCRIPTION)))
            and (image.mode != "L" or tags.get(Tags.SAMPLESPERPIXEL, 1) == 1)
            and not float(tags.get(Tags.X_RESOLUTION, 0)) > 10_000 / _COARSEST_TAGGED_MICRONS
            and not (tags.get(Tags.PHOTOMETRIC_INTERPRETATION) == 2 and b"\x10JFIF\0" in content)
        ):
            return _loaded_tiff(image, reading)
    return None


def _loaded_tiff(image: Image.Image, reading: Reading) -> Image.Image:
    image.load()  # This also turns a TIFF upright.
    rgb = as_rgb(image, None if reading.as_stored else image.info.get("icc_profile"))
    rgb.format = "TIFF"
    return rgb


def _decode_any_tiff(content: bytes, path: Path, reading: Reading) -> Image.Image:
    if is_slide(path):
        raise SlideGiven(path)
    with Tiff(path) as tiff:
        check_size(tiff.sizes[0], path)
        misnamed = not reading.as_stored and tiff.stated_and_stored_chroma == (False, True)
        # Pillow knows more ways to store colours, but believes the header.
        if tiff.is_ordinary and content.startswith(_PILLOWS_TIFFS) and not misnamed:
            with opened(content, path) as image:
                rgb = _loaded_tiff(image, reading)
        else:
            samples = upright(tiff.colours(0, (0, 0, *tiff.sizes[0])), tiff.orientation)
            bits = reading.bits(samples, path, tiff.stated_bits)
            profile = None if reading.as_stored else tiff.profile
            rgb = picture_of(samples, bits, tiff.premultiplied, profile)
            rgb.info["light"] = light_of(samples, tiff.stated_bits)
        scale, tagged = tiff.described_scale, None if reading.as_stored else tiff.tagged_scale
        if not scale and tagged and tagged[0] <= _COARSEST_TAGGED_MICRONS:
            scale = tagged
        rgb.format = "TIFF"
        rgb.info |= {"scale": scale, "other_scenes": len(tiff.other_scenes)}
    return rgb


def read_image(path: str | Path, reading: Reading = USUAL_READING) -> Image.Image:
    return decode_image(read_file(Path(path)), Path(path), reading)


def file_behind(image: Image.Image) -> Path | None:
    """The file that a picture of Pillow's came from and still equals, which tells more than it."""
    with suppress(AttributeError, OSError, ValueError):
        path = Path(os.fsdecode(image.filename))  # type: ignore[attr-defined]
        with Image.open(path, formats=_FORMATS) as stored:
            if (stored.tobytes(), stored.size) == (image.tobytes(), image.size):
                return path
    return None


def from_python(given: np.ndarray | Image.Image, reading: Reading, name: str) -> Image.Image:
    """As its file would be read. An array has 8 or 16 bits."""
    if isinstance(given, Image.Image):
        # A copy, since a scene closes its picture.
        return as_rgb(given.copy(), None if reading.as_stored else profile_of(given))
    samples = np.atleast_3d(given)
    picture = picture_of(samples, reading.bits(samples, Path(name)))
    picture.info["light"] = light_of(samples)
    return picture


def resize(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))
