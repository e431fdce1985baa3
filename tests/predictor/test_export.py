import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from keras.src.saving.serialization_lib import SafeModeScope
from PIL import Image

import oscc_tl
from oscc_tl import UserError
from oscc_tl.messages.errors import RunFailed
from oscc_tl.models.classifier import Carrier
from oscc_tl.predictor.export_formats import FORMATS
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.report.cases.reading import read_results
from oscc_tl.runs.exported import read_export
from tests.data.pictures import save
from tests.sharing.colleague import assert_predicts_as_the_run, cases_in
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
    expected = TrainedRun(run).answers_for(images)
    np.testing.assert_allclose(FORMATS[kind].load(out)(images), expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_portable_formats_on_a_real_backbone(real_backbone_run, kind, tmp_path):
    check_export(real_backbone_run, kind, tmp_path / NAMES[kind], 28)


# LiteRT is converted from a SavedModel, so it tries both.
@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_a_cross_validation_exports_the_mean_of_its_folds(tiny_folds, kind, tmp_path):
    check_export(tiny_folds, kind, tmp_path / NAMES[kind], 32)


@pytest.fixture(scope="module")
def sent(tiny_folds, tmp_path_factory):
    out = tmp_path_factory.mktemp("sent") / "m.keras"
    check_export(tiny_folds, "keras", out, 32)
    return out


def test_a_colleague_gets_the_runs_answers_and_no_case(tiny_folds, tiny_set, sent, tmp_path):
    foreign = save(tmp_path / "patient99_1.png", np.full((32, 32, 3), (20, 200, 50), np.uint8))
    images = [foreign, *sorted(tiny_set.rglob("*.png"))[::6]]
    flags = {"group_pattern": r"patient\d+", "aggregate": "top", "prevalence": 0.1}
    table = assert_predicts_as_the_run(sent, tiny_folds, images, **flags)
    assert table["unfamiliar"][0] and table["unfamiliar"].mean() < 0.3
    assert cases_in(sent, tiny_folds) == set()
    assert read_results(sent.with_name("theirs.csv")).run == sent

    # The search would find one.
    about = read_export(sent)
    about.members[0].familiar["colour"] = np.load(tiny_folds / "fold-0/seen.npz")["colour"].tolist()
    assert "seen.colour" in cases_in(ending_in(about, tmp_path / "leaky.keras"), tiny_folds)


def ending_in(about, path, layer=None):
    x = keras.Input((2,))
    last = Carrier(about.model_dump_json(), None, name="export")
    keras.Model(x, last((layer or keras.layers.Dense(1))(x))).save(path)
    return path


def test_other_files_are_named_and_none_runs_code(tiny_folds, tiny_set, sent, tmp_path):
    (cut := tmp_path / "cut.keras").write_bytes(sent.read_bytes()[:5000])
    newer, code = read_export(sent), keras.layers.Lambda(lambda x: x)
    newer.record.format_version += 1
    refused = {
        tiny_folds / "fold-0" / "model.keras": "exports of 0.2 or earlier",
        tiny_folds / "run.json": "not named .keras",
        tmp_path / "absent.keras": "There is no",
        cut: "cut short",
        ending_in(newer, tmp_path / "newer.keras"): "Upgrade oscc_tl",
        ending_in(read_export(sent), tmp_path / "code.keras", code): "holds code",
    }
    for file, words in refused.items():
        # As after keras.config.enable_unsafe_deserialization() in a notebook.
        with SafeModeScope(False), pytest.raises(UserError, match=words):
            oscc_tl.predict(file, tiny_set, out=tmp_path / "p.csv")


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
    with pytest.raises(UserError, match=r'pip install "oscc_tl\[onnx\]"'):
        oscc_tl.export(tiny_run, format="onnx", out=tmp_path / "m.onnx")
