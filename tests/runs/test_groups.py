import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as reference

from oscc_tl.report.verdict import card_lines, result_warnings, rule_lines, summary_lines
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.calibration import calibrate, run_calibration
from oscc_tl.runs.groups import group_table
from oscc_tl.runs.metrics import current_metrics, read_metrics
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.record import read_record
from oscc_tl.tasks.predictions import Predictions
from tests.runs.simulated import make_held_out, make_record, write_cross_validation, write_run

P = ["p_Normal", "p_OSCC"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, held_out = tmp_path_factory.mktemp("run"), make_held_out(skill=0.6)
    held_out.rows["site"] = held_out.rows["group"].str[-1]
    write_run(folder, make_record(group_name="patient", by=["magnification"]), held_out)
    return folder


def test_groups_csv_can_be_recomputed_from_predictions_csv(run):
    table, tiles = pd.read_csv(run / "groups.csv"), pd.read_csv(run / "predictions.csv")
    assert " ".join(table.columns) == (
        "group label images predicted confidence p_Normal p_OSCC conformal_set "
        "call_at_threshold threshold share_Normal share_OSCC split site"
    )
    table, fit = table.set_index("group").sort_index(), read_record(run).calibration.groups
    even = tiles[P] / read_record(run).calibration.cutoffs
    tiles["odds"] = even["p_OSCC"] / even["p_Normal"]
    each = tiles.assign(share=tiles["predicted"] == "OSCC").groupby("group")
    cutoff = read_record(run).calibration.odds_cutoff ** (np.log(each.size()) / np.log(100))
    logits = np.outer(np.log(each["odds"].mean() / cutoff), [0, 1])
    assert fit.count == 24 and fit.temperature != 1
    expected = softmax(logits / fit.temperature + fit.shift, axis=1)
    np.testing.assert_allclose(table[P], expected, rtol=1e-4)
    np.testing.assert_allclose(table["share_OSCC"], each["share"].mean())
    assert table["images"].tolist() == each.size().tolist()

    test, scores = table[table["split"] == "test"], read_metrics(run)["test"]["per_group"]
    sick, called = test["label"] == "OSCC", test["call_at_threshold"] == "OSCC"
    assert called.equals(test["p_OSCC"] >= fit.threshold)
    assert scores["at_threshold"]["sensitivity"] == pytest.approx(called[sick].mean())
    assert scores["auroc"] == pytest.approx(reference.roc_auc_score(sick, test["p_OSCC"]))
    brier = reference.brier_score_loss(sick, test["p_OSCC"])
    assert scores["after_temperature"]["brier"] == pytest.approx(brier, rel=1e-4)
    sets = test["conformal_set"].fillna("")
    covered = [label in names for label, names in zip(test["label"], sets, strict=True)]
    assert scores["conformal"]["coverage"] == pytest.approx(np.mean(covered))


def test_groups_have_every_score_and_lead_the_summary(run):
    record, metrics = read_record(run), read_metrics(run)
    assert set(metrics["test"]) - set(metrics["test"]["per_group"]) == {"per_group"}
    assert metrics["test"]["per_group"]["by"]["magnification"]["40x"]["groups"] == 24
    lines = summary_lines(record, metrics)
    assert lines[0].startswith("Scores on 24 test patients with 300 images")
    assert f"{metrics['test']['per_group']['balanced_accuracy']:.1%}" in lines[1]
    assert "Scores on 300 test images from 24 patients" in " ".join(card_lines(record, metrics))
    assert "on 24 patients" in rule_lines(record, record.calibration)[2]


def test_predicting_gives_a_group_the_verdict_that_training_gave_it(run):
    tiles = read_predictions(run)

    def table_of(*columns):
        rows = tiles.rows[[*columns]]
        return group_table(Predictions.of(tiles.task, rows, tiles.logits, run_calibration(run)))

    table = table_of("group", "label").set_index("group")
    stored = pd.read_csv(run / "groups.csv", keep_default_na=False).set_index("group")
    pd.testing.assert_frame_equal(table, stored.loc[table.index, table.columns], check_dtype=False)
    assert set(table_of("group")["label"]) == {""}


def test_top_finds_a_small_lesion_that_the_mean_dilutes(tmp_path):
    held_out = make_held_out(images=800, groups=20)
    random, rows = np.random.default_rng(0), held_out.rows
    lesion = (rows["label"] == "OSCC") & (rows.groupby("group").cumcount() < 2)
    tint = random.normal(0, 0.3, 20)[rows.index % 20]
    held_out.logits[:] = 0
    held_out.logits[:, 1] = 6 * lesion + tint + random.normal(0, 0.3, len(rows))
    mean, top = (
        write_run(tmp_path / name, make_record(aggregate=name), held_out)["test"]["per_group"]
        for name in ("mean", "top")
    )
    assert top["auroc"] == top["balanced_accuracy"] == 1
    assert mean["auroc"] < 0.85


def test_a_run_on_bags_is_set_against_its_probe(tmp_path):
    held_out = make_held_out(images=48, skill=0.1)
    held_out.baseline = softmax(make_held_out(images=48, skill=1.5, seed=1).logits, axis=1)
    record = make_record(bags=True, aggregate="attention", group_name="patient")
    metrics = write_run(tmp_path, record, held_out)
    rows = held_out.rows.assign(p=held_out.baseline[:, 1], sick=held_out.rows["label"] == "OSCC")
    patients = rows[rows["split"] == "test"].groupby("group")[["sick", "p"]].mean()
    probe = metrics["test"]["per_group"]["baselines"]["probe"]
    assert probe["auroc"] == pytest.approx(reference.roc_auc_score(patients["sick"], patients["p"]))
    words = " ".join(summary_lines(record, metrics) + result_warnings(record, metrics))
    assert "48 slides" in words and "no better than the probe" in words
    assert "image" not in words and "colour" not in words


def test_a_lesion_head_that_only_equals_the_probe_is_no_reason_for_doubt(tmp_path):
    held_out, record = make_held_out(images=48, skill=1.5), make_record(bags=True, epochs=0)
    held_out.baseline = softmax(held_out.logits / 2, axis=1)
    record.training.lesion_share = 0.1
    metrics = write_run(tmp_path, record, held_out)
    assert metrics["test"]["baselines"]["probe"]["auroc_gain"] == pytest.approx(0)
    assert "the probe" not in " ".join(result_warnings(record, metrics))


@pytest.mark.parametrize("epochs", [0, 10])
def test_a_probe_is_not_set_against_itself(epochs, tmp_path):
    """With epochs, attention showed no gain and was dropped."""
    held_out = make_held_out(images=48)
    held_out.baseline = softmax(held_out.logits, axis=1)
    record = make_record(bags=True, epochs=epochs)
    metrics = write_run(tmp_path, record, held_out)
    assert "probe" not in json.dumps(metrics) + str(result_warnings(record, metrics))
    if not epochs:
        # As earlier releases wrote it.
        metrics["test"]["per_group"]["baselines"]["probe"] = {}
        (tmp_path / "metrics.json").write_text(json.dumps(metrics))
        assert "probe" not in str(read_metrics(tmp_path))


@pytest.mark.parametrize("groups", [1, 2, 3, 4])
def test_very_few_validation_groups_are_fitted_with_care(tmp_path, groups):
    record = make_record()
    write_run(tmp_path, record, make_held_out(images=24, groups=groups, skill=6))
    fit = record.calibration.groups
    assert 0.3 < fit.temperature < 3 and fit.conformal_quantile is None
    assert fit.threshold is None if groups == 1 else 0.3 < fit.threshold < 0.7


def test_rehearsed_groups_help_the_fit_and_are_not_scored(tmp_path):
    record, held_out = make_record(), make_held_out(images=24, groups=4)
    more = make_held_out(images=40, groups=20, splits=["train"], prefix="t")
    table, rows = pd.concat([held_out.rows, more.rows]), np.r_[:24, 48:88]
    record.calibration = calibrate(
        record, table, rows, np.vstack([held_out.logits, more.logits])[rows], 40
    )
    metrics = write_run(tmp_path, record, held_out)
    assert record.calibration.groups.count == 24 and metrics["val"]["groups"] == 4


def test_groups_with_several_labels_get_no_verdict(tmp_path):
    record, held_out = make_record(), make_held_out(images=60, groups=0)
    held_out.rows["group"] = (held_out.rows.index // 10).astype(str)
    assert write_run(tmp_path, record, held_out)["test"]["per_group"] is None
    assert record.calibration.groups is None and not (tmp_path / "groups.csv").exists()


def as_format_1(folder):
    """Take away what format 1 did not store."""
    record = json.loads((folder / "run.json").read_text())
    del record["calibration"]["groups"]
    if record["kind"] == "cross-validation":
        record["calibration"] = None
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "metrics.json").write_text('{"test": {}}')
    arrays = read_arrays(folder / "details.npz")
    del arrays["calibrations"]
    fits = read_predictions(folder)
    arrays |= {
        name: fits.fitted(name) for name in ("temperature", "threshold", "conformal_quantile")
    }
    arrays["colour_baseline"] = arrays.pop("baseline_colour")
    arrays["majority_baseline"] = arrays.pop("baseline_majority")
    write_arrays(folder / "details.npz", arrays)


def test_folds_have_a_threshold_as_a_whole_in_either_format(tmp_path):
    metrics, calibration = (
        write_cross_validation(tmp_path, folds=2, risks=False, aggregate="mean"),
        run_calibration(tmp_path),
    )
    tiles, groups = (pd.read_csv(tmp_path / name) for name in ("predictions.csv", "groups.csv"))
    found = tiles["p_OSCC"][tiles["label"] == "OSCC"] >= calibration.threshold - 1e-7
    assert found.mean() == pytest.approx(0.95, abs=0.011)
    assert calibration.groups.count == len(groups) == 16 and set(groups["fold"]) == {0, 1}
    for folder in (tmp_path, *tmp_path.glob("fold-*")):
        as_format_1(folder)
    assert current_metrics(tmp_path) == metrics
    assert run_calibration(tmp_path) == calibration


def test_a_released_run_gets_the_new_scores_and_keeps_its_own(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/run", tmp_path / "run")
    old, new = read_metrics(run)["test"], current_metrics(run)["test"]
    assert set(old) < set(new) and new["npv"] == new["per_class"]["tumour"]["npv"]
    for name in ("accuracy", "balanced_accuracy", "auroc", "ece", "f1"):
        assert new[name] == pytest.approx(old[name])
    (run / "predictions.csv").unlink()
    assert run_calibration(run) == read_record(run).calibration
