"""Measure the audit, as docs/splitting.md reports it."""

import argparse
import re
import resource
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from oscc_tl import audit
from oscc_tl.images.reading import find_images
from oscc_tl.storage.tables import read_table


def timed_audit(folder: Path, out: Path) -> list[tuple[Path, Path]]:
    wall, cpu = time.perf_counter(), time.process_time()
    audit(folder, out=out)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU s, {peak:.2f} GB"
    )
    pairs = read_table(out / "duplicates.csv")
    return [(Path(row.path_a), Path(row.path_b)) for row in pairs.itertuples()]


def warped(scratch: Path, options: argparse.Namespace) -> None:
    """The oral set and its warped copies, under shuffled numbers for names."""
    copies = find_images(options.data / "oral-warped-copies")
    files = find_images(options.data / "oral-rahman-224") + copies
    for number, file in zip(np.random.default_rng(0).permutation(len(files)), files, strict=True):
        link = scratch / "set" / file.parent.name / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.absolute())
    is_copy = {file.absolute() for file in copies}
    pairs = [{a.readlink(), b.readlink()} for a, b in timed_audit(scratch / "set", scratch / "out")]
    traced = {copy for pair in pairs if pair - is_copy for copy in pair & is_copy}
    print(f"{len(traced)} of {len(copies)} warped copies were traced to an original")


def kather(scratch: Path, options: argparse.Namespace) -> None:
    pairs = timed_audit(options.data / "kather2016", scratch / "out")
    slides = [{re.findall(r"HE-\d\d", file.name)[0] for file in pair} for pair in pairs]
    print(f"{sum(len(pair) > 1 for pair in slides)} of {len(pairs)} pairs join different slides")


def scale(scratch: Path, options: argparse.Namespace) -> None:
    """Random textures of 64 px. Every hundredth is the one before it, turned and zoomed."""
    rng = np.random.default_rng(0)
    for number in range(options.images):
        if number % 100 < 99:
            field = cv2.GaussianBlur(rng.standard_normal((96, 96), np.float32), (0, 0), 1.3)
        else:
            turn = cv2.getRotationMatrix2D((48, 48), rng.uniform(0, 360), rng.uniform(0.9, 1.15))
            field = cv2.warpAffine(field, turn, (96, 96), flags=cv2.INTER_CUBIC)
        pixels = (field[16:80, 16:80, None] * 170 + [190, 120, 180]).clip(0, 255).astype(np.uint8)
        file = scratch / "set" / "ab"[number // 100 % 2] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file, quality=90)
    pairs = timed_audit(scratch / "set", scratch / "out")
    numbers = [sorted(int(file.stem) for file in pair) for pair in pairs]
    planted = sum(high % 100 == 99 and low == high - 1 for low, high in numbers)
    print(
        f"{planted} of {options.images // 100} planted copies, {len(pairs) - planted} false pairs"
    )


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (warped, kather, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--data", type=Path, default=Path("DATA"))
    parser.add_argument("--images", type=int, default=50_000)
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        trials[chosen.trial](Path(temporary), chosen)
