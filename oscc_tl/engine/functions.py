"""Compilation, gradients and whole tables: what keras.ops leaves to the backend."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

from oscc_tl.engine.hardware import current_hardware, on_jax


def true_float32() -> AbstractContextManager[Any]:
    """Stop JAX from rounding a GPU's products to TF32, as `start_backend` stops TensorFlow."""
    if not on_jax():
        return nullcontext()

    import jax

    return jax.default_matmul_precision("highest")


def compiled(
    function: Callable[..., Any], variables: Sequence[Any] = (), *, elementwise: bool = False
) -> Callable[..., Any]:
    """Compile a function that reads `variables`. `elementwise` work has no convolutions."""
    if not on_jax():
        import tensorflow as tf

        hardware = current_hardware()
        forms = {x: tf.function(function, jit_compile=x, autograph=False) for x in (False, True)}

        def run(*arguments: Any) -> Any:
            numbers = math.prod(arguments[0].shape) if elementwise else 0
            return forms[hardware.uses_xla(elementwise_numbers=numbers)](*arguments)

        return run

    import jax

    @jax.jit
    def stateless(values: list[Any], *arguments: Any) -> Any:
        state = list(zip(variables, values, strict=True))
        with keras.StatelessScope(state), true_float32():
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


def stacked(blocks: Iterable[list[Any]], count: int) -> list[Any]:
    """Join each column of equal blocks into a table on the device, with room for `count` blocks."""
    if not on_jax():
        columns = [list(column) for column in zip(*blocks, strict=True)]
        tables = []
        while columns:
            spare = columns[0][:1] * (count - len(columns[0]))
            tables.append(keras.ops.concatenate(columns.pop(0) + spare, axis=0))
        return tables

    import jax

    # JAX concatenates in rounds of 16, and so would hold the set three times. This holds it once.
    write = jax.jit(jax.lax.dynamic_update_slice_in_dim, static_argnums=3, donate_argnums=0)
    tables = []
    for number, block in enumerate(blocks):
        tables = tables or [jax.numpy.zeros((count * len(p), *p.shape[1:]), p.dtype) for p in block]
        tables = [write(t, p, number * len(p), 0) for t, p in zip(tables, block, strict=True)]
    return tables


def take_rows(table: keras.Variable, rows: Any) -> Any:
    if on_jax():
        return keras.ops.take(table, keras.ops.cast(rows, "int32"), axis=0)

    import tensorflow as tf

    # A GPU can gather uint8 from a variable, but not from the tensor that keras.ops would read.
    # Its kernel computes offsets in the rows' type, and a table may hold over 2³¹ numbers.
    return tf.gather(table.value, tf.cast(rows, "int64"))


def full_batches(rows: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield batches of exactly `size` rows, so one compilation serves, and how many are new."""
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        yield np.resize(batch, size), len(batch)
