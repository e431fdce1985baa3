"""Repeatable runs that leave the caller's random generators as they were."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def generators_kept(seed: int | None = None) -> Iterator[None]:
    """Put Python's and NumPy's global generators back afterwards. Within, `seed` sets them.

    Keras draws each layer's seed from Python's, so its own generator and TensorFlow's, which
    cannot be put back, need never be touched.
    """
    import numpy as np

    python_state, numpy_state = random.getstate(), np.random.get_state()
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
