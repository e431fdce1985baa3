"""Scanners' own formats, which OpenSlide knows by their content."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from oscc_tl.messages.errors import UserError, import_extra

# Listed so that they are named as unreadable rather than passed over.
_CLOSED_SUFFIXES = {".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".mds", ".mdsx", ".tmap"}
_CLOSED_SUFFIXES |= {".nd2", ".lif", ".oir", ".oib", ".zvi", ".afi", ".ibl", ".rts"}
SLIDE_SUFFIXES = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi"}
SLIDE_SUFFIXES |= {".avs", ".dcm", ".dicom"} | _CLOSED_SUFFIXES
_EXPORT = "Export it as OME-TIFF with QuPath or the scanner's program."


@cache
def _openslide() -> ModuleType | None:
    try:
        return import_extra("openslide", "slides")
    except UserError:
        return None


def has_openslide() -> bool:
    return _openslide() is not None


def scanner_of(path: Path) -> str | None:
    """OpenSlide's name for the format. It claims every tiled TIFF too, which does not count."""
    openslide = _openslide()
    try:
        vendor = openslide.OpenSlide.detect_format(path) if openslide else None
    except UnicodeError:  # OpenSlide takes only names that are UTF-8.
        return None
    return None if vendor == "generic-tiff" else vendor


def refuse_closed_format(path: Path) -> None:
    # A .vsi is a TIFF, but of the overview alone.
    if path.suffix.lower() in _CLOSED_SUFFIXES:
        raise UserError(f"{path} is in a scanner's format that cannot be read here. {_EXPORT}")


def cure_for(path: Path, usual: str) -> str:
    """Most of Zeiss's slides are whole, but compressed in a way that OpenSlide cannot undo."""
    if path.suffix.lower() == ".czi":
        return f"A CZI that is compressed with JPEG XR cannot be read here. {_EXPORT}"
    return usual


def open_slide(path: Path) -> Any:
    try:
        openslide = import_extra("openslide", "slides")
    except UserError as error:
        raise UserError(f"{path} is a scanner's slide. {error}") from error
    try:
        return openslide.OpenSlide(path)
    except (openslide.OpenSlideError, UnicodeError) as error:
        cure = cure_for(path, "Check that it is complete, or convert it to a tiled TIFF.")
        raise UserError(f"{path} cannot be opened as a slide ({error}). {cure}") from error


def spare_dicom_files(paths: Sequence[Path]) -> set[Path]:
    """A DICOM slide is several files, any of which opens it. The largest stands for the rest."""
    series: dict[tuple[Path, str], list[Path]] = {}
    for path in paths:
        try:
            with open_slide(path) as slide:
                name = slide.properties.get("dicom.SeriesInstanceUID", path.name)
        except UserError:  # It stays in the list, and is named when it is read.
            continue
        series.setdefault((path.parent, name), []).append(path)
    by_size = (sorted(files, key=lambda file: -file.stat().st_size) for files in series.values())
    return {file for files in by_size for file in files[1:]}
