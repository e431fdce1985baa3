"""A study's differences and verdicts, on predictions whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from oscc_tl.runs.comparing.differences import Estimate
from oscc_tl.studies.design import Arm, Study
from oscc_tl.studies.findings import findings_of, unpaired_difference
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions
from tests.runs.simulated import make_record

IMAGES = np.arange(400)


def predictions(seed, skill=2.0, images=IMAGES, heat=1.0, grouped=True):
    """Calibrated once divided by the temperature, which is `heat`."""
    labels = images // 10 % 2
    evidence = np.random.default_rng(seed).normal(skill * (labels - 0.5))
    logits = np.column_stack([0 * evidence, skill * evidence * heat])
    rows = pd.DataFrame({"path": images + 1000 * seed, "label": labels, "digest": images})
    rows = rows.assign(group=images // 10 if grouped else "").astype(str)
    return Predictions.of(make_record(["0", "1"]).task, rows, logits, Calibration(temperature=heat))


def finding(reference, arm, score="balanced_accuracy"):
    study = Study("test", [Arm({"step": "a"}), Arm({"step": "b"})], (), scores=(score,))
    return findings_of(study, {"a": reference, "b": arm})[1]


@pytest.mark.parametrize(
    ("skills", "verdict"),
    [
        ((4, 4), "helps"),
        ((0.5, 0.5), "harms"),
        ((2, 2), "no difference shown"),
        ((8, 8, 8, 1.5), "no difference shown: seeds disagree"),
    ],
)
def test_verdicts(skills, verdict):
    reference = [predictions(seed) for seed in range(len(skills))]
    arm = [predictions(10 + seed, skill) for seed, skill in enumerate(skills)]
    assert finding(reference, arm).verdict == verdict


def test_overconfidence_harms_the_ece_only_before_the_temperature():
    reference, arm = [predictions(0, 1)], [predictions(0, 1, heat=8.0)]
    before = finding(reference, arm, "ece_before_temperature")
    confidence = expit(np.abs(arm[0].logits[:, 1]))
    assert before.verdict == "harms"
    assert before.estimate.value == pytest.approx(confidence.mean() - arm[0].right.mean(), abs=0.02)
    assert finding(reference, arm, "ece").difference.value == pytest.approx(0, abs=1e-6)


def test_equally_calibrated_arms_are_rarely_told_apart():
    pairs = (([predictions(n)], [predictions(100 + n)]) for n in range(20))
    assert sum(finding(*pair, "ece").verdict != "no difference shown" for pair in pairs) <= 2


@pytest.mark.parametrize("grouped", [True, False])
def test_seeds_with_their_own_test_sets_are_pooled_and_a_repeat_adds_no_evidence(grouped):
    def arm(skill, *sets):
        return [predictions(0, skill, images, grouped=grouped) for images in sets]

    once = finding(arm(1, IMAGES), arm(2, IMAGES))
    sets = IMAGES, IMAGES, IMAGES[:-1]
    thrice = finding(arm(1, *sets), arm(2, *sets))
    labels = np.concatenate([part.labels for part in arm(2, *sets)])
    calls = np.concatenate([part.logits.argmax(axis=1) for part in arm(2, *sets)])
    assert thrice.estimate.value == pytest.approx(balanced_accuracy_score(labels, calls))
    assert thrice.difference == pytest.approx(once.difference, abs=0.005)


def test_one_seed_too_sure_and_one_too_unsure_do_not_cancel():
    def arm(*heats):
        sets = IMAGES, IMAGES + len(IMAGES)
        return [predictions(n, images=sets[n], heat=heat) for n, heat in enumerate(heats)]

    study = Study("s", [Arm({"loss": "a"}), Arm({"loss": "b"})], (), ("ece_before_temperature",))
    arms = {a.stem: parts for a, parts in zip(study.arms, (arm(1, 1), arm(0.4, 4)), strict=True)}
    first, second = findings_of(study, arms)
    assert second.estimate.value == pytest.approx(np.mean(second.seeds))
    assert second.difference.value == pytest.approx(np.mean(second.seeds) - np.mean(first.seeds))


def test_the_unpaired_interval_is_newcombes():
    first, second = (
        Estimate(hits / n, *proportion_confint(hits, n, method="wilson"))
        for hits, n in ((56, 70), (48, 80))
    )
    expected = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    assert unpaired_difference(first, second) == pytest.approx((0.2, *expected))
