"""Files that no table gives a patient, but whose names plainly do: P01_1.svs and P01_2.svs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from oscc_tl.data.listing import NAME, Listing
from oscc_tl.data.patients import with_whole_patients
from oscc_tl.data.sheet.places import stem_of
from oscc_tl.messages.notices import notice
from oscc_tl.storage.names import identity
from oscc_tl.storage.owners import owners_of

BY_NAMES = notice("by_start_of_names")
# A letter that ends a number, as in 1187B, is a word of its own. A TCGA patient is one word.
_WORD = re.compile(r"TCGA-\w\w-\w{4}|[^\W_]*\d(?=[^\W\d_]\d?$)|[^\W_]+")
_DATE = re.compile(r".?(19|20)\d\d|(.*\D)?(19|20)\d\d([-_.]?\d\d){2}")
# As slides and blocks are counted. Cases have more digits.
_COUNTER = re.compile(r"\D*\d{0,2}\D*")
_MOST_WORDS, _JUDGED_NAMES = 6, 2000
# Fewer starts than the first are classes or series. Below the second, so are those of many files.
_FEWEST_PATIENTS, _MANY_PATIENTS, _FEW_FILES = 5, 20, 6


def _parted(name: str, words: int) -> tuple[str, str]:
    """Its first words as they are written, and the next."""
    found = list(_WORD.finditer(name))
    if len(found) <= words:
        return name, ""
    return name[: found[words - 1].end()], found[words][0].casefold()


def _is_patient(names: Sequence[tuple[str, str]], answers: pd.Series) -> bool:
    """The start is numbered, and a counter follows it or its files share their answer."""
    tails, told, sizes = defaultdict(set), defaultdict(set), Counter[str]()
    for (start, tail), answer in zip(names, answers, strict=True):
        tails[start].add(tail)
        told[start].add(answer)
        sizes[start] += 1
    shared = [start for start, size in sizes.items() if size > 1]
    numbered = [n for s, n in sizes.items() if any(map(str.isdigit, s)) and not _DATE.fullmatch(s)]
    enough = _FEWEST_PATIENTS if len(names) <= _FEW_FILES * len(sizes) else _MANY_PATIENTS
    if not shared or len(numbered) < enough or sum(numbered) < 0.9 * len(names):
        return False

    def most_share_a_tail(starts: Sequence[str]) -> bool:
        counts = Counter(t for s in starts for t in tails[s] if _COUNTER.fullmatch(t))
        return 2 * max(counts.values(), default=0) > len(starts)

    agreeing = sum(len(told[start]) == 1 for start in shared)
    alike = len(set(answers)) > 1 and agreeing >= max(_FEWEST_PATIENTS, 0.9 * len(shared))
    # A patient may have a normal slide and a tumour. Many files of mixed answers are a hospital's.
    mixed = 2 * agreeing < len(shared) and sum(sizes[start] for start in shared) > 4 * len(shared)
    return alike or (not mixed and most_share_a_tail(shared) and most_share_a_tail([*sizes]))


def group_by_shared_names(listing: Listing) -> bool:
    """Whether it found any. The groups that there are, such as slides, stay whole."""
    table = listing.table
    units = table[~owners_of(table).duplicated()]
    paths = units[NAME].where(units["group"] == "", units["group"]).tolist()
    names = [path.rpartition("/")[2] for path in paths]
    folders = [path.rpartition("/")[0] for path in paths]
    # Where names recur, as in P01/1.jpg, the folders tell the files apart.
    names = names if len(set(names)) == len(names) else paths
    judged = sorted(range(len(names)), key=names.__getitem__)[:_JUDGED_NAMES]
    answers = units[["label", *listing.answer_columns]].iloc[judged].astype(str).sum(axis=1)
    sample = [stem_of(names[row]) for row in judged]

    def candidates() -> Iterator[list[str]]:
        for words in range(1, _MOST_WORDS):
            if _is_patient([_parted(name, words) for name in sample], answers):
                yield [_parted(stem_of(name), words)[0] for name in names]
        if _is_patient([(folders[row], "") for row in judged], answers):
            yield folders

    for found in candidates():
        # Normal/P01 and OSCC/P01 may well be one patient's folders.
        own = [folder.rpartition("/")[2] for folder in found] if found == folders else found
        starts = pd.Series(own, owners_of(units))
        # Files may be named after their class, as 01_TUMOR_7.png is.
        if listing.answer_columns or starts.nunique() > units["label"].nunique():
            _group(listing, starts.groupby(starts.map(identity)).transform("min"))
            return True
    return False


def _group(listing: Listing, starts: pd.Series) -> None:
    """`starts` has the patient of each present group, or file."""
    patients = owners_of(listing.table).map(starts)
    table = with_whole_patients(listing.table, patients)
    listing.table, listing.grouping = listing.table if table is None else table, BY_NAMES
    several = starts[starts.duplicated()].iloc[0]
    theirs = " and ".join(listing.table[NAME][patients == several].iloc[[0, -1]])
    listing.warnings.append(notice("grouped_by_names", names=theirs, patient=several))
