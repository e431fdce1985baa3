"""Runs on bags, in which a few tiles of a positive slide hold all the evidence."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit, softmax

import oscc_tl
from oscc_tl import UserError
from oscc_tl.data.bags import write_bag
from oscc_tl.models.attention import HIDDEN_WIDTH, GatedAttention, padded
from oscc_tl.runs.checkpoint import read_checkpoint
from tests.tiny import SIZE, assert_same_run, planted, probabilities_in, record_of, tissue

WIDTH, LESION = 8, 2
QUICK = {"report": False, "epochs": 12, "learning_rate": 0.01, "val_fraction": 0.2}


def put(path, random, positive, width=WIDTH, encoder="toy"):
    """Slides differ from each other by more than a lesion moves their mean."""
    tiles = random.normal(size=(random.integers(20, 41), width)) + random.normal(0, 0.6, width)
    tiles[:LESION, 0] += 9 * positive
    corners = np.column_stack([np.arange(len(tiles)) * 100, np.zeros(len(tiles))])
    write_bag(
        path, tiles.astype("float32"), corners, {"encoder": encoder, "patch_size_level0": 100}
    )


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("bags"), np.random.default_rng(0)
    for n in range(160):
        put(folder / ["normal", "tumour"][n % 2] / f"patient{n}.h5", random, n % 2)
    return folder


@pytest.fixture(scope="module")
def run(bags, tmp_path_factory):
    out = tmp_path_factory.mktemp("attention") / "run"
    oscc_tl.train(data=bags, out=out, group_pattern=r"patient\d+", test_fraction=0.3, **QUICK)
    return out


@pytest.mark.both_backends
def test_the_layer_is_the_papers_formula_and_ignores_padding():
    random = np.random.default_rng(0)
    bags = [random.normal(size=(n, WIDTH)).astype("float32") for n in (1, 5, 9)]
    bags[1][2] = 0
    layer = GatedAttention()
    means = keras.ops.convert_to_numpy(layer(padded(bags, 9)))[:, 0, 0]
    np.testing.assert_allclose(means, [bag.mean(axis=0) for bag in bags], atol=1e-6)
    w = random.normal(size=(HIDDEN_WIDTH, 1)).astype("float32")
    layer.score.set_weights([w])
    v, u = np.hsplit(layer.content_and_gate.get_weights()[0], 2)
    expected = [softmax((np.tanh(h @ v) * expit(h @ u)) @ w)[:, 0] @ h for h in bags]
    found = keras.ops.convert_to_numpy(layer(padded(bags, 20)))[:, 0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.both_backends
def test_attention_beats_the_mean_and_finds_the_lesion(run, tmp_path):
    test = json.loads((run / "metrics.json").read_text())["test"]
    assert test["auroc"] > 0.97 > 0.9 > test["baselines"]["probe"]["auroc"]
    stored = pd.read_csv(run / "predictions.csv")
    found = oscc_tl.predict(run, list(stored["path"]), out=tmp_path / "p.csv", explain=True)
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-5)
    on_lesion = []
    for path in stored.query("label == 'tumour'")["path"]:
        weights = pd.read_csv(tmp_path / "p_files" / f"{path.split('/')[-1]}.tiles.csv")
        assert weights["attention"].sum() == pytest.approx(1)
        on_lesion.append(weights["attention"][:LESION].sum())
    # Even weights would give it 7%.
    assert np.median(on_lesion) > 0.4


@pytest.mark.slow
def test_it_evaluates_reports_and_exports(run, bags, tmp_path):
    stored = json.loads((run / "metrics.json").read_text())["test"]
    test = pd.read_csv(run / "split.csv").query("split == 'test'")[["path", "label", "group"]]
    again = oscc_tl.evaluate(run, data=test, out=tmp_path / "e")["test"]
    assert again["auroc"] == pytest.approx(stored["auroc"])
    assert again["baselines"]["probe"]["auroc"] == stored["baselines"]["probe"]["auroc"]
    for kind in ("onnx", "litert"):
        oscc_tl.export(run, format=kind, out=tmp_path / kind)
        assert "bag" in (tmp_path / f"{kind}.md").read_text("utf-8")


@pytest.mark.slow
def test_bags_of_another_encoder_and_slides_are_named(run, bags, tiny_set, tmp_path):
    random = np.random.default_rng(1)
    (
        put(tmp_path / "wide.h5", random, 0, width=9),
        put(tmp_path / "other.h5", random, 0, encoder="x"),
    )
    given = [tmp_path, bags / "tumour" / "patient1.h5", tiny_set / "normal" / "patient0_0.png"]
    assert len(oscc_tl.predict(run, given, out=tmp_path / "p.csv")) == 1
    reasons = " ".join(pd.read_csv(tmp_path / "p_files" / "failed.csv")["reason"])
    assert all(words in reasons for words in ("9 wide", "the run's is toy", "cannot make a bag"))
    with pytest.raises(UserError, match="--stain acts on images"):
        oscc_tl.train(data=bags, out=tmp_path / "run", stain="reinhard")


@pytest.mark.slow
def test_cpls_on_bags_resumes_as_if_unbroken(bags, tmp_path, monkeypatch):
    flags = QUICK | {"data": bags, "epochs": 3, "loss": "cpls", "cpls_warmup": 0}
    oscc_tl.train(out=tmp_path / "whole", **flags)

    def stop_in_the_third(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(keras.callbacks.History, "on_epoch_begin", stop_in_the_third)
        oscc_tl.train(out=tmp_path / "broken", **flags)
    assert read_checkpoint(tmp_path / "broken").history
    oscc_tl.train(out=tmp_path / "broken", resume=True, **flags)
    assert_same_run(tmp_path / "whole", tmp_path / "broken", 1e-5)


@pytest.mark.slow
def test_from_pixels_to_a_diagnosis_and_its_map(tiny_run, tmp_path):
    random = np.random.default_rng(2)
    for n in range(16):
        pixels = tissue(random, 2 * SIZE, 3 * SIZE).astype(np.uint8)
        if n % 2:
            pixels[SIZE:, 2 * SIZE :] = planted(random, 10, 10)
        path = tmp_path / "slides" / ["normal", "tumour"][n % 2] / f"{n}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    scale = {"source_microns_per_pixel": 0.5, "min_sharpness": 0, "min_tissue": 0, "keep_ink": True}
    oscc_tl.embed(tmp_path / "slides", model=tiny_run, out=tmp_path / "bags", **scale)
    run, manifest = tmp_path / "run", tmp_path / "bags" / "manifest.csv"
    oscc_tl.train(data=manifest, out=run, aggregate="mean", folds=2, report=False)
    assert record_of(run)["settings"]["epochs"] == 0

    of_bag = oscc_tl.predict(run, manifest, out=tmp_path / "bags.csv").set_index("path")
    of_slide = oscc_tl.predict(run, path, out=tmp_path / "p.csv", microns_per_pixel=0.5)
    bag = next(name for name in of_bag.index if "15" in name.split("/")[-1])
    np.testing.assert_allclose(
        probabilities_in(of_slide), probabilities_in(of_bag.loc[[bag]]), 1e-4
    )
    tiles = pd.read_csv(tmp_path / "p_files" / "15.png.tiles.csv")
    assert list(tiles.loc[tiles["score"].idxmax(), ["x", "y"]]) == [2 * SIZE, SIZE]
    made = {file.name.removeprefix("15.png.") for file in (tmp_path / "p_files").iterdir()}
    assert made >= {"heatmap.png", "gallery.png", "geojson", "groups.csv"}
