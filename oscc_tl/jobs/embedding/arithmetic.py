"""All the vectors of a folder are made in one arithmetic: the one in which it was begun."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oscc_tl.images.source import Case
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from oscc_tl.features.encoder import Encoder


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


def settle_ranges(
    encoder: "Encoder", file: Path, begun: bool, cases: Iterable[Case], each: int
) -> None:
    """int8's are the folder's, or else a run's, or else those of `each` tiles of the `cases`."""
    if begun:
        encoder.ranges = read_arrays(file, "Restore it, or pass --overwrite.")
        return
    if not encoder.ranges:
        tiles = []
        for case in cases:
            # The pass will list it among the failures.
            with suppress(UserError):
                tiles += case.sample(each)
        if not tiles:
            raise UserError("No tissue was found to calibrate int8 on. Try without --precision.")
        encoder.ranges = encoder.measured_ranges(np.array(tiles))
    write_arrays(file, encoder.ranges)
