"""Kills training runs at random moments, and counts those that resume to the unbroken result.

Flags other than these go to `train`.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd


def _result(run: Path) -> tuple[str, bytes]:
    history = pd.read_csv(run / "history.csv").drop(columns=["seconds", "images_per_second"])
    return history.to_csv(), (run / "predictions.csv").read_bytes()


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    flags.add_argument("--kills", type=int, default=20)
    flags.add_argument("--jobs", type=int, default=1)
    options, for_train = flags.parse_known_args()
    # A background job ignores Ctrl-C, and so would every run that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(run: Path) -> subprocess.Popen[bytes]:
        """Returns once the run has begun to write, since a kill before that tests nothing."""
        command = [sys.executable, "-m", "oscc_tl.train", "--out", str(run), "--resume", *for_train]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not (run / "run.json").exists() and process.poll() is None:
            time.sleep(0.01)
        return process

    unbroken, started = start(scratch / "unbroken"), time.perf_counter()
    if unbroken.wait():
        sys.exit("train fails with these flags. Run it alone to see why.")
    duration, expected = time.perf_counter() - started, _result(scratch / "unbroken")

    def trial(number: int) -> bool:
        run, chance = scratch / str(number), random.Random(number)
        how = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)[number % 4]
        while True:
            process = start(run)
            time.sleep(chance.uniform(0, duration))
            process.send_signal(how)
            if process.wait():
                break
            run = run.with_name(f"{run.name}+")  # It had already finished.
        history = run / "history.csv"
        saved = len(pd.read_csv(history)) if history.exists() else 0
        exact = start(run).wait() == 0 and _result(run) == expected
        print(
            f"{how.name} with {saved} epochs saved: {'exact' if exact else 'DIFFERS'}", flush=True
        )
        return exact

    with ThreadPoolExecutor(options.jobs) as pool:
        print(f"{sum(pool.map(trial, range(options.kills)))} of {options.kills} resumed exactly")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
