import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import keras
import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.models import weights
from oscc_tl.models.depth import cut
from oscc_tl.models.network import build_network, complete_settings
from oscc_tl.settings import Settings


def build(backbone=None, **flags):
    settings = Settings(**{"data": "x", "image_size": 32} | flags)
    return build_network(complete_settings(settings, backbone), 2, backbone)


@pytest.fixture
def storage(tmp_path, monkeypatch):
    """A local stand-in for Keras's storage, and an empty Keras cache."""
    (tmp_path / "served" / "mobilenet").mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setattr(weights, "KERAS_STORAGE", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(
            keras.utils, "get_file", partial(keras.utils.get_file, cache_dir=tmp_path)
        )
        yield tmp_path / "served"
        server.shutdown()


def test_keras_weights_are_downloaded_loaded_and_recorded(storage):
    with pytest.raises(UserError, match=r"Fetch http.*mobilenet_1_0_224_tf_no_top.h5.*put it in"):
        build(model="mobilenet")
    stock = keras.applications.MobileNet((32, 32, 3), include_top=False, weights=None)
    file = storage / "mobilenet" / "mobilenet_1_0_224_tf_no_top.h5"
    stock.save(file)
    network = build(model="mobilenet", seed=5)
    for ours, theirs in zip(network.backbone.layers, stock.layers, strict=True):
        for a, b in zip(ours.get_weights(), theirs.get_weights(), strict=True):
            np.testing.assert_array_equal(a, b)
    assert network.record.weights.sha256 == hashlib.sha256(file.read_bytes()).hexdigest()
    assert network.record.frozen_depth == 14


def test_a_keras_file_gets_the_stock_resnet_and_its_scaling(tmp_path):
    stock = keras.applications.ResNet50(include_top=False, weights=None, input_shape=(32, 32, 3))
    stock.save_weights(tmp_path / "stock.weights.h5")
    network = build(model="resnet50", weights=str(tmp_path / "stock.weights.h5"), seed=5)
    images = np.random.default_rng(0).normal(size=(1, 32, 32, 3)).astype("float32")
    np.testing.assert_array_equal(network.backbone(images), stock(images))
    assert network.record.scaling == "caffe"
    with pytest.raises(UserError, match="does not hold weights for this model"):
        build(model="resnet18", weights=str(tmp_path / "stock.weights.h5"))


def test_the_papers_vgg_head_starts_from_the_stock_top(tmp_path):
    stock = keras.applications.VGG16(weights=None)
    stock.save_weights(tmp_path / "top.weights.h5")
    flags = {"model": "vgg16", "head": "paper", "weights": str(tmp_path / "top.weights.h5")}
    network = build(image_size=224, seed=5, **flags)
    (tmp_path / "top.weights.h5").unlink()
    for part, name in ((network.head, "fc2"), (network.backbone, "block3_conv1")):
        np.testing.assert_array_equal(part.get_layer(name).kernel, stock.get_layer(name).kernel)


def test_a_failed_hub_download_says_what_to_fetch(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"huggingface.co/timm/resnet18.a1_in1k/.*--weights"):
        build(model="resnet18")


@pytest.mark.parametrize("depth", [101, 152])
def test_deep_resnets_load_a_file_in_timms_layout(depth, tmp_path):
    from safetensors.numpy import save_file

    tensors, blocks = {}, {101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}[depth]

    def add(conv, norm, *shape):
        tensors[f"{conv}.weight"] = np.full(shape, len(tensors), "float16")
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{part}"] = np.full(shape[0], len(tensors), "float16")

    add("conv1", "bn1", 64, 3, 7, 7)
    channels = 64
    for stage, count in enumerate(blocks):
        for block in range(count):
            at, width = f"layer{stage + 1}.{block}", 64 << stage
            add(f"{at}.conv1", f"{at}.bn1", width, channels, 1, 1)
            add(f"{at}.conv2", f"{at}.bn2", width, width, 3, 3)
            add(f"{at}.conv3", f"{at}.bn3", 4 * width, width, 1, 1)
            if block == 0:
                add(f"{at}.downsample.0", f"{at}.downsample.1", 4 * width, channels, 1, 1)
            channels = 4 * width
    save_file(tensors, tmp_path / "model.safetensors")
    backbone = build(model=f"resnet{depth}", weights=str(tmp_path / "model.safetensors")).backbone
    loaded = {float(np.ravel(w)[0]) for w in backbone.get_weights()}
    assert loaded == set(range(len(tensors)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model": "baseline", "weights": "imagenet"}, "no imagenet weights for baseline"),
        ({"model": "resnet18", "weights": "keras"}, "no keras weights"),
        ({"weights": "missing.h5"}, "is no file"),
        ({"model": "inceptionv3"}, "--image-size of 75"),
        ({"model": "baseline", "freeze_depth": 13}, "has depth 12"),
        ({"model": "custom"}, "for Python"),
    ],
)
def test_impossible_requests_are_explained(flags, message):
    with pytest.raises(UserError, match=message):
        build(**flags)


def test_own_backbone_may_be_sequential_nested_and_of_any_size():
    layers = keras.layers
    inner = keras.Sequential(
        [keras.Input((None, None, 4)), layers.Conv2D(4, 3), layers.Conv2D(4, 3)]
    )
    steps = [layers.Conv2D(4, 3), inner, layers.Conv2D(5, 3), layers.GlobalMaxPooling2D()]
    own = keras.Sequential([keras.Input((None, None, 3)), *steps])
    network = build(own, model="custom", freeze_depth=3)
    trunk, rest = cut(network.backbone, 3)
    images = np.random.default_rng(0).normal(size=(1, 32, 32, 3)).astype("float32")
    np.testing.assert_allclose(rest(trunk(images))[:, 0, 0], own(images), atol=1e-6)
    assert (network.record.depth, len(rest.trainable_weights)) == (5, 2)
    assert len(own.trainable_weights) == 8
