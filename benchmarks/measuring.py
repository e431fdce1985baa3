"""What the benchmarks share: generated image files, and watching a command run."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from os import environ
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from PIL import Image


def write_images(folder: Path, count: int, size: int) -> Path:
    """Two classes of pink and purple JPEG textures, each unlike the others."""

    def write(number: int) -> None:
        random = np.random.default_rng(number)
        coarse = random.random((size // (4 + 2 * (number % 2)),) * 2, np.float32)
        stain = np.asarray(Image.fromarray(coarse).resize((size, size)))[..., None]
        pixels = np.clip([235, 190, 215] - stain * [140, 140, 70], 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / "ab"[number % 2] / f"{number}.jpg", quality=92)

    if not folder.exists():
        for label in "ab":
            (folder / label).mkdir(parents=True)
        with ThreadPoolExecutor() as pool:
            list(pool.map(write, range(count)))
    return folder


@dataclass
class Timing:
    wall_seconds: float
    peak_host_gb: float
    # For each epoch: its images a second, and when it ended.
    rates: list[float]
    ended: list[float]


def watch(
    command: Sequence[object], environment: Mapping[str, str] = {}, history: Path | None = None
) -> Timing:
    """Run a command and sample its memory.

    It prints "epoch … N images/s" lines, or writes the file `history` as its first epoch ends.
    """
    started = time.perf_counter()
    process = psutil.Popen(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**environ, "PYTHONUNBUFFERED": "1", **environment},
        encoding="utf-8",
    )
    peak, written = 0, list[float]()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(lambda: [(time.perf_counter(), line) for line in process.stdout])
        while not reading.done():
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            if history and not written and history.exists():
                written.append(time.perf_counter() - started)
            time.sleep(0.05)
    lines = reading.result()
    if process.wait():
        raise RuntimeError("".join(line for _, line in lines[-20:]))
    found = [(at, re.match(r"epoch .* ([\d,.]+) images/s", line)) for at, line in lines]
    return Timing(
        time.perf_counter() - started,
        peak / 1e9,
        [float(match[1].replace(",", "")) for _, match in found if match],
        written or [at - started for at, match in found if match],
    )


def with_spread(values: Sequence[float]) -> str:
    """The median, and the lowest and highest where there are several."""
    form = ",.0f" if median(values) >= 100 else ".1f"
    spread = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{median(values):{form}}{spread}"
