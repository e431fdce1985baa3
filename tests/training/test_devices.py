"""Each device's plan gives the plain path's result, with CPLS and an uneven last batch."""

import socket

import keras
import numpy as np
import pandas as pd
import pytest

from oscc_tl.engine.hardware import Hardware, on_jax, planning_for
from oscc_tl.training.learner import Learner
from tests.engine.cards import H100, P5200, T4
from tests.tiny import (
    assert_same_run,
    output_of,
    probabilities_in,
    record_of,
    start_python,
    train_tiny,
)

pytestmark = [pytest.mark.both_backends, pytest.mark.slow]
SETTINGS = {"loss": "cpls", "cpls_warmup": 0, "epochs": 3, "dropout": 0.0, "learning_rate": 1e-3}
SETTINGS |= {"views": "paper", "batch_size": 12, "best_by": "last", "precision": "auto"}
STEPS = 19
CPU = Hardware("cpu", "CPU")
TWO_CPUS = {
    "jax": "import jax; jax.config.update('jax_num_cpu_devices', 2)",
    "tensorflow": "import tensorflow as tf; c = tf.config; c.set_logical_device_configuration("
    "c.list_physical_devices('CPU')[0], [c.LogicalDeviceConfiguration()] * 2)",
}


@pytest.fixture(scope="module")
def plain(tiny_set, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    with pytest.MonkeyPatch.context() as patch, planning_for(CPU):
        patch.setattr("oscc_tl.training.learner.with_fast_kernels", lambda model: model)
        train_tiny(tiny_set, out, feed="stream", trunk_cache=False, **SETTINGS)
    assert sum(record_of(out)["data"]["counts"]["train"].values()) % 2 == 1
    assert not np.allclose(np.load(out / "targets.npy")[-1], np.eye(2))
    return out


def assert_like(plain, run, feed, trunk_cache, precision):
    training = record_of(run)["training"]
    assert (training["feed"], training["trunk_cache"]) == (feed, trunk_cache)
    assert training["precision"] == precision
    if precision == "float32":
        assert_same_run(plain, run, 1e-4)
        return
    losses = [pd.read_csv(folder / "history.csv")["loss"] for folder in (plain, run)]
    np.testing.assert_allclose(*losses, atol=0.01)
    assert not np.allclose(*losses, rtol=0, atol=1e-6)
    scores = [probabilities_in(folder / "predictions.csv") for folder in (plain, run)]
    np.testing.assert_allclose(*scores, atol=0.1)


@pytest.mark.parametrize(
    ("hardware", "flags", "plan", "loop"),
    [
        (CPU, {"feed": "stream"}, ("stream", True, "float32"), 1),
        (H100, {}, ("resident", True, "bfloat16"), STEPS),
        (T4, {}, ("resident", True, "float16"), STEPS),
        (P5200, {"trunk_cache": False}, ("resident", False, "float32"), 16),
    ],
    ids=["CPU", "H100", "T4", "P5200"],
)
def test_one_device(plain, tiny_set, tmp_path, monkeypatch, hardware, flags, plan, loop):
    seen = []

    def fit(learner, *arguments, **options):
        seen.append((learner.steps_per_execution, learner.jit_compile))
        if on_jax():
            import jax

            assert jax.config.jax_default_matmul_precision == "highest"
        keras.Model.fit(learner, *arguments, **options)

    monkeypatch.setattr(Learner, "fit", fit)
    monkeypatch.setattr("oscc_tl.training.fit.LONGEST_LOOP", loop)
    with planning_for(hardware):
        train_tiny(tiny_set, tmp_path, **SETTINGS | flags)
    assert seen == [(loop, hardware.accelerated or on_jax())]
    assert record_of(tmp_path)["training"]["device"] == hardware.name
    assert_like(plain, tmp_path, *plan)


def training(data, out, card, **settings):
    return (
        "from oscc_tl.process.backend import start_backend; start_backend(None)\n"
        "from oscc_tl.engine.hardware import planning_for\n"
        "from tests.engine import cards\n"
        "from tests.tiny import train_tiny\n"
        f"with planning_for(cards.{card}):\n"
        f"    train_tiny({str(data)!r}, {str(out)!r}, devices=2, **{SETTINGS | settings})\n"
    )


FROZEN_ON_TWO = """
import numpy as np
from oscc_tl.embeddings.encoder import Encoder
from tests.embeddings.test_engine import IMAGES, in_keras, network_of, tiny_backbone
network = network_of(tiny_backbone())
with planning_for(cards.P5200):
    encoder = Encoder(network, 8, devices=2)
    np.testing.assert_allclose(encoder(IMAGES), in_keras(network), atol=1e-5)
    assert len({str(run(IMAGES[:8]).device) for run in encoder._in_keras._runs}) == 2
assert encoder.batch_size == 16
"""


def test_two_devices(plain, tiny_set, tmp_path):
    code = [
        TWO_CPUS[keras.backend.backend()],
        training(tiny_set, tmp_path / "P5200", "P5200", trunk_cache=False),
        training(tiny_set, tmp_path / "T4", "T4", feed="stream"),
        FROZEN_ON_TWO,
    ]
    output_of(start_python("\n".join(code)))
    assert_like(plain, tmp_path / "P5200", "resident", False, "float32")
    assert_like(plain, tmp_path / "T4", "stream", True, "float16")


@pytest.mark.skipif(not on_jax(), reason="several hosts are JAX's; make test runs it")
def test_two_processes_of_which_one_writes(plain, tiny_set, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [
        start_python(
            # JAX must also do without TensorFlow, which is slow to import.
            "import sys; sys.modules['tensorflow'] = None\n"
            + training(tiny_set, tmp_path / str(number), "P5200")
            + "from oscc_tl.engine.distribution import least_among_hosts\n"
            + f"assert least_among_hosts({number + 1}, {5 - number}) == [1, 4]",
            KERAS_DISTRIBUTION_JOB_ADDRESSES=address,
            KERAS_DISTRIBUTION_NUM_PROCESSES="2",
            KERAS_DISTRIBUTION_PROCESS_ID=str(number),
        )
        for number in range(2)
    ]
    try:
        for process in processes:
            output_of(process)
    finally:
        for process in processes:
            process.kill()
    assert_like(plain, tmp_path / "0", "resident", True, "float32")
    assert not (tmp_path / "1").exists()
