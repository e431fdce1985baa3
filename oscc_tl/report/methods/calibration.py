"""The part of the Methods that every task's calibration shares."""

from oscc_tl.report.wording.scores import SPLIT_NAMES
from oscc_tl.runs.record import RunRecord


def calibration_source(record: RunRecord) -> str | None:
    """What the calibration was fitted on.

    None for the mean of a cross-validation's models, which gets no temperature of its own.
    """
    if record.kind == "cross-validation":
        whose, settings = "each fold's", record.settings
        split = "val" if settings.val_fraction else "train"
        split = "calibration" if settings.calibration_fraction else split
    elif record.calibration is None or record.calibration.split not in SPLIT_NAMES:
        return None
    else:
        whose = "the" if record.kind == "single" else "the training run's"
        split = record.calibration.split
    inner = ", as scored by the inner folds that had left them out" if split == "train" else ""
    return f"{whose} {SPLIT_NAMES[split]} {'data' if inner else 'split'}{inner}"
