import numpy as np
import pytest
from sklearn import metrics

from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.stats.calibration import ece
from oscc_tl.stats.scores import OVERALL_SCORES, Tally, unit_numbers


@pytest.mark.parametrize(
    ("classes", "positive", "groups"), [(2, 0, 23), (2, 1, 99), (3, None, 99), (8, None, 23)]
)
def test_weighted_scores_equal_scikit_learn_on_the_repeated_rows(classes, positive, groups):
    random = np.random.default_rng(classes)
    labels, units = random.integers(classes, size=400), np.arange(400) % groups
    # Small whole numbers, so that many probabilities tie.
    votes = random.integers(1, 5, (400, classes)) + 2 * np.eye(classes)[labels]
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    weights = random.integers(0, 4, (groups, 2))
    scores = Tally(labels, probabilities, units, positive).weighted(weights.astype(float))

    rows = np.repeat(np.arange(400), weights[units, 1])
    y, p = labels[rows], probabilities[rows]
    called, members = p.argmax(axis=1), np.eye(classes)[y]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, called)
    by_class = {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "specificity": [metrics.recall_score(y != c, called != c) for c in range(classes)],
        "npv": [metrics.precision_score(y != c, called != c) for c in range(classes)],
        "auroc": metrics.roc_auc_score(members, p, average=None),
        "average_precision": metrics.average_precision_score(members, p, average=None),
    }
    for name, expected in by_class.items():
        assert scores[f"class_{name}"][:, 1] == pytest.approx(expected), name
        overall = np.mean(expected) if positive is None else expected[positive]
        assert scores[name][1] == pytest.approx(overall), name
    assert scores["accuracy"][1] == pytest.approx(metrics.accuracy_score(y, called))
    assert scores["balanced_accuracy"][1] == pytest.approx(
        metrics.balanced_accuracy_score(y, called)
    )
    assert scores["mcc"][1] == pytest.approx(metrics.matthews_corrcoef(y, called))
    assert scores["class_mcc"][1, 1] == pytest.approx(
        metrics.matthews_corrcoef(y == 1, called == 1)
    )
    assert scores["ece"][1] == pytest.approx(ece(p.max(axis=1), called == y))


def test_an_undefined_score_is_not_zero():
    scores = Tally(np.zeros(4, int), np.tile([0.8, 0.2], (4, 1)), np.arange(4), 1).observed()
    undefined = {name for name, value in scores.items() if value.ndim == 0 and np.isnan(value)}
    assert undefined == set(OVERALL_SCORES) - {"accuracy", "specificity", "ece"}
    assert scores["accuracy"] == scores["specificity"] == 1


def test_no_mean_over_classes_leaves_out_an_absent_one():
    labels = np.array([0, 0, 1, 1])
    scores = Tally(labels, np.eye(3)[labels], np.arange(4), None).observed()
    assert np.isnan([scores[name] for name in ("balanced_accuracy", "f1", "auroc")]).all()
    assert scores["class_recall"][:2].tolist() == [1, 1]


def test_an_image_without_a_group_is_its_own_unit():
    units = unit_numbers(np.array(["7", "", "007", "7", ""]))
    assert units[0] == units[3]
    assert sorted(set(units)) == [0, 1, 2, 3]


def test_colour_baseline_weighs_a_narrow_column_like_a_wide_one():
    train = np.array([[0.0, 0], [100, 0], [140, 1]]).repeat(3, axis=1)
    query = np.array([[105.0, 1], [10, 0]]).repeat(3, axis=1)
    found = baseline_predictions(train, np.array([1, 1, 0]), query)
    assert found["colour"].tolist() == [0, 1]
    assert found["majority"].tolist() == [1, 1]
