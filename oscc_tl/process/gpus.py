"""NVIDIA's cards before a backend starts: what the driver says, and which are this worker's."""

import hashlib
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from itertools import count

from filelock import BaseFileLock, FileLock, Timeout

from oscc_tl.storage.files import cache_folder

# Held for the life of the process, so that a dead worker's card goes to the next.
_place: list[BaseFileLock] = []


def ask_nvidia(field: str, *options: str) -> list[str]:
    """One answer for each card, or none where no working driver is installed."""
    # WSL2 keeps the program in a folder that only login shells have on their path.
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path="/usr/lib/wsl/lib")
    if not program:
        return []
    query = [program, f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return [line.strip() for line in answer.stdout.splitlines()] if answer.returncode == 0 else []


def take_own_gpus(devices: int) -> None:
    """Put `devices` cards first that others have not. Further workers share them evenly."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = ask_nvidia("uuid") if visible is None else visible.split(",")
    if _place or len(cards) <= devices:
        return
    # Machines may share the cache folder.
    these = hashlib.sha256(f"{socket.gethostname()} {cards}".encode()).hexdigest()[:16]
    for place in count():
        lock = FileLock(cache_folder("gpus") / f"{these}-{place}", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    _place.append(lock)
    first = place * devices % len(cards)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(cards[first:] + cards[:first])
