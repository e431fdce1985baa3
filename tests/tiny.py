"""A tiny data set and a tiny network, with which a whole run takes seconds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import oscc_tl

ROOT = Path(__file__).parents[1]
SIZE, PATCH = 32, 10
TINY = {
    "epochs": 2,
    "head_start": "random",
    "batch_size": 8,
    "learning_rate": 0.01,
    "precision": "float32",
    "report": False,
    "val_fraction": 0.2,
    "test_fraction": 0.2,
}


def tissue(random, height=SIZE, width=SIZE):
    coarse = random.normal(0, 18, (height // 2 + 1, width // 2 + 1, 1))
    texture = np.kron(coarse, np.ones((2, 2, 1)))[:height, :width]
    return np.clip(
        np.array([205, 130, 180]) + texture + random.normal(0, 4, (height, width, 3)), 0, 255
    )


def planted(random, x, y):
    """Tissue with a dark patch whose top left corner is (x, y)."""
    pixels = tissue(random)
    pixels[y : y + PATCH, x : x + PATCH] -= [130, 100, 70]
    return pixels.clip(0, 255).astype(np.uint8)


def write_planted_set(folder, images=75):
    """Class `tumour` has the patch, and `normal` has none."""
    random = np.random.default_rng(0)
    for number in range(images):
        label = "tumour" if number % 2 else "normal"
        pixels = (
            planted(random, *random.integers(0, SIZE - PATCH, 2)) if number % 2 else tissue(random)
        )
        (folder / label).mkdir(parents=True, exist_ok=True)
        name = f"patient{number // 5}_{number}.png"
        Image.fromarray(pixels.astype(np.uint8)).save(folder / label / name)
    return folder


def tiny_backbone():
    """Depth 4 with its head. A cut at depth 2 falls inside the residual block."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(1)

    def unit(x, stride=1):
        x = layers.Conv2D(8, 3, stride, "same", use_bias=False)(x)
        return layers.ReLU()(layers.BatchNormalization()(x))

    images = keras.Input((SIZE, SIZE, 3))
    start = unit(layers.Rescaling(1 / 127.5, -1)(images), 2)
    return keras.Model(images, layers.Add()([start, unit(unit(start))]))


def tiny(**settings):
    """A probe has no rate."""
    return TINY | ({"learning_rate": None} if settings.get("epochs") == 0 else {}) | settings


def train_tiny(data, out, **settings):
    return oscc_tl.train(data=data, out=out, backbone=tiny_backbone(), **tiny(**settings))


def start_python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def output_of(process):
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0, output
    return output


def command(*words, **options):
    words = [sys.executable, "-m", *map(str, words)]
    return subprocess.run(words, capture_output=True, encoding="utf-8", timeout=400, **options)


def record_of(run):
    return json.loads((run / "run.json").read_text("utf-8"))


def probabilities_in(table):
    return (
        (table if isinstance(table, pd.DataFrame) else pd.read_csv(table))
        .filter(regex="^p_")
        .to_numpy()
    )


def assert_same_run(one, other, tolerance):
    columns = ["epoch", "loss", "accuracy", "val_loss", "val_accuracy", "learning_rate"]
    histories = [pd.read_csv(run / "history.csv")[columns] for run in (one, other)]
    np.testing.assert_allclose(*histories, rtol=0, atol=tolerance)
    scores = [probabilities_in(run / "predictions.csv") for run in (one, other)]
    np.testing.assert_allclose(*scores, rtol=0, atol=10 * tolerance)
    assert record_of(one)["training"]["best_epoch"] == record_of(other)["training"]["best_epoch"]
