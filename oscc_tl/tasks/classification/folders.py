"""Folders that may not be the classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from oscc_tl.data.listing import NAME, Listing
from oscc_tl.messages.errors import Question, some_of
from oscc_tl.storage.names import heading_words, identity
from oscc_tl.tasks.classification.names import parts_well_from_ill, tells_of_disease


def ask_of_folders(listing: Listing, rules: Sequence[str]) -> None:
    """Where every folder is divided in the same way, either level may hold the classes."""
    depth, inner = int("split" in listing.table), defaultdict(set)
    for folder in {name.rpartition("/")[0] for name in listing.table[NAME]}:
        outer, *below = folder.split("/")[depth:] or [""]
        inner[outer].add(below[0] if below else "")
    ruled = {identity(name) for rule in rules for name in rule.split("=")}
    if _may_hold_classes(inner) and ruled.isdisjoint(map(identity, inner)):
        first = min(inner)
        raise Question(
            f"The classes may be the folders {some_of(sorted(inner), 3)}, or their subfolders, "
            f"such as {some_of(sorted(inner[first]), 2, ' and ')}. For the subfolders, move the "
            "images into one folder for each class, or list them in a manifest. For the outer "
            f'folders, give --relabel "{first}={first}".',
            "relabel",
            {f"{first}={first}": f"The classes are the outer folders, such as {first}"},
        )


def _may_hold_classes(inner: dict[str, set[str]]) -> bool:
    """`inner` has the subfolders of each folder."""
    outer = [*inner]
    if len(outer) < 2 or parts_well_from_ill(outer):
        return False
    if any(parts_well_from_ill([*names]) for names in inner.values()):
        return True
    if _told_apart_by(set(outer)) == {""}:  # Set1 and Set2.
        told = Counter(identity(name) for names in inner.values() for name in names)
    else:
        told = Counter(words for names in inner.values() for words in _told_apart_by(names))
    recurring = [words for words, count in told.items() if words and 2 * count > len(outer)]
    return len(recurring) > 1 and not tells_of_disease([*_told_apart_by(set(outer))])


def _told_apart_by(names: set[str]) -> set[str]:
    """The words that not all of them have. Numbers count patients or magnifications."""
    words = [[w for w in heading_words(name) if w.isalpha() and len(w) > 1] for name in names]
    shared = set(words[0]).intersection(*words)
    return {" ".join(word for word in own if word not in shared) for own in words}
