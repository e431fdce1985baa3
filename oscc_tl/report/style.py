"""How figures look, and how they are saved."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from oscc_tl.files import atomic
from oscc_tl.report.pages import png_uri

# Okabe and Ito's colours for colour-blind readers, with grey for the yellow, which fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], COLOURS[-1]
_LINES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv<>PX"
_FONT = "DejaVu Sans"
_LONGEST_NAME = 24
DPI = 180

STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 9.5,
    # A class named $5$ is text.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#5b6372",
    "axes.titlesize": 11.5,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.constrained_layout.use": True,
    # TrueType, since journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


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


def save_figure(figure: Figure, folder: Path, name: str) -> dict[str, Any]:
    """Write NAME.png and NAME.pdf, and return the attributes of an <img> that shows the figure."""
    # Laid out once: left to savefig, each format would draw the figure twice.
    ConstrainedLayoutEngine(w_pad=0.08).execute(figure)
    with rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    with atomic(folder / f"{name}.png") as partial:
        partial.write_bytes(png.getvalue())
    with atomic(folder / f"{name}.pdf") as partial:
        figure.savefig(partial, dpi=DPI, metadata={"CreationDate": None})
    return {"src": png_uri(png.getvalue()), "width": round(figure.get_figwidth() * 103)}
