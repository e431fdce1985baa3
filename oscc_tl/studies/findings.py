"""What a study found: each arm's score, its difference from the reference, and what that shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.comparing.differences import Estimate, difference_of, estimate_of, resampled
from oscc_tl.runs.comparing.pairing import by_file, differing_truth, with_one_grouping
from oscc_tl.runs.metrics import strict
from oscc_tl.studies.design import Arm, Study
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import metrics_of
from oscc_tl.tasks.predictions import Predictions, join_repeats

UNDECIDED = "no difference shown"
_UNKNOWN = Estimate(None, None, None)


@dataclass(frozen=True)
class Finding:
    arm: Arm
    # A column of results.csv.
    score: str
    estimate: Estimate
    seeds: list[float | None]
    # The arm minus its reference. None for the reference itself.
    difference: Estimate | None = None
    p: float | None = None
    verdict: str = "reference"


def statistic_of(score: str) -> str:
    return score.removesuffix("_before_temperature")


def seeds_share_images(seeds: Sequence[Predictions]) -> bool:
    return len({tuple(np.sort(part.column("digest"))) for part in seeds}) == 1


def _as_scored(seeds: Sequence[Predictions], score: str) -> list[Predictions]:
    """Images are matched by their content, since the data may have moved between sittings."""
    parts = []
    for part in seeds:
        digests, groups = part.rows["digest"], part.rows["group"]
        rows = part.rows.assign(path=digests, group=groups.where(groups != "", digests))
        plain = [Calibration()] * len(part.calibrations)
        calibrations = part.calibrations if statistic_of(score) == score else plain
        parts.append(replace(part, rows=rows, calibrations=calibrations))
    return parts


def _samples(seeds: Sequence[Predictions]) -> list[Predictions]:
    """Seeds with test sets of their own become one sample, where a group still counts once."""
    return [*seeds] if seeds_share_images(seeds) else [join_repeats(seeds)]


def _paired(samples: Sequence[Predictions]) -> list[Predictions]:
    parts = by_file(samples)
    if not parts or any(differing_truth(parts[0], part).any() for part in parts):
        raise UserError(
            "These runs were not tested on the same images with the same labels, so they "
            "cannot be paired. Train them with --folds, or with one split.csv as --data."
        )
    return with_one_grouping(parts)


def unpaired_difference(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's square-and-add interval, from the two scores' own."""
    a, a_low, a_high, b, b_low, b_high = np.array([*first, *second], float)
    low = a - b - math.hypot(a - a_low, b_high - b)
    high = a - b + math.hypot(a_high - a, b - b_low)
    return Estimate(*map(strict, (a - b, low, high)))


def _verdict(difference: Estimate, by_seed: np.ndarray, if_higher: str, if_lower: str) -> str:
    if difference.low is None or difference.high is None or difference.low <= 0 <= difference.high:
        return UNDECIDED
    higher = difference.low > 0
    # The interval holds the luck of the sample, but only part of the luck of training.
    if (by_seed < 0 if higher else by_seed > 0).any():
        return f"{UNDECIDED}: seeds disagree"
    return if_higher if higher else if_lower


def findings_of(study: Study, predictions: Mapping[str, Sequence[Predictions]]) -> list[Finding]:
    """`predictions` holds, for each arm's stem, its seeds' in one order."""
    findings: list[Finding] = []
    for score in study.scores:
        name = statistic_of(score)
        words = ("harms", "helps") if name == "ece" else ("helps", "harms")
        seeds = {stem: _as_scored(parts, score) for stem, parts in predictions.items()}
        found: dict[str, Finding] = {}
        for arm in study.arms:
            reference, samples = found.get(study.reference_of(arm).stem), _samples(seeds[arm.stem])
            others = _samples(seeds[reference.arm.stem]) if reference and study.paired else []
            parts = _paired([*samples, *others])
            result = resampled(parts[: len(samples)])
            estimate, p = estimate_of(result, name), None
            own = [
                strict(metrics_of(s.task).overall(s, intervals=False)[name])
                for s in seeds[arm.stem]
            ]
            if reference is None:
                found[arm.stem] = Finding(arm, score, estimate, own)
                continue
            if study.paired:
                difference, p = difference_of(result, resampled(parts[len(samples) :]), name)
            else:
                difference = unpaired_difference(estimate, reference.estimate)
                words = ("inflates the score", "lowers the score")
            by_seed = np.array(own, float) - np.array(reference.seeds, float)
            verdict = _verdict(difference, by_seed, *words)
            found[arm.stem] = Finding(arm, score, estimate, own, difference, p, verdict)
        findings += found.values()
    return findings


def findings_table(study: Study, findings: Sequence[Finding]) -> pd.DataFrame:
    """differences.csv."""
    rows = []
    for finding in findings:
        seeds = pd.Series(finding.seeds, dtype=float)
        names = ("difference", "difference_low", "difference_high")
        rows.append(
            finding.arm.columns
            | {"score": finding.score, **finding.estimate._asdict()}
            | {"seeds": len(seeds), "seeds_low": seeds.min(), "seeds_high": seeds.max()}
            | dict(zip(names, finding.difference or _UNKNOWN, strict=True))
            | {"p": finding.p, "paired": study.paired, "verdict": finding.verdict}
        )
    return pd.DataFrame(rows)
