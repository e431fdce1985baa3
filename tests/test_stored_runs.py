"""Runs stored by released versions, which every later version must open. Never remake them.

All are of generated images. Format 1 was written by 0.1, format 2 by 0.2, and format 3 by 0.3.
"""

import re
import shutil
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.predictor.export_formats import FORMATS
from oscc_tl.report.run_report import write_report
from oscc_tl.storage.tables import read_table
from tests.tiny import TINY, assert_same_run, probabilities_in, record_of, tiny_backbone

STORED = Path(__file__).parent / "stored"
PATIENTS = {"group_pattern": r"patient\d+"}


def unpacked(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "format-1", tmp_path / "moved")


def held_out(stored):
    table = pd.read_csv(stored / "run" / "predictions.csv")
    return [stored.joinpath("images", *Path(p).parts[-2:]) for p in table["path"]], table


@pytest.mark.both_backends
@pytest.mark.slow
def test_it_predicts_as_it_did(stored):
    paths, table = held_out(stored)
    found = oscc_tl.predict(stored / "run", paths, out=stored / "p.csv", explain=True)
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(table), atol=1e-4)


@pytest.mark.slow
def test_it_exports_evaluates_compares_and_reports(stored):
    run, (paths, table) = stored / "run", held_out(stored)
    exported = FORMATS["litert"].load(oscc_tl.export(run, format="litert", out=stored / "m.tflite"))
    found = exported(np.array([Image.open(path) for path in paths]))
    np.testing.assert_allclose(found, probabilities_in(table), atol=1e-3)
    metrics = oscc_tl.evaluate(run, data=stored / "images", out=stored / "evaluation")
    assert metrics["test"]["accuracy"] == pytest.approx(
        (table["label"] == table["predicted"]).mean()
    )
    copy = shutil.copytree(run, stored / "copy")
    assert oscc_tl.compare([run, copy], out=stored / "pairs")["mcnemar_exact_p"][0] == 1
    assert "tumour" in write_report(run).read_text("utf-8")


@pytest.fixture(scope="module")
def more(tmp_path_factory):
    """Format 1: two folds, a DINOv2 of two blocks, and a run both interrupted and unbroken."""
    return unpacked("format-1-more", tmp_path_factory.mktemp("stored"))


def predicted_again(more, name, out):
    table = pd.read_csv(more / name / "predictions.csv")
    paths = [more.joinpath("images", *Path(path).parts[-2:]) for path in table["path"]]
    return probabilities_in(oscc_tl.predict(more / name, paths, out=out)), probabilities_in(table)


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_dinov2_predicts_as_it_did(more, tmp_path):
    np.testing.assert_allclose(*predicted_again(more, "dinov2", tmp_path / "p.csv"), atol=1e-4)


@pytest.mark.slow
def test_a_cross_validation_predicts_as_it_did(more, tmp_path):
    found, stored = predicted_again(more, "folds/fold-1", tmp_path / "one.csv")
    np.testing.assert_allclose(found, stored, atol=1e-4)
    folds = [
        oscc_tl.predict(more / "folds" / name, more / "images", out=tmp_path / f"{name}p.csv")
        for name in ("", "fold-0", "fold-1")
    ]
    whole, *each = map(probabilities_in, folds)
    np.testing.assert_allclose(whole, np.mean(each, axis=0), atol=1e-5)


@pytest.mark.slow
def test_an_interrupted_run_resumes_as_it_began(more):
    flags = {name: value for name, value in TINY.items() if name != "head_start"}
    flags |= {"epochs": 4, "group_pattern": r"patient\d+", "resume": True}
    oscc_tl.train(data=more / "images", out=more / "interrupted", backbone=tiny_backbone(), **flags)
    assert record_of(more / "interrupted")["settings"]["head_start"] == "random"
    histories = [pd.read_csv(more / name / "history.csv") for name in ("interrupted", "unbroken")]
    np.testing.assert_allclose(*(h[["loss", "val_loss"]] for h in histories), atol=1e-3)


@pytest.fixture
def second(tmp_path):
    """Format 2. `answers` has what its own `predict` said of `new` and `photographs`."""
    return unpacked("format-2", tmp_path / "moved")


def assert_same_answers(found, stored):
    for name in (stored.name, f"{stored.stem}_files/groups.csv"):
        ours, theirs = (pd.read_csv(file.parent / name) for file in (found, stored))
        np.testing.assert_allclose(probabilities_in(ours), probabilities_in(theirs), atol=1e-4)
        assert list(ours["predicted"]) == list(theirs["predicted"])
    assert list(ours["call_at_threshold"].fillna("")) == list(
        theirs["call_at_threshold"].fillna("")
    )


@pytest.mark.slow
@pytest.mark.both_backends
@pytest.mark.parametrize("name", ["probe", "tuned"])
def test_a_format_2_run_answers_as_it_did(second, name):
    out = second / f"{name}.csv"
    oscc_tl.predict(second / name, [second / "new", second / "photographs"], out=out, **PATIENTS)
    assert_same_answers(out, second / "answers" / out.name)


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_format_2_run_on_bags_answers_as_it_did(second):
    oscc_tl.predict(second / "bags", second / "vectors" / "bags", out=second / "bags.csv")
    assert_same_answers(second / "bags.csv", second / "answers" / "bags.csv")


@pytest.mark.slow
def test_a_format_2_run_on_bags_embeds_new_images_as_it_did(second):
    # The bags name their encoder, the run `tuned`, by the place where it then lay.
    record, out = second / "bags" / "run.json", second / "bags-of-photographs.csv"
    record.write_text(record.read_text().replace("/tmp/stored", second.as_posix()))
    oscc_tl.predict(second / "bags", second / "photographs", out=out, microns_per_pixel=0.5)
    assert_same_answers(out, second / "answers" / out.name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["probe", "tuned", "bags"])
def test_a_format_2_run_reports_evaluates_and_exports(second, name, tiny_set):
    run, stored = second / name, (second / name / "metrics.json").read_bytes()
    page = oscc_tl.report(run, dpi=50).read_text("utf-8")
    assert "tumour" in page and not re.search(r"/tmp/stored|patient\d|patient\\d", page)
    assert (run / "metrics.json").read_bytes() == stored
    data = second / ("vectors/manifest.csv" if name == "bags" else "new")
    assert 0 <= oscc_tl.evaluate(run, data=data, out=second / "scored")["test"]["auroc"] <= 1
    assert oscc_tl.export(run, format="keras", out=second / "model.keras").is_file()


@pytest.mark.slow
def test_an_interrupted_format_2_run_resumes_to_the_unbroken_result(second):
    run = second / "interrupted"
    oscc_tl.train(data=second / "images", out=run, backbone=tiny_backbone(), resume=True)
    assert_same_run(run, second / "tuned", 1e-3)


@pytest.mark.slow
def test_a_format_2_folder_of_vectors_is_extended_and_trained_on(second):
    vectors, photographs = second / "vectors", second / "photographs"
    before = {bag: bag.read_bytes() for bag in vectors.glob("bags/*.h5")}
    first = min(photographs.glob("normal/*"))
    Image.open(first).rotate(180).save(first.with_name("patient200_0.png"))
    oscc_tl.embed(photographs, model=second / "tuned", out=vectors, **PATIENTS)
    assert all(bag.read_bytes() == content for bag, content in before.items())
    assert len(list(vectors.glob("bags/*.h5"))) == len(before) + 1
    with h5py.File(vectors / "bags/patient200_0.h5") as new, h5py.File(min(before)) as old:
        assert np.array_equal(new["coords"], old["coords"])
    options = {"aggregate": "mean", "folds": 2, "report": False}
    metrics = oscc_tl.train(data=vectors / "manifest.csv", out=second / "again", **options)
    assert metrics["test"]["images"] == len(before) + 1


@pytest.mark.slow
def test_format_2_vectors_of_tiles_are_those_of_today(second):
    oscc_tl.embed(second / "new", model=second / "tuned", out=second / "today")
    stored, today = (np.load(second / n / "embeddings.npz") for n in ("tile-vectors", "today"))
    np.testing.assert_allclose(today["features"], stored["features"], atol=1e-4)


@pytest.mark.slow
def test_a_format_2_cross_validation_resumes_with_the_rows_it_began_with(tmp_path):
    """It has the class NA, slides for groups, and one group of two slides that are copies."""
    stored = unpacked("format-2-sheet", tmp_path)
    run, given = stored / "interrupted", {"data": stored / "bags", "labels": stored / "sheet.csv"}
    oscc_tl.train(out=run, resume=True, fold=1, **given)
    oscc_tl.train(out=run, resume=True, **given)
    columns = ["label", "group", "split", "fold", "digest"]
    for ours, theirs in (("fold-2/split", "fold-2-split"), ("predictions", "predictions")):
        found, expected = (
            read_table(run / f"{ours}.csv"),
            read_table(stored / f"answers/{theirs}.csv"),
        )
        pd.testing.assert_frame_equal(found[columns], expected[columns])
    assert "NA" in set(found["label"]) and "slide_0 + slide_4" in set(found["group"])
    assert list(found["predicted"]) == list(expected["predicted"])
    assert record_of(run)["data"]["left_out"] == {"no row in the sheet": 1}


@pytest.mark.slow
def test_a_format_2_runs_sheet_now_gives_patients_whose_folds_can_be_repeated(tmp_path):
    stored = unpacked("format-2-sheet", tmp_path)
    given = {"data": stored / "bags", "labels": stored / "sheet.csv", "dry_run": True}
    oscc_tl.train(out=stored / "folds", folds=4, seed=3, **given)
    oscc_tl.train(out=stored / "again", split_from=stored / "folds", **given)
    first, again = (read_table(stored / name / "split.csv") for name in ("folds", "again"))
    assert first["fold"].equals(again["fold"]) and first["group"].nunique() == 17
    assert record_of(stored / "again")["settings"]["group_name"] == "patient"
