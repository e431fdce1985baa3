"""Robustness: what other stains and cameras do to embeddings, measured on samples of tiles."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import ImageSet
from oscc_tl.data.splitting.strata import with_own_strata
from oscc_tl.embeddings.store import VectorStore
from oscc_tl.images.reading import read_image, resize
from oscc_tl.images.shifts import TRIALS, Fixed, Restaining, RestainingAlike, Shift, ShiftedCase
from oscc_tl.images.source import Case, KnownTile
from oscc_tl.jobs.training.job import Job
from oscc_tl.messages.events import progress
from oscc_tl.settings import Settings
from oscc_tl.training.stain_penalty import Differences

# Of a picture that is cut, so many tiles share each restaining.
RESTAINED_TILES, RESTAINED_TOGETHER = 400, 4
# Of a set's tiles, so many go through each of the report's trials.
TRIED_SHARE, FEWEST_TRIED, MOST_TRIED = 0.02, 64, 1000


def _tried_tiles(tiles: int) -> int:
    return int(np.clip(TRIED_SHARE * tiles, FEWEST_TRIED, MOST_TRIED))


def shifted_tiles(settings: Settings, tiles: int) -> int:
    """About how many the network sees besides the set's own."""
    restained = min(RESTAINED_TILES, tiles) * settings.penalises_stain
    return restained + len(TRIALS) * min(_tried_tiles(tiles), tiles) * settings.report


def restained_differences(job: Job, store: VectorStore, means: np.ndarray) -> Differences:
    """A row for each restaining of a case. `means` are the cases' own vectors.

    A head on a picture's mean sees only what a stain does to all of its tiles. So they are
    restained alike, and their differences are averaged.
    """
    settings, rows = job.record.settings, candidates(job, "train")[:RESTAINED_TILES]
    each = RESTAINED_TILES // max(len(rows), 1)
    tiles = min(each, RESTAINED_TOGETHER)

    def shifts(row: int) -> tuple[Shift, ...]:
        if row not in job.dataset.cut_rows:
            return (Restaining(settings.stain_jitter, settings.zoom),)
        first = int(job.table["digest"].iat[row], 16)
        seeds = range(first, first + 2 * each // tiles - 1)
        return tuple(RestainingAlike(settings.stain_jitter, settings.zoom, seed) for seed in seeds)

    found = dict(_differences(job, store, means, rows, "train", tiles, shifts))
    owners = np.repeat([*found], list(map(len, found.values()))).astype(int)
    return Differences(owners, np.concatenate([means[:0], *found.values()]))


def trial_differences(job: Job, store: VectorStore, means: np.ndarray) -> dict[int, np.ndarray]:
    """By row, the mean difference of a case's sampled tiles in each of `TRIALS`."""
    tiles, shifts = _tried_tiles(job.dataset.places.sum()), tuple(map(Fixed, TRIALS))
    rows = candidates(job, "test")[:tiles]
    each = tiles // max(len(rows), 1)
    return dict(_differences(job, store, means, rows, "test", each, lambda row: shifts))


def candidates(job: Job, split: str) -> np.ndarray:
    """By their content, so that other folds and runs find the same ones in store."""
    table, settings = job.table.reset_index(drop=True), job.record.settings
    if settings.folds:
        parts = [own for _, own in table.groupby("fold")]
    else:
        parts = [table.iloc[job.rows(split)]]
    turns = []
    # The folds take turns, so that no test case decides which training tiles are restained.
    for part in parts:
        part = with_own_strata(part, settings).sort_values("digest", kind="stable")
        # So do the classes, so that a small sample has the rare ones.
        order = np.argsort(part.groupby("label").cumcount().to_numpy(), kind="stable")
        turns.append(pd.Series(np.arange(len(part)), part.index[order]))
    return pd.concat(turns).sort_values(kind="stable").index.to_numpy()


def _at_own_size(dataset: ImageSet, row: int) -> Case:
    """A camera blurs and compresses a small tile before we enlarge it, and not after."""
    case, side = dataset.case(row), int(dataset.sizes[row].max())
    if side >= case.size:
        return case
    known = KnownTile(case.key, lambda: resize(read_image(case.source.path, dataset.reading), side))
    return replace(case, known=known)


def _differences(
    job: Job,
    store: VectorStore,
    means: np.ndarray,
    rows: np.ndarray,
    split: str,
    tiles: int,
    shifts_of: Callable[[int], tuple[Shift, ...]],
) -> Iterator[tuple[int, np.ndarray]]:
    """For each row, shifts × width: the mean over at most so many of its `tiles`."""
    dataset = job.pictures
    if not job.shares_network:
        rows = rows[np.isin(rows, job.rows(split))]
    # Of a case that is cut, only the mean is at hand, so its tiles go unchanged too.
    cases = (
        ShiftedCase.of(dataset.case(row), (Fixed(), *shifts_of(row)), tiles)
        if row in dataset.cut
        else ShiftedCase.of(_at_own_size(dataset, row), shifts_of(row))
        for row in rows
    )
    with progress("restaining" if split == "train" else "trying_shifts", len(rows)) as advance:
        for (_, found), row in zip(store.each(cases), rows, strict=True):
            if row in dataset.cut:
                vectors = found.vectors.reshape(-1, 1 + len(shifts_of(row)), means.shape[1])
                yield row, (vectors[:, 1:] - vectors[:, :1]).mean(axis=0)
            else:
                yield row, found.vectors - means[row]
            advance(1)
