"""Where a step of training spends its time on a CPU, in oscc_tl and in timm.

The jobs are those of speed.py. timm needs the extra `benchmark`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
from measuring import write_images

import oscc_tl
from oscc_tl.process.backend import start_backend

PEERS = Path(__file__).with_name("speed_peers.py")
STEPS, BATCH = 3, 32
JOBS: dict[str, dict[str, Any]] = {
    "From scratch": {"recipe": "cpls-paper", "model": "resnet18", "loss": "hard"},
    "Half frozen": {"recipe": "oral-paper", "freeze": 0.5, "views": "none", "weights": "timm"},
}
# By the names of either library's operations. The first that matches counts.
KINDS = {
    "Convolutions": r"conv|matmul|addmm|::mm|transpose",
    "Normalisation": r"batch_?norm",
    "Adam": r"adam",
    "The rest": r"",
}


def _by_kind(milliseconds: dict[str, float]) -> dict[str, float]:
    sums = dict.fromkeys(KINDS, 0.0)
    for name, spent in milliseconds.items():
        kind = next(kind for kind, names in KINDS.items() if re.search(names, name, re.IGNORECASE))
        sums[kind] += spent / STEPS
    return sums | {"All": sum(sums.values())}


def _operations_in(folder: Path) -> dict[str, float]:
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    spent: Any = Counter()
    for plane in XSpace.FromString(next(folder.rglob("*.xplane.pb")).read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            title = plane.event_metadata[event.metadata_id].name
            if operation := re.fullmatch(r"[^: ]+:(\w+)", title):
                spent[operation[1]] += event.duration_ps / 1e9
    # That one waits for the pipeline, whose own operations are counted.
    return {name: time for name, time in spent.items() if not name.startswith("Iterator")}


def _product(job: dict[str, Any], precision: str, folder: Path) -> dict[str, float]:
    """The second epoch of a real run, without its validation."""
    import keras
    import tensorflow as tf

    def start(epoch: int, logs: Any) -> None:
        if epoch:
            tf.profiler.experimental.start(str(folder / "profile"))

    def stop(batch: int, logs: Any) -> None:
        if batch == STEPS - 1 and profiler.model.history.epoch:
            tf.profiler.experimental.stop()

    def fit(model: Any, *data: Any, callbacks: list[Any], **options: Any) -> None:
        usual_fit(model, *data, callbacks=[profiler, *callbacks], **options)

    usual_fit = keras.Model.fit
    profiler = keras.callbacks.LambdaCallback(on_epoch_begin=start, on_train_batch_end=stop)
    data = write_images(folder / "images", round(STEPS * BATCH / 0.7), 256)
    flags: dict[str, Any] = job | {"epochs": 2, "precision": precision, "report": False}
    with patch.object(keras.Model, "fit", fit):
        oscc_tl.train(data=data, out=folder / "run", **flags)
    return _operations_in(folder / "profile")


def _timm(job: dict[str, Any], precision: str, python: str) -> dict[str, float]:
    command = [python, str(PEERS), "timm", "--profile", "--precision", precision, "--epochs", "2"]
    command += ["--views", str(STEPS * BATCH), "--cache" if "freeze" in job else "--scratch"]
    return dict(json.loads(subprocess.check_output(command).splitlines()[-1]))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--precision", default="float32", choices=["float32", "bfloat16"])
    flags.add_argument("--torch-python", default=sys.executable, help="a Python that has timm")
    options = flags.parse_args()
    # One operation at a time, so that their times add up to the step's.
    os.environ["TF_NUM_INTEROP_THREADS"] = "1"
    start_backend("tensorflow")
    rows = {}
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            rows[name, "oscc_tl"] = _by_kind(_product(job, options.precision, Path(folder)))
        rows[name, "timm"] = _by_kind(_timm(job, options.precision, options.torch_python))
    print(f"\nMilliseconds a step, in {options.precision}")
    print(pd.DataFrame(rows).T.round().astype(int).to_string())
