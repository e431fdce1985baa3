"""Tables as LaTeX that pdfLaTeX, XeLaTeX and LuaLaTeX compile, whatever their cells hold."""

import re
import unicodedata
from collections.abc import Sequence

from oscc_tl.report.tables.table import INTERVAL, Table

_GREEK = "αβγδεζηθικμνξπρστυφχψω"
_SIGNS = (
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"$\\{unicodedata.name(sign).split()[-1].lower()}$" for sign in _GREEK}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a row's end, a bare [ or * would be read as its option.
        "[": "{[}",
        "*": "{*}",
        "λ": r"$\lambda$",
        "µ": r"$\mu$",
        "²": "$^2$",
        "×": r"$\times$",
        "−": "$-$",
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "°": r"$^\circ$",
        "\n": " ",
    }
)
# What pdfLaTeX sets with no package: ASCII, most European letters, dashes and quotation marks.
_BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ýÿĆćČčĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŮůŰűŹ-ž–—‘’“”]+")
# A longer table would not fit on a page, so it may break.
_MOST_ROWS_IN_A_FLOAT = 22
# Letters of small type across an article's page, with its own margins and with narrow ones.
_NARROW_LINE, _WIDE_LINE = 80, 120


def latex_text(text: str) -> str:
    def as_code_points(match: re.Match[str]) -> str:
        codes = " ".join(f"U+{ord(sign):04X}" for sign in match[0])
        return rf"\ifdefined\Umathcode {match[0]}\else {codes}\fi{{}}"

    escaped = unicodedata.normalize("NFC", text).translate(str.maketrans(_SIGNS))
    escaped = INTERVAL.sub(lambda match: match[0].replace(" ", "~"), escaped)
    # Two hyphens would become a dash.
    return _BEYOND_PDFLATEX.sub(as_code_points, escaped.replace("--", "-{}-"))


def _grid(table: Table) -> tuple[str, list[str]]:
    """The columns' definition and the rows. Cells wrap only if the page is too narrow for them."""
    rows, count = [table.header, *table.rows], len(table.header)
    worded = [number < table.text_columns for number in range(count)]
    columns, starts = "".join("l" if words else "r" for words in worded), [""] * count
    # Natural columns of a table that breaks across pages would need a second pass to line up.
    if table.letters_across() > _NARROW_LINE or len(table.rows) > _MOST_ROWS_IN_A_FLOAT:
        widths = (
            rf"p{{\dimexpr {share:.4f}\linewidth-2\tabcolsep}}"
            for share in table.widths(_WIDE_LINE)
        )
        columns = "\n  ".join(widths)
        starts = [r"\raggedright " if words else r"\raggedleft " for words in worded]
    lines = [
        " & ".join(start + latex_text(cell) for start, cell in zip(starts, row, strict=True))
        + r" \tabularnewline"
        for row in rows
    ]
    return f"{{{columns}}}", lines


def as_latex(table: Table) -> str:
    """For \\input. Its first line names the packages that it needs."""
    columns, (header, *body) = _grid(table)
    caption = rf"\caption{{{latex_text(table.title)}.}}"
    small, head = r"\footnotesize\setlength{\tabcolsep}{3pt}", [r"\toprule", header, r"\midrule"]
    note = [rf"\par\smallskip\raggedright {latex_text(table.note)}\par"] if table.note else []
    if len(body) <= _MOST_ROWS_IN_A_FLOAT:
        start = [
            rf"\begin{{table}}[htbp]\centering{small}\setlength{{\belowcaptionskip}}{{4pt}}",
            caption,
            rf"\begin{{tabular}}{columns}",
        ]
        lines = [*start, *head, *body, r"\bottomrule", r"\end{tabular}", *note, r"\end{table}"]
    else:
        start = [rf"\begingroup{small}", rf"\begin{{longtable}}{columns}", rf"{caption} \\"]
        start += [*head, r"\endfirsthead", *head, r"\endhead"]
        lines = [*start, *body, r"\bottomrule", r"\end{longtable}", *note, r"\endgroup"]
    packages = "booktabs" if len(body) <= _MOST_ROWS_IN_A_FLOAT else "booktabs,longtable"
    return "\n".join([rf"% Needs \usepackage{{{packages}}}.", *lines]) + "\n"


def latex_document(tables: Sequence[Table]) -> str:
    """A whole document, with a table on each page."""
    preamble = (
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n"
        "\\usepackage{booktabs,longtable}\n\\begin{document}\n"
    )
    return preamble + "\\clearpage\n".join(map(as_latex, tables)) + "\\end{document}\n"
