"""The engine behind the encoder gives Keras's vectors, and tells nobody."""

import keras
import numpy as np
import pytest

from oscc_tl.engine import cpu_engine
from oscc_tl.features import encoder as encoders
from oscc_tl.features.encoder import Encoder
from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.classifier import frozen_part
from oscc_tl.models.pooling import vector_of
from oscc_tl.transforms.median import Median
from oscc_tl.transforms.stains import STAINS
from tests.models.building import build
from tests.tiny import SIZE, output_of, planted, start_python, tiny_backbone

_random = np.random.default_rng(0)
IMAGES = np.stack([planted(_random, number, 20 - number) for number in range(19)])


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    """Even a tiny network repays the engine. Gives the graphs that are on the disk."""
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path))
    monkeypatch.setattr(encoders, "ENGINE_REPAID_FROM", 1)
    return lambda: sorted(tmp_path.glob("networks/*"))


def network_of(backbone, **flags):
    return build(backbone, model="custom", **flags)


@pytest.fixture(scope="module")
def convolutional():
    return network_of(tiny_backbone())


@pytest.fixture(scope="module")
def transformer():
    keras.utils.set_random_seed(0)
    blocks = Transformer(32, 2, 2, 8, 64, registers=1, pooling="class and patches").build(SIZE)
    images = keras.Input((SIZE, SIZE, 3))
    x = keras.layers.Rescaling(1 / 64, -2)(images)
    for layer in blocks.layers[1:]:
        x = layer(x)
    return network_of(keras.Model(images, x), pooling="depths")


def in_keras(network, fixed=()):
    return np.array(vector_of(keras.tree.flatten(frozen_part(network, list(fixed))(IMAGES))))


def test_a_transformer_s_vectors_are_keras_s_whatever_the_batch(transformer, kept):
    encoder = Encoder(transformer, 8)
    vectors = encoder(IMAGES)
    assert len(kept()) == 1
    np.testing.assert_allclose(vectors, in_keras(transformer), atol=1e-4)
    np.testing.assert_array_equal(encoder(IMAGES[::-1][:1]), vectors[-1:])


@pytest.mark.parametrize("stain", ["reinhard", "macenko"])
def test_the_transforms_run_in_it_too(convolutional, kept, stain):
    fixed = [STAINS[stain](), Median()]
    fixed[0].reference.assign(np.array(fixed[0].measure(IMAGES[:2] // 8 * 7)[0])[0])
    vectors = Encoder(convolutional, 8, fixed)(IMAGES)
    assert len(kept()) == 2
    np.testing.assert_allclose(vectors, in_keras(convolutional, fixed), atol=1e-4)


def test_it_is_converted_once_the_work_repays_it_and_then_kept(convolutional, kept, monkeypatch):
    work = convolutional.backbone.count_params() * SIZE**2
    monkeypatch.setattr(encoders, "ENGINE_REPAID_FROM", 10 * work)
    encoder = Encoder(convolutional, 8)
    first = encoder(IMAGES[:9])
    assert not kept()
    encoder(IMAGES[:1])
    [folder] = kept()

    with monkeypatch.context() as patch:
        patch.delattr(cpu_engine, "_converted")
        patch.delattr(Encoder, "_in_keras")
        np.testing.assert_allclose(Encoder(convolutional, 8)(IMAGES[:1]), first[:1], atol=1e-5)

    weights = folder / "graph.bin"
    weights.write_bytes(bytes(weights.stat().st_size))
    np.testing.assert_allclose(Encoder(convolutional, 8)(IMAGES[:9]), first, atol=1e-5)

    monkeypatch.setattr(cpu_engine, "KEPT_BYTES", 1)
    Encoder(convolutional, 8, [Median()])(IMAGES)
    assert len(kept()) == 1


@keras.saving.register_keras_serializable(package="tests")
class Awkward(keras.layers.Layer):
    def __init__(self, converts, **options):
        super().__init__(**options)
        self.converts = converts

    def call(self, x):
        import tensorflow as tf

        # The engine's graph is for one image, and it has no gamma function.
        return x + float(x.shape[0] == 1) if self.converts else tf.math.lgamma(x + 1)

    def get_config(self):
        return super().get_config() | {"converts": self.converts}


@pytest.mark.parametrize("converts", [False, True])
def test_keras_runs_what_the_engine_lacks_or_gets_wrong(kept, capsys, converts):
    own = tiny_backbone()
    network = network_of(keras.Model(own.input, Awkward(converts)(own.output)))
    np.testing.assert_allclose(Encoder(network, 8)(IMAGES), in_keras(network), atol=1e-5)
    assert not kept() and "Keras runs this network" in capsys.readouterr().out


_WATCHED = """
import os, sys

def refuse(event, details):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork"):
        os._exit(9)

sys.addaudithook(refuse)
from oscc_tl.process.backend import start_backend
start_backend("tensorflow")
import numpy as np
from oscc_tl.engine.cpu_engine import Engine, graph_of

images = np.ones((2, 4, 4, 3), "uint8")
print(Engine(graph_of(lambda x: x[:, :2], "top", images), "float32")(images).max())
print("openvino_telemetry" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.mark.slow
def test_it_opens_no_connection_and_leaves_nothing_at_home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    # OpenVINO keeps quiet by itself where it sees CI.
    for variable in ("CI", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(variable, raising=False)
    # Keras and Matplotlib keep their settings there, and are not the engine.
    others = {name: str(tmp_path / name) for name in ("KERAS_HOME", "MPLCONFIGDIR")}
    process = start_python(_WATCHED, HOME=str(home), **others)
    assert output_of(process).split() == ["1", "False", "1"]
    assert not list(home.iterdir())
