"""Masks: pictures whose values say where the regions, or the classes, lie."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import ImageOps
from tifffile import PHOTOMETRIC

from oscc_tl.images.grid import Grid
from oscc_tl.images.labelling import UNKNOWN
from oscc_tl.images.labelling.sections import section_for
from oscc_tl.images.positions import Origin, Positions
from oscc_tl.images.reading import (
    MAX_PIXELS,
    TIFF_STARTS,
    check_size,
    opened,
    read_file,
    size_of,
    start_of,
)
from oscc_tl.images.samples import upright
from oscc_tl.images.scenes import Scene
from oscc_tl.images.tiffs import Tiff
from oscc_tl.images.tiling import Box
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import MAX_CLASSES

_MAX_SIDE = 8192
_PIECE = 2048
# A colour is held as this plus its red, green and blue bytes.
_COLOUR = 2**31
_WHITE = _COLOUR + 0xFFFFFF
# In a mask that is smaller than this, a single pixel may be a whole region.
_LEAST_SIDE_WITH_EDGES = 64


class Mask:
    """0 is outside. A mask may be smaller than its image, but has the same shape."""

    def __init__(self, path: Path) -> None:
        self._path = path
        read = _read_tiff if start_of(path).startswith(TIFF_STARTS) else _read_picture
        self._values, is_lossy = read(path)
        # As stored, since a large mask's values are thinned out; but turned as they are.
        long, short = sorted(size_of(path), reverse=True)
        self._size = (long, short) if self._values.shape[1] >= len(self._values) else (short, long)
        if is_lossy:  # JPEG leaves ripples, so it can hold only inside and outside.
            self._values = (self._values > self._values.max() // 2).astype(np.uint8)

    def classes(self) -> set[str]:
        """Its values or colours, as names."""
        values = _meant_values(self._values)
        if len(values) > MAX_CLASSES:
            raise UserError(
                f"The mask {self._path} has {len(values):,} values; the limit for classes "
                f"is {MAX_CLASSES:,}. If they only number the regions, pass --binary-masks."
            )
        return set(map(_name_of, values))

    def covering(
        self, scene: Scene, boxes: Sequence[Box], least: float, new_names: Mapping[str, str] | None
    ) -> list[set[str]]:
        """For each box, the classes that cover at least that share of it.

        Without `new_names`, all values are the one class "".
        """
        rows, columns = self._values.shape
        start, (width, height) = self._placed(scene)
        corners = (np.reshape(boxes, (-1, 4))[:, :2] + start).tolist()
        meant = _meant_values(self._values) if new_names else []
        new = {value: (new_names or {})[_name_of(value)] for value in meant}

        def classes_in(corner: list[int], box: Box) -> set[str]:
            (x, y), (across, down) = corner, box[2:]
            window = self._values[_span(y, down, rows / height), _span(x, across, columns / width)]
            if y < 0 or not window.size or np.count_nonzero(window) < least * window.size:
                return set()
            if new_names is None:
                return {""}
            cells: Counter[str | None] = Counter()
            for value, count in zip(*np.unique(window, return_counts=True), strict=True):
                cells[new.get(value)] += count
            return {name for name, count in cells.items() if name and count >= least * window.size}

        return list(map(classes_in, corners, boxes))

    def on_grid(self, scene: Scene, grid: Grid) -> dict[str, np.ndarray]:
        """The cells of each of its `classes`, and those of which nothing is known."""
        (start, size), (xs, ys) = self._placed(scene), grid.centres
        xs, ys = xs + start[0], ys + start[1]
        values = Grid(size, self._values.shape).at(self._values, xs, ys)
        meant = _meant_values(self._values)
        if self._values.any() and not meant:
            raise UserError(
                f"The mask {self._path} has only thin lines or specks. Fill its outlines in."
            )
        beyond = ((ys < 0) | (ys >= size[1]))[:, None] | (xs >= size[0])
        unknown = beyond | ~np.isin(values, [0, *meant])
        return {_name_of(value): values == value for value in meant} | {UNKNOWN: unknown}

    def _placed(self, scene: Scene) -> tuple[np.ndarray, tuple[int, int]]:
        """Where the scene's corner lies in what the mask shows, and that one's full size."""
        if scene.sections and not self._has_shape(*scene.size):
            _, top, size = section_for(self._path, scene, self._has_shape)
            return np.array([0, -top]), size
        origin, size = self._frame(scene)
        corner = Positions(np.zeros((1, 2), int), "scanned area", scene.origin)
        return corner.counted_from(origin)[0], size

    def _has_shape(self, width: int, height: int) -> bool:
        return math.isclose(self._size[0] / self._size[1], width / height, rel_tol=0.03)

    def _frame(self, scene: Scene) -> tuple[Origin, tuple[int, int]]:
        """Whether the mask is of the scanned area or of the whole file, and that one's size."""
        (columns, rows), whole = self._size, scene.file_size or scene.size

        def fit(width: int, height: int) -> tuple[bool, ...]:
            """From the weakest evidence to the strongest: the shape, the proportions, the size."""

            def gives(shrink: float) -> bool:
                return max(abs(width / shrink - columns), abs(height / shrink - rows)) <= 1

            shrink = (width + height) / (columns + rows)
            shaped = self._has_shape(width, height)
            return shaped, gives(shrink), gives(max(1, round(shrink))), gives(1)

        of_scanned, of_file = fit(*scene.size), fit(*whole)
        sizes = " or ".join(dict.fromkeys(f"{w} × {h}" for w, h in (scene.size, whole)))
        if not (of_scanned[0] or of_file[0]):
            raise UserError(
                f"The mask {self._path} is {columns} × {rows}, another shape than its image, "
                f"which is {sizes}. Export the mask of the whole image."
            )
        if of_scanned == of_file and not np.allclose(scene.size, whole, rtol=0.005):
            raise UserError(
                f"The mask {self._path} fits both its slide's scanned area and the whole file "
                f"({sizes}). Export it at the full size of one."
            )
        return ("file", whole) if of_file > of_scanned else ("scanned area", scene.size)


def _span(start: int, length: int, cells_per_pixel: float) -> slice:
    first = int(start * cells_per_pixel)
    return slice(first, max(first + 1, round((start + length) * cells_per_pixel)))


def _name_of(value: int) -> str:
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def _meant_values(values: np.ndarray) -> list[int]:
    """Those that fill an area. Smoothing leaves others along the edges, which are no class."""
    if min(values.shape) >= _LEAST_SIDE_WITH_EDGES:
        step = -(-max(values.shape) // _PIECE)
        before, here, after = (slice(n, n - 2 or None, step) for n in range(3))
        centre = values[here, here]
        sides = ((before, here), (after, here), (here, before), (here, after))
        solid = np.logical_and.reduce([values[side] == centre for side in sides])
        found, counts = np.unique(centre, return_counts=True)
        solids = np.bincount(np.searchsorted(found, centre[solid]), minlength=len(found))
        values = found[4 * solids >= counts]
    return [value for value in np.unique(values).tolist() if value]


def _read_picture(path: Path) -> tuple[np.ndarray, bool]:
    with opened(read_file(path), path) as image:
        is_lossy = image.format in ("JPEG", "MPO")
        ImageOps.exif_transpose(image, in_place=True)
        step = -(-max(image.size) // _MAX_SIDE)
        if image.mode == "P":
            palette = np.reshape(image.getpalette() or [], (-1, 3))
            return _from_palette(np.asarray(image)[::step, ::step], palette), is_lossy
        if image.mode in ("1", "CMYK"):
            image = image.convert("L" if image.mode == "1" else "RGB")
        samples = np.atleast_3d(np.asarray(image))[::step, ::step]
    return _from_channels(samples, is_lossy), is_lossy


def _read_tiff(path: Path) -> tuple[np.ndarray, bool]:
    with Tiff(path) as tiff:
        if not tiff.page.is_tiled:
            check_size(tiff.sizes[0], path)
        # The finest level that is cheap, since coarser ones may have been averaged.
        level = min(sum(w * h > MAX_PIXELS for w, h in tiff.sizes), len(tiff.sizes) - 1)
        width, height = tiff.sizes[level]
        step = -(-max(width, height) // _MAX_SIDE)
        side = step * max(1, _PIECE // step)

        def piece(x: int, y: int) -> np.ndarray:
            box = x, y, min(x + side, width), min(y + side, height)
            return tiff.values(level, box)[::step, ::step].copy()

        bands = [
            np.hstack([piece(x, y) for x in range(0, width, side)]) for y in range(0, height, side)
        ]
        samples = upright(np.vstack(bands), tiff.orientation)
        if tiff.page.photometric == PHOTOMETRIC.PALETTE:
            palette = tiff.page.colormap.T
            return _from_palette(
                samples[..., 0], palette >> (8 if palette.max() > 255 else 0)
            ), False
        return _from_channels(samples, tiff.is_lossy), tiff.is_lossy


def _from_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Index 0 is outside, whatever its colour, unless black stands elsewhere for that."""
    used = [index for index in np.unique(indices) if index < len(palette)]
    black = [index for index in used if not palette[index].any()]
    if not black or black[0] == 0:
        return indices
    # QuPath's background is white, and one of its classes may be black.
    if palette[0].min() == 255 and np.ptp(palette[used], axis=1).any():
        return indices
    return _from_colours(np.resize(palette, (256, 3))[indices].astype(np.uint8))


def _from_channels(samples: np.ndarray, is_lossy: bool) -> np.ndarray:
    if samples.dtype.kind in "fi":
        samples = np.nan_to_num(samples).clip(0, None)
        # Fractions are probabilities.
        samples = samples >= samples.max() / 2 if (samples % 1).any() else samples
        samples = samples.astype(np.uint32)
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    channels = samples.shape[-1]
    colours = samples[..., : 3 if channels > 2 else 1]
    if channels % 2 == 0 and not (opaque := samples[..., -1] > 0).all():
        # What is transparent is outside, so black paint on it is inside.
        colours = colours * opaque[..., None]
        if not colours.any():
            return opaque.astype(np.uint8)
    if channels < 3 or is_lossy:
        return colours.max(-1)
    return _from_colours(colours)


def _from_colours(colours: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colours, -1, 0)
    # Some challenges number their classes in the red channel alone.
    numbered = red.max() < 32 and not (green.any() or blue.any())
    if numbered or ((red == green) & (green == blue)).all():
        return red
    shift = 8 if colours.max() > 255 else 0
    packed = np.zeros(red.shape, np.uint32)
    for channel in (red, green, blue):
        packed = packed << 8 | (channel >> shift).astype(np.uint8)
    has_black = not packed.all()
    packed |= np.uint32(_COLOUR)
    packed[packed == (_COLOUR if has_black else _WHITE)] = 0
    return packed
