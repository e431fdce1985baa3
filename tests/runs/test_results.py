import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as reference

from oscc_tl.errors import RunFailed, UserError
from oscc_tl.runs.predictions import read_feature_sample, read_predictions
from oscc_tl.runs.record import Calibration, read_record
from oscc_tl.runs.results import choose_positive_class, pool_folds
from oscc_tl.runs.verdict import result_warnings, summary_lines
from oscc_tl.tables import read_table, write_table
from tests.runs.simulated import TWO, make_held_out, make_record, write_cross_validation, write_run


@pytest.mark.parametrize(
    ("positive", "other"),
    [
        ("OSCC", "Normal"),
        ("cancer", "normal"),
        ("abnormal", "normal"),
        ("Tumor", "no_tumor"),
        ("Tumour", "NonTumour"),
        ("carcinoma", "stroma"),
        ("leukoplakia", "2_healthy"),
    ],
)
def test_the_positive_class_is_the_disease_in_either_order(positive, other):
    assert choose_positive_class([positive, other], None) == positive
    assert choose_positive_class([other, positive], None) == positive


def test_the_positive_class_can_be_asked_for():
    assert choose_positive_class(TWO, "Normal") == "Normal"
    assert choose_positive_class(["a", "b"], None) == "b"
    assert choose_positive_class(["a", "b", "c"], None) is None
    with pytest.raises(UserError, match="Did you mean 'OSCC'"):
        choose_positive_class(TWO, "osc")
    with pytest.raises(UserError, match="two classes"):
        choose_positive_class(["a", "b", "c"], "a")


def test_metrics_can_be_recomputed_from_predictions_csv(tmp_path):
    record, held_out = make_record(by=["magnification"]), make_held_out(skill=1)
    metrics = write_run(tmp_path, record, held_out)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert (
        " ".join(table.columns[:8]) == "path label group split predicted confidence p_Normal p_OSCC"
    )
    expected = softmax(held_out.logits / record.calibration.temperature, axis=1)
    np.testing.assert_allclose(table[["p_Normal", "p_OSCC"]], expected, rtol=1e-5)

    test, scores = table[table["split"] == "test"], metrics["test"]
    sick, called = test["label"] == "OSCC", test["predicted"] == "OSCC"
    assert scores["f1"] == pytest.approx(reference.f1_score(sick, called))
    assert scores["auroc"] == pytest.approx(reference.roc_auc_score(sick, test["p_OSCC"]))
    assert scores["confusion_matrix"] == reference.confusion_matrix(sick, called).tolist()
    assert scores["mcnemar_one_model"]["false_positives"] == (called & ~sick).sum()
    for value, right in (sick == called).groupby(test["magnification"]):
        assert scores["by"]["magnification"][value]["accuracy"] == pytest.approx(right.mean())
    groups = test.assign(sick=sick).groupby("group")[["sick", "p_OSCC"]].mean()
    group_accuracy = ((groups["p_OSCC"] > 0.5) == groups["sick"]).mean()
    assert scores["per_group"]["accuracy"] == pytest.approx(group_accuracy)
    found = test["p_OSCC"][sick] >= record.calibration.threshold
    assert scores["at_threshold"]["sensitivity"] == pytest.approx(found.mean())
    sets = test["conformal_set"].fillna("").str.split("|")
    covered = [label in names for label, names in zip(test["label"], sets, strict=True)]
    assert scores["conformal"]["coverage"] == pytest.approx(np.mean(covered))
    colour = reference.balanced_accuracy_score(sick, held_out.colour_baseline[test.index])
    assert scores["baselines"]["colour"]["balanced_accuracy"] == pytest.approx(colour)
    assert metrics["val"]["at_threshold"]["sensitivity"] >= 0.95
    assert f"{scores['accuracy']:.1%}" in summary_lines(record, metrics)[1]


def test_an_evaluation_that_lacks_a_class_has_undefined_scores(tmp_path):
    record = make_record(kind="evaluation")
    record.calibration = Calibration(split="none", temperature=1)
    scores = write_run(tmp_path, record, make_held_out(groups=1, splits=["test"]))["test"]
    for key in ("recall", "auroc", "at_threshold", "conformal", "per_group"):
        assert scores[key] is None, key
    assert "undefined" in "".join(summary_lines(record, {"test": scores}))
    assert "no image of OSCC" in "".join(result_warnings(record, {"test": scores}))


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, None),
        ({"groups": 10}, "only 10 groups"),
        ({"skill": 0}, "no better than colour alone"),
        ({"splits": ["val"]}, "no test split"),
    ],
)
def test_warnings(tmp_path, changes, warning):
    record = make_record()
    warnings = result_warnings(record, write_run(tmp_path, record, make_held_out(**changes)))
    assert warning in " ".join(warnings) if warning else warnings == []


def test_pooling_keeps_each_folds_own_probabilities_and_sets(tmp_path):
    metrics = write_cross_validation(tmp_path)
    folders = sorted(tmp_path.glob("fold-*"))
    assert len({read_record(fold).calibration.temperature for fold in folders}) == 3
    folds = pd.concat([read_table(f / "predictions.csv").assign(fold=f.name[-1]) for f in folders])
    expected = folds[folds["split"] == "test"].reset_index(drop=True)
    pd.testing.assert_frame_equal(read_table(tmp_path / "predictions.csv"), expected)
    assert list(metrics) == ["test"]
    accuracy = (expected["label"] == expected["predicted"]).mean()
    assert metrics["test"]["accuracy"] == pytest.approx(accuracy)
    assert len(metrics["test"]["at_threshold"]["thresholds"]) == 3
    with pytest.raises(UserError, match="More than one fold"):
        pool_folds(tmp_path, read_record(tmp_path), [folders[0], folders[0]])


def test_users_text_and_columns_survive(tmp_path):
    classes = ["NA", "=cmd()"]
    held_out = make_held_out(classes, images=20)
    held_out.rows.loc[0, "path"] = "=1+1.png"
    held_out.rows["site"] = "007"
    held_out.features *= 1e6
    write_run(tmp_path, make_record(classes), held_out)
    cells = pd.read_csv(tmp_path / "predictions.csv", dtype=str, keep_default_na=False)
    assert not any(cell.startswith("=") for cell in cells.to_numpy().flat)
    assert set(cells["site"]) == {"007"}
    pd.testing.assert_frame_equal(read_predictions(tmp_path, classes).rows, held_out.rows)
    assert np.isfinite(read_feature_sample(tmp_path).features).all()


def test_changed_or_damaged_files_are_refused(tmp_path):
    write_run(tmp_path, make_record(), make_held_out(images=20))
    table = read_table(tmp_path / "predictions.csv")
    write_table(tmp_path / "predictions.csv", table.sort_values("confidence"))
    with pytest.raises(UserError, match="was changed"):
        read_predictions(tmp_path, TWO)
    (tmp_path / "details.npz").write_bytes((tmp_path / "details.npz").read_bytes()[:500])
    with pytest.raises(UserError, match="damaged"):
        read_predictions(tmp_path, TWO)


def test_logits_that_are_not_finite_fail_the_run(tmp_path):
    held_out = make_held_out(images=20)
    held_out.logits[-1] = np.nan
    with pytest.raises(RunFailed, match="not finite"):
        write_run(tmp_path, make_record(), held_out)
