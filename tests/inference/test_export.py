import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl import UserError
from oscc_tl.inference.formats import FORMATS
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.terminal.errors import RunFailed
from tests.sharing.marks import GUARD, files_in, marks_in
from tests.tiny import ROOT, TINY, planted, probabilities_in

NAMES = {"keras": "m.keras", "savedmodel": "m", "onnx": "m.onnx", "litert": "m.tflite"}


@pytest.fixture(scope="module")
def real_backbone_run(tiny_set, tmp_path_factory):
    """tests/models/test_transformer.py exports a transformer."""
    out = tmp_path_factory.mktemp("residual")
    flags = {"model": "residual-baseline", "image_size": 28, "freeze": 1, "epochs": 1}
    oscc_tl.train(data=tiny_set, out=out, stain="reinhard", median=True, **TINY | flags)
    return out


def check_export(run, kind, out, size):
    oscc_tl.export(run, format=kind, out=out)
    assert not marks_in(
        *files_in(out.parent), paths=[ROOT, Path(sys.prefix), run.parent, out.parent]
    )
    images = np.array([planted(np.random.default_rng(n), n, 9)[:size, :size] for n in range(3)])
    images[0] = (200, 100, 50)
    expected = TrainedRun(run).score(images)
    np.testing.assert_allclose(FORMATS[kind].load(out)(images), expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_portable_formats_on_a_real_backbone(real_backbone_run, kind, tmp_path):
    check_export(real_backbone_run, kind, tmp_path / NAMES[kind], 28)


# LiteRT is converted from a SavedModel, so it tries both.
@pytest.mark.parametrize("kind", ["keras", "onnx", "litert"])
def test_a_cross_validation_exports_the_mean_of_its_folds(tiny_folds, kind, tmp_path):
    check_export(tiny_folds, kind, tmp_path / NAMES[kind], 32)


@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_the_cards_lines_reproduce_predict_without_this_package(tiny_run, kind, tmp_path):
    oscc_tl.export(tiny_run, format=kind, out=tmp_path / NAMES[kind])
    card = (tmp_path / f"{NAMES[kind]}.md").read_text()
    assert "0.5 µm a pixel" in card and "not a medical device" in card
    path = pd.read_csv(tiny_run / "predictions.csv").sort_values("confidence")["path"].iloc[0]
    Image.open(path).resize((25, 30)).save(tmp_path / "tile.png")
    expected = probabilities_in(
        oscc_tl.predict(tiny_run, tmp_path / "tile.png", out=tmp_path / "p.csv")
    )
    code = GUARD + "sys.modules.update(oscc_tl=None, keras=None, tensorflow=None)\n"
    code += re.search(r"```python\n(.*?)```", card, re.S)[1]
    theirs = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=theirs)
    np.testing.assert_allclose(list(eval(printed).values()), expected[0], atol=1e-3)


def test_an_export_that_differs_fails_and_leaves_no_file(tiny_run, tmp_path, monkeypatch):
    load = FORMATS["keras"].load
    swapping = replace(FORMATS["keras"], load=lambda path: lambda x: load(path)(x[..., ::-1] // 2))
    monkeypatch.setitem(FORMATS, "keras", swapping)
    with pytest.raises(RunFailed, match="differs from the run"):
        oscc_tl.export(tiny_run, format="keras", out=tmp_path / "m.keras")
    assert not list(tmp_path.iterdir())


def test_refusals(tiny_run, tmp_path, monkeypatch):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(UserError, match="holds other things"):
        oscc_tl.export(tiny_run, format="savedmodel", out=tmp_path, overwrite=True)
    with pytest.raises(UserError, match="already exists"):
        oscc_tl.export(tiny_run, format="onnx", out=tmp_path / "mine.txt")
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(UserError, match=r'pip install ".\[onnx\]"'):
        oscc_tl.export(tiny_run, format="onnx", out=tmp_path / "m.onnx")
