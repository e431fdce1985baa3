"""The quick guard: finds re-encoded, resized, flipped and turned copies from small signatures.

A signature is the picture's lowest cosine frequencies. A flip only changes their signs and a
transposition swaps them, so one signature stands for all eight views.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_THUMBNAIL = 32
_SIDE = 16
SIGNATURE_LENGTH = _SIDE * _SIDE
MIN_SIMILARITY = 0.9
# Glass with a speck of dust must match nothing: this many pixels have to stand out.
_MIN_MARKED_PIXELS = 50
_HASH_TABLES = 32
# A large family needs only enough pairs to hold it together.
_MAX_PARTNERS = 16

_FREQUENCY = np.arange(_SIDE)
_COSINES = np.cos(np.pi / _THUMBNAIL * np.outer(_FREQUENCY, np.arange(_THUMBNAIL) + 0.5))
_WHITENING = np.hypot(*np.meshgrid(_FREQUENCY, _FREQUENCY))
_FLIP = np.where(_FREQUENCY % 2, -1, 1).astype(np.int8)


def signature_of(image: Image.Image) -> np.ndarray:
    """256 signed bytes; all zero for a blank picture."""
    small = image.convert("L").resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR)
    grey = np.asarray(small, np.float64)
    median = np.sort(grey, axis=None)[grey.size // 2]
    if np.count_nonzero(np.abs(grey - median) > 2) < _MIN_MARKED_PIXELS:
        return np.zeros(SIGNATURE_LENGTH, np.int8)
    spectrum = (_COSINES @ grey @ _COSINES.T * _WHITENING).ravel()
    # The root lets fine detail count: two tiles that share one strong edge are not copies.
    levelled = np.sign(spectrum) * np.sqrt(np.abs(spectrum))
    return np.rint(levelled * (127 / np.abs(levelled).max())).astype(np.int8)


def _views(signatures: np.ndarray) -> Iterator[np.ndarray]:
    square = signatures.reshape(-1, _SIDE, _SIDE)
    for base in (square, square.transpose(0, 2, 1)):
        for signs in (1, _FLIP, _FLIP[:, None], np.outer(_FLIP, _FLIP)):
            yield (base * np.int8(signs)).reshape(-1, SIGNATURE_LENGTH)


def _hashes(signatures: np.ndarray, bits: int) -> np.ndarray:
    """For each table, on which side of a few random planes each signature lies."""
    planes = np.random.default_rng(0).standard_normal((SIGNATURE_LENGTH, _HASH_TABLES * bits))
    planes, powers = planes.astype(np.float32), 2 ** np.arange(bits, dtype=np.float32)
    keys = np.empty((len(signatures), _HASH_TABLES), np.int32)
    for start in range(0, len(signatures), 4096):
        sides = signatures[start : start + 4096].astype(np.float32) @ planes > 0
        keys[start : start + 4096] = (sides.reshape(-1, bits) @ powers).reshape(-1, _HASH_TABLES)
    return keys.T


def _similarity(a: np.ndarray, b: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    cosines = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), 4096):
        rows_a, rows_b = pairs[start : start + 4096].T
        left, right = a[rows_a].astype(np.float32), b[rows_b].astype(np.float32)
        lengths = np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
        cosines[start : start + 4096] = np.vecdot(left, right) / lengths
    return cosines


def find_copies(signatures_a: np.ndarray, signatures_b: np.ndarray | None = None) -> np.ndarray:
    """Pairs (row in a, row in b) of one picture, m × 2. Without b, pairs i < j within a.

    Only signatures that share a hash are compared. Of a picture that occurs dozens of times
    in b, not every pair is listed.
    """
    other = signatures_a if signatures_b is None else signatures_b
    rows_a, rows_b = np.flatnonzero(signatures_a.any(1)), np.flatnonzero(other.any(1))
    if not len(rows_a) or not len(rows_b):
        return np.empty((0, 2), np.int64)
    a, b = signatures_a[rows_a].astype(np.int8), other[rows_b].astype(np.int8)
    bits = min(22, len(b).bit_length() + 3)
    keys_b = _hashes(b, bits)
    order = np.argsort(keys_b, axis=1, kind="stable")
    sorted_keys = np.take_along_axis(keys_b, order, axis=1)
    found = []
    for view in _views(a):
        candidates = []
        for keys, table, rows in zip(_hashes(view, bits), sorted_keys, order, strict=True):
            bounds = np.searchsorted(table, keys), np.searchsorted(table, keys, "right")
            sizes = np.minimum(bounds[1] - bounds[0], _MAX_PARTNERS)
            left = np.repeat(np.arange(len(a)), sizes)
            within = np.arange(len(left)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            candidates.append(left * len(b) + rows[bounds[0][left] + within])
        pairs = np.column_stack(np.divmod(np.unique(np.concatenate(candidates)), len(b)))
        found.append(pairs[_similarity(view, b, pairs) >= MIN_SIMILARITY])
    pairs = np.concatenate(found)
    pairs = np.column_stack([rows_a[pairs[:, 0]], rows_b[pairs[:, 1]]])
    if signatures_b is None:
        pairs = np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1)
    return np.unique(pairs, axis=0)


def families_of(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each row, the lowest row that a chain of pairs connects it to."""
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.reshape(-1, 2).T)), (count, count))
    component = connected_components(graph, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]
