"""What the default rule keeps of real fat, real glass and a real slide, and what reading costs."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from oscc_tl.images.scenes import Photograph, Scene
from oscc_tl.images.slides import open_scene
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tissue import CUTTING_RULE

ACROSS, MICRONS = 25, 0.495


def mosaic(kather: Path, name: str) -> Image.Image:
    """All 625 tiles of one class, shuffled."""
    tiles = np.array([Image.open(path) for path in sorted(kather.rglob(f"*{name}/*.tif"))])
    tiles = np.random.default_rng(0).permutation(tiles).reshape(ACROSS, ACROSS, *tiles.shape[1:])
    return Image.fromarray(np.hstack(list(np.hstack(list(tiles)))))


def write_repeated(path: Path, slide: Path) -> None:
    """A JPEG pyramid of twelve copies of a small slide."""
    with open_scene(slide) as scene:
        picture = Image.fromarray(np.tile(scene.thumbnail(max(scene.size)), (3, 4, 1)))
    with tifffile.TiffWriter(path) as file:
        for shrink in (1, 4, 16):
            options: dict = {"tile": (256, 256), "compression": "jpeg", "metadata": None}
            file.write(np.asarray(picture.reduce(shrink)), subfiletype=int(shrink > 1), **options)


def kept(scene: Scene, side: int) -> str:
    columns, rows = (range(0, length - side + 1, side) for length in scene.size)
    boxes = [(x, y, side, side) for y in rows for x in columns]
    count = sum(1 for _ in Tiler(scene, CUTTING_RULE, "Reading").cut(boxes, side))
    return f"{count:,} of {len(boxes):,}"


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("kather", type=Path)
    flags.add_argument("slide", type=Path)
    flags.add_argument("--turns", type=int, default=3)
    options = flags.parse_args()
    for name in ("ADIPOSE", "EMPTY"):
        scene = Photograph(mosaic(options.kather, name), MICRONS)
        print(f"{name}: {kept(scene, 150)} at 150 px, {kept(scene, 256)} at 256 px")
    write_repeated(scratch / "repeated.tif", options.slide)
    for path in (options.slide, scratch / "repeated.tif"):
        seconds = []
        for _ in range(options.turns):
            start = time.process_time()
            with open_scene(path) as slide:
                count = kept(slide, 256)
            seconds.append(time.process_time() - start)
        print(f"{path.name}: {count}; CPU seconds {', '.join(f'{s:.2f}' for s in seconds)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
