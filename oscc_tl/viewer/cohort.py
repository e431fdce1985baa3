"""The results that are being viewed, with their pictures and marks, as the page needs them."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.data.bags import read_bag
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.source import Source
from oscc_tl.messages.errors import UserError
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.viewer.cases import NAME, PAGE, cases_of
from oscc_tl.viewer.locating import are_missing, located
from oscc_tl.viewer.pictures import PIECE, Pictures
from oscc_tl.viewer.results import Results
from oscc_tl.viewer.review import LONGEST_NOTE, Review
from oscc_tl.viewer.worker import Reply

# As many as the page's colours and shapes can tell apart.
_MOST_COLOURS = 40
_EVENTS = {"0": ", censored", "1": ", event"}
_SUBGROUPS_FIRST = ("site", "hospital", "fold", "split")


class Cohort:
    def __init__(self, results: Results, root: Path | None) -> None:
        self.results, self.root, self.levels = results, root, cases_of(results)
        self.review = Review(results.review, self.levels)
        files = results.files
        # Where each file is now, and where its pixels are: a bag from `embed` names its source.
        self.paths = self._pixels = located(files["path"], root)
        if results.of_bags:
            self._pixels = located(files.get("source", files["path"].str[:0]), root)
        self.pictures = Pictures(self._pixels, results.source_of)
        self._truth = next(iter(results.answer.titles))
        self._files = self.levels["file"].columns(self.review.column("file"))

    def notices(self) -> list[str]:
        """Of files that are gone. A `root` under which none is found is refused."""
        kinds = {"images": self._pixels} | ({"bags": self.paths} if self.results.of_bags else {})
        named = {kind: paths[paths != ""] for kind, paths in kinds.items() if (paths != "").any()}
        gone = {kind: paths.iloc[0] for kind, paths in named.items() if are_missing(paths)}
        if self.root and gone.keys() == named.keys():
            kind, first = gone.popitem()
            raise UserError(
                f"--root {self.root} does not hold the {kind}, such as {first}. Give the folder "
                "that has taken the place of theirs."
            )
        return [
            f"The {kind} are no longer where they were, such as {first}. The tables still work. "
            "For the rest, start view again with --root and their new folder."
            for kind, first in gone.items()
        ]

    def bag(self, file: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Its vectors and, if it has them, their boxes. STAMP's are in microns."""
        bag = read_bag(self.paths.iloc[file])
        if bag.coords is None or not bag.tile_side:
            return bag.features, None
        corners = bag.positions.counted_from("scanned area") if bag.positions else bag.coords
        boxes = np.hstack([corners, np.full(corners.shape, bag.tile_side)])
        return bag.features, boxes.round().astype(int)

    def about(self) -> Reply:
        answer, files = self.results.answer, self.results.files
        classes = (
            answer if isinstance(answer, ClassificationCases) else ClassificationCases([], None)
        )
        splits = set(files.get("split", ()))
        main = [name for name in ("test", "val") if name in splits and len(splits) > 1]
        return {
            "name": self.results.source.resolve().name,
            "leading": next(iter(self.levels)),
            "levels": {level: self._about_level(level) for level in self.levels},
            # The cases behind the reported score.
            "where": {"split": main[0]} if main else {},
            "verdict": list(answer.titles),
            "titles": answer.titles | {"mark": "Mark"},
            "classes": classes.names,
            "positive": classes.positive,
            "labelled": bool((self._files[self._truth][:] != "").any()),
            "notices": self.notices(),
            "warnings": self.results.warnings,
            "page": PAGE,
            "piece": PIECE,
            "longest_note": LONGEST_NOTE,
        }

    def _about_level(self, level: str) -> Reply:
        columns = list(self.levels[level].columns(self.review.column(level)))[1:]
        nouns = self.results.nouns(level)
        usual = [name for name in _SUBGROUPS_FIRST if name in columns]
        by = usual[0] if usual and self.results.answer.truth_is_plain else "predicted"
        return {"nouns": nouns, "title": nouns[0].capitalize(), "columns": columns, "by": by}

    def _cell(self, column: str, file: int) -> str:
        return self._files[column][file : file + 1][0] if column in self._files else ""

    def card(self, file: int) -> Reply:
        """What a small picture of a file says, and the case that it leads to."""
        level = next(name for name, cases in self.levels.items() if cases.owners[file] >= 0)
        return {
            "file": file,
            "level": level,
            "case": int(self.levels[level].owners[file]),
            "name": self._cell(NAME, file),
            "label": self._cell(self._truth, file)
            + _EVENTS.get(self._cell("event", file), "") * (self._truth == "time"),
            "call": self._cell("predicted", file),
            "pixels": os.path.isfile(self._pixels.iloc[file]),  # noqa: PTH113
        }

    def file(self, file: int, beside: list[int]) -> Reply:
        found = self.card(file) | {"beside": [*map(self.card, beside)]}
        try:
            scene = self.pictures.scene(file)
        except UserError as error:
            return found | {"caution": str(error)}
        path, digest = self._pixels.iloc[file], self.results.files.iloc[file].get("digest")
        # A slide's digest takes long, and a bag's is not that of its picture.
        checked = digest and isinstance(scene, Photograph) and not self.results.of_bags
        if checked and Source(path, path).digest != digest:
            found["caution"] = f"{path} is not the picture that was scored: its content differs."
        microns = scene.microns_per_pixel or self.results.usual_scale
        return found | {"size": scene.size, "microns": microns}

    def colours(self, by: str) -> Reply:
        columns = self.levels["file"].columns(self.review.column("file"))
        if by not in columns:
            raise UserError(f"There is no column {by}.")
        names, places = columns[by].subgroups
        if len(names) > _MOST_COLOURS:
            sizes = np.bincount(places, minlength=len(names))[:-1]
            kept = np.sort(np.argsort(-sizes, kind="stable")[: _MOST_COLOURS - 2])
            renumbered = np.full(len(names), len(kept))
            renumbered[kept], renumbered[-1] = np.arange(len(kept)), len(kept) + 1
            names, places = [*(names[n] for n in kept), "(others)", ""], renumbered[places]
        return {"names": names, "places": places.tolist()}

    def marks(self) -> Reply:
        marks: list[dict[str, Any]] = []
        for level, cases in self.levels.items():
            columns, rows = cases.columns(self.review.column(level)), self.review.of(level)
            marked = rows.index.to_numpy()
            shown = {"name": columns[NAME][marked], "label": columns[self._truth][marked]}
            marks += rows.assign(case=rows.index, **shown).to_dict("records")
        return {"marks": marks, "path": str(self.review.path)}

    def write_manifest(self) -> Reply:
        manifest, flags = self.results.manifest()
        manifest = manifest.assign(path=self.paths)
        if self.results.of_bags and "source" in manifest:
            manifest["source"] = self._pixels
        path, counts = self.review.write_manifest(manifest)
        words = ["oscc-tl", "train", "--data", str(path.absolute()), *flags]
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return {"command": join([*words, "--out", "runs/revised"]), "counts": counts}
