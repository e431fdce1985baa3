"""Searching the table for whole words and phrases, so that "male" finds no woman."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from oscc_tl.report.cases.columns import Column

# 2.5 and non-smoker are one word each, and the sign of HPV+ is one too.
_WORD = re.compile(r"\d+(?:\.\d+)+|(?:\bnon-)?[^\W_]+|[+-](?![^\W_])")
_TERM = re.compile(r'"([^"]*)"?|([^\s"]+)')


def _plain(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).casefold()


def _words(text: str) -> list[str]:
    return _WORD.findall(_plain(text))


def _holding(column: Column, words: list[str]) -> np.ndarray:
    longest, phrase = max(words, key=len), f" {' '.join(words)} "
    return column.where(
        lambda cell: longest in _plain(cell) and phrase in f" {' '.join(_words(cell))} "
    )


def _with_phrase(columns: Sequence[tuple[str, Column]], words: list[str]) -> np.ndarray:
    """In one cell. Its column's title may lead it, as in "fold 3"."""
    found = []
    for title, column in columns:
        heading = _words(title)
        led = len(words) > len(heading) and words[: len(heading)] == heading
        found.append(_holding(column, words[len(heading) :] if led else words))
    return np.any(found, axis=0)


def searched(columns: Sequence[tuple[str, Column]], text: str) -> np.ndarray | bool:
    """The rows that hold every term, in any of the titled `columns`.

    Terms that stand together in some cell, or in quotation marks, are sought together.
    """
    terms = [words for term in _TERM.findall(text) if (words := _words("".join(term)))]
    found: np.ndarray | bool = True
    while terms:
        for count in range(len(terms), 0, -1):
            rows = _with_phrase(columns, [word for term in terms[:count] for word in term])
            if rows.any():
                break
        found, terms = found & rows, terms[count:]
    return found
