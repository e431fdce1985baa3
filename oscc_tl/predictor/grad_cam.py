"""Grad-CAM (Selvaraju et al., 2017): where in a tile the answer was seen. Computed on request."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from keras.tree import flatten
from matplotlib import colormaps
from PIL import Image

from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import compiled, full_batches, gradient, to_numpy
from oscc_tl.images.source import key_of
from oscc_tl.models.classifier import through
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.process.cache import NO_CACHE, Cache
from oscc_tl.tasks.task import Task
from oscc_tl.transforms.base import Tensor
from oscc_tl.transforms.scaling import Scaling

# Divides the number of mistakes shown, so that little of the network's time goes on padding.
BATCH = 4


def has_map(scorer: Scorer) -> bool:
    """Whether there is a feature map with positions to tell apart."""
    return scorer.network is not None and scorer.network.backbone.outputs[0].shape[1] > 1


class GradCam:
    """The mean map of several models. Those that share a backbone run it once."""

    def __init__(self, scorers: Sequence[Scorer], task: Task, cache: Cache = NO_CACHE) -> None:
        """`cache` must be that of the scorers' one frozen network."""
        self._direction, self._cache = task.direction, cache
        self._steps: dict[int, list[Tensor]] = {}
        self._heads, parts = [], []
        for scorer in scorers:
            network = scorer.network
            assert network
            if (key := id(network.backbone)) not in self._steps:
                before = [*scorer.fixed, Scaling(network.record.scaling)]
                self._steps[key] = [*before, with_fast_kernels(network.backbone)]
                parts += [*scorer.fixed, network.backbone]
            self._heads.append((key, network.head))
            parts.append(network.head)
        self._run = compiled(self._forward, [v for part in parts for v in part.variables])

    def _forward(self, images: Tensor, direction: Tensor) -> Tensor:
        outputs = {key: flatten(through(steps, images)) for key, steps in self._steps.items()}

        def of_head(head: Tensor, feature_map: Tensor, *summary: Tensor) -> Tensor:
            def pull(x: Tensor) -> Tensor:
                return ops.sum(head([x, *summary] if summary else x) * direction)

            weights = ops.mean(gradient(pull, feature_map), axis=(1, 2), keepdims=True)
            return ops.relu(ops.sum(feature_map * weights, axis=-1))

        return sum(of_head(head, *outputs[key]) for key, head in self._heads) / len(self._heads)

    def __call__(self, images: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """For each image, a value for each cell of the map, for the answer that `logits` give."""
        direction = self._direction(logits)

        def maps() -> list[Any]:
            batches = full_batches(np.arange(len(images)), BATCH)
            started = [self._run(images[batch], direction[batch]) for batch, _ in batches]
            return list(np.concatenate(to_numpy(started))[: len(images)].tolist())

        weights = [array for _, head in self._heads for array in head.get_weights()]
        about = " ".join(map(key_of, [images, direction, *weights]))
        return np.array(self._cache.recalled(f"Grad-CAM {about}", maps), "float32")


def overlay(image: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """The tissue in grey, so that pink cannot pass for heat, under a colour-blind-safe scale."""
    picture = Image.fromarray(image)
    # Every cell of a transformer sees the whole image, so its cells differ only a little.
    stretched = (attention - attention.min()) / max(np.ptp(attention), 1e-12)
    scaled = Image.fromarray(stretched.astype("float32"))
    heat = np.asarray(scaled.resize(picture.size, Image.Resampling.BILINEAR))
    grey = np.asarray(picture.convert("L"))[..., None]
    return (0.5 * grey + 0.5 * colormaps["viridis"](heat, bytes=True)[..., :3]).astype(np.uint8)
