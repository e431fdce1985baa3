"""The folder beyond which the app neither reads nor writes, and choosing files in it."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Literal

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.names import RECORD
from oscc_tl.viewer.worker import Reply

RUNS = "oscc-tl-runs"
# A folder is read no further, so that one of a million files opens as quickly as any.
MOST_READ = 20_000
MOST_SHOWN = 500

# The files that are shown beside the folders.
Wanted = Literal["folder", "sheet", "pictures", "model"]


class Home:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give one that holds your pictures.")
        self.folder = folder.resolve()

    @property
    def runs(self) -> Path:
        return self.inside(RUNS)

    def holds(self, path: str | Path) -> bool:
        """Wherever its links lead."""
        return Path(os.path.realpath(path)).is_relative_to(self.folder)

    def inside(self, typed: str | Path) -> Path:
        """Links keep their own names, which may carry the class or the patient."""
        # Windows copies a path with quotation marks.
        text = os.path.expanduser(str(typed).strip('"'))  # noqa: PTH111 - Path's may raise
        path = Path(os.path.normpath(self.folder / text))
        # By its name first, since Windows would connect to another computer to resolve it.
        if "\0" in text or not (path.is_relative_to(self.folder) and self.holds(path)):
            raise self._beyond(typed)
        return path

    def existing(self, typed: str) -> Path:
        if not ((path := self.inside(typed)).is_dir() or path.is_file()):
            raise UserError(f"There is no file or folder {path}. Choose it again.")
        return path

    def check(self, paths: Iterable[str | Path]) -> None:
        for path in paths:
            if path and not self.holds(path):
                raise self._beyond(path)

    def _beyond(self, path: str | Path) -> UserError:
        return UserError(
            f"{path} lies outside {self.folder}, or is a link that leads out of it. The app reads "
            "nothing there. Start it on a folder that holds all you need: oscc-tl app FOLDER."
        )

    def listing(self, typed: str, wanted: Wanted) -> Reply:
        """Of that folder, or of the one that holds that file."""
        from oscc_tl.data.labels import natural_order

        here = self.existing(typed)
        here = here if here.is_dir() else here.parent
        with os.scandir(here) as scan:
            read = list(islice(scan, MOST_READ))
        # Excel keeps ~$NAME beside a workbook that is open.
        entries = [entry for entry in read if not entry.name.startswith((".", "~$"))]
        entries = [entry for entry in entries if not entry.is_symlink() or self.holds(entry.path)]
        folders = {entry.name for entry in entries if os.path.isdir(entry)}  # noqa: PTH112
        files = [entry.name for entry in entries if entry.name not in folders]
        endings, pictures = _endings(wanted), _endings("pictures")
        names = natural_order(folders) + natural_order(
            name for name in files if name.lower().endswith(endings)
        )

        def entry(name: str) -> Reply:
            is_run = wanted == "model" and os.path.isfile(here / name / RECORD)  # noqa: PTH113
            return {"name": name, "path": str(here / name), "opens": name in folders and not is_run}

        return {
            "path": str(here),
            "above": None if here == self.folder else str(here.parent),
            "entries": [entry(name) for name in names[:MOST_SHOWN]],
            "pictures": sum(name.lower().endswith(pictures) for name in files),
            "partial": len(read) == MOST_READ or len(names) > MOST_SHOWN,
        }


def _endings(wanted: Wanted) -> tuple[str, ...]:
    from oscc_tl.data.bags.files import BAG_SUFFIXES
    from oscc_tl.data.tables.rows import SHEET_SUFFIXES
    from oscc_tl.images.reading import IMAGE_SUFFIXES
    from oscc_tl.images.scanners import SLIDE_SUFFIXES

    return {
        "folder": (),
        "sheet": (*SHEET_SUFFIXES, ".json"),
        "pictures": (*IMAGE_SUFFIXES, *SLIDE_SUFFIXES, *BAG_SUFFIXES),
        "model": (".keras",),
    }[wanted]
