import cv2
import numpy as np
import pytest

from oscc_tl.models.classifier import EightViews
from oscc_tl.settings import Settings
from oscc_tl.transforms import augmentation as layers
from oscc_tl.transforms.colour import join_channels, rgb_to_hed, split_channels

pytestmark = pytest.mark.both_backends
IMAGE = np.random.default_rng(0).integers(60, 200, (20, 20, 3), np.uint8)


def repeated(count):
    return np.repeat(IMAGE[None], count, axis=0)


def zoomed(factor):
    warp = cv2.getRotationMatrix2D((9.5, 9.5), 0, factor)
    return cv2.warpAffine(IMAGE.astype("float32"), warp, (20, 20))


def test_flips_and_turns_are_the_eight_symmetries():
    expected = {np.rot90(i, turns).tobytes() for i in (IMAGE, IMAGE[::-1]) for turns in range(4)}
    for views in (layers.FlipsAndTurns()(repeated(8), np.arange(8)), EightViews()(repeated(1))):
        assert {view.tobytes() for view in np.array(views).astype(np.uint8)} == expected
        np.testing.assert_array_equal(views[0], IMAGE)


def test_paper_views():
    views = np.array(layers.PaperViews()(repeated(6), np.arange(6)))
    exact = [IMAGE, IMAGE[:, ::-1], IMAGE[::-1], np.rot90(IMAGE), np.rot90(IMAGE, 2)]
    np.testing.assert_array_equal(views[[0, 1, 2, 4, 5]], exact)
    np.testing.assert_allclose(views[3], zoomed(1.2), atol=3)


def test_zoom_matches_opencv():
    result = layers.Zoom()(repeated(2), np.float32([1, 2]))
    np.testing.assert_allclose(result, [IMAGE, zoomed(2)], atol=1e-3)


def test_jitter_changes_each_stain_as_drawn():
    changes = np.float32([[0.1, -0.05, 0, 0.02, 0.03, 0]])
    result = layers.StainJitter()(repeated(1), changes)
    before, after = (
        np.array(join_channels(rgb_to_hed(split_channels(i)))) for i in (repeated(1), result)
    )
    np.testing.assert_allclose(after, before * (1 + changes[0, :3]) + changes[0, 3:], atol=1e-4)


@pytest.mark.parametrize("views", ["flips", "paper", "none"])
def test_zero_draws_leave_validation_images_alone(views):
    settings = Settings(data="x", views=views, zoom=0.5, stain_jitter=0.2)
    augment = layers.Augmentation(settings)
    draws = layers.draw_augmentation(settings, 200, np.random.default_rng(0))
    assert set(draws[:, 0]) == set(layers.VIEWS[views])
    assert np.abs(np.array(augment(repeated(4), draws[:4])) - IMAGE).mean() > 3
    np.testing.assert_allclose(augment(repeated(4), 0 * draws[:4]), repeated(4), atol=0.01)
