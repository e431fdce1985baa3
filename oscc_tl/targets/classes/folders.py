"""Folders that may not be the classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from oscc_tl.data.listing import NAME, Listing
from oscc_tl.storage.names import heading_words, identity
from oscc_tl.targets.classes.names import tells_of_disease
from oscc_tl.terminal.errors import UserError, some_of


def ask_of_folders(listing: Listing, rules: Sequence[str]) -> None:
    """Where every folder is divided in the same way, either level may hold the classes."""
    depth, inner = int("split" in listing.table), defaultdict(set)
    for folder in {name.rpartition("/")[0] for name in listing.table[NAME]}:
        outer, *below = folder.split("/")[depth:] or [""]
        inner[outer].add(below[0] if below else "")
    told = Counter(words for names in inner.values() for words in _told_apart_by(names))
    everywhere = sorted(words for words, count in told.items() if count == len(inner) and words)
    ruled = {identity(name) for rule in rules for name in rule.split("=")}
    chosen = tells_of_disease([*inner]) or not ruled.isdisjoint(map(identity, inner))
    if len(everywhere) > 1 and not chosen:
        first = min(inner)
        raise UserError(
            f"The classes may be the folders {some_of(sorted(inner), 3)}, or their subfolders, "
            f"such as {some_of(sorted(inner[first]), 2, ' and ')}. For the subfolders, move the "
            "images into one folder for each class, or list them in a manifest. For the outer "
            f'folders, give --relabel "{first}={first}".'
        )


def _told_apart_by(names: set[str]) -> set[str]:
    """The words that not all of them have. Numbers count patients or magnifications."""
    words = [[w for w in heading_words(name) if w.isalpha() and len(w) > 1] for name in names]
    shared = set(words[0]).intersection(*words)
    return {" ".join(word for word in own if word not in shared) for own in words}
