import numpy as np
import pytest
from scipy.special import expit, logit

from oscc_tl.stats.aggregation import allowance, odds_cutoff, top_means, worst_odds
from oscc_tl.stats.binning import subgroup_names
from oscc_tl.stats.decisions import cautious_threshold

WELL = np.array([True, False])


def test_top_is_the_mean_of_the_most_suspicious_twentieth():
    random = np.random.default_rng(0)
    units = random.permutation(np.repeat([0, 1, 2], [1, 20, 61]))
    probabilities = random.dirichlet([1, 1, 1], len(units))
    for unit, top in enumerate([1, 1, 4]):
        own = probabilities[units == unit]
        expected = own[np.argsort(own[:, 1])[:top]].mean(axis=0)
        assert top_means(probabilities, units, 1)[unit] == pytest.approx(expected)
        best = np.sort(own, axis=0)[-top:].mean(axis=0)
        assert top_means(probabilities, units, None)[unit] == pytest.approx(best / best.sum())


@pytest.mark.parametrize(("positives", "least"), [(3, 0.88), (19, 0.94), (50, 0.95)])
def test_a_threshold_keeps_its_sensitivity_on_new_patients(positives, least):
    random, sick = np.random.default_rng(0), np.arange(2 * positives) < positives

    def draw(kinds):
        return np.where(kinds, random.beta(6, 2, len(kinds)), random.beta(2, 6, len(kinds)))

    thresholds = np.array([cautious_threshold(draw(sick), sick, 0.95) for _ in range(300)])
    assert least < np.mean(draw(np.ones(2000))[:, None] >= thresholds) < 0.98


def subgroups(cells):
    return list(dict.fromkeys(subgroup_names(np.array(cells), np.arange(len(cells))).values()))


def test_measurements_are_cut_and_categories_are_not():
    ages = [str(age) for age in range(5, 17)]
    quarters = ["5 to 7", "8 to 10", "11 to 13", "14 to 16"]
    assert subgroups(ages) == subgroups([f"{age}.0" for age in ages]) == quarters
    assert subgroups([*ages, "", "unknown"]) == [*quarters, "", "unknown"]
    assert subgroups([f"{age},5" for age in ages])[0] == "5.5 to 7.5"
    assert subgroups(ages[:8]) == ["5 to 6", "7 to 8", "9 to 10", "11 to 12"]
    assert subgroups(["10", "2", "1"] * 9) == ["1", "2", "10"]
    assert subgroups(["100x", "40x", "400x"]) == ["40x", "100x", "400x"]
    assert len(subgroups([f"{number:03}" for number in range(12)])) == 12


def test_false_alarms_of_top_do_not_grow_with_the_number_of_tiles():
    random, sizes = np.random.default_rng(0), np.array([4, 16, 100, 1000])
    healthy = np.quantile(expit(random.normal(-2, 2, 500)), np.linspace(0, 1, 41))

    def called(size, lesion=0):
        odds = random.normal(-2, 2, (300, size))
        odds[:, :lesion] = 6
        ill, units = expit(odds.ravel()), np.repeat(np.arange(300), size)
        top = top_means(np.column_stack([1 - ill, ill]), units, 0)[:, 1]
        return np.mean(logit(top) > allowance(healthy, np.array([size])))

    alarms = list(map(called, sizes))
    assert alarms == sorted(alarms, reverse=True) and alarms[0] < 0.16 and alarms[2] == 0
    assert called(100, lesion=5) == 1


def test_worst_is_the_mean_of_the_odds_over_a_cut_off_that_rises_with_the_rows():
    ill, units = np.array([0.2, 0.2, 0.9, *[0.5] * 100]), np.array([0, 1, 1, *[2] * 100])
    logits = worst_odds(np.column_stack([1 - ill, ill]), units, WELL, np.full(3, 4.0))
    expected = [0.25, (0.25 + 9) / 2 / 4 ** (np.log(2) / np.log(100)), 1 / 4]
    np.testing.assert_allclose(np.exp(logits), np.column_stack([np.ones(3), expected]))


@pytest.mark.parametrize("alike", [0.0, 0.7, 1.0])
def test_worst_calls_under_a_tenth_of_healthy_pictures_however_large_or_alike(alike):
    random = np.random.default_rng(0)

    def healthy(pictures, tiles):
        """Calibrated: the classes' log-odds have a spread of 2, and so means of ∓2."""
        shared, own = random.normal(size=(pictures, 1)), random.normal(size=(pictures, tiles))
        ill = expit(-2 + 2 * (alike * shared + np.sqrt(1 - alike**2) * own)).ravel()
        return np.column_stack([1 - ill, ill])

    cutoffs = np.full(300, odds_cutoff(healthy(2000, 1), WELL))
    for tiles in (100, 1000):
        logits = worst_odds(healthy(300, tiles), np.arange(300).repeat(tiles), WELL, cutoffs)
        assert np.mean(logits[:, 1] > 0) < 0.1
