import numpy as np
import pytest
from scipy import stats

from oscc_tl.stats.bootstrap import bootstrap
from oscc_tl.stats.scores import OVERALL_SCORES, Scorer


def resample(labels, right, units, resamples=1000):
    probabilities = 0.1 + 0.8 * np.eye(2)[np.where(right, labels, 1 - labels)]
    return bootstrap(Scorer(labels, probabilities, units, 1), resamples)


@pytest.mark.parametrize("wrong", [0, 8, 60])
def test_independent_images_get_the_exact_binomial_interval(wrong):
    images = np.arange(400)
    interval = resample(images % 2, images >= wrong, images).interval("accuracy")
    assert interval == pytest.approx(stats.binomtest(400 - wrong, 400).proportion_ci(), abs=0.003)


def test_copying_each_patients_tile_does_not_narrow_the_interval():
    patients = np.arange(40)
    once = resample(patients % 2, patients >= 8, patients)
    copied = resample(*(values.repeat(30) for values in (patients % 2, patients >= 8, patients)))
    for name in OVERALL_SCORES:
        assert copied.interval(name) == pytest.approx(once.interval(name)), name


def test_a_perfect_score_counts_each_group_once():
    units = np.arange(200) // 20
    result = resample(units % 2, np.ones(200, bool), units)
    low, high = stats.binomtest(10, 10).proportion_ci()
    assert result.interval("accuracy") == pytest.approx([low, high])
    assert result.interval("ece")[1] >= 1 - low - 1e-9


def test_intervals_cover_the_truth_with_ten_groups():
    random, units = np.random.default_rng(0), np.arange(200) // 20
    covered = []
    for _ in range(250):
        right = random.random(200) < random.beta(4, 1, 10)[units]
        low, high = resample(units % 2, right, units, 200).interval("accuracy")
        covered.append(low <= 0.8 <= high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_a_difference_matches_the_paired_t_interval_over_groups():
    random, units = np.random.default_rng(1), np.arange(600) // 40
    labels, (a, b) = np.arange(600) % 2, random.random((2, 600)) < [[0.9], [0.8]]
    _, *interval = resample(labels, a, units).difference(resample(labels, b, units), "accuracy")
    expected = stats.ttest_rel(*(right.reshape(15, 40).mean(axis=1) for right in (a, b)))
    assert interval == pytest.approx(expected.confidence_interval(), abs=0.003)


def test_the_order_of_the_classes_does_not_change_the_draws():
    units = np.arange(200) // 10
    labels, right = (units < 7).astype(int), np.random.default_rng(2).random(200) < 0.8
    swapped = resample(1 - labels, right, units)
    assert resample(labels, right, units).difference(swapped, "accuracy") == (0, 0, 0)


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
    with np.errstate(all="raise"):
        result = bootstrap(
            Scorer(random.integers(classes, size=images), probabilities, units, None)
        )
    for name in OVERALL_SCORES:
        interval = result.interval(name)
        low, high = interval
        assert np.isnan(interval).all() or -1 <= low <= result.observed[name] <= high <= 1, name
