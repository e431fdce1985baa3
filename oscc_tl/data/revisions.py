"""A manifest that `view` wrote after a review, in which labels may have followed the model."""

from oscc_tl.data.listing import SET_ASIDE, Listing
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import notice

REVIEW_COLUMN = "review_after_predictions"
KEPT, RELABELLED, UNUSABLE = "kept", "relabelled", "unusable"
REVISED = notice("labels_revised")


def apply_review(listing: Listing, sheet: str | None) -> None:
    if REVIEW_COLUMN not in listing.table:
        return
    if sheet:
        raise UserError(
            f"{sheet} would undo the review. Drop --labels: the manifest has the revised labels, "
            "and the sheet's other columns."
        )
    listing.leave_out(listing.table[REVIEW_COLUMN] == UNUSABLE, SET_ASIDE)
    listing.table = listing.table.reset_index(drop=True)
    listing.warnings.append(REVISED)
