"""Reading clinical columns: what each is, its codes, and what is wrong with it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from oscc_tl.data.column_kinds import holds_date, names_codes, names_people
from oscc_tl.data.labels import column_identity, column_named, natural_order
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.settings import Settings
from oscc_tl.storage.names import identity
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.cells import (
    at_their_bounds,
    examples,
    numbers_among,
    read_numbers,
    refuse_other_unit,
    stated,
    without_unit,
)
from oscc_tl.tasks.clinical.model import Category, Clinical, Measurement

Column = Measurement | Category
# A category, or a blank, gets a weight of its own if this many training patients have it.
FEWEST_WITH_A_VALUE = 5
# Stages 1, 2, 3 and 4a are categories. Among more numbers than this, text is a mistake.
_MOST_NUMBERED = 10
# The share of an answer's variance that a column alone may explain in unseen patients.
_TELLING = 0.75


def refuse_the_answer(settings: Settings, answer: list[str]) -> None:
    taken = {*map(column_identity, [*answer, settings.label_column or "label", "label"])}
    for name in settings.clinical:
        if column_identity(name) in taken:
            raise UserError(f"--clinical names {name}, the answer or a repeat. Leave it out.")
        taken.add(column_identity(name))


def _cells(rows: pd.DataFrame, name: str) -> pd.Series:
    return stated(rows[column_named(rows, name, "--clinical")].fillna("").astype(str))


def _one_each(rows: pd.DataFrame, name: str) -> pd.Series:
    """A cell for each patient, or each of their values."""
    cells = _cells(rows, name).map(identity)
    return cells[~pd.concat([owners_of(rows), cells], axis=1).duplicated()]


def _measured(cells: pd.Series) -> pd.Series:
    return without_unit(at_their_bounds(without_unit(cells)[0]))[0]


def _credible(numbers: pd.Series) -> tuple[float, float]:
    """The range, with its width again on each side. It is rounded, and so no patient's value."""
    width = np.ptp(numbers) or abs(numbers.iloc[0]) or 1.0
    step = 10 ** np.floor(np.log10(width))
    ends = np.floor((numbers.min() - width) / step), np.ceil((numbers.max() + width) / step)
    return float(ends[0] * step), float(ends[1] * step)


def _fitted(name: str, everyone: pd.DataFrame, training: pd.DataFrame) -> Column:
    cells, own = _one_each(everyone, name), _one_each(training, name)
    numbers, values = numbers_among(without_unit(cells)[0]), set(cells) - {""}
    if not values:
        raise UserError(f"--clinical names the column {name}, which is empty. Fill it in.")
    numeric = numbers[cells != ""].notna().all() or numbers.nunique() > _MOST_NUMBERED
    padded = cells.str.fullmatch(r"0\d+").any()
    if numeric and not (padded or names_codes(name)):
        known, everyones = (numbers_among(_measured(each)).dropna() for each in (own, cells))
        return Measurement(
            column=name,
            median=known.median() if len(known) else 0.0,
            spread=(known.std() if len(known) > 1 else 0.0) or 1.0,
            marks_blank=len(own) - len(known) >= FEWEST_WITH_A_VALUE,
            credible=_credible(everyones),
        )
    sizes = cells.value_counts()
    # All folds list the same values, so that their models read the same codes.
    listed = natural_order(sizes.index[sizes >= FEWEST_WITH_A_VALUE])
    if names_people(name) or any(map(holds_date, listed)) or not set(listed) - {""}:
        raise UserError(
            f"--clinical names the column {name}, which holds names, dates or values that fewer "
            f"than {FEWEST_WITH_A_VALUE} patients share ({some_of(natural_order(values), 3)}). "
            "Give measurements and categories only."
        )
    counts = own.value_counts().reindex(listed, fill_value=0)
    counts *= counts >= FEWEST_WITH_A_VALUE
    return Category(column=name, shares=(counts / max(counts.sum(), 1)).to_dict())


def fit_columns(names: Sequence[str], table: pd.DataFrame) -> list[Column]:
    """The whole table says what a column is. Its training rows give all that is fitted."""
    training = table[table["split"] == "train"]
    return [_fitted(name, table, training) for name in names]


def codes_of(columns: Sequence[Column], rows: pd.DataFrame) -> np.ndarray:
    def codes(column: Column) -> pd.Series:
        cells = _cells(rows, column.column)
        if isinstance(column, Measurement):
            return read_numbers(_measured(cells), column.column, owners_of(rows))
        return cells.map({cell: column.code_of(identity(cell)) for cell in cells.unique()})

    return np.column_stack([codes(column).to_numpy(float) for column in columns])


def values_of(column: Column, rows: pd.DataFrame) -> pd.Series:
    """A measurement's numbers, or a category's cells with one spelling each. A blank is NaN."""
    if isinstance(column, Measurement):
        return pd.Series(codes_of([column], rows)[:, 0], rows.index)
    cells = _cells(rows, column.column)
    return cells.groupby(cells.map(identity)).transform("min").where(cells != "")


def _gaps(columns: Sequence[Column], rows: pd.DataFrame) -> Iterator[Notice]:
    """Warnings about rows whose answer rests on an average instead of their own value."""
    owners = owners_of(rows)
    for column, codes in zip(columns, codes_of(columns, rows).T, strict=True):
        cells = _cells(rows, column.column)
        if blank := owners[cells == ""].unique().tolist():
            yield (
                notice(
                    "clinical_blanks", column=column.column, count=len(blank), names=some_of(blank)
                )
            )
        if (rare := np.isnan(codes) & (cells != "")).any():
            yield (
                notice(
                    "clinical_rare_values",
                    column=column.column,
                    examples=examples(cells[rare], owners),
                )
            )


def _outcome_leaks(
    columns: Sequence[Column], rows: pd.DataFrame, truth: np.ndarray
) -> Iterator[Notice]:
    """Warnings about a column that foretells a part of the truth, if only by being blank."""
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.tree import DecisionTreeRegressor

    first = np.flatnonzero(~pd.concat([owners_of(rows), rows["label"]], axis=1).duplicated())
    truth = truth[first].reshape(len(first), -1)
    parts = [pd.Series(part).rank().to_numpy() for part in truth.T if np.ptp(part)]
    if len(first) < 2 * FEWEST_WITH_A_VALUE:
        return
    tree, folds = DecisionTreeRegressor(min_samples_leaf=2), KFold(5, shuffle=True, random_state=0)
    for column, codes in zip(columns, codes_of(columns, rows)[first].T, strict=True):
        told = (cross_val_predict(tree, codes[:, None], part, cv=folds) - part for part in parts)
        if any(np.mean(e**2) < (1 - _TELLING) * p.var() for e, p in zip(told, parts, strict=True)):
            yield (notice("clinical_gives_answer", column=column.column))


def clinical_warnings(names: Sequence[str], table: pd.DataFrame, truth: np.ndarray) -> list[Notice]:
    """For the plan. It also refuses the columns that cannot be read."""
    if not names:
        return []
    columns = [_fitted(name, table, table) for name in names]
    return [*_gaps(columns, table), *_outcome_leaks(columns, table, truth)]


def new_case_warnings(model: Clinical | None, rows: pd.DataFrame) -> list[Notice]:
    """Before any work. It also refuses a column that is missing or cannot be read."""
    if model is None:
        return []
    names, given = [c.column for c in model.columns], set(map(column_identity, rows))
    if missing := [name for name in names if column_identity(name) not in given]:
        raise UserError(
            f"The run needs the clinical columns {', '.join(names)}, and these cases have no "
            f"{', '.join(missing)}. Give them in the manifest, or in a sheet as --labels."
        )
    columns, warnings = model.columns, []
    for column, codes in zip(columns, codes_of(columns, rows).T, strict=True):
        if isinstance(column, Measurement):
            warnings += _far_from_training(column, pd.Series(codes, rows.index), rows)
    return [*warnings, *_gaps(columns, rows)]


def _far_from_training(column: Measurement, numbers: pd.Series, rows: pd.DataFrame) -> list[Notice]:
    """A warning of a few such values. Where they are a quarter or more, it is another unit."""
    (low, high), owners = column.limits, owners_of(rows)
    far = (numbers < low) | (numbers > high)
    found = examples(_cells(rows, column.column)[far], owners)
    if far.any() and 4 * far.sum() >= numbers.count():
        raise UserError(
            f"The column {column.column} lies far outside the run's range, whose median is "
            f"{column.median:g}: {found}. Give it in the unit that the run was trained with. For "
            f"a true value beyond {low:g} or {high:g}, write that limit."
        )
    refuse_other_unit(numbers[~owners.duplicated()], column.median, column.column)
    about = {"column": column.column, "median": column.median, "examples": found}
    return [notice("clinical_outliers", **about)] if far.any() else []
