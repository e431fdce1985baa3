"""The tables of a comparison of runs, and the notes under them."""

from collections.abc import Iterator
from typing import Any

from oscc_tl.messages.words import capital, counted, plural
from oscc_tl.report.tables.scores import estimate
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import shown, shown_p
from oscc_tl.runs.comparing.comparison import Comparison

_TESTS = ("mcnemar_chi2", "mcnemar_exact", "mcnemar_exact_holm", "sign_flip", "sign_flip_holm")
_MOST_RUNS_ACROSS = 4


def levels_of(comparison: Comparison) -> dict[str, Comparison]:
    """By the prefix of their files' names, with groups first."""
    return ({"group_": comparison.per_group} if comparison.per_group else {}) | {"": comparison}


def noun_of(level: Comparison) -> str:
    return level.group_name if level.row == "group" else level.row


def _size(level: Comparison, images: int, groups: int | None) -> str:
    if level.row == "group":
        return counted(groups or 0, level.group_name)
    within = f" of {counted(groups, level.group_name)}" if groups else ""
    return counted(images, level.row) + within


def is_external(level: Comparison) -> bool:
    return {run["role"] for run in level.runs} == {"internal", "external"}


def sample_of(level: Comparison) -> str:
    if level.paired:
        return f"the same {_size(level, level.images, level.groups)}"
    sets = "internal and external" if is_external(level) else "different sets of"
    return f"{sets} {plural(noun_of(level))}"


def interval_of(row: dict[str, Any], key: str) -> list[float] | None:
    return None if row[f"{key}_low"] is None else [row[f"{key}_low"], row[f"{key}_high"]]


def _side_by_side(name: str, title: str, rows: list[list[str]]) -> Table:
    """`rows` are a header and then one for each run or pair. A few of those become columns."""
    if len(rows) - 1 <= _MOST_RUNS_ACROSS:
        rows = [[*column] for column in zip(*rows, strict=True)]
    return Table(name, title, rows[0], rows[1:])


def _scores(prefix: str, level: Comparison) -> Table:
    about = [] if level.paired else ["Validation", "Sample"]
    rows = [["Run", *about, *level.titles.values()]]
    for run in level.runs:
        about = (
            []
            if level.paired
            else [capital(run["role"]), _size(level, run["images"], run["groups"])]
        )
        cells = (estimate(run[score], interval_of(run, score), score) for score in level.titles)
        rows.append([run["run"], *about, *cells])
    return _side_by_side(
        f"{prefix}scores", f"Scores on {sample_of(level)}, with 95% intervals", rows
    )


def difference_of(pair: dict[str, Any], score: str) -> str:
    key = f"{score}_difference"
    return estimate(pair[key], interval_of(pair, key), score)


def _has_mcnemar(level: Comparison) -> bool:
    return "mcnemar_exact_p" in level.pairs[0]


def _of_pairs(prefix: str, level: Comparison) -> Iterator[Table]:
    pairs = {f"{pair['run_a']} against {pair['run_b']}": pair for pair in level.pairs}
    by = f"by {noun_of(level)}"
    rows = [["A against B", *level.titles.values()]]
    rows += [[n, *(difference_of(p, s) for s in level.titles)] for n, p in pairs.items()]
    title = f"Differences {by}, A minus B, with paired 95% intervals"
    yield _side_by_side(f"{prefix}differences", title, rows)

    units = plural(level.group_name if level.groups else level.row)
    tests = {"DeLong": "DeLong's", "groups": f"Bootstrap over {units}"}
    key = level.tested
    rows = [
        [n, tests[p[f"{key}_test"]], shown_p(p[f"{key}_p"]), shown_p(p[f"{key}_holm_p"])]
        for n, p in pairs.items()
    ]
    title = f"Test of the difference in {level.titles[key]} {by}"
    yield Table(f"{prefix}{key}_tests", title, ["A against B", "Test", "p", "Holm"], rows)
    if not _has_mcnemar(level):
        return

    header = ["A against B", "Only A right", "Only B right", "McNemar χ²", "χ² p", "Exact p"]
    header += ["Holm", "Sign-flip p", "Holm"]
    rows = []
    for name, pair in pairs.items():
        counts = [str(pair["only_a_right"]), str(pair["only_b_right"])]
        chi2 = shown(pair["mcnemar_chi2"], "chi2")
        rows.append([name, *counts, chi2, *(shown_p(pair[f"{key}_p"]) for key in _TESTS)])
    note = ""
    if q := level.cochran_q:
        note = (
            f"Cochran's Q over all runs is {shown(q['q'], 'chi2')} on {q['degrees_of_freedom']} "
            f"degrees of freedom (p: {shown_p(q['p'])}). It assumes independence."
        )
    title = f"Tests of the difference in accuracy {by}"
    yield Table(f"{prefix}accuracy_tests", title, header, rows, note)


def comparison_tables(comparison: Comparison) -> Iterator[Table]:
    for prefix, level in levels_of(comparison).items():
        yield _scores(prefix, level)
        if level.paired:
            yield from _of_pairs(prefix, level)


def comparison_notes(comparison: Comparison) -> list[str]:
    if not comparison.paired:
        return ["The test sets differ, so there are no paired tests. Compare the intervals."]
    mcnemar = (
        "McNemar's test assumes independent images. Where tiles share a patient or slide, "
        "rely on the sign-flip test and the intervals, which work on whole groups."
    )
    return [
        comparison.difference_method,
        *([mcnemar] if _has_mcnemar(comparison) and comparison.row != "group" else []),
        "Holm is the p to its left, corrected for the number of pairs. The tests compare these "
        "trained models; another seed may change the result.",
    ]
