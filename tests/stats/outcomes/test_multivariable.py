import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

from oscc_tl.stats.outcomes.multivariable import (
    cox_regression,
    linear_regression,
    logistic_regression,
)


def cohort(seed, count=150):
    random = np.random.default_rng(seed)
    x = np.column_stack(
        [random.normal(size=count), random.normal(60, 12, count), random.random(count) < 0.3]
    )
    return random, x, x @ [0.6, 0.03, -0.5] - 1.7


def assert_same(ours, theirs, terms=slice(None)):
    expected = np.column_stack([theirs.params, theirs.conf_int(), theirs.pvalues])[terms]
    np.testing.assert_allclose(np.transpose(ours), expected, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_each_regression_is_statsmodels(seed):
    random, x, load = cohort(seed)
    time, event = np.ceil(random.exponential(9 * np.exp(-load))), random.random(len(x)) < 0.7
    theirs = sm.PHReg(time, x, event, ties="efron").fit()
    assert_same(cox_regression(x, np.column_stack([time, event])), theirs)

    latent, rest = load + random.logistic(size=len(x)), slice(1, None)
    theirs = sm.Logit(latent > 0, sm.add_constant(x)).fit(disp=False)
    assert_same(logistic_regression(x, latent > 0), theirs, rest)
    assert_same(linear_regression(x, latent), sm.OLS(latent, sm.add_constant(x)).fit(), rest)

    grades = np.digitize(latent, [-1, 0, 1.5])
    theirs = OrderedModel(grades, x, distr="logit").fit(method="newton", disp=False)
    assert_same(logistic_regression(x, grades), theirs, slice(3))


@pytest.mark.filterwarnings("error")
def test_what_the_data_cannot_settle_is_nan_and_spoils_nothing_else():
    random, x, load = cohort(0)
    sick = load + random.logistic(size=len(x)) > 0
    never = ~sick & (np.arange(len(x)) < 20)
    terms = np.column_stack([x, never, np.ones(len(x)), 2 * x[:, 1]])
    truth = np.column_stack([random.exponential(size=len(x)), sick])
    for fit, outcome in ((logistic_regression, sick), (cox_regression, truth)):
        found, without = np.array(fit(terms, outcome)), fit(x[~never], outcome[~never])
        assert np.isnan(found[:, 3:]).all()
        np.testing.assert_allclose(found[:, :3], without, rtol=1e-2, atol=1e-3)
    assert np.isnan(logistic_regression(x, sick & False)).all()
    assert np.isnan(logistic_regression(x[:, :1], x[:, 0] > 0)).all()
    assert np.isnan(cox_regression(x, truth * [1, 0])).all()
    assert np.isnan(linear_regression(x[:3], load[:3])).all()
