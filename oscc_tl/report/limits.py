"""What limits trust in a result, with the gravest first. A report opens with the first two."""

from collections.abc import Iterator
from pathlib import Path

from oscc_tl.data.labels import column_identity
from oscc_tl.leakage.confounders import SHORTCUT_GAIN
from oscc_tl.report.run_view import RunView
from oscc_tl.report.verdict import result_warnings, summary_lines
from oscc_tl.runs.metrics import current_metrics
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.sharing.record import shareable

# The warnings under which a score may be too high, in their order.
_FLATTERING = (
    *("own_cases_trained_on", "copies_of_training", "own_cases_held_out", "leaks_allowed"),
    *("groups_ignored", "no_groups", "local_cases_without_groups", "same_group_names"),
    *("clinical_gives_answer", "labels_revised", "inseparable_confounder", "confounder"),
    *("files_without_group", "local_cases_unlabelled"),
)
_SYNTHETIC = "The images are synthetic, so these scores say nothing about real tissue."
_INTERNAL = (
    "No cohort was kept for an external test (--external). Scores often fall at another hospital."
)


def limits_of(run: RunView) -> list[str]:
    warnings = [
        (each.code, f"External cohort: {each}" if cohort is run.external else str(each))
        for cohort in reversed(run.cohorts)
        for each in cohort.record.notices
    ]
    flattering = [text for wanted in _FLATTERING for code, text in warnings if code == wanted]
    doubts = result_warnings(run.record, run.metrics)
    internal = run.members and not run.record.settings.external
    found = [
        *([_SYNTHETIC] if run.record.data.synthetic else []),
        *flattering,
        *doubts[:1],
        *_sites_in_sight(run),
        *doubts[1:],
        *([_INTERNAL] if internal else []),
        *(text for _, text in warnings),
    ]
    return list(dict.fromkeys(found))


def _sites_in_sight(run: RunView) -> Iterator[str]:
    """Unless the scores that lead are of sites that the model never saw."""
    parted = {*map(column_identity, [run.record.settings.split_by or "", *run.external_by])}
    for column, sites, score in run.sites:
        chance, cure = 1 / sites, f"--split-by {column}" if run.members else "a test elsewhere"
        if column_identity(column) not in parted and score > chance + SHORTCUT_GAIN * (1 - chance):
            yield (
                f"The {run.noun}s' vectors alone reveal their {column}, with a balanced accuracy "
                f"of {score:.0%} against a chance of {chance:.0%}. The model may rely on that, "
                f"which {cure} can show."
            )


def shared_result(run: Path, private: RunRecord) -> tuple[list[str], list[str]]:
    """A run's scores in a few lines, and the doubts about them. They name no one."""
    record, metrics = shareable(private), current_metrics(run)
    flattering = [str(n) for code in _FLATTERING for n in record.notices if n.code == code]
    synthetic = [_SYNTHETIC] if record.data.synthetic else []
    return summary_lines(record, metrics), synthetic + flattering + result_warnings(record, metrics)
