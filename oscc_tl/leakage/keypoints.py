"""SIFT keypoints of one picture, and the geometric check that two pictures share tissue."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

MAX_KEYPOINTS = 300
MIN_INLIERS = 8
_WORKING_SIDE = 256
_RATIO_TEST = 0.85
_TOLERANCE_PX = 3.0
_SKETCH_SIDE = 64
# How far a line of text, blurred as in a sketch, reaches above and below its keypoints.
_LINE_PX = 20

# The record of one picture. The strongest keypoints come first.
FEATURES = np.dtype(
    [
        ("count", np.int32),
        ("size", np.float32, 2),
        ("sketch", np.uint8, (_SKETCH_SIDE, _SKETCH_SIDE)),
        ("points", np.float32, (MAX_KEYPOINTS, 2)),
        ("angles", np.float32, MAX_KEYPOINTS),
        ("descriptors", np.uint8, (MAX_KEYPOINTS, 128)),
    ]
)
# In a mirror, a descriptor's rows of cells and its gradient directions run backwards.
MIRROR = np.arange(128).reshape(4, 4, 8)[::-1][:, :, -np.arange(8)].ravel()


@dataclass(frozen=True)
class Match:
    inliers: int
    # The larger of the two pictures' shares that the other covers.
    overlap: float
    # Whether the map does more than shift, flip and turn by right angles.
    warped: bool


def features_of(image: Image.Image) -> np.ndarray:
    grey = image.convert("L")
    grey.thumbnail((_WORKING_SIDE, _WORKING_SIDE), Image.Resampling.BICUBIC)
    pixels = np.asarray(grey)
    record = np.zeros((), FEATURES)
    record["size"] = grey.size
    record["sketch"] = cv2.resize(pixels, (_SKETCH_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=0.02, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(pixels, None)
    if not keypoints:
        return record
    # Large keypoints survive resampling better than small ones of the same contrast.
    values = np.array([(*k.pt, k.angle, k.response * k.size) for k in keypoints])
    best = np.argsort(-values[:, 3], kind="stable")[:MAX_KEYPOINTS]
    rooted = np.sqrt(descriptors[best] / np.maximum(descriptors[best].sum(1, keepdims=True), 1))
    record["count"] = count = len(best)
    record["points"][:count] = values[best, :2]
    record["angles"][:count] = np.radians(values[best, 2])
    record["descriptors"][:count] = np.minimum(rooted * 512, 255)
    return record


def match(a: np.ndarray, b: np.ndarray, mirrored: bool) -> Match | None:
    """Look for one affine map that carries many of a's keypoints onto their like in b."""
    if min(a["count"], b["count"]) < MIN_INLIERS:
        return None
    return _fitted(a, b, *_pair_up(a, b, mirrored))


def _fitted(a: np.ndarray, b: np.ndarray, in_a: np.ndarray, in_b: np.ndarray) -> Match | None:
    if len(in_a) < MIN_INLIERS:
        return None
    source, target = a["points"][in_a], b["points"][in_b]
    affine, agrees = cv2.estimateAffine2D(
        source, target, ransacReprojThreshold=_TOLERANCE_PX, maxIters=500
    )
    if affine is None or not np.isfinite(affine).all():
        return None
    linear = affine[:, :2]
    most, least = np.linalg.svd(linear, compute_uv=False)
    if most > 1.8 * least or least < 0.2 or most > 5:
        return None
    # A keypoint's direction must follow the map too, which chance alignments rarely do.
    angles = a["angles"][in_a]
    across, down = linear @ [np.cos(angles), np.sin(angles)]
    turned_alike = np.cos(np.arctan2(down, across) - b["angles"][in_b]) > 0.9
    # SIFT may report one place several times, with different directions.
    inliers = len(np.unique(source[agrees.ravel().astype(bool) & turned_alike].round(), axis=0))
    if inliers < MIN_INLIERS:
        return None
    rigid = np.abs(linear - linear.round()).max() < 0.02 and abs(most - 1) < 0.02
    overlap = _overlap(affine, a["size"], b["size"])
    agreeing = agrees.ravel().astype(bool)
    points = source[agreeing & turned_alike], target[agreeing & turned_alike]
    if overlap > 0.15 and _is_drawn(a, b, affine, *points):
        # The tissue may still match by another map.
        return _fitted(a, b, in_a[~agreeing], in_b[~agreeing])
    return Match(inliers, overlap, not rigid)


def _is_drawn(
    a: np.ndarray, b: np.ndarray, affine: np.ndarray, source: np.ndarray, target: np.ndarray
) -> bool:
    """What a camera draws, such as a scale bar or a caption, matches itself or its mirror image.

    So keypoints that lie in lines, or keep their place, need the rest to agree too.
    """
    centres = (np.dstack(np.meshgrid(*[range(_SKETCH_SIDE)] * 2)) + 0.5) * b["size"] / _SKETCH_SIDE
    along, across = np.linalg.svd(target - target.mean(axis=0), full_matrices=False)[2]
    if np.ptp(target @ across) < _LINE_PX < np.ptp(target @ along) / 4:
        return not _alike(a, b, affine, np.abs((centres - target.mean(axis=0)) @ across) > _LINE_PX)
    # Lines of text say little of the map across them, so only the horizontal need stay.
    if max(abs(affine[1, 0]), abs(abs(affine[0, 0]) - 1)) > 0.3:
        return False
    heights = centres[..., 1]
    in_lines = np.abs(heights[..., None] - target[:, 1]).min(axis=2) < _LINE_PX
    top, bottom = sorted(affine[1] @ [a["size"][0] / 2, y, 1] for y in (0, a["size"][1]))
    shared = ((top <= heights) & (heights <= bottom)).sum() / min(abs(affine[1, 1]) + 1e-6, 1)
    if in_lines.sum() < 0.5 * shared:
        return not _alike(a, b, affine, ~in_lines)
    moved = np.abs(np.median(target - source, axis=0))
    mirrored = np.linalg.det(affine[:, :2]) < 0
    in_place = mirrored or (moved <= np.abs(a["size"] - b["size"]) + 4).all()
    return bool(in_place) and not _alike(a, b, affine, np.ones_like(in_lines))


def _alike(a: np.ndarray, b: np.ndarray, affine: np.ndarray, part: np.ndarray) -> bool:
    """Whether the map also lays much of one picture's detail on that `part` of the other's."""

    def from_sketch(record: np.ndarray) -> np.ndarray:
        x, y = record["size"] / _SKETCH_SIDE
        return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])

    def around(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), 2)

    between = np.linalg.inv(from_sketch(b)) @ np.vstack([affine, [0, 0, 1]]) @ from_sketch(a)
    first, second = (record["sketch"].astype(np.float32) for record in (a, b))
    first, second = first - around(first), second - around(second)
    first = cv2.warpAffine(first, between[:2], first.shape)
    powers = around(first**2), around(second**2)
    detailed = (np.minimum(*powers) > 2) & part
    agreeing = around(first * second) > 0.5 * np.sqrt(powers[0] * powers[1])
    # Where the rest is blank, what little detail it has is the edge of the writing.
    least = 0 if part.all() else 0.25 * np.count_nonzero(part)
    judged = max(np.count_nonzero(detailed), least)
    return bool(np.count_nonzero(agreeing & detailed) > 0.4 * judged)


def _pair_up(a: np.ndarray, b: np.ndarray, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Keypoints that are each other's nearest, and clearly so."""
    left = a["descriptors"][: a["count"]].astype(np.float32)
    right = b["descriptors"][: b["count"]].astype(np.float32)
    if mirrored:
        left = left[:, MIRROR]
    distances = np.vecdot(left, left)[:, None] + np.vecdot(right, right) - 2 * left @ right.T
    rows, nearest = np.arange(len(left)), distances.argmin(1)
    mutual = distances.argmin(0)[nearest] == rows
    best = distances[rows, nearest]
    distances[rows, nearest] = np.inf
    keep = mutual & (best < _RATIO_TEST**2 * distances.min(1))
    return rows[keep], nearest[keep]


def _overlap(affine: np.ndarray, size_a: np.ndarray, size_b: np.ndarray) -> float:
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    a_in_b = (square * size_a @ affine[:, :2].T + affine[:, 2]).astype(np.float32)
    shared, _ = cv2.intersectConvexConvex(a_in_b, square * size_b)
    return min(1.0, max(0.0, shared / min(cv2.contourArea(a_in_b), float(size_b.prod()))))
