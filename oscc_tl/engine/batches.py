"""Runs a Keras function over images in batches that fit, on each device in turn."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import keras
import numpy as np

from oscc_tl.engine.distribution import pick_devices
from oscc_tl.engine.functions import compiled, full_batches, to_numpy
from oscc_tl.engine.hardware import current_hardware, is_out_of_memory, on_jax

USUAL_BATCH, LARGEST_BATCH = 32, 256
# Of a GPU's free memory, for the tensors of a batch.
MEMORY_SHARE = 0.5


def batch_that_fits(asked: int, bytes_an_image: int, devices: int) -> int:
    """On each device. One who asks for less than the usual is short of memory, and gets no more."""
    hardware = current_hardware()
    size = hardware.inference_batch(asked)
    if hardware.accelerated and asked >= USUAL_BATCH:
        room = MEMORY_SHARE * hardware.free_bytes(devices) / bytes_an_image
        while 2 * size <= min(room, LARGEST_BATCH):
            size *= 2
    return size


def _on_device(function: Callable[[Any], Any], variables: Sequence[Any], device: Any) -> Any:
    """With its own copy of the variables, since a compiled program reads only its device's."""

    def stateless(images: Any, values: list[Any]) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(images)

    run, values = compiled(stateless), [variable.value for variable in variables]
    if on_jax():
        import jax

        values = jax.device_put(values, device)
        return lambda images: run(jax.device_put(images, device), values)

    import tensorflow as tf

    with tf.device(device.name):
        values = [tf.identity(value) for value in values]

    def placed(images: np.ndarray) -> Any:
        with tf.device(device.name):
            return run(tf.identity(images), values)

    return placed


class Batches:
    """Every batch is started before any is awaited, so the devices work at the same time."""

    def __init__(
        self, function: Callable[[Any], Any], variables: Sequence[Any], size: int, devices: int
    ) -> None:
        self.size = size
        if devices == 1:
            self._runs = [compiled(function, variables)]
        else:
            self._runs = [_on_device(function, variables, d) for d in pick_devices(devices)]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        # What fills no large batch goes in usual ones, so two sizes are all that is compiled.
        size = self.size
        filling, rest = np.split(np.arange(len(images)), [len(images) // size * size])
        batches = [*full_batches(filling, size), *full_batches(rest, min(size, USUAL_BATCH))]
        try:
            started = [run(images[rows]) for run, (rows, _) in zip(cycle(self._runs), batches)]
            return np.concatenate(to_numpy(started))[: len(images)]
        except Exception as error:
            if size == 1 or not is_out_of_memory(error):
                raise
        self.size = len(batches[0][0]) // 2
        return self(images)
