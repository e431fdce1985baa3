"""Finding each image's annotations and mask by its name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from oscc_tl.images.labelling.annotations import ANNOTATION_SUFFIXES, holds_annotations
from oscc_tl.images.reading import find_images
from oscc_tl.images.walk import walk
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.storage.names import tidy

_SUFFIX = re.compile(r"\.(geo)?json\.(gz|zip)$|(\.ome)?\.[^.]+$")
_ROLE = re.compile(r"[_-](mask|labels?|annotations?)$")
# QuPath calls a picture that it read with Bio-Formats "a.ome.tif - Image0".
_SERIES = re.compile(r"(\.[a-z]\w{1,5}) - .*$")


def annotations_of(images: Sequence[Path], folder: Path | None) -> list[Path | None]:
    """Without a folder, those that lie beside their images are used unasked."""
    if folder:
        return _one_each(images, _annotation_files(walk(_checked(folder))), folder)
    parents = filter(Path.is_dir, {image.parent for image in images})
    beside = {
        parent: _by_name(filter(holds_annotations, _annotation_files(parent.glob("[!.]*"))))
        for parent in parents
    }
    matched: list[Path | None] = []
    for image in images:
        found = _candidates(image, beside.get(image.parent, {}))
        if len(found) > 1:
            raise UserError(f"{image} has several annotations: {some_of(found)}. Keep one.")
        matched.append(found[0] if found else None)
    bare = [image.name for image, file in zip(images, matched, strict=True) if not file]
    if bare and any(matched):
        announce(notice("no_annotations", names=some_of(bare)))
    return matched


def masks_of(images: Sequence[Path], folder: Path | None) -> list[Path | None]:
    if not folder:
        return [None] * len(images)
    return _one_each(images, find_images(_checked(folder)), folder)


def _checked(folder: Path) -> Path:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds the regions.")
    return folder


def _annotation_files(files: Iterable[Path]) -> list[Path]:
    return [f for f in files if f.name.lower().endswith(ANNOTATION_SUFFIXES) and f.is_file()]


def _by_name(files: Iterable[Path]) -> dict[str, list[Path]]:
    by_name = defaultdict(list)
    for file in sorted(files):
        full = tidy(file.name).casefold()
        stems = {_SUFFIX.sub("", full)}
        stems |= {_ROLE.sub("", stem).removesuffix(".ome") for stem in stems}
        for name in stems | {_SERIES.sub(r"\1", stem) for stem in stems}:
            by_name[name].append(file)
    return by_name


def _stem(image: Path) -> str:
    return re.sub(r"\.ome$", "", tidy(image.stem).casefold())


def _candidates(image: Path, by_name: dict[str, list[Path]]) -> list[Path]:
    """The image's full name beats its stem, and GeoJSON the XML that it may have come from."""
    found = by_name.get(tidy(image.name).casefold()) or by_name.get(_stem(image), [])
    return [file for file in found if file.suffix.lower() != ".xml"] or found


def _one_each(images: Sequence[Path], files: Iterable[Path], folder: Path) -> list[Path | None]:
    by_name, uses = _by_name(files), Counter(map(_stem, images))
    matched: list[Path | None] = []
    for image in images:
        found = _candidates(image, by_name)
        if len(found) > 1 or uses[_stem(image)] > 1:
            found = [file for file in found if file.parent.name == image.parent.name]
        sections = sorted({file.name for file in _candidates(image, by_name) if " - " in file.name})
        if len(sections) > 1:
            raise UserError(
                f"{image} has regions for several sections ({some_of(sections, 3)}), and only one "
                "can be read. Export each section as a slide of its own, with its regions."
            )
        if len(found) != 1:
            raise UserError(
                f"{folder} needs exactly one file named {image.stem} for {image}. Where images "
                "share a name, put their regions in subfolders named like the images' own."
            )
        matched.append(found[0])
    return matched
