"""Times DINOv2-small's frozen pass against Transformers' and an earlier checkout's, in turns.

Taking turns lets all meet the same load. The peer's Python needs torch and transformers.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from measuring import with_spread

from oscc_tl.embeddings.store import VectorStore, cases_of
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import EVERY_SIZE, Tiling
from oscc_tl.images.tissue import TissueRule
from oscc_tl.process.backend import start_backend

# Each defines `run(count)`, on ready arrays.
TRANSFORMERS = """
import sys, torch, transformers
kind = getattr(torch, sys.argv[1])
model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval().to(kind)
batch = torch.randn(8, 3, 224, 224).to(kind)
run = torch.inference_mode()(lambda count: [model(batch) for _ in range(count // 8)])
"""
EARLIER = """
import sys, numpy as np
from oscc_tl.process.backend import start_backend
start_backend(None)
from oscc_tl.jobs.encoders import open_encoder
encoder = open_encoder("dinov2")
run = lambda count: encoder(np.random.default_rng(0).integers(0, 256, (count, 224, 224, 3), "u1"))
"""
SERVING = "for line in sys.stdin: run(int(line)); print(flush=True)"


def peer(stack: ExitStack, command: list[str], folder: Path) -> Callable[[int], None]:
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    stack.enter_context(process)

    def turn(count: int) -> None:
        assert process.stdin and process.stdout
        print(count, file=process.stdin, flush=True)
        if not process.stdout.readline():
            raise RuntimeError("A peer has stopped.")

    return turn


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("images", type=Path, help="a folder of JPEG files")
    flags.add_argument("--count", type=int, default=32, help="images in a turn, a multiple of 16")
    flags.add_argument("--turns", type=int, default=5, help="after one to warm up")
    flags.add_argument("--torch-python", default=sys.executable, help="the peer's Python")
    flags.add_argument("--earlier", type=Path, help="a checkout of version 0.2")
    options = flags.parse_args()
    start_backend(None)
    from oscc_tl.predictor.encoders import open_encoder

    files = sorted(options.images.rglob("*.jpg"))
    sources = [Source(str(file), file.name) for file in files[:: len(files) // options.count // 2]]
    whole = Tiling.asked(224, None, None, TissueRule(), edges=True, of_run=False)
    cases = partial(cases_of, tiling=replace(whole, largest=EVERY_SIZE), size=224, failures={})
    timed = sources[::2][: options.count]
    ready = np.array([case.whole for case in cases(timed)])
    usual, int8 = (open_encoder("dinov2", precision=name) for name in ("auto", "int8"))
    int8.measure_ranges()

    with ExitStack() as stack:
        torch = [options.torch_python, "-c", TRANSFORMERS + SERVING, usual.precision]
        rows: dict[str, Callable[[], object]] = {
            f"From files, {usual.precision}": lambda: [*VectorStore(usual, 0).each(cases(timed))],
            "The bare engine": lambda: usual(ready),
            "From files, int8": lambda: [*VectorStore(int8, 0).each(cases(timed))],
            "Transformers": partial(peer(stack, torch, Path.cwd()), len(timed)),
        }
        if options.earlier:
            command = [sys.executable, "-c", EARLIER + SERVING]
            rows["Version 0.2"] = partial(
                peer(stack, command, options.earlier.resolve()), len(timed)
            )
        rates: dict[str, list[float]] = {name: [] for name in rows}
        for _ in range(options.turns + 1):
            for name, turn in rows.items():
                started = time.perf_counter()
                turn()
                rates[name].append(len(timed) / (time.perf_counter() - started))

    print("| How | Images/s |\n|---|---|")
    for name, found in rates.items():
        print(f"| {name} | {with_spread(found[1:])} |")
    exact = open_encoder("dinov2")(ready)
    error = np.linalg.norm(int8(ready) - exact) / np.linalg.norm(exact - exact.mean(axis=0))
    print(f"\nint8's distance from float32, as a share of the images' spread: {error:.2f}")


if __name__ == "__main__":
    main()
