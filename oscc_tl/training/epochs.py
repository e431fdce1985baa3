"""The callback that keeps the books: history, the best epoch, early stopping, checkpoints."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from oscc_tl.engine.functions import to_numpy
from oscc_tl.messages.errors import RunFailed
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.runs.checkpoint import FitState
from oscc_tl.settings import Settings
from oscc_tl.training.cpls import TargetCallback
from oscc_tl.training.feeds import Batches

# A checkpoint is skipped while taking it would cost more than this share of the time.
CHECKPOINT_SHARE = 0.02
# A balanced accuracy in training that is no further above chance has learnt nothing.
NEAR_CHANCE = 0.05


def _recalls(confusion: np.ndarray) -> np.ndarray:
    totals = confusion.sum(axis=1)
    return np.diag(confusion)[totals > 0] / totals[totals > 0]


def validation_scores(confusion: np.ndarray, loss: float) -> dict[str, float]:
    return {
        "val_loss": loss,
        "val_accuracy": float(np.trace(confusion)) / float(confusion.sum()),
        "val_balanced_accuracy": float(np.mean(_recalls(confusion))),
    }


def has_collapsed(trained: np.ndarray, validated: np.ndarray) -> bool:
    """From an epoch's confusion matrices. With uneven classes, accuracy alone hides it."""
    recalls = _recalls(trained)
    at_chance = recalls.mean() < 1 / len(recalls) + NEAR_CHANCE
    return bool(at_chance and validated.any(axis=0).sum() == 1)


def _eligible(settings: Settings, state: FitState) -> list[dict[str, float]]:
    start = [state.start | {"epoch": 0}] if state.start and settings.loss != "cpls" else []
    return start + state.history[settings.first_eligible_epoch - 1 :]


def best_epoch(settings: Settings, state: FitState) -> int:
    """The best eligible epoch so far, or 0. The lower validation loss settles a tie."""

    def merit(row: dict[str, float]) -> tuple[float, float]:
        if settings.best_by == "last":
            return row["epoch"], 0
        return 0 if settings.best_by == "loss" else row[f"val_{settings.best_by}"], -row["val_loss"]

    eligible = _eligible(settings, state)
    return int(max(eligible, key=merit)["epoch"]) if eligible else 0


def is_finished(settings: Settings, state: FitState) -> bool:
    done = len(state.history)
    stale = bool(_eligible(settings, state)) and 0 < settings.patience <= done - state.best_epoch
    return stale or done >= settings.epochs


def _require_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise RunFailed(
            f"The loss became {loss} in epoch {epoch}. Lower --learning-rate, or pass "
            "--precision float32."
        )


class Bookkeeper(keras.callbacks.Callback):
    # Lets Keras report steps from another thread, so that the device never waits for the bar.
    async_safe = True

    def __init__(
        self,
        settings: Settings,
        state: FitState,
        targets: TargetCallback | None,
        batches: tuple[Batches, Batches],
        averaging: keras.callbacks.SwapEMAWeights | None,
        advance: Callable[[float], None],
        save: Callable[[FitState], None],
    ) -> None:
        super().__init__()
        self._settings, self._state, self._targets = settings, state, targets
        self._train, self._val = batches
        self._averaging, self._advance, self._save = averaging, advance, save
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._next_checkpoint = 0.0
        # A network that starts from scratch is often at chance for some epochs.
        self._warns_of_collapse = settings.weights != "none"

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._started = time.perf_counter()
        self._train.start_epoch(epoch)
        self._rate = float(self.model.optimizer.learning_rate)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        _require_finite(logs["loss"], len(self._state.history) + 1)
        self._advance(self._model.steps_per_execution)

    def on_test_begin(self, logs: Any = None) -> None:
        self._training_seconds = time.perf_counter() - self._started

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        _require_finite(logs["val_loss"], epoch + 1)
        row, state = self._history_row(epoch + 1, logs), self._state
        state.history.append(row)
        state.seconds += row["seconds"]
        state.best_epoch = best_epoch(self._settings, state)
        if self._targets:
            state.matrices = [*self._targets.matrices, self._targets.matrix]
        if state.best_epoch == epoch + 1:
            state.best_weights = self._validated_weights()
        self._warn_if_collapsed()
        self.model.stop_training = is_finished(self._settings, state)
        self._checkpoint()

    def _warn_if_collapsed(self) -> None:
        if not self._targets:
            return
        trained, validated = self._targets.training_confusion, self._targets.validation_confusion
        assert validated is not None
        if self._warns_of_collapse and has_collapsed(trained, validated):
            self._warns_of_collapse = False
            announce(notice("collapsed", rate=self._settings.learning_rate))

    def _history_row(self, epoch: int, logs: dict[str, float]) -> dict[str, float]:
        row = {
            "epoch": epoch,
            "loss": logs["loss"] / self._train.real_share,
            "val_loss": logs["val_loss"] / self._val.real_share,
            "learning_rate": self._rate,
            "seconds": time.perf_counter() - self._started,
            "images_per_second": self._train.views / self._training_seconds,
        }
        if not (targets := self._targets):
            return row
        assert targets.validation_confusion is not None
        row["accuracy"] = float(np.trace(targets.training_confusion)) / self._train.views
        return row | validation_scores(targets.validation_confusion, row["val_loss"])

    def _validated_weights(self) -> list[np.ndarray]:
        if self._averaging:
            self._averaging.on_test_begin()
        weights = to_numpy(self.model.changing("weights"))
        if self._averaging:
            self._averaging.on_test_end()
        return weights

    def _checkpoint(self) -> None:
        started = time.perf_counter()
        if started < self._next_checkpoint:
            return
        self.wait()
        variables = to_numpy(self.model.changing("variables") + self.model.optimizer.variables)
        snapshot = replace(self._state, variables=variables, history=list(self._state.history))
        self._writing = self._writer.submit(self._save, snapshot)
        self._next_checkpoint = started + (time.perf_counter() - started) / CHECKPOINT_SHARE

    def wait(self) -> None:
        """Let the checkpoint being written finish, and raise its error if it failed."""
        if self._writing is not None:
            self._writing.result()
