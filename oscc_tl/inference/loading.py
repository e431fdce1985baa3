"""Loads what a run saved: a whole model, or a head and the frozen part that its folds share."""

from pathlib import Path
from zipfile import BadZipFile

import keras

from oscc_tl.models.classifier import fixed_transforms_in
from oscc_tl.models.network import Network
from oscc_tl.runs.names import FROZEN, HEAD, MODEL
from oscc_tl.runs.record import ModelRecord
from oscc_tl.terminal.errors import UserError


def load_model(path: Path) -> keras.Model:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, OSError, KeyError, BadZipFile) as error:
        raise UserError(f"{path} is missing or damaged. Restore it from a copy.") from error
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


def load_network(folder: Path, record: ModelRecord) -> tuple[Network, list[keras.Layer]]:
    """One model's network, and its fixed transforms."""
    shared = shared_file(folder)
    model = load_model(shared or folder / MODEL)
    head = load_model(folder / HEAD) if shared else model.get_layer("head")
    return Network(model.get_layer("backbone"), head, record), fixed_transforms_in(model)
