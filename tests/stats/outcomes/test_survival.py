import itertools

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from oscc_tl.stats.outcomes import survival
from oscc_tl.stats.outcomes.cox import CoxLoss, cox_coefficient, fit_cox
from oscc_tl.stats.outcomes.linear import fit_linear
from oscc_tl.stats.outcomes.resampling import resample

# Weeks in remission in Freireich's trial (Blood, 1963), the textbooks' example. Minus is censored.
TREATED = [6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34, -35]
PLACEBO = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
WEEKS, RELAPSED = np.abs(TREATED + PLACEBO), np.greater(TREATED + PLACEBO, 0).astype(float)
ON_PLACEBO = np.arange(42) >= 21


def cohort(seed, count=120, width=3, effect=0.8):
    """Whole months, so with many ties."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width))
    ends, lost = random.exponential(10 * np.exp(-effect * x[:, 0])), random.exponential(15, count)
    return x, np.ceil(np.minimum(ends, lost)), (ends <= lost).astype(float)


def c_index(time, event, risk, units=None, folds=None, weights=None):
    units = np.arange(len(time)) if units is None else units
    weights = np.ones(units.max() + 1) if weights is None else weights
    folds = np.zeros(len(time)) if folds is None else folds
    return survival.concordance(time, event, risk, units, folds)(weights[:, None])["c_index"][0]


def test_the_textbook_trial():
    curve = survival.kaplan_meier(WEEKS[:21], RELAPSED[:21])
    printed = {6: 0.857, 7: 0.807, 10: 0.753, 13: 0.690, 16: 0.627, 22: 0.538, 23: 0.448}
    assert {week: round(curve.at(week)[0], 3) for week in printed} == printed
    assert curve.at(6)[1:] == pytest.approx((0.620, 0.952), abs=1e-3)
    assert curve.median == 23 and np.isnan(curve.at(36)[0])
    assert survival.at_risk(WEEKS[:21], np.array([0, 10, 20, 30])).tolist() == [21, 15, 8, 4]
    assert survival.log_rank(WEEKS, RELAPSED, ON_PLACEBO)[0] == pytest.approx(16.79, abs=0.01)
    ratios = np.exp(cox_coefficient(WEEKS, RELAPSED, ON_PLACEBO * 1.0))
    assert ratios == pytest.approx((4.82, 2.15, 10.81), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_statsmodels_agrees(seed):
    x, time, event = cohort(seed)
    model, tried = PHReg(time, x, event, ties="efron"), np.array([0.3, -1.0, 0.1])
    value, gradient = CoxLoss(time, event)(x @ tried[:, None])
    assert -value == pytest.approx(model.loglike(tried))
    assert -x.T @ gradient[:, 0] == pytest.approx(model.score(tried))
    kernel = fit_linear(CoxLoss(time, event), x, 1, 0.0)[0]
    assert kernel[:, 0] == pytest.approx(model.fit().params, abs=1e-4)
    alone = PHReg(time, x[:, :1], event, ties="efron").fit()
    expected = (*alone.params, *alone.conf_int()[0])
    assert cox_coefficient(time, event, x[:, 0]) == pytest.approx(expected, abs=1e-5)

    high = x[:, 1] > 0
    assert survival.log_rank(time, event, high) == pytest.approx(survdiff(time, event, high))
    theirs, ours = SurvfuncRight(time, event), survival.kaplan_meier(time, event)
    assert [ours.at(moment)[0] for moment in theirs.surv_times] == pytest.approx(theirs.surv_prob)
    reverse = SurvfuncRight(time, 1 - event).quantile(0.5)
    assert survival.median_follow_up(time, event) == reverse


@pytest.mark.parametrize("seed", range(3))
def test_the_c_index_counts_the_pairs_of_each_fold(seed):
    random = np.random.default_rng(seed)
    _, time, event = cohort(seed, 30)
    units = random.permutation(np.append(np.arange(30), random.integers(0, 30, 30)))
    time, event, folds = time[units], event[units], units % 3
    risk, weights = random.integers(0, 6, 60), random.exponential(size=30)
    right = pairs = 0
    for a, b in itertools.permutations(range(60), 2):
        if folds[a] == folds[b] and event[a] and (time[a], 0) < (time[b], 1 - event[b]):
            weight = weights[units[a]] * weights[units[b]]
            right, pairs = right + weight * (np.sign(risk[a] - risk[b]) + 1) / 2, pairs + weight
    assert c_index(time, event, risk, units, folds, weights) == pytest.approx(right / pairs)
    rescaled = risk * (1 + folds) + 100 * folds
    assert c_index(time, event, rescaled, units, folds, weights) == pytest.approx(right / pairs)


def test_what_cannot_be_estimated_is_undefined():
    time, none, high = np.arange(1.0, 7), np.zeros(6), np.arange(6) < 3
    assert np.isnan(c_index(time, none, time))
    assert np.isnan(survival.log_rank(time, none, high)).all()
    assert np.isnan(survival.log_rank(time, none + 1, time > 0)).all()
    for event, values in ((none, high), (high, high), (none + 1, none)):
        assert np.isnan(cox_coefficient(time, event * 1.0, values * 1.0)).all()


def test_the_interval_of_the_c_index_holds_the_truth():
    x, time, event = cohort(99, 2000)
    truth, held = c_index(time, event, x[:, 0]), 0
    for seed in range(100):
        x, time, event = cohort(seed, 30)
        scores = survival.concordance(time, event, x[:, 0], np.arange(30), np.zeros(30))
        result = resample(scores, np.arange(30), survival.SURVIVAL_LIMITS, event, 300)
        low, high = result.interval("c_index")
        held += low <= truth <= high
    assert held >= 92


def test_the_penalised_fit_finds_a_signal_and_no_more():
    x, time, event = cohort(0, 400, 60, effect=1.2)
    x, rows = x / np.sqrt(60), np.arange(200)
    folds = [(rows[rows % 5 != fold], rows[fold::5]) for fold in range(5)]
    found = fit_cox(x[:200], time[:200], event[:200], folds)
    assert c_index(time[200:], event[200:], x[200:] @ found.kernel[:, 0]) > 0.66
    # At the optimum the likelihood's pull and the penalty's cancel.
    pull = PHReg(time[:200], x[:200], event[:200], ties="efron").score(found.kernel[:, 0])
    assert pull == pytest.approx(found.strength * event[:200].sum() * found.kernel[:, 0], abs=1e-3)
    shuffled = (np.random.default_rng(seed).permutation(x[:200]) for seed in range(5))
    strengths = [fit_cox(noise, time[:200], event[:200], folds).strength for noise in shuffled]
    assert np.median(strengths) > 5 * found.strength


def test_true_chances_of_survival_are_calibrated():
    x, time, event = cohort(1, 3000)
    chances = np.exp(-5 / (10 * np.exp(-0.8 * x[:, 0])))
    points = survival.survival_calibration(time, event, chances, 5)
    assert [point["count"] for point in points] == [600] * 5
    assert all(abs(point["predicted"] - point["observed"]) < 0.06 for point in points)
