import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from oscc_tl.stats import calibration
from oscc_tl.stats.calibration import ece, fit_temperature, probabilities_of
from oscc_tl.stats.conformal import conformal_quantile, conformal_sets, set_scores
from oscc_tl.stats.decisions import referral_curve, threshold_for_sensitivity


def calibrated(images, classes, seed=0):
    """Logits, and labels drawn from their softmax."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (images, classes))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_ece_of_the_worked_cases():
    assert ece(np.ones(5), np.zeros(5, bool)) == 1.0
    assert ece(np.array([0.95, 1.0]), np.array([True, False]), bins=10) == pytest.approx(0.475)


def test_adaptive_and_classwise_ece_by_hand():
    confidence, right = np.array([0.9, 0.6, 0.8, 0.7]), np.array([0, 1, 1, 1], bool)
    assert calibration.adaptive_ece(confidence, right, bins=2) == pytest.approx((0.7 + 0.7) / 4)
    probabilities = np.array([[0.7, 0.2, 0.1], [0.7, 0.2, 0.1]])
    expected = (0.2 + 0.3 + 0.1) / 3
    assert calibration.classwise_ece(probabilities, np.array([0, 1])) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 5])
def test_brier_log_loss_and_reliability_equal_scikit_learn(classes):
    logits, labels = calibrated(500, classes)
    scores, p = calibration.calibration_scores(logits, labels, 1.5), probabilities_of(logits, 1.5)
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(labels, p), rel=1e-5)
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(labels, p), rel=1e-5)
    confidence, right = p.max(axis=1), p.argmax(axis=1) == labels
    accuracies, means = calibration_curve(right, confidence, n_bins=15)
    np.testing.assert_allclose(calibration.reliability(confidence, right)[:2], [means, accuracies])


def test_the_floor_is_what_calibrated_models_show():
    shown = []
    for seed in range(100):
        logits, labels = calibrated(750, 4, seed)
        confidence = probabilities_of(logits).max(axis=1)
        shown.append(ece(confidence, logits.argmax(axis=1) == labels))
    assert calibration.ece_floor(confidence)[0] == pytest.approx(np.mean(shown), rel=0.08)


@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_a_known_temperature_is_found(temperature):
    logits, labels = calibrated(20_000, 4)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.03)


@pytest.mark.parametrize(("images", "lead"), [(2, 2), (20, 0.001), (500, 4), (500, 50)])
def test_a_split_without_mistakes_gets_the_rule_of_succession(images, lead):
    labels = np.arange(images) % 2
    logits = lead * np.eye(2)[labels]
    confidence = probabilities_of(logits, fit_temperature(logits, labels)).max()
    assert confidence == pytest.approx((images + 1) / (images + 2), abs=1e-4)


@pytest.mark.parametrize("size", [1e-3, 0.03, 1, 100])
def test_a_small_split_calibrates_logits_of_any_size(size):
    logits, labels = calibrated(5040, 3)
    temperature = fit_temperature(size * logits[:40], labels[:40])
    assert temperature / size == pytest.approx(fit_temperature(logits[:40], labels[:40]), rel=1e-3)
    scores = calibration.calibration_scores(size * logits[40:], labels[40:], temperature)
    assert scores["ece"] < 0.08


def test_conformal_sets_cover_at_the_promised_rate():
    covered = []
    for seed in range(400):
        logits, labels = calibrated(119, 4, seed)
        probabilities = probabilities_of(3 * logits)
        quantile = conformal_quantile(probabilities[:19], labels[:19], 0.9)
        covered.append(set_scores(conformal_sets(probabilities[19:], quantile), labels[19:]))
    assert np.mean([scores["coverage"] for scores in covered]) == pytest.approx(0.9, abs=0.012)


def test_too_few_images_rule_out_no_class():
    probabilities, labels = np.tile([1.0, 0.0], (9, 1)), np.zeros(9, int)
    assert conformal_quantile(probabilities, labels, 0.9) == 0
    assert conformal_quantile(probabilities[:8], labels[:8], 0.9) is None
    assert conformal_sets(probabilities, None).all()


@pytest.mark.parametrize("wanted", [0.07, 0.5, 0.95, 1])
def test_the_threshold_is_the_roc_curves_first_with_that_sensitivity(wanted):
    scores, member = np.random.default_rng(0).random(200), np.arange(200) < 100
    _, sensitivities, thresholds = metrics.roc_curve(member, scores, drop_intermediate=False)
    expected = thresholds[np.argmax(sensitivities >= wanted)]
    assert threshold_for_sensitivity(scores[member], wanted) == expected


def test_referral_keeps_tied_images_together():
    kept, accuracy = referral_curve(np.array([0.6, 0.9, 0.9, 1]), np.array([0, 1, 0, 1], bool))
    assert kept.tolist() == [0.25, 0.75, 1]
    assert accuracy == pytest.approx([1, 2 / 3, 0.5])
