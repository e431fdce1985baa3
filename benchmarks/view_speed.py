"""`view`: the time to its first page, to a filter and to a piece of a slide, and its memory."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from playwright.sync_api import Page, sync_playwright
from slide_memory import write_pyramid

from oscc_tl.viewer.pictures import PIECE

ROWS, PIECES, SIDE = 50_000, 400, 40_000
# From an action until the table has been drawn again.
TIMED = """action => new Promise(resolve => {
    const started = performance.now();
    new MutationObserver((_, observer) => {
        observer.disconnect();
        const done = () => resolve((performance.now() - started) / 1000);
        requestAnimationFrame(() => setTimeout(done));
    }).observe(document.getElementById("table"), {childList: true});
    const control = document.querySelector(action[0]);
    if (action[1]) control.value = action[1];
    control.dispatchEvent(new Event(action[1] ? "input" : "click"));
})"""
ACTIONS = {
    "Sort by name": ("#sort-name", ""),
    "Sort by age": ("#sort-age", ""),
    "Move the threshold": ("#threshold", "0.3"),
    "Filter by a cell of the matrix": ("#matrix button", ""),
    "Filter by hospital": ("#subgroups button", ""),
    "Search": ("#search", "patient12"),
}


def write_scores(path: Path, paths: list[str]) -> Path:
    random, count = np.random.default_rng(0), len(paths)
    ill, classes = random.random(count), np.array(["normal", "tumour"])
    table = {
        "path": paths,
        "label": classes[(random.random(count) < ill).astype(int)],
        "predicted": classes[(ill > 0.5).astype(int)],
        "confidence": np.maximum(ill, 1 - ill),
        "p_normal": 1 - ill,
        "p_tumour": ill,
        "group": [f"patient{row // 10}" for row in range(count)],
        "site": random.choice([*"ABCDEFGH"], count),
        "age": random.integers(20, 90, count),
    }
    pd.DataFrame(table).to_csv(path, index=False)
    return path


@contextmanager
def viewing(results: Path) -> Iterator[tuple[str, psutil.Popen]]:
    command = [sys.executable, "-m", "oscc_tl", "view", str(results), "--no-browser"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield process.stdout.readline().split()[1], process
    finally:
        process.terminate()
        process.wait()


def time_page(page: Page, results: Path, actions: dict[str, tuple[str, str]]) -> None:
    started = perf_counter()
    with viewing(results) as (address, _):
        page.goto(address)
        page.wait_for_selector("#table a")
        print(f"| To the first page of {results.name} | {perf_counter() - started:.2f} s |")
        for name, action in actions.items():
            print(f"| {name}, the first time | {page.evaluate(TIMED, action):.2f} s |")


def time_slide(scratch: Path, side: int, tissue: Image.Image) -> None:
    slide, random, seconds, peak = scratch / "slide.tif", np.random.default_rng(0), [], 0
    write_pyramid(slide, side, tissue, "jpeg")
    with viewing(write_scores(scratch / "slide.csv", [str(slide)])) as (address, process):
        for halvings in random.integers(8, size=PIECES):
            # Within the tissue.
            column, row = (random.uniform(0.25, 0.75, 2) * side / (PIECE << halvings)).astype(int)
            started = perf_counter()
            piece = f"{address}piece/0/{halvings}/{column}/{row}"
            with build_opener(ProxyHandler({})).open(piece) as reply:
                assert reply.read().startswith(b"\xff\xd8")
            seconds.append(perf_counter() - started)
            peak = max(peak, process.memory_info().rss)
    times = f"median {median(seconds):.3f} s, slowest {max(seconds):.2f} s"
    print(f"| A piece of a {side:,} px slide | {times}; {peak / 1e6:.0f} MB |")


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("run", type=Path)
    flags.add_argument("tissue", type=Path, help="an image to repeat")
    options = flags.parse_args()
    paths = [f"/tiles/patient{row // 10}_{row}.png" for row in range(ROWS)]
    print("| What | Result |\n|---|---|")
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        time_page(page, options.run, {})
        time_page(page, write_scores(scratch / f"{ROWS}-rows.csv", paths), ACTIONS)
    for side in (round(SIDE / 10**0.5), SIDE):
        time_slide(scratch, side, Image.open(options.tissue).convert("RGB"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
