"""The files under a data folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from oscc_tl.messages.errors import UserError

MAX_DEPTH = 32
_JUNK_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def walk(folder: str | Path) -> Iterator[Path]:
    """Every file, sorted, without hidden files and systems' leftovers."""

    def visit(here: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        real = here.resolve()
        if real in ancestors:  # A link that leads back up.
            return
        if len(ancestors) > MAX_DEPTH:
            raise UserError(
                f"{folder} has folders nested over {MAX_DEPTH} deep, the limit, in "
                f"{here.relative_to(folder).parts[0]}. Move the files up."
            )
        with os.scandir(here) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _JUNK_FOLDERS:
                continue
            if entry.is_dir():
                yield from visit(here / entry.name, ancestors | {real})
            else:
                yield here / entry.name

    return visit(Path(folder), frozenset())
