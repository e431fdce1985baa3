"""The batches of an epoch, as row numbers (resident) or as tensors read from disk (stream)."""

from typing import Any

import keras
import numpy as np

from oscc_tl.process.backend import process_count, process_index
from oscc_tl.settings import Settings
from oscc_tl.training.bag_feed import PreparedBags
from oscc_tl.training.preparation import Prepared
from oscc_tl.training.resources import views_per_epoch
from oscc_tl.transforms.augmentation import VIEWS, Augmentation, draw_augmentation


class Batches(keras.utils.PyDataset):
    """Gives ((*tensors, draws), labels, weights). The order and draws follow (seed, epoch).

    Every batch is full, so that one compiled loop serves and any number of devices divides it.
    The last is padded with repeats labelled −1, which the loss and the counts ignore.
    """

    def __init__(
        self,
        settings: Settings,
        prepared: Prepared | PreparedBags,
        rows: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None,
    ) -> None:
        """Validation batches, which have no `weights`, are not shuffled or augmented."""
        super().__init__()
        self._settings, self._prepared = settings, prepared
        self._labels, self._weights = labels, weights
        self._training = weights is not None
        self._rows = np.repeat(rows, views_per_epoch(settings.views) if self._training else 1)
        self.views = len(self._rows)
        self.start_epoch(0)

    def __len__(self) -> int:
        return -(-self.views // self._settings.batch_size)

    @property
    def real_share(self) -> float:
        """The share of an epoch that is not padding."""
        return self.views / (len(self) * self._settings.batch_size)

    def start_epoch(self, epoch: int) -> None:
        random = np.random.default_rng([self._settings.seed, epoch])
        draws = draw_augmentation(self._settings, self.views, random)
        if views_per_epoch(self._settings.views) > 1:
            draws[:, 0] = np.resize(VIEWS[self._settings.views], self.views)
        order = random.permutation(self.views) if self._training else np.arange(self.views)
        order = np.resize(order, len(self) * self._settings.batch_size)
        rows, draws = self._rows[order], draws[order] * self._training
        labels = self._labels[rows]
        weights = np.ones(len(rows), "float32") if self._weights is None else self._weights[rows]
        labels[self.views :] = -1
        views, draw = draws[:, 0].astype(int), random if self._training else None
        self._epoch = (self._prepared.slots_of(rows, views, draw), draws, labels, weights)

    def __getitem__(self, step: int) -> tuple[Any, np.ndarray, np.ndarray]:
        share = self._settings.batch_size // process_count()
        start = step * self._settings.batch_size + process_index() * share
        slots, draws, labels, weights = (part[start : start + share] for part in self._epoch)
        tensors = [store.take(slots) for store in self._prepared.stores] or [slots]
        return (*tensors, draws), labels, weights


def as_tf_dataset(batches: Batches, augmentation: Augmentation | None) -> Any:
    """Read, augment and prefetch in tf.data, beside the training step."""
    import tensorflow as tf

    example = batches[0]
    parts = keras.tree.flatten(example)

    def read(step: Any) -> Any:
        tensors = tf.numpy_function(
            lambda number: keras.tree.flatten(batches[int(number)]),
            [step],
            [tf.as_dtype(part.dtype) for part in parts],
        )
        shaped = [tf.ensure_shape(t, part.shape) for t, part in zip(tensors, parts, strict=True)]
        inputs, labels, weights = keras.tree.pack_sequence_as(example, shaped)
        if augmentation is not None:
            inputs = (augmentation(*inputs), inputs[1])
        return inputs, labels, weights

    # Autotuning grows the buffers with the length of the epoch, and at its end TensorFlow 2.22
    # waits up to a minute for the tuner's thread to wake.
    options = tf.data.Options()
    options.autotune.enabled = False
    steps = tf.data.Dataset.range(len(batches)).with_options(options)
    return steps.map(tf.autograph.experimental.do_not_convert(read), 2).prefetch(2)
