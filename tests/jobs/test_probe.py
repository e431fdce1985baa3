"""The probe as users meet it: alone, across folds, and as epoch 0 of a fine-tuning."""

import re
import shutil
from functools import partial

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl import UserError
from oscc_tl.data.bags import read_bag
from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.jobs.training.duration import operations, time_line
from oscc_tl.models.classifier import fixed_transforms
from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.predictor.encoders import open_encoder
from oscc_tl.predictor.grad_cam import GradCam, overlay
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.recipes import resolve_settings
from oscc_tl.report import run_report
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.training.epochs import Bookkeeper
from tests.data.pictures import save
from tests.sharing.colleague import assert_predicts_as_the_run
from tests.sharing.marks import marks_in
from tests.tiny import probabilities_in, record_of, tiny, tiny_backbone

PROBE = {"epochs": 0, "head_start": "probe", "pooling": "depths", "group_pattern": r"patient\d+"}


def two_stages():
    first = tiny_backbone()
    return keras.Model(first.input, keras.layers.ReLU()(keras.layers.MaxPool2D()(first.output)))


def train_tiny(data, out, **settings):
    return oscc_tl.train(data=data, out=out, backbone=two_stages(), **tiny(**settings))


def settings_for(recipe=None, own=None, **flags):
    return planned_for_tiles(resolve_settings(recipe, None, flags | {"data": "x"})[1], own)


@pytest.fixture
def passes(monkeypatch):
    """How many images have gone through a frozen network."""
    seen, encode = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda s, x: seen.append(len(x)) or encode(s, x))
    return seen


@pytest.mark.slow
@pytest.mark.both_backends
def test_folds_share_one_pass_and_one_saved_network(tiny_set, tmp_path, passes, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "cache"))
    run = tmp_path / "run"
    metrics = train_tiny(tiny_set, run, folds=2, median=True, val_fraction=0, **PROBE)
    # Each image, and a restained copy of it.
    assert sum(passes) == 2 * 75 and metrics["test"]["accuracy"] > 0.9
    saved = sorted(path.relative_to(run).as_posix() for path in run.rglob("*.keras"))
    assert saved == [
        *(f"{n}/head.keras" for n in ("final", "fold-0", "fold-1")),
        "frozen.keras",
        "model.keras",
    ]
    assert pd.read_csv(run / "fold-0" / "history.csv").empty
    assert set(pd.read_csv(run / "fold-0" / "split.csv")["split"]) == {"train", "test"}
    fitted = record_of(run / "fold-0")
    assert fitted["calibration"]["rehearsed"] == sum(fitted["data"]["counts"]["train"].values())
    assert fitted["calibration"]["split"] == "train" and fitted["calibration"]["threshold"]

    stored = pd.read_csv(run / "fold-1" / "predictions.csv")
    found = oscc_tl.predict(run / "fold-1", list(stored["path"]), out=tmp_path / "p.csv")
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-4)

    images = np.array([Image.open(path) for path in stored["path"][:8]])
    both = TrainedRun(run)
    answers = both.answers_for(images)
    np.testing.assert_allclose(answers, TrainedRun(run / "final").answers_for(images), atol=1e-5)
    for model in (both.one_model(), keras.saving.load_model(run / "model.keras")):
        np.testing.assert_allclose(model.predict_on_batch(images), answers, atol=1e-4)
    np.testing.assert_allclose(open_encoder(run)(images), both.encoder(images)[:, :8], atol=1e-5)

    passes.clear()
    train_tiny(tiny_set, tmp_path / "again", seed=1, median=True, **PROBE)
    assert not passes
    train_tiny(tiny_set, tmp_path / "off", feature_cache=False, stain_jitter=0, **PROBE)
    assert sum(passes) == 75


@pytest.mark.slow
def test_a_pooled_mistake_is_explained_by_the_head_that_made_it(tiny_set, tmp_path, monkeypatch):
    monkeypatch.setattr(run_report, "write_report", lambda folder: None)
    paths = sorted(map(str, tiny_set.rglob("*.png")))
    labels = np.random.default_rng(0).choice(["normal", "tumour"], len(paths))
    data = pd.DataFrame({"path": paths, "label": labels})
    train_tiny(data, tmp_path, folds=2, val_fraction=0, report=True, **PROBE)
    saved, fold = np.load(tmp_path / "mistakes.npz"), read_predictions(tmp_path / "fold-0")
    own = np.isin(saved["paths"], fold.column("path"))
    logits = fold.logits[pd.Index(fold.column("path")).get_indexer(saved["paths"][own])]
    maps = TrainedRun(tmp_path / "fold-0").grad_cam(saved["images"][own], logits)
    assert 0 < own.sum() < len(own)
    expected = list(map(overlay, saved["images"][own], maps))
    np.testing.assert_allclose(saved["overlays"][own], expected, atol=2)

    overlays = saved["overlays"]
    monkeypatch.setattr(GradCam, "_forward", lambda *_: pytest.fail("A repeat ran the network."))
    train_tiny(data, tmp_path, folds=2, val_fraction=0, report=True, overwrite=True, **PROBE)
    np.testing.assert_array_equal(np.load(tmp_path / "mistakes.npz")["overlays"], overlays)


@pytest.mark.slow
def test_eight_views_and_a_stain_reference_reach_the_saved_model(tiny_set, tmp_path):
    train_tiny(tiny_set, tmp_path, test_views=8, stain="reinhard", **PROBE)
    stored, record = pd.read_csv(tmp_path / "predictions.csv"), record_of(tmp_path)
    images = np.array([Image.open(path) for path in stored["path"]])
    found = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(images)
    np.testing.assert_allclose(found, probabilities_in(stored), atol=1e-4)
    assert record["calibration"]["rehearsed"] == 75 - len(stored)


@pytest.mark.slow
@pytest.mark.both_backends
def test_fine_tuning_starts_at_the_probe_and_may_keep_it(tiny_set, tmp_path, monkeypatch):
    # The weights do move, but no epoch may look better than the probe.
    row = Bookkeeper._history_row
    monkeypatch.setattr(Bookkeeper, "_history_row", lambda *given: row(*given) | {"val_loss": 9.0})
    flags = PROBE | {"epochs": 4, "patience": 2, "best_by": "loss", "freeze": 0.5}
    train_tiny(tiny_set, tmp_path / "probe", stain_jitter=0, **PROBE)
    train_tiny(tiny_set, tmp_path / "wrecked", **flags | {"learning_rate": 3.0})
    assert list(pd.read_csv(tmp_path / "wrecked" / "history.csv")["epoch"]) == [1, 2]
    assert record_of(tmp_path / "wrecked")["training"]["best_epoch"] == 0
    stored = pd.read_csv(tmp_path / "probe" / "predictions.csv")
    found = oscc_tl.predict(tmp_path / "wrecked", list(stored["path"]), out=tmp_path / "p.csv")
    np.testing.assert_allclose(probabilities_in(found), probabilities_in(stored), atol=1e-4)


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_step_of_no_size_scores_as_the_probe_and_cpls_keeps_an_epoch(tiny_set, tmp_path):
    # No depth is frozen, so a batch's statistics would move the features if they were used.
    flags = {"epochs": 2, "learning_rate": 0.0, "loss": "cpls", "cpls_warmup": 0, "freeze": 0.0}
    train_tiny(tiny_set, tmp_path, **PROBE | flags)
    training, first = record_of(tmp_path)["training"], pd.read_csv(tmp_path / "history.csv").iloc[0]
    for score in ("val_loss", "val_accuracy", "val_balanced_accuracy"):
        assert first[score] == pytest.approx(training["probe"][score], abs=1e-4)
    assert training["best_epoch"] == 2


def test_the_key_follows_all_that_changes_a_vector():
    def key(own=None, precision="float32", **flags):
        own = own or two_stages()
        settings = settings_for(own=own, model="custom", **flags)
        return Encoder(
            build_network(settings, 2, own), 8, fixed_transforms(settings), precision
        ).key

    retrained = two_stages()
    retrained.weights[0].assign(retrained.weights[0] + 1e-3)
    usual = key()
    assert key(seed=5, freeze=0.25, loss="smooth") == usual
    others = key(retrained), key(median=True), key(pooling="depths"), key(precision="bfloat16")
    assert len({usual, *others}) == 5


@pytest.mark.parametrize(
    ("recipe", "flags", "expected"),
    [
        ("probe", {}, {"epochs": 0, "head_start": "probe", "pooling": "depths", "freeze": 1}),
        (None, {}, {"model": "dinov2", "epochs": 0, "head_start": "probe"}),
        (None, {"model": "resnet18"}, {"epochs": 15, "head_start": "probe", "learning_rate": 1e-4}),
        (None, {}, {"stain_jitter": 0.15, "zoom": 0}),
        (None, {"stain_jitter": 0.3, "zoom": 0.5}, {"epochs": 0, "stain_jitter": 0.3}),
        (None, {"epochs": 1}, {"stain_jitter": 0}),
        ("oral-paper", {"model": "vgg16"}, {"learning_rate": 1e-4, "freeze_depth": 8}),
        (None, {"freeze": 0.5, "views": "paper"}, {"epochs": 15, "views": "paper"}),
        (None, {"epochs": 3}, {"head_start": "probe", "freeze": 0.5, "learning_rate": 3e-5}),
        (None, {"loss": "cpls"}, {"head_start": "probe", "epochs": 15}),
        (None, {"head_start": "random"}, {"pooling": "last", "epochs": 15}),
        (None, {"model": "resnet18", "weights": "none"}, {"head_start": "random", "epochs": 15}),
        ("oral-paper", {"model": "dinov2"}, {"head_start": "random", "learning_rate": 3e-5}),
        ("oral-paper", {}, {"head_start": "random", "learning_rate": 1e-3, "pooling": "last"}),
    ],
)
def test_defaults(recipe, flags, expected):
    assert settings_for(recipe, **flags).model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"epochs": 0, "head_start": "random"}, "random head stays random"),
        ({"epochs": 1, "val_fraction": 0}, "needs a validation split"),
        ({"epochs": 0, "loss": "smooth"}, "--loss acts in fine-tuning"),
        ({"model": "vgg16", "head": "paper", "head_start": "probe"}, "one dense layer"),
    ],
)
def test_settings_that_contradict_the_probe(flags, message):
    with pytest.raises(UserError, match=message):
        settings_for(**flags)


@pytest.mark.parametrize(
    ("flags", "trains"),
    [({}, False), ({"head_start": "random"}, True), ({"freeze_normalisation": False}, True)],
)
def test_batch_normalisation_is_frozen_only_behind_a_probe(flags, trains):
    own = tiny_backbone()
    settings = settings_for(own=own, model="custom", freeze=0.0, epochs=2).model_copy(update=flags)
    layers = build_network(settings, 2, own).backbone.layers
    norms = [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]
    assert [layer.trainable for layer in norms] == [trains] * 3


def test_the_time_estimate(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    own = tiny_backbone()
    network = build_network(settings_for(own=own, model="custom", freeze_depth=1), 2, own)
    first, later = 3 * 3 * 3 * 8 + 32, 3 * 3 * 8 * 8 + 32
    assert operations(network) == (2 * 16 * 16 * first, 2 * 16 * 16 * 2 * later)
    images, wider = keras.Input((16, 16, 3)), partial(keras.layers.Conv2D, 128, 3, padding="same")
    wide = keras.Model(images, wider()(wider()(images)))
    network = build_network(settings_for(own=wide, model="custom", freeze_depth=1), 2, wide)
    frozen, rest = operations(network)
    assert operations(network, winograd=True) == (frozen, rest / 3)
    long = time_line(settings_for(epochs=15), 180, 7200)
    assert "about 2.0 h" in long and "--recipe probe would take about 3 min" in long
    assert "--recipe probe" not in time_line(settings_for(epochs=15), 10, 100)
    offers = [time_line(settings_for(), 0, *case) for case in ([7200], [100], [7200, "int8"])]
    assert ["--precision int8" in line for line in offers] == [True, False, False]


@pytest.mark.slow
def test_predict_repeats_int8_and_the_card_gives_its_difference(tiny_set, tmp_path, monkeypatch):
    run = tmp_path / "run"
    with pytest.raises(UserError, match="int8 is for a frozen network"):
        train_tiny(tiny_set, run, precision="int8")
    train_tiny(tiny_set, run, precision="int8", **PROBE)
    assert record_of(run)["training"]["arithmetic"] == "int8"
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "another machine"))
    stored = pd.read_csv(run / "predictions.csv")
    images = np.array([Image.open(path) for path in stored["path"]])
    trained = TrainedRun(run)
    np.testing.assert_allclose(trained.answers_for(images), probabilities_in(stored), atol=1e-5)
    assert np.abs(trained.in_float32().answers_for(images) - probabilities_in(stored)).max() > 1e-4

    oscc_tl.export(run, format="keras", out=tmp_path / "m.keras")
    card = next(tmp_path.glob("*.md")).read_text("utf-8")
    assert "network in int8" in card and float(re.search(r"within (\S+) of", card)[1]) > 1e-5

    # A folder keeps its arithmetic, and hands it to a run on its bags.
    for number in range(8):
        pixels = np.hstack(images[number : number + 3])
        save(tmp_path / "in" / "ab"[number % 2] / f"{number}.png", pixels)
    flags = {"model": run, "out": tmp_path / "bags", "min_sharpness": 0.0}
    manifest = oscc_tl.embed(tmp_path / "in", **flags)
    with pytest.raises(UserError, match="made in int8, not float32"):
        oscc_tl.embed(tmp_path / "in", precision="float32", **flags)
    oscc_tl.train(data=manifest, out=tmp_path / "of bags", folds=2, report=False)
    made = read_bag(tmp_path / "bags" / "bags" / "0.h5").features
    shutil.rmtree(tmp_path / "bags")
    np.testing.assert_array_equal(TrainedRun(tmp_path / "of bags").encoder(images[:3]), made)

    # Both exports repeat it, and that of the bags needs their encoder's run no more.
    assert_predicts_as_the_run(tmp_path / "m.keras", run, images[:3])
    sent = oscc_tl.export(tmp_path / "of bags", format="keras", out=tmp_path / "sent" / "m.keras")
    assert_predicts_as_the_run(sent, tmp_path / "of bags", tmp_path / "in" / "a" / "0.png")
    assert not marks_in(sent, paths=[tmp_path])
    shutil.rmtree(run)
    np.testing.assert_array_equal(TrainedRun(sent).encoder(images[:3]), made)
