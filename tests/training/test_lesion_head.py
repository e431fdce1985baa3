"""The lesion head, on simulated bags whose lesions are known."""

import keras
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from oscc_tl.models.attention import padded
from oscc_tl.models.lesion_head import LesionHead
from oscc_tl.settings import Settings
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.ordinal.task import Ordinal
from oscc_tl.training import lesion_tiles
from oscc_tl.training.lesion_discriminant import SHRINKAGE, discriminants
from oscc_tl.training.lesion_fit import fit_lesion_head
from oscc_tl.training.linear_probe import fit_probe
from oscc_tl.training.stain_penalty import Differences

WIDTH, SETTINGS = 12, Settings(data="demo")
TWO = Classification(SETTINGS, ["normal", "tumour"], "tumour")


def bag(random, lesion=0, tiles=40, direction=0, diffuse=0.0):
    """Slides differ from each other by more than a lesion moves their mean."""
    vectors = random.normal(size=(tiles, WIDTH)) + random.normal(0, 0.6, WIDTH)
    vectors[:lesion, direction] += 7
    vectors[:, -1] += diffuse
    return vectors.astype("float32")


def fitted(bags, truth, task=TWO, units=None, differences=None):
    rows = np.arange(len(bags))
    units = rows if units is None else units

    def folds_of(own):
        fold = units[own] // task.width // 2 % 4
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(4)]

    means = np.array([each.mean(axis=0) for each in bags])
    probe = fit_probe(means, truth, rows, folds_of, task)
    return fit_lesion_head(bags.__getitem__, truth, units, rows, probe, task, differences)


def logits(both, bags):
    return np.array([both.probe.logits(b.mean(axis=0)) + both.lesion.logits(b) for b in bags])


def odds(both, bags):
    return np.diff(logits(both, bags))[:, 0]


@pytest.fixture(scope="module")
def small_lesions():
    random, truth = np.random.default_rng(0), np.arange(60) % 2
    return fitted([bag(random, 2 * ill) for ill in truth], truth)


@pytest.mark.both_backends
@pytest.mark.parametrize("top", [False, True])
def test_the_saved_layer_is_the_formula_and_ignores_padding(top):
    random = np.random.default_rng(0)
    centre, kernel = random.normal(size=WIDTH), random.normal(size=(WIDTH, 2))
    head = LesionHead(centre, kernel, np.array([0.0, 99.0]), np.array(0.4), top)
    bags, expected = [bag(random, tiles=n) for n in (1, 20, 21, 60)], []
    for own in ((each - centre) @ kernel for each in bags):
        own -= 0.9 * np.minimum(own.mean(axis=0), [0, 99])
        best = np.sort(own, axis=0)[-((len(own) + 19) // 20) :]
        expected.append(0.4 * (best.mean(axis=0) if top else np.log(np.exp(own).mean(axis=0))))
    np.testing.assert_allclose(list(map(head.logits, bags)), expected, atol=1e-6)
    found = keras.ops.convert_to_numpy(head.as_layer()(padded(bags, 70)))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_gradient_of_the_pooling_is_its_slope():
    random = np.random.default_rng(0)
    vectors, shares = random.normal(size=(9, 3)), np.log(random.random(9))
    tiles = lesion_tiles.WorkingSet(vectors, shares, np.array([1, 3, 5]), np.ones(9, bool))
    kernel, pull = random.normal(size=3), random.normal(size=(3, 1))
    slopes = approx_fprime(kernel, lambda k: (tiles.pooled(k[:, None])[0] * pull).sum(), 1e-3)
    np.testing.assert_allclose(tiles.pooled(kernel[:, None])[1](pull)[:, 0], slopes, atol=5e-3)


def test_the_discriminant_is_scikit_learns_of_the_lesions_against_healthy_tiles():
    random, truth = np.random.default_rng(0), np.arange(20) % 2
    mixing = np.eye(WIDTH) + 0.2 * random.normal(size=(WIDTH, WIDTH))
    bags = np.array([bag(random, 2 * ill) for ill in truth])
    bags[1::2, :2, 0] += 10
    vectors = (bags @ mixing).astype("float32")
    shares = np.full(800, -np.log(40), "float32")
    tiles = lesion_tiles.WorkingSet(np.vstack(vectors), shares, np.full(20, 40), shares < 0)
    start = np.outer(mixing[0], [0, 1])[None]
    found = discriminants(start, tiles, [(np.arange(20), TWO.likelihood(truth))])[0]
    healthy, lesions = np.vstack(vectors[::2]), np.vstack(vectors[1::2, :2])
    # These priors leave the healthy tiles' covariance alone.
    reference = LinearDiscriminantAnalysis("lsqr", SHRINKAGE / (1 + SHRINKAGE), [1 - 1e-9, 1e-9])
    reference.fit(np.vstack([healthy, lesions]), np.repeat([0, 1], [400, 20]))
    np.testing.assert_allclose(*normalize([found[:, 1], reference.coef_[0]]), atol=1e-3)
    np.testing.assert_allclose(
        (healthy @ found).std(axis=0), (healthy @ start[0]).std(axis=0), 1e-3
    )


def test_it_finds_the_lesion_that_the_mean_misses(small_lesions):
    random, truth = np.random.default_rng(1), np.arange(200) % 2
    bags = [bag(random, 2 * ill) for ill in truth]
    assert roc_auc_score(truth, odds(small_lesions, bags)) > 0.98
    assert roc_auc_score(truth, [each[:, 0].mean() for each in bags]) < 0.75
    tops = [small_lesions.lesion.scores(each)[:, 1].argmax() for each in bags[1::2]]
    assert small_lesions.lesion_share > 0.8 and np.mean(np.less(tops, 2)) > 0.95


def test_size_makes_no_healthy_slide_ill_and_a_slide_of_tumour_is_called(small_lesions):
    random = np.random.default_rng(2)
    for tiles in (10, 100, 5000):
        assert np.mean(odds(small_lesions, [bag(random, 0, tiles) for _ in range(30)]) > 0) <= 0.1
    assert odds(small_lesions, [bag(random, 40) for _ in range(30)]).min() > 0
    one = bag(random)
    assert np.ptp(odds(small_lesions, [one, np.tile(one, (50, 1))])) < 1e-3


def test_the_mean_decides_a_diffuse_disease():
    random, truth = np.random.default_rng(0), np.arange(120) % 2
    bags = [bag(random, diffuse=1.5 * ill) for ill in truth]
    both = fitted(bags[:60], truth[:60])
    assert both.lesion_share < 0.5 and roc_auc_score(truth[60:], odds(both, bags[60:])) > 0.88


def test_shuffled_labels_score_at_chance():
    found = []
    for seed in range(4):
        random, truth = np.random.default_rng(seed), np.arange(160) % 2
        bags = [bag(random, 2 * ill) for ill in random.permutation(truth)]
        both = fitted(bags[:60], truth[:60])
        inner = np.diff(both.probe.out_of_fold_logits)[:, 0]
        unseen = roc_auc_score(truth[60:], odds(both, bags[60:]))
        found.append([unseen, roc_auc_score(truth[both.probe.out_of_fold_rows], inner)])
    assert np.abs(np.mean(found, axis=0) - 0.5).max() < 0.1


@pytest.mark.parametrize(
    "task",
    [
        Classification(SETTINGS, ["normal", "dysplasia", "carcinoma"]),
        Ordinal(SETTINGS, ["none", "mild", "severe"]),
    ],
)
def test_it_serves_several_classes_and_grades(task):
    random, truth = np.random.default_rng(0), np.arange(180) % 3
    bags = [bag(random, 2 * bool(kind), direction=kind) for kind in truth]
    found = logits(fitted(bags[:120], truth[:120], task), bags[120:])
    calls = found.argmax(axis=1) if task.width == 3 else (found > 0).sum(axis=1)
    assert np.mean(calls == truth[120:]) > 0.85


def test_a_patients_label_need_show_in_only_one_file():
    random, patients = np.random.default_rng(0), np.arange(40).repeat(5)
    truth, shows = patients % 2, (patients % 2 == 1) & (np.arange(200) % 5 == 0)
    bags = [bag(random, 3 * ill, 16) for ill in shows]
    assert roc_auc_score(shows, odds(fitted(bags, truth, units=patients), bags)) > 0.98


def test_a_few_tiles_in_a_thousand_are_found_from_a_bounded_sample(monkeypatch):
    monkeypatch.setattr(lesion_tiles, "WORKING_TILES", 2000)
    random, truth = np.random.default_rng(0), np.arange(80) % 2
    bags = [bag(random, 3 * ill, 1000) for ill in truth]
    reduced = lesion_tiles.ReducedTiles(bags.__getitem__, np.arange(40), None)
    held = reduced.working_set(np.arange(40), np.ones((WIDTH, 1)))
    assert len(held.vectors) == 2000
    np.testing.assert_allclose(np.exp(held.log_shares).reshape(40, -1).sum(axis=1), 1, 1e-5)
    assert roc_auc_score(truth[40:], odds(fitted(bags[:40], truth[:40]), bags[40:])) > 0.95


def test_the_stain_penalty_turns_it_from_what_a_stain_moves():
    random, truth = np.random.default_rng(0), np.arange(60) % 2
    bags = [bag(random, 2 * ill) for ill in truth]
    for each, ill in zip(bags, truth, strict=True):
        each[: 2 * ill, 1] += 7
    moves = np.outer(random.normal(0, 5, 60), np.eye(WIDTH)[1]).astype("float32")
    plain, penalised = (
        np.abs(fitted(bags, truth, differences=given).lesion.kernel[:2, 1])
        for given in (None, Differences(np.arange(60), moves))
    )
    assert plain[1] > 0.5 * plain[0] and penalised[1] < 0.2 * penalised[0]
