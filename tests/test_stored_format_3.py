"""What release 0.3 stored, of generated pictures and bags. Never remake it.

`answers` has what that release said of `new` and `new-bags`, and of its unbroken folds.
"""

import re

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.storage.tables import read_table
from tests.test_stored_runs import unpacked
from tests.tiny import assert_same_run, record_of, tiny_backbone
from tests.viewer.visiting import Visitor

pytestmark = pytest.mark.slow
ANSWERS = "^(p_|risk$|survival_at_|interval_|predicted$|call_at_threshold$|conformal_set$)"
OF_BAGS = {"labels": "new-bags/sheet.csv"}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked("format-3", tmp_path))
    return tmp_path


def assert_same_answers(found, expected, tolerance=1e-4):
    ours, theirs = (pd.read_csv(file).filter(regex=ANSWERS) for file in (found, expected))
    assert len(theirs.columns) > 2
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, atol=tolerance, rtol=1e-5)


def assert_predicts_as_it_did(model, images, tolerance=1e-4, **flags):
    name = model.replace(".", "-")
    oscc_tl.predict(model, images, out=f"{name}.csv", **flags)
    for file in (f"{name}.csv", f"{name}_files/groups.csv"):
        assert_same_answers(file, f"answers/{file}", tolerance)


@pytest.mark.both_backends
@pytest.mark.parametrize("model", ["photographs", "attention", "adapted", "photographs.keras"])
def test_photographs_get_the_answers_that_they_got(stored, model):
    assert_predicts_as_it_did(model, "new")


def test_int8_keeps_the_ranges_that_it_had(stored):
    # Processors round 8-bit products in their own ways.
    assert_predicts_as_it_did("int8", "new", tolerance=0.01)


@pytest.mark.both_backends
@pytest.mark.parametrize("model", ["survival", "survival.keras"])
def test_survival_with_clinical_columns_answers_as_it_did(stored, model):
    assert_predicts_as_it_did(model, "new-bags/manifest.csv", **OF_BAGS)


@pytest.mark.parametrize("run", ["photographs", "attention", "adapted", "survival"])
def test_a_run_reports_evaluates_and_exports(stored, run):
    scores = (stored / run / "metrics.json").read_bytes()
    page = oscc_tl.report(run, dpi=50).read_text("utf-8")
    assert not re.search(r"/tmp/stored|PT\d{3}|ZQ0", re.sub(r"base64,[\w+/=]+", "", page))
    assert (stored / run / "metrics.json").read_bytes() == scores
    new = {"data": "new", "labels": "new.csv"}
    new = {"data": "new-bags/manifest.csv", **OF_BAGS} if run == "survival" else new
    assert oscc_tl.evaluate(run, out="scored", report=False, **new)["test"]["images"] == 9
    oscc_tl.export(run, format="keras", out="again.keras")
    oscc_tl.predict("again.keras", new["data"], labels=new["labels"], out="again.csv")
    assert_same_answers("again.csv", f"answers/{run}.csv")


def test_interrupted_epochs_resume_to_the_unbroken_result(stored):
    given = {"data": "images", "labels": "images.csv", "backbone": tiny_backbone()}
    oscc_tl.train(out="interrupted", resume=True, **given)
    assert_same_run(stored / "interrupted", stored / "unbroken", 1e-3)


@pytest.mark.parametrize("name", ["number", "coded"])
def test_interrupted_folds_resume_with_the_truth_that_they_began_with(stored, name):
    given = {"data": "bags/manifest.csv", "labels": "bags/coded.csv"}
    oscc_tl.train(out=f"interrupted-{name}", resume=True, **given)
    assert_same_answers(f"interrupted-{name}/predictions.csv", f"answers/{name}.csv", 1e-3)


def test_marks_are_kept_and_their_table_trains(stored):
    marks = Visitor(stored / "photographs", stored / "images").get("marks")["marks"]
    assert [(m["mark"], m["right_label"], m["note"]) for m in marks] == [
        ("wrongly labelled", "normal", "Only inflammation"),
        ("unusable", "", ""),
    ]
    table = stored / "photographs/review/manifest-1.csv"
    table.write_text(table.read_text().replace("/tmp/stored", stored.as_posix()))
    oscc_tl.train(data=table, out="revised", backbone=tiny_backbone(), dry_run=True)
    labels = read_table(stored / "revised/split.csv").groupby("group")["label"].first()
    assert labels["PT101"] == "normal" and "PT104" not in labels
    assert record_of(stored / "revised")["data"]["left_out"] == {"set aside in a review": 2}


def test_a_folder_of_vectors_is_extended_as_it_was_begun(stored):
    before = {bag: bag.read_bytes() for bag in stored.glob("vectors/bags/*.h5")}
    Image.open("new/PT200_1.png").save("new/PT206_1.bmp")
    oscc_tl.embed("new", model="int8", out="vectors", treat_as="bags")
    assert all(bag.read_bytes() == content for bag, content in before.items())
    with h5py.File("vectors/bags/PT206_1.h5") as new, h5py.File(min(before)) as old:
        np.testing.assert_allclose(new["features"], old["features"], atol=0.02)
        assert new.attrs["tissue_rule"] == old.attrs["tissue_rule"]
