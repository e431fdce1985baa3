"""All the vectors of a folder are made in one precision: the one in which it was begun."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.arrays import read_arrays, write_arrays

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder


def precision_for(recipe: Path, asked: str, out: Path) -> str:
    try:
        begun = str(json.loads(json.loads(recipe.read_bytes())["encoder_source"])["precision"])
    except (OSError, ValueError, KeyError, TypeError):
        # A new folder. A damaged recipe is named when it is compared.
        return asked
    if asked not in ("auto", begun):
        raise UserError(
            f"The vectors in {out} were made in {begun}, not {asked}. Choose another --out, or "
            "pass --overwrite."
        )
    return begun


def settle_ranges(encoder: "Encoder", file: Path, begun: bool) -> None:
    """int8's are the folder's, or else a run's, or else new."""
    if begun:
        encoder.ranges = read_arrays(file, "Restore it, or pass --overwrite.")
        return
    if not encoder.ranges:
        encoder.measure_ranges()
    write_arrays(file, encoder.ranges)
