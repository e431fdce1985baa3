"""A folder is extended in the precision in which it was begun, or else in the nearest."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from oscc_tl.embeddings.store import HALF_PRECISIONS
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.runs.arrays import read_arrays, write_arrays

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder


def _begun_in(recipe: Path) -> str | None:
    try:
        source = dict(json.loads(json.loads(recipe.read_bytes())["encoder_source"]))
    except (OSError, ValueError, KeyError, TypeError):
        # A new folder. A damaged recipe is named when it is compared.
        return None
    return str(source.get("precision", "float32"))


def precision_for(recipe: Path, asked: str, out: Path) -> str:
    begun = _begun_in(recipe) or asked
    if asked not in ("auto", begun):
        raise UserError(
            f"The vectors in {out} were made in {begun}, not {asked}. Choose another --out, or "
            "pass --overwrite."
        )
    return begun


def settle_precision(encoder: "Encoder", recipe: Path, out: Path) -> None:
    """float32 stands in for 16 bits that this machine lacks. The folder stays one set."""
    begun = _begun_in(recipe)
    if encoder.precision == "float32" and begun in HALF_PRECISIONS:
        announce(notice("folder_precision", folder=out, begun=begun))
        encoder.source["precision"] = begun
    else:
        # Another process may have begun the folder since the encoder was opened.
        precision_for(recipe, encoder.precision, out)


def settle_ranges(encoder: "Encoder", file: Path, begun: bool) -> None:
    """int8's are the folder's, or else a run's, or else new."""
    if begun:
        encoder.ranges = read_arrays(file, "Restore it, or pass --overwrite.")
        return
    if not encoder.ranges:
        encoder.measure_ranges()
    write_arrays(file, encoder.ranges)
