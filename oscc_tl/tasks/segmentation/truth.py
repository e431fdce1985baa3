"""The outlines that a user gave for one picture, as the class of each cell of a grid."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from oscc_tl.images.grid import Grid
from oscc_tl.images.labelling import UNKNOWN
from oscc_tl.images.labelling.annotations import ANNOTATION_SUFFIXES
from oscc_tl.images.labelling.masks import Mask
from oscc_tl.images.labelling.regions import Outlines
from oscc_tl.images.scenes import Scene

# A row's columns: the file of its outlines, its digest and, as JSON, the class of each name in it.
FILE, DIGEST, NAMES = "outlines", "outlines_digest", "outline_classes"
# The class of a cell that is neither learned from nor scored.
UNUSED = 255


def read_outlines(path: Path) -> Mask | Outlines:
    drawn = path.name.lower().endswith(ANNOTATION_SUFFIXES)
    return Outlines(path, image_has_label=False) if drawn else Mask(path)


def classes_in(names: str) -> set[str]:
    """Those that are outlined in a row, from its cell of `NAMES`."""
    return set(json.loads(names).values()) - {""}


def true_classes(
    row: Mapping[str, str], scene: Scene, grid: Grid, classes: Sequence[str], outside: str
) -> np.ndarray:
    """Each cell's place in `classes`. What two classes claim, or one that was dropped, is unused.

    Glass gets the class `outside` too, since only the tiles tell where the tissue is.
    """
    cells, names = read_outlines(Path(row[FILE])).on_grid(scene, grid), json.loads(row[NAMES])
    found = np.full(grid.shape, classes.index(outside) if outside else UNUSED, np.uint8)
    claimed, unknown = np.zeros(grid.shape, bool), cells.pop(UNKNOWN)
    # What was dropped lies below, as a box around the regions does.
    for name, own in sorted(cells.items(), key=lambda pair: bool(names.get(pair[0]))):
        number = classes.index(names[name]) if names.get(name) else UNUSED
        unknown |= own & claimed & (found != number)
        found[own] = number
        claimed |= own & (number != UNUSED)
    found[unknown] = UNUSED
    return found
