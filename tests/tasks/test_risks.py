"""Probabilities against the true risks, which are known for normal evidence."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

from oscc_tl.messages.errors import UserError
from oscc_tl.report.verdict import card_lines, result_warnings, rule_lines, summary_lines
from oscc_tl.runs.calibration import calibrate, run_calibration
from oscc_tl.runs.groups import group_predictions, group_table
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.record_upgrades.formats import upgraded
from oscc_tl.stats.calibration import fit_risks
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.predictions import Predictions
from tests.runs.simulated import TWO, HeldOut, make_record, write_run

DECISIONS = ["predicted", "call_at_threshold", "conformal_set"]


def cohort(patients=1200, sick=0.77, sizes=(1, 1), seed=0):
    """The evidence is the log of the likelihood ratio, which class weights make a model give."""
    random = np.random.default_rng(seed)
    ill = random.random(patients) < sick
    group = np.repeat(np.arange(patients), np.where(ill, sizes[1], sizes[0]))
    evidence = random.normal(2 * ill[group] - 1, np.sqrt(2))
    rows = pd.DataFrame({"label": np.array(TWO)[1 * ill[group]], "group": group.astype(str)})
    rows = rows.assign(path=rows.index.astype(str), split=np.where(group % 2, "val", "test"))
    return rows.assign(digest=rows["path"]), np.column_stack([0 * evidence, evidence])


def predicted(rows, logits, **settings):
    record, val = make_record(**settings), np.flatnonzero(rows["split"] == "val")
    fit = calibrate(record, rows, val, logits[val])
    return Predictions.of(record.task, rows, logits, fit).of_split("test")


@pytest.mark.parametrize("sick", [0.1, 0.77])
@pytest.mark.parametrize("class_weights", ["balanced", "none"])
def test_probabilities_are_the_true_risks_and_calls_the_models_own(sick, class_weights):
    rows, logits = cohort(4000, sick)
    risk = expit(logits[:, 1] + logit(sick))[rows["split"] == "test"]
    logits[:, 1] += logit(sick) * (class_weights == "none")
    part = predicted(rows, 3 * logits, class_weights=class_weights)
    assert np.abs(part.answers[:, 1] - risk).mean() < 0.02
    np.testing.assert_array_equal(part.calls, part.logits.argmax(axis=1))
    table, cutoff = part.table(), part.calibrations[0].cutoffs[1]
    assert (table["predicted"] == "OSCC").equals(table["p_OSCC"] > cutoff)
    assert table["confidence"].equals(table["p_OSCC"].where(part.calls == 1, table["p_Normal"]))


def test_the_fit_is_logistic_regression():
    rows, logits = cohort(3000, 0.2)
    labels, evidence = (rows["label"] == "OSCC").to_numpy(int), 4 * logits + [0, 1]
    shares = np.bincount(labels) / len(labels)
    temperature, shift = fit_risks(evidence, labels, shares, np.zeros(2), len(labels))
    reference = LogisticRegression(C=1e9, tol=1e-8).fit(evidence[:, 1:], labels)
    found = 1 / temperature, shift[1] - shift[0]
    assert found == pytest.approx((reference.coef_.item(), reference.intercept_.item()), rel=0.01)


@pytest.mark.parametrize("aggregate", ["mean", "top"])
def test_patients_follow_their_own_prevalence(aggregate):
    part = predicted(*cohort(sick=0.3, sizes=(2, 6)), aggregate=aggregate)
    groups = group_predictions(part)
    assert part.labels.mean() - groups.labels.mean() > 0.2
    for level in (part, groups):
        assert level.answers[:, 1].mean() == pytest.approx(level.labels.mean(), abs=0.035)


def test_a_patient_with_one_photograph_has_one_answer():
    part = predicted(*cohort(300, 0.5, sizes=(1, 5)))
    groups = group_table(part).query("images == 1").set_index("group")
    own = part.table().set_index(part.rows["group"]).loc[groups.index]
    assert len(own) > 50 and part.calibrations[0].groups.temperature < 0.7
    pd.testing.assert_frame_equal(groups[own.columns], own)


@pytest.mark.parametrize("rows_seen", [0, 1, 2, 5])
def test_with_next_to_nothing_to_fit_on_the_prevalence_still_counts(rows_seen):
    rows, logits = cohort(400, 0.9)
    val = np.flatnonzero(rows["split"] == "val")[:rows_seen]
    assert calibrate(make_record(), rows, val, logits[val]).cutoffs[1] == pytest.approx(
        0.9, abs=0.1
    )


def test_a_clinics_prevalence_moves_the_risks_by_bayes_and_no_call():
    rows, logits = cohort(400, sizes=(3, 2))
    parts = [predicted(rows, logits, prevalence=share) for share in (None, 0.05)]
    for plain, clinic in (parts, map(group_predictions, parts)):
        own = plain.calibrations[plain.calibrated_by[0]].prevalence[1]
        expected = expit(logit(plain.answers[:, 1]) + logit(0.05) - logit(own))
        np.testing.assert_allclose(clinic.answers[:, 1], expected, atol=1e-4)
        pd.testing.assert_frame_equal(plain.table()[DECISIONS], clinic.table()[DECISIONS])


def test_among_more_classes_the_diseases_share_the_prevalence():
    rows = pd.DataFrame({"label": ["Dysplasia", "Normal", "OSCC", "OSCC", "OSCC"]})
    record = make_record(["Dysplasia", "Normal", "OSCC"], prevalence=0.2)
    fit = calibrate(record, rows.assign(split="train"), np.zeros(0, int), np.zeros((0, 3)))
    assert record.task.answers(np.zeros((1, 3)), fit)[0] == pytest.approx([0.05, 0.8, 0.15])
    with pytest.raises(UserError, match="do not say which"):
        Classification.of(record.settings, ["a", "b", "c"], rows)


def written(folder, classes=TWO, **settings):
    rows, logits = cohort(160)
    rows["label"], zeros = rows["label"].map(dict(zip(TWO, classes, strict=True))), 0 * rows.index
    record = make_record(classes, **settings)
    write_run(folder, record, HeldOut(rows, logits, logits, *[zeros.to_numpy()] * 2))
    return record, read_metrics(folder)


def test_each_figure_stands_beside_its_rule_and_is_checked_on_the_cohort(tmp_path):
    (_, plain), (record, clinic) = (
        written(tmp_path / str(share), prevalence=share) for share in (None, 0.05)
    )
    for name in ("balanced_accuracy", "auroc", "ece"):
        assert clinic["test"][name] == pytest.approx(plain["test"][name], abs=1e-6)
    assert "risks" not in " ".join(result_warnings(record, clinic))
    moved, fit = run_calibration(tmp_path / "None", prevalence=0.05), record.calibration
    assert (*moved.shift, moved.threshold) == pytest.approx((*fit.shift, fit.threshold))

    table = pd.read_csv(tmp_path / "0.05/predictions.csv").query("split == 'test'")
    cleared = (table["call_at_threshold"] == "Normal")[table["label"] == "Normal"].mean()
    *_, called, note = summary_lines(record, clinic)
    at_threshold = card_lines(record, clinic)[-1]
    assert (
        f"{fit.cutoffs[1]:.4g}" in called and f"{fit.cutoffs[1]:.4g}" in rule_lines(record, fit)[1]
    )
    assert f"{fit.threshold:.4g}" in at_threshold and f"specificity {cleared:.1%}" in at_threshold
    assert "prevalence of 5%" in note


def test_a_run_without_risks_refuses_a_prevalence(tmp_path):
    record, _ = written(tmp_path, risks=False)
    assert record.calibration.shift is record.calibration.cutoffs is None
    with pytest.raises(UserError, match="Train it again"):
        run_calibration(tmp_path, prevalence=0.1)


@pytest.mark.parametrize(
    ("classes", "positive", "healthy"),
    [(["Other", "Triple negative"], "Other", 1), (["HER2", "Luminal", "Triple negative"], None, 2)],
)
def test_format_2_keeps_its_reading_of_the_names_and_its_offset(classes, positive, healthy):
    groups = {"count": 9, "temperature": 0.5, "offset": 1.5}
    old = make_record(classes).model_dump(mode="json", exclude={"settings": {"risks"}})
    old |= {"format_version": 2, "positive_class": positive, "calibration": {"groups": groups}}
    record, logits = RunRecord(**upgraded(old)), np.eye(len(classes))
    assert (record.settings.positive_class, record.task.healthy) == (positive, healthy)
    expected = softmax((logits + 1.5 * logits[healthy]) / 0.5, axis=1)
    found = record.task.answers(logits, record.calibration.groups)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
