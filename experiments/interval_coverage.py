"""How often the 95% intervals hold the true score, in simulated studies with few groups.

Each group has a difficulty of its own, so its tiles' errors go together. The truth is the score
on 40,000 groups. The plain percentile bootstrap is shown beside ours.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from oscc_tl.command_line import run_command
from oscc_tl.console import say
from oscc_tl.stats.bootstrap import RESAMPLES, bootstrap
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.stats.scores import Scorer

SCORES = ("accuracy", "balanced_accuracy", "recall", "precision", "f1", "mcc", "auroc", "ece")


@dataclass
class Study:
    classes: int
    one_label_a_group: bool
    # Standard deviation of the logarithm of a group's size.
    unevenness: float
    # Mean lead of the true class's logit, in standard deviations of a tile's noise.
    skill: float

    def draw(self, groups: int, random: np.random.Generator) -> list[Scorer]:
        """Two models' predictions on the same images; the second model is a little worse."""
        sizes = np.ceil(random.lognormal(np.log(20), self.unevenness, groups)).astype(int)
        units = np.repeat(np.arange(groups), sizes)
        if self.one_label_a_group:
            labels = units % self.classes
        else:
            shares = random.dirichlet(np.ones(self.classes), groups).cumsum(axis=1)
            labels = (random.random((len(units), 1)) > shares[units, :-1]).sum(axis=1)
        difficulty = random.normal(0, 0.9, groups)
        scorers = []
        for skill in (self.skill, self.skill - 0.3):
            lead = (skill - difficulty + random.normal(0, 0.4, groups))[units, None]
            noise = random.normal(size=(len(units), self.classes))
            probabilities = probabilities_of(2.5 * (np.eye(self.classes)[labels] * lead + noise))
            scorers.append(Scorer(labels, probabilities, units, 1 if self.classes == 2 else None))
        return scorers


STUDIES = {
    "2 classes, even groups": Study(2, True, 0.0, 1.7),
    "2 classes, uneven groups": Study(2, True, 0.7, 3.0),
    "4 classes, mixed groups": Study(4, False, 0.7, 2.4),
}


def coverage(study: Study, groups: int, trials: int, truths: list[dict]) -> dict[str, float]:
    random, truth = np.random.default_rng(groups), truths[0]
    held = defaultdict(list)
    for trial in range(trials):
        first, second = (bootstrap(s, RESAMPLES, trial) for s in study.draw(groups, random))
        for name in SCORES:
            low, high = first.interval(name)
            held[name].append(low <= truth[name] <= high)
        for name in ("accuracy", "auroc", "ece"):
            _, low, high = first.difference(second, name)
            held[f"difference in {name}"].append(low <= truth[name] - truths[1][name] <= high)
        low, high = np.quantile(first.resampled["accuracy"], [0.025, 0.975])
        held["accuracy, by percentiles"].append(low <= truth["accuracy"] <= high)
    return {name: float(np.mean(outcomes)) for name, outcomes in held.items()}


def interval_coverage(*, trials: Annotated[int, "simulated studies for each column"] = 500) -> None:
    """Print the coverage of each interval, in %, as a Markdown table."""
    columns = {}
    for name, study in STUDIES.items():
        truths = [scorer.observed() for scorer in study.draw(40_000, np.random.default_rng(0))]
        say(f"{name}: true accuracy {truths[0]['accuracy']:.1%}, ECE {truths[0]['ece']:.1%}")
        for groups in (10, 50):
            columns[f"{name}: {groups}"] = coverage(study, groups, trials, truths)
    say(f"\n| Interval | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for score in next(iter(columns.values())):
        say(f"| {score} | {' | '.join(f'{100 * c[score]:.1f}' for c in columns.values())} |")


if __name__ == "__main__":
    run_command(interval_coverage, None)
