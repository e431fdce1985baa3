import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from oscc_tl.messages.errors import RunFailed, UserError
from oscc_tl.report.verdict import result_warnings, summary_lines
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.predictions import read_feature_sample, read_predictions, read_split
from oscc_tl.runs.record import read_record
from oscc_tl.runs.results import join_folds
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.tasks.calibration import Calibration
from tests.runs.simulated import make_held_out, make_record, write_cross_validation, write_run


def test_metrics_can_be_recomputed_from_predictions_csv(tmp_path):
    record, held_out = make_record(by=["magnification"]), make_held_out(skill=1)
    metrics = write_run(tmp_path, record, held_out)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert (
        " ".join(table.columns[:8]) == "path label group split predicted confidence p_Normal p_OSCC"
    )
    expected = softmax(
        held_out.logits / record.calibration.temperature + record.calibration.shift, axis=1
    )
    np.testing.assert_allclose(table[["p_Normal", "p_OSCC"]], expected, rtol=1e-5)

    test, scores = table[table["split"] == "test"], metrics["test"]
    sick, called = test["label"] == "OSCC", test["predicted"] == "OSCC"
    assert scores["f1"] == pytest.approx(reference.f1_score(sick, called))
    assert scores["auroc"] == pytest.approx(reference.roc_auc_score(sick, test["p_OSCC"]))
    assert scores["confusion_matrix"] == reference.confusion_matrix(sick, called).tolist()
    assert scores["mcnemar_one_model"]["false_positives"] == (called & ~sick).sum()
    for value, right in (sick == called).groupby(test["magnification"]):
        assert scores["by"]["magnification"][value]["accuracy"] == pytest.approx(right.mean())
    verdicts = pd.read_csv(tmp_path / "groups.csv").query("split == 'test'")
    group_accuracy = (verdicts["predicted"] == verdicts["label"]).mean()
    assert scores["per_group"]["accuracy"] == pytest.approx(group_accuracy)
    found = test["p_OSCC"][sick] >= record.calibration.threshold
    assert scores["at_threshold"]["sensitivity"] == pytest.approx(found.mean())
    sets = test["conformal_set"].fillna("").str.split("|")
    covered = [label in names for label, names in zip(test["label"], sets, strict=True)]
    assert scores["conformal"]["coverage"] == pytest.approx(np.mean(covered))
    colour = reference.balanced_accuracy_score(sick, held_out.baseline[test.index])
    assert scores["baselines"]["colour"]["balanced_accuracy"] == pytest.approx(colour)
    assert metrics["val"]["at_threshold"]["sensitivity"] >= 0.95
    assert scores["npv"] == pytest.approx(reference.precision_score(~sick, ~called))
    assert scores["at_threshold"]["npv"] == pytest.approx(
        reference.precision_score(~sick, test["p_OSCC"] < record.calibration.threshold)
    )
    odds = np.log(test["p_OSCC"] / test["p_Normal"]).to_frame()
    fitted = LogisticRegression(C=1e9, tol=1e-8).fit(odds, sick)
    assert scores["risk"]["slope"] == pytest.approx(fitted.coef_.item(), rel=1e-3)


def test_ece_is_that_of_the_call_even_where_another_class_is_likelier(tmp_path):
    record = make_record(kind="evaluation")
    record.calibration = Calibration(shift=[0, -1.5], cutoffs=[0.8, 0.2])
    scores = write_run(tmp_path, record, make_held_out(skill=0.3, splits=["test"]))["test"]
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert (table["confidence"] < 0.5).sum() > 10
    gaps = (table["predicted"] == table["label"]) - table["confidence"]
    expected = gaps.groupby((15 * table["confidence"]).astype(int).clip(0, 14)).sum().abs().sum()
    for ece in (scores["ece"], scores["after_temperature"]["ece"]):
        assert ece == pytest.approx(expected / len(table), abs=1e-5)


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
@pytest.mark.slow
def test_warnings(tmp_path, changes, warning):
    record, held_out = make_record(), make_held_out(**changes)
    if not warning:
        held_out.baseline[:] = 1
    warnings = result_warnings(record, write_run(tmp_path, record, held_out))
    assert warning in " ".join(warnings) if warning else warnings == []


def test_no_score_comes_from_a_class_that_is_absent(tmp_path):
    record, held_out = make_record(), make_held_out(images=48, skill=9)
    tested = (held_out.rows["split"] == "test").to_numpy()
    held_out.rows.loc[tested, "label"], held_out.logits[tested] = "Normal", [4, 0]
    metrics = write_run(tmp_path, record, held_out)
    for scores in (metrics["test"], metrics["test"]["per_group"]):
        for name in ("balanced_accuracy", "npv", "precision", "f1", "mcc"):
            assert scores[name] is scores["intervals"][name] is None
            assert "OSCC" in scores["undefined"][name]
        assert scores["accuracy"] == scores["specificity"] == 1
        assert scores["baselines"]["colour"]["model_gain"] is scores["risk"] is None
    line = " ".join(summary_lines(record, metrics)[1].split())
    assert line == "Balanced accuracy undefined there is no case of OSCC"


@pytest.mark.parametrize("images", [10, 30, 300])
def test_an_ece_far_above_its_floor_is_a_warning(tmp_path, images):
    record = make_record(kind="evaluation")
    record.calibration = Calibration(split="val", temperature=1)
    held_out = make_held_out(images=images, groups=0, splits=["test"])
    # Nine in ten are right, each with a confidence of 0.55.
    called = (held_out.rows["label"] == "OSCC") ^ (np.arange(images) % 10 == 0)
    held_out.logits = 0.2 * np.eye(2)[called.to_numpy(int)]
    warnings = result_warnings(record, write_run(tmp_path, record, held_out))
    assert "off by 35.0% on average (ECE)" in " ".join(warnings)


def test_a_numeric_column_is_cut_into_ranges(tmp_path):
    held_out = make_held_out(images=48, splits=["val", "test"])
    held_out.rows["age"] = (40 + held_out.rows.index % 24).astype(str)
    held_out.rows["site"] = held_out.rows["age"]
    scores = write_run(tmp_path, make_record(by=["age", "site"]), held_out)["test"]
    assert len(scores["by"]["site"]) == 24
    for level in (scores, scores["per_group"]):
        sizes = {name: (s["groups"], s["images"]) for name, s in level["by"]["age"].items()}
        assert sizes == dict.fromkeys(["40 to 45", "46 to 51", "52 to 57", "58 to 63"], (6, 12))


def test_a_file_that_is_cut_anywhere_is_named(tmp_path):
    write_run(tmp_path, make_record(), make_held_out(images=6, groups=0))
    for name, read in {
        "metrics.json": read_metrics,
        "split.csv": read_split,
        "predictions.csv": lambda folder: read_predictions(folder),
    }.items():
        assert read(tmp_path) is not None
        whole = (tmp_path / name).read_bytes()
        line_ends = whole.index(b"\n") + 1, whole.rindex(b"\n", 0, -1) + 1
        for length in (0, 7, *line_ends, len(whole) // 2, len(whole) - 2):
            (tmp_path / name).write_bytes(whole[:length])
            with pytest.raises(UserError, match=name):
                read(tmp_path)
        (tmp_path / name).unlink()
        with pytest.raises(UserError, match=name):
            read(tmp_path)


@pytest.mark.slow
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
        join_folds(tmp_path, read_record(tmp_path), [folders[0], folders[0]])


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
    pd.testing.assert_frame_equal(read_predictions(tmp_path).rows, held_out.rows)
    assert np.isfinite(read_feature_sample(tmp_path).features).all()


def test_changed_or_damaged_files_are_refused(tmp_path):
    write_run(tmp_path, make_record(), make_held_out(images=20))
    table = read_table(tmp_path / "predictions.csv")
    write_table(tmp_path / "predictions.csv", table.sort_values("confidence"))
    with pytest.raises(UserError, match="was changed"):
        read_predictions(tmp_path)
    (tmp_path / "details.npz").write_bytes((tmp_path / "details.npz").read_bytes()[:500])
    with pytest.raises(UserError, match="damaged"):
        read_predictions(tmp_path)


def test_logits_that_are_not_finite_fail_the_run(tmp_path):
    held_out = make_held_out(images=20)
    held_out.logits[-1] = np.nan
    with pytest.raises(RunFailed, match="not finite"):
        write_run(tmp_path, make_record(), held_out)
