"""Tables as LaTeX that pdfLaTeX, XeLaTeX and LuaLaTeX compile, whatever their cells hold."""

import re
import unicodedata
from collections.abc import Sequence

from oscc_tl.report.tables.table import Table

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
        # After a row's \\, a bare [ or * would be read as its option.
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
# Letters of small type across an article's page.
_LINE = 80


def latex_text(text: str) -> str:
    def as_code_points(match: re.Match[str]) -> str:
        codes = " ".join(f"U+{ord(sign):04X}" for sign in match[0])
        return rf"\ifdefined\Umathcode {match[0]}\else {codes}\fi{{}}"

    escaped = unicodedata.normalize("NFC", text).translate(str.maketrans(_SIGNS))
    return _BEYOND_PDFLATEX.sub(as_code_points, escaped)


def _columns(table: Table) -> list[str]:
    """Natural columns where they fit the page, and wrapping ones where they would not."""
    sides = ["l" if n < table.text_columns else "r" for n in range(len(table.header))]
    columns = zip(table.header, *table.rows, strict=True)
    if sum(2 + max(map(len, column)) for column in columns) <= _LINE:
        return sides
    ragged = {"l": r"\raggedright", "r": r"\raggedleft"}
    return [
        rf">{{{ragged[side]}\arraybackslash}}p{{\dimexpr {share:.4f}\linewidth-2\tabcolsep}}"
        for side, share in zip(sides, table.widths(), strict=True)
    ]


def as_latex(table: Table) -> str:
    """For \\input. It needs the packages booktabs, array and longtable."""
    rows = [table.header, *table.rows]
    header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    caption = rf"\caption{{{latex_text(table.title)}.}}"
    columns = "{" + "\n  ".join(_columns(table)) + "}"
    small, head = r"\footnotesize\setlength{\tabcolsep}{3pt}", [r"\toprule", header, r"\midrule"]
    note = [rf"\par\smallskip\raggedright {latex_text(table.note)}\par"] if table.note else []
    if len(body) <= _MOST_ROWS_IN_A_FLOAT:
        start = [
            rf"\begin{{table}}[htbp]\centering{small}",
            caption,
            rf"\begin{{tabular}}{columns}",
        ]
        lines = [*start, *head, *body, r"\bottomrule", r"\end{tabular}", *note, r"\end{table}"]
    else:
        start = [rf"\begingroup{small}", rf"\begin{{longtable}}{columns}", rf"{caption} \\"]
        start += [*head, r"\endfirsthead", *head, r"\endhead"]
        lines = [*start, *body, r"\bottomrule", r"\end{longtable}", *note, r"\endgroup"]
    return "\n".join([r"% Needs \usepackage{booktabs,array,longtable}.", *lines]) + "\n"


def latex_document(tables: Sequence[Table]) -> str:
    """A whole document, with a table on each page."""
    preamble = (
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n"
        "\\usepackage{booktabs,array,longtable}\n\\begin{document}\n"
    )
    return preamble + "\\clearpage\n".join(map(as_latex, tables)) + "\\end{document}\n"
