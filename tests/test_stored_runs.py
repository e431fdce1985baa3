"""Runs stored by released versions, which every later version must open. Never remake them.

Each folder in `stored` has a run on generated images, and in `images` its held-out ones.
"""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.inference.formats import FORMATS
from oscc_tl.report.run_report import write_report
from tests.tiny import TINY, probabilities_in, record_of, tiny_backbone


@pytest.fixture(params=[1])
def stored(request, tmp_path):
    source = Path(__file__).parent / "stored" / f"format-{request.param}"
    return shutil.copytree(source, tmp_path / "moved")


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
    from PIL import Image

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
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).parent / "stored" / "format-1-more.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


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
