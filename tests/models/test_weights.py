"""Sources of weights, on a local stand-in for them, and files that must be refused."""

import hashlib
import json
import shutil
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

import oscc_tl
from oscc_tl import UserError
from oscc_tl.models.pretrained import sources
from oscc_tl.models.pretrained.sources import HubWeights, KerasWeights
from oscc_tl.models.row import Backbone
from oscc_tl.models.table import BACKBONES
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings import Settings
from tests.models.building import REFERENCES, build, tensors_of, vector, write_model
from tests.models.conftest import COMMIT
from tests.tiny import TINY, record_of

TORCH_FILES = Path(__file__).parents[1] / "storage/torch_files"


def one_convolution(size):
    images = keras.Input((size, size, 3))
    return keras.Model(images, keras.layers.Conv2D(2, 1, name="only")(images))


@pytest.fixture
def publish(server, monkeypatch):
    """Makes vgg16 a tiny network with two sources. `publish(source)` lets one answer."""
    first = Backbone(one_convolution, 32, "caffe", KerasWeights("one.weights.h5", None, "MIT"))
    other = replace(
        first,
        scaling="torch",
        weights=HubWeights("timm/one", "main", "BSD"),
        layout="timm",
        convert=lambda layers, tensors: tensors.fill(layers["only"], "conv"),
    )
    monkeypatch.setitem(BACKBONES, "vgg16", replace(first, other=other))

    def publish(source):
        file = server.folder / "keras/one.weights.h5"
        if source == "timm":
            file = server.folder / "timm/one/resolve/main/model.safetensors"
        file.parent.mkdir(parents=True)
        if source == "timm":
            ones = {"conv.weight": np.ones((2, 3, 1, 1), "f"), "conv.bias": np.ones(2, "f")}
            save_file(ones, file)
        else:
            model = one_convolution(32)
            model.set_weights([np.full_like(weight, 2) for weight in model.get_weights()])
            model.save_weights(file)
        return hashlib.sha256(file.read_bytes()).hexdigest()

    return publish


def loaded(network):
    weights = network.record.weights
    return {*network.backbone.get_weights()[0].flat}, network.record.scaling, weights.licence


@pytest.mark.slow
def test_imagenet_takes_the_first_source_that_answers(publish, capsys):
    with pytest.raises(UserError, match=r"Neither source.*one.weights.h5 or .*model.safetensors"):
        build(model="vgg16")
    digest = publish("timm")
    fallen = build(model="vgg16")
    assert loaded(fallen) == ({1}, "torch", "BSD")
    weights = fallen.record.weights
    assert weights.source == f"https://huggingface.co/timm/one/resolve/{COMMIT}/model.safetensors"
    assert weights.instead_of.endswith("/keras/one.weights.h5") and weights.sha256 == digest
    assert "cannot be reached, so the weights come from" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"Fetch http.*one.weights.h5.*put it in"):
        build(model="vgg16", weights="keras")
    with pytest.raises(UserError, match="could not be downloaded"):
        build(model="vgg16", earlier=weights.model_copy(update={"instead_of": None}))

    digest = publish("keras")
    usual = build(model="vgg16")
    assert loaded(usual) == ({2}, "caffe", "MIT")
    assert (usual.record.weights.instead_of, usual.record.weights.sha256) == (None, digest)
    assert loaded(build(model="vgg16", weights="timm")) == loaded(fallen)
    assert build(model="vgg16", earlier=weights).record.weights == weights


def test_a_source_that_stays_silent_is_given_up(publish, monkeypatch):
    publish("timm")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        monkeypatch.setattr(sources, "KERAS_STORAGE", address)
        monkeypatch.setattr(sources, "PATIENCE_SECONDS", 1)
        monkeypatch.setattr(HubWeights, "reachable", lambda self: True)
        assert build(model="vgg16").record.weights.instead_of.startswith(address)


@pytest.mark.slow
def test_a_later_fold_keeps_to_the_source_of_the_first(publish, tiny_set, tmp_path):
    flags = TINY | {"model": "vgg16", "weights": "imagenet", "folds": 2, "epochs": 1}
    publish("timm")
    oscc_tl.train(data=tiny_set, out=tmp_path / "run", fold=0, **flags)
    publish("keras")
    oscc_tl.train(data=tiny_set, out=tmp_path / "run", fold=1, **flags)
    first, second = (record_of(tmp_path / f"run/fold-{n}")["model"]["weights"] for n in (0, 1))
    assert first == second and first["instead_of"]


@pytest.mark.slow
def test_a_keras_file_gets_the_stock_network_and_its_scaling(tmp_path):
    stock = keras.applications.ResNet50(include_top=False, weights=None, input_shape=(32, 32, 3))
    file = tmp_path / "stock.weights.h5"
    stock.save_weights(file)
    network = build(model="resnet50", weights=str(file), seed=5, image_size=32)
    images = np.random.default_rng(0).normal(size=(2, 32, 32, 3)).astype("float32")
    np.testing.assert_array_equal(network.backbone(images), stock(images))
    assert network.record.scaling == "caffe"
    with pytest.raises(UserError, match="does not hold weights for this model"):
        build(model="baseline", weights=str(file))


def test_the_papers_head_starts_from_the_top_of_keras_whole_network(tmp_path, monkeypatch):
    def whole(weights):
        model = one_convolution(32)
        hidden = keras.layers.Dense(3, name="fc1")(keras.layers.Flatten()(model.output))
        return keras.Model(model.input, keras.layers.Dense(9)(hidden))

    row = BACKBONES["vgg16"]
    small = {"image_size": 32, "paper_head": (True, (3,)), "with_top": (whole, row.with_top[1])}
    monkeypatch.setitem(BACKBONES, "vgg16", replace(row, build=one_convolution, **small))
    stock = whole(None)
    stock.save_weights(tmp_path / "top.weights.h5")
    network = build(model="vgg16", head="paper", weights=str(tmp_path / "top.weights.h5"), seed=5)
    for part, name in ((network.head, "fc1"), (network.backbone, "only")):
        np.testing.assert_array_equal(part.get_layer(name).kernel, stock.get_layer(name).kernel)


@pytest.mark.parametrize("name", ["hibou-b", "virchow2"])
@pytest.mark.slow
def test_a_repository_gives_its_model_and_licence_and_never_its_code(name, server):
    folder = server.folder / "lab/model/resolve/main"
    local = build(model=write_model(folder, name))
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\nlicense: no\n")
    (folder / "modeling.py").write_text("raise SystemExit")
    assert build(model="hf:lab/model", load=False).record.weights.licence == "cc-by-nc-4.0"
    assert not any(path.endswith(".safetensors") for path in server.asked)
    network = build(model="hf:lab/model")
    np.testing.assert_array_equal(vector(network), vector(local))
    assert COMMIT in network.record.weights.source
    assert not any(path.endswith(".py") for path in server.asked)
    server.asked.clear()
    build(model="hf:lab/model")
    assert not server.asked


def test_a_gated_repository_gives_the_steps(server):
    with pytest.raises(UserError, match=r"is gated.*huggingface.co/gated/model.*hf auth login"):
        build(model="hf:gated/model")


def test_a_failed_download_says_what_to_fetch(server, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"huggingface.co/timm/resnet18.a1_in1k/.*--weights"):
        build(model="resnet18")


def test_a_rate_limit_is_called_one(server, monkeypatch):
    def limited(*args, **kwargs):
        refusal = OSError()
        refusal.response = SimpleNamespace(status_code=429)
        raise FileNotFoundError from refusal

    monkeypatch.setattr("huggingface_hub.hf_hub_download", limited)
    with pytest.raises(UserError, match=r"rate limit.*Wait"):
        build(model="resnet18")


def test_a_pytorch_file_is_read_as_plain_tensors(tmp_path):
    halved = {n: t.astype("float16") for n, t in tensors_of(REFERENCES["tiny"]["uni"]).items()}
    expected = vector(build(model=write_model(tmp_path, "uni", halved)))
    (tmp_path / "model.safetensors").unlink()
    shutil.copy(TORCH_FILES / "tiny-uni.bin", tmp_path / "pytorch_model.bin")
    np.testing.assert_array_equal(vector(build(model=str(tmp_path))), expected)
    shutil.copy(TORCH_FILES / "model.pt", tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="plain tensors"):
        build(model=str(tmp_path))


def test_shards_load_from_a_repository_or_a_folder(server):
    folder = server.folder / "lab/model/resolve/main"
    expected = vector(build(model=write_model(folder, "phikon")))
    (folder / "model.safetensors").unlink()
    tensors = tensors_of(REFERENCES["tiny"]["phikon"])
    shard_of = {name: f"model-{n % 2}.safetensors" for n, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({n: t for n, t in tensors.items() if shard_of[n] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    shutil.copytree(folder, folder.with_name(COMMIT))
    network = build(model="hf:lab/model")
    np.testing.assert_array_equal(vector(network), expected)
    both = b"".join((folder / f"model-{n}.safetensors").read_bytes() for n in (0, 1))
    assert network.record.weights.sha256 == hashlib.sha256(both).hexdigest()
    (folder / "model-1.safetensors").unlink()
    with pytest.raises(UserError, match=r"model-1.safetensors is missing"):
        build(model=str(folder))


def test_what_timm_cached_works_offline(server, monkeypatch):
    from huggingface_hub import constants, hf_hub_download

    folder = Path(write_model(server.folder / "lab/model/resolve/main", "uni"))
    shutil.copy(TORCH_FILES / "tiny-uni.bin", folder / "pytorch_model.bin")
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    for name in ("config.json", "pytorch_model.bin"):
        hf_hub_download("lab/model", name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    server.asked.clear()
    assert build(model="hf:lab/model").record.weights.source.endswith("pytorch_model.bin")
    assert not server.asked


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_file_in_half_precision_loads(dtype, tmp_path):
    expected = vector(build(model=write_model(tmp_path, "uni")))
    halved = {n: t.astype(dtype) for n, t in tensors_of(REFERENCES["tiny"]["uni"]).items()}
    network = build(model=write_model(tmp_path / "half", "uni", halved))
    np.testing.assert_allclose(vector(network), expected, atol=0.1)


@pytest.mark.parametrize("name", ["hibou-b", "h0-mini"])
@pytest.mark.slow
def test_every_missing_surplus_or_misshapen_tensor_is_named(name, tmp_path):
    tensors = tensors_of(REFERENCES["tiny"][name])
    needed = [n for n in tensors if not n.startswith("head") and "mask" not in n]
    drawn = np.random.default_rng(0).choice(needed, 3).tolist()
    cases = [(tensors | {"extra.weight": np.ones(2, "f")}, "surplus tensors: extra.weight")]
    for key in [*drawn, *(n for n in needed if "reg" in n or "pos" in n)]:
        cases.append(({n: t for n, t in tensors.items() if n != key}, f"{key} is missing"))
        cases.append((tensors | {key: tensors[key][..., 1:].copy()}, "has the shape|wide"))
    for number, (changed, message) in enumerate(cases):
        with pytest.raises(UserError, match=message):
            build(model=write_model(tmp_path / str(number), name, changed))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("phikon", {"model_type": "swin"}, "of the kind swin"),
        ("phikon", {"hidden_act": "relu"}, "activation is relu"),
        ("phikon", {"num_attention_heads": 5}, "5 heads do not divide"),
        ("phikon", {"num_hidden_layers": 1}, "surplus tensors: encoder.layer.1"),
        ("phikon", {"patch_size": "16"}, "whole numbers"),
        ("uni", {"global_pool": "avg"}, "pools by avg"),
        ("uni", {"model_args": {"act_layer": "quick_gelu"}}, "act_layer"),
        # As UNI2-h's own config.json, whose architecture has other heads than its weights.
        ("uni", {"architecture": "vit_tiny_patch16_224", "model_args": {}}, "num_heads"),
    ],
)
def test_a_config_that_does_not_describe_a_known_network_is_refused(
    name, changes, message, tmp_path
):
    write_model(tmp_path, name)
    config = REFERENCES["tiny"][name]["files"]["config.json"] | changes
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=message):
        build(model=str(tmp_path))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "config.json is damaged"),
        ("model.safetensors", None, "has no model.safetensors or pytorch_model.bin"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "damaged or cut short"),
    ],
)
def test_an_incomplete_folder_is_explained(file, content, message, tmp_path):
    write_model(tmp_path, "phikon")
    (tmp_path / file).write_text(content) if content else (tmp_path / file).unlink()
    with pytest.raises(UserError, match=message):
        build(model=str(tmp_path))


def test_a_folder_is_recorded_in_full_and_a_run_outlives_it(tmp_path, monkeypatch):
    for folder in ("Mine", "uni"):
        (tmp_path / folder).mkdir()
    (tmp_path / "run.toml").write_text('data = "demo"\nmodel = "Mine"')
    assert resolve_settings(None, tmp_path / "run.toml", {})[1].model == str(tmp_path / "Mine")
    monkeypatch.chdir(tmp_path)
    typed = {"UNI": "uni", "./uni": tmp_path / "uni", Path("Mine"): tmp_path / "Mine"}
    for given, recorded in (typed | {"hf-hub:Lab/Model": "hf:Lab/Model"}).items():
        assert resolve_settings(None, None, {"data": "x", "model": given})[1].model == str(recorded)
    assert Settings(data="x", model=str(tmp_path / "gone")).model == str(tmp_path / "gone")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model": "baseline", "weights": "imagenet"}, "no imagenet weights for baseline"),
        ({"model": "resnet18", "weights": "keras"}, "no keras weights"),
        ({"model": "efficientnetv2b0", "weights": "timm"}, "no timm weights"),
        ({"weights": "missing.h5"}, "is no file"),
        ({"model": "inceptionv3", "image_size": 32}, "--image-size of 75"),
        ({"model": "vgg16", "head": "paper", "image_size": 64}, "for 224 px only"),
        ({"model": "baseline", "freeze_depth": 13}, "has depth 12"),
        ({"model": "custom"}, "for Python"),
        ({"model": "owkin/phikon"}, "write hf:OWNER/NAME"),
        ({"model": "hf:phikon"}, "Write it as hf:OWNER/NAME"),
        ({"model": "/no/such/folder"}, "does not exist"),
    ],
)
def test_impossible_requests_are_explained(flags, message):
    with pytest.raises(UserError, match=message):
        build(**flags)
