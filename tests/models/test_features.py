"""Features against timm's and Transformers', which references/make.py stored."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.models.memory import shapes_only
from oscc_tl.models.row import transformer_row
from oscc_tl.models.table import BACKBONES
from oscc_tl.models.unlisted import unlisted_row
from tests.models.building import REFERENCES, build, feature_map, vector, write_model
from tests.models.references.inputs import waves

TINY = REFERENCES["tiny"]
PATHOLOGY = [name for name, row in BACKBONES.items() if row.own_vector]
# Downloads of hundreds of MB.
ON_REQUEST = ("resnet101", "resnet152", "dinov2-base", "dinov2-large", "vit-base", "vgg16")


def skip_unless_asked(name):
    if name in ON_REQUEST and not os.environ.get("OSCC_TL_ALL_WEIGHTS"):
        pytest.skip("a large network, which OSCC_TL_ALL_WEIGHTS=1 asks for")


def assert_agrees(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def on_both(names, *chosen):
    return [pytest.param(n, marks=[pytest.mark.both_backends] * (n in chosen)) for n in names]


@pytest.mark.parametrize("name", on_both(TINY, "vit-classifier", "hibou-b", "virchow2"))
@pytest.mark.slow
def test_a_folder_of_a_known_layout_at_a_size_that_it_was_not_trained_at(name, tmp_path):
    size, expected = min(TINY[name]["features"].items(), key=lambda item: int(item[0]))
    network = build(model=write_model(tmp_path, name), image_size=int(size))
    with_patches = "dinov2" in TINY[name]["files"]["config.json"].get("model_type", "")
    assert_agrees(vector(network), expected["class"] + expected["patches"] * with_patches)


def shrink_row(name, monkeypatch):
    """Gives the row the sizes of its tiny reference."""
    row, shapes = BACKBONES[name], TINY[name]["shapes"]
    last = [shape for n, shape in shapes.items() if len(shape) == 2 and "mask" not in n]
    hidden = max(inputs for outputs, inputs in last if outputs == 24)
    small = replace(row.transformer, width=24, depth=2, heads=3, hidden=hidden)
    shrunk = transformer_row(small, row.weights, row.layout, row.scaling, own_vector=True)
    monkeypatch.setitem(BACKBONES, name, shrunk)


@pytest.mark.parametrize("name", PATHOLOGY)
@pytest.mark.slow
def test_a_pathology_row_is_its_makers_network(name, tmp_path, monkeypatch):
    row, reference = BACKBONES[name], TINY[name]
    whole = row.transformer
    with shapes_only():
        block = replace(whole, depth=1).build(64).get_layer("block0")
    assert reference["full"] == {"heads": whole.heads, "blocks": whole.depth * block.count_params()}

    shrink_row(name, monkeypatch)
    size, expected = max(reference["features"].items(), key=lambda item: int(item[0]))
    images = waves(int(size))
    if name == "gigapath":
        images = np.pad(images, [(0, 0), (5, 5), (5, 5), (0, 0)])
    network = build(model=name, weights=write_model(tmp_path, name), image_size=images.shape[1])
    with_patches = name in ("midnight", "virchow", "virchow2")
    assert_agrees(vector(network, images), expected["class"] + expected["patches"] * with_patches)
    assert network.record.weights.licence == row.weights.licence


@pytest.mark.parametrize("name", PATHOLOGY)
def test_a_folder_of_a_named_model_gets_its_row(name, tmp_path, monkeypatch):
    for each in PATHOLOGY:
        shrink_row(each, monkeypatch)
    row = BACKBONES[name]
    folder = tmp_path / f"models--{row.weights.repository.replace('/', '--')}/snapshots/c0ffee"
    copy = unlisted_row(write_model(folder, name))
    assert replace(copy.transformer, epsilon=row.transformer.epsilon) == row.transformer
    assert (copy.scaling, copy.weights.licence) == (row.scaling, row.weights.licence)
    # Under any name, unless it is the plain ViT.
    renamed = unlisted_row(str(folder.rename(tmp_path / "encoder")))
    assert renamed.own_vector == row.transformer.layer_scale
    assert renamed.transformer.pooling == row.transformer.pooling
    assert renamed.weights.licence == "not known"


@pytest.mark.parametrize(("name", "with_patches"), [("virchow2", True), ("phikon-v2", False)])
def test_a_folder_gives_its_rows_vector(name, with_patches, tmp_path, monkeypatch, capsys):
    shrink_row(name, monkeypatch)
    size, expected = max(TINY[name]["features"].items(), key=lambda item: int(item[0]))
    flags = {"model": write_model(tmp_path / "mine", name), "image_size": int(size)}
    assert_agrees(vector(build(**flags)), expected["class"] + expected["patches"] * with_patches)
    assert f"has the network of {name}" in capsys.readouterr().out
    # As runs of format 2 read it.
    earlier = build(**flags, recognise_model=False, load=False)
    assert earlier.backbone.output.shape[-1] == (24 if with_patches else 48)


@pytest.mark.parametrize(
    ("name", "file", "stated", "size"),
    [
        ("phikon", "preprocessor_config.json", {"size": {"height": 448, "width": 448}}, 448),
        ("midnight", "preprocessor_config.json", {"size": 256, "crop_size": {"height": 112}}, 112),
        ("midnight", "config.json", {"image_size": 518}, 224),
        (
            "uni",
            "config.json",
            {"model_args": {}, "pretrained_cfg": {"input_size": [3, 9, 96]}},
            96,
        ),
    ],
)
def test_other_models_get_the_size_that_they_state(name, file, stated, size, tmp_path, capsys):
    write_model(tmp_path, name)
    (tmp_path / file).write_text(json.dumps(TINY[name]["files"][file] | stated))
    assert unlisted_row(str(tmp_path), recognise=False).image_size == size
    said = capsys.readouterr().out
    assert f"{size} px" in said and "class token" in said


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES["random"])
def test_a_convolutional_network_with_random_weights_in_timms_layout(name, tmp_path):
    skip_unless_asked(name)
    reference = REFERENCES["random"][name]
    network = build(model=name, weights=write_model(tmp_path, reference), image_size=64)
    (tmp_path / "model.safetensors").unlink()
    largest = np.abs(reference["vector"]).max()
    assert_agrees(vector(network) / largest, np.divide(reference["vector"], largest))


@pytest.mark.slow
@pytest.mark.parametrize("name", on_both(REFERENCES["real"], "dinov2"))
def test_published_weights(name):
    skip_unless_asked(name)
    reference = REFERENCES["real"][name]
    flags = {"weights": "timm"} if name in BACKBONES and BACKBONES[name].other else {}
    if name.startswith("hf:"):  # It states 518 px.
        flags["image_size"] = reference["size"]
    try:
        network = build(model=name, head="paper" if "fc2" in reference else "pool", **flags)
    except UserError as error:
        if "download" in str(error):
            pytest.skip(f"the weights of {name} cannot be downloaded")
        raise
    assert network.record.image_size == reference["size"]
    assert network.record.weights.source.startswith("https://huggingface.co/")
    assert "/main/" not in network.record.weights.source
    x = feature_map(network)
    assert_agrees(np.array(x).mean((0, 1, 2)), reference["vector"])
    if "fc2" in reference:
        for layer in network.head.layers[1:-1]:
            x = layer(x)
        assert_agrees(x[0], reference["fc2"])
