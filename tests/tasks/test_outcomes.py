import keras
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn import metrics
from statsmodels.duration.survfunc import survdiff

import oscc_tl
from oscc_tl.messages.errors import UserError
from oscc_tl.report import run_report
from oscc_tl.runs.record import read_record
from oscc_tl.tasks.calibration import Calibration
from tests.sharing.colleague import assert_predicts_as_the_run
from tests.tasks.cohort import CHANCE, GRADES, KINDS, LEADING, train, write_cohort


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("cohort"))
    return folder


@pytest.fixture(scope="module", params=KINDS)
def run(request, cohort):
    kind, folder = request.param, cohort / f"run-{request.param}"
    return kind, folder, train(cohort, folder, **KINDS[kind])


def test_a_planted_signal_is_found_and_the_scores_are_the_tables(run):
    kind, folder, scores = run
    table = pd.read_csv(folder / "groups.csv")
    assert len(table) == 150 and scores["intervals"][LEADING[kind]][0] > CHANCE[kind] + 0.05
    if kind == "grades":
        given = table["label"], table["predicted"]
        kappa = metrics.cohen_kappa_score(*given, labels=GRADES, weights="quadratic")
        assert scores["quadratic_kappa"] == pytest.approx(kappa)
        assert (
            scores["confusion_matrix"] == metrics.confusion_matrix(*given, labels=GRADES).tolist()
        )
        auroc = metrics.roc_auc_score(table["label"] != "mild", 1 - table["p_mild"])
        assert scores["at_least"]["moderate"]["auroc"] == pytest.approx(auroc, abs=1e-3)
    elif kind == "number":
        given = table["number"], table["predicted"]
        assert [scores[name] for name in ("spearman", "mae", "r2")] == pytest.approx(
            [spearmanr(*given)[0], metrics.mean_absolute_error(*given), metrics.r2_score(*given)]
        )
        held = table["number"].between(table["interval_low"], table["interval_high"]).mean()
        assert scores["coverage"] == pytest.approx(held) == pytest.approx(0.9, abs=0.05)
    else:
        chi2, _ = survdiff(table["time"], table["event"], table["predicted"])
        assert scores["log_rank"]["chi2"] == pytest.approx(chi2)
        assert scores["intervals"]["hazard_ratio"][0] > 1
        for group in scores["risk_groups"].values():
            low, high = group["intervals"]["observed"]
            assert low < group["predicted"] < high


def test_shuffled_outcomes_score_at_chance_and_a_test_fold_teaches_nothing(run, cohort, tmp_path):
    kind, folder, _ = run
    sheet, before = pd.read_csv(cohort / "sheet.csv"), pd.read_csv(folder / "predictions.csv")
    tested = sheet["patient"].isin(before["group"][before["fold"] == 0])
    sheet.loc[tested, "patient"] = np.random.default_rng(0).permutation(sheet["patient"][tested])
    sheet.to_csv(tmp_path / "shuffled.csv", index=False)
    given = KINDS[kind] | {"fold": 0}
    scores = train(cohort, tmp_path / "run", tmp_path / "shuffled.csv", **given)
    low, high = scores["intervals"][LEADING[kind]]
    assert low < CHANCE[kind] < high
    after = pd.read_csv(tmp_path / "run" / "fold-0" / "predictions.csv")
    answers = list(read_record(folder).task.columns(*_no_rows(folder)))
    before = before[before["fold"] == 0]
    pd.testing.assert_frame_equal(before[answers], after[answers], rtol=1e-3)


def _no_rows(folder):
    record = read_record(folder)
    return np.zeros((0, len(record.task.answer_names))), record.calibration


def test_export_predict_evaluate_and_the_report(run, tmp_path, monkeypatch):
    monkeypatch.setattr(run_report, "save_figure", lambda *_: {"src": "", "width": 0})
    kind, folder, _ = run
    write_cohort(tmp_path, 30, seed=1)
    given = {"labels": tmp_path / "sheet.csv", "label_column": KINDS[kind].get("label_column")}
    sent = oscc_tl.export(folder, format="keras", out=tmp_path / "m.keras")
    found = oscc_tl.evaluate(sent, data=tmp_path / "manifest.csv", out=tmp_path / "ev", **given)
    assert found["test"]["per_group"][LEADING[kind]] > CHANCE[kind] + 0.05
    table = assert_predicts_as_the_run(sent, folder, tmp_path / "manifest.csv")
    answers = list(read_record(folder).task.columns(*_no_rows(folder)))
    evaluated = pd.read_csv(tmp_path / "ev" / "predictions.csv")
    pd.testing.assert_frame_equal(table[answers], evaluated[answers], check_dtype=False)
    with pytest.raises(UserError, match="--aggregate top is for unordered classes"):
        oscc_tl.predict(folder, tmp_path / "0.h5", aggregate="top", out=tmp_path / "top.csv")
    page = (tmp_path / "ev" / "report.html").read_text()
    title = {"survival": "Kaplan–Meier", "grades": "at each cut", "number": "against true"}[kind]
    assert title in page and "ZQ1" not in page and "ccuracy" not in page


@pytest.mark.both_backends
def test_keras_has_the_loss_and_the_answers_of_numpy(run):
    _, folder, _ = run
    record = read_record(folder / "fold-0")
    task, random = record.task, np.random.default_rng(0)
    truth = task.truth(pd.read_csv(folder / "split.csv")[:40]).astype("float32")
    logits = random.normal(size=(40, task.width)).astype("float32")
    real = (np.arange(40) < 33).astype("float32")
    tensors = map(keras.ops.convert_to_tensor, (truth, logits, real))
    losses = np.array(task.loss(*tensors, keras.ops))
    likelihood = task.likelihood(truth[:33])
    gained = likelihood(logits[:33])[0] - likelihood(0 * logits[:33])[0]
    gained *= 2 if record.settings.number_column else 1
    blind = task.loss(truth, 0 * logits, real, np).sum()
    assert not losses[33:].any() and losses.sum() - blind == pytest.approx(gained, abs=1e-3)
    for fit in (record.calibration, Calibration()):
        found = task.answers(keras.ops.convert_to_tensor(logits), fit, keras.ops)
        assert np.array(found) == pytest.approx(task.answers(logits, fit), rel=1e-5, abs=1e-6)
