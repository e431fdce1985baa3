"""What `adapt` refits, on simulated laboratories whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

from oscc_tl.jobs.adapting.cases import BIAS_SD, SLOPE_SD, Correction, LocalCases, Version
from oscc_tl.jobs.adapting.model_selection import adapted, does_harm, obstacle
from oscc_tl.settings import Settings
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.metrics import metrics_of

CLASSES = ["normal", "tumour"]
TASK = Classification(Settings(data="demo"), CLASSES, "tumour")
# The classes lie so many SDs apart, for an AUROC of 0.94.
APART = 2.2
EVEN = [0.5, 0.5]
FIT = Calibration(
    shift=np.log(EVEN).tolist(),
    cutoffs=EVEN,
    prevalence=EVEN,
    cohort=EVEN,
    threshold=0.23,
    conformal_quantile=0.6,
)
PARENT = Version([Correction()], [FIT], FIT)


def laboratory(patients, seed, moved=0.0, ill=0.5, apart=APART, hidden=0.0, each=1):
    """The parent reads the first feature, and is calibrated unless that has `moved`."""
    random, number = np.random.default_rng(seed), np.arange(patients).repeat(each)
    sick = number < ill * patients
    x = random.normal(size=(len(number), 4)) + np.outer(sick - 0.5, [apart, hidden, 0, 0])
    odds = APART * x[:, 0] + moved
    rows = pd.DataFrame({"label": np.take(CLASSES, sick), "group": number.astype(str)})
    rows = rows.assign(digest=rows.index.astype(str), split="test")
    logits = np.column_stack([-odds, odds]).astype("float32")[:, None, None] / 2
    return LocalCases(TASK, rows, logits, np.zeros(len(rows), bool), [x])


def on_new_patients(version, **kind):
    return laboratory(3000, 99, **kind).predictions(version, np.arange(3000))


def test_a_correction_is_a_penalised_logistic_regression_about_the_parent():
    cases = laboratory(40, 0, moved=2.0, hidden=1.0)
    found = cases.correction(0, FIT, np.arange(40), kernel_sd=3.0)
    version, x = Version([found], [FIT], FIT), cases.vectors[0]
    odds, sick = np.diff(cases.logits[:, 0, 0])[:, 0], cases.rows["label"] == "tumour"
    # Each column is scaled by its prior's SD. Two logits share a term, hence the root of 2.
    unit = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum())
    terms = [SLOPE_SD * (odds - odds.mean()), np.full(40, BIAS_SD * 2**0.5), *(3 * 2**0.5 * unit.T)]
    # scikit-learn has no offset, but a column this large costs nothing, and two rows pin it at 1.
    design = np.column_stack([*terms, 100 * odds])
    pins = np.zeros((2, design.shape[1])) + np.eye(design.shape[1])[-1] * 100
    reference = LogisticRegression(fit_intercept=False, tol=1e-12, solver="newton-cholesky").fit(
        np.vstack([design, pins]), [*sick, True, False], [*np.ones(40), *1e7 * expit([1, -1])]
    )
    risks = cases.predictions(version, np.arange(40)).answers[:, 1]
    np.testing.assert_allclose(risks, reference.predict_proba(design)[:, 1], atol=1e-3)


def test_a_shift_that_ruins_the_calls_is_undone_from_a_few_dozen_patients():
    found = adapted(laboratory(36, 0, moved=4.0), PARENT)
    before, after = (on_new_patients(version, moved=4.0) for version in (PARENT, found.version))
    assert found.refitted[0] == "calibration"
    assert balanced_accuracy_score(before.labels, before.calls) < 0.65
    assert balanced_accuracy_score(after.labels, after.calls) > 0.83
    called = after.table()["call_at_threshold"] == "tumour"
    assert called[after.labels == 1].mean() > 0.88 and called[after.labels == 0].mean() < 0.45


def test_ten_patients_leave_a_sound_parent_alone():
    changed = [bool(adapted(laboratory(10, seed), PARENT).refitted) for seed in range(6)]
    # These are all called rightly, and so reward more confidence than new ones would.
    easy = laboratory(10, 0)
    easy.logits = np.where(easy.rows["label"] == "tumour", 1, -1)[:, None, None, None] * [-1.0, 1.0]
    assert not any(changed) and "calibration" not in adapted(easy, PARENT).refitted


def test_the_head_learns_what_only_the_new_laboratory_shows():
    kind = {"apart": 0.5, "hidden": 2.5}
    found = adapted(laboratory(40, 0, **kind), PARENT)
    after = on_new_patients(found.version, **kind)
    assert "head" in found.refitted and roc_auc_score(after.labels, after.answers[:, 1]) > 0.93
    assert "head" not in adapted(laboratory(12, 0, each=5, **kind), PARENT).refitted


def test_another_mix_of_classes_moves_the_risks_and_no_call():
    found = adapted(laboratory(100, 1, ill=0.1), PARENT)
    before, after = (on_new_patients(version, ill=0.1) for version in (PARENT, found.version))
    assert "prevalence" in found.refitted and (before.calls == after.calls).all()
    assert log_loss(after.labels, after.answers) < 0.7 * log_loss(before.labels, before.answers)


def test_a_threshold_and_sets_that_miss_their_aims_are_fitted_again():
    loose = FIT.model_copy(update={"threshold": 0.9, "conformal_quantile": 0.05})
    found = adapted(laboratory(100, 0), Version([Correction()], [loose], loose))
    scores = metrics_of(TASK).scores(on_new_patients(found.version))
    assert {"threshold", "conformal sets"} <= set(found.refitted)
    assert scores["at_threshold"]["sensitivity"] > 0.9 and scores["conformal"]["coverage"] > 0.85


def test_no_patients_answer_was_fitted_on_that_patient():
    """Its first row moves, which must change others' answers, and none of the patient's own."""
    loose = FIT.model_copy(update={"threshold": 0.9999})
    parent, tables = Version([Correction()], [loose], loose), []
    for nudge in (0, 0.5):
        cases = laboratory(30, 0, moved=4.0, each=2)
        cases.logits[0, 0, 0, 1] -= nudge
        found = adapted(cases, parent)
        assert {"calibration", "threshold"} <= set(found.refitted)
        tables.append(found.after.table()[["p_tumour", "threshold"]].to_numpy())
    assert (tables[0][1] == tables[1][1]).all() and (tables[0][2:] != tables[1][2:]).any(
        axis=0
    ).all()


@pytest.mark.parametrize(
    ("patients", "ill", "why"),
    [(30, 1, "too_few_of_a_class_to_adapt"), (5, 0.5, "too_few_to_adapt")],
)
def test_too_few_patients_of_any_class_change_nothing(patients, ill, why):
    found = adapted(laboratory(patients, 0, moved=-6.0, ill=ill, each=4), PARENT)
    assert found.version is PARENT and obstacle(found.before).code == why


def large_pictures(aggregate, moved=0.0):
    """Sixty of 81 tiles each. Every second one has 3 of tumour."""
    random, sick = np.random.default_rng(0), np.arange(60) % 2
    odds = random.normal(moved - 5, 1.5, (60, 81)) + random.normal(0, 0.7, (60, 1))
    odds[:, :3] += 11 * sick[:, None]
    rows = pd.DataFrame({"label": np.take(CLASSES, sick), "group": np.arange(60).astype(str)})
    rows = rows.assign(digest=rows["group"], split="test", summed_up=True)
    task = Classification(Settings(data="demo", aggregate=aggregate), CLASSES, "tumour")
    logits = np.stack([-odds, odds], axis=-1).astype("float32")[:, None] / 2
    return LocalCases(task, rows, logits, np.ones(60, bool))


@pytest.mark.parametrize(("aggregate", "moved"), [("mean", 0), ("top", -4), ("worst", 7)])
def test_the_pooling_and_its_cut_off_are_fitted_for_large_pictures(aggregate, moved):
    found = adapted(large_pictures(aggregate, moved), PARENT)
    before, after = found.before, found.after
    assert "pooling" in found.refitted and found.version.corrections == PARENT.corrections
    assert balanced_accuracy_score(before.labels, before.calls) < 0.7
    assert balanced_accuracy_score(after.labels, after.calls) > 0.9
    assert roc_auc_score(after.labels, after.answers[:, 1]) > 0.98


def test_a_change_that_spoils_the_ranking_or_the_calls_does_harm():
    sound = laboratory(200, 0).predictions(PARENT, np.arange(200))
    noise = np.random.default_rng(0).normal(size=sound.logits.shape).astype("float32")
    folds = [np.arange(first, 200, 5) for first in range(5)]
    assert does_harm(sound, replace(sound, logits=sound.logits + noise), folds)
    assert does_harm(sound, replace(sound, logits=sound.logits + np.float32([0, 3])), folds)
    assert not does_harm(sound, replace(sound, logits=sound.logits * 2), folds)
