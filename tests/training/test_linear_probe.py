import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from oscc_tl.stats.calibration import calibration_scores, probabilities_of
from oscc_tl.training.linear_probe import fit_probe
from oscc_tl.training.probe_search import USUAL_STRENGTH
from oscc_tl.training.stain_penalty import WEIGHT, Differences
from tests.runs.simulated import make_record


def classes(count, balanced=True):
    return make_record(list("abc")[:count], class_weights="balanced" if balanced else "none").task


def patients(seed, count=30, each=8, width=40, classes=3, quirk=0.0):
    """Vectors with a class's direction, noise, and a `quirk` that a patient's images share."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), each)
    labels = np.minimum(groups % (classes + 1), classes - 1)
    vectors = random.normal(size=(len(groups), width)) + 2 * np.eye(width)[labels]
    vectors += quirk * random.normal(size=(count, width))[groups]
    return (vectors * random.uniform(1, 9, width) + 50).astype("float32"), labels, groups


def by(groups):
    return lambda rows: list(GroupKFold(5).split(rows, groups=groups[rows]))


@pytest.mark.parametrize("balanced", [True, False])
def test_it_is_scikit_learns_ridge_classifier(balanced):
    vectors, labels, groups = patients(0)
    probe = fit_probe(vectors, labels, np.arange(200), by(groups), classes(3, balanced))
    x = StandardScaler().fit(vectors[:200]).transform(vectors) / np.sqrt(40)
    reference = RidgeClassifier(200 * probe.strength, class_weight="balanced" if balanced else None)
    expected = reference.fit(x[:200], labels[:200]).decision_function(x) + 1 / 3
    found = probe.logits(vectors)
    np.testing.assert_allclose(found * expected.std() / found.std(), expected, atol=5e-3)


def test_it_is_not_fooled_by_knowing_the_patient():
    vectors, _, groups = patients(1, width=300, quirk=1.5)
    rows, labels = np.arange(len(groups)), np.random.default_rng(0).integers(2, size=30)[groups]
    honest, leaky = (fit_probe(vectors, labels, rows, by(g), classes(2)) for g in (groups, rows))
    sure = [
        probabilities_of(probe.out_of_fold_logits).max(axis=1).mean() for probe in (honest, leaky)
    ]
    assert sure[0] < 0.7 and sure[1] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_rows_outside_the_training_split_have_no_say(seed):
    vectors, labels, groups = patients(seed)
    train, before = np.arange(160), vectors.copy()
    probe = fit_probe(vectors, labels, train, by(groups), classes(3))
    np.testing.assert_array_equal(vectors, before)
    vectors[160:], labels[160:] = 1e6, 0
    other = fit_probe(vectors, labels, train, by(groups), classes(3))
    np.testing.assert_array_equal(probe.logits(before), other.logits(before))
    assert sorted(probe.out_of_fold_rows) == list(train)


@pytest.mark.parametrize(("order", "share"), [(1, 0.85), (-1, 0.15)])
def test_the_depth_that_tells_the_classes_apart_gets_the_weight(order, share):
    vectors, labels, groups = patients(4, width=200)
    probe = fit_probe(vectors[:, ::order], labels, np.arange(240), by(groups), classes(3), 100)
    assert probe.last_share == share


@pytest.mark.filterwarnings("error")
def test_classes_that_want_no_penalty_give_a_well_conditioned_system():
    random, rows = np.random.default_rng(0), np.arange(600)
    labels = rows % 2
    # A faint signal under one strong direction, so that each weaker penalty does better.
    vectors = 100 * random.normal(size=(600, 1)) + random.normal(size=(600, 50))
    vectors[:, 0] += 2 * labels
    probe = fit_probe(vectors, labels, rows, by(rows), classes(2))
    assert probe.strength == 1e-5


def test_its_logits_come_calibrated():
    vectors, labels, groups = patients(2, count=500)
    probe = fit_probe(vectors, labels, np.arange(400), by(groups), classes(3, False))
    assert calibration_scores(probe.logits(vectors[400:]), labels[400:])["ece"] < 0.06


def test_constant_features_an_absent_class_and_no_folds():
    vectors, labels, _ = patients(3)
    vectors[:, 10:] = 7
    probe = fit_probe(vectors, labels, np.flatnonzero(labels < 2), lambda rows: [], classes(3))
    called = probe.logits(vectors).argmax(axis=1)
    assert probe.strength == USUAL_STRENGTH and set(called) == {0, 1}
    assert (called == labels)[labels < 2].mean() > 0.85


def restained(seed, vectors, count):
    random = np.random.default_rng(seed)
    directions = random.normal(size=(4, vectors.shape[1])) * vectors.std(axis=0)
    differences = random.normal(0, 0.3, (count, 4)) @ directions
    return Differences(random.choice(len(vectors), count), differences.astype("float32"))


@pytest.mark.parametrize(("seed", "width"), [(0, 40), (1, 400)])
def test_the_stain_penalty_is_ridge_with_each_training_difference_as_a_row_of_zeros(seed, width):
    vectors, labels, groups = patients(seed, width=width)
    differences, train = restained(seed, vectors, 90), np.arange(40, 240)
    probe = fit_probe(
        vectors, labels, train, by(groups), classes(3, False), differences=differences
    )

    scaler, penalty = StandardScaler().fit(vectors[train]), 200 * probe.strength
    x = scaler.transform(vectors) / np.sqrt(width)
    own = differences.vectors[differences.rows >= 40] / scaler.scale_ / np.sqrt(width)
    wanted = np.eye(3)[labels[train]]
    reference = Ridge(penalty, fit_intercept=False).fit(
        np.vstack([x[train], own * np.sqrt(penalty * WEIGHT / len(own))]),
        np.vstack([wanted - wanted.mean(axis=0), np.zeros((len(own), 3))]),
    )
    expected, found = reference.predict(x) + wanted.mean(axis=0) - 1 / 3, probe.logits(vectors)
    np.testing.assert_allclose(found * expected.std() / found.std(), expected, atol=5e-3)


def test_an_inner_fold_is_scored_without_its_own_differences():
    vectors, labels, groups = patients(5, width=300)
    differences, rows = restained(5, vectors, 120), np.arange(240)
    probe = fit_probe(vectors, labels, rows, by(groups), classes(3, False), differences=differences)

    x = (vectors - probe.centre) / probe.spread
    known, scored = by(groups)(rows)[0]
    own, penalty = (
        (differences.vectors / probe.spread)[np.isin(differences.rows, known)],
        probe.strength,
    )
    # The search's intercept is a column of ones, under the same penalty.
    x, own = np.c_[x, np.ones(240)], np.c_[own, np.zeros(len(own))]
    reference = Ridge(penalty * len(known), fit_intercept=False).fit(
        np.vstack([x[known], own * np.sqrt(penalty * len(known) * WEIGHT / len(own))]),
        np.vstack([np.eye(3)[labels[known]] - 1 / 3, np.zeros((len(own), 3))]),
    )
    expected, found = reference.predict(x[scored]), probe.out_of_fold_logits[: len(scored)]
    np.testing.assert_allclose(found * expected.std() / found.std(), expected, atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_stain_that_goes_with_the_class_is_not_learned_even_without_groups(seed):
    vectors, labels, _ = patients(seed, width=200, classes=2)
    random, rows = np.random.default_rng(seed), np.arange(240)
    stain = (random.normal(size=200) * vectors.std(axis=0)).astype("float32")
    sign = (2 * labels[:, None] - 1).astype("float32")
    here, elsewhere = vectors + sign * stain / 2, vectors - sign * stain / 2
    differences = Differences(rows[::3], random.normal(size=(80, 1)).astype("float32") * stain)
    plain, penalised = (
        fit_probe(here, labels, rows, by(rows), classes(2), differences=given).logits(elsewhere)
        for given in (None, differences)
    )
    assert (plain.argmax(axis=1) == labels).mean() < 0.2
    assert (penalised.argmax(axis=1) == labels).mean() > 0.6
