"""`train --external`: those patients teach nothing, and are scored once."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.jobs import external_test
from oscc_tl.messages.errors import UserError
from oscc_tl.report import run_report
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.storage.tables import read_table
from tests.tasks.cohort import KINDS, train, write_cohort
from tests.tiny import train_tiny

pytestmark = pytest.mark.slow
SURVIVAL = KINDS["survival"] | {"clinical": ["age", "sex"], "final_fit": True, "folds": 2}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    sheet = write_cohort(folder := tmp_path_factory.mktemp("cohort"), 60)
    sheet["Sent by"] = ["Quixley"] * 40 + ["Zorbaugh"] * 10 + ["Yelverton "] * 10
    sheet.to_csv(folder / "sheet.csv", index=False)
    sheet[:40].to_csv(folder / "development.csv", index=False)
    sheet[40:].to_csv(folder / "external.csv", index=False)
    files = pd.read_csv(folder / "manifest.csv").drop(columns="fold")
    files.to_csv(folder / "manifest.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(cohort):
    train(cohort, cohort / "run", external=["sent_by=zorbaugh", "Sent by = Yelverton"], **SURVIVAL)
    return cohort / "run"


def test_the_run_is_that_without_them_and_its_test_is_an_evaluation(cohort, run, tmp_path):
    alone = tmp_path / "alone"
    train(cohort, alone, "development.csv", **SURVIVAL)
    given = {"data": cohort / "manifest.csv", "labels": cohort / "external.csv", "report": False}
    theirs = oscc_tl.evaluate(alone, **given, out=tmp_path / "test")["test"]
    assert read_metrics(run) == read_metrics(alone) | {"external": theirs}
    assert theirs["groups"] == 20
    fitted = [json.loads((each / "run.json").read_text())["calibration"] for each in (run, alone)]
    assert fitted[0] == fitted[1] and fitted[0]["clinical"]
    outside = set(read_table(run / "external" / "groups.csv")["group"])
    for split in [run / "split.csv", *run.glob("f*/split.csv")]:
        assert outside.isdisjoint(read_table(split)["group"])


def test_the_report_tells_both_cohorts_and_names_no_one(run, tmp_path, monkeypatch):
    monkeypatch.setattr(run_report, "save_figure", lambda *_: {"src": "", "width": 0})
    monkeypatch.setattr(run_report.score_figures, "tsne_figure", lambda *_: None)
    oscc_tl.report(run, out=tmp_path)
    first = read_table(tmp_path / "tables" / "cohort.csv")
    assert first.iloc[0, 1:].to_dict() == {"Development": "40", "External": "20"}
    flow = read_table(tmp_path / "tables" / "flow.csv").set_index("Step")["Patients"]
    assert flow[["Found", "Development", "External, scored once"]].tolist() == ["60", "40", "20"]
    sent = " ".join(path.read_text("utf-8", "replace") for path in tmp_path.rglob("*.*"))
    assert "The external cohort (Sent by no. " in sent
    assert not [
        word for word in ("zorbaugh", "yelverton", "quixley", "zq0") if word in sent.lower()
    ]


def test_a_split_that_is_repeated_needs_no_fold_for_them(cohort, run, tmp_path):
    rules = ["Sent by=Zorbaugh", "Sent by=Yelverton"]
    given = {"data": cohort / "manifest.csv", "labels": cohort / "sheet.csv", "seed": 5}
    oscc_tl.train(**given, **SURVIVAL, external=rules, split_from=run, dry_run=True, out=tmp_path)
    assert read_table(tmp_path / "split.csv")["fold"].equals(read_table(run / "split.csv")["fold"])


def test_a_test_that_was_cut_short_is_resumed_and_never_repeated(cohort, tmp_path, monkeypatch):
    flags = KINDS["number"] | {"external": "Sent by=Zorbaugh", "folds": 2}

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(external_test, "evaluate_into", stop)
        train(cohort, tmp_path / "run", **flags)
    with pytest.raises(UserError, match=r"lacks the run's external test.*--resume"):
        oscc_tl.report(tmp_path / "run")
    train(cohort, tmp_path / "run", resume=True, **flags)
    assert read_metrics(tmp_path / "run")["external"]["groups"] == 10
    monkeypatch.setattr(external_test, "evaluate_into", stop)
    train(cohort, tmp_path / "run", resume=True, **flags)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["Zorbaugh"], "needs the form COLUMN=VALUE"),
        (["hospital=B"], "names the column 'hospital', which the data lacks"),
        (["Sent by=Zorbau"], "no usable file has the Sent by 'Zorbau'. Did you mean 'Zorbaugh'"),
        (["sex=F", "sex=M"], "leaves none to train on"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_named(cohort, tmp_path, rules, message):
    with pytest.raises(UserError, match=message):
        train(cohort, tmp_path / "run", external=rules, **SURVIVAL)
    assert not (tmp_path / "run").exists()


def test_a_patient_or_a_file_in_both_is_named(cohort, tmp_path):
    files = pd.read_csv(cohort / "manifest.csv")
    files = files.assign(path=[str(cohort / name) for name in files["path"]], site="A")
    files.loc[[*range(51, 60), 61], "site"] = "B"
    flags = {"labels": cohort / "sheet.csv", "external": "site=B", **KINDS["number"]}
    with pytest.raises(UserError, match=r"in the external cohort and outside it: ZQ0-010\."):
        oscc_tl.train(data=files, out=tmp_path / "run", **flags)
    files.loc[61, "site"], files.loc[55, "path"] = (
        "A",
        str(shutil.copy(files["path"][3], tmp_path / "x.h5")),
    )
    with pytest.raises(UserError, match=r"copies of, others: x\.h5 and 3\.h5"):
        oscc_tl.train(data=files.astype(str), out=tmp_path / "run", **flags)


def test_pictures_in_one_split_get_the_answers_of_predict(tiny_set, tmp_path):
    files = sorted(tiny_set.rglob("*.png"))
    rows = pd.DataFrame({"path": map(str, files), "label": [file.parent.name for file in files]})
    rows["scanner"] = np.where(rows.index % 4, "old", "new")
    flags = {"epochs": 0, "head_start": "probe", "external": "scanner=new"}
    metrics = train_tiny(rows, tmp_path / "run", **flags)
    assert list(metrics) == ["val", "test", "external"] and metrics["external"]["images"] == 19
    ours = pd.read_csv(tmp_path / "run" / "external" / "predictions.csv")
    theirs = oscc_tl.predict(tmp_path / "run", ours[["path"]], out=tmp_path / "scores.csv")
    np.testing.assert_allclose(ours["p_tumour"], theirs["p_tumour"], atol=1e-6)

    rows.loc[0, "path"] = str(shutil.copy(files[1], tmp_path / "copy.png"))
    with pytest.raises(UserError, match=rf"copy\.png and {files[1].name}"):
        train_tiny(rows, tmp_path / "other", **flags)
