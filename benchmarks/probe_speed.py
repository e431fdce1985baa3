"""Five folds of the probe against one bare pass of its network over the same images.

Other arguments go to `train`: --data, --root, --model and so on.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import watch

from oscc_tl.process.backend import start_backend
from oscc_tl.runs.record import read_record

BARE_BATCHES = 6


def bare_seconds(run: Path) -> float:
    """From a few batches of ready arrays, after one to compile."""
    start_backend(None)
    from oscc_tl.inference.encoders import open_encoder

    encoder = open_encoder(run)
    batch = np.zeros((encoder.batch_size, *[encoder.record.image_size] * 2, 3), np.uint8)
    encoder(batch)
    started = time.perf_counter()
    for _ in range(BARE_BATCHES):
        encoder(batch)
    an_image = (time.perf_counter() - started) / BARE_BATCHES / len(batch)
    return an_image * len(pd.read_csv(run / "split.csv"))


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__).parse_known_args()[1]

    def train(name: str, *more: object) -> float:
        command = [sys.executable, "-m", "oscc_tl.train", *flags, "--recipe", "probe", "--folds", 5]
        empty_at_first = {"OSCC_TL_CACHE": str(scratch / "cache")}
        return watch([*command, "--out", scratch / name, *more], empty_at_first).wall_seconds

    start_up = train("plan", "--dry-run")
    first, second = train("first", "--no-report"), train("second", "--no-report", "--seed", 1)
    report = watch([sys.executable, "-m", "oscc_tl.report", scratch / "first"]).wall_seconds
    bare = bare_seconds(scratch / "first")
    print("| What | Seconds | Bare passes | The network ran |\n|---|---|---|---|")
    print(f"| One bare pass | {bare:.0f} | 1 | |")
    for name, seconds in (("first", first - start_up), ("second", second - start_up)):
        ran = "yes" if read_record(scratch / name).training.prediction_seconds else "no"
        print(f"| Five folds, {name} seed | {seconds:.0f} | {seconds / bare:.2f} | {ran} |")
    print(f"| Start-up, not counted above | {start_up:.0f} | | |\n| Report | {report:.0f} | | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
