import itertools

import numpy as np
import pytest
from scipy import stats

from oscc_tl.stats.bootstrap import bootstrap
from oscc_tl.stats.scores import OVERALL_SCORES, Tally


def resample(labels, right, units, resamples=1000):
    probabilities = 0.1 + 0.8 * np.eye(2)[np.where(right, labels, 1 - labels)]
    return bootstrap(Tally(labels, probabilities, units, 1), resamples)


@pytest.mark.parametrize("wrong", [0, 8, 60])
def test_independent_images_get_the_exact_binomial_interval(wrong):
    images = np.arange(400)
    result = resample(images % 2, images >= wrong, images)
    exact = stats.binomtest(400 - wrong, 400).proportion_ci()
    assert result.interval("accuracy") == pytest.approx(exact)
    for name in ("recall", "specificity", "precision", "npv"):
        of_a_class = stats.binomtest(200 - wrong // 2, 200).proportion_ci()
        assert result.interval(name) == pytest.approx(of_a_class)
    # The draws themselves arrive there too.
    result.binomial = ()
    assert result.interval("accuracy") == pytest.approx(exact, abs=0.004)


def test_copying_each_patients_tile_does_not_narrow_the_interval():
    patients = np.arange(40)
    once = resample(patients % 2, patients >= 8, patients)
    copied = resample(*(values.repeat(30) for values in (patients % 2, patients >= 8, patients)))
    for name in OVERALL_SCORES:
        assert copied.interval(name) == pytest.approx(once.interval(name), abs=0.03), name


def test_a_perfect_score_counts_each_group_once():
    units = np.arange(200) // 20
    result = resample(units % 2, np.ones(200, bool), units)
    low, high = stats.binomtest(10, 10).proportion_ci()
    assert result.interval("accuracy") == pytest.approx([low, high], abs=1e-4)
    assert result.interval("ece")[1] >= 1 - low


def test_one_wrong_tile_in_2000_does_not_narrow_the_interval():
    units = np.arange(2000) // 200
    low, high = resample(units % 2, np.arange(2000) > 0, units).interval("accuracy")
    assert 0.68 < low < stats.binomtest(10, 10).proportion_ci().low and high > 0.9995


def random_study(random):
    """Labels and units of a few uneven groups, of which both classes have two or more."""
    groups = random.integers(4, 15)
    units = np.repeat(np.arange(groups), random.integers(1, random.choice([2, 5, 40]), groups))
    mixed = random.random(len(units)) < random.choice([0, 0.4])
    return np.where(mixed & (units > 3), 1 - units % 2, units % 2), units


@pytest.mark.parametrize("seed", range(15))
def test_one_more_error_never_raises_the_lower_end(seed):
    random = np.random.default_rng(seed)
    labels, units = random_study(random)
    right = random.random(len(units)) < random.choice([1, 0.9, 0.6])
    # An error can raise these two scores themselves.
    names, before = sorted(set(OVERALL_SCORES) - {"ece", "average_precision"}), np.nan
    for image in random.permutation(np.flatnonzero(right))[:8]:
        result = resample(labels, right, units, 200)
        lows = np.array([result.interval(name)[0] for name in names])
        assert not (lows > before + 1e-6).any(), dict(zip(names, lows - before, strict=True))
        before, right[image] = lows, False


@pytest.mark.parametrize("seed", range(15))
def test_a_difference_is_never_of_zero_width(seed):
    random = np.random.default_rng(seed)
    labels, units = random_study(random)
    kinds = [units >= 0, units < 0, labels == 0, random.random(len(units)) < 0.8]
    results = [resample(labels, right, units, 200) for right in kinds]
    for a, b in itertools.product(results, repeat=2):
        for name in ("accuracy", "balanced_accuracy", "recall", "specificity", "auroc", "ece"):
            estimate, low, high = a.difference(b, name)
            assert low <= estimate <= high and high - low > 0.01, name


def test_a_lead_on_four_patients_may_be_chance():
    units = np.arange(800) // 200
    perfect, one_class = (resample(units % 2, right, units) for right in (units >= 0, units % 2))
    estimate, low, _ = perfect.difference(one_class, "balanced_accuracy")
    assert estimate == 0.5 and low < 0


def test_ece_on_two_groups_is_as_wide_as_two_groups_allow():
    units = np.arange(400) // 200
    low, high = resample(units, np.arange(400) % 20 < 7, units).interval("ece")
    assert low < 0.1 and high > 0.9


@pytest.mark.parametrize(
    "matrix", [[[1, 5], [0, 8]], [[3, 0], [0, 3]], [[5, 1], [1, 7]], [[9, 6], [4, 11]]]
)
def test_mcc_leaves_out_zero_only_where_fishers_test_does(matrix):
    labels, right = np.repeat([[0, 0, 1, 1], [1, 0, 0, 1]], np.ravel(matrix), axis=1)
    low = resample(labels, right, np.arange(len(labels))).interval("mcc")[0]
    assert (low > 0) == (stats.fisher_exact(matrix, "greater").pvalue < 0.025)


def test_with_many_groups_an_interval_is_hardly_wider_than_students():
    random, units = np.random.default_rng(0), np.arange(3000) // 10
    right = random.random(3000) < random.beta(4, 1, 300)[units]
    expected = stats.ttest_1samp(right.reshape(300, 10).mean(axis=1), 0).confidence_interval()
    interval = resample(units % 2, right, units).interval("accuracy")
    assert interval == pytest.approx(expected, abs=0.005)


def test_a_difference_matches_the_paired_t_test_over_many_groups():
    random, units = np.random.default_rng(1), np.arange(2400) // 40
    labels, (a, b) = np.arange(2400) % 2, random.random((2, 2400)) < [[0.82], [0.8]]
    first, second = resample(labels, a, units), resample(labels, b, units)
    expected = stats.ttest_rel(*(right.reshape(60, 40).mean(axis=1) for right in (a, b)))
    _, *interval = first.difference(second, "accuracy")
    assert interval == pytest.approx(expected.confidence_interval(), abs=0.003)
    assert first.difference_p(second, "accuracy") == pytest.approx(expected.pvalue, abs=0.06)


def test_a_score_that_rests_on_one_group_has_no_interval():
    units = np.arange(50) // 10
    result = resample((units == 0).astype(int), np.arange(50) % 5 > 0, units)
    assert np.isnan(result.interval("recall")).all()
    assert np.isfinite(result.interval("specificity")).all()


@pytest.mark.parametrize("seed", range(20))
def test_an_interval_holds_its_estimate_on_any_small_sample(seed):
    random = np.random.default_rng(seed)
    images, classes = random.integers(1, 30), random.integers(2, 5)
    units = np.unique(random.integers(6, size=images), return_inverse=True)[1]
    probabilities = random.dirichlet(np.ones(classes), images)
    with np.errstate(divide="raise", invalid="raise"):
        result = bootstrap(Tally(random.integers(classes, size=images), probabilities, units, None))
    for name in OVERALL_SCORES:
        interval = result.interval(name)
        low, high = interval
        assert np.isnan(interval).all() or -1 <= low <= result.observed[name] <= high <= 1, name
