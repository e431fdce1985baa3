"""Which drawn class covers which tile."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import shapely

from oscc_tl.images.grid import Grid
from oscc_tl.images.labelling import UNCLASSIFIED, UNKNOWN
from oscc_tl.images.labelling.annotations import CURE, Drawn, check_class_count, read_annotations
from oscc_tl.images.labelling.sections import section_for
from oscc_tl.images.positions import Origin, Positions
from oscc_tl.images.scenes import Scene
from oscc_tl.images.tiling import Box
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice

MAX_OVERLAPS = 1_000_000
# A hand that draws one region inside another may stray over the line.
_NESTED_SHARE = 0.9
_BOXES_AT_ONCE = 50_000
# QuPath's name for an area of interest that has no class.
_OF_INTEREST = "Region*"


class Outlines:
    """An image's annotations. Names serve as classes where nothing else could label a tile."""

    def __init__(self, path: Path, image_has_label: bool) -> None:
        self._path, self._found = path, read_annotations(path)
        regions = self._found.regions
        self._names = [
            "" if r.classification == _OF_INTEREST else r.classification for r in regions
        ]
        by_name = not image_has_label and not any(n and n[-1] != "*" for n in self._names)
        typed = [
            "" if name or region.erases else region.name
            for name, region in zip(self._names, regions, strict=True)
        ]
        if by_name:
            check_class_count(set(typed) - {""}, path)
            self._names = [name or own for name, own in zip(self._names, typed, strict=True)]
        self.classes = {name for name in self._names if name and not name.endswith("*")}
        self._keeps_unclassified = image_has_label or not self.classes
        unused = [] if by_name else sorted(set(typed) - {""})
        self.warnings: list[Notice] = []
        if unused:
            code = "named_regions_take_label" if image_has_label else "named_regions_not_cut"
            self.warnings.append(notice(code, path=path, names=some_of(unused)))
        if elsewhere := self._found.on_other_planes:
            unread = notice("regions_on_other_planes", count=elsewhere, path=path)
            if not regions:
                raise UserError(str(unread))
            self.warnings.append(unread)

    def covering(
        self, scene: Scene, boxes: Sequence[Box], least: float, new_names: Mapping[str, str]
    ) -> list[set[str]]:
        """For each box, the classes that cover at least that share of it.

        The class "" stands for the image's own label. A class whose new name is empty is dropped.
        """
        areas = self._areas(scene, new_names)
        found: list[set[str]] = [set() for _ in boxes]
        for start in range(0, len(boxes), _BOXES_AT_ONCE):
            x, y, width, height = np.array(boxes[start : start + _BOXES_AT_ONCE]).T
            tree = shapely.STRtree(shapely.box(x, y, x + width, y + height))
            for name, parts in areas.items():
                part, box = tree.query(parts, predicate="intersects")
                covered = (width * height)[box].astype(float)
                on_edge = ~shapely.covers(parts[part], tree.geometries[box])
                clipped = shapely.intersection(parts[part[on_edge]], tree.geometries[box[on_edge]])
                covered[on_edge] = shapely.area(clipped)
                shares = np.bincount(box, covered, len(x)) / (width * height)
                for index in np.flatnonzero(shares >= least * (1 - 1e-9)):
                    found[start + index].add(name)
        return found

    def on_grid(self, scene: Scene, grid: Grid) -> dict[str, np.ndarray]:
        """The cells of each class, and those of which nothing is known: what is to be ignored,
        what lies beyond the areas of interest, and the sections that were not drawn on.
        """
        regions, cells = self._found.regions, {UNKNOWN: np.zeros(grid.shape, bool)}
        if not (regions or self._found.passed_over):
            return cells
        shapes, (xs, ys) = self._shapes_inside(scene), grid.centres
        holes, cores = self._holes(shapes), {id(core) for core, _ in self._found.cores}
        for index, (region, name) in enumerate(zip(regions, self._names, strict=True)):
            if region.classification == _OF_INTEREST and not name:
                name, shape = _OF_INTEREST, shapes[index]
            elif region.erases or (id(region) in cores and not name):
                continue
            elif name.endswith("*"):
                name, shape = UNKNOWN, shapes[index]
            else:
                name, shape = name or UNCLASSIFIED, _without(shapes[index], shapes[holes[index]])
            _paint(cells.setdefault(name, np.zeros(grid.shape, bool)), shape, xs, ys)
        if _OF_INTEREST in cells:
            cells[UNKNOWN] |= ~cells.pop(_OF_INTEREST)
        for _, top, (width, height) in scene.sections:
            if not shapely.intersects(shapes, shapely.box(0, top + 1, width, top + height)).any():
                cells[UNKNOWN][(ys >= top) & (ys < top + height)] = True
        return cells

    @property
    def cores(self) -> list[dict[str, str]]:
        """The details of each core of a microarray."""
        return [details for _, details in self._found.cores]

    def cores_under(self, scene: Scene, boxes: Sequence[Box]) -> np.ndarray:
        """For each box, the position in `cores` of the one that its centre lies in, or -1."""
        shapes = self._shapes([core for core, _ in self._found.cores], scene)
        x, y, width, height = np.reshape(boxes, (-1, 4)).T
        centres = shapely.points(x + width / 2, y + height / 2)
        box, core = shapely.STRtree(shapes).query(centres, "intersects")
        found = np.full(len(centres), -1)
        found[box] = core
        return found

    def _shapes(self, regions: Sequence[Drawn], scene: Scene) -> np.ndarray:
        shapes = np.array([_polygon(r, self._found.origin, scene) for r in regions], object)
        if not (scene.sections and len(shapes)):
            return shapes
        # A hand may stray over the edge.
        right, bottom = 0.98 * shapely.total_bounds(shapes)[2:]
        top = section_for(self._path, scene, lambda w, h: right <= w and bottom <= h).top
        return shapely.transform(shapes, lambda points: points + np.array([0, top]))

    def _shapes_inside(self, scene: Scene) -> np.ndarray:
        """Of all the regions, of which one at least must lie in the scene."""
        shapes = self._shapes(self._found.regions, scene)
        if not shapely.intersects(shapes, shapely.box(0, 0, *scene.size)).any():
            others = self._found.passed_over
            cause = f"Its {others:,} tiles and detections are not annotations. " if others else ""
            raise UserError(
                f"{self._path} marks no area inside its image of {scene.size[0]} × "
                f"{scene.size[1]} pixels. {cause}Check that it belongs to that image. {CURE}"
            )
        return shapes

    def _areas(self, scene: Scene, new_names: Mapping[str, str]) -> dict[str, np.ndarray]:
        """Each class's polygons, which do not overlap each other."""
        regions, shapes = self._found.regions, self._shapes_inside(scene)
        holes = self._holes(shapes)
        by_class = defaultdict(list)
        for index, (region, name) in enumerate(zip(regions, self._names, strict=True)):
            new = new_names[name] if name in self.classes else ""
            if not region.erases and (new or (not name and self._keeps_unclassified)):
                by_class[new].append(_without(shapes[index], shapes[holes[index]]))
        areas = {name: shapely.get_parts(shapely.union_all(own)) for name, own in by_class.items()}
        for parts in areas.values():
            shapely.prepare(parts)
        return areas

    def _holes(self, shapes: np.ndarray) -> dict[int, list[int]]:
        """What is taken from each region: another class inside it, and what is to be ignored."""
        regions, names = self._found.regions, np.array(self._names)
        sizes, tree, holes = shapely.area(shapes), shapely.STRtree(shapes), defaultdict(list)
        shapely.prepare(shapes)
        overlaps = 0
        for inner, (region, name) in enumerate(zip(regions, self._names, strict=True)):
            if not (name or region.erases):
                continue
            around = tree.query(shapes[inner])
            if (overlaps := overlaps + len(around)) > MAX_OVERLAPS:
                raise UserError(
                    f"The regions of {self._path} overlap in over {MAX_OVERLAPS:,} pairs, the "
                    "limit. Merge those of one class."
                )
            if region.erases:
                around = [outer for outer in around if regions[outer].layer == region.layer]
            elif not name.endswith("*"):  # QuPath ignores classes such as Ignore*.
                around = around[(names[around] != name) & (sizes[around] > sizes[inner])]
                nested = shapely.covers(shapes[around], shapes[inner])
                shared = shapely.intersection(shapes[around[~nested]], shapes[inner])
                nested[~nested] = shapely.area(shared) >= _NESTED_SHARE * sizes[inner]
                around = around[nested]
            for outer in around:
                holes[outer].append(inner)
        return holes


def _paint(cells: np.ndarray, shape: shapely.Geometry, xs: np.ndarray, ys: np.ndarray) -> None:
    left, top, right, bottom = np.nan_to_num(shape.bounds)
    columns, rows = slice(*xs.searchsorted([left, right])), slice(*ys.searchsorted([top, bottom]))
    shapely.prepare(shape)
    cells[rows, columns] |= shapely.intersects_xy(shape, xs[columns], ys[rows, None])


def _without(shape: shapely.Geometry, holes: np.ndarray) -> shapely.Geometry:
    if not len(holes):
        return shape
    # Joining is slow, and holes within the largest add nothing.
    largest = holes[shapely.area(holes).argmax()]
    others = holes[~shapely.covers(largest, holes)]
    return shapely.difference(shape, shapely.union_all([largest, *others]))


def _polygon(region: Drawn, origin: Origin, scene: Scene) -> shapely.Geometry:
    """A freehand outline often crosses itself, and is mended."""

    def area_of(ring: np.ndarray) -> shapely.Geometry:
        if len(ring) < 3:
            return shapely.Polygon()
        ring = Positions(ring, origin, scene.origin).counted_from("scanned area")
        # Twice, since lines that are left over sit in a collection beside a MultiPolygon.
        mended = shapely.make_valid(shapely.Polygon(ring))
        parts = shapely.get_parts(shapely.get_parts(mended))
        return shapely.multipolygons(parts[shapely.area(parts) > 0]) or shapely.Polygon()

    outline, *holes = map(area_of, region.rings)
    return shapely.difference(outline, shapely.union_all(holes)) if holes else outline
