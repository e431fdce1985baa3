"""Compilation and gradients: the two things that keras.ops leaves to the backend."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from oscc_tl.engine.hardware import on_gpu, on_jax


def compiled(
    function: Callable[..., Any], variables: Sequence[Any] = (), *, elementwise: bool = False
) -> Callable[..., Any]:
    """Compile a function that reads `variables`, with float32 products at full precision.

    On a CPU, XLA is slower than oneDNN at convolutions, so only `elementwise` work gets it.
    """
    if not on_jax():
        import tensorflow as tf

        return tf.function(function, jit_compile=elementwise or on_gpu(), autograph=False)

    import jax

    @jax.jit
    def stateless(values: list[Any], *arguments: Any) -> Any:
        state = list(zip(variables, values, strict=True))
        with keras.StatelessScope(state), jax.default_matmul_precision("highest"):
            return function(*arguments)

    return lambda *arguments: stateless([v.value for v in variables], *arguments)


def gradient(function: Callable[[Any], Any], at: Any) -> Any:
    """The gradient of a scalar function."""
    if on_jax():
        import jax

        return jax.grad(function)(at)

    import tensorflow as tf

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at)


def to_numpy(tensors: Any) -> Any:
    """Copy tensors or variables to the host, in their own dtype."""
    values = keras.tree.map_structure(
        lambda t: t.value if isinstance(t, keras.Variable) else t, tensors
    )
    if on_jax():
        import jax

        # A copy, since on a CPU the array would share a buffer that training goes on to reuse.
        return keras.tree.map_structure(np.array, jax.device_get(values))
    return keras.tree.map_structure(lambda t: t.numpy(), values)


def full_batches(rows: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield batches of exactly `size` rows, so one compilation serves, and how many are new."""
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        yield np.resize(batch, size), len(batch)
