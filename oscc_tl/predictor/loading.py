"""Loads what a run saved: a whole model, or a head and the frozen part that its folds share."""

from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import keras
from keras.src.saving.serialization_lib import SafeModeScope

from oscc_tl.messages.errors import UserError
from oscc_tl.models.classifier import fixed_transforms_in
from oscc_tl.models.lesion_head import LesionHead
from oscc_tl.models.network import Network
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import ATTENTION, FROZEN, HEAD, LESION, MODEL, RANGES
from oscc_tl.runs.record import RunRecord


def load_model(path: Path) -> keras.Model:
    try:
        # The argument safe_mode would give way to a program that had turned that mode off.
        with SafeModeScope(True):
            return keras.saving.load_model(path, compile=False)
    except (ValueError, OSError, KeyError, BadZipFile) as error:
        raise UserError(
            f"{path} is missing or damaged, or holds code, which is never run. Restore it from a "
            "copy."
        ) from error
    except TypeError as error:
        raise UserError(
            f"{path} holds layers that are not known here. Import the module that defines your "
            "backbone's layers, then call this command from Python."
        ) from error


def shared_file(folder: Path) -> Path | None:
    """Where a fold's frozen part lies, if the fold holds only a head."""
    frozen = folder.resolve().parent / FROZEN
    headless = not (folder / MODEL).exists() and ((folder / HEAD).exists() or frozen.exists())
    return frozen if headless else None


class Loader:
    """Opens a run's models. A network that its folds share is read once."""

    def __init__(self, record: RunRecord) -> None:
        self._record, self._shared = record, cache(load_model)

    def scorer(self, folder: Path) -> Scorer:
        record, frozen = self._record, shared_file(folder)
        model = self._shared(frozen) if frozen else load_model(folder / MODEL)
        network = self._network(model, load_model(folder / HEAD) if frozen else None)
        if record.data.bags:
            scorer = Scorer(None, [], network)
        else:
            attends = record.settings.trains_pooling
            pooling = self._network(load_model(folder / ATTENTION)) if attends else None
            scorer = Scorer(network, fixed_transforms_in(model), pooling)
        if record.training.arithmetic == "int8" or (folder / RANGES).exists():
            scorer.ranges = read_arrays(folder / RANGES)
        if record.training.lesion_share is not None:
            arrays = read_arrays(folder / LESION)
            scorer.lesion = LesionHead(top=bool(arrays.pop("top")), **arrays)
        return scorer

    def _network(self, model: keras.Model, head: keras.Model | None = None) -> Network:
        head = model.get_layer("head") if head is None else head
        return Network(model.get_layer("backbone"), head, self._record.model)
