"""checkpoint.npz: all that a stopped fit needs in order to go on as if unbroken."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.names import CHECKPOINT

HISTORY_COLUMNS = (
    *("epoch", "loss", "accuracy", "val_loss", "val_accuracy", "learning_rate", "seconds"),
    *("images_per_second", "val_balanced_accuracy"),
)
_ARRAY_LISTS = ("variables", "best_weights", "matrices")


@dataclass
class FitState:
    # A row of history.csv for each finished epoch.
    history: list[dict[str, float]] = field(default_factory=list)
    # The validation scores of the probe that the fit began from, if that may be kept.
    start: dict[str, float] | None = None
    best_epoch: int = 0
    seconds: float = 0.0
    # The network's, dropout's and the optimiser's variables.
    variables: list[np.ndarray] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)
    # The target matrix of each finished epoch, and then the next one's.
    matrices: list[np.ndarray] = field(default_factory=list)


def write_checkpoint(folder: Path, state: FitState) -> None:
    plain = {key: value for key, value in vars(state).items() if key not in _ARRAY_LISTS}
    arrays = {
        f"{key}.{number}": array
        for key in _ARRAY_LISTS
        for number, array in enumerate(getattr(state, key))
    }
    write_arrays(folder / CHECKPOINT, arrays | {"state": np.array(json.dumps(plain))})


def read_checkpoint(folder: Path) -> FitState:
    """The stored state, or that of a fit not yet begun."""
    if not (folder / CHECKPOINT).exists():
        return FitState()
    stored = read_arrays(folder / CHECKPOINT, "Delete it, and --resume starts the fit anew.")
    lists = {
        key: [array for name, array in stored.items() if name.startswith(f"{key}.")]
        for key in _ARRAY_LISTS
    }
    return FitState(**json.loads(str(stored["state"])) | lists)
