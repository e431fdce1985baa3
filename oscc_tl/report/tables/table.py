"""A table of finished text, and its forms for a terminal and for Markdown."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass

_MARKDOWN = {sign: f"\\{sign}" for sign in set(string.punctuation) - set("%(),.-;:'/=")}
INTERVAL = re.compile(r"\(\S+ to \S+\)")
_UNBROKEN = re.compile(rf"{INTERVAL.pattern}|\S+")
# XML cannot hold these, and TeX would obey some of them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


@dataclass
class Table:
    # The stem of its files.
    name: str
    # Without a full stop.
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    # So many columns at the left hold words. The others hold numbers.
    text_columns: int = 1
    # Where in a run's report a table of results stands.
    section: str = "scores"

    def __post_init__(self) -> None:
        self.title, self.note = _one_line(self.title), _one_line(self.note)
        self.header, *self.rows = ([*map(_one_line, row)] for row in [self.header, *self.rows])

    def letters_across(self) -> int:
        """The width of the table if no cell wraps."""
        return sum(_longest(column) for column in zip(self.header, *self.rows, strict=True))

    def widths(self, line: int) -> list[float]:
        """Each column's share of a line of so many letters.

        A column gets room for its longest word or interval first, then its part of what is left.
        """
        columns = list(zip(self.header, *self.rows, strict=True))
        least = [min(22, _longest(_UNBROKEN.findall(" ".join(column)))) for column in columns]
        wanted = [_longest(column) - n + 1 for column, n in zip(columns, least, strict=True)]
        spare = max(0, line - sum(least))
        letters = [n + spare * more / sum(wanted) for n, more in zip(least, wanted, strict=True)]
        return [n / sum(letters) for n in letters]


def _longest(texts: Iterable[str]) -> int:
    """In letters, with the gap between columns."""
    return 2 + max(map(len, texts), default=0)


def as_plain_text(table: Table) -> str:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if number < table.text_columns else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    return "\n  ".join(filter(None, [table.title, *lines, table.note]))


def markdown_text(text: str) -> str:
    return re.sub(r"\s", " ", text).translate(str.maketrans(_MARKDOWN))


def as_markdown(table: Table) -> str:
    rows = [table.header, *table.rows]
    header, *lines = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
    rule = "|" + "---|" * table.text_columns + "---:|" * (len(table.header) - table.text_columns)
    blocks = [f"## {markdown_text(table.title)}", "\n".join([header, rule, *lines])]
    return "\n\n".join(filter(None, [*blocks, markdown_text(table.note)]))
