"""Adam with the run's schedule and layer-wise rates."""

import math
from typing import Any

import keras
from keras import ops

from oscc_tl.engine.hardware import current_hardware
from oscc_tl.models.depth import layer_depths
from oscc_tl.models.network import Network
from oscc_tl.settings import Settings
from oscc_tl.transforms.base import Tensor

HALVING_EPOCHS = 5


class ScheduledAdam(keras.optimizers.Adam):
    """The schedule's numbers are variables, so folds of any size compile to one program."""

    def __init__(self, settings: Settings, steps_per_epoch: int, network: Network) -> None:
        super().__init__(
            learning_rate=self._rate,
            weight_decay=settings.weight_decay or None,
            use_ema=settings.weight_averaging > 0,
            ema_momentum=settings.weight_averaging,
        )
        self._shape = settings.schedule
        self._fuses = current_hardware().onednn and settings.devices == 1
        self._shares = _layer_shares(network, settings.layer_decay)
        self._numbers = self.add_variable((3,), name="schedule")
        self._numbers.assign([settings.learning_rate, steps_per_epoch, settings.epochs])

    def _rate(self) -> Tensor:
        peak, steps_per_epoch, epochs = ops.unstack(ops.convert_to_tensor(self._numbers), 3)
        step = ops.cast(self.iterations, "float32")
        if self._shape == "constant":
            return peak
        if self._shape == "halving":
            return peak * 0.5 ** ops.floor((step + 0.5) / (HALVING_EPOCHS * steps_per_epoch))
        steps = steps_per_epoch * epochs
        warm_up = ops.minimum((step + 1) / ops.minimum(steps_per_epoch, steps / 10), 1.0)
        return peak * warm_up * 0.5 * (1 + ops.cos(math.pi * step / steps))

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        # On TensorFlow, `update_step` gets the backend's variable, known only by its position.
        self._share_by_position = [self._shares.get(id(v), 1.0) for v in variables]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        share = self._share_by_position[self._get_variable_index(variable)]
        step = self._fused_step if self._fuses else super().update_step
        step(gradient, variable, learning_rate * share)

    def _fused_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        """Without XLA, Keras's own step makes a dozen passes over the weights."""
        import tensorflow as tf

        position = self._get_variable_index(variable)
        steps = tf.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[position].value.handle,
            v=self._velocities[position].value.handle,
            beta1_power=self.beta_1**steps,
            beta2_power=self.beta_2**steps,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def _layer_shares(network: Network, lowest: float) -> dict[int, float]:
    """Each weight's share of the rate, rising geometrically from `lowest` to the head's 1."""
    depths = layer_depths(network.backbone)
    head = max(depths.values()) + 1
    span = max(head - network.record.frozen_depth - 1, 1)
    return {
        id(weight): lowest ** min((head - depths[layer.name]) / span, 1)
        for layer in network.backbone.layers
        for weight in layer.trainable_weights
    }
