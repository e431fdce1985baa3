"""The sentences on how tiles make one answer, and how a patient's files do."""

from oscc_tl.messages.words import plural
from oscc_tl.runs.metrics import row_noun
from oscc_tl.runs.record import RunRecord
from oscc_tl.stats.aggregation import MANY_ROWS, MOST_ODDS, TOP_SHARE

# From this share of the answers on, one head alone is said to have decided.
_DECIDES = 2 / 3


def which_decided(record: RunRecord) -> str:
    """Nothing, unless a lesion head stood beside the mean."""
    share = record.training.lesion_share
    if share is None or record.settings.aggregate == "top":
        return ""
    case = row_noun(record)
    told = "The worst tiles and the mean both counted"
    if share >= _DECIDES:
        told = f"Each {case}'s worst tiles decided"
    elif 1 - share >= _DECIDES:
        told = f"Each {case}'s mean decided"
    return f"{told}: the lesion head had {share:.0%} of the weight."


def lesion_sentences(record: RunRecord) -> list[str]:
    case, top = row_noun(record), record.settings.aggregate == "top"
    pooled = f"their highest {TOP_SHARE:.0%}" if top else "their log-mean-exp"
    head = (
        f"A multiple-instance head of this software's own (the lesion head) gave each tile a "
        f"linear score against its own {case}'s mean, from the vectors' leading principal "
        f"components, and pooled the scores by {pooled}. It learned from no label of a tile. Its "
        f"weights were fitted by penalised likelihood on whole {plural(case)} or, where that did "
        f"better on inner folds, by linear discriminant analysis of their highest tiles."
    )
    if top:
        return [head, "The probe below served only as a baseline."]
    weighed = (
        "Its output was added to that of the probe below, with weights that were fitted on folds "
        "inside the training split."
    )
    return [head, weighed, which_decided(record)]


def worst_rule(rows: str, row: str) -> str:
    """Follows "was". `rows` are those that are joined, such as "its tiles"."""
    return (
        f"set by the mean odds of disease over {rows}, which follow the worst {row}, against a "
        f"cut-off that rose from 1 for one {row} to at most {MOST_ODDS} for {MANY_ROWS} or more "
        f"(ten times the mean odds of healthy held-out {plural(row)})"
    )


def picture_sentences(record: RunRecord, summed_up: bool) -> list[str]:
    """For a model of single tiles that has `summed_up` larger pictures."""
    if not summed_up:
        return []
    fitted = record.calibration and record.calibration.for_pictures
    aggregate = fitted.aggregate if fitted else record.settings.aggregate
    rule = "the mean over its tiles"
    if aggregate == "top":
        rule = f"the mean over its most suspicious {TOP_SHARE:.0%} of tiles"
    elif aggregate == "worst" and record.task.healthy_logits.any():
        rule = worst_rule("its tiles", "tile")
    elif aggregate == "worst" and record.settings.grades:
        rule = "set by the mean odds of each higher grade over its tiles"
    local = ", with a slope and an intercept that were fitted on local cases" if fitted else ""
    return [f"A larger picture was cut into tiles, and its answer was {rule}{local}."]
