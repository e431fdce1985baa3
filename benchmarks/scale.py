"""Time and peak memory of the streaming feed, or of the probe, as the set grows."""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import watch, write_images


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--images", nargs="+", type=int, default=[5000, 50_000])
    flags.add_argument("--image-size", type=int, default=64)
    flags.add_argument("--probe", action="store_true", help="in place of two epochs")
    options = flags.parse_args()
    print("| Images | Wall s | Peak host GB |\n|---|---|---|")
    for count in options.images:
        data = write_images(scratch / f"images{count}", count, options.image_size)
        command = [sys.executable, "-m", "oscc_tl.train", "--data", data, "--feed", "stream"]
        command += ["--model", "resnet18", "--freeze", "0.9", "--views", "none"]
        command += ["--epochs", "0", "--no-feature-cache"] if options.probe else ["--epochs", "2"]
        command += ["--image-size", options.image_size, "--batch-size", "128"]
        timing = watch([*command, "--out", scratch / f"run{count}"])
        print(f"| {count:,} | {timing.wall_seconds:.0f} | {timing.peak_host_gb:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
