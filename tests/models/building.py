"""Builds networks, and writes the reference models as their libraries would have saved them."""

import json
import lzma
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.settings import Settings
from oscc_tl.transforms.scaling import Scaling
from tests.models.references.inputs import random_tensor, waves

_STORED = Path(__file__).with_name("references") / "references.json.xz"
REFERENCES = json.loads(lzma.decompress(_STORED.read_bytes()))


def build(backbone=None, load=True, earlier=None, **flags):
    settings = Settings(**{"data": "x", "pooling": "last", "head_start": "random"} | flags)
    settings = planned_for_tiles(settings, backbone)
    return build_network(settings, 2, backbone, load=load, earlier=earlier)


def tensors_of(reference):
    return {name: random_tensor(name, shape) for name, shape in reference["shapes"].items()}


def write_model(folder, reference, tensors=None):
    """`reference` is an entry of REFERENCES, or the name of a tiny transformer."""
    reference = REFERENCES["tiny"][reference] if isinstance(reference, str) else reference
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in reference.get("files", {}).items():
        (folder / name).write_text(json.dumps(content))
    save_file(tensors or tensors_of(reference), folder / "model.safetensors")
    return str(folder)


def feature_map(network, images=None):
    images = waves(network.record.image_size) if images is None else images
    # Two at once, since oneDNN is slow on one.
    return network.backbone(Scaling(network.record.scaling)(np.concatenate([images, images])))[:1]


def vector(network, images=None):
    return np.array(feature_map(network, images)).mean((0, 1, 2))
