import cv2
import numpy as np
import pytest
from skimage import color, data

from oscc_tl import UserError
from oscc_tl.transforms import colour
from oscc_tl.transforms.median import Median
from oscc_tl.transforms.reinhard import Reinhard
from oscc_tl.transforms.scaling import Scaling
from tests.tiny import tissue

pytestmark = pytest.mark.both_backends
RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (3, 17, 17, 3), np.uint8)


@pytest.fixture(autouse=True)
def uncompiled_fit(monkeypatch):
    """Compiling takes a second a fit, and every training with a stain does it."""
    monkeypatch.setattr("oscc_tl.transforms.normalisation.compiled", lambda function, **_: function)


def convert(function, images):
    return np.array(colour.join_channels(function(colour.split_channels(images))))


def fitted(guarded=True):
    layer = Reinhard(guarded)
    layer.fit([np.array([tissue(RANDOM) * [0.9, 0.8, 1] for _ in range(4)], np.uint8)])
    return layer


def test_lab_matches_scikit_image():
    lab = color.rgb2lab(PIXELS)
    np.testing.assert_allclose(convert(colour.rgb_to_lab, PIXELS), lab, atol=1e-3)
    np.testing.assert_allclose(convert(colour.lab_to_rgb, lab), color.lab2rgb(lab) * 255, atol=0.02)


def test_hed_matches_scikit_image():
    pixels = np.maximum(PIXELS, 1)
    # scikit-image measures in units of log(1e-6), and drops negative amounts.
    amounts = np.maximum(convert(colour.rgb_to_hed, pixels), 0)
    np.testing.assert_allclose(amounts / -np.log(1e-6), color.rgb2hed(pixels), atol=1e-6)
    expected = color.hed2rgb(color.rgb2hed(pixels)) * 255
    np.testing.assert_allclose(convert(colour.hed_to_rgb, amounts), expected, atol=0.01)


@pytest.mark.parametrize("levels", [2, 256])
def test_median_matches_opencv(levels):
    images = RANDOM.integers(0, levels, (4, 9, 13, 3), np.uint8)
    np.testing.assert_array_equal(Median()(images), [cv2.medianBlur(i, 3) for i in images])


def test_plain_reinhard_is_the_textbook_formula():
    reference, tile = (tissue(RANDOM) * gain for gain in ([0.9, 0.8, 1], 1))
    reference, tile = reference.astype(np.uint8), tile.astype(np.uint8)
    layer = Reinhard(guarded=False)
    layer.fit([reference[None]])
    lab, target = color.rgb2lab(tile), color.rgb2lab(reference)
    moved = (lab - lab.mean((0, 1))) / lab.std((0, 1)) * target.std((0, 1)) + target.mean((0, 1))
    np.testing.assert_allclose(layer(tile[None])[0], color.lab2rgb(moved) * 255, atol=0.52)


def test_stain_cases_in_one_batch():
    glass = RANDOM.integers(241, 246, (40, 40, 3))
    mostly_glass = glass.copy()
    mostly_glass[:2] = tissue(RANDOM, 2, 40)
    flat = [np.broadcast_to(level, (40, 40, 3)) for level in (255, 0, (230, 150, 190))]
    real = data.immunohistochemistry()[:40, :40]
    batch = np.array([*flat, glass, mostly_glass, real, tissue(RANDOM, 40, 40)], np.uint8)
    layer = fitted()
    result = np.array(layer(batch))
    assert np.isfinite(result).all()
    np.testing.assert_array_equal(result[[0, 1, 3]], batch[[0, 1, 3]])
    np.testing.assert_array_equal(result[4, 2:], batch[4, 2:])
    assert np.abs(result[4, :2] - batch[4, :2]).mean() > 5
    np.testing.assert_allclose([layer(tile[None])[0] for tile in batch], result, atol=1)
    lab = color.rgb2lab(result[-1] / 255)
    np.testing.assert_allclose(lab.mean((0, 1)), np.array(layer.reference)[:, 0], atol=0.3)

    plain = np.array(fitted(guarded=False)(batch))
    assert np.isfinite(plain).all()
    assert np.abs(plain[3] - batch[3]).mean() > 30


@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize("blank", [255, 0, (230, 150, 190)])
def test_blank_reference_is_refused(guarded, blank):
    with pytest.raises(UserError, match="--stain none"):
        Reinhard(guarded).fit([np.broadcast_to(np.uint8(blank), (2, 8, 8, 3))])


@pytest.mark.parametrize(
    ("mode", "family"), [("caffe", "vgg16"), ("tf", "mobilenet"), ("torch", "densenet")]
)
def test_scaling_matches_keras_and_swaps_channels_only_for_caffe(mode, family):
    import keras

    red = np.full((1, 2, 2, 3), (200, 100, 50), np.uint8)
    scaled = np.array(Scaling(mode)(red))
    expected = getattr(keras.applications, family).preprocess_input(red.astype("float32"))
    np.testing.assert_allclose(scaled, expected, atol=1e-4)
    assert scaled[0, 0, 0].argmax() == (2 if mode == "caffe" else 0)
