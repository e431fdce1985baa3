import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

import oscc_tl
from oscc_tl.messages.errors import UserError
from oscc_tl.recipes import resolve_settings
from oscc_tl.report import run_report
from oscc_tl.tasks.clinical.columns import clinical_warnings, codes_of, fit_columns
from oscc_tl.tasks.clinical.model import terms_of
from oscc_tl.tasks.joint_model import fit_clinical
from oscc_tl.tasks.survival.task import Survival
from tests.sharing.colleague import assert_predicts_as_the_run
from tests.sharing.marks import MARK, marks_in, sendable
from tests.tasks.cohort import KINDS, train, write_cohort


def rows_with(count=None, **columns):
    table = pd.DataFrame(columns).astype(str)
    names = [f"P{number:03}" for number in table.index]
    split = np.where(table.index < (count or len(table)), "train", "test")
    return table.assign(path=names, group=names, digest=names, label="", split=split)


def test_all_that_is_fitted_comes_from_training_patients():
    ages = ["40", "50,0", "60", "NA", *["50"] * 8, "", "900", *["90"] * 5]
    stages = [*["I"] * 5, *["ii"] * 6, "III", *["III"] * 4, "II", "IV", ""]
    table = rows_with(12, age=ages, Stage=stages)
    age, stage = columns = fit_columns(["age", "stage"], table)
    assert (age.median, age.marks_blank) == (50, False) and age.spread == pytest.approx(20**0.5)
    assert stage.shares == pytest.approx({"i": 5 / 11, "ii": 6 / 11, "iii": 0})
    terms = terms_of(columns, codes_of(columns, table))
    assert terms[[0, 3, 12, 13], 0] == pytest.approx([-(5**0.5), 0, 0, 4])
    assert terms[16, 1:] == pytest.approx([-5 / 11, 5 / 11, 0])
    assert not terms[[12, 17, 18], 1:].any()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": [*range(40, 59), "old"]}, r"text among its numbers: 'old' \(P019\)"),
        ({"surgeon": ["Ann", "Bo"] * 10}, "names, dates"),
        ({"seen": [f"2020-01-{day:02}" for day in range(1, 21)]}, "names, dates"),
        ({"hpv": ["", "NA"] * 10}, "empty"),
    ],
)
def test_a_column_that_cannot_serve_is_refused(columns, message):
    with pytest.raises(UserError, match=message):
        clinical_warnings(list(columns), rows_with(**columns), np.arange(20))


def test_a_column_that_gives_the_answer_away_is_named():
    random = np.random.default_rng(0)
    time, event, other = (
        random.exponential(9, 80),
        random.integers(0, 2, 80),
        random.normal(size=80),
    )
    columns = {"until_death": np.where(event, other.round(2), ""), "weeks": (4.3 * time).round()}
    columns |= {"age": (other - np.log(time)).round(1), "stage": random.integers(1, 5, 80)}
    found = clinical_warnings(list(columns), rows_with(**columns), np.column_stack([time, event]))
    telling = [each.values["column"] for each in found if each.code == "clinical_gives_answer"]
    assert telling == ["until_death", "weeks"]


def test_the_joint_fit_is_coxs_on_the_columns_and_the_unseen_logits():
    random = np.random.default_rng(0)
    age, image = random.normal(size=(2, 600))
    time = np.ceil(random.exponential(20 * np.exp(-0.5 * age - 0.7 * image)))
    event = random.integers(0, 2, 600)
    flags = {"data": "x", "clinical": "age", **KINDS["survival"]}
    task = Survival(resolve_settings(None, None, flags)[1], [])
    table = rows_with(age=age.round(6), time=time, event=event)
    model = fit_clinical(task, table, np.arange(600), image[:, None])[0]
    theirs = PHReg(time, np.column_stack([age / age.std(), image]), event, ties="efron").fit()
    assert [*model.both.kernel[0], model.both.slope] == pytest.approx(theirs.params, abs=0.01)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("cohort"))
    return folder


@pytest.mark.parametrize(
    ("flags", "score", "export"),
    [
        ({"label_column": "grade", "relabel": ["moderate="]}, "balanced_accuracy", "keras"),
        (KINDS["number"] | {"final_fit": True}, "spearman", "onnx"),
    ],
)
def test_both_beat_either_alone_and_new_patients_need_the_columns(
    cohort, tmp_path, monkeypatch, flags, score, export
):
    run, data = tmp_path / "run", tmp_path / "manifest.csv"
    scores = train(cohort, run, clinical=["Age", "sex"], **flags)
    columns, image = scores["baselines"]["clinical"], scores["baselines"]["image"]
    assert scores[score] > max(columns[score], image[score])
    assert columns["model_gain"] == pytest.approx(scores[score] - columns[score])
    assert columns["intervals"]["model_gain"][0] > 0
    monkeypatch.setattr(run_report, "save_figure", lambda *_: {"src": "", "width": 0})
    page = run_report.write_report(run).read_text()
    assert "What the image adds" in page and "pre-validation" in page and "ZQ0" not in page

    sheet = write_cohort(tmp_path, 5, seed=1)
    sheet.drop(columns="sex").to_csv(tmp_path / "short.csv", index=False)
    with pytest.raises(UserError, match="these cases have no sex"):
        oscc_tl.predict(run, data, labels=tmp_path / "short.csv", out=tmp_path / "no.csv")
    table = oscc_tl.predict(run, data, labels=tmp_path / "sheet.csv", out=tmp_path / "scores.csv")

    # The card's own example, for the first patient.
    oscc_tl.export(run, format=export, out=tmp_path / f"model.{export}")
    if export == "keras":
        assert_predicts_as_the_run(
            tmp_path / "model.keras", run, data, labels=tmp_path / "sheet.csv"
        )
    card = next(tmp_path.glob("*.md")).read_text()
    assert "0 for f, 1 for m" in card
    codes = f"[[{sheet['age'][0]}, {int(sheet['sex'][0] == 'M')}]]"
    code = re.sub(r"\[\[.*\]\]", codes, card.split("```python")[1].split("```")[0])
    monkeypatch.chdir(tmp_path)
    exec(code.replace("slide.h5", "0.h5"), found := {})
    ours = table.filter(like="p_") if export == "keras" else table[["predicted"]]
    assert found["probabilities"][0] == pytest.approx(ours.iloc[0].to_numpy(float), rel=1e-4)


def test_a_bound_or_a_unit_leaves_a_measurement_one():
    for ages in (
        [*range(40, 58), ">89", "90+"],
        [*(f"{n} years" for n in range(40, 58)), "89 years", "90+ years"],
    ):
        table = rows_with(age=ages)
        assert codes_of(fit_columns(["age"], table), table).ravel().tolist() == [
            *range(40, 58),
            89,
            90,
        ]


def test_another_unit_is_refused_and_the_readers_names_are_not_sent(cohort, tmp_path):
    sheet, run, export = pd.read_csv(cohort / "sheet.csv"), tmp_path / "run", tmp_path / "m.keras"
    sheet["Reader"] = sheet["Befunder"] = np.resize([f"{MARK}Smith", f"{MARK}Jones"], len(sheet))
    sheet["Subsite"] = np.resize(["Tongue", "Tongue", "Lip"], len(sheet))
    sheet.to_csv(labels := tmp_path / "sheet.csv", index=False)
    clinical = ["age", "Reader", "Subsite"]
    train(cohort, run, labels, clinical=clinical, **KINDS["survival"])
    oscc_tl.export(run, format="keras", out=export)
    oscc_tl.report(run, dpi=50)
    assert not marks_in(export, tmp_path / "m.keras.md", *sendable(run))
    assert "0 for lip, 1 for tongue" in (tmp_path / "m.keras.md").read_text("utf-8")

    (new := tmp_path / "new").mkdir()
    own = write_cohort(new, 6, seed=1).assign(Reader=sheet["Reader"], Subsite="Lip")
    own.to_csv(labels, index=False)
    assert_predicts_as_the_run(export, run, new / "manifest.csv", labels=labels)
    for model, age in ((run, own["age"] * 12), (export, [650, 700, *own["age"][2:]]), (run, 6)):
        own.assign(age=age).to_csv(labels, index=False)
        with pytest.raises(UserError, match=r"The column age (lies far outside|has a median)"):
            oscc_tl.predict(model, new / "manifest.csv", labels=labels, out=tmp_path / "no.csv")
