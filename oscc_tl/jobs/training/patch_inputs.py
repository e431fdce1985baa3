"""The data as a model that outlines sees it: a sample of every picture's patches."""

from collections.abc import Iterator

import numpy as np

from oscc_tl.data.dataset import Bags, ImageSet
from oscc_tl.embeddings.kept_patches import KeptPatches
from oscc_tl.embeddings.store import colour_of
from oscc_tl.images.shifts import Restaining
from oscc_tl.images.tissue_tiles import TissueTiles
from oscc_tl.jobs.training.inputs import Inputs
from oscc_tl.jobs.training.job import Job
from oscc_tl.jobs.training.robustness import candidates
from oscc_tl.messages.events import progress
from oscc_tl.predictor.outlining import TILES_AT_ONCE
from oscc_tl.tasks.segmentation.task import MOST_PATCHES, Segmentation
from oscc_tl.training.patch_sample import ChosenPatches, PatchSample, choose_patches
from oscc_tl.training.stain_penalty import Differences

# The stain penalty sees so many tiles, and so many patches of each.
_RESTAINED_TILES, _RESTAINED_PATCHES = 50, 8


class PatchInputs(Inputs):
    def _pass(self, job: Job, rows: np.ndarray, dataset: ImageSet) -> Bags:
        """A case's bag is the mean of its sampled tiles. Their patches go to `job.reused`."""
        job.reused.patches = None
        kept = job.reused.kept_patches = KeptPatches(self._encoder(by_patch=True))
        width, count = kept.shape[-1], len(rows)
        means, colour = np.zeros((count, width), "float32"), np.zeros((count, 6), "float32")
        vectors = np.empty((max(MOST_PATCHES, count * job.record.task.width), width), "float16")
        restained = candidates(job, "train")[: _RESTAINED_TILES * self._settings.penalises_stain]
        truth, moves, end = [], [], 0
        with progress("computing_vectors", count) as advance:
            for row in rows:
                chosen = self._chosen(job, row, kept.shape[0])
                own = vectors[end : end + len(chosen.truth)]
                means[row] = _fill(own, chosen, kept)
                colour[row] = np.mean([colour_of(tile.pixels) for tile in chosen.tiles], axis=0)
                if row in restained:
                    found = self._moves(own, chosen, kept, _RESTAINED_TILES // len(restained))
                    moves += [(end + patch, move) for patch, move in found]
                truth.append(chosen.truth)
                end += len(own)
                advance(1)
        differences = Differences(
            np.array([patch for patch, _ in moves], int),
            np.array([move for _, move in moves], "float32").reshape(-1, width),
        )
        owners = np.repeat(rows, list(map(len, truth)))
        job.reused.patches = PatchSample(vectors[:end], np.concatenate(truth), owners, differences)
        job.reused.seconds_a_case = kept.seconds_a_tile * float(dataset.places.mean())
        return Bags(means, colour, dataset.places, lambda row: means[row, None])

    def _chosen(self, job: Job, row: int, side: int) -> ChosenPatches:
        task, case, cells = job.record.task, job.pictures.case(row), job.table.iloc[row]
        assert isinstance(task, Segmentation)
        with case.open() as scene:
            tissue = TissueTiles(case, scene)
            truth = task.true_classes(cells, scene, tissue.grid)
            # By its content, so that neither its place in the set nor its fold matters.
            seed = int(cells["digest"], 16)
            return choose_patches(tissue, truth, task.width, side, len(job.table), seed)

    def _moves(
        self, vectors: np.ndarray, chosen: ChosenPatches, kept: KeptPatches, tiles: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Some patches of so many tiles, each with what restaining adds to its vector."""
        restain, random = Restaining(self._settings.stain_jitter), np.random.default_rng(0)
        for number in random.permutation(np.unique(chosen.tile))[:tiles]:
            after = kept.computed(restain(chosen.tiles[number].pixels)[None])
            after = after.reshape(-1, vectors.shape[1]).astype("float32")
            patches = random.permutation(np.flatnonzero(chosen.tile == number))
            for patch in patches[:_RESTAINED_PATCHES]:
                yield patch, after[chosen.place[patch]] - vectors[patch]


def _fill(vectors: np.ndarray, chosen: ChosenPatches, kept: KeptPatches) -> np.ndarray:
    """With those of the chosen patches. Returns the mean of all the tiles' patches."""
    total = np.zeros(vectors.shape[1])
    for start in range(0, len(chosen.tiles), TILES_AT_ONCE):
        batch = np.stack([tile.pixels for tile in chosen.tiles[start : start + TILES_AT_ONCE]])
        found = kept.keep(batch).reshape(len(batch), -1, len(total))
        own = (chosen.tile >= start) & (chosen.tile < start + len(batch))
        vectors[own] = found[chosen.tile[own] - start, chosen.place[own]]
        total += found.mean(axis=1, dtype="float32").sum(axis=0)
    return total / len(chosen.tiles)
