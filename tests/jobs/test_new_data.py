"""`predict` and `evaluate` take the same inputs, and answer for groups and slides."""

import json
import random
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import logit

import oscc_tl
from oscc_tl import UserError
from oscc_tl.images.tiling import covering
from oscc_tl.report import map_pictures, run_report
from oscc_tl.runs.tile_maps import TileMap
from tests.predictor.test_predict import scene, write_slide
from tests.tiny import SIZE, TINY, probabilities_in, record_of, tiny_backbone, train_tiny

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(run_report, "write_report", lambda *_, **__: None)
    monkeypatch.setattr(map_pictures, "write_heatmap", lambda *_: None)


def test_manifests_frames_and_arrays_score_as_files_do(tiny_run, tmp_path):
    stored = pd.read_csv(tiny_run / "predictions.csv").head(8)
    stored[["path"]].head(2).to_excel(tmp_path / "list.xlsx", index=False)
    pixels = np.array([Image.open(path) for path in stored["path"][5:]])
    frame = stored[["path"]][2:4].assign(group="Zoë")
    given = [tmp_path / "list.xlsx", frame, stored["path"][4], pixels[:2], pixels[2].astype(int)]
    table = oscc_tl.predict(tiny_run, given, out=tmp_path / "p.csv")
    assert list(table["path"]) == [*stored["path"][:5], "array-0", "array-1", "array-2"]
    np.testing.assert_allclose(probabilities_in(table), probabilities_in(stored), atol=1e-5)
    threshold = record_of(tiny_run)["calibration"]["threshold"]
    assert set(table["threshold"]) == {threshold}
    called = table["p_tumour"].astype(float) >= threshold
    assert list(table["call_at_threshold"]) == list(np.where(called, "tumour", "normal"))
    groups = pd.read_csv(tmp_path / "p_files" / "groups.csv", index_col="group")
    assert groups.loc["Zoë", "images"] == 2
    # Odds are averaged before the prevalence is put in.
    fit = record_of(tiny_run)["calibration"]
    odds = np.exp(logit(stored["p_tumour"][2:4])).mean() / fit["odds_cutoff"] ** np.log10(2**0.5)
    assert logit(groups.loc["Zoë", "p_tumour"]) == pytest.approx(np.log(odds), abs=1e-4)
    for array, message in ((pixels / 255, "multiplying by 255"), (pixels[..., 0], "is no image")):
        with pytest.raises(UserError, match=message):
            oscc_tl.predict(tiny_run, array, out=tmp_path / "q.csv")
    with pytest.raises(UserError, match="would replace the input"):
        oscc_tl.predict(tiny_run, tmp_path / "p.csv", out=tmp_path / "p.csv", overwrite=True)


@pytest.mark.parametrize("aggregate", [None, "top"])
def test_both_commands_give_patients_the_same_verdict(tiny_folds, tiny_set, tmp_path, aggregate):
    # Files of other bytes are not the run's own.
    tiny_set = shutil.copytree(tiny_set, tmp_path / "new")
    for path in tiny_set.rglob("*.png"):
        Image.open(path).rotate(180).save(path)
    flags = {"group_pattern": r"^(\w+/patient\d+)", "aggregate": aggregate}
    images = oscc_tl.predict(tiny_folds, tiny_set, out=tmp_path / "p.csv", **flags)
    metrics = oscc_tl.evaluate(tiny_folds, data=tiny_set, out=tmp_path / "e", **flags)
    assert record_of(tmp_path / "e")["calibration"]["threshold"] == images["threshold"][0]
    called = images["call_at_threshold"][images["path"].str.contains("/tumour/")] == "tumour"
    assert metrics["test"]["at_threshold"]["sensitivity"] == pytest.approx(called.mean())
    predicted, evaluated = (
        pd.read_csv(tmp_path / folder / "groups.csv", index_col="group").sort_index()
        for folder in ("p_files", "e")
    )
    columns = ["label", "images", "predicted", "p_tumour", "call_at_threshold", "share_tumour"]
    pd.testing.assert_frame_equal(predicted[columns], evaluated[columns], atol=1e-5)
    # Of three tiles or fewer, `top` hears one. Both take the same off all groups of one size.
    odds = np.exp(logit(images["p_tumour"])).groupby(images["group"])
    expected = odds.max() if aggregate else odds.mean()
    allowance = np.log(expected.sort_index()) - logit(predicted["p_tumour"])
    by_size = allowance.groupby(predicted["images"])
    assert by_size.std().max() < 1e-4
    assert 0 < by_size.mean()[2] < by_size.mean()[3]


def test_evaluate_tiles_as_predict_does_and_goes_past_a_slide_without_scale(tiny_run, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    write_slide(folder / "A1.tif", scene().repeat(2, 0).repeat(2, 1), 0.25)
    write_slide(folder / "B2.tif", scene())
    Image.fromarray(scene()[: 2 * SIZE]).save(folder / "C3.png")
    table = oscc_tl.predict(tiny_run, folder, out=tmp_path / "p.csv")
    assert list(table["tiles"]) == [36, 12]
    assert "B2.tif does not state" in pd.read_csv(tmp_path / "p_files/failed.csv")["reason"][0]
    tiles = pd.read_csv(tmp_path / "p_files" / "A1.tif.tiles.csv")["predicted"].value_counts()
    for name in ("normal", "tumour"):
        assert table[f"area_mm2_{name}"][0] == pytest.approx(tiles.get(name, 0) * 0.016**2)
    assert np.isnan(table["area_mm2_tumour"][1])
    shares = pd.read_csv(tmp_path / "p_files" / "groups.csv")["share_tumour"]
    assert 0 < shares[0] == pytest.approx(tiles["tumour"] / 36)

    (tmp_path / "sheet.csv").write_text("patient,grade\nA1,G3\nB2,G3\nC3,healthy\n")
    flags = {"data": folder, "out": tmp_path / "e", "labels": tmp_path / "sheet.csv"}
    flags |= {"label_column": "grade", "relabel": ["G3=tumour", "healthy=normal"]}
    with pytest.raises(UserError, match=r"(?s)B2.tif does not state its scale.*--skip-broken"):
        oscc_tl.evaluate(tiny_run, **flags)
    assert oscc_tl.evaluate(tiny_run, skip_broken=True, **flags)["test"]["images"] == 2
    found = pd.read_csv(tmp_path / "e" / "predictions.csv")
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(table), atol=1e-5)
    assert list(found["label"]) == ["tumour", "normal"]
    assert list(pd.read_csv(tmp_path / "e" / "groups.csv")["share_tumour"]) == list(shares)
    assert record_of(tmp_path / "e")["data"]["left_out"] == {"could not be scored": 1}


def test_overlapping_tiles_cover_an_images_area_once():
    generator = np.random.default_rng(0)
    for _ in range(50):
        tile = generator.integers(8, 40, 2)
        size = tile + generator.integers(0, 200, 2)
        boxes = np.array(covering(tuple(size), tuple(tile)))
        areas = TileMap(np.zeros(len(boxes)), None, boxes, microns_per_pixel=2.0).areas
        assert areas.sum() == pytest.approx(size.prod() * 0.002**2)


@pytest.mark.both_backends
def test_a_frame_trains_repeatably_and_the_callers_generators_are_left(tiny_set, tmp_path):
    def draws():
        return random.random(), np.random.random(), float(keras.random.uniform(()))

    paths = sorted(tiny_set.rglob("*.png"))
    frame = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    backbone = tiny_backbone()
    keras.utils.set_random_seed(7)
    expected = draws(), draws()
    keras.utils.set_random_seed(7)
    draws()
    oscc_tl.train(data=frame, out=tmp_path / "a", backbone=backbone, **TINY)
    metrics = oscc_tl.evaluate(tmp_path / "a", data=frame.head(9), out=tmp_path / "e")
    assert draws() == expected[1] and metrics["test"]["images"] == 9
    assert json.loads((tmp_path / "a" / "run.json").read_text())["settings"]["data"] == "DataFrame"
    train_tiny(tiny_set, tmp_path / "b")
    scores = (probabilities_in(tmp_path / name / "predictions.csv") for name in "ab")
    np.testing.assert_array_equal(*scores)
