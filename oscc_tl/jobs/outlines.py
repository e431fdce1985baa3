"""What becomes of a model's outlines: polygons, pictures, and their comparison with the given."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from oscc_tl.data.dataset import ImageSet
from oscc_tl.predictor.outlining import Outlined
from oscc_tl.report import outline_pictures
from oscc_tl.report.geojson import write_polygons
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.names import MISTAKES, OUTLINES
from oscc_tl.runs.outline_files import GEOJSON, given_beside, read_polygons
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.segmentation.metrics import agreement_columns, examples_of
from oscc_tl.tasks.segmentation.task import Segmentation
from oscc_tl.tasks.task import Task


def _write_drawn(path: Path, found: Outlined, classes: Sequence[str]) -> None:
    polygons = map(found.drawn.polygons, range(len(classes)))
    write_polygons(path, polygons, classes, found.tiles.microns_per_pixel)


def write_outlines(start: str, found: Outlined, classes: Sequence[str]) -> None:
    """The files of `predict`, whose names begin with `start`."""
    _write_drawn(polygons := Path(f"{start}.geojson"), found, classes)
    table = found.tiles.table().assign(path=found.case.source.path)
    write_table(Path(f"{start}.tiles.csv"), table)
    picture, drawn = Path(f"{start}.outlines.png"), read_polygons(polygons)
    with found.case.open() as scene:
        outline_pictures.write_outlined(picture, scene, drawn, classes, found.drawn.areas)


class Comparison:
    """Scores each picture as it is outlined, and writes both outlines into a run's folder."""

    def __init__(self, task: Task, folder: Path) -> None:
        self._task, self._folder = task, folder / OUTLINES
        # By path.
        self._overlaps: dict[str, np.ndarray] = {}
        self._files: dict[str, str] = {}

    def add(self, found: Outlined, row: Mapping[str, str]) -> None:
        task, grid, source = self._task, found.drawn.grid, found.case.source
        assert isinstance(task, Segmentation)
        with found.case.open() as scene:
            truth = task.true_classes(row, scene, grid)
        outside = task.classes.index(task.outside) if task.outside else None
        self._overlaps[source.path] = found.drawn.overlap(truth, outside) * found.unit
        self._files[source.path] = name = f"{source.name}.geojson"
        _write_drawn(self._folder / name, found, task.classes)
        # A slight blur takes the cells' steps out of the edges.
        cells = ((truth == n).astype("float32") for n in range(task.width) if n != outside)
        given = (grid.polygons(cv2.GaussianBlur(own, (0, 0), 0.6) - 0.5) for own in cells)
        microns = found.tiles.microns_per_pixel
        write_polygons(given_beside(self._folder / name), given, task.classes, microns)

    def with_overlaps(self, part: Predictions) -> Predictions:
        paths = part.rows["path"]
        overlaps = np.array([self._overlaps[path] for path in paths])
        rows = part.rows.assign(**agreement_columns(overlaps), **{GEOJSON: paths.map(self._files)})
        return replace(part, rows=rows.astype(object).fillna("").astype(str), overlaps=overlaps)


def save_examples(folder: Path, dataset: ImageSet, part: Predictions) -> None:
    """The pictures that a report shows, each with a layer of both outlines of the first class."""
    examples = part.take(np.array([*examples_of(part).values()], int))
    row_of = {path: row for row, path in enumerate(dataset.table["path"])}
    images, lines, sizes = [], [], []
    for path, name in examples.rows[["path", GEOJSON]].to_numpy():
        files = given_beside(folder / OUTLINES / name), folder / OUTLINES / name
        given, drawn = (read_polygons(file).get(part.task.classes[0], []) for file in files)
        with dataset.open(row_of[path]) as scene:
            images.append(scene.read(0, 0, *scene.size, outline_pictures.EXAMPLE_PX))
            lines.append(outline_pictures.both_outlines(scene.size, given, drawn))
            sizes.append(scene.size)
    arrays = {"paths": examples.column("path"), "images": images, "lines": lines, "sizes": sizes}
    write_arrays(folder / MISTAKES, {name: np.array(own) for name, own in arrays.items()})


def gather_outlines(top: Path, folds: Sequence[Path], dataset: ImageSet) -> None:
    """Each picture's, from the fold that tested it, once the folds' predictions are joined."""
    for fold in folds:
        for name in read_predictions(fold).of_split("test").column(GEOJSON):
            for file in (fold / OUTLINES / name, given_beside(fold / OUTLINES / name)):
                with atomic(top / OUTLINES / file.name) as partial:
                    shutil.copyfile(file, partial)
    save_examples(top, dataset, read_predictions(top))
