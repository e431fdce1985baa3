"""Puts complete new output in the old one's place: all of it or, after any failure, none."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from oscc_tl.outputs.place import Place, files_under
from oscc_tl.storage.files import remove, write_json


def stage_of(place: Place) -> Path:
    """Where new output grows. It has the folder's own name, which a report shows."""
    return next(place.hidden(".new").glob("*/"), place.hidden(".new") / _name_of(place.folder))


def _name_of(folder: Path) -> str:
    return folder.resolve().name or "root"


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    names = list(names)
    for folder in {(target / name).parent for name in names}:
        folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (source / name).replace(target / name)
    emptied = {parent for name in names for parent in PurePosixPath(name).parents[:-1]}
    for parent in sorted(emptied, reverse=True):
        with suppress(OSError):
            (source / parent).rmdir()


def _deepest_first(names: Iterable[str]) -> list[str]:
    """A manifest arrives after its tiles and leaves before them, so it never names strangers."""
    return sorted(names, key=lambda name: -name.count("/"))


def swap(place: Place, old: Iterable[str]) -> None:
    stage, aside = stage_of(place), place.hidden(".old")
    new = files_under(stage, stage)
    write_json(aside / "arriving.json", new)
    _move(reversed(_deepest_first(old)), place.folder, aside / "files")
    _move(_deepest_first(new), stage, place.folder)
    # From here on the swap stands.
    (aside / "arriving.json").unlink()


def settle(place: Place) -> None:
    """Take back a swap that was cut short, or drop the old files of one that was not."""
    stage, aside = stage_of(place), place.hidden(".old")
    if (aside / "arriving.json").exists():
        new = json.loads((aside / "arriving.json").read_bytes())
        arrived = [n for n in new if (place.folder / n).exists() and not (stage / n).exists()]
        _move(arrived, place.folder, stage)
        _move(files_under(aside / "files", aside / "files"), aside / "files", place.folder)
        (aside / "arriving.json").unlink()
    remove(aside)
