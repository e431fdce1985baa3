"""Confusion-penalty label smoothing (Kuiry et al., arXiv 2403.10881), for any Keras model.

loss = CPLSLoss(num_classes)
model.compile(optimizer="adam", loss=loss, metrics=[loss.targets])
model.fit(x, y, validation_data=..., callbacks=[ConfusionMatrixCallback(loss)], epochs=20)
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from oscc_tl.engine.functions import to_numpy
from oscc_tl.transforms.base import Tensor, saved_in_models


def _one_hot(labels: Tensor, classes: int) -> Tensor:
    """Accept class numbers or one-hot rows. The number −1 marks padding, and gives zeros."""
    labels = ops.cast(labels, "float32")
    if len(labels.shape) == 2 and labels.shape[1] == classes:
        return labels
    return ops.cast(
        ops.equal(ops.reshape(labels, (-1, 1)), np.arange(classes, dtype="f4")), "float32"
    )


def _log_probabilities(outputs: Tensor, from_logits: bool) -> Tensor:
    outputs = ops.cast(outputs, "float32")
    return ops.log_softmax(outputs) if from_logits else ops.log(ops.maximum(outputs, 1e-30))


def row_shares(counts: np.ndarray) -> np.ndarray:
    """Scale each row to a sum of 1. A class with no counts keeps its identity row."""
    totals = counts.sum(axis=1, keepdims=True)
    return np.divide(counts, totals, out=np.eye(len(counts)), where=totals > 0)


@saved_in_models
class TargetMatrix(keras.metrics.Metric):
    """Owns the targets that the loss reads, and counts each pass's confusions on the device.

    On JAX, a variable that only a loss holds is compiled in as a constant; a metric's is not.
    """

    def __init__(
        self, num_classes: int, from_logits: bool = False, name: str = "cpls_target", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs | {"dtype": "float32"})
        self.num_classes, self.from_logits = num_classes, from_logits
        square = (num_classes, num_classes)
        # Metric variables are summed over devices by default, which would split the targets.
        self.rows = self.add_variable(square, "identity", aggregation="mean", name="rows")
        self.confusion = self.add_variable(square, "zeros", name="confusion")
        # For online smoothing: the summed predictions of each class's rightly called images.
        self.right_predictions = self.add_variable(square, "zeros", name="right_predictions")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        truth = _one_hot(y_true, self.num_classes)
        called = _one_hot(ops.argmax(y_pred, axis=-1), self.num_classes)
        probabilities = ops.exp(_log_probabilities(y_pred, self.from_logits))
        self.confusion.assign_add(ops.matmul(ops.transpose(truth), called))
        self.right_predictions.assign_add(ops.matmul(ops.transpose(truth * called), probabilities))

    def result(self) -> Tensor:
        """The mean target on the true class: 1 for hard labels."""
        return ops.sum(self.rows * np.eye(self.num_classes, dtype="f4")) / self.num_classes

    def reset_state(self) -> None:
        for counts in (self.confusion, self.right_predictions):
            counts.assign(np.zeros(counts.shape, "float32"))

    def get_config(self) -> dict[str, Any]:
        return {"num_classes": self.num_classes, "from_logits": self.from_logits, "name": self.name}


@saved_in_models
class CPLSLoss(keras.losses.Loss):
    """Cross-entropy against β one-hot + (1 − β) M[y]. Labels are class numbers or one-hot.

    Pass `loss.targets` among the model's metrics, and a `ConfusionMatrixCallback` to `fit`.

    >>> loss = oscc_tl.CPLSLoss(num_classes=3, beta=0.5)
    >>> model = keras.Sequential([keras.layers.Dense(3, activation="softmax")])
    >>> model.compile(optimizer="adam", loss=loss, metrics=[loss.targets])
    """

    def __init__(
        self, num_classes: int, beta: float = 0.5, from_logits: bool = False, **kwargs: Any
    ) -> None:
        if num_classes < 2 or not 0 <= beta <= 1:
            raise ValueError("CPLS needs two or more classes, and a beta from 0 to 1.")
        super().__init__(**kwargs | {"dtype": "float32"})
        self.num_classes, self.beta, self.from_logits = num_classes, beta, from_logits
        self.targets = TargetMatrix(num_classes, from_logits)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        # A product and a sum: a GPU would round the targets in a matrix product.
        truth = ops.expand_dims(_one_hot(y_true, self.num_classes), -1)
        targets = ops.sum(truth * self.targets.rows, axis=1)
        return -ops.sum(targets * _log_probabilities(y_pred, self.from_logits), axis=-1)

    def get_config(self) -> dict[str, Any]:
        own = {"num_classes": self.num_classes, "beta": self.beta, "from_logits": self.from_logits}
        return super().get_config() | own


class TargetCallback(keras.callbacks.Callback):
    """Trains each epoch on `matrix`, and validates on hard labels so that epochs compare.

    `matrices` holds the matrix that each epoch trained on.
    """

    def __init__(self, loss: CPLSLoss) -> None:
        super().__init__()
        self.loss = loss
        self.matrix = np.eye(loss.num_classes)
        self.matrices: list[np.ndarray] = []
        self.training_confusion = self.right_predictions = np.zeros_like(self.matrix)
        self.validation_confusion: np.ndarray | None = None

    def _use(self, matrix: np.ndarray) -> None:
        beta = self.loss.beta
        self.loss.targets.rows.assign(beta * np.eye(len(matrix)) + (1 - beta) * matrix)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.validation_confusion = None
        self.matrices.append(self.matrix)
        self._use(self.matrix)

    def on_test_begin(self, logs: Any = None) -> None:
        targets = self.loss.targets
        # Keras lists a model's metrics only once it has run a step.
        if not any(variable is targets.rows for variable in self.model.metrics_variables):
            raise ValueError(
                "The model does not hold the loss's targets, so they would never change. "
                "Compile it with loss=loss and metrics=[loss.targets]."
            )
        self.training_confusion, self.right_predictions = to_numpy(
            [targets.confusion, targets.right_predictions]
        )
        self._use(np.eye(len(self.matrix)))

    def on_test_end(self, logs: Any = None) -> None:
        self.validation_confusion = to_numpy(self.loss.targets.confusion)

    def on_train_end(self, logs: Any = None) -> None:
        self._use(np.eye(len(self.matrix)))


class ConfusionMatrixCallback(TargetCallback):
    """Sets M to the validation confusion matrix after each epoch past the `warmup`.

    Epoch `warmup` + 1 still trains on the identity, so CPLS first acts in the one after.

    >>> loss = oscc_tl.CPLSLoss(num_classes=3)
    >>> callbacks = [oscc_tl.ConfusionMatrixCallback(loss, warmup=2)]  # for `fit`
    """

    def __init__(self, loss: CPLSLoss, warmup: int = 5) -> None:
        super().__init__(loss)
        self.warmup = warmup

    def on_train_begin(self, logs: Any = None) -> None:
        if self.params["epochs"] < self.warmup + 2:
            raise ValueError(
                f"CPLS first acts in epoch {self.warmup + 2}. Train for longer, or lower warmup."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.validation_confusion is None:
            raise ValueError("CPLS needs a validation pass each epoch. Give fit validation_data.")
        if epoch >= self.warmup:
            self.matrix = row_shares(self.validation_confusion)
