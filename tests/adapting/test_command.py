"""`adapt` from files to a run that the other commands take."""

import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from statsmodels.duration.survfunc import SurvfuncRight

import oscc_tl
from oscc_tl import UserError
from oscc_tl.data.bags import read_bag, write_bag
from oscc_tl.jobs.adapting import job, model_selection
from oscc_tl.runs.record import read_record
from tests.notices import codes
from tests.outputs.failures import contents
from tests.sharing.marks import MARK, marks_in, sendable
from tests.tasks.cohort import KINDS, train, write_cohort
from tests.test_stored_runs import unpacked
from tests.tiny import planted, probabilities_in, tissue
from tests.viewer.visiting import Visitor

pytestmark = pytest.mark.slow
PATIENTS = {"group_pattern": r"local\d+"}


@pytest.fixture
def intended(monkeypatch):
    """Gives the table that the chosen version has for the local cases, before any is saved."""
    tables = []

    def adapted(cases, parent):
        found = model_selection.adapted(cases, parent)
        tables.append(cases.predictions(found.version, np.arange(len(cases.rows))).table())
        return found

    monkeypatch.setattr(job, "adapted", adapted)
    return tables


@pytest.fixture
def every_change(monkeypatch):
    monkeypatch.setattr(model_selection, "is_clear", lambda *_: True)


def assert_predicts(intended, run, **more):
    found = oscc_tl.predict(run, run / "split.csv", out=run.with_suffix(".csv"), **more)
    assert (found["own_case"] == "trained on").all()
    # A picture that is summed up has its decisions in groups.csv.
    shared = [name for name in intended if name in found]
    pd.testing.assert_frame_equal(found[shared], intended[shared], check_dtype=False, atol=1e-3)
    return found


def write_local(folder, patients=20, side=32):
    """Paler than the training images."""
    random = np.random.default_rng(5)
    for number in range(patients):
        pixels = tissue(random, side, side)
        if number % 2:
            pixels[:32, :32] = planted(random, *random.integers(0, 22, 2))
        (place := folder / ["normal", "tumour"][number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray((0.6 * pixels + 90).astype(np.uint8)).save(place / f"local{number}.png")
    return folder


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    """At the second hospital, the direction that drives every outcome lies higher."""
    home, local = (tmp_path_factory.mktemp(name) for name in ("home", "local"))
    write_cohort(home, 90)
    write_cohort(local, 40, seed=1)
    for path in local.glob("*.h5"):
        write_bag(
            path, read_bag(str(path)).features + 4 * np.eye(8, dtype="f")[0], np.zeros((6, 2)), {}
        )
    return home, {"data": local / "manifest.csv", "labels": local / "sheet.csv"}


@pytest.mark.parametrize(
    ("kind", "more", "score", "refitted"),
    [
        ("grades", {"final_fit": True}, "quadratic_kappa", "calibration"),
        ("number", {"clinical": ["age"]}, "r2", "calibration"),
        ("survival", {}, None, "baseline hazard"),
    ],
)
def test_each_kind_of_answer_is_mended(cohorts, tmp_path, intended, kind, more, score, refitted):
    (home, local), out = cohorts, tmp_path / "adapted"
    train(home, tmp_path / "parent", **KINDS[kind] | more)
    column = {"label_column": "grade"} if kind == "grades" else {}
    scores = oscc_tl.adapt(tmp_path / "parent", out=out, report=False, **local | column)["test"]
    assert refitted in read_record(out).adaptation.refitted
    assert_predicts(intended[0], out)
    if score:
        assert scores["per_group"]["parent"][f"{score}_change"] > 0.2
    else:
        sheet = pd.read_csv(local["labels"])
        curve = SurvfuncRight(sheet["months"], sheet["status"] == "Dead")
        alive = curve.surv_prob[curve.surv_times <= scores["time"]][-1]
        gaps = [
            sum(g["patients"] * g["predicted"] for g in own["risk_groups"].values()) / 40 - alive
            for own in (scores["parent"], scores)
        ]
        assert gaps[0] < -0.2 and abs(gaps[1]) < 0.05


def test_the_new_run_is_like_any_other(tiny_run, tiny_set, tmp_path, intended, every_change):
    parent, out = shutil.copytree(tiny_run, tmp_path / f"{MARK}parent"), tmp_path / "adapted"
    local, before = write_local(tmp_path / f"{MARK}local"), contents(parent, hidden=True)
    # One that the parent trained on, and a copy of another.
    own = pd.read_csv(parent / "split.csv").query("split == 'train' and label == 'normal'")["path"]
    shutil.copy(own.iloc[0], local / "normal" / "local0_own.png")
    Image.open(own.iloc[1]).rotate(180).save(local / "normal" / "local50.png")
    metrics = oscc_tl.adapt(parent, data=local, out=out, **PATIENTS)
    assert metrics["test"]["images"] == 19 and len(pd.read_csv(out / "left_out.csv")) == 3
    assert contents(parent, hidden=True) == before

    page, name = (out / "report.html").read_text("utf-8"), read_record(out).adaptation.name
    assert f"begins {name}" in page and "Before and after" in page
    assert f"Adapted from the run {name}" in page
    assert "run.json only" not in page and "another reason" not in page
    shutil.rmtree(parent)
    found = assert_predicts(intended[0], out)
    assert not found["unfamiliar"].any()
    images = np.array([Image.open(path) for path in found["path"]])
    saved = keras.saving.load_model(out / "model.keras")
    np.testing.assert_allclose(saved(images), probabilities_in(found), atol=1e-4)
    oscc_tl.export(out, format="keras", out=tmp_path / "sent" / "m.keras")
    assert not marks_in(*sendable(out), *(tmp_path / "sent").iterdir(), paths=[tmp_path])
    assert len(Visitor(out).page()["table"]) == 19

    oscc_tl.evaluate(
        out, data=own.to_frame().assign(label="normal"), out=tmp_path / "e", report=False
    )
    assert codes(read_record(tmp_path / "e").notices)[0] == "own_cases_trained_on"
    for refused in ({"out": out, "resume": True}, {"out": tmp_path / "t", "split_from": out}):
        with pytest.raises(UserError, match="is an adaptation"):
            oscc_tl.train(data=tiny_set, **refused)


@pytest.mark.parametrize(
    ("stored", "name", "side"), [("format-1-more", "folds", 32), ("format-2", "probe", 96)]
)
def test_a_stored_mean_of_folds_is_adapted(tmp_path, intended, every_change, stored, name, side):
    """The second gets photographs, and learned from tiles."""
    parent, out = unpacked(stored, tmp_path) / name, tmp_path / "adapted"
    local = write_local(tmp_path / "local", 8, side)
    oscc_tl.adapt(parent, data=local, out=out, report=False, **PATIENTS)
    assert_predicts(intended[0], out)


def test_without_labels_only_the_prevalence_moves(tiny_run, tmp_path, capsys):
    """These are all healthy, which centring on their mean would take for a change of stain."""
    local, out = write_local(tmp_path / "local") / "normal", tmp_path / "adapted"
    oscc_tl.adapt(tiny_run, data=local, out=out, prevalence=0.1, report=False)
    assert "Nothing was gained" in capsys.readouterr().out
    ours = oscc_tl.predict(out, local, out=tmp_path / "a.csv")
    theirs = oscc_tl.predict(tiny_run, local, out=tmp_path / "b.csv", prevalence=0.1)
    pd.testing.assert_frame_equal(ours, theirs)


def test_the_parent_and_its_own_cases_are_refused(tiny_folds, tiny_run, tiny_set, tmp_path):
    for out in (tiny_folds, tiny_folds / "adapted", tiny_folds.parent, tiny_run):
        with pytest.raises(UserError, match="--out"):
            oscc_tl.adapt(tiny_folds, data=tiny_set, out=out, overwrite=True)
    with pytest.raises(UserError, match="fitted on all of these"):
        oscc_tl.adapt(tiny_folds, data=tiny_set, out=tmp_path / "adapted")
    assert not [*tmp_path.iterdir()]
