"""Times the app's start, a large sheet, a huge folder, and a run against the same command.

python benchmarks/app_speed.py FOLDER --data photographs --labels patients.csv

The two paths start from FOLDER. Every run starts with an empty feature cache.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import psutil
from measuring import with_spread

Ask = Callable[..., Any]


@contextmanager
def app(folder: Path) -> Iterator[tuple[Ask, psutil.Popen]]:
    words = [sys.executable, "-u", "-m", "oscc_tl", "app", str(folder), "--no-browser"]
    with psutil.Popen(words, stdout=subprocess.PIPE, encoding="utf-8") as process:
        address = re.findall(r"http\S+", process.stdout.readline())[0]

        def ask(path: str, form: dict[str, Any] | None = None) -> Any:
            body = json.dumps(form).encode() if form else None
            request = Request(f"{address}api/{path}", body, {"Content-Type": "application/json"})
            reply = json.load(urlopen(request))
            assert "problem" not in reply, reply
            return reply

        try:
            urlopen(address).read()
            yield ask, process
        finally:
            process.terminate()


def milliseconds(ask: Ask, route: str, **values: str) -> float:
    started = time.perf_counter()
    ask(f"{route}?{urlencode(values)}")
    return 1000 * (time.perf_counter() - started)


def time_pages(folder: Path, files: int) -> None:
    random, rows = np.random.default_rng(0), 5000
    sheet = pd.DataFrame({"Patient ID": [f"P{number:04}" for number in range(rows)]})
    for number in range(10):
        sheet[f"Finding {number}"] = random.choice(["mild", "moderate", "severe"], rows)
        sheet[f"Measure {number}"] = random.normal(50, 10, rows).round(1)
    sheet.to_excel(folder / "sheet.xlsx", index=False)
    sheet.to_csv(folder / "sheet.csv", index=False)
    (folder / "huge").mkdir()
    for number in range(files):
        (folder / "huge" / f"{number}.png").touch()
    found = []
    for _ in range(5):
        started = time.perf_counter()
        with app(folder) as (ask, _):
            first = 1000 * (time.perf_counter() - started)
            # As long as the quickest user takes to choose a sheet.
            time.sleep(5)
            sheets = [milliseconds(ask, "sheet", path=f"sheet.{kind}") for kind in ("xlsx", "csv")]
            found.append([first, *sheets, milliseconds(ask, "folder", path="huge", wanted="sheet")])
    titles = "First page", "5,000 × 21 .xlsx", "5,000 × 21 .csv", f"Folder of {files:,} files"
    for title, times in zip(titles, zip(*found, strict=True), strict=True):
        print(f"{title}: {with_spread(times)} ms", flush=True)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


def time_runs(folder: Path, form: dict[str, str], cache: Path, repeats: int) -> None:
    """The app's own work counts, while it is asked as often as its page asks."""
    os.environ["OSCC_TL_CACHE"] = str(cache)
    for _ in range(repeats):
        shutil.rmtree(cache, ignore_errors=True)
        with app(folder) as (ask, process):
            time.sleep(5)
            started, used = time.perf_counter(), cpu_seconds(process)
            name = ask("start/train", form)["name"]
            while (job := ask(f"job/{name}"))["status"] in ("waiting", "running"):
                time.sleep(0.7)
            wall = time.perf_counter() - started
            assert job["status"] == "finished", job["failure"]
            # The process says that it has finished just before it ends.
            while process.children():
                time.sleep(0.1)
            print(f"Page:    {wall:.1f} s, CPU {cpu_seconds(process) - used:.1f} s", flush=True)
        shutil.rmtree(cache)
        outs = Path(job["out"]), cache / "run"
        words = [sys.executable, "-m", "oscc_tl", *shlex.split(job["commands"][0])[1:-1]]
        started, used = time.perf_counter(), cpu_seconds(psutil.Process())
        subprocess.run([*words, outs[1]], check=True, capture_output=True)
        wall, used = time.perf_counter() - started, cpu_seconds(psutil.Process()) - used
        same = len({(out / "predictions.csv").read_bytes() for out in outs}) == 1
        print(f"Command: {wall:.1f} s, CPU {used:.1f} s; the same predictions: {same}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", required=True)
    parser.add_argument("--labels", required=True)
    parser.add_argument("--label-column", default="Diagnosis")
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    form = {name: getattr(given, name) for name in ("data", "labels", "label_column")}
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
        time_pages(Path(scratch), given.files)
        time_runs(given.folder, form | {"name": "timed"}, Path(scratch, "cache"), given.repeats)


if __name__ == "__main__":
    main()
