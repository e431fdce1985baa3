"""One form for a name, however a file system or a spreadsheet has stored it."""

import re
import unicodedata

_UNSEEN = re.compile("[\u00ad\u200b\u200e\u200f\ufeff]")
_WORD = re.compile(r"\d+|[^\W\d_]+")
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")


def tidy(name: str) -> str:
    """macOS stores accents apart from their letters, and spaces are easily doubled or unseen."""
    name = name if name.isascii() else _UNSEEN.sub("", name)
    return " ".join(unicodedata.normalize("NFC", name).split())


def identity(name: str) -> str:
    """What two spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold().rstrip(".")
    # A spreadsheet or pandas may write the class 1 as 1.0.
    return re.sub(r"^(\d+)\.0+$", r"\1", plain) if "." in plain else plain


def words_of(name: str) -> str:
    """Its numbers and words, whatever stands between them: a file cannot be named S24/123."""
    return "-".join(_WORD.findall(identity(name)))


def unpadded(name: str) -> str:
    """`words_of`, without the zeros that Excel drops from 007."""
    return _PADDING.sub("", words_of(name))
