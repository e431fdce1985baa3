"""What simpler rules say of the cases that a model scored."""

from collections.abc import Sequence

import numpy as np

from oscc_tl.features.probe import logits_of
from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.stats.calibration import probabilities_of

# What each of a run's models kept of its training data.
Seen = Sequence[dict[str, np.ndarray]]


def joined(seen: Seen, name: str) -> np.ndarray:
    return np.concatenate([arrays[name] for arrays in seen])


def baselines_of(
    seen: Seen, means: np.ndarray | None, colour: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The probe on each bag's `means` where the run pooled them itself, and else `colour`."""
    labels = joined(seen, "labels")
    if "kernel" not in seen[0]:
        assert colour is not None
        return baseline_predictions(joined(seen, "colour"), labels, colour)
    assert means is not None
    each = [probabilities_of(logits_of(probe, means)) for probe in seen]
    majority = np.full(len(means), np.bincount(labels).argmax())
    return {"majority": majority, "probe": np.mean(each, axis=0)}
