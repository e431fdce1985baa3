"""The results that are being viewed, with their pictures and marks, as the page needs them."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.data.bags import read_bag, summarise_bags
from oscc_tl.images.reading import is_slide
from oscc_tl.images.scenes import Photograph
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.words import capital
from oscc_tl.report.cases.base import Columns
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.headings import CAUTION, NAME, UNFAMILIAR_CAUTION
from oscc_tl.report.cases.results import Results
from oscc_tl.viewer.cases import PAGE, SEVERAL_LABELS, UNFAMILIAR, Query, cells_of
from oscc_tl.viewer.levels import levels_of
from oscc_tl.viewer.locating import located, missing_among
from oscc_tl.viewer.pictures import PIECE, Pictures
from oscc_tl.viewer.review import Marks, Review
from oscc_tl.viewer.worker import Reply

# As many as the page's colours and shapes can tell apart.
_MOST_COLOURS = 40
_SUBGROUPS_FIRST = ("site", "hospital", "fold", "split")
_CAUTIONS = {
    UNFAMILIAR: UNFAMILIAR_CAUTION,
    SEVERAL_LABELS: "This {group}'s {files} have several labels, so each is judged on its own.",
}


class Cohort:
    def __init__(self, results: Results, root: Path | None) -> None:
        self.results, self.root, self.levels = results, root, levels_of(results)
        self.review = Review(results.review, self.levels, results.answer)
        files = results.files
        # Where each file is now, and where its pixels are: a bag from `embed` names its source.
        self.paths = self.pixels = located(files["path"], root)
        if results.of_bags:
            self.pixels = located(files.get("source", files["path"].str[:0]), root)
        self.pictures = Pictures(self.pixels, results.source_of)

    @cached_property
    def notices(self) -> list[str]:
        """Of files that are gone. A `root` under which none is found is refused."""
        kinds = {self.results.nouns("file")[1]: self.pixels}
        kinds |= {"files of vectors": self.paths} if self.results.of_bags else {}
        counts = {kind: count for kind, paths in kinds.items() if (count := (paths != "").sum())}
        gone = {kind: paths for kind in counts if (paths := missing_among(kinds[kind]))}
        if self.root and all(len(gone.get(kind, ())) == counts[kind] for kind in counts):
            kind, paths = gone.popitem()
            raise UserError(
                f"--root {self.root} does not hold the {kind}, such as {paths[0]}. Give the "
                "folder that has taken the place of theirs."
            )
        return self.results.notices + [
            f"Missing: {len(paths):,} of the {counts[kind]:,} {kind}, such as {paths[0]}. The "
            "tables still work. If they have moved, start view again with --root and their folder."
            for kind, paths in gone.items()
        ]

    def bag(self, file: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Its vectors and, if it has them, their boxes. STAMP's are in microns."""
        bag = read_bag(self.paths.iloc[file])
        if bag.coords is None or not bag.tile_side:
            return bag.features, None
        corners = bag.positions.counted_from("scanned area") if bag.positions else bag.coords
        boxes = np.hstack([corners, np.full(corners.shape, bag.tile_side)])
        return bag.features, boxes.round().astype(int)

    def modified(self, file: int) -> float | None:
        path = Path(self.paths.iloc[file])
        return path.stat().st_mtime if path.is_file() else None

    def replaced(self, file: int) -> str:
        """A warning, if the file is no longer the one that was scored."""
        results, path = self.results, self.paths.iloc[file]
        scored = results.files.iloc[file].get("digest")
        # A slide's digest is of its colours as the run read them.
        if not (scored and Path(path).is_file()) or (is_slide(path) and not results.record):
            return ""
        if results.of_bags:
            digests = [bag.digest for bag in summarise_bags([path])[0].values()]
        else:
            digests = [results.source_of(file, path).digest]
        if digests == [scored]:
            return ""
        return (
            f"{path} is not the {results.nouns('file')[0]} that was scored: its content differs. "
            "The answer here is the old file's, so no map is drawn."
        )

    def about(self) -> Reply:
        answer, files = self.results.answer, self.results.files
        classes = (
            answer if isinstance(answer, ClassificationCases) else ClassificationCases([], None)
        )
        splits = set(files.get("split", ()))
        main = [name for name in ("test", "val") if name in splits and len(splits) > 1]
        nouns = {"group": self.results.nouns("group")[0], "files": self.results.nouns("file")[1]}
        return {
            "name": self.results.source.resolve().name,
            "leading": next(iter(self.levels)),
            "levels": {level: self._about_level(level) for level in self.levels},
            # The cases behind the reported score.
            "where": {"split": main[0]} if main else {},
            "truth": answer.truth,
            "choices": {name: list(words.items()) for name, words in answer.choices.items()},
            "verdict": list(answer.titles),
            "titles": {
                n: title for cases in self.levels.values() for n, title in cases.titles.items()
            },
            "classes": classes.names,
            "positive": classes.positive,
            "ordered": classes.ordered,
            "labelled": answer.is_labelled(self.levels["file"].columns()),
            "cautions": {word: text.format(**nouns) for word, text in _CAUTIONS.items()},
            "notices": self.notices,
            "warnings": self.results.warnings,
            "page": PAGE,
            "piece": PIECE,
        }

    def _about_level(self, level: str) -> Reply:
        columns, nouns = list(self.levels[level].columns())[1:], self.results.nouns(level)
        usual = [name for name in _SUBGROUPS_FIRST if name in columns]
        by = usual[0] if usual and self.results.answer.truth_is_plain else "predicted"
        return {"nouns": nouns, "title": capital(nouns[0]), "columns": columns, "by": by}

    def page(self, level: str, query: Query) -> Reply:
        marks = self.review.read()
        return self.levels[level].page(query, marks.column(level)) | {"unread": marks.problem}

    def case(self, level: str, case: int, query: Query) -> Reply:
        """With its mark, and those on its patient or its files."""
        marks = self.review.read()
        found = self.levels[level].one(case, query, marks.column(level))
        others = [
            mark
            for other in self.levels.keys() - {level}
            for mark in self._listed(marks, other, self.levels[other].owners[found["files"]])
        ]
        mark = self.review.mark_of(marks, level, case)
        return found | {"mark": mark, "others": others, "unread": marks.problem}

    def _truth(self, cells: dict[str, str]) -> str:
        answer = self.results.answer
        words = (answer.choices.get(n, {}).get(cells[n], cells[n]) for n in answer.truth)
        return ", ".join(filter(None, words))

    def _card(self, columns: Columns, file: int) -> Reply:
        cells, level = dict(cells_of(columns, file)), next(iter(self.levels))
        return {
            "file": file,
            "level": level,
            "case": int(self.levels[level].owners[file]),
            "name": cells[NAME],
            "group": cells.get("group", ""),
            "label": self._truth(cells),
            "call": cells["predicted"],
            "caution": cells.get(CAUTION, ""),
            "pixels": os.path.isfile(self.pixels.iloc[file]),  # noqa: PTH113
        }

    def cards(self, files: Iterable[int], threshold: float | None = None) -> list[Reply]:
        """What the small pictures of files say, and the cases that they lead to."""
        columns = self.levels["file"].columns(threshold=threshold)
        return [self._card(columns, file) for file in files]

    def file(self, file: int, beside: list[int], threshold: float | None) -> Reply:
        columns, groups = self.levels["file"].columns(threshold=threshold), self.levels.get("group")
        found: Reply = {
            "file": file,
            "group": groups and int(groups.owners[file]),
            "cells": cells_of(columns, file),
            "beside": [self._card(columns, other) for other in beside],
        }
        try:
            scene = self.pictures.scene(file)
        except UserError as error:
            return found | {"caution": str(error)}
        # The digest of a slide or a bag takes longer, and waits for its map.
        quick = isinstance(scene, Photograph) and not self.results.of_bags
        if quick and (caution := self.replaced(file)):
            found["caution"] = caution
        microns = scene.microns_per_pixel or self.results.usual_scale
        return found | {"size": scene.size, "microns": microns}

    def colours(self, by: str, threshold: float | None) -> Reply:
        columns = self.levels["file"].columns(self.review.read().column("file"), threshold)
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

    def _listed(self, marks: Marks, level: str, among: np.ndarray | None = None) -> list[Reply]:
        rows, columns = marks.by_level[level], self.levels[level].columns()
        rows = rows if among is None else rows[rows.index.isin(among)]
        listed: list[dict[str, Any]] = []
        for case, row in zip(rows.index, rows.to_dict("records"), strict=True):
            cells = dict(cells_of(columns, case))
            right = {name: row[f"right_{name}"] for name in self.results.answer.truth}
            shown = {"name": cells[NAME], "label": self._truth(cells), "right": self._truth(right)}
            listed.append(row | shown | {"case": case})
        return listed

    def marks(self) -> Reply:
        marks = self.review.read()
        listed = [mark for level in self.levels for mark in self._listed(marks, level)]
        return {"marks": listed, "path": str(self.review.path), "warning": marks.warning}
