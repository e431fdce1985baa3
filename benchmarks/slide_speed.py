"""`predict` and `train` on large slides, beside an earlier checkout and Transformers.

A tile is 112 µm of tissue. The turns leave out each program's start, as a large cohort would. The
slow peers get fewer tiles in a turn. The peer's Python needs torch and transformers.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from frozen_pass import SERVING, TRANSFORMERS, peer
from measuring import watch, with_spread
from mosaic_slides import write_mosaic

from oscc_tl.runs.record import read_record

ROOT = Path(__file__).parents[1]
# Each one's file, its scan's microns a pixel, and its side in tiles.
SLIDES = {
    "20×, OpenSlide": ("a.tif", 0.5, 100),
    "40×, OpenSlide": ("b.tif", 0.25, 50),
    "20×, OME-TIFF": ("c.ome.tif", 0.5, 50),
    "40×, OME-TIFF": ("d.ome.tif", 0.25, 50),
}
# The run stays loaded from turn to turn, as it does from slide to slide.
PREDICT = """
import contextlib, functools, importlib, io, pkgutil, sys, oscc_tl
from oscc_tl.process.backend import start_backend
start_backend(None)
trained, *slides = sys.argv[1:]
names = (each.name for each in pkgutil.walk_packages(oscc_tl.__path__, "oscc_tl."))
module = importlib.import_module(next(name for name in names if name.endswith(".trained_run")))
module.TrainedRun = functools.cache(module.TrainedRun)
def run(number):
    with contextlib.redirect_stdout(io.StringIO()):
        oscc_tl.predict(trained, slides[number], out=trained + ".csv", overwrite=True)
"""
ENGINE = """
import pathlib, sys, numpy as np
from oscc_tl.process.backend import start_backend
start_backend(None)
from oscc_tl.predictor.trained_run import TrainedRun
encoder = TrainedRun(pathlib.Path(sys.argv[1])).encoder
batch = np.zeros((encoder.batch_size, *[encoder.image_size] * 2, 3), "u1")
run = lambda count: [encoder(batch) for _ in range(count // len(batch))]
"""


def cohort(folder: Path, tiles: list[Path], slides: int, across: int) -> list[object]:
    """Writes it, and returns the command that trains on it."""
    for number in range(slides):
        (own := folder / ("Benign", "Cancer")[number % 2]).mkdir(parents=True, exist_ok=True)
        write_mosaic(own / f"{number}.tif", tiles[number:], across, seed=number)
    return [sys.executable, "-m", "oscc_tl.train", "--data", folder, "--no-feature-cache"]


def compare_rates(scratch: Path, tiles: list[Path], options: argparse.Namespace) -> None:
    training = [*cohort(scratch / "tiny", tiles, 4, 2), "--no-report", "--stain-jitter", 0]
    watch([*training, "--out", ours := scratch / "ours"])
    small = write_mosaic(scratch / "small.tif", tiles, 25)
    slides = [write_mosaic(scratch / name, tiles, n, scale) for name, scale, n in SLIDES.values()]
    with ExitStack() as stack:

        def serving(code: str, *words: object, folder: Path = ROOT) -> Callable[[int], None]:
            python = options.torch_python if code == TRANSFORMERS else sys.executable
            return peer(stack, [python, "-c", code + SERVING, *map(str, words)], folder)

        predict = serving(PREDICT, ours, *slides, small)
        predict(len(slides))
        rows = {
            f"`predict`, {name}": (predict, number, across**2)
            for number, (name, (_, _, across)) in enumerate(SLIDES.items())
        }
        peers = {"The bare engine": (serving(ENGINE, ours), 1920, 1920)}
        precision = read_record(ours).training.arithmetic
        peers["Transformers, ready tiles"] = serving(TRANSFORMERS, precision), 96, 96
        if options.earlier:
            earlier, theirs = options.earlier.resolve(), scratch / "theirs"
            watch([training[0], "-P", *training[1:], "--out", theirs], {"PYTHONPATH": str(earlier)})
            peers["The earlier `predict`"] = serving(PREDICT, theirs, small, folder=earlier), 0, 625
        for turn, argument, _ in peers.values():
            turn(argument)
        rates: dict[str, list[float]] = {name: [] for name in rows | peers}
        for _ in range(options.turns):
            for name, (turn, argument, count) in (rows | peers).items():
                started = time.perf_counter()
                turn(argument)
                rates[name].append(count / (time.perf_counter() - started))
    print("| How | Tiles/s | Hours for 200 slides |\n|---|---|---|")
    for name, found in rates.items():
        print(f"| {name} | {with_spread(found)} | {2e6 / median(found) / 3600:.1f} |", flush=True)


def time_training(scratch: Path, tiles: list[Path], slides: int) -> None:
    print("\n| `train`, from the shell to the report | Wall s | Peak GB |\n|---|---|---|")
    for across in (32, 100):
        command = cohort(scratch / f"cohort-{across}", tiles, slides, across)
        timing = watch([*command, "--out", scratch / f"run-{across}"])
        cells = f"{timing.wall_seconds:.0f} | {timing.peak_host_gb:.2f}"
        print(f"| {slides} slides of {across**2:,} tiles | {cells} |", flush=True)


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("kather", type=Path, help="the folder of Kather's class folders")
    flags.add_argument("--turns", type=int, default=3, help="0 skips them")
    flags.add_argument("--slides", type=int, default=6, help="to train on; 0 skips that")
    flags.add_argument("--torch-python", default=sys.executable, help="the peer's Python")
    flags.add_argument("--earlier", type=Path, help="a checkout of an earlier release")
    options = flags.parse_args()
    tiles = sorted(options.kather.glob("0[1-6]*/*"))
    if options.turns:
        compare_rates(scratch, tiles, options)
    if options.slides:
        time_training(scratch, tiles, options.slides)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
