import numpy as np
import pytest
from scipy import stats

from oscc_tl.stats.mcnemar import cochran_q, mcnemar_one_model, mcnemar_two_models
from oscc_tl.stats.sign_flip import sign_flip_p

A = np.repeat([True, False, True], [18, 33, 100])
B = np.repeat([False, True, True], [18, 33, 100])


def test_mcnemar_on_18_against_33():
    result = mcnemar_two_models(A, B)
    assert (result["only_a_right"], result["only_b_right"]) == (18, 33)
    assert result["mcnemar_chi2"] == pytest.approx(3.843, abs=5e-4)
    assert result["mcnemar_exact_p"] == pytest.approx(stats.binomtest(18, 51).pvalue)


def test_a_model_against_itself_or_an_equal_has_p_of_one():
    for a, b in [(A, A), (A[:36], ~A[:36])]:
        result = mcnemar_two_models(a, b)
        assert result["mcnemar_exact_p"] == result["mcnemar_chi2_p"] == 1
    assert sign_flip_p(A, A, np.arange(len(A))) == cochran_q(np.column_stack([A] * 3))["p"] == 1


def test_the_one_model_test_is_uncorrected():
    result, expected = mcnemar_one_model(18, 33), stats.chisquare([18, 33])
    assert (result["chi2"], result["p"]) == pytest.approx((225 / 51, expected.pvalue))
    assert mcnemar_one_model(0, 0)["chi2"] is None


def test_cochrans_q_equals_friedmans_test_on_right_and_wrong():
    right = np.random.default_rng(0).random((80, 3)) < [0.6, 0.7, 0.9]
    expected = stats.friedmanchisquare(*right.T.astype(float))
    assert (cochran_q(right)["q"], cochran_q(right)["p"]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("seed", range(5))
def test_sign_flips_equal_a_full_enumeration(seed):
    a, b = np.random.default_rng(seed).random((2, 9, 20)) < [[[0.8]], [[0.7]]]
    leads = a.sum(axis=1) - b.sum(axis=1)
    expected = stats.permutation_test([leads], np.sum, permutation_type="samples").pvalue
    assert sign_flip_p(a.ravel(), b.ravel(), np.arange(180) // 20) == pytest.approx(expected)


def test_sign_flips_of_single_images_are_the_exact_mcnemar_test():
    assert sign_flip_p(A, B, np.arange(len(A))) == pytest.approx(stats.binomtest(18, 51).pvalue)
