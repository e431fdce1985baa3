"""Several devices give one device's result, with CPLS and an uneven last batch."""

import socket

import keras
import numpy as np
import pytest

from tests.tiny import assert_same_run, output_of, record_of, start_python, train_tiny

pytestmark = pytest.mark.both_backends
SETTINGS = {"loss": "cpls", "cpls_warmup": 0, "epochs": 3, "dropout": 0.0, "learning_rate": 1e-3}
TWO_CPUS = {
    "jax": "import jax; jax.config.update('jax_num_cpu_devices', 2)",
    "tensorflow": "import tensorflow as tf; c = tf.config; c.set_logical_device_configuration("
    "c.list_physical_devices('CPU')[0], [c.LogicalDeviceConfiguration()] * 2)",
}


@pytest.fixture(scope="module")
def one_device(tiny_set, tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    train_tiny(tiny_set, out, **SETTINGS)
    assert sum(record_of(out)["data"]["counts"]["train"].values()) % 2 == 1
    assert not np.allclose(np.load(out / "targets.npy")[-1], np.eye(2))
    return out


def training(data, out, **settings):
    return (
        "from oscc_tl.backend import start_backend; start_backend(None)\n"
        "from tests.tiny import train_tiny\n"
        f"train_tiny({str(data)!r}, {str(out)!r}, devices=2, **{SETTINGS | settings})\n"
    )


def test_two_devices(one_device, tiny_set, tmp_path):
    code = [training(tiny_set, tmp_path / feed, feed=feed) for feed in ("resident", "stream")]
    output_of(start_python("\n".join([TWO_CPUS[keras.backend.backend()], *code])))
    for feed in ("resident", "stream"):
        assert_same_run(one_device, tmp_path / feed, 1e-4)


@pytest.mark.skipif(
    keras.backend.backend() != "jax", reason="several hosts are JAX's; make test runs it"
)
def test_two_processes_of_which_one_writes(one_device, tiny_set, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [
        start_python(
            training(tiny_set, tmp_path / str(number)),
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
    assert_same_run(one_device, tmp_path / "0", 1e-4)
    assert not (tmp_path / "1").exists()
