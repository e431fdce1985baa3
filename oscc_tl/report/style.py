"""How figures look, and how they are saved."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

from oscc_tl.files import atomic
from oscc_tl.report.pages import uri

# Okabe and Ito's colours for colour-blind readers, with grey for the yellow, which fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], COLOURS[-1]
_LINES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv<>PX"
_FONT = "DejaVu Sans"
_LONGEST_NAME = 24
# A journal's column is 89 mm. Figures are drawn at that width, so their type is as printed.
COLUMN = 3.5
_PAGE_PX_AN_INCH = 138
# Without dates, so that a figure drawn again is the same file.
_FORMATS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 2}},
}
FIGURE_SUFFIXES = tuple(_FORMATS)

_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 7.5,
    # A class named $5$ is text.
    "text.parse_math": False,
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
    # TrueType, since journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "oscc_tl",
}


def figure_style() -> AbstractContextManager[None]:
    return rc_context(_STYLE)


def line_style(number: int) -> dict[str, Any]:
    """Colour and dashes both change from class to class, so that neither is relied on alone."""
    dashes = _LINES[(number + number // len(COLOURS)) % len(_LINES)]
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": dashes}


def point_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def figure_names(classes: Sequence[str]) -> list[str]:
    """Class names for figures. One too long or beyond the font becomes "Class N"."""
    glyphs = font_manager.get_font(font_manager.findfont(_FONT)).get_charmap()
    return [
        name
        if len(name) <= _LONGEST_NAME and all(ord(sign) in glyphs for sign in name)
        else f"Class {number}"
        for number, name in enumerate(classes, 1)
    ]


def save_figure(figure: Figure, folder: Path, name: str, dpi: int) -> dict[str, Any]:
    """Write NAME.pdf, .svg and .png, and return the attributes of an <img> that shows the figure.

    Call it, like the drawing, within `figure_style()`.
    """
    # Laid out once: left to savefig, each format would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    for suffix, options in _FORMATS.items():
        with atomic(folder / f"{name}.{suffix}") as partial:
            figure.savefig(partial, format=suffix, dpi=dpi, **options)
    svg = (folder / f"{name}.svg").read_bytes()
    return {"src": uri(svg, "svg+xml"), "width": round(figure.get_figwidth() * _PAGE_PX_AN_INCH)}
