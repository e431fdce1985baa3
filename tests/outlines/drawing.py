"""Small pictures with a dark ring that is outlined, and a tiny network that learns to draw it."""

import json

import numpy as np
import pandas as pd
import shapely
from PIL import Image

import oscc_tl
from tests.tiny import tiny_backbone, tissue

HEIGHT, WIDTH, GLASS = 80, 104, 16
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH] + 0.5


def ring(number):
    """Wider than a tile, with a hole."""
    centre = shapely.Point(34 + 2 * number, 36 + number % 5)
    return centre.buffer(20 + number).difference(centre.buffer(9))


def pixels_in(shape):
    return shapely.contains_xy(shape, COLUMNS, ROWS)


def write_picture(path, shape, seed=0, pale=None):
    pixels = tissue(np.random.default_rng(seed), HEIGHT, WIDTH)
    pixels[pixels_in(shape)] -= [100, 80, 50]
    if pale:
        pixels[pixels_in(pale)] += [40, -90, -90]
    pixels[:, -GLASS:] = 250
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def write_mask(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values.astype(np.uint8)).save(path)


def write_annotations(path, *regions):
    """Each is a class, or "", and a shape."""
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": {"name": name}} if name else {},
        }
        for name, shape in regions
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_outlined(folder, pictures=9):
    """Two pictures a patient. The first has no tumour, and so an empty mask."""
    for number in range(pictures):
        shape = ring(number) if number else shapely.Polygon()
        write_picture(folder / "pictures" / f"{number}.png", shape, number)
        write_mask(folder / "masks" / f"{number}.png", 255 * pixels_in(shape))
    rows = [[f"pictures/{n}.png", f"P{n // 2}", "AABBC"[n // 2]] for n in range(pictures)]
    pd.DataFrame(rows, columns=["path", "group", "site"]).to_csv(folder / "m.csv", index=False)
    return folder


def train_outlines(folder, out, **flags):
    given = {} if "annotations" in flags else {"masks": folder / "masks"}
    usual = {"data": folder / "m.csv", "folds": 2, "report": False, "precision": "float32"}
    oscc_tl.train(out=out, backbone=tiny_backbone(), **usual | given | flags)
    return out


def shapes_in(path, name):
    features = json.loads(path.read_text())["features"]
    own = (f for f in features if f["properties"]["classification"]["name"] == name)
    return [shapely.geometry.shape(feature["geometry"]) for feature in own]
