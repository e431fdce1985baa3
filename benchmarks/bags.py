"""Attention over bags: five folds' time against one's, and memory at ten times the bags."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import watch

from oscc_tl.data.bags import write_bag

TRAIN = [sys.executable, "-m", "oscc_tl.train"]


def write_bags(folder: Path, count: int, tiles: int, width: int) -> Path:
    random = np.random.default_rng(0)
    for number in range(count):
        vectors = random.standard_normal((tiles, width), np.float32)
        write_bag(folder / "ab"[number % 2] / f"{number}.h5", vectors, np.zeros((tiles, 2)), {})
    return folder


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("manifest", help="the bags to time")
    flags.add_argument("--bags", type=int, default=100, help="generated, in the smaller set")
    flags.add_argument("--tiles", type=int, default=1000, help="in a generated bag")
    flags.add_argument("--width", type=int, default=768)
    options = flags.parse_args()
    folds = [*TRAIN, "--data", options.manifest, "--folds", 5]
    one = watch([*folds, "--fold", 0, "--out", scratch / "one"]).wall_seconds
    five = watch([*folds, "--out", scratch / "five"]).wall_seconds
    print(f"One fold: {one:.0f} s. Five folds: {five:.0f} s, or {five / one:.2f}×.\n")
    print("| Bags | GB of vectors | Peak host GB |\n|---|---|---|")
    for count in (options.bags, 10 * options.bags):
        data = write_bags(scratch / f"bags{count}", count, options.tiles, options.width)
        timing = watch([*TRAIN, "--data", data, "--epochs", 1, "--out", scratch / f"run{count}"])
        size = 4 * count * options.tiles * options.width / 1e9
        print(f"| {count:,} | {size:.1f} | {timing.peak_host_gb:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
