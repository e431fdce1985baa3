import io

import numpy as np
from PIL import Image

from oscc_tl.leakage.copies import families_of, find_copies, signature_of
from tests.data.pictures import texture


def signatures(pictures):
    return np.array([signature_of(Image.fromarray(pixels)) for pixels in pictures])


def test_all_eight_views_are_found_after_resizing_and_jpeg():
    originals = [texture(seed, 64, grain=2) for seed in range(200)]
    copies = []
    for n in range(40):
        view = np.rot90(originals[5 * n], n % 4)[:: 1 if n % 8 < 4 else -1]
        Image.fromarray(view).resize((45, 45)).save(file := io.BytesIO(), "JPEG", quality=70)
        copies.append(np.asarray(Image.open(file)))
    found = find_copies(signatures(copies), signatures(originals))
    assert found.tolist() == [[n, 5 * n] for n in range(40)]


def test_glass_dust_and_a_shared_edge_are_not_copies():
    glass = np.random.default_rng(0).normal(243, 2, (4, 96, 96, 3)).clip(0, 255).astype(np.uint8)
    glass[:2, 40:46, 40:46] = 90
    glass[2, :48], glass[3, :48] = texture(1, 96)[:48], texture(2, 96)[:48]
    assert find_copies(signatures(glass)).tolist() == []


def test_a_large_family_is_connected_by_few_pairs():
    pairs = find_copies(np.repeat(signatures([texture(0)]), 500, axis=0))
    assert set(families_of(500, pairs)) == {0}
    assert len(pairs) < 20 * 500
