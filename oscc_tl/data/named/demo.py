"""Generated sets that look like stained tissue. Their classes differ in shape, not in colour.

`python -m oscc_tl.data.named.demo FOLDER` writes the photographs and the sheet of `make demo`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from PIL import Image

from oscc_tl.data.groups import apply_grouping
from oscc_tl.data.listing import Listing, list_folder
from oscc_tl.messages.notices import notice
from oscc_tl.storage.files import atomic, cache_folder
from oscc_tl.storage.tables import write_table

CLASSES = ("glands", "stroma", "tumour")
_IMAGES_PER_PATIENT = 5
# Optical densities of haematoxylin and eosin in red, green and blue.
_STAINS = np.array([[0.65, 0.74, 0.29], [0.09, 0.95, 0.30]])
# Shapes are laid out on a tile of this side, whatever the size in pixels.
_FIELD = 64
# A photograph's rows and columns of tiles: over 512 px long, so that `train` cuts it.
_PHOTOGRAPH = (4, 9)


def write_demo(
    folder: str | Path, images_per_class: int = 200, size: int = 64, seed: int = 0
) -> None:
    """Write CLASS/patient-NN_CLASS_NNN.png. Each patient has a stain of their own."""
    for number, name in enumerate(CLASSES):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for index in range(images_per_class):
            patient = index // _IMAGES_PER_PATIENT + 1
            strength = np.random.default_rng([seed, patient]).uniform(0.75, 1.25, 2)
            pixels = _tile(name, size, strength, np.random.default_rng([seed, 0, number, index]))
            file = Path(folder, name, f"patient-{patient:02}_{name}_{index:03}.png")
            Image.fromarray(pixels).save(file, compress_level=1)


def write_cohort(folder: Path, patients: int = 48, first: int = 1) -> None:
    """Write photographs/NNN_1.jpg and patients.csv. Tumour fills only part of a carcinoma."""
    (folder / "photographs").mkdir(parents=True)
    rows = []
    for number in range(first, first + patients):
        rng, name, ill = np.random.default_rng(number), f"{number:03}", number % 2 == 0
        strength, tumour = rng.uniform(0.75, 1.25, 2), ill * rng.uniform(0.15, 0.6)
        for view in range(1, 2 + (number % 3 == 0)):
            kinds = rng.choice(CLASSES, _PHOTOGRAPH, p=[*[(1 - tumour) / 2] * 2, tumour])
            strips = [np.hstack([_tile(k, _FIELD, strength, rng) for k in row]) for row in kinds]
            file = folder / "photographs" / f"{name}_{view}.jpg"
            Image.fromarray(np.vstack(strips)).save(file, quality=92)
        rows.append((name, "Carcinoma" if ill else "Benign", rng.integers(40, 85)))
    sheet = pd.DataFrame(rows, columns=["Patient ID", "Diagnosis", "Age"])
    write_table(folder / "patients.csv", sheet)


def list_demo() -> Listing:
    folder = cache_folder() / "demo-1"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with atomic(folder) as partial:
                write_demo(partial)
    listing = list_folder(folder.absolute())
    apply_grouping(listing, r"patient-\d+", None)
    listing.grouping, listing.synthetic = notice("by_synthetic_patients"), True
    return listing


def _noise(rng: np.random.Generator, size: int, across: int, down: int) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((down, across), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))


def _scatter(rng: np.random.Generator, tries: int, gap: float) -> np.ndarray:
    """Random points, as complex numbers, no two closer than `gap`."""
    points: list[complex] = []
    for point in (rng.uniform(-2, _FIELD + 2, (tries, 2)) @ [1, 1j]).tolist():
        if all(abs(point - other) > gap for other in points):
            points.append(point)
    return np.array(points)


def _ellipses(
    size: int, centres: np.ndarray, angles: np.ndarray, radii: np.ndarray, stretch: float
) -> np.ndarray:
    """One soft-edged mask for each centre."""
    axis = (np.arange(size, dtype=np.float32) + 0.5) * _FIELD / size
    offsets = (axis + 1j * axis[:, None]) - centres.astype(np.complex64)[:, None, None]
    turned = offsets * np.exp(-1j * angles).astype(np.complex64)[:, None, None]
    distance = np.sqrt((turned.real / stretch) ** 2 + turned.imag**2)
    return np.clip(radii.astype(np.float32)[:, None, None] + 0.5 - distance, 0, 1)


def _tile(name: str, size: int, strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cytoplasm = 1 + 0.22 * _noise(rng, size, 6, 6) + 0.16 * _noise(rng, size, 24, 24)
    if name == "glands":  # Rings of small nuclei around empty lumens.
        middles = _scatter(rng, 14, 27)
        rings = rng.uniform(8, 12, len(middles))
        spokes = [np.arange(0, 2 * np.pi - 0.25, 4.8 / ring) + rng.random() for ring in rings]
        centres = np.concatenate(
            [m + r * np.exp(1j * s) for m, r, s in zip(middles, rings, spokes, strict=True)]
        )
        centres += rng.normal(0, 0.5, (len(centres), 2)) @ [1, 1j]
        angles, radius, stretch = np.concatenate(spokes), 1.7, 1.5
        cytoplasm *= 1 - 0.85 * _ellipses(size, middles, rings, rings - 5.5, 1.15).max(0)
    elif name == "stroma":  # Spindle cells along fibres.
        centres = _scatter(rng, 60, 7)
        angles, radius, stretch = rng.normal(0, 0.22, len(centres)), 1.3, 3.2
        cytoplasm += 0.25 * _noise(rng, size, 5, 30)
    else:  # Large nuclei of uneven size, in no order.
        centres = _scatter(rng, 45, 10)
        angles, radius, stretch = rng.uniform(0, np.pi, len(centres)), 3.1, 1.3
    radii = radius * rng.uniform(0.7, 1.3, len(centres))
    nuclei = _ellipses(size, centres, angles, radii, stretch).max(0)
    chromatin = np.clip(1 + 0.22 * _noise(rng, size, 40, 40), 0.2, None)
    amounts = np.stack([0.1 + nuclei * chromatin, cytoplasm.clip(0) * (1 - 0.5 * nuclei)], -1)
    amounts *= strength * [0.42, 0.42] / amounts.mean((0, 1))
    pixels = 245 * np.exp(-amounts @ _STAINS)
    # Every class gets the same mean colour, that of an evenly stained tile of this patient.
    even = 245 * np.exp(-(strength * rng.uniform(0.9, 1.1, 2) * [0.34, 0.42]) @ _STAINS)
    pixels += even - pixels.mean((0, 1)) + rng.normal(0, 2.5, pixels.shape)
    return np.rot90(pixels.clip(0, 255).round().astype(np.uint8), int(rng.integers(4)))


if __name__ == "__main__":
    with atomic(Path(sys.argv[1])) as cohort:
        write_cohort(cohort)
