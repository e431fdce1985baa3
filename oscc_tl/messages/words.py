"""Nouns in the plural, with their count, and in a list."""

import re
from collections.abc import Sequence


def plural(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    if re.search(r"(ss|x|sh|tch)$", word):
        return f"{word}es"
    # The user may have given the plural already.
    return word if word.endswith("s") else f"{word}s"


def counted(number: int, word: str) -> str:
    return f"{number:,} {word if number == 1 else plural(word)}"


def listed(items: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else items[0]


def capital(text: str) -> str:
    """Unlike str.capitalize, it leaves the other letters of WSI alone."""
    return text[:1].upper() + text[1:]
