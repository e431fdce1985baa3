"""The test that every backbone must pass, and the figures from the papers."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.engine.hardware import Hardware, planning_for
from oscc_tl.models.classifier import assemble
from oscc_tl.models.depth import trunk_and_rest
from oscc_tl.models.memory import shapes_only
from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.models.row import transformer_row
from oscc_tl.models.table import BACKBONES
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings.model_names import MODEL_NAMES
from tests.engine.cards import MIG
from tests.models.building import build

DEPTHS = {"vgg16": 16, "vgg19": 19, "inceptionv3": 48, "resnet50": 50, "mobilenet": 28}
DEPTHS |= {"baseline": 12, "residual-baseline": 12, "resnet18": 18, "resnet101": 101}
DEPTHS |= {"resnet152": 152, "densenet121": 121, "googlenet": 22}
# The stem, 1 + 2 × 4 fused and 5 × 16 inverted-residual convolutions, the last one and the top.
DEPTHS |= {"efficientnetv2b0": 92}
# Longer chains of the blocks of a network that does run. Only their graphs are checked.
LONGER = ("vgg19", "resnet50", "resnet101", "resnet152")
# Every graph: of each row, and of its other source where that is one of ours.
GRAPHS = [(name, row) for name, row in BACKBONES.items()]
GRAPHS += [(name, BACKBONES[name].other) for name in ("inceptionv3", "mobilenet")]


def test_the_flag_offers_the_table():
    assert set(MODEL_NAMES) == {*BACKBONES, "custom", "attention"}


def shrunk(row):
    small = replace(row.transformer, width=2 * row.transformer.heads, hidden=8, depth=2)
    return transformer_row(small, row.weights, row.layout, row.scaling)


def halves_of(name, size):
    network = build(model=name, weights="none", freeze=0.5, image_size=size)
    record, depth = network.record, DEPTHS.get(name, 2)
    assert (record.depth, record.frozen_depth) == (depth, depth // 2)
    assert 0 < record.trainable_parameters < record.parameters
    trunk, rest = trunk_and_rest(network.backbone, record.frozen_depth)
    assert not trunk.trainable_weights
    assert len(trunk.weights) + len(rest.weights) == len(network.backbone.weights)
    return network, trunk, rest


@pytest.mark.slow
@pytest.mark.parametrize(("name", "row"), GRAPHS, ids=[f"{n}-{r.layout}" for n, r in GRAPHS])
def test_backbone(name, row, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, name, shrunk(row) if row.transformer else row)
    size = row.smallest_size
    if name in LONGER:
        with shapes_only():
            halves_of(name, size)
        return
    network, trunk, rest = halves_of(name, size)
    images = np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8)
    scaled = images.astype("float32") / 128 - 1
    whole = np.array(rest(trunk(scaled)))
    with network.computing_in("bfloat16"):
        half = network.backbone(scaled)
        assert keras.backend.standardize_dtype(half.dtype) == "bfloat16"
        assert keras.backend.standardize_dtype(network.head(half).dtype) == "float32"
    assert np.linalg.norm(np.array(half, "float32") - whole) <= 0.1 * np.linalg.norm(whole)
    if row.weights and row.layout == "keras":
        # Keras's own networks, which Keras knows how to save.
        return

    assemble(network, [], 1).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    (tmp_path / "model.keras").unlink()
    np.testing.assert_array_equal(loaded.get_layer("backbone")(scaled), whole)
    assert loaded.get_layer("scaling").mode == row.scaling


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "frozen", "parameters"),
    [
        ("vgg16", 224, 8, 134_268_738),
        ("vgg19", 224, 9, 139_578_434),
        ("inceptionv3", 299, 24, 23_903_010),
        ("resnet50", 224, 26, 23_788_418),
        ("mobilenet", 224, 15, 5_853_890),
        ("baseline", 256, 0, pytest.approx(3_420_610, rel=0.01)),
    ],
)
def test_oral_paper_table(name, size, frozen, parameters):
    _, settings = resolve_settings("oral-paper", None, {"data": "x", "model": name})
    with shapes_only():
        record = build_network(planned_for_tiles(settings), 2, load=False).record
    assert (record.image_size, record.frozen_depth, record.parameters) == (size, frozen, parameters)


@pytest.mark.parametrize(
    ("flags", "frozen"),
    [({}, 0), ({"freeze": 1}, 18), ({"freeze": 0.3}, 5), ({"freeze_depth": 3}, 3)],
)
def test_freezing_follows_the_flags_and_spares_the_head(flags, frozen):
    with shapes_only():
        network = build(model="resnet18", weights="none", image_size=32, **flags)
    assert network.record.frozen_depth == frozen
    assert len(network.head.trainable_weights) == 2
    if frozen == 3:
        names = [
            layer.name for layer in network.backbone.layers if layer.weights and not layer.trainable
        ]
        assert names[::2] == ["conv1_conv", "conv2_block1_1_conv", "conv2_block1_2_conv"]
    assert bool(network.backbone.trainable_weights) == (frozen < 18)


def with_free(gigabytes):
    return planning_for(Hardware("cpu", "CPU", free_bytes=lambda _: int(gigabytes * 1e9)))


def test_a_giant_is_planned_without_a_download_or_its_memory(server):
    with with_free(100):
        network = build(model="h-optimus-0", load=False)
    with keras.StatelessScope():
        pass
    assert network.record.parameters == pytest.approx(1.135e9, rel=1e-3)
    assert all(weight._value is None for weight in network.backbone.weights)
    assert not server.asked


@pytest.mark.parametrize(("free", "cure"), [(0.5, "a smaller --model"), (1.5, "--recipe probe")])
def test_memory_is_checked_before_the_download(server, free, cure):
    with with_free(free), pytest.raises(UserError, match=rf"phikon needs about .* GB.*{cure}"):
        build(model="phikon", epochs=3)
    assert not server.asked


def test_a_large_network_is_tried_where_the_memory_s_size_is_withheld():
    with planning_for(MIG):
        assert build(model="midnight", load=False).record.parameters > 1e9


def test_own_backbone_may_be_sequential_nested_and_of_any_size():
    layers = keras.layers
    inner = keras.Sequential(
        [keras.Input((None, None, 4)), layers.Conv2D(4, 3), layers.Conv2D(4, 3)]
    )
    steps = [layers.Conv2D(4, 3), inner, layers.Conv2D(5, 3), layers.GlobalMaxPooling2D()]
    own = keras.Sequential([keras.Input((None, None, 3)), *steps])
    network = build(own, model="custom", freeze_depth=3, image_size=32)
    trunk, rest = trunk_and_rest(network.backbone, 3)
    images = np.random.default_rng(0).normal(size=(1, 32, 32, 3)).astype("float32")
    np.testing.assert_allclose(rest(trunk(images))[:, 0, 0], own(images), atol=1e-6)
    assert (network.record.depth, len(rest.trainable_weights)) == (5, 2)
    assert len(own.trainable_weights) == 8


@pytest.mark.parametrize("model", ["resnet18", "efficientnetv2b0"])
def test_he_initialisation_starts_each_residual_block_as_its_shortcut(model):
    flags = {"data": "x", "model": model, "image_size": 32}
    backbone = build_network(
        planned_for_tiles(resolve_settings("cpls-paper", None, flags)[1]), 2
    ).backbone
    joins = [layer for layer in backbone.layers if isinstance(layer, keras.layers.Add)]
    images = np.random.default_rng(0).normal(size=(2, 32, 32, 3)).astype("float32")
    terms = keras.Model(backbone.input, [join.input for join in joins])(images)
    assert len(joins) >= 8
    assert all(sorted(bool(np.any(term)) for term in pair) == [False, True] for pair in terms)
    last = [layer for layer in backbone.layers if isinstance(layer, keras.layers.Conv2D)][-1]
    fan_out = np.prod(last.kernel.shape) / last.kernel.shape[2]
    assert np.var(last.kernel.numpy()) == pytest.approx(2 / fan_out, rel=0.02)
