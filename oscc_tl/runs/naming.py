"""How a run's files name their patient, so that new files can be grouped in the same way."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

import pandas as pd
from pydantic import BaseModel

from oscc_tl.data.groups import GROUP_PATTERN, found_by_pattern
from oscc_tl.storage.names import unpadded

# A word that so many patients' files share names none of them.
_FEWEST_SHARING = 5
_DEPTHS, _JUDGED_FILES = range(1, 5), 2000
_WORD, _GAP = r"[^\W_]+", r"(?:[^\w/]|_)+"
# In a pattern: an escape, a set, a count or a flag, and else a run of plain letters and digits.
_PATTERN_PART = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|\{[\d,]*\}|\(\?(?:P?<\w+>|[a-z]+)|([^\W_]+)")
_NOTHING = r"\x00"
_WITHHELD = re.compile(r"\0(\d+):(\w+)\0")


def _digest(word: str) -> str:
    return hashlib.sha256(word.casefold().encode(errors="replace")).hexdigest()[:8]


class NamingRule(BaseModel):
    # It finds the patient in a path, as --group-pattern does.
    pattern: str
    # Where it was learnt from the files and not given: the place in which it looks.
    place: str | None = None

    def anonymous(self, cohort: pd.DataFrame) -> Self:
        """With digests for its words, and without those that may name one of the patients."""
        paths = _paths_of(cohort).str.casefold()
        enough = min(_FEWEST_SHARING, cohort["group"].nunique())

        def withheld(part: re.Match[str]) -> str:
            if not (word := part[1]):
                return part[0]
            holders = cohort["group"][paths.str.contains(word.casefold(), regex=False)].nunique()
            return _NOTHING if 0 < holders < enough else f"\0{len(word)}:{_digest(word)}\0"

        return self.model_copy(update={"pattern": _PATTERN_PART.sub(withheld, self.pattern)})

    def pattern_for(self, paths: Sequence[str]) -> str:
        """A withheld word comes back from the new paths, if they have it."""
        runs = {run for path in paths for run in re.findall(_WORD, path)}

        def restored(word: re.Match[str]) -> str:
            size = int(word[1])
            parts = {run[n : n + size] for run in runs for n in range(len(run) - size + 1)}
            return min((part for part in parts if _digest(part) == word[2]), default=_NOTHING)

        return _WITHHELD.sub(restored, self.pattern)


def _paths_of(cohort: pd.DataFrame) -> pd.Series:
    """A tile or a bag is named after the picture that it was made from."""
    return cohort.get("source", cohort["path"]).str.replace("\\", "/")


def given_rule(pattern: str | None, cohort: pd.DataFrame | None) -> NamingRule | None:
    """The run's own pattern, or that of the command which wrote its manifest."""
    if not pattern and cohort is not None and GROUP_PATTERN in cohort:
        pattern = cohort[GROUP_PATTERN].mode()[0]
    return NamingRule(pattern=pattern) if pattern else None


def _places() -> Iterator[tuple[str, str, str, str]]:
    """Each one's phrase, and the patterns of what precedes the patient, is them, and follows."""
    for skipped in range(len(_DEPTHS)):
        phrase = "a part of the files' names" if skipped else "the start of the files' names"
        for words in _DEPTHS:
            own = f"(?:{_WORD}{_GAP}){{{words - 1}}}{_WORD}"
            yield phrase, f"(?:{_WORD}{_GAP}){{{skipped}}}", own, f"{_GAP}[^/]*$"
        for up in () if skipped else _DEPTHS:
            yield "the folders' names", "", "[^/]+", f"(?:/[^/]+){{{up}}}$"
    # A letter may count the slides, as in 1187B.
    yield "the start of the files' names", "", r"[^/.]*\d", r"(?:[^\W\d_]\d?)?\.[^/]*$"


def learnt_rule(cohort: pd.DataFrame) -> NamingRule | None:
    """The place in which nine in ten of the cohort's paths have their patient."""
    rows = cohort[cohort["group"] != ""]
    rows = rows.iloc[:: len(rows) // _JUDGED_FILES + 1]
    paths, groups = _paths_of(rows).tolist(), rows["group"].map(unpadded).tolist()
    for phrase, before, own, after in _places() if paths else ():
        names = found_by_pattern(paths, f"(?:^|/){before}({own}){after}")
        right = {n for n, group in zip(names, groups, strict=True) if unpadded(n) == group}
        if sum(name in right for name in names) > 0.9 * len(names):
            # IMG_1.jpg and IMG_2.jpg are not patient IMG's, so a name must look like the cohort's.
            alike = "|".join(_shapes(right))
            return NamingRule(pattern=f"(?i)(?:^|/){before}({alike}){after}", place=phrase)
    return None


def _shapes(names: set[str]) -> list[str]:
    """Any number may stand for a number, and any word for a rare word beside one."""
    parted = [re.findall(r"\d+|[^\W\d_]+|.", name.casefold()) for name in names]
    holders = Counter(part for parts in parted for part in set(parts))

    def shape(parts: list[str]) -> str:
        numbered = any(map(str.isdigit, parts))
        rare = {p for p in parts if p.isalpha() and holders[p] < min(_FEWEST_SHARING, len(names))}
        general = dict.fromkeys(rare if numbered else (), r"[^\W\d_]+")
        return "".join(r"\d+" if p.isdigit() else general.get(p, re.escape(p)) for p in parts)

    return sorted(set(map(shape, parted)), key=lambda shape: (-len(shape), shape))
