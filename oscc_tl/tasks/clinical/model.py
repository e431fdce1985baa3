"""The clinical part of a model: from each row's columns and the image's logits to joint logits.

A row's *codes* hold a number for each column: the measurement, or the category's position. NaN is
a blank measurement, or a category that is not listed. `ops` is keras.ops or numpy.
"""

import hashlib
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from oscc_tl.data.column_kinds import names_no_one

# One extreme value must not decide a prediction.
MOST_DEVIATIONS = 4.0
_CREDIBLE_DEVIATIONS = 12
_WITHHELD = "withheld:"


def _withheld(value: str) -> str:
    return _WITHHELD + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:8]


class Measurement(BaseModel):
    column: str
    median: float
    spread: float
    # Whether a blank has a weight of its own. It is read as the median in any case.
    marks_blank: bool
    # A new patient's value must lie between these. Runs of format 3 have none.
    credible: tuple[float, float] | None = None

    @property
    def limits(self) -> tuple[float, float]:
        reach = _CREDIBLE_DEVIATIONS * self.spread
        return self.credible or (self.median - reach, self.median + reach)

    def terms(self, codes: Any, ops: Any) -> list[Any]:
        blank, zeros = ops.not_equal(codes, codes), ops.zeros_like(codes)
        scaled = (ops.where(blank, zeros + self.median, codes) - self.median) / self.spread
        limited = ops.clip(scaled, -MOST_DEVIATIONS, MOST_DEVIATIONS)
        return [limited, *([ops.where(blank, zeros + 1, zeros)] if self.marks_blank else [])]

    def example(self, number: int) -> float:
        return self.median + self.spread * (0, 1, -1)[number % 3]

    @property
    def coding(self) -> str:
        return "the number, or NaN if it is missing"


class Category(BaseModel):
    column: str
    # Each value's share of the training patients, or 0 if too few have it. "" is a blank.
    shares: dict[str, float]

    def code_of(self, value: str) -> float:
        values = list(self.shares)
        return next((values.index(v) for v in (value, _withheld(value)) if v in values), np.nan)

    def anonymous(self) -> Self:
        """Words that may be names give way to digests, by which a new patient's are still known."""
        shares = {
            value if names_no_one(self.column, value) else _withheld(value): share
            for value, share in self.shares.items()
        }
        return self.model_copy(update={"shares": shares})

    def terms(self, codes: Any, ops: Any) -> list[Any]:
        """All are 0, which stands for the average, where the value has no share."""
        zeros, shares = ops.zeros_like(codes), list(self.shares.values())
        own = [ops.where(ops.equal(codes, n), zeros + (s > 0), zeros) for n, s in enumerate(shares)]
        known = sum(own, zeros)
        return [is_it - share * known for is_it, share in zip(own, shares, strict=True)]

    def example(self, number: int) -> float:
        return number % len(self.shares)

    @property
    def coding(self) -> str:
        shown = ("a withheld value" if v.startswith(_WITHHELD) else v for v in self.shares)
        codes = (f"{code} for {value or 'missing'}" for code, value in enumerate(shown))
        return f"{', '.join(codes)}, and NaN for any other"


class Weights(BaseModel):
    kernel: list[list[float]]
    bias: list[float]
    # Of the image's logits.
    slope: float = 0.0

    def logits(self, terms: Any, image: Any, ops: Any = np) -> Any:
        kernel, bias = np.array(self.kernel, "float32"), np.array(self.bias, "float32")
        return ops.matmul(terms, kernel) + bias + self.slope * image


def terms_of(columns: list[Measurement | Category], codes: Any, ops: Any = np) -> Any:
    each = [term for n, column in enumerate(columns) for term in column.terms(codes[:, n], ops)]
    return ops.stack(each, axis=1)


class Clinical(BaseModel):
    columns: list[Measurement | Category]
    both: Weights
    alone: Weights

    def anonymous(self) -> Self:
        columns = [c.anonymous() if isinstance(c, Category) else c for c in self.columns]
        return self.model_copy(update={"columns": columns})

    def examples(self, count: int) -> np.ndarray:
        """Codes of typical patients, and then of one without any."""
        rows = [[column.example(row) for column in self.columns] for row in range(count - 1)]
        return np.array([*rows, [np.nan] * len(self.columns)], "float32")
