"""One form for a name, however a file system or a spreadsheet has stored it."""

import re
import unicodedata

_UNSEEN = re.compile("[\u00ad\u200b\u200e\u200f\ufeff]")
_WORD = re.compile(r"\d+|[^\W\d_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")


def tidy(name: str) -> str:
    """macOS stores accents apart from their letters, and spaces are easily doubled or unseen."""
    name = name if name.isascii() else unicodedata.normalize("NFC", _UNSEEN.sub("", name))
    return " ".join(name.split())


def identity(name: str) -> str:
    """What two spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold().rstrip(".")
    # A spreadsheet or pandas may write the class 1 as 1.0.
    return re.sub(r"^(\d+)\.0+$", r"\1", plain) if "." in plain else plain


def words_of(name: str) -> str:
    """Its numbers and words, whatever stands between them: a file cannot be named S24/123."""
    plain = name.isascii() and "." not in name
    return "-".join(_WORD.findall(name.lower() if plain else identity(name)))


def heading_words(heading: str) -> list[str]:
    """Those of OSMonths, os_months and "OS (months)" are the same."""
    return _WORD.findall(identity(_HUMP.sub(" ", heading)))


def unpadded(name: str) -> str:
    """`words_of`, without the zeros that Excel drops from 007."""
    return without_padding(words_of(name))


def without_padding(words: str) -> str:
    return _PADDING.sub("", words) if "0" in words else words
