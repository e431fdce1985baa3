"""`embed --scheduler` with one worker of one core and with two, in turns. It needs Linux."""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster
from measuring import with_spread
from PIL import Image
from slide_memory import write_pyramid

import oscc_tl
from oscc_tl.data.bags import read_bag
from oscc_tl.process.backend import start_backend

HERE = "127.0.0.1"


def start_worker(stack: contextlib.ExitStack, scheduler: str, core: int) -> None:
    command = ["taskset", "-c", str(core), sys.executable, "-m", "distributed.cli.dask_worker"]
    command += [scheduler, "--host", HERE, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(worker.terminate)


def measure(scratch: Path, stack: contextlib.ExitStack) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("tissue", type=Path, help="an image to repeat")
    flags.add_argument("--model", default="resnet18")
    flags.add_argument("--slides", type=int, default=4)
    flags.add_argument("--side", type=int, default=8192, help="of a slide, a multiple of 512")
    flags.add_argument("--turns", type=int, default=2, help="after small slides load the network")
    options = flags.parse_args()
    tissue = Image.open(options.tissue).convert("RGB")
    for name, side in (("small", 3072), ("timed", options.side)):
        (scratch / name).mkdir()
        for number in range(options.slides):
            write_pyramid(scratch / name / f"{number}.tif", side, tissue, "jpeg")

    start_backend(None)
    from oscc_tl.predictor import encoders

    # The command's time is all but opening this.
    encoder = encoders.open_encoder(options.model, on_cluster=True)
    encoders.open_encoder = lambda *_, **__: encoder
    addresses = {}
    for count in (1, 2):
        places = {"host": HERE, "dashboard_address": f"{HERE}:0"}
        addresses[count] = stack.enter_context(
            LocalCluster(n_workers=0, **places)
        ).scheduler_address
        for core in sorted(os.sched_getaffinity(0))[:count]:
            start_worker(stack, addresses[count], core)
        with Client(addresses[count]) as client:
            client.wait_for_workers(count)
    rates: dict[int, list[float]] = {count: [] for count in addresses}
    asked = {"model": options.model, "microns_per_pixel": 0.5, "feature_cache": False}
    for turn in range(options.turns + 1):
        for count, address in addresses.items():
            slides, out = scratch / ("timed" if turn else "small"), scratch / f"{count}-{turn}"
            started = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                oscc_tl.embed(slides, out=out, scheduler=address, **asked)
            seconds = time.perf_counter() - started
            tiles = sum(len(read_bag(bag).features) for bag in out.glob("bags/*.h5"))
            rates[count].append(tiles / seconds)
            print(f"Turn {turn}, {count}: {seconds:.1f} s", file=sys.stderr)
    print(f"| Workers | Tiles/s, of {tiles:,} |\n|---|---|")
    for count, found in rates.items():
        print(f"| {count} | {with_spread(found[1:])} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as workers:
        measure(Path(folder), workers)
