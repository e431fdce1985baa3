import math
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import log_loss

import oscc_tl
from oscc_tl.messages.errors import RunFailed
from oscc_tl.models.depth import layer_depths
from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.runs.checkpoint import FitState
from oscc_tl.settings import Settings
from oscc_tl.training.epochs import best_epoch, is_finished
from oscc_tl.training.feeds import Batches
from oscc_tl.training.optimizer import ScheduledAdam
from tests.notices import codes
from tests.tiny import TINY, record_of, tiny_backbone, tissue, train_tiny


@pytest.mark.slow
def test_three_steps_of_a_half_frozen_resnet_move_only_the_rest(tiny_set, tmp_path):
    model, half = "resnet18", 9
    flags = TINY | {"model": model, "weights": "none", "freeze": 0.5, "image_size": 32}
    flags |= {"epochs": 1, "batch_size": 15, "learning_rate": 1e-4, "schedule": "constant"}
    oscc_tl.train(data=tiny_set, out=tmp_path, **flags)
    assert "frozen_at_random" in codes(record_of(tmp_path)["notices"])
    before = build_network(Settings(data="x", **flags), 2).backbone
    after = keras.saving.load_model(tmp_path / "model.keras").get_layer("backbone")
    for name, depth in layer_depths(before).items():
        for old, new in zip(
            before.get_layer(name).weights, after.get_layer(name).weights, strict=True
        ):
            # Normalisation cancels the bias before it, which so has no gradient.
            if depth <= half or old.name != "bias":
                assert np.array_equal(old, new) == (depth <= half), old.path


def test_order_and_draws_follow_the_seed_and_the_epoch():
    rows = np.arange(13)
    samples = SimpleNamespace(slots_of=lambda rows, views, random: 8 * rows + views, stores=[])

    def epoch(seed, number):
        settings = Settings(data="x", seed=seed, zoom=0.3, batch_size=8)
        batches = Batches(settings, samples, rows, rows % 2, np.ones(13, "float32"))
        batches.start_epoch(number)
        steps = [batches[step] for step in range(len(batches))]
        return np.concatenate([np.column_stack([*inputs, labels]) for inputs, labels, _ in steps])

    first = epoch(1, 0)
    assert sorted(first[:13, 0] // 8) == list(rows) and list(first[13:, -1]) == [-1] * 3
    assert np.array_equal(first, epoch(1, 0))
    assert not (np.array_equal(first, epoch(1, 1)) or np.array_equal(first, epoch(2, 0)))


@pytest.mark.slow
@pytest.mark.both_backends
def test_the_best_epochs_average_is_what_is_saved(tiny_set, tmp_path, monkeypatch):
    monkeypatch.setattr("oscc_tl.training.epochs.best_epoch", lambda _, s: min(len(s.history), 2))
    train_tiny(tiny_set, tmp_path, epochs=9, patience=2, weight_averaging=0.8)
    history = pd.read_csv(tmp_path / "history.csv")
    assert list(history["epoch"]) == [1, 2, 3, 4]
    val = pd.read_csv(tmp_path / "predictions.csv").query("split == 'val'")
    fit = record_of(tmp_path)["calibration"]
    raw = (val[["p_normal", "p_tumour"]] / np.exp(fit["shift"])) ** fit["temperature"]
    loss = log_loss(val["label"], raw.div(raw.sum(axis=1), axis=0))
    assert loss == pytest.approx(history["val_loss"][1], abs=1e-4)
    assert loss != pytest.approx(history["val_loss"][3], abs=1e-3)
    assert (val["label"] == val["predicted"]).mean() == pytest.approx(history["val_accuracy"][1])


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_nan_stops_the_run(tiny_set, tmp_path):
    with pytest.raises(RunFailed, match="Lower --learning-rate"):
        train_tiny(tiny_set, tmp_path, learning_rate=1e30)
    assert not (tmp_path / "model.keras").exists()


def test_patience_and_the_best_epoch_wait_for_cpls():
    settings = Settings(data="x", loss="cpls", cpls_warmup=2, patience=2, best_by="accuracy")
    scores = [0.99, 0.98, 0.97, 0.6, 0.7, 0.7, 0.5]
    rows = [{"epoch": n, "val_accuracy": s, "val_loss": 1} for n, s in enumerate(scores, 1)]
    states = [FitState(rows[:n]) for n in range(1, 8)]
    for state in states:
        state.best_epoch = best_epoch(settings, state)
    assert [state.best_epoch for state in states] == [0, 0, 0, 4, 5, 5, 5]
    assert [is_finished(settings, state) for state in states] == [False] * 6 + [True]


def _optimizer(**flags):
    backbone = tiny_backbone()
    settings = planned_for_tiles(Settings(data="x", model="custom", **flags), backbone)
    network = build_network(settings, 2, backbone)
    return ScheduledAdam(settings, 7, network), network


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("halving", {0: 1, 34: 1, 35: 0.5, 69: 0.5, 70: 0.25}),
        ("cosine", {0: 1 / 7, 70: 0.5, 105: (1 - math.sqrt(0.5)) / 2, 140: 0}),
    ],
)
def test_schedules(schedule, rates):
    optimizer, _ = _optimizer(schedule=schedule, epochs=20, learning_rate=1.0)
    for step, rate in rates.items():
        optimizer.iterations.assign(step)
        assert float(optimizer.learning_rate) == pytest.approx(rate, abs=1e-6)


@pytest.mark.both_backends
def test_layer_rates_rise_from_the_first_trained_layer_to_the_head():
    flags = {"schedule": "constant", "learning_rate": 1.0, "weight_decay": 0, "freeze_depth": 1}
    optimizer, network = _optimizer(layer_decay=0.25, **flags)
    weights = network.backbone.trainable_weights + network.head.trainable_weights
    kernels = [weight for weight in weights if weight.name == "kernel"]
    before = [np.array(kernel) for kernel in kernels]
    optimizer.apply([keras.ops.ones(weight.shape) for weight in weights], weights)
    # Adam's first step is as long as its rate.
    steps = [np.mean(old - np.array(new)) for old, new in zip(before, kernels, strict=True)]
    np.testing.assert_allclose(steps, [0.25, 0.5, 1], rtol=1e-3)


@pytest.mark.both_backends
def test_steps_are_those_of_keras_adam():
    ours, _ = _optimizer(schedule="constant", learning_rate=0.1, weight_decay=0.5)
    x = np.random.default_rng(0).normal(size=(12, 3)).astype("float32")
    kernels = []
    for optimizer in (ours, keras.optimizers.Adam(0.1, weight_decay=0.5)):
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, None, False, "ones")])
        model.compile(optimizer, "mse")
        model.fit(x, x, batch_size=2, shuffle=False, verbose=0)
        kernels.append(model.get_weights()[0])
    assert np.abs(kernels[0] - 1).min() > 0.1
    np.testing.assert_allclose(*kernels, atol=1e-5)


@pytest.mark.slow
def test_a_patients_tint_cannot_be_learnt_across_a_grouped_split(tmp_path):
    random = np.random.default_rng(0)
    for patient, label in enumerate(random.permutation(list("ab") * 10)):
        folder, tint = tmp_path / "data" / label / f"patient{patient}", random.uniform(-45, 45, 3)
        folder.mkdir(parents=True)
        for tile in range(30):
            pixels = (tissue(random) + tint).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{tile}.png")
    flags = {"epochs": 12, "batch_size": 32, "freeze": 0.0, "dropout": 0.0, "test_fraction": 0.5}
    grouped = train_tiny(
        tmp_path / "data", tmp_path / "grouped", group_pattern=r"patient\d+", **flags
    )
    leaky = train_tiny(tmp_path / "data", tmp_path / "leaky", ignore_groups=True, **flags)
    sides = pd.read_csv(tmp_path / "grouped" / "split.csv").groupby("group")["split"].nunique()
    assert sides.tolist() == [1] * 20
    low, high = grouped["test"]["intervals"]["accuracy"]
    assert low < 0.5 < high
    assert leaky["test"]["accuracy"] > max(0.8, grouped["test"]["accuracy"] + 0.15)
    assert codes(record_of(tmp_path / "leaky")["notices"])[0] == "groups_ignored"
