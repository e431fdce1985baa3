"""A comparison of runs as text: for the terminal, in Markdown and in LaTeX."""

import re
import string
from typing import Any

from oscc_tl.runs.comparison import COMPARED_SCORES, Comparison
from oscc_tl.runs.verdict import SCORE_NAMES, counted, shown, shown_interval, shown_p

# The first row is the header.
Table = list[list[str]]

_TESTS = ("mcnemar_chi2", "mcnemar_exact", "mcnemar_exact_holm", "sign_flip", "sign_flip_holm")
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's \\, a bare [ or * would be read as its option.
    "[": "{[}",
    "*": "{*}",
    "χ": r"$\chi$",
    "²": r"$^2$",
    "\n": " ",
}
_MARKDOWN = {sign: f"\\{sign}" for sign in set(string.punctuation) - set("%(),.-;:'/=")}


def _cell(row: dict[str, Any], key: str, score: str) -> str:
    interval = None if row[f"{key}_low"] is None else [row[f"{key}_low"], row[f"{key}_high"]]
    return f"{shown(row[key], score)} ({shown_interval(interval, score)})"


def _tables(comparison: Comparison) -> dict[str, Table]:
    names = [SCORE_NAMES[score] for score in COMPARED_SCORES]
    scores, differences = [["Run", *names]], [["A against B", *names]]
    tests = [["A against B", "Only A right", "Only B right", "McNemar χ²", "χ² p", "Exact p"]]
    tests[0] += ["Holm", "Sign-flip p", "Holm"]
    for run in comparison.runs:
        scores.append([run["run"], *(_cell(run, score, score) for score in COMPARED_SCORES)])
    for pair in comparison.pairs:
        name = f"{pair['run_a']} against {pair['run_b']}"
        differences.append([name, *(_cell(pair, f"{s}_difference", s) for s in COMPARED_SCORES)])
        counts = [str(pair["only_a_right"]), str(pair["only_b_right"])]
        chi2 = shown(pair["mcnemar_chi2"], "chi2")
        tests.append([name, *counts, chi2, *(shown_p(pair[f"{key}_p"]) for key in _TESTS)])
    sample = counted(comparison.images, "test image")
    if comparison.groups:
        sample += f" in {counted(comparison.groups, 'group')}"
    return {
        f"Scores on {sample}, with 95% intervals": scores,
        "Differences, A minus B, with paired 95% intervals": differences,
        "Tests of the difference in accuracy": tests,
    }


def _notes(comparison: Comparison) -> list[str]:
    notes = []
    if q := comparison.cochran_q:
        notes.append(
            f"Cochran's Q over all runs is {shown(q['q'], 'chi2')} on {q['degrees_of_freedom']} "
            f"degrees of freedom (p: {shown_p(q['p'])}). It assumes independent images."
        )
    return [
        *notes,
        "McNemar's test assumes independent images. Where tiles share a patient or slide, "
        "rely on the sign-flip test and the intervals, which work on whole groups.",
        "Holm is the p to its left, corrected for the number of pairs. The tests compare these "
        "trained models; another seed may change the result.",
    ]


def _aligned(table: Table) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in table]


def as_plain_text(comparison: Comparison) -> str:
    blocks = [
        "\n  ".join([title, *("  ".join(row) for row in _aligned(table))])
        for title, table in _tables(comparison).items()
    ]
    return "\n\n".join([*blocks, "\n".join(_notes(comparison))])


def markdown_text(text: str) -> str:
    return re.sub(r"\s", " ", text).translate(str.maketrans(_MARKDOWN))


def as_markdown(comparison: Comparison) -> str:
    blocks = ["# Comparison of runs", *(f"> {markdown_text(text)}" for text in comparison.warnings)]
    for title, table in _tables(comparison).items():
        header, *rows = (f"| {' | '.join(map(markdown_text, row))} |" for row in table)
        rule = "|---|" + "---:|" * (len(table[0]) - 1)
        blocks += [f"## {title}", "\n".join([header, rule, *rows])]
    return "\n\n".join([*blocks, *map(markdown_text, _notes(comparison))]) + "\n"


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def as_latex(comparison: Comparison) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for title, table in _tables(comparison).items():
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in table)
        lines += [
            r"\begin{table}\centering\scriptsize",
            rf"\caption{{{_latex(title)}.}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join([*lines, *map(_latex, [*comparison.warnings, *_notes(comparison)])]) + "\n"
