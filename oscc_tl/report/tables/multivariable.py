"""The multivariable table: the image's and each clinical column's effect, given the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from oscc_tl.data.labels import natural_order
from oscc_tl.messages.words import capital, counted, plural
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import shown_p
from oscc_tl.runs.groups import group_predictions
from oscc_tl.stats.outcomes.multivariable import Estimates
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.clinical.columns import FEWEST_WITH_A_VALUE
from oscc_tl.tasks.predictions import Predictions

_MISSING, _RARE = "missing", "rarer values"


class Adjusted(NamedTuple):
    """One regression of the outcome on the image's score and the clinical columns."""

    # Of its effects, such as "Hazard ratio".
    title: str
    fit: Callable[[np.ndarray, np.ndarray], Estimates]
    truth: np.ndarray
    score: np.ndarray
    # Whether the coefficients are logarithms of the effects.
    ratios: bool = True


class _Term(NamedTuple):
    title: str
    patients: int
    # None for the value that a category's others are set against.
    values: np.ndarray | None


def _of_measurement(name: str, numbers: pd.Series) -> Iterator[_Term]:
    spread, blank = numbers.std(), numbers.isna()
    # A step that is tiny beside the spread would show an effect of 1.00.
    step = 10 ** np.floor(np.log10(spread)) if spread >= 30 or 0 < spread < 0.3 else 1
    filled = numbers.fillna(numbers.median() if numbers.count() else 0)
    yield _Term(f"{name}, per {step:g}", numbers.count(), filled.to_numpy() / step)
    if blank.sum() >= FEWEST_WITH_A_VALUE:
        yield _Term(f"{name}: {_MISSING}", blank.sum(), blank.to_numpy(float))


def _of_category(name: str, cells: pd.Series) -> Iterator[_Term]:
    sizes = cells.value_counts()
    common = natural_order(sizes.index[sizes >= FEWEST_WITH_A_VALUE])
    members = {value: cells == value for value in common}
    members |= {_RARE: cells.notna() & ~cells.isin(common), _MISSING: cells.isna()}
    present = [(value, own) for value, own in members.items() if own.any()]
    for place, (value, own) in enumerate(present):
        yield _Term(f"{name}: {value}", own.sum(), own.to_numpy(float) if place else None)


def image_alone(run: RunView) -> Predictions | None:
    """With a row for each patient, since the regressions take their rows to be independent."""
    if not run.part.alone:
        return None
    image = run.part.by_part("image")
    return group_predictions(image) if run.grouped else image


def _cells(model: Adjusted, columns: list[np.ndarray]) -> Iterator[list[str]]:
    score = (model.score - model.score.mean()) / (model.score.std() or 1)
    found = model.fit(np.column_stack([score, *columns]).astype(float), model.truth)
    for *ends, p in zip(*found, strict=True):
        if not np.isfinite(ends).all():
            yield ["not estimable", ""]
            continue
        value, low, high = (
            f"{end:z,.0f}" if abs(end) >= 99.95 else f"{end:z#.3g}"
            for end in (np.exp(ends) if model.ratios else ends)
        )
        yield [f"{value} ({low} to {high})", shown_p(p)]


def multivariable_table(run: RunView, image: Predictions, models: Sequence[Adjusted]) -> Table:
    """The `models` are of the rows of `image_alone`."""
    patients = run.covariates.groupby(owners_of(run.part.rows)).first().loc[image.rows["path"]]
    terms = [_Term("Image score, per SD", len(patients), np.zeros(0))]
    for name, values in patients.items():
        numeric = pd.api.types.is_float_dtype(values)
        terms += (_of_measurement if numeric else _of_category)(str(name), values)
    header = ["Term", capital(plural(run.unit))]
    rows = [[term.title, f"{term.patients:,}"] for term in terms]
    for model in models:
        header += [model.title, "p"]
        cells = _cells(model, [term.values for term in terms[1:] if term.values is not None])
        for row, term in zip(rows, terms, strict=True):
            own = ["reference", ""] if term.values is None else next(cells)
            row += own if term.patients >= FEWEST_WITH_A_VALUE else ["too few", ""]
    note = (
        "Each effect is adjusted for all the others, and has its 95% interval. The image score is "
        f"from a model that saw neither the {run.unit} nor any clinical column. A missing number "
        f"takes the median, and values that under {FEWEST_WITH_A_VALUE} share are joined."
    )
    if run.record.kind == "cross-validation":
        note += " The folds' models share training data, so the image's interval is approximate."
    level = next((each for each in run.levels if each.of_groups), None)
    sample = level.sample if level else counted(len(patients), run.unit)
    name, title = f"{run.prefix}multivariable", f"Multivariable analysis of {sample}"
    return Table(name, title, header, rows, note, section="multivariable")
