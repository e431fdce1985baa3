"""Finding image files, and reading each as the same 8-bit RGB everywhere."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from oscc_tl.errors import UserError

RESIZE_FILTER = "Pillow Image.Resampling.BICUBIC"
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 1_000_000_000

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000")
# HEIC and AVIF are listed so that they are named as unreadable rather than passed over.
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
_IMAGE_SUFFIXES |= {".jp2", ".heic", ".heif", ".avif"}
_SLIDE_SUFFIXES = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi"}
_JUNK_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}

# MAX_PIXELS is below Pillow's own limit, so its warning would only precede our message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class SlideGiven(UserError):
    """A whole slide stands where a tile should."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is a whole slide. Cut it into tiles with: oscc-tl patches")


def find_images(folder: str | Path, include_slides: bool = False) -> list[Path]:
    """The images under a folder, sorted, without hidden files and systems' leftovers.

    Files are chosen by suffix, so a slide saved as .tif is always listed.
    """
    suffixes = _IMAGE_SUFFIXES | _SLIDE_SUFFIXES if include_slides else _IMAGE_SUFFIXES
    found: list[Path] = []

    def visit(here: Path, ancestors: frozenset[Path]) -> None:
        real = here.resolve()
        if real in ancestors:  # A link that leads back up.
            return
        with os.scandir(here) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _JUNK_FOLDERS:
                continue
            path = here / entry.name
            if entry.is_dir():
                visit(path, ancestors | {real})
            elif path.suffix.lower() in suffixes:
                found.append(path)

    visit(Path(folder), frozenset())
    return found


def is_slide(path: str | Path) -> bool:
    """Whether this is a scanner's format, or a tiled TIFF that is a pyramid or very large."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".tif", ".tiff"):
        return suffix in _SLIDE_SUFFIXES
    try:
        with TiffImagePlugin.TiffImageFile(path) as tiff:
            if TiffImagePlugin.TILEWIDTH not in tiff.tag_v2:
                return False
            width, height = tiff.size
            description = str(tiff.tag_v2.get(TiffImagePlugin.IMAGEDESCRIPTION, ""))
            if width * height > MAX_PIXELS or description.startswith("Aperio"):
                return True
            tiff.seek(1)
            return tiff.width < width
    except Exception:  # It has one page, or it is broken and `read_image` will say so.
        return False


def read_file(path: Path) -> bytes:
    """The bytes of a file that is small enough to be an image."""
    if path.suffix.lower() in _SLIDE_SUFFIXES:
        raise SlideGiven(path)
    try:
        size = path.stat().st_size
        if size > 2**24 and is_slide(path):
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


def decode_image(content: bytes, path: Path) -> Image.Image:
    """The first page, upright, with transparent areas white. `format` tells the file's type."""
    if not content:
        raise UserError(f"{path} is empty.")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if TiffImagePlugin.TILEWIDTH in getattr(image, "tag_v2", ()) and is_slide(path):
            raise SlideGiven(path)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        if image.format != "TIFF":  # Loading has already turned a TIFF upright.
            ImageOps.exif_transpose(image, in_place=True)
        rgb = _as_rgb(image, path)
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        if is_slide(path):
            raise SlideGiven(path) from error
        raise UserError(
            f"{path} has more than {MAX_PIXELS:,} pixels. Save it as a tiled TIFF, which "
            "patches and predict read as a slide."
        ) from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path} is not a readable JPEG, PNG, TIFF or BMP image.") from error
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UserError(f"{path} is damaged ({error}).") from error
    rgb.format = image.format
    return rgb


def _as_rgb(image: Image.Image, path: Path) -> Image.Image:
    if image.mode in ("F", "I"):
        raise UserError(f"{path} has signed or 32-bit pixels. Save it with 8 or 16 bits a channel.")
    deep = 16 in getattr(image, "tag_v2", {}).get(TiffImagePlugin.BITSPERSAMPLE, ())
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    # Microscope cameras often put 12 bits in a 16-bit TIFF, which would read as nearly black.
    if deep and 0 < np.asarray(image).max() < 16:
        raise UserError(f"{path} uses only 12 of its 16 bits. Export it as 8-bit RGB.")
    if image.has_transparency_data:
        return on_white(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def on_white(image: Image.Image) -> Image.Image:
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def read_image(path: str | Path) -> Image.Image:
    return decode_image(read_file(Path(path)), Path(path))


def resize(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))
