"""Fits the lesion head on bags' labels, and weighs it against the probe on their means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from sklearn.preprocessing import normalize, scale

from oscc_tl.data.dataset import evenly_spaced
from oscc_tl.models.lesion_head import LesionHead
from oscc_tl.process.parallel import one_blas_thread
from oscc_tl.stats.aggregation import patients_of
from oscc_tl.stats.outcomes.linear import Loss, fit_linear
from oscc_tl.tasks.task import Task
from oscc_tl.training.lesion_discriminant import discriminants
from oscc_tl.training.lesion_tiles import ReducedTiles, WorkingSet
from oscc_tl.training.linear_probe import Probe
from oscc_tl.training.stain_penalty import Differences

# For each bag, on vectors whose mean squared length is 1.
PENALTY = 2e-4
# A bag's logit is this share of its pooled score. The smaller, the nearer pooling is to a maximum.
WEIGHT = 0.3
STEPS = 60
# Where not all tiles fit in memory, each round takes those that now score highest.
ROUNDS = 2
# With more tiles in a bag, the fit starts from the mean of the best few of many unusual tiles.
LARGE_BAG = 200
CANDIDATES, PROTOTYPES, START_LENGTH = 3000, 10, 60


@dataclass(frozen=True)
class Weighed:
    """The two heads, each times its weight. Their logits add up to the model's."""

    probe: Probe
    lesion: LesionHead
    # The lesion head's share of the spread in the inner folds' logits.
    lesion_share: float
    # The negative log-likelihood of those logits.
    loss: float


def fit_lesion_head(
    read: Callable[[int], np.ndarray],
    truth: np.ndarray,
    units: np.ndarray,
    train: np.ndarray,
    probe: Probe,
    task: Task,
    differences: Differences | None = None,
) -> Weighed:
    """On the rows `train` and the `probe`'s inner folds. `read` gives a row's tiles' vectors."""
    tiles = ReducedTiles(read, train, differences and differences.among(train).vectors)
    # One model for each inner fold, and the last one for use.
    members = [*(np.searchsorted(train, known) for known, _ in probe.folds), np.arange(len(train))]
    bags, candidates = _bags_of(units[train], truth[train]), []
    for kernels in _kernels(tiles, bags, truth[train], members, task):
        heads = [
            _with_ceiling(kernel, tiles.means[own], truth[train[own]], task)
            for kernel, own in zip(kernels, members, strict=True)
        ]
        out_of_fold = [
            head.logits(tiles.of(position))
            for head, (_, scored) in zip(heads, probe.folds, strict=False)
            for position in np.searchsorted(train, scored)
        ]
        head = replace(heads[-1], centre=tiles.centre, kernel=tiles.projection @ heads[-1].kernel)
        logits = np.reshape(out_of_fold, (-1, task.width))
        candidates.append(_weighed(probe, head, logits, truth, task))
    return min(candidates, key=lambda each: each.loss)


def _bags_of(units: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each file's bag. A patient's label need not show in all of their files, so they are one.

    If any patient has two labels, the labels are each file's own.
    """
    first, patient = patients_of(units, truth)
    return patient if len(first) == len(set(units)) else np.arange(len(units))


def _kernels(
    tiles: ReducedTiles,
    bags: np.ndarray,
    truth: np.ndarray,
    members: Sequence[np.ndarray],
    task: Task,
) -> tuple[np.ndarray, np.ndarray]:
    """The discriminants, and the likeliest kernels, as models × directions × logits.

    The models are fitted at once, to share each pass over the tiles.
    """
    of_bags = truth[np.unique(bags, return_index=True)[1]]
    known = [np.unique(bags[own]) for own in members]
    losses = [(own, task.likelihood(of_bags[own])) for own in known]
    # The last row is a bias, which the weighing fits again.
    fitted = np.zeros((tiles.means.shape[1] + 1, len(members), task.width))
    free, penalty = ~task.healthy_logits, PENALTY
    if tiles.usual_size > LARGE_BAG:
        fitted[:-1] = _prototypes(tiles.working_set(bags, fitted[:-1]), losses, task.width) * free
        # To stand out among more tiles, a lesion's score must be higher by the log of their number.
        penalty *= (np.log(LARGE_BAG / 2) / np.log(tiles.usual_size)) ** 2
    for _ in range(1 if tiles.all_fit else ROUNDS):
        working = tiles.working_set(bags, fitted[:-1])
        fitted = _minimised(fitted, working, losses, free, penalty)
    likeliest = fitted[:-1].swapaxes(0, 1).astype("float32")
    with one_blas_thread():
        return discriminants(likeliest, working, losses), likeliest


def _prototypes(tiles: WorkingSet, losses: list[tuple[np.ndarray, Loss]], width: int) -> np.ndarray:
    """Kernels to start from: tiles whose likes are found in bags with a finding, and in no others.

    From zero, a fit follows the bags' means, in which a few tiles of thousands are lost.
    """
    owners = tiles.owners
    chosen = evenly_spaced(np.flatnonzero(tiles.suspicious), CANDIDATES)
    candidates = normalize(tiles.vectors[chosen])
    bags = np.split(tiles.vectors, np.cumsum(tiles.sizes)[:-1])
    likeness = np.array([(bag @ candidates.T).max(axis=0) for bag in bags])
    # Every tile is like itself, which says nothing.
    likeness[owners[chosen], np.arange(len(chosen))] = np.median(likeness, axis=0)
    kernels = np.zeros((candidates.shape[1], len(losses), width))
    for model, (known, loss) in enumerate(losses):
        own = np.isin(owners[chosen], known)
        wanted = -loss(np.zeros((len(known), width)))[1]
        agreement = wanted.T @ scale(likeness[known][:, own].astype(np.float64))
        best = np.argsort(-agreement, axis=1)[:, :PROTOTYPES]
        kernels[:, model] = START_LENGTH * normalize(candidates[own][best].mean(axis=1)).T
    return kernels


def _minimised(
    start: np.ndarray,
    tiles: WorkingSet,
    losses: list[tuple[np.ndarray, Loss]],
    free: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """Only the logits that are `free` are fitted. Health is the lack of a lesion, and has none."""
    directions, models, width = start[:-1].shape
    # The bias is searched in smaller steps, since its curvature is far greater than a weight's.
    bias_unit = 0.03

    def objective(place: np.ndarray) -> tuple[float, np.ndarray]:
        kernel, bias = np.split(place.reshape(directions + 1, -1), [directions])
        pooled, gradient_of = tiles.pooled(kernel)
        # About their mean, so that the bias need not follow the kernel's length.
        pooled -= pooled.mean(axis=0)
        logits, pull = np.zeros((2, len(pooled), models, width))
        logits[..., free] = (WEIGHT * pooled + bias_unit * bias).reshape(len(pooled), models, -1)
        total = penalty / 2 * float((kernel**2).sum())
        for model, (known, loss) in enumerate(losses):
            value, gradient = loss(logits[known, model])
            total, pull[known, model] = total + value / len(known), gradient / len(known)
        pull = pull[..., free].reshape(pooled.shape)
        for_kernel = gradient_of(WEIGHT * (pull - pull.mean(axis=0))) + penalty * kernel
        return total, np.append(for_kernel, bias_unit * pull.sum(axis=0))

    options = {"maxiter": STEPS, "gtol": 1e-7, "ftol": 1e-7}
    with one_blas_thread():
        best = minimize(objective, start[..., free].ravel(), (), "L-BFGS-B", True, options=options)
    fitted = np.zeros_like(start)
    fitted[..., free] = best.x.reshape(directions + 1, models, -1)
    return fitted


def _with_ceiling(
    kernel: np.ndarray, means: np.ndarray, truth: np.ndarray, task: Task
) -> LesionHead:
    """For reduced tiles. The ceiling is the highest background of a bag without that finding."""
    backgrounds = means @ kernel
    without = task.likelihood(truth)(np.zeros_like(backgrounds))[1] > 0
    ceiling = np.where(without, backgrounds, backgrounds.min(axis=0)).max(axis=0)
    top = task.settings.aggregate == "top"
    return LesionHead(0 * means[0], kernel, ceiling, np.array(WEIGHT, "float32"), top)


def _weighed(
    probe: Probe, lesion: LesionHead, out_of_fold: np.ndarray, truth: np.ndarray, task: Task
) -> Weighed:
    """Stacking: the weights are the likeliest for the rows that the inner folds held out."""
    terms = np.dstack([probe.out_of_fold_logits * (not lesion.top), out_of_fold])
    centre = terms.mean(axis=0) if len(terms) else np.zeros(terms.shape[1:])
    terms = terms - centre
    loss, nothing = task.likelihood(truth[probe.out_of_fold_rows]), out_of_fold[:, :0]
    _, bias, slopes = fit_linear(loss, nothing, task.width, 0, terms, usual=0.5)
    slopes[0] *= not lesion.top
    spreads = slopes * [np.linalg.norm(task.contrasts(term)) for term in terms.transpose(2, 0, 1)]
    scaled = replace(
        probe,
        kernel=(slopes[0] * probe.kernel).astype("float32"),
        bias=(slopes[0] * probe.bias + bias - centre @ slopes).astype("float32"),
        out_of_fold_logits=(terms @ slopes + bias).astype("float32"),
    )
    share = spreads[1] / spreads.sum() if spreads.any() else slopes[1] / slopes.sum()
    return Weighed(scaled, lesion.times(slopes[1]), float(share), loss(terms @ slopes + bias)[0])
