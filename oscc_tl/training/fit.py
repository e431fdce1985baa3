"""The one call of `Model.fit`, for both feeds and both backends."""

from collections.abc import Callable

import keras
import numpy as np

from oscc_tl.engine.distribution import spread_over
from oscc_tl.engine.functions import to_numpy, true_float32
from oscc_tl.engine.hardware import current_hardware, on_jax
from oscc_tl.messages.events import progress
from oscc_tl.models.depth import all_layers
from oscc_tl.models.network import Network
from oscc_tl.runs.checkpoint import FitState
from oscc_tl.tasks.task import Task
from oscc_tl.training.bag_feed import PreparedBags
from oscc_tl.training.epochs import Bookkeeper, is_finished
from oscc_tl.training.feeds import Batches, as_tf_dataset
from oscc_tl.training.learner import Learner, ResidentRows
from oscc_tl.training.losses import objective_of, validation_order
from oscc_tl.training.optimizer import ScheduledAdam
from oscc_tl.training.preparation import Prepared
from oscc_tl.training.resources import Resources
from oscc_tl.transforms.augmentation import Augmentation

LONGEST_LOOP = 1024
SHARED_LOOP = 16


def _loop_length(steps: int, folds: int | None) -> int:
    """A whole epoch needs one compilation; a fixed length needs two, which all folds share."""
    return SHARED_LOOP if folds or steps > LONGEST_LOOP else steps


def fit(
    task: Task,
    resources: Resources,
    network: Network,
    prepared: Prepared | PreparedBags,
    rows: tuple[np.ndarray, np.ndarray],
    truth: np.ndarray,
    state: FitState,
    save: Callable[[FitState], None],
) -> None:
    """Train on from `state`, updating it, and leave the best epoch's weights in `network`.

    `rows` are those of the training and the validation images. `save` gets checkpoints.
    """
    settings = task.settings
    # A bag, like a trunk's output, has no pixels left to turn or scale.
    features = resources.trunk_cache or isinstance(prepared, PreparedBags)
    augmentation = None if features else Augmentation(settings)
    hardware = current_hardware()
    in_pipeline = hardware.augments_in_pipeline(resources.feed)
    loops = hardware.loops_steps(resources.feed, settings.devices)

    with spread_over(settings.devices), true_float32():
        trained = network if settings.devices == 1 else _replica(network)
        resident = ResidentRows(prepared.tensors) if resources.feed == "resident" else None
        learner = Learner(trained, resident, None if in_pipeline else augmentation, features)
        objective = objective_of(task, truth, rows[0])
        train = Batches(settings, prepared, rows[0], objective.labels, objective.weights)
        val = Batches(settings, prepared, validation_order(task, rows[1]), objective.labels, None)
        targets = objective.targets
        learner.compile(
            optimizer=ScheduledAdam(settings, len(train), trained),
            loss=objective.loss,
            metrics=[targets.loss.targets] if targets else None,
            steps_per_execution=_loop_length(len(train), settings.folds) if loops else 1,
            jit_compile=hardware.uses_xla(devices=settings.devices),
            auto_scale_loss=False,
        )
        if resources.precision == "float16":
            learner.optimizer = keras.optimizers.LossScaleOptimizer(learner.optimizer)
        learner.optimizer.build(learner.trainable_variables)
        if state.history:
            _assign(learner.changing("variables") + learner.optimizer.variables, state.variables)
            if targets:
                *targets.matrices, targets.matrix = state.matrices
            state.variables = []
        elif state.start:
            state.best_weights = to_numpy(learner.changing("weights"))

        averaging = keras.callbacks.SwapEMAWeights() if settings.weight_averaging else None
        steps_left = (settings.epochs - len(state.history)) * len(train)
        with (
            trained.computing_in(resources.precision),
            progress("training", steps_left, main=True) as advance,
        ):
            books = Bookkeeper(settings, state, targets, (train, val), averaging, advance, save)
            pipeline = augmentation if in_pipeline else None
            try:
                if not is_finished(settings, state):
                    learner.fit(
                        train if on_jax() else as_tf_dataset(train, pipeline),
                        validation_data=val if on_jax() else as_tf_dataset(val, None),
                        initial_epoch=len(state.history),
                        epochs=settings.epochs,
                        callbacks=[*filter(None, [targets, averaging]), books],
                        shuffle=False,
                        verbose=0,
                    )
            finally:
                books.wait()

    _assign(Learner(network, None, None, True).changing("weights"), state.best_weights)


def _replica(network: Network) -> Network:
    """A copy whose variables live on all devices, and whose statistics span the whole batch."""
    replica = network.copy()
    for layer in all_layers(replica.backbone):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = not on_jax()
    return replica


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
