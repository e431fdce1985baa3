"""Small training runs on generated images, which between them take every path to the device."""

import io
import shutil
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import keras
import pandas as pd
from keras import layers

from oscc_tl.data.named.demo import CLASSES, write_demo
from oscc_tl.engine.distribution import visible_devices
from oscc_tl.messages.errors import RunFailed
from oscc_tl.runs.names import HISTORY, PREDICTIONS
from oscc_tl.runs.record import read_finished_record
from oscc_tl.train import train
from oscc_tl.training.epochs import Bookkeeper

SIZE, IMAGES_PER_CLASS = 32, 20
# The largest difference in a probability. In float32, only the order of sums may differ.
TOLERANCE = {"float32": 0.005, "bfloat16": 0.05, "float16": 0.05}
_COMMON = {
    "stain": "none",
    "batch_size": 16,
    "precision": "float32",
    "feature_cache": False,
    "report": False,
}
# Dropout is off because devices draw different random numbers.
_FINE_TUNING = {
    "views": "paper",
    "pooling": "last",
    "head_start": "random",
    "dropout": 0.0,
    "epochs": 3,
    "learning_rate": 0.01,
    "best_by": "last",
}
_RECIPES: dict[str, dict[str, Any]] = {
    "fine-tuning": _FINE_TUNING,
    "probe": {"epochs": 0, "head_start": "probe", "pooling": "depths"},
    "CPLS": _FINE_TUNING
    | {"loss": "cpls", "cpls_warmup": 0, "stain": "reinhard", "median": True}
    | {"views": "flips", "zoom": 0.2, "stain_jitter": 0.05},
}


@dataclass(frozen=True)
class Trial:
    # What is learnt. All trials of one recipe must predict alike.
    recipe: str
    # The settings that change only how the work is done.
    path: dict[str, Any] = field(default_factory=dict)
    interrupted: bool = False


def trials() -> dict[str, Trial]:
    chosen = {
        f"{feed} feed, {precision}": Trial("fine-tuning", {"feed": feed, "precision": precision})
        for feed in ("resident", "stream")
        for precision in TOLERANCE
    }
    chosen["probe"] = Trial("probe")
    chosen["CPLS, stain and zoom"] = Trial("CPLS")
    chosen["resume"] = Trial("fine-tuning", interrupted=True)
    if len(visible_devices()) > 1:
        chosen["two devices"] = Trial("fine-tuning", {"devices": 2})
    return chosen


def reference_trials() -> dict[str, Trial]:
    return {name: Trial(name, {"feed": "stream", "trunk_cache": False}) for name in _RECIPES}


def _backbone() -> keras.Model:
    """Half of it is frozen, and the cut falls inside the residual block."""

    def unit(x: Any, seed: int, stride: int = 1) -> Any:
        start = keras.initializers.HeUniform(seed)
        x = layers.Conv2D(16, 3, stride, "same", use_bias=False, kernel_initializer=start)(x)
        return layers.ReLU()(layers.BatchNormalization()(x))

    images = keras.Input((SIZE, SIZE, 3))
    stem = unit(layers.Rescaling(1 / 127.5, -1)(images), 1, stride=2)
    return keras.Model(images, layers.Add()([stem, unit(unit(stem, 2), 3)]))


class _Interrupter(Bookkeeper):
    """Presses Ctrl-C as the second epoch ends."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch == 1:
            raise KeyboardInterrupt
        super().on_epoch_end(epoch, logs)


def _run(trial: Trial, data: Path, out: Path) -> None:
    settings: dict[str, Any] = (
        _COMMON | _RECIPES[trial.recipe] | trial.path | {"data": data, "out": out}
    )
    if trial.interrupted:
        pressing = patch("oscc_tl.training.fit.Bookkeeper", _Interrupter)
        with suppress(KeyboardInterrupt), pressing, redirect_stdout(io.StringIO()):
            train(backbone=_backbone(), **settings)
    with redirect_stdout(io.StringIO()) as said:
        train(backbone=_backbone(), resume=trial.interrupted, **settings)
    if trial.interrupted and "Resuming" not in said.getvalue():
        raise RunFailed("The run did not go on from its checkpoint.")


def attempt(trial: Trial, folder: Path) -> dict[str, Any]:
    """The trial's probabilities and speed, or its error."""
    data, out = folder / "images", folder / "run"
    if not data.exists():
        write_demo(data, IMAGES_PER_CLASS, SIZE)
    shutil.rmtree(out, ignore_errors=True)
    try:
        with redirect_stderr(io.StringIO()):
            _run(trial, data, out)
    except Exception:
        return {"error": traceback.format_exc(limit=-3)}
    record = read_finished_record(out)
    assert record.calibration is not None
    # Without the calibration, which on so few images magnifies any difference.
    calibrated = pd.read_csv(out / PREDICTIONS)[[f"p_{name}" for name in CLASSES]]
    raw = (calibrated / record.calibration.cutoffs) ** record.calibration.temperature
    # A probe has no epochs to time.
    rate = IMAGES_PER_CLASS * len(CLASSES) / record.training.seconds
    if record.training.epochs_run:
        rate = pd.read_csv(out / HISTORY)["images_per_second"].iloc[-1]
    return {
        "recipe": trial.recipe,
        "probabilities": raw.div(raw.sum(axis=1), axis=0).to_numpy().ravel().tolist(),
        "tolerance": TOLERANCE[record.training.precision],
        "images_per_second": rate,
    }
