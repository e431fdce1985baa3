"""Pictures in a data folder that go with another and show no case: masks, and slides' previews."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from oscc_tl.data.bags import is_bag
from oscc_tl.images.reading import is_slide, read_image, size_of
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice

_OF_THE_GLASS = re.compile(r"(?i)(?<![a-z])(macro|label|overview|preview|thumb(nail)?)s?(?![a-z])")
_OF_A_MASK = re.compile(r"(?i)mask|label|annot|outline|(?<![a-z])(seg|gt|roi)")
_STARTS = re.compile(r"(?<=[^\W_])[\W_]")
_FLAT = (".jpg", ".jpeg", ".png", ".bmp")
_JUDGED_FILES = 5
_MOST_LEVELS = 12


def without_companions(files: list[Path], folder: Path) -> tuple[list[Path], list[Notice]]:
    """The other files, and a warning for each kind."""
    warnings = []
    for kind, find in (("masks", _masks), ("previews of the slides beside them", _previews)):
        if files and not is_bag(files[0]) and (found := find(files, folder)):
            named = some_of(sorted(file.relative_to(folder).as_posix() for file in found), 3)
            warnings.append(
                notice("companions_passed_over", count=len(found), kind=kind, names=named)
            )
            files = [file for file in files if file not in found]
    return files, warnings


def _stem(file: Path) -> str:
    return os.path.splitext(file.name)[0].removesuffix(".ome").casefold()  # noqa: PTH122 (faster)


def _starts(stem: str) -> list[str]:
    return [*(stem[: gap.start()] for gap in _STARTS.finditer(stem)), stem]


def _previews(files: Sequence[Path], folder: Path) -> set[Path]:
    """Flat pictures of the glass that bear a slide's name, or lie beside one under a preview's."""
    # To open every tile of a large set would be slow, so a series is known by its first and last.
    series = defaultdict(list)
    for file in files:
        series[file.parent, file.suffix.lower()].append(file)
    slides = {
        file
        for (_, suffix), own in series.items()
        if suffix not in _FLAT and any(map(is_slide, {*own[:3], own[-1]}))
        for file in filter(is_slide, own)
    }
    names, folders = set(map(_stem, slides)), {slide.parent for slide in slides}
    named = {(slide.parent, _stem(slide)): slide for slide in slides}

    def is_preview(file: Path) -> bool:
        starts = _starts(_stem(file))
        if _OF_THE_GLASS.search(str(file.relative_to(folder))):
            return file.parent in folders or not names.isdisjoint(starts)
        own = [named[file.parent, start] for start in starts if (file.parent, start) in named]
        return bool(own) and not _is_a_case(file, own[-1])

    return {file for file in files if slides and file not in slides and is_preview(file)}


def _is_a_case(file: Path, slide: Path) -> bool:
    """A preview is smaller than its slide, and mostly bare glass."""
    if size_of(file) == size_of(slide):
        return True
    with suppress(UserError):
        pixels = np.asarray(read_image(file).resize((64, 64)))
        return ((np.ptp(pixels, axis=2) < 20) & (pixels.min(axis=2) > 150)).mean() < 0.5
    return False


def _masks(files: Sequence[Path], folder: Path) -> set[Path]:
    """Series of pictures in a few flat colours, named as other pictures or as masks are."""
    stems, top = [_stem(file) for file in files], len(str(folder))
    uses, series = Counter(stems), defaultdict(list)
    for file, stem in zip(files, stems, strict=True):
        start, _, last = stem.replace("-", "_").rpartition("_")
        if uses[stem] > 1 or start in uses or _OF_A_MASK.search(str(file), top):
            role = last if last.isalpha() else "".join(filter(str.isalpha, stem[:4]))
            series[file.parent, role, file.suffix].append(file)
    flat = {key: levels for key, own in series.items() if (levels := _flat_colours(own))}
    # One class's masks may all be white.
    kinds = {
        (place.name, *rest) for (place, *rest), own in flat.items() if any(map(_is_drawn, own))
    }
    found = {file for key in flat if (key[0].name, *key[1:]) in kinds for file in series[key]}
    return found if len(found) < len(files) else set()


def _flat_colours(files: Sequence[Path]) -> list[np.ndarray]:
    """Of a few of the files, each channel's main levels. Nothing, unless all are flat."""
    found = []
    for file in files[:: -(-len(files) // _JUDGED_FILES)]:
        try:
            counts = np.reshape(read_image(file).histogram(), (3, 256))
        except UserError:  # Whoever reads it next names the fault.
            return []
        shares = counts / counts[0].sum()
        main = shares >= np.maximum(np.sort(shares)[:, [-_MOST_LEVELS]], 0.005)
        # JPEG blurs the edges of its flat colours.
        near = cv2.dilate(main.astype(np.uint8), np.ones((1, 41), np.uint8))
        if (shares * main).sum(axis=1).min() < 0.8 or (shares * near).sum(axis=1).min() < 0.96:
            return []
        found.append(main)
    return found


def _is_drawn(levels: np.ndarray) -> bool:
    """Black, or of two colours. Bare glass is as flat, but neither."""
    spans = [np.ptp(np.flatnonzero(channel)) for channel in levels]
    return bool(levels[:, :_MOST_LEVELS].any(axis=1).all() or max(spans) > 40)
