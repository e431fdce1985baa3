"""A table of finished text, and its forms for a terminal and for Markdown."""

import re
import string
from dataclasses import dataclass

_MARKDOWN = {sign: f"\\{sign}" for sign in set(string.punctuation) - set("%(),.-;:'/=")}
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

    def __post_init__(self) -> None:
        self.title, self.note = _one_line(self.title), _one_line(self.note)
        self.header, *self.rows = ([*map(_one_line, row)] for row in [self.header, *self.rows])

    def widths(self) -> list[float]:
        """Each column's share of a page's width. Its longest word fits, and long cells wrap."""
        needs = []
        for title, *cells in zip(self.header, *self.rows, strict=True):
            word = max(map(len, " ".join([title, *cells]).split()), default=0)
            needs.append(3 + max(min(word, 20), min(max(map(len, cells), default=0), 90) * 0.6))
        return [need / sum(needs) for need in needs]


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
