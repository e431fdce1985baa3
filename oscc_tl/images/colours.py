"""What a file's three numbers mean: its colour profile, and a JPEG's luma and chroma."""

import io
import mmap
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageCms, JpegImagePlugin

_MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}
# An item of a DICOM file's pixel data, with its length, that starts as a JPEG does.
_DICOM_FRAME = re.compile(rb"\xfe\xff\x00\xe0....(?=\xff\xd8\xff)", re.DOTALL)
JPEG_HEAD_BYTES = 2**16


def profile_of(image: Image.Image) -> bytes | None:
    """A camera that is set to Adobe RGB embeds no profile, and only says so in its EXIF."""
    profile = image.info.get("icc_profile")
    if not profile and b"R03" in image.info.get("exif", b""):
        with suppress(KeyError):
            if image.getexif().get_ifd(ExifTags.IFD.Interop)[1] == "R03":
                return bytes(imagecodecs.cms_profile("adobergb"))
    return profile


@lru_cache(8)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a damaged profile, which viewers pass over too."""
    with suppress(ImageCms.PyCMSError, OSError, KeyError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not (source.profile.profile_description or "").startswith("sRGB"):
            mode = _MODES[source.profile.xcolor_space.strip()]
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Transparency is kept. A profile of another colour model than the picture's is passed over."""
    transform = _to_srgb(profile) if isinstance(profile, bytes) else None
    grey = image.mode in ("L", "LA", "1")
    mode = "L" if grey else "CMYK" if image.mode == "CMYK" else "RGB"
    if transform is None or transform.input_mode != mode:
        return image
    whole = image.convert("RGBA") if image.has_transparency_data else image
    converted = transform.apply(whole.convert(mode))
    if whole.mode == "RGBA":
        converted.putalpha(whole.getchannel("A"))
    return converted


def holds_chroma(jpeg_head: bytes) -> bool | None:
    """Whether a JPEG's own marks say luma and chroma, or RGB. Most tiles of slides have none."""
    with suppress(OSError, SyntaxError, ValueError):
        header = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg_head))
        names, transform = (
            bytes(part[0] for part in header.layer),
            header.info.get("adobe_transform"),
        )
        if len(names) != 3:
            return None
        if len({part[1:3] for part in header.layer}) > 1 or transform == 1:  # Thinned out.
            return True
        return False if transform == 0 or names == b"RGB" else "jfif" in header.info or None
    return None


def first_dicom_frame(path: Path) -> bytes:
    """Its start, if it is a JPEG. The frames' positions, which come first, may take megabytes."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = _DICOM_FRAME.search(content, 0, 2**26)
        start = found.end() if found else len(content)
        del found  # It would keep the file mapped.
        return content[start : start + JPEG_HEAD_BYTES]


def shows_chroma(region: Image.Image) -> bool:
    """Whether RGBA pixels could be luma and chroma, and are not plainly stained tissue in RGB."""
    pixels = np.asarray(region)
    seen = pixels[pixels[..., 3] == 255]
    if not seen.size:
        return True
    # The green of tissue varies as much as its red, and that of glass is bright. Chroma is neither.
    first, second = seen[:, :2].std(0)
    return bool(np.median(seen[:, 1]) < 200 and second < max(4, 0.7 * first))


def from_chroma(misread: Image.Image) -> Image.Image:
    """RGBA whose first three channels are really luma and chroma."""
    *channels, alpha = misread.split()
    mended = Image.merge("YCbCr", channels).convert("RGB")
    mended.putalpha(alpha)
    return mended
