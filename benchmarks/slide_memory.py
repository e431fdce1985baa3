"""Time and peak memory of `predict` on generated pyramids of growing size."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from measuring import watch
from PIL import Image

TILE, MICRONS = 512, 0.25


def write_pyramid(
    path: Path, side: int, tissue: Image.Image, compression: str | None = None
) -> None:
    """A disc of repeated tissue on glass, written tile by tile."""
    glass = np.full((TILE, TILE, 3), 244, np.uint8)

    def tiles(shrink: int) -> Iterator[np.ndarray]:
        piece = np.asarray(tissue.resize((TILE // shrink,) * 2))
        pattern = np.tile(piece, (shrink, shrink, 1))
        centres = (np.arange(0, side // shrink, TILE) + TILE / 2) * shrink / side - 0.5
        return (pattern if x * x + y * y < 0.4**2 else glass for y in centres for x in centres)

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 2, 4, 8, 16):
            tiff.write(
                tiles(shrink),
                shape=(side // shrink, side // shrink, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression=compression,
                subfiletype=int(shrink > 1),
                resolution=(1e4 / MICRONS / shrink,) * 2,
                resolutionunit="CENTIMETER",
            )


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("run", type=Path)
    flags.add_argument("tissue", type=Path, help="an image to repeat")
    flags.add_argument("--sides", nargs="+", type=int, default=[10_000, 40_000])
    flags.add_argument("--tile-size", type=int, default=TILE)
    options = flags.parse_args()
    print("| Side px | Tiles scored | Wall s | Peak host GB |\n|---|---|---|---|")
    for side in options.sides:
        slide, out = scratch / "slide.tif", scratch / f"{side}.csv"
        write_pyramid(slide, side, Image.open(options.tissue).convert("RGB"))
        command = [sys.executable, "-m", "oscc_tl.predict", options.run, slide, "--out", out]
        timing = watch([*command, "--tile-size", options.tile_size])
        tiles = pd.read_csv(out)["tiles"][0]
        print(f"| {side:,} | {tiles:,} | {timing.wall_seconds:.0f} | {timing.peak_host_gb:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
