"""The test that every backbone must pass, and the figures from the papers and references."""

import keras
import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.inference.scorer import Scorer
from oscc_tl.model_names import MODEL_NAMES
from oscc_tl.models.classifier import assemble, fixed_transforms
from oscc_tl.models.depth import cut
from oscc_tl.models.network import build_network, complete_settings
from oscc_tl.models.table import BACKBONES
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings import Settings

DEPTHS = {"vgg16": 16, "vgg19": 19, "inceptionv3": 48, "resnet50": 50, "mobilenet": 28}
DEPTHS |= {"baseline": 12, "residual-baseline": 12, "resnet18": 18, "resnet101": 101}
DEPTHS |= {"resnet152": 152, "densenet121": 121, "googlenet": 22, "dinov2": 12}
# The stem, 1 + 2 × 4 fused and 5 × 16 inverted-residual convolutions, the last one and the top.
DEPTHS |= {"efficientnetv2b0": 92}


def test_the_flag_offers_the_table():
    assert set(MODEL_NAMES) == {*BACKBONES, "custom"}


@pytest.mark.parametrize("name", BACKBONES)
def test_backbone(name, tmp_path):
    size = {"inceptionv3": 107}.get(name, 64)
    settings = Settings(
        data="x", model=name, weights="none", freeze=0.5, image_size=size, median=True
    )
    network = build_network(settings, 3)
    record = network.record
    assert (record.depth, record.frozen_depth) == (DEPTHS[name], DEPTHS[name] // 2)
    assert 0 < record.trainable_parameters < record.parameters

    images = np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8)
    scaled = images.astype("float32") / 128 - 1
    trunk, rest = cut(network.backbone, record.frozen_depth)
    assert not trunk.trainable_weights
    assert len(trunk.weights) + len(rest.weights) == len(network.backbone.weights)
    whole = np.array(network.backbone(scaled))
    np.testing.assert_array_equal(rest(trunk(scaled)), whole)
    with network.computing_in("bfloat16"):
        half = network.backbone(scaled)
        assert keras.backend.standardize_dtype(half.dtype) == "bfloat16"
        assert keras.backend.standardize_dtype(network.head(half).dtype) == "float32"
    assert np.linalg.norm(np.array(half, "float32") - whole) <= 0.1 * np.linalg.norm(whole)

    classifier = assemble(network, fixed_transforms(settings), 1)
    classifier.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    (tmp_path / "model.keras").unlink()
    np.testing.assert_allclose(loaded(images), classifier(images), atol=1e-6)
    np.testing.assert_array_equal(loaded.get_layer("backbone")(scaled), whole)
    scorer = Scorer(loaded)
    attention = np.array(scorer._forward(images)[2])
    assert scorer.explains and attention.shape == whole.shape[:3] and np.isfinite(attention).all()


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
    record = build_network(complete_settings(settings), 2, load=False).record
    assert (record.image_size, record.frozen_depth, record.parameters) == (size, frozen, parameters)


@pytest.mark.parametrize(
    ("flags", "frozen"),
    [({}, 0), ({"freeze": 1}, 18), ({"freeze": 0.3}, 5), ({"freeze_depth": 3}, 3)],
)
def test_freezing_follows_the_flags_and_spares_the_head(flags, frozen):
    settings = Settings(data="x", model="resnet18", weights="none", image_size=32, **flags)
    network = build_network(complete_settings(settings), 2)
    assert network.record.frozen_depth == frozen
    assert len(network.head.trainable_weights) == 2
    if frozen == 3:
        names = [
            layer.name for layer in network.backbone.layers if layer.weights and not layer.trainable
        ]
        assert names[::2] == ["conv1_conv", "conv2_block1_1_conv", "conv2_block1_2_conv"]
    assert bool(network.backbone.trainable_weights) == (frozen < 18)


# The largest pooled features, and the norm of all, from timm 1.0.32 and transformers 5.27.1.
@pytest.mark.both_backends
@pytest.mark.parametrize(
    ("name", "largest", "norm"),
    [
        ("resnet18", {288: 2.80612, 203: 2.58132, 29: 1.67654, 449: 1.61168}, 6.31126),
        ("resnet50", {341: 3.08168, 125: 1.97793, 1324: 1.56879, 639: 1.49993}, 6.31506),
        ("dinov2", {452: 11.57471, 138: 8.15575, 321: 7.41218, 61: -7.05926}, 62.43206),
    ],
)
def test_pretrained_features_match_the_reference_implementation(name, largest, norm):
    try:
        BACKBONES[name].weights.fetch()
    except UserError:
        pytest.skip(f"the weights of {name} cannot be downloaded")
    network = build_network(complete_settings(Settings(data="x", model=name)), 2)
    y, x = np.mgrid[:224, :224]
    waves = np.stack([np.sin(x / 7 + y / 13), np.cos(x / 5 - y / 11), np.sin(x * y / 900)], -1)
    features = network.backbone.predict_on_batch(waves[None].astype("float32")).mean((0, 1, 2))
    np.testing.assert_allclose(features[list(largest)], list(largest.values()), atol=2e-4)
    assert np.linalg.norm(features) == pytest.approx(norm, abs=2e-4)
    assert network.record.weights.source.startswith("https://huggingface.co/")
