"""Plans a large network without holding it, so that a lack of memory shows before its download."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
from keras.src.backend.common import global_state

from oscc_tl.engine.hardware import current_hardware
from oscc_tl.messages.errors import UserError
from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.runs.record import ModelRecord
from oscc_tl.settings import Settings

# Copies of each weight: one in use, and one while the model is saved or the next fold's is built.
COPIES = 2
# Further copies of one that trains: its gradient, Adam's two moments and the best epoch's.
TRAINING_COPIES = 4
# Numbers that a block keeps for the gradient, for each token and channel.
KEPT_BY_A_BLOCK = 24


@contextmanager
def shapes_only() -> Iterator[None]:
    """Weights made inside have shapes and take no memory."""
    try:
        with keras.StatelessScope(initialize_variables=False):
            yield
    finally:
        # Or the next scope to end would fill them after all.
        global_state.set_global_attribute("uninitialized_variables", [])


def check_memory(transformer: Transformer, record: ModelRecord, settings: Settings) -> None:
    frozen = 4 * COPIES * record.parameters
    needed = frozen
    if settings.epochs:
        images = settings.batch_size // settings.devices
        tokens = images * (record.image_size // transformer.patch) ** 2
        kept = KEPT_BY_A_BLOCK * tokens * transformer.width * (record.depth - record.frozen_depth)
        needed += 4 * (TRAINING_COPIES * record.trainable_parameters + kept)
    free = current_hardware().free_bytes(settings.devices)
    if needed > free and current_hardware().memory_is_known():
        cure = "Choose a smaller --model, or a larger machine."
        if frozen <= free:
            cure = "Pass --recipe probe, raise --freeze or lower --batch-size."
        raise UserError(
            f"{record.name} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB "
            f"are free. {cure}"
        )
