"""The rate of `predict` from files, loading the model included, against the bare model's."""

import argparse
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import oscc_tl


def measure(scratch: Path) -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("run", type=Path)
    flags.add_argument("tiles", type=Path, help="a folder")
    options = flags.parse_args()

    started = time.perf_counter()
    table = oscc_tl.predict(options.run, options.tiles, out=scratch / "predictions.csv")
    ours = len(table) / (time.perf_counter() - started)

    model = keras.saving.load_model(options.run / "model.keras")
    size = model.input.shape[1:3]
    images = np.array([Image.open(path).convert("RGB").resize(size) for path in table["path"]])
    model.predict(images[: 64 + len(images) % 32], verbose=0)  # Compiles for both batch sizes.
    started = time.perf_counter()
    model.predict(images, verbose=0)
    bare = len(images) / (time.perf_counter() - started)
    print(f"predict {ours:.1f} images/s, bare model {bare:.1f} images/s: {ours / bare:.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
