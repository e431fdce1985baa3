"""What epochs minimise: a task's own loss, or one of four that are all one cross-entropy.

Those four differ in the matrix that they mix in.
"""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops
from sklearn.utils.class_weight import compute_class_weight

from oscc_tl.settings import Settings
from oscc_tl.tasks.task import Task
from oscc_tl.training.cpls import ConfusionMatrixCallback, CPLSLoss, TargetCallback, row_shares
from oscc_tl.transforms.base import Tensor


class OnlineSmoothingCallback(TargetCallback):
    """Zhang et al. (2021): the mean prediction over the last epoch's rightly called images."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.matrix = row_shares(self.right_predictions)


def loss_callback(settings: Settings, classes: int) -> TargetCallback:
    """The callback for `settings.loss`; its `loss` is the loss to compile with."""
    beta = {
        "hard": 1.0,
        "smooth": 1 - settings.smoothing,
        "online": 0.5,
        "cpls": settings.cpls_beta,
    }
    loss = CPLSLoss(classes, beta[settings.loss], from_logits=True)
    if settings.loss == "cpls":
        return ConfusionMatrixCallback(loss, settings.cpls_warmup)
    if settings.loss == "online":
        return OnlineSmoothingCallback(loss)
    callback = TargetCallback(loss)
    if settings.loss == "smooth":
        callback.matrix = np.full((classes, classes), 1 / classes)
    return callback


def class_weights(settings: Settings, labels: np.ndarray, classes: int) -> np.ndarray:
    """A weight for each class, with a mean of 1 over the training images."""
    weights, present = np.ones(classes, "float32"), np.unique(labels)
    if settings.class_weights == "balanced":
        weights[present] = compute_class_weight("balanced", classes=present, y=labels)
    return weights


class TaskLoss(keras.losses.Loss):
    """A row is 1 and then its truth. Padding is −1 throughout."""

    def __init__(self, task: Task, flat: bool) -> None:
        super().__init__(dtype="float32")
        self._loss, self._truth = task.loss, 1 if flat else slice(1, None)

    def call(self, rows: Tensor, logits: Tensor) -> Tensor:
        return self._loss(rows[:, self._truth], logits, ops.relu(rows[:, 0]), ops)


@dataclass
class Objective:
    loss: keras.losses.Loss
    # What the feed gives for every row of the set, and its weight in training.
    labels: np.ndarray
    weights: np.ndarray
    # Of the cross-entropy alone. It counts the calls too.
    targets: TargetCallback | None = None


def objective_of(task: Task, truth: np.ndarray, train: np.ndarray) -> Objective:
    if not task.by_cross_entropy:
        labels = np.column_stack([np.ones(len(truth)), truth]).astype("float32")
        return Objective(TaskLoss(task, truth.ndim == 1), labels, labels[:, 0])
    targets = loss_callback(task.settings, task.width)
    weights = class_weights(task.settings, truth[train], task.width)[truth]
    return Objective(targets.loss, truth.astype("int32"), weights, targets)


def validation_order(task: Task, rows: np.ndarray) -> np.ndarray:
    """A loss may rank the rows of a batch, which must then be of many patients."""
    return rows if task.by_cross_entropy else np.random.default_rng(0).permutation(rows)
