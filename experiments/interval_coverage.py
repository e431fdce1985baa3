"""How often the 95% intervals hold the true score, in simulated studies with few patients.

Each patient has a difficulty of their own, so the errors of their tiles go together. The truth is
the score on 20,000 patients. Published methods are shown beside ours.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import stdtrit

from oscc_tl.stats.bootstrap import RESAMPLES, Bootstrap, bootstrap, imagined_weights
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.stats.scores import OVERALL_SCORES, ScoreArrays, Tally
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say

PATIENTS = (4, 6, 14, 50)
DIFFERENCES = ("accuracy", "balanced_accuracy", "auroc", "ece")


@dataclass
class Study:
    classes: int
    one_label_a_group: bool
    # Standard deviation of the logarithm of a group's size.
    unevenness: float
    # Mean lead of the true class's logit, in standard deviations of a tile's noise.
    skill: float
    tiles: int = 20
    # The share of patients on whom the first model fails outright. The second fails on twice that.
    failures: float = 0.0
    # Whether the second differs in nothing else, as a model does from itself under a mild shift.
    twins: bool = False

    def draw(self, groups: int, random: np.random.Generator) -> list[Tally]:
        """Two models' predictions on the same images; the second model is a little worse."""
        sizes = np.ceil(self.tiles * random.lognormal(0, self.unevenness, groups)).astype(int)
        units = np.repeat(np.arange(groups), sizes)
        if self.one_label_a_group:
            labels = units % self.classes
        else:
            shares = random.dirichlet(np.ones(self.classes), groups).cumsum(axis=1)
            labels = (random.random((len(units), 1)) > shares[units, :-1]).sum(axis=1)
        difficulty, luck = random.normal(0, 0.9, groups), random.random(groups)
        tallies: list[Tally] = []
        second = self.skill - 0.3 * (not self.twins), 2 * self.failures
        for skill, failures in ((self.skill, self.failures), second):
            if not (tallies and self.twins):
                quirks = random.normal(0, 0.4, groups)
                noise = random.normal(size=(len(units), self.classes))
            lead = np.where(luck < failures, -2, skill - difficulty + quirks)
            logits = 2.5 * (np.eye(self.classes)[labels] * lead[units, None] + noise)
            positive = 1 if self.classes == 2 else None
            tallies.append(Tally(labels, probabilities_of(logits), units, positive))
        return tallies


STUDIES = {
    "Even": Study(2, True, 0.0, 1.7),
    "Uneven": Study(2, True, 0.7, 3.0),
    "Near-perfect": Study(2, True, 0.7, 4.5),
    "Rare failures": Study(2, True, 0.0, 6.0, failures=0.04),
    "One verdict each": Study(2, True, 0.0, 2.5, tiles=1),
    "Four mixed classes": Study(4, False, 0.7, 2.4),
    "Near twins": Study(2, True, 0.0, 0.8, failures=0.04, twins=True),
}


def published_differences(a: Bootstrap, b: Bootstrap, name: str) -> dict[str, np.ndarray]:
    """Paired intervals for a's score minus b's, from the same draws."""
    draws, gap = a.resampled[name] - b.resampled[name], a.observed[name] - b.observed[name]
    units = max(float(min(a.units[name], b.units[name])), 2)
    reach = stdtrit(units - 1, 0.975) * draws.std() * np.sqrt((units + 1) / (units - 1))
    # Gaffke (2005): one more patient, on whom one model is wholly wrong and the other right.
    real = np.exp(-imagined_weights(len(draws), 0)[0] / units)
    worst, best = real * (draws + 1) - 1, 1 - real * (1 - draws)
    # Zou and Donner (2008): from each score's own interval, and their correlation.
    x, y = (np.abs(each.interval(name) - each.observed[name]) for each in (a, b))
    with np.errstate(all="ignore"):
        alike = np.nan_to_num(np.corrcoef(a.resampled[name], b.resampled[name])[0, 1])
    sides = np.sqrt(np.maximum(x**2 + y[::-1] ** 2 - 2 * alike * x * y[::-1], 0))
    return {
        "percentiles": np.quantile(draws, [0.025, 0.975]),
        "t": gap + np.array([-reach, reach]),
        "Gaffke": np.array([np.quantile(worst, 0.025), np.quantile(best, 0.975)]),
        "MOVER": gap + sides * [-1, 1],
    }


def coverage(study: Study, groups: int, trials: int, truths: list[ScoreArrays]) -> dict[str, float]:
    """The share of the intervals that hold the truth. A trial that gives none does not count."""
    random, (truth, other) = np.random.default_rng(groups), truths
    found = defaultdict(list)
    for trial in range(trials):
        first, second = (bootstrap(tally, RESAMPLES, trial) for tally in study.draw(groups, random))
        for name in OVERALL_SCORES:
            found[name].append(first.interval(name) - truth[name])
        for name in DIFFERENCES:
            interval, gap = np.array(first.difference(second, name)[1:]), truth[name] - other[name]
            found[f"difference in {name}"].append(interval - gap)
            for method, interval in published_differences(first, second, name).items():
                found[f"difference in {name}, by {method}"].append(interval - gap)
        interval = np.quantile(first.resampled["accuracy"], [0.025, 0.975])
        found["accuracy, by percentiles"].append(interval - truth["accuracy"])
    shares = {}
    for name, intervals in found.items():
        low, high = np.transpose(intervals)
        shares[name] = float(np.sum((low <= 0) & (high >= 0)) / np.isfinite(low).sum())
    for name in (name for name in found if name.startswith(("accuracy", "difference in acc"))):
        shares[f"width of {name}"] = float(np.nanmean(np.diff(found[name])))
    return shares


def interval_coverage(*, trials: Annotated[int, "simulated studies for each figure"] = 300) -> None:
    """Print the coverage of each interval, in %, as a Markdown table."""
    columns = {}
    for name, study in STUDIES.items():
        truths = [tally.observed() for tally in study.draw(20_000, np.random.default_rng(0))]
        say(f"{name}: true accuracy {truths[0]['accuracy']:.1%}, ECE {truths[0]['ece']:.1%}")
        columns[name] = [coverage(study, groups, trials, truths) for groups in PATIENTS]
    say(f"\n| At {' / '.join(map(str, PATIENTS))} patients | {' | '.join(columns)} |")
    say(f"|---|{'---|' * len(columns)}")
    for score in next(iter(columns.values()))[0]:
        cells = (" / ".join(f"{100 * c[score]:.1f}" for c in sizes) for sizes in columns.values())
        say(f"| {score} | {' | '.join(cells)} |")


if __name__ == "__main__":
    run_command(interval_coverage, None)
