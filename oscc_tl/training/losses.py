"""The four losses. All are one cross-entropy; they differ in the matrix that it mixes in."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from oscc_tl.settings import Settings
from oscc_tl.training.cpls import ConfusionMatrixCallback, CPLSLoss, TargetCallback, row_shares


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
