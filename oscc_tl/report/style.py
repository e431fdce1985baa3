"""How figures look, and how they are saved."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from fontTools import subset
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oscc_tl.messages.errors import UserError
from oscc_tl.report.pages import uri
from oscc_tl.storage.files import atomic

# Okabe and Ito's colours for colour-blind readers, with grey for the yellow, which fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], COLOURS[-1]
_LINES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv<>PX"
_FONT = "DejaVu Sans"
_LONGEST_NAME = 24
_MOST_IN_A_LEGEND = 24
# A journal's column is 89 mm. Figures are drawn at that width, so their type is as printed.
COLUMN = 3.5
_PAGE_PX_AN_INCH = 138
# Without dates, so that a figure drawn again is the same file.
_FORMATS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 2}},
}
# A PDF's glyphs are placed already, and parsing the font's rules for that doubles a figure's time.
_UNEMBEDDED = ["GSUB", "GPOS", "GDEF", "MATH", "kern"]

_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 7.5,
    # A class named $5$ is text.
    "text.parse_math": False,
    # Hinted text changes width with the dpi, and would outgrow the room laid out for it.
    "text.hinting": "no_hinting",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#5b6372",
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    # A fixed place saves measuring the ticks at every draw.
    "axes.titley": 1.0,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "figure.constrained_layout.use": True,
    "svg.hashsalt": "oscc_tl",
}


def figure_style(for_paper: bool = True) -> AbstractContextManager[None]:
    # Journals refuse Type 3 fonts, but embedding TrueType takes half of a figure's time.
    return rc_context(_STYLE | {"pdf.fonttype": 42 if for_paper else 3})


def line_style(number: int) -> dict[str, Any]:
    """Colour and dashes both change from class to class, so that neither is relied on alone."""
    dashes = _LINES[(number + number // len(COLOURS)) % len(_LINES)]
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": dashes}


def point_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def fits(text: str, longest: int = _LONGEST_NAME) -> bool:
    """Whether a user's text is short enough for a figure, and within its font."""
    glyphs = font_manager.get_font(font_manager.findfont(_FONT)).get_charmap()
    return len(text) <= longest and all(ord(sign) in glyphs for sign in text)


def figure_names(names: Sequence[str], stand_in: str = "Class") -> list[str]:
    """Names for figures. One that does not fit becomes "Class N"."""
    return [name if fits(name) else f"{stand_in} {n}" for n, name in enumerate(names, 1)]


def unit_square(axes: Axes, across: str, up: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)


def legend_below(figure: Figure, keys: Sequence[Any], labels: Sequence[str]) -> None:
    """Add a legend of as many columns as fit, and make the figure taller by it."""
    if len(labels) > _MOST_IN_A_LEGEND:
        return
    labels = [label.replace(": ", ":\n", 1) if len(label) > 52 else label for label in labels]
    columns = min(len(labels), max(1, 58 // (max(map(len, labels)) + 8)))
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.15 * math.ceil(lines / columns))
    figure.legend(keys, labels, loc="outside lower center", ncols=columns, columnspacing=1.2)


def check_dpi(dpi: int) -> None:
    if not 50 <= dpi <= 1200:
        raise UserError(f"--dpi must be from 50 to 1200, not {dpi}. Journals ask for 300 or 600.")


def save_figure(figure: Figure, folder: Path, name: str, dpi: int) -> dict[str, Any]:
    """Write NAME.pdf, .svg and .png, and return the attributes of an <img> that shows the figure.

    Call it, like the drawing, within `figure_style()`.
    """
    # Laid out once: left to savefig, each format would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    lean = partial(subset.Options, drop_tables=subset.Options().drop_tables + _UNEMBEDDED)
    with (
        rc_context({"figure.constrained_layout.use": False}),
        patch.object(subset, "Options", lean),
    ):
        figure.set_layout_engine(None)
        for suffix, options in _FORMATS.items():
            with atomic(folder / f"{name}.{suffix}") as file:
                figure.savefig(file, format=suffix, dpi=dpi, **options)
    svg = (folder / f"{name}.svg").read_bytes()
    return {"src": uri(svg, "svg+xml"), "width": round(figure.get_figwidth() * _PAGE_PX_AN_INCH)}
