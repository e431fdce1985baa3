"""The engine behind the encoder gives Keras's vectors, and tells nobody."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.embeddings import encoder as encoders
from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.precision import frozen_precision
from oscc_tl.engine import cpu_engine
from oscc_tl.engine.batches import Batches, batch_that_fits
from oscc_tl.engine.hardware import Hardware, planning_for
from oscc_tl.models.architectures.transformer import Transformer, TransformerBlock
from oscc_tl.models.classifier import frozen_part
from oscc_tl.models.depth import layer_outputs
from oscc_tl.models.feature_vector import pooled_as_asked, vector_of
from oscc_tl.settings import Settings
from oscc_tl.transforms.median import Median
from oscc_tl.transforms.stains import STAINS
from tests.engine.cards import H100, MIG, P5200, T4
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


def tiny_transformer(depth):
    keras.utils.set_random_seed(0)
    blocks = Transformer(32, depth, 2, 8, 64, registers=1, pooling="class and patches").build(SIZE)
    images = keras.Input((SIZE, SIZE, 3))
    x = keras.layers.Rescaling(1 / 64, -2)(images)
    for layer in blocks.layers[1:]:
        x = layer(x)
    return keras.Model(images, x)


@pytest.fixture(scope="module")
def transformer():
    return network_of(tiny_transformer(2), pooling="depths")


def in_keras(network, fixed=()):
    return np.array(vector_of(keras.tree.flatten(frozen_part(network, list(fixed))(IMAGES))))


def test_a_transformer_s_vectors_are_keras_s_whatever_the_batch(transformer, kept):
    encoder = Encoder(transformer, 8)
    vectors = encoder(IMAGES)
    assert len(kept()) == 1
    np.testing.assert_allclose(vectors, in_keras(transformer), atol=1e-4)
    np.testing.assert_array_equal(encoder(IMAGES[::-1][:1]), vectors[-1:])


def test_low_power_reads_the_mean_patch_of_early_blocks_several_tiles_at_once(kept, monkeypatch):
    backbone = tiny_transformer(6)
    blocks = [x for layer, x in layer_outputs(backbone) if isinstance(layer, TransformerBlock)]
    tokens = keras.Model(backbone.input, [blocks[2], blocks[1]])(IMAGES)
    # The first two tokens are the class and a register.
    wanted = np.hstack([np.array(each)[:, 2:].mean(axis=1) for each in tokens])
    monkeypatch.setattr(encoders, "_images_together", lambda _: encoders.IMAGES_A_CORE)
    early = pooled_as_asked(backbone, Settings(data="x", pooling="early"))
    encoder = Encoder(replace(network_of(backbone), backbone=early), 16)
    np.testing.assert_allclose(encoder(IMAGES), wanted, atol=1e-4)
    assert len(kept()) == 1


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
        patch.setattr(cpu_engine, "converted", lambda *_: pytest.fail("converted again"))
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


def test_the_key_describes_the_summaries_as_stored_folders_of_vectors_do(transformer):
    described = encoders._described(transformer.backbone.get_layer("pooling"))
    assert described == encoders._described(type("MapAndSummaries", (keras.Layer,), {})())


def error_of(vectors, network):
    """As a share of the vectors' spread between images."""
    truth = in_keras(network)
    return np.linalg.norm(vectors - truth) / np.linalg.norm(truth - truth.mean(axis=0))


@pytest.mark.parametrize("name", ["transformer", "convolutional"])
def test_int8_is_near_float32_and_its_ranges_repeat_it(request, name, tmp_path, monkeypatch):
    network = request.getfixturevalue(name)
    encoder, other, again = (Encoder(network, 8, precision="int8") for _ in range(3))
    encoder.measure_ranges()
    again.measure_ranges()
    other.ranges = {name: 2 * values for name, values in encoder.ranges.items()}
    vectors = encoder(IMAGES)
    assert 1e-3 < error_of(vectors, network) < 0.2
    assert encoder.key == again.key != other.key
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "another machine"))
    np.testing.assert_array_equal(again(IMAGES[3:5]), vectors[3:5])
    with pytest.raises(UserError, match="cannot run in int8"):
        Encoder(network, 8, precision="int8")(IMAGES)


ZEN_3, ZEN_5 = Hardware("cpu", "CPU", "avx2"), Hardware("cpu", "CPU", "avx2 avx512_bf16")


@pytest.mark.parametrize(
    ("hardware", "chosen"),
    [
        (ZEN_3, ["float32", "float32", "float32"]),
        (ZEN_5, ["bfloat16", "bfloat16", "float32"]),
        (H100, ["float16", "bfloat16", "float16"]),
        (T4, ["float16", "float32", "float16"]),
        (P5200, ["float32", "float32", "float32"]),
    ],
)
def test_half_precision_is_used_where_the_hardware_has_it(convolutional, hardware, chosen):
    with planning_for(hardware):
        assert [frozen_precision(asked) for asked in ("auto", "bfloat16", "float16")] == chosen
        assert frozen_precision("auto", convolutional) == "float32"


def test_the_engine_is_asked_for_bfloat16_but_not_in_the_transforms(convolutional, monkeypatch):
    asked, compile_graph = [], cpu_engine.compile_graph
    monkeypatch.setattr(
        cpu_engine, "compile_graph", lambda g, p: asked.append(p) or compile_graph(g, p)
    )
    with planning_for(ZEN_5):
        vectors = Encoder(convolutional, 8, [Median()], "bfloat16")(IMAGES)
    assert asked[-1] == "bfloat16" and set(asked[:-1]) == {"float32"}
    np.testing.assert_allclose(vectors, in_keras(convolutional, [Median()]), rtol=0.05, atol=0.01)


@pytest.mark.both_backends
def test_a_gpu_s_float16_keeps_the_residual_stream_in_float32(transformer, kept):
    network = transformer.copy()
    # An outlier, as large transformers have, which float16 cannot hold once two are added.
    for number in range(2):
        bias = network.backbone.get_layer(f"block{number}").attention_out.bias
        bias.assign(np.eye(32, dtype="float32")[0] * 4e4)
    with planning_for(T4):
        encoder = Encoder(network, 8, precision="float16")
        vectors = encoder._in_keras(IMAGES)
    assert not kept() and 0 < np.abs(vectors - in_keras(network)).max() < 0.05


def test_what_overflows_in_float16_is_computed_in_float32():
    images = keras.Input((SIZE, SIZE, 3))
    ones = keras.initializers.Constant(200.0)
    network = network_of(
        keras.Model(images, keras.layers.Conv2D(2, 1, kernel_initializer=ones)(images))
    )
    with planning_for(T4):
        vectors = Encoder(network, 8, precision="float16")(IMAGES)
    np.testing.assert_allclose(vectors, in_keras(network), rtol=1e-5)


def test_a_gpu_s_batch_fits_its_memory():
    def fitting(hardware, asked=32):
        with planning_for(hardware):
            return batch_that_fits(asked, 50 << 20, 1)

    assert [fitting(card) for card in (H100, T4, MIG, ZEN_3)] == [256, 128, 32, 16]
    assert fitting(H100, 8) == 8


@pytest.mark.parametrize(
    ("count", "sizes"), [(1, [32]), (133, [32] * 5), (256, [256]), (545, [256, 256, 32, 32])]
)
def test_a_large_batch_is_never_padded(count, sizes):
    batches, seen = Batches(lambda x: x, [], 256, 1), []
    batches._runs = [lambda x: seen.append(len(x)) or keras.ops.convert_to_tensor(x)]
    np.testing.assert_array_equal(batches(np.arange(count)), np.arange(count))
    assert seen == sizes


def test_each_library_s_16_bits_have_their_own_key_but_make_one_set(convolutional):
    def keys(hardware, precision):
        with planning_for(hardware):
            encoder = Encoder(convolutional, 8, precision=precision)
            return encoder.key, encoder.stored_key

    without_room = Hardware("cpu", "CPU", "avx512_bf16", lambda _: 0)
    cached, stored = zip(*(keys(h, "bfloat16") for h in (ZEN_5, without_room, H100)), strict=True)
    assert len(set(cached)) == 3 and len(set(stored)) == 1
    assert len({*keys(ZEN_5, "float32"), *keys(H100, "float32")}) == 1


def test_a_batch_that_does_not_fit_is_halved():
    def first_pixel(images):
        if images.shape[0] > 4:
            raise MemoryError
        return images[:, 0, 0]

    batches = Batches(first_pixel, [], 16, 1)
    np.testing.assert_array_equal(batches(IMAGES), IMAGES[:, 0, 0])
    assert batches.size == 4


_WATCHED = """
import os, sys

def refuse(event, details):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork"):
        os._exit(9)

sys.addaudithook(refuse)
from oscc_tl.process.backend import start_backend
start_backend("tensorflow")
import numpy as np
from oscc_tl.engine.cpu_engine import Engine, converted

images = np.ones((2, 4, 4, 3), "uint8")
print(Engine(converted(lambda x: x[:, :2], images), "float32")(images).max())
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
