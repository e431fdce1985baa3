import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from oscc_tl import UserError, compare
from oscc_tl.compare import main
from oscc_tl.report import comparison_report
from oscc_tl.tasks.calibration import Calibration
from tests.runs.simulated import TWO, HeldOut, make_held_out, make_record, write_run


@pytest.fixture
def unsaved(monkeypatch):
    """Saving figures and Word files is most of the command's time."""
    monkeypatch.setattr(comparison_report, "roc_figure", lambda *_: None)
    monkeypatch.setattr(comparison_report, "write_tables", lambda *_: None)


def write(folder, wrong=(), change=lambda rows: rows, groups=24):
    """An evaluation of 120 images that is wrong on the given ones. `change` edits its rows."""
    rows = make_held_out(images=120, groups=groups, splits=["test"]).rows
    called = (rows["label"] == TWO[1]).to_numpy() ^ np.isin(np.arange(120), wrong)
    rows = change(rows)
    logits, zeros = 2 * np.eye(2)[called[rows.index].astype(int)], np.zeros(len(rows), int)
    record = make_record(kind="evaluation")
    record.calibration = Calibration(split="val", temperature=1)
    write_run(folder, record, HeldOut(rows, logits, logits, zeros, zeros))
    return folder


def shuffled(rows):
    return rows.sample(frac=1, random_state=0)


def moved(rows):
    return shuffled(rows.assign(path="/elsewhere/" + rows["path"]))


@pytest.mark.parametrize("change", [shuffled, moved])
@pytest.mark.slow
def test_rows_are_joined_by_image(tmp_path, change, unsaved):
    runs = [write(tmp_path / "a", range(33)), write(tmp_path / "b", range(33, 51), change)]
    compare([str(run) for run in runs], out=str(tmp_path / "out"))
    (pair,) = pd.read_csv(tmp_path / "out" / "pairs.csv").to_dict("records")
    assert list(pair.values())[:4] == ["a", "b", 18, 33]
    assert pair["mcnemar_exact_p"] == pytest.approx(stats.binomtest(18, 51).pvalue)
    assert pair["mcnemar_chi2"] == pytest.approx(3.843, abs=5e-4)
    assert pair["accuracy_difference"] == pytest.approx(-15 / 120)
    assert pair["accuracy_difference_low"] < -15 / 120 < pair["accuracy_difference_high"]


@pytest.mark.slow
def test_a_run_against_itself(tmp_path, unsaved):
    run = write(tmp_path / "a", range(9))
    pair = compare([run, run], out=tmp_path / "out").iloc[0]
    assert pair["mcnemar_exact_p"] == pair["sign_flip_p"] == 1
    assert pair["auroc_difference_low"] < 0 < pair["auroc_difference_high"]


@pytest.mark.slow
def test_three_runs_get_holm_and_cochran(tmp_path, capsys, unsaved):
    runs = [write(tmp_path / str(wrong), range(wrong), groups=0) for wrong in (0, 4, 10)]
    pairs = compare(runs, out=tmp_path / "out")
    # The exact p-values are 2 / 2⁴, 2 / 2¹⁰ and 2 / 2⁶.
    assert pairs["mcnemar_exact_holm_p"].tolist() == pytest.approx([2 / 16, 6 / 1024, 4 / 64])
    q = json.loads((tmp_path / "out" / "comparison.json").read_text())["cochran_q"]["q"]
    assert q == pytest.approx(2 * (3 * (4**2 + 10**2) - 14**2) / (3 * 14 - (4 * 2**2 + 6)))
    printed = capsys.readouterr()
    assert "assumes independent images" in printed.out
    assert "no groups" in printed.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:12], "120 and 12 images, 12 of them shared; 24 and 12 groups"),
        (lambda rows: rows.assign(path="x" + rows["path"], digest="x", group=""), "--split-from"),
        (lambda rows: rows[1:].replace({"OSCC": "Normal", "Normal": "OSCC"}), "different labels"),
        (lambda rows: rows.assign(label="OSCC"), "different labels"),
        (lambda rows: rows.assign(split="val"), "no test split"),
    ],
)
@pytest.mark.slow
def test_runs_that_do_not_pair_are_refused(tmp_path, change, message):
    runs = [write(tmp_path / "a"), write(tmp_path / "b", change=change)]
    with pytest.raises(UserError, match=message):
        compare(runs, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_names_stay_text_and_output_is_kept(tmp_path, unsaved):
    runs, out = [write(tmp_path / "=a_1&50%"), write(tmp_path / "<b>|*x*")], tmp_path / "out"
    compare(runs, out=out)
    assert "'=a_1&50%" in (out / "pairs.csv").read_text()
    assert "a term of its own, 4(d²" in (out / "comparison.md").read_text("utf-8")
    assert r"| \<b\>\|\*x\* |" in (out / "comparison.md").read_text()
    assert r"=a\_1\&50\% & " in (out / "comparison.tex").read_text()
    assert "&lt;b&gt;|*x*" in (out / "comparison.html").read_text("utf-8")
    with pytest.raises(UserError, match="already exists"):
        compare(runs, out=out)
    assert len(compare(runs, out=out, overwrite=True)) == 1


@pytest.mark.slow
def test_the_page_leads_with_groups_and_overlays_the_curves(tmp_path):
    for seed, name in enumerate("ab"):
        held_out = make_held_out(images=60, groups=20, skill=0.6, seed=seed)
        write_run(tmp_path / name, make_record(group_name="patient"), held_out)
    out = tmp_path / "out"
    compare([tmp_path / "a", tmp_path / "b"], out=out, dpi=50)
    page, pair = (out / "comparison.html").read_text("utf-8"), pd.read_csv(out / "group_pairs.csv")
    assert "AUROC on the same 20 patients" in page and f"p = {pair['auroc_p'][0]:.3f}" in page
    assert page.index("DeLong") < page.index("Bootstrap over patients")
    scores = pd.read_csv(out / "tables" / "group_scores.csv", index_col=0)
    drawing = (out / "figures" / "group_roc.svg").read_text("utf-8")
    for name in "ab":
        groups = pd.read_csv(tmp_path / name / "groups.csv").query("split == 'test'")
        sick = groups["label"] == "OSCC"
        assert f"{name}: AUROC {roc_auc_score(sick, groups['p_OSCC']):.3f}" in drawing
        found = (groups["predicted"][sick] == "OSCC").mean()
        assert scores[name]["Sensitivity"].startswith(f"{found:.1%} (")


def test_a_run_stands_beside_its_evaluation(tmp_path, unsaved):
    write_run(tmp_path / "run", make_record(), make_held_out(images=40, groups=8, prefix="in"))
    pairs = compare([tmp_path / "run", write(tmp_path / "other")], out=tmp_path / "out")
    text = (tmp_path / "out" / "comparison.md").read_text("utf-8")
    assert "| Validation | Internal | External |\n| Sample | 8 groups | 24 groups |" in text
    assert pairs.empty and pd.read_csv(tmp_path / "out" / "pairs.csv").empty


def test_the_command_ends_a_mistake_with_one_message(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path), "--out", str(tmp_path / "out")])
    assert capsys.readouterr().err.startswith("error: compare needs at least two runs")
