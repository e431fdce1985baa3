"""The least that OpenSlide accepts as each scanner's file."""

import struct
import zlib

import numpy as np
import tifffile


def write_ventana(path, pixels):
    """The label comes first, as in the scanner's own files."""
    xmp = b'<iScan Magnification="20" ScanRes="0.465"/>'
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        options = {"metadata": None, "extratags": [(700, 1, len(xmp), xmp, True)]}
        file.write(np.zeros((40, 24, 3), "u1"), description="Label Image", **options)
        file.write(pixels, tile=(64, 64), description="level=0 mag=20 quality=95", metadata=None)
    return path


def write_aperio_jpeg_2000(path, pixels):
    tifffile.imwrite(
        path,
        pixels,
        tile=(64, 64),
        compression=33005,
        compressionargs={"reversible": True, "codecformat": "j2k"},
        description="Aperio Image Library v12\n|AppMag = 20|MPP = 0.465",
        metadata=None,
    )
    return path


def _element(tag, kind, value):
    if isinstance(value, str):
        value = value.encode() + (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
    elif isinstance(value, int):
        value = struct.pack("<H" if kind == "US" else "<I", value)
    length = struct.pack("<2xI" if kind in ("OB", "SQ") else "<H", len(value))
    return struct.pack("<HH", tag >> 16, tag & 0xFFFF) + kind.encode() + length + value


def write_with_unscanned_margin(path, pixels, left=512, top=256):
    """A pyramid whose first tiles were never stored, so that OpenSlide gives it bounds."""
    whole = np.pad(pixels, ((top, 0), (left, 0), (0, 0)), constant_values=255)
    corners = [(x, y) for y in range(0, len(whole), 256) for x in range(0, whole.shape[1], 256)]
    tiles = (
        zlib.compress(whole[y : y + 256, x : x + 256].tobytes()) if x >= left and y >= top else b""
        for x, y in corners
    )
    options = {"tile": (256, 256), "photometric": "rgb", "dtype": "uint8", "compression": "zlib"}
    options |= {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        file.write(tiles, shape=whole.shape, **options)
        file.write(whole[::2, ::2], subfiletype=1, **options)
    return path


def write_dicom_level(path, pixels, series, jpeg=None, colours="RGB"):
    """One level of a whole-slide series, as one frame: uncompressed, or the JPEG given."""
    height, width = pixels.shape[:2]
    kind, instance = "1.2.840.10008.5.1.4.1.1.77.1.6", f"1.2.{series}.{width}"
    meta = [
        (0x00020001, "OB", b"\0\1"),
        (0x00020002, "UI", kind),
        (0x00020003, "UI", instance),
        (0x00020010, "UI", "1.2.840.10008.1.2." + ("4.50" if jpeg else "1")),
    ]
    body = [
        (0x00080008, "CS", "ORIGINAL\\PRIMARY\\VOLUME\\NONE"),
        (0x00080016, "UI", kind),
        (0x00080018, "UI", instance),
        (0x0020000E, "UI", f"1.2.{series}"),
        (0x00209311, "CS", "TILED_FULL"),
        (0x00280002, "US", 3),
        (0x00280004, "CS", colours),
        (0x00280006, "US", 0),
        (0x00280008, "IS", "1"),
        (0x00280010, "US", height),
        (0x00280011, "US", width),
        *((0x00280100 + n, "US", value) for n, value in enumerate((8, 8, 7, 0))),
        (0x00480006, "UL", width),
        (0x00480007, "UL", height),
    ]
    head, rest = (b"".join(_element(*entry) for entry in part) for part in (meta, body))
    if jpeg:
        rest += struct.pack("<HH2s2xi", 0x7FE0, 0x10, b"OB", -1)
        for tag, item in ((0xE000, b""), (0xE000, jpeg + bytes(len(jpeg) % 2)), (0xE0DD, b"")):
            rest += struct.pack("<HHI", 0xFFFE, tag, len(item)) + item
    else:
        rest += _element(0x7FE00010, "OB", pixels.tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(128) + b"DICM" + _element(0x00020000, "UL", len(head)) + head + rest)
    return path
