"""Time and peak memory of the default on many large bags, each with a lesion of 0.2% or none."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import watch

from oscc_tl.data.bags import write_bag


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--bags", type=int, default=200)
    flags.add_argument("--tiles", type=int, default=10_000)
    flags.add_argument("--width", type=int, default=384)
    options = flags.parse_args()
    random = np.random.default_rng(0)
    for number in range(options.bags):
        tiles = random.standard_normal((options.tiles, options.width), "float32")
        tiles[: number % 2 * options.tiles // 500, :16] += 3
        corners = 224 * np.column_stack(np.divmod(np.arange(options.tiles), 100))
        path = scratch / "bags" / ("Benign", "Cancer")[number % 2] / f"{number}.h5"
        write_bag(path, tiles, corners, {"encoder": "noise"})
    words = ["--data", scratch / "bags", "--out", scratch / "run", "--no-report"]
    timing = watch([sys.executable, "-m", "oscc_tl.train", *words])
    auroc = json.loads((scratch / "run" / "metrics.json").read_text())["test"]["auroc"]
    print(f"{timing.wall_seconds:.0f} s, {timing.peak_host_gb:.2f} GB, AUROC {auroc:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
