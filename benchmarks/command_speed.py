"""Each command on one photograph and on 1,000, from the shell and from Python.

The vectors are cached first, so this is all of the wait but the network's pass. Times are the
processor's, and leave out what other programs take.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd

# A model needs more than one photograph, and a score needs both classes.
FEWEST = {"train": 20, "evaluate": 2}


def manifest(folder: Path, count: int, scratch: Path) -> Path:
    files = sorted(folder.resolve().glob("*/*.jpg"))
    chosen = [files[number * len(files) // count] for number in range(count)]
    table = pd.DataFrame({"path": chosen, "label": [file.parent.name for file in chosen]})
    table.to_csv(path := scratch / f"{count}.csv", index=False)
    return path


def seconds_of(work: Callable[[], object]) -> float:
    before = sum(os.times()[:4])
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return sum(os.times()[:4]) - before


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("photographs", type=Path, help="a folder of two class folders of JPEGs")
    folder = flags.parse_args().photographs
    print("| Command | Photographs | Shell, s | Python, s |\n|---|---|---|---|")
    for many in (1, 1000):
        run = scratch / f"train-{many}"
        for name in ("train", "predict", "evaluate", "embed", "export"):
            data = manifest(folder, count := max(many, FEWEST.get(name, 1)), scratch)
            inputs: dict[str, list[object]] = {
                "train": ["--data", data],
                "predict": [run, data],
                "evaluate": [run, "--data", data],
                "embed": [data, "--model", "dinov2"],
                "export": [run, "--format", "keras"],
            }
            ending = {"predict": ".csv", "export": ".keras"}.get(name, "")
            out = scratch / f"{name}-{many}{ending}"
            words = [*map(str, inputs[name]), "--out", str(out), "--overwrite"]
            in_python = partial(import_module(f"oscc_tl.{name}").main, words)
            command = [sys.executable, "-m", "oscc_tl", name, *words]
            in_shell = partial(subprocess.run, command, check=True, capture_output=True)
            _, shell, python = map(seconds_of, (in_python, in_shell, in_python))
            print(f"| `{name}` | {count:,} | {shell:.1f} | {python:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
