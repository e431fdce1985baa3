"""The 3×3 median filter, from minima and maxima alone, which every export format has."""

from keras import ops

from oscc_tl.transforms.base import ImageTransform, Tensor, saved_in_models


def _middle(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return ops.maximum(ops.minimum(a, b), ops.minimum(ops.maximum(a, b), c))


def _beside(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return values[:, :, :-2], values[:, :, 1:-1], values[:, :, 2:]


@saved_in_models
class Median(ImageTransform):
    """Edges repeat their outermost pixel, as in OpenCV."""

    def call(self, images: Tensor) -> Tensor:
        x = ops.cast(images, "float32")
        x = ops.concatenate([x[:, :1], x, x[:, -1:]], axis=1)
        x = ops.concatenate([x[:, :, :1], x, x[:, :, -1:]], axis=2)
        up, here, down = x[:, :-2], x[:, 1:-1], x[:, 2:]
        # With each column sorted, the median is among these three candidates.
        lows = _beside(ops.minimum(ops.minimum(up, here), down))
        highs = _beside(ops.maximum(ops.maximum(up, here), down))
        return _middle(
            ops.maximum(ops.maximum(lows[0], lows[1]), lows[2]),
            _middle(*_beside(_middle(up, here, down))),
            ops.minimum(ops.minimum(highs[0], highs[1]), highs[2]),
        )
