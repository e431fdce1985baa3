"""Shares each batch among several devices, with the backend's own engine."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

from oscc_tl.engine.hardware import on_jax
from oscc_tl.messages.errors import UserError
from oscc_tl.process.backend import process_count


def visible_devices() -> list[Any]:
    if on_jax():
        import jax

        return jax.devices()

    import tensorflow as tf

    return tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")


def pick_devices(count: int) -> list[Any]:
    devices = visible_devices()
    if count > len(devices) or (process_count() > 1 and count != len(devices)):
        raise UserError(
            f"--devices is {count}, but there are {len(devices)}. Pass --devices {len(devices)}."
        )
    return devices[:count]


def least_among_hosts(*amounts: float) -> list[float]:
    """Hosts must make one plan, whatever each has free. All of them have to ask."""
    if process_count() == 1:
        return list(amounts)
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(np.array(amounts, "float32")).min(axis=0).tolist()


def spread_over(count: int) -> AbstractContextManager[Any]:
    """The scope in which to build and fit a model."""
    if count == 1:
        return nullcontext()
    devices = pick_devices(count)
    if on_jax():
        # The feed gives each process its own share of every batch.
        return keras.distribution.DataParallel(devices=devices, auto_shard_dataset=False).scope()

    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices).scope()
