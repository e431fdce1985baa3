"""Stops a run whose exclusions have taken nearly all of one outcome."""

from collections import Counter

from oscc_tl.data.listing import CHOSEN, NO_IMAGES, NO_ROW, NO_VALUE, Listing
from oscc_tl.data.no_value import means_no_value
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.storage.owners import owners_of

FEWEST_LOST = 5
_NEARLY_ALL = 0.8


def refuse_lost_outcome(listing: Listing) -> None:
    """What the user chose to leave out does not count, nor a loss that all outcomes share."""
    # A sheet may list many more patients than were scanned. Files without rows show a bad join.
    unmatched = any(row.reason == NO_ROW for row in listing.left_out)
    ignored = {*CHOSEN, *([] if unmatched else [NO_IMAGES])}
    rows = [row for row in listing.left_out if row.label and row.reason not in ignored]
    # A word for no value is no outcome, and nor is the time or number of a row without files.
    rows = [row for row in rows if row.reason != NO_VALUE and not means_no_value(row.label)]
    if listing.answer_columns:
        rows = [row for row in rows if row.label in (listing.classes or ())]
    if len(rows) < FEWEST_LOST:
        return
    kept = set(zip(listing.table["label"], owners_of(listing.table), strict=True))
    gone = {(row.label, row.group or row.path) for row in rows} - kept
    lost, left = (Counter(label for label, _ in patients) for patients in (gone, kept))
    for label, count in lost.most_common():
        share = count / (count + left[label])
        others = lost.total() - count
        usual = others / max(others + left.total() - left[label], 1)
        if count >= FEWEST_LOST and share >= _NEARLY_ALL and usual < share / 2:
            reasons = Counter(row.reason for row in rows if row.label == label)
            cure = "" if listing.answer_columns else f', or drop them with --relabel "{label}="'
            raise UserError(
                f"Of the {count + left[label]:,} cases that are '{label}', {count:,} would be left "
                f"out ({some_of([*reasons], 3, '; ')}), which would distort every score. Mend "
                f"that{cure}."
            )
