import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from oscc_tl.stats.outcomes import agreement, linear
from oscc_tl.stats.outcomes.resampling import resample


def sample(seed, patients=40, rows=90):
    random = np.random.default_rng(seed)
    units = np.append(np.arange(patients), random.integers(0, patients, rows - patients))
    true = random.integers(0, 4, rows)
    return true, np.clip(true + random.integers(-2, 3, rows), 0, 3), units, random


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_counts_a_patient_that_many_times(seed):
    true, called, units, random = sample(seed)
    weights = random.integers(1, 4, 40)
    y, p = np.repeat(true, weights[units]), np.repeat(called, weights[units])
    ours = agreement.grade_scores(true, called, units)(weights[:, None] * 1.0)
    ours |= agreement.number_scores(true, called, true > 1, units)(weights[:, None] * 1.0)
    assert {name: value[0] for name, value in ours.items()} == pytest.approx(
        {
            "quadratic_kappa": metrics.cohen_kappa_score(y, p, weights="quadratic"),
            "within_one": np.mean(np.abs(y - p) < 2),
            "accuracy": metrics.accuracy_score(y, p),
            "spearman": spearmanr(y, p).statistic,
            "mae": metrics.mean_absolute_error(y, p),
            "r2": metrics.r2_score(y, p),
            "coverage": np.mean(y > 1),
        }
    )


def test_a_grade_that_nobody_has_keeps_its_place():
    true, called = np.array([0, 0, 1, 3, 3]), np.array([0, 1, 1, 1, 3])
    ours = agreement.grade_scores(true, called, np.arange(5))(np.ones((5, 1)))["quadratic_kappa"]
    # The squared errors average 1, and 71 / 25 over all 25 pairings.
    assert ours == pytest.approx(1 - 25 / 71)


def numbers(true, predicted, units):
    scores = agreement.number_scores(true, predicted, true > 0, units)
    return resample(scores, units, agreement.NUMBER_LIMITS, resamples=300)


def test_intervals_hold_the_truth_and_count_patients():
    # For errors of SD 1 on numbers whose variance is 2.
    truths = {"mae": np.sqrt(2 / np.pi), "r2": 0.5, "spearman": 6 / np.pi * np.arcsin(0.5**1.5)}
    held, false_gains, units = dict.fromkeys(truths, 0), 0, np.arange(30)
    for seed in range(100):
        signal, noise = np.random.default_rng(seed).normal(size=(2, 30))
        result = numbers(signal + noise, signal, units)
        for name, truth in truths.items():
            low, high = result.interval(name)
            held[name] += low <= truth <= high
        false_gains += result.difference_p(numbers(signal + noise, noise, units), "mae") < 0.05
    assert min(held.values()) >= 90 and false_gains <= 10
    assert result.difference(result, "spearman") == pytest.approx((0, -0.136, 0.136), abs=1e-3)
    copied = numbers(*(np.repeat(each, 5) for each in (signal + noise, signal, units)))
    assert all(copied.interval(name) == pytest.approx(result.interval(name)) for name in truths)


def test_one_true_value_has_no_agreement():
    true, called, units = np.full(7, 0.1), np.arange(7.0), np.arange(7)
    result = numbers(true, called, units)
    assert np.isnan([result.observed["r2"], *result.interval("spearman")]).all()
    assert np.isnan(agreement.grade_scores(true, called, units)(np.ones((7, 1)))["quadratic_kappa"])


def test_linear_fits_are_scikit_learns():
    true, called, _, random = sample(0, rows=300)
    x = np.column_stack([called, random.normal(size=(300, 2))])
    kernel, bias, _ = linear.fit_linear(linear.squared_loss(true), x, 1, 3.0)
    assert (x @ kernel + bias)[:, 0] == pytest.approx(Ridge(3).fit(x, true).predict(x), abs=1e-3)
    kernel = linear.fit_linear(linear.class_loss(true, 1.0 + true), x, 4, 2.0)[0]
    theirs = LogisticRegression(C=0.5, tol=1e-8).fit(x, true, 1.0 + true)
    assert pytest.approx(theirs.coef_, abs=3e-3) == kernel.T
    kernel = linear.fit_linear(linear.grade_loss(true), x, 3, 2.0)[0]
    each = [LogisticRegression(C=0.5).fit(x, true > cut).coef_[0] for cut in range(3)]
    assert pytest.approx(np.array(each), abs=3e-3) == kernel.T


def test_a_slope_follows_the_data_but_never_reverses():
    true = np.random.default_rng(0).normal(size=500)
    for factor, expected in ((0.5, 2), (-1, linear.LEAST_SLOPE)):
        terms = factor * true[:, None, None]
        slopes = linear.fit_linear(linear.squared_loss(true), np.zeros((500, 0)), 1, 0.0, terms)[2]
        assert slopes == pytest.approx([expected], abs=0.01)
