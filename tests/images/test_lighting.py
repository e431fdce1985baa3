"""A phone at the eyepiece gives the tiles that a clean photograph gives."""

import numpy as np
import pytest
from PIL import Image

from oscc_tl.images.lighting import lighting_of
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import covering
from oscc_tl.images.tissue import CUTTING_RULE, TissueRule
from tests.data.pictures import texture

Y, X = np.indices((768, 1024))
TISSUE = texture(0, 1024)[:768]


def tiles_of(pixels, rule=CUTTING_RULE):
    scene = Photograph(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
    return dict(Tiler(scene, rule, "").cut(covering(scene.size, (64, 64)), 64))


def share_of(mask, box):
    return mask[box[1] : box[1] + 64, box[0] : box[0] + 64].mean()


@pytest.mark.parametrize("seed", range(6))
def test_a_round_field_in_any_surround_and_light(seed):
    random = np.random.default_rng(seed)
    out = np.hypot(X - random.uniform(450, 570), Y - 384) / random.uniform(330, 520)
    lamp = [(225, 175, 148), (150, 185, 230), (235, 195, 225), (190, 205, 170)][seed % 4]
    is_tissue = X < 576
    light = np.array(lamp) / 245 * (1 - 0.25 * np.minimum(out, 1) ** 2)[..., None]
    field = np.where(is_tissue[..., None], TISSUE, 245) * light + random.normal(0, 2, TISSUE.shape)
    dark = random.uniform(0, 35, 3) + random.normal(0, 7, TISSUE.shape)
    lit = np.clip((1 - out) / 0.03, 0, 1)[..., None]
    tiles = tiles_of(lit * field + (1 - lit) * dark)
    for box in covering((1024, 768), (64, 64)):
        share = share_of(is_tissue & (out < 1), box)
        assert box in tiles if share > 0.9 else share > 0.4 or box not in tiles
    # The surround is shown to the network as glass.
    assert all((tile.max(axis=2) < 50).mean() < 0.01 for tile in tiles.values())


def test_a_clean_photograph_and_a_stored_rule_are_as_they_were():
    stored = TissueRule.parse("region-without-ink tissue>=0.5 sharpness>=0.17")
    for pixels in (TISSUE, TISSUE // 2, np.where((X < 576)[..., None], TISSUE, 243)):
        ours, theirs = tiles_of(pixels), tiles_of(pixels, stored)
        assert len(ours) > 100 and ours.keys() == theirs.keys()
        assert all(np.array_equal(ours[box], theirs[box]) for box in ours)
    round_field = TISSUE * (np.hypot(X - 512, Y - 384) < 380)[..., None]
    assert min(tile.max(axis=2).min() for tile in tiles_of(round_field, stored).values()) == 0


def test_smooth_pink_tissue_is_not_taken_for_tinted_glass():
    keratin = np.full((200, 200, 3), (240, 150, 185), np.uint8)
    keratin[::20] = (120, 60, 150)
    assert lighting_of(keratin).glass is None
