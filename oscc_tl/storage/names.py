"""One form for a name, however a file system or a spreadsheet has stored it."""

import re
import unicodedata


def tidy(name: str) -> str:
    """macOS stores accents apart from their letters, and spaces are easily doubled."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def identity(name: str) -> str:
    """What two spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold().rstrip(".")
    # A spreadsheet or pandas may write the class 1 as 1.0.
    return re.sub(r"^(\d+)\.0+$", r"\1", plain)
