"""`embed` on a slide against the bare network, and its memory at ten times the area."""

import argparse
import contextlib
import io
import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import watch, with_spread
from PIL import Image
from slide_memory import TILE, write_pyramid

import oscc_tl
from oscc_tl.data.bags import read_bag
from oscc_tl.process.backend import start_backend


def tiles_in(out: Path) -> int:
    return len(read_bag(next(out.glob("bags/*.h5"))).features)


def compare_rates(slide: Path, scratch: Path, options: argparse.Namespace) -> None:
    """Both use one compiled network, in turns. The command's time is all but loading that."""
    start_backend(options.backend)
    from oscc_tl.predictor import encoders

    encoder = encoders.open_encoder(options.model, batch_size=options.batch_size)
    shape = (encoder.batch_size, *[encoder.record.image_size] * 2, 3)
    batch = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    encoder(batch), encoder.key
    encoders.open_encoder = lambda *_, **__: encoder
    whole, bare = [], []
    for repeat in range(options.repeats):
        out, started = scratch / f"rate-{repeat}", time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            oscc_tl.embed(
                slide, model=options.model, out=out, microns_per_pixel=0.5, feature_cache=False
            )
        whole.append(1 / (time.perf_counter() - started) * tiles_in(out))
        batches, started = math.ceil(tiles_in(out) / len(batch)), time.perf_counter()
        for _ in range(batches):
            encoder(batch)
        bare.append(batches * len(batch) / (time.perf_counter() - started))
    shares = [100 * ours / theirs for ours, theirs in zip(whole, bare, strict=True)]
    print("| Tiles | embed, tiles/s | Bare network, tiles/s | % |\n|---|---|---|---|")
    print(f"| {tiles_in(out):,} | {' | '.join(map(with_spread, (whole, bare, shares)))} |\n")


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("tissue", type=Path, help="an image to repeat")
    flags.add_argument("--model", default="resnet18")
    flags.add_argument("--side", type=int, default=20_480, help="of the larger slide, in pixels")
    flags.add_argument("--slide", type=Path, help="measure the rate on this slide instead")
    flags.add_argument("--batch-size", type=int, default=32)
    flags.add_argument("--repeats", type=int, default=3)
    flags.add_argument("--backend", default="tensorflow")
    flags.add_argument("--only", choices=["rate", "memory"])
    options = flags.parse_args()
    tissue, slide = Image.open(options.tissue).convert("RGB"), scratch / "slide.tif"

    def generated(side: float) -> Path:
        write_pyramid(slide, math.ceil(side / TILE) * TILE, tissue, "jpeg")
        return slide

    if options.only != "rate":
        print("| Area | Tiles | Wall s | Peak host GB |\n|---|---|---|---|")
        for area in (0.1, 1):
            out = scratch / f"memory-{area}"
            words = [generated(options.side * math.sqrt(area)), "--model", options.model]
            words += ["--microns-per-pixel", 0.5, "--batch-size", options.batch_size]
            words += ["--backend", options.backend, "--no-feature-cache", "--out", out]
            timing = watch([sys.executable, "-m", "oscc_tl.embed", *words])
            cells = f"{tiles_in(out):,} | {timing.wall_seconds:.0f} | {timing.peak_host_gb:.2f}"
            print(f"| {area}× | {cells} |", flush=True)
        print()
    if options.only != "memory":
        compare_rates(options.slide or generated(options.side), scratch, options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
