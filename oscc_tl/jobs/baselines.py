"""What simpler rules say of the cases that a model scored."""

from collections.abc import Sequence

import numpy as np

from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.task import Task
from oscc_tl.training.linear_probe import logits_of

# What each of a run's models kept of its training data.
Seen = Sequence[dict[str, np.ndarray]]


def joined(seen: Seen, name: str) -> np.ndarray:
    return np.concatenate([arrays[name] for arrays in seen])


def baselines_of(
    tasks: Sequence[Task], seen: Seen, means: np.ndarray | None, colour: np.ndarray | None
) -> dict[str, np.ndarray]:
    """`colour`, and each model's probe on its `means` of the bags where the run went beyond it."""
    labels = joined(seen, "labels")
    has_probe, found = "kernel" in seen[0], {}
    has_colour = colour is not None and "colour" in seen[0]
    if not has_probe or (has_colour and tasks[0].settings.wants_lesion_head):
        assert colour is not None
        found = baseline_predictions(joined(seen, "colour"), labels, colour)
    if has_probe:
        assert means is not None
        each = [
            task.answers(logits_of(arrays, own), Calibration(more=task.state))
            for task, arrays, own in zip(tasks, seen, means, strict=True)
        ]
        majority = np.full(len(means[0]), np.bincount(labels).argmax())
        found |= {"majority": majority, "probe": np.mean(each, axis=0)}
    return {name: rule for name, rule in found.items() if name in tasks[0].baseline_names}
