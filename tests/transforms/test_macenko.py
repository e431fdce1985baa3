from pathlib import Path
from typing import get_args

import keras
import numpy as np
import pytest

from oscc_tl import UserError
from oscc_tl.engine.functions import compiled, to_numpy
from oscc_tl.models.classifier import fixed_transforms
from oscc_tl.predictor.export_formats import FORMATS
from oscc_tl.settings import Settings
from oscc_tl.transforms.macenko import Macenko
from oscc_tl.transforms.stains import STAINS

STORED = dict(np.load(Path(__file__).with_name("macenko.npz")))
TILES = STORED["tiles"]
RANDOM = np.random.default_rng(0)


def flat(colour, noise=0):
    return (np.add(colour, RANDOM.integers(0, noise + 1, TILES.shape[1:]))).astype(np.uint8)


GREY = TILES[1, ..., 1:2].repeat(3, axis=-1)
BLANKS = np.array([flat(255), flat(0), flat(241, 4), flat((150, 90, 160)), flat(180, 9), GREY])


@pytest.fixture(scope="module")
def layer():
    layer = Macenko()
    layer.fit([np.concatenate([TILES[:1], BLANKS[1:]])])
    return layer


@pytest.fixture(scope="module")
def normalise(layer):
    run = compiled(layer, layer.variables, elementwise=True)
    return lambda tiles: to_numpy(run(tiles))


def test_every_stain_that_the_flag_offers_has_its_own_layer():
    assert {*STAINS, "none"} == {*get_args(Settings.model_fields["stain"].annotation)}
    assert isinstance(fixed_transforms(Settings(data="x", stain="macenko"))[0], Macenko)


@pytest.mark.slow
@pytest.mark.both_backends
def test_it_matches_torchstain(layer, normalise):
    np.testing.assert_allclose(layer.reference, STORED["reference"], atol=1e-3)
    assert np.abs(STORED["normalised"][1:] - TILES[1:].astype(int)).mean() > 5
    # torchstain rounds down, and keeps the level that it added before the logarithm.
    np.testing.assert_allclose(normalise(TILES), STORED["normalised"], atol=1)


@pytest.mark.slow
@pytest.mark.both_backends
def test_tiles_without_two_stains_and_black_borders_stay_as_they_are(normalise):
    np.testing.assert_array_equal(normalise(BLANKS), BLANKS)
    bordered = TILES.copy()
    bordered[:, :, :2] = 0
    result = normalise(bordered)
    assert not result[:, :, :2].any()
    assert np.abs(result - normalise(TILES))[:, :, 2:].mean() < 2


@pytest.mark.slow
def test_any_pixels_give_whole_levels_whatever_shares_their_batch(normalise):
    for _ in range(20):
        palette = RANDOM.integers(0, 256, (RANDOM.choice([2, 3, 999]), 3), np.uint8)
        tiles = palette[RANDOM.integers(0, len(palette), TILES.shape[:3])]
        tiles[RANDOM.random(TILES.shape[:3]) < RANDOM.choice([0, 0.98, 0.999])] = 255
        result = normalise(tiles)
        assert np.isin(result, np.arange(256)).all()
        np.testing.assert_allclose(normalise(tiles[::-1].copy())[::-1], result, atol=1)


def test_blank_training_images_are_refused(monkeypatch):
    monkeypatch.setattr("oscc_tl.transforms.normalisation.compiled", lambda function, **_: function)
    with pytest.raises(UserError, match="--stain none"):
        Macenko().fit([BLANKS])


@pytest.mark.slow
# LiteRT is converted from a SavedModel, so it tries both.
@pytest.mark.parametrize("kind", ["keras", "onnx", "litert"])
def test_every_export_holds_it(kind, layer, normalise, tmp_path):
    images = keras.Input(TILES.shape[1:], dtype="uint8", name="image")
    path = tmp_path / f"model.{kind}"
    FORMATS[kind].write(keras.Model(images, layer(images)), path)
    expected = np.concatenate([normalise(TILES), BLANKS])
    result = FORMATS[kind].load(path)(np.concatenate([TILES, BLANKS]))
    np.testing.assert_allclose(result, expected, atol=1)
    assert np.mean(result != expected) < 0.002
