"""The sentences on what `adapt` did to a model."""

from oscc_tl.report.verdict import refitted_words
from oscc_tl.runs.record import RunRecord


def adaptation_sentences(record: RunRecord) -> list[str]:
    if not (made := record.adaptation):
        return []
    credit = (
        [f"It had learned from: {made.credit}"]
        if made.credit not in (None, record.data.credit)
        else []
    )
    parent = f"The record of the parent model has a SHA-256 that begins {made.name}."
    if not made.labelled:
        return [parent, *credit, "The local cases had no labels, so nothing was refitted."]
    return [
        parent,
        *credit,
        "Where the local cases were enough, its calibration, head and decisions were then updated "
        "in turn, the first two under normal priors about its own. An update was kept only if it "
        "lowered the loss in five-fold cross-validation by patient (one-sided t test, p < 0.05), "
        f"which also gave the local scores. Kept: {refitted_words(made) or 'none'}.",
    ]
