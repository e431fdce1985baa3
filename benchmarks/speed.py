"""Times the oral paper's job in oscc_tl, stock Keras and timm, one after the other.

The job: ResNet50 half frozen, 224 px, batch 32, 2,800 images × 5 views, 12 epochs. On a CPU the
defaults are smaller. timm needs the `benchmark` extra.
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
COLUMNS = "How | Views × epochs | Steady images/s | Start-up s | Wall s | Peak host GB"


def _options() -> argparse.Namespace:
    gpu = shutil.which("nvidia-smi") is not None
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--out", type=Path, required=True, help="a folder for speed.md")
    flags.add_argument("--backend", default="tensorflow", help="of oscc_tl and stock Keras")
    flags.add_argument("--precision", default="auto", help="of oscc_tl, and so of its peers")
    flags.add_argument("--weights", default="imagenet")
    flags.add_argument("--images", type=int, default=2800 if gpu else 32, help="training images")
    flags.add_argument("--epochs", type=int, default=12 if gpu else 4)
    flags.add_argument("--repeats", type=int, default=3)
    for name in ("images", "epochs", "repeats"):
        flags.add_argument(f"--peer-{name}", type=int, help=f"fewer {name} for the other rows")
    flags.add_argument("--torch-python", default=sys.executable, help="a Python that has timm")
    flags.set_defaults(gpu=gpu)
    return flags.parse_args()


def _add_row(out: Path, how: str, views: int, timings: list[Timing]) -> None:
    # Start-up: from the command to the end of the first epoch, less one steady epoch.
    start_up = [t.ended[0] - views / median(t.rates[1:]) for t in timings]
    cells = [
        how,
        f"{views:,} × {len(timings[0].rates)}",
        with_spread([rate for timing in timings for rate in timing.rates[1:]]),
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
    command += ["--overwrite", "--recipe", "oral-paper", "--freeze", "0.5", "--patience", "0"]
    command += ["--epochs", str(epochs), "--backend", options.backend, "--weights", options.weights]
    command += ["--precision", options.precision, *more]
    timing = watch(command, {"OSCC_TL_CACHE": str(scratch / "cache")})
    timing.rates = pd.read_csv(scratch / "run" / "history.csv")["images_per_second"].tolist()
    return timing


def benchmark(options: argparse.Namespace, scratch: Path) -> None:
    out, images, epochs = options.out, options.images, options.epochs
    out.mkdir(parents=True, exist_ok=True)
    (out / "speed.md").write_text(f"| {COLUMNS} |\n{'|---' * 6}|\n", encoding="utf-8")
    ours = [_time_product(options, scratch, images, epochs) for _ in range(options.repeats)]
    if options.gpu and options.backend == "jax" and len(ours) > 1:
        _add_row(out, "oscc_tl, first run on a machine", 5 * images, [ours.pop(0)])
    _add_row(out, "oscc_tl", 5 * images, ours)
    training = json.loads((scratch / "run" / "run.json").read_bytes())["training"]
    precision = training["precision"]

    images, epochs = options.peer_images or images, options.peer_epochs or epochs
    repeats = range(options.peer_repeats or options.repeats)
    plain = [_time_product(options, scratch, images, epochs, "--no-trunk-cache") for _ in repeats]
    _add_row(out, "oscc_tl, no trunk cache", 5 * images, plain)

    same = ["--precision", precision]
    peers = {"stock Keras, float32": ["keras"]}
    for how, words in {"stock Keras": ["keras"], "timm, eager": ["timm"]}.items():
        peers[f"{how}, {precision}"] = [*words, *same]
        peers[f"{how}, {precision}, trunk cache"] = [*words, *same, "--cache"]
    if options.gpu:
        how = f"timm, torch.compile and CUDA graph, {precision}"
        peers[how] = ["timm", *same, "--compile"]
        peers[f"{how}, trunk cache"] = [*peers[how], "--cache"]
    for how, words in peers.items():
        python = options.torch_python if words[0] == "timm" else sys.executable
        command = [python, PEERS, *words, "--views", 5 * images, "--epochs", epochs]
        timings = [watch(command, {"KERAS_BACKEND": options.backend}) for _ in repeats]
        _add_row(out, how, 5 * images, timings)
    print(f"On {training['device']}, with Keras on {options.backend}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        benchmark(_options(), Path(folder))
