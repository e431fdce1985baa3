"""Each fast path gives the plain path's result."""

import keras
import numpy as np
import pandas as pd
import pytest

from oscc_tl.engine.cpu_kernels import fast_kernels
from oscc_tl.engine.functions import gradient, to_numpy
from tests.tiny import assert_same_run, record_of, train_tiny

pytestmark = pytest.mark.both_backends
SETTINGS = {"views": "paper", "stain": "reinhard", "median": True, "epochs": 3, "dropout": 0.0}
SETTINGS |= {"loss": "cpls", "cpls_warmup": 0, "learning_rate": 1e-3}


@pytest.fixture(scope="module")
def plain(tiny_set, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oscc_tl.engine.cpu_kernels._faster_methods", lambda layer: {})
        train_tiny(tiny_set, out, feed="stream", trunk_cache=False, **SETTINGS)
    return out


@pytest.mark.parametrize(("feed", "cache"), [("resident", False), ("stream", True)])
def test_feed_and_cache(plain, tiny_set, tmp_path, feed, cache):
    train_tiny(tiny_set, tmp_path, feed=feed, trunk_cache=cache, **SETTINGS)
    training = record_of(tmp_path)["training"]
    assert (training["feed"], training["trunk_cache"]) == (feed, cache)
    assert_same_run(plain, tmp_path, 1e-4)


@pytest.mark.parametrize("loop", [lambda steps: steps, lambda steps: 16], ids=["epoch", "sixteen"])
def test_compiled_loop(plain, tiny_set, tmp_path, monkeypatch, loop):
    monkeypatch.setattr("oscc_tl.training.fit.steps_per_execution", lambda s, p, steps: loop(steps))
    train_tiny(tiny_set, tmp_path, feed="resident", **SETTINGS)
    assert_same_run(plain, tmp_path, 1e-4)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision(plain, tiny_set, tmp_path, precision):
    train_tiny(tiny_set, tmp_path, precision=precision, **SETTINGS)
    losses = [pd.read_csv(run / "history.csv")["loss"] for run in (plain, tmp_path)]
    np.testing.assert_allclose(*losses, atol=0.03)
    assert not np.array_equal(*losses)


@pytest.mark.parametrize("kernel", [3, (1, 7), 4])
def test_a_convolution_on_a_map_smaller_than_its_kernel(kernel):
    layer = keras.layers.Conv2D(5, kernel, padding="same")
    maps = keras.ops.array(np.random.default_rng(0).normal(size=(2, 2, 3, 4)), "float32")

    def results():
        return to_numpy([layer(maps), gradient(lambda x: keras.ops.sum(layer(x) ** 2), maps)])

    expected = results()
    with fast_kernels([layer]):
        for fast, usual in zip(results(), expected, strict=True):
            np.testing.assert_allclose(fast, usual, atol=1e-5)
    assert "convolution_op" not in vars(layer)
