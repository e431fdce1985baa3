"""Runs stored by released versions, which every later version must open. Never remake them.

Each folder in `stored` has a run on generated images, and in `images` its held-out ones.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.inference.formats import FORMATS
from oscc_tl.report.run_report import write_report
from tests.tiny import probabilities_in


@pytest.fixture(params=[1])
def stored(request, tmp_path):
    source = Path(__file__).parent / "stored" / f"format-{request.param}"
    return shutil.copytree(source, tmp_path / "moved")


def held_out(stored):
    table = pd.read_csv(stored / "run" / "predictions.csv")
    return [stored.joinpath("images", *Path(p).parts[-2:]) for p in table["path"]], table


@pytest.mark.both_backends
def test_it_predicts_as_it_did(stored):
    paths, table = held_out(stored)
    found = oscc_tl.predict(stored / "run", paths, out=stored / "p.csv", explain=True)
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(table), atol=1e-4)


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
