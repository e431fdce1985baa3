import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_estimating_equations import GEE

from oscc_tl.stats.bootstrap import bootstrap
from oscc_tl.stats.risk import decision_curve, recalibration, risk_curve
from oscc_tl.stats.roc import delong_p, mean_roc_curve, roc_band
from oscc_tl.stats.scores import Tally

RANDOM = np.random.default_rng(0)
UNITS = np.arange(300) // 10
LOG_ODDS = RANDOM.normal(0, 2, 300)
SICK = RANDOM.random(300) < expit(0.6 * LOG_ODDS - 0.5 + RANDOM.normal(0, 0.7, 30)[UNITS])


def test_slope_and_intercept_equal_statsmodels():
    found, ones = recalibration(SICK, LOG_ODDS, UNITS), np.ones((300, 1))
    for name, terms, offset in (
        ("slope", np.column_stack([ones, LOG_ODDS]), None),
        ("intercept", ones, LOG_ODDS),
    ):
        model = GEE(SICK.astype(float), terms, UNITS, family=Binomial(), offset=offset)
        fit = model.fit(cov_type="bias_reduced")
        expected = stats.t.interval(0.95, 30 - terms.shape[1], fit.params[-1], fit.bse[-1])
        assert found[name] == pytest.approx(fit.params[-1], rel=1e-5)
        assert found["intervals"][name] == pytest.approx(expected, rel=1e-4)


def test_classes_that_do_not_overlap_have_no_slope():
    found = recalibration(LOG_ODDS > 0, LOG_ODDS, UNITS)
    assert np.isnan(found["slope"]) and np.isfinite(found["intercept"])
    assert np.isnan(recalibration(SICK, np.zeros(300), UNITS)["slope"])


def test_the_risk_curve_equals_scikit_learns():
    curve = risk_curve(SICK, expit(LOG_ODDS), np.arange(300))
    expected = calibration_curve(SICK, expit(LOG_ODDS), n_bins=10, strategy="quantile")
    for key, values in zip(("observed", "predicted"), expected, strict=True):
        assert [point[key] for point in curve] == pytest.approx(values)
    exact = stats.binomtest(round(30 * curve[4]["observed"]), 30).proportion_ci()
    assert (curve[4]["low"], curve[4]["high"]) == pytest.approx(exact)


def test_net_benefit_of_the_worked_example():
    # Vickers and Elkin (2006): 87 of 902 are ill. At 10%, 65 of them and 225 others are called.
    sick, risk = np.repeat([[1, 1, 0, 0], [0.3, 0.05, 0.3, 0.05]], [65, 22, 225, 590], axis=1)
    curve = decision_curve(sick > 0, risk)
    at = curve["thresholds"].tolist().index(0.1)
    assert curve["model"][at] == pytest.approx(0.0443, abs=5e-5)
    assert curve["treat_all"][at] == pytest.approx((87 - 815 / 9) / 902)


def test_the_roc_band_is_near_a_plain_bootstrap_of_many_groups():
    random, units = np.random.default_rng(1), np.arange(1200) // 2
    sick = units % 2 == 0
    scores = 1.2 * sick + random.normal(size=600)[units] + random.normal(0, 0.3, 1200)
    rates, low, high = roc_band(sick, scores, units)
    draws = [np.bincount(random.integers(600, size=600), None, 600)[units] for _ in range(150)]
    curves = (metrics.roc_curve(sick, scores, sample_weight=weights)[:2] for weights in draws)
    expected = np.quantile([np.interp(rates, *curve) for curve in curves], [0.025, 0.975], axis=0)
    assert np.abs(np.array([low, high]) - expected)[:, 10:].mean() < 0.01
    own = np.interp(rates, *metrics.roc_curve(sick, scores)[:2])
    assert (low <= own).all() and (own <= high).all()


def test_a_perfect_curve_on_few_groups_has_a_wide_band():
    units = np.arange(500) // 50
    _, low, high = roc_band(units % 2 == 0, 1.0 - units % 2, units)
    assert low[90] == pytest.approx(stats.binomtest(5, 5).proportion_ci().low, abs=0.06)
    assert low[20] == 0 and high[20] == 1


def test_the_mean_curve_has_the_mean_area():
    labels, probabilities = np.arange(300) % 3, np.random.default_rng(2).dirichlet([1] * 3, 300)
    expected = metrics.roc_auc_score(labels, probabilities, multi_class="ovr")
    area = metrics.auc(*mean_roc_curve(labels, probabilities, None))
    assert area == pytest.approx(expected, abs=0.01)


def test_delongs_test_equals_the_jackknife_of_scikit_learns_auroc():
    sick = SICK[:40]
    a, b = LOG_ODDS[:40].round(), (LOG_ODDS[:40] + 2 * LOG_ODDS[40:80]).round()

    def lead(kept):
        return np.subtract(*(metrics.roc_auc_score(sick[kept], s[kept]) for s in (a, b)))

    without = np.array([lead(np.arange(40) != case) for case in range(40)])
    variance = sum((kind.sum() - 1) * without[kind].var() for kind in (sick, ~sick))
    z = lead(np.arange(40)) / np.sqrt(variance)
    assert delong_p(sick, a, b) == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert delong_p(sick, a, a) == 1


def test_the_auroc_test_by_groups_ignores_copies_and_agrees_with_delong():
    a, b = LOG_ODDS, LOG_ODDS + np.random.default_rng(3).normal(0, 1, 300)
    risks = (expit(np.outer(odds, [-1, 1])).repeat(4, axis=0) for odds in (a, b))
    labels, units = SICK.astype(int).repeat(4), np.arange(300).repeat(4)
    first, second = (bootstrap(Tally(labels, risk, units, 1)) for risk in risks)
    z = stats.norm.isf([first.difference_p(second, "auroc") / 2, delong_p(SICK, a, b) / 2])
    assert z[0] == pytest.approx(z[1], rel=0.1)
