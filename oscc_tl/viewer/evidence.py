"""What lies behind an answer: the tiles' scores, their Grad-CAM, and like tiles of the training."""

import base64
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oscc_tl.images.tiling import Box
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.report.cases.base import layer
from oscc_tl.report.cases.reading import read_results
from oscc_tl.report.cases.segmentation import SegmentationCases
from oscc_tl.report.cases.stored import stored_vectors
from oscc_tl.runs.names import SPLIT
from oscc_tl.storage.tables import read_table
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.layout import laid_out
from oscc_tl.viewer.outlines import outlines_of
from oscc_tl.viewer.own_patient import same_patient
from oscc_tl.viewer.pictures import jpeg
from oscc_tl.viewer.worker import Reply, Tell

if TYPE_CHECKING:
    from oscc_tl.viewer.network import Network

SIMILAR = 8
# The search goes from the nearest file outwards, for so many files or tiles. Bags are only read.
_REACH_OF_PICTURES, _REACH_OF_BAGS = (32, 512), (256, 100_000)
_BOX = ["x", "y", "width", "height"]


def _uri(picture: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"


def _likeness(vectors: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The cosine, over as much of the vectors as both have."""
    width = min(vectors.shape[1], len(vector))
    vectors, vector = vectors[:, :width], vector[:width]
    return vectors @ vector / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(vector) + 1e-12)


class Evidence:
    """For one thread. Keras is loaded only when something needs it."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._results = cohort, cohort.results
        self._loaded: Network | None = None

    def _network(self, tell: Tell) -> "Network":
        if self._results.run is None:
            raise UserError(
                "The run that gave these answers was not found. To see what lies behind them, "
                "start view again with --run and its folder."
            )
        if self._loaded is None:
            tell("Loading the model…")
            from oscc_tl.process.backend import start_backend

            start_backend(None)
            from oscc_tl.viewer.network import Network

            self._loaded = Network(self._results.run)
        return self._loaded

    @cached_property
    def _training(self) -> Cohort:
        if self._results.are_the_runs_own:
            return self._cohort
        assert self._results.run
        if self._results.run.is_file():
            raise UserError("An export holds no training images, so no similar tiles are shown.")
        return Cohort(read_results(self._results.run), self._cohort.root)

    def _through(self, file: int) -> str:
        row, record = self._results.files.iloc[file], self._results.record
        if self._results.are_the_runs_own and record and record.kind == "cross-validation":
            return f"Seen through fold {row['fold']}, whose model never trained on this case."
        if self._results.are_the_runs_own and record and record.kind == "adaptation":
            return (
                "Seen through the adapted model. The case's own answer was held out from its fit."
            )
        if row.get("own_case") == "held out":
            return "One of the run's own cases, seen through a model that held it out."
        if row.get("split") == "train" or row.get("own_case") == "trained on":
            return "The model was fitted on this case, so what it says here flatters it."
        return ""

    def _table(self, file: int, tell: Tell) -> pd.DataFrame:
        """A row for each tile: its box, and its answers."""
        if (table := self._results.stored_tiles(file)) is not None:
            return table
        if not self._results.of_bags:
            self._cohort.pictures.scene(file)
        elif self._cohort.bag(file)[1] is None:
            raise UserError("Its vectors do not say where their tiles lay, so it has no map.")
        return self._network(tell).table(self._cohort, file, tell)

    def tiles(self, file: int, tell: Tell) -> Reply:
        table = self._table(file, tell)
        layers = self._results.answer.layers(table) if "predicted" in table else []
        if "attention" in table:
            shares = table["attention"].astype(float) * len(table)
            # Never under twice an even share, or a flat map would look like one lesion.
            layers.insert(
                0, layer("Attention, times an even share", shares, 0, max(2, shares.max()))
            )
        if "score" in table:
            layers.insert(0, layer("Tile score", table["score"], 0, 1))
        boxes = table[_BOX].astype(int).to_numpy().tolist()
        return {"boxes": boxes, "layers": layers, "through": self._through(file)}

    def map(self, file: int, tell: Tell) -> Reply:
        """Never of a new file under an old answer."""
        if caution := self._cohort.replaced(file):
            return {"caution": caution}
        if isinstance(self._results.answer, SegmentationCases):
            found = outlines_of(self._results.polygons_of(file), self._results.answer)
            return {"outlines": found, "through": self._through(file)}
        return self.tiles(file, tell)

    def grad_cam(self, file: int, box: Box, tell: Tell) -> Reply:
        network = self._network(tell)
        tell("Computing Grad-CAM…")
        heat = network.grad_cam(self._cohort, file, box)
        return {} if heat is None else {"picture": _uri(jpeg(heat))}

    def _candidates(
        self, folder: Path, file: int, vector: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """Other patients' files that the model in `folder` trained on, the most alike first.

        Also the patients whose files it trained on, and who are passed over as this one.
        """
        rows = read_table(folder / SPLIT)
        own = same_patient(self._results.files.iloc[file], rows, self._training is self._cohort)
        # The folds of a cross-validation have trained on all of its rows between them.
        trained = (rows["split"] == "train") | (rows["split"] == "test").all()
        likeness = pd.Series(np.random.default_rng(0).uniform(-3, -2, len(rows)))
        for home in (folder, *([folder.parent] if folder != self._results.run else [])):
            if (stored := stored_vectors(home)) is not None:
                paths = read_table(home / SPLIT)["path"].iloc[stored.index]
                known = pd.Series(_likeness(stored.to_numpy(), vector), paths)
                likeness = rows["path"].map(known).fillna(likeness)
                break
        nearest = rows["path"][
            likeness[trained & ~own].sort_values(ascending=False, kind="stable").index
        ]
        passed_over = sorted(set(rows["group"][trained & own]) - {""})
        return self._training.levels["file"].keys.get_indexer(nearest), passed_over

    def similar(self, file: int, tile: int, box: Box, tell: Tell) -> Reply:
        network = self._network(tell)
        tell("Looking for similar tiles…")
        vector = network.vector(self._cohort, file, tile, box)
        run, training = network.answering(self._cohort, file), self._training
        candidates, passed_over = self._candidates(run.folder, file, vector)
        best: list[tuple[float, int, int, np.ndarray | None]] = []
        most_files, most_tiles = _REACH_OF_BAGS if training.results.of_bags else _REACH_OF_PICTURES
        searched = compared = 0
        for other in candidates:
            if len(best) >= SIMILAR and (searched >= most_files or compared >= most_tiles):
                break
            searched += 1
            tell(f"Looking for similar tiles in training file {searched:,}…")
            with suppress(UserError):
                vectors, boxes = network.tiles(run, training, other, tell)
                likeness = _likeness(vectors, vector)
                tile, compared = int(likeness.argmax()), compared + len(vectors)
                best.append((float(likeness[tile]), int(other), tile, boxes))
                # A single tile's stored vector is its own, so the order was already exact.
                if len(best) == SIMILAR and network.orders_exactly:
                    searched = len(candidates)
                    break
        if not best:
            raise UserError("The training images were not found, so no similar tiles are shown.")
        cards = []
        for cosine, other, tile, boxes in sorted(best, key=lambda found: -found[0])[:SIMILAR]:
            card = training.cards([other])[0] | {"tile": tile, "likeness": cosine}
            card["outside"] = training is not self._cohort
            if card["pixels"] and boxes is not None:
                card["src"] = _uri(training.pictures.small(other, tuple(boxes[tile].tolist())))
            cards.append(card | {"pixels": "src" in card})
        notes = ["Likeness is the cosine between two tiles' vectors, and 1 at most."]
        if searched < len(candidates):
            files = training.results.nouns("file")[1]
            notes.append(f"The nearest {searched:,} of {len(candidates):,} {files} were searched.")
        if passed_over:
            notes.append(f"Left out, as perhaps the same patient: {some_of(passed_over, 3)}.")
        return {"similar": cards, "note": " ".join(notes)}

    def layout(self, tell: Tell) -> Reply:
        vectors = self._results.vectors()
        if vectors is None or len(vectors) < len(self._cohort.paths):
            vectors = self._mean_vectors(tell)
        tell(f"Laying out {len(vectors):,} vectors…")
        # Shuffled, or the last class would be drawn over the others.
        vectors = vectors.sample(frac=1, random_state=0)
        places = laid_out(vectors.to_numpy()).astype(float).round(4)
        return {"files": vectors.index.tolist(), "places": places.tolist()}

    def _mean_vectors(self, tell: Tell) -> pd.DataFrame:
        """Where none were stored, or each fold has its own, they are computed by one network."""
        means, count, failure = dict[int, np.ndarray](), len(self._cohort.paths), None
        network = None if self._results.of_bags else self._network(tell)

        def counting(_: str = "") -> None:
            tell(f"Computing vectors: {len(means):,} of {count:,} files. Stay on this page.")

        for file in range(count):
            counting()
            try:
                if network is None:
                    vectors = self._cohort.bag(file)[0]
                else:
                    vectors = network.features(self._cohort, file, counting)
                means[file] = vectors.mean(axis=0)
            except UserError as error:
                failure = error
        if not means:
            raise failure or UserError("There are no vectors.")
        return pd.DataFrame(np.array(list(means.values())), list(means))
