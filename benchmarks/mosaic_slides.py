"""Large slides of real tissue for benchmarks: JPEG pyramids that are mosaics of Kather's tiles."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

# A stored tile's side in pixels, and one of the run's tiles' in microns.
STORED, TILE_MICRONS = 256, 112
PATTERNS, QUALITY = 200, 80


def write_mosaic(
    path: Path, tiles: list[Path], across: int, microns: float = 0.5, seed: int = 0
) -> Path:
    """`across`² tiles' worth of tissue, with levels at every fourth. A name.ome.tif is OME."""
    random, side = np.random.default_rng(seed), round(across * TILE_MICRONS / microns)
    # Kather's tiles are at 0.5 µm, and each gives a quarter of a stored tile.
    cell, chosen = round(STORED * microns), tiles[:: len(tiles) // 50]
    crops = [Image.open(file).convert("RGB").crop((0, 0, cell, cell)) for file in chosen]

    def stored(shrink: int) -> Iterator[bytes]:
        """A level repeats a few patterns of its own, which are encoded once."""
        small = np.array([crop.resize((STORED // 2 // shrink,) * 2) for crop in crops])
        grids = small[random.integers(len(small), size=(PATTERNS, 2 * shrink, 2 * shrink))]
        patterns = grids.swapaxes(2, 3).reshape(PATTERNS, STORED, STORED, 3)
        encoded = [bytes(imagecodecs.jpeg8_encode(pattern, QUALITY)) for pattern in patterns]
        count = (-(-side // shrink // STORED)) ** 2
        return (encoded[number] for number in random.integers(PATTERNS, size=count))

    is_ome = path.name.endswith(".ome.tif")
    with tifffile.TiffWriter(path, ome=is_ome) as file:
        for shrink in (1, 4, 16):
            described = {"PhysicalSizeX": microns, "PhysicalSizeY": microns}
            file.write(
                stored(shrink),
                shape=(-(-side // shrink),) * 2 + (3,),
                dtype=np.uint8,
                tile=(STORED, STORED),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(shrink > 1),
                subifds=2 if is_ome and shrink == 1 else None,
                metadata=described if is_ome and shrink == 1 else None,
                resolution=(1e4 / microns / shrink,) * 2,
                resolutionunit="CENTIMETER",
            )
    return path
