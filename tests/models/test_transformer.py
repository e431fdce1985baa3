"""A transformer with registers, SwiGLU and a scaling of its own, through training and export."""

import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.engine.hardware import on_jax
from oscc_tl.models.architectures.transformer import TokenGrid
from tests.models.building import write_model
from tests.tiny import TINY, record_of

pytestmark = pytest.mark.both_backends


@pytest.fixture(scope="module")
def run(tiny_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformer")
    flags = {"model": write_model(folder / "model", "h0-mini"), "weights": "imagenet"}
    flags |= {"image_size": 28, "freeze": 0.5, "epochs": 2, "learning_rate": 3e-3}
    oscc_tl.train(data=tiny_set, out=folder / "run", **TINY | flags)
    (folder / "model").rename(folder / "moved")
    return folder / "run"


@pytest.mark.slow
def test_it_fine_tunes_half_frozen(run):
    model = record_of(run)["model"]
    assert (model["depth"], model["frozen_depth"]) == (2, 1)
    assert model["scaling"].startswith("0.707223 ")
    assert np.isfinite(pd.read_csv(run / "history.csv")["loss"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["onnx", "litert", "savedmodel"])
def test_it_exports_without_its_folder(run, kind, tmp_path):
    if kind != "onnx" and on_jax():
        pytest.skip("TensorFlow writes every export, so one shows that a JAX run reaches it")
    # An export is only written once its own runtime has given the run's probabilities.
    oscc_tl.export(run, format=kind, out=tmp_path / "m")
    size = sum(path.stat().st_size for path in tmp_path.rglob("*"))
    assert size > 4 * record_of(run)["model"]["parameters"]


def test_a_class_tokens_map_has_it_as_its_mean_and_still_tells_patches_apart():
    tokens = np.random.default_rng(0).normal(size=(2, 1 + 4 + 9, 5)).astype("float32")
    cells = np.array(TokenGrid(4, "class")(tokens))
    np.testing.assert_allclose(cells.mean((1, 2)), tokens[:, 0], atol=1e-6)
    np.testing.assert_allclose(
        cells[:, 2, 1] - cells[:, 0, 0], tokens[:, 12] - tokens[:, 5], atol=1e-6
    )
