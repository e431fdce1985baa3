"""Times a paper's job in oscc_tl, stock Keras and timm, one after the other.

The oral paper's is ResNet50 half frozen, 224 px, batch 32, 2,800 images × 5 views, 12 epochs. With
--scratch it is the CPLS paper's: ResNet18 from scratch at 150 px, one view. On a CPU the defaults
are smaller. Every row has the same precision, and oneDNN on a CPU. timm needs the extra
`benchmark`.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from measuring import Timing, watch, with_spread, write_images

PEERS = Path(__file__).with_name("speed_peers.py")
COLUMNS = "How | Views × epochs | Steady images/s | oscc_tl's lead | Start-up s | Wall s | Peak GB"
# The rows beside oscc_tl's own: a caption, and the arguments of speed_peers.py.
ROWS = {
    "no-cache": ("oscc_tl, no trunk cache", ""),
    "keras": ("Stock Keras", "keras"),
    "keras-cache": ("Stock Keras, trunk cache", "keras --cache"),
    "timm": ("timm", "timm"),
    "timm-cache": ("timm, trunk cache", "timm --cache"),
    "timm-compiled": ("timm, torch.compile and CUDA graph", "timm --compile"),
    "timm-compiled-cache": ("timm, compiled, trunk cache", "timm --compile --cache"),
}


def _options() -> argparse.Namespace:
    gpu = shutil.which("nvidia-smi") is not None
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--out", type=Path, required=True, help="a folder for speed.md")
    flags.add_argument("--scratch", action="store_true", help="the CPLS paper's job, beside timm")
    flags.add_argument("--backend", default="tensorflow", help="of oscc_tl and stock Keras")
    flags.add_argument("--precision", default="auto", help="of oscc_tl, and so of its peers")
    flags.add_argument("--weights", default="imagenet")
    flags.add_argument("--images", type=int, default=2800 if gpu else 32, help="training images")
    flags.add_argument("--epochs", type=int, default=12 if gpu else 4)
    flags.add_argument("--repeats", type=int, default=3)
    for name in ("images", "epochs", "repeats"):
        flags.add_argument(f"--peer-{name}", type=int, help=f"fewer {name} for the other rows")
    flags.add_argument("--torch-python", default=sys.executable, help="a Python that has timm")
    possible = [name for name in ROWS if gpu or "compiled" not in name]
    flags.add_argument("--rows", nargs="*", choices=possible, default=possible)
    flags.set_defaults(gpu=gpu)
    options = flags.parse_args()
    if options.scratch:
        options.rows = [name for name in options.rows if name in ("timm", "timm-compiled")]
    options.views = 1 if options.scratch else 5
    return options


def _steady(timings: list[Timing]) -> list[float]:
    return [rate for timing in timings for rate in timing.rates[1:]]


def _add_row(out: Path, how: str, views: int, timings: list[Timing], ours: list[Timing]) -> None:
    # Start-up: from the command to the end of the first epoch, less one steady epoch.
    start_up = [t.ended[0] - views / median(t.rates[1:]) for t in timings]
    cells = [
        how,
        f"{views:,} × {len(timings[0].rates)}",
        with_spread(_steady(timings)),
        f"{median(_steady(ours)) / median(_steady(timings)):.2f}×",
        with_spread(start_up),
        with_spread([timing.wall_seconds for timing in timings]),
        with_spread([timing.peak_host_gb for timing in timings]),
    ]
    with (out / "speed.md").open("a", encoding="utf-8") as table:
        for file in (table, sys.stdout):
            print(f"| {' | '.join(cells)} |", file=file, flush=True)


def _time_product(
    options: argparse.Namespace, scratch: Path, images: int, epochs: int, *more: str
) -> Timing:
    data = write_images(scratch / f"images{images}", round(images / 0.7), 256)
    command = [sys.executable, "-m", "oscc_tl.train", "--data", data, "--out", scratch / "run"]
    if options.scratch:
        command += ["--recipe", "cpls-paper", "--model", "resnet18", "--loss", "hard"]
    else:
        command += ["--recipe", "oral-paper", "--freeze", "0.5", "--weights", options.weights]
    command += ["--patience", "0", "--epochs", str(epochs), "--backend", options.backend]
    command += ["--precision", options.precision, *more]
    history = scratch / "run" / "history.csv"
    shutil.rmtree(history.parent, ignore_errors=True)
    timing = watch(command, {"OSCC_TL_CACHE": str(scratch / "cache")}, history)
    timing.rates = pd.read_csv(history)["images_per_second"].tolist()
    return timing


def benchmark(options: argparse.Namespace, scratch: Path) -> None:
    out, images, epochs = options.out, options.images, options.epochs
    out.mkdir(parents=True, exist_ok=True)
    (out / "speed.md").write_text(f"| {COLUMNS} |\n{'|---' * 7}|\n", encoding="utf-8")
    ours = [_time_product(options, scratch, images, epochs) for _ in range(options.repeats)]
    if options.gpu and options.backend == "jax" and len(ours) > 1:
        _add_row(
            out, "oscc_tl, first run on a machine", options.views * images, [ours.pop(0)], ours
        )
    _add_row(out, "oscc_tl", options.views * images, ours, ours)
    training = json.loads((scratch / "run" / "run.json").read_bytes())["training"]
    precision = training["precision"]

    images, epochs = options.peer_images or images, options.peer_epochs or epochs
    repeats = range(options.peer_repeats or options.repeats)
    environment = {"KERAS_BACKEND": options.backend, "TF_ENABLE_ONEDNN_OPTS": "1"}
    for how, words in (ROWS[name] for name in options.rows):
        python = options.torch_python if words.startswith("timm") else sys.executable
        command = [python, PEERS, *words.split(), "--precision", precision]
        command += ["--scratch"] if options.scratch else []
        command += ["--views", options.views * images, "--epochs", epochs]
        timings = [
            watch(command, environment)
            if words
            else _time_product(options, scratch, images, epochs, "--no-trunk-cache")
            for _ in repeats
        ]
        _add_row(out, how, options.views * images, timings, ours)
    print(f"On {training['device']}, in {precision}, with Keras on {options.backend}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        benchmark(_options(), Path(folder))
