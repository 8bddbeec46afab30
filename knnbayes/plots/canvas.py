"""What all pictures share: the file, the style, and colours that colour-blind readers can tell apart."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knnbayes.findings import tell, warning
from knnbayes.support.atomic import replacing
from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.messages import listed

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
"""Okabe and Ito's palette."""
_MARKERS = "o^sDvPX<>*h"
_LOOKS = len(COLOURS) * len(_MARKERS)
_LETTERS_PER_INCH = 12
_ONE_AT_A_TIME = threading.Lock()
"""matplotlib's style belongs to the whole process, so threads must take turns."""
_FORMATS = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "knnbayes",
}


def check_plot_file(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"a picture's name must end in .png, .svg or .pdf, and {path} does not")
    import_extra("matplotlib", "plot", "plotting")


def look(number: int) -> dict[str, str]:
    """A colour and a marker. No two of the first 77 share both."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def key_below(panel: Any, marks: list[Any], names: list[str]) -> None:
    """A legend under a figure or subfigure, in as many columns as fit. One too long to read is left out."""
    if len(names) <= _LOOKS:
        names = [printable(name) for name in names]
        room = _LETTERS_PER_INCH * panel.bbox.width / panel.dpi
        columns = max(min(len(names), int(room) // (max(map(len, names)) + 5)), 1)
        panel.legend(marks, names, loc="outside lower center", ncols=columns, columnspacing=1, handletextpad=0.2)


def printable(name: str) -> str:
    text = "".join(letter if letter.isprintable() else "?" for letter in name)
    return text if len(text) <= 28 else text[:25] + "..."


@contextmanager
def canvas(path: Path, width: float, height: float) -> Iterator[Any]:
    """A matplotlib figure, of this size in inches, that is saved on leaving."""
    kind = path.suffix[1:].lower()
    with _styled(width, height) as figure:
        yield figure
        if unwritable := _without_glyphs(figure):
            if kind == "svg":
                _leave_text_to_the_viewer()
            else:
                found = f"The font of {path} lacks letters of {listed(unwritable, most=4)}, which are drawn as boxes."
                tell(warning("font", found, remedy="Name an .svg file, whose viewer sets the text in its own fonts."))
        with replacing(path) as file:
            figure.savefig(file, format=kind, dpi=110)


def embedded(draw: Callable[[Any], None], width: float, height: float) -> str:
    """What `draw` puts on a figure, as the address of an image for a page. The browser sets its text, in any script."""
    with _styled(width, height) as figure:
        _leave_text_to_the_viewer()
        draw(figure)
        figure.savefig(content := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


@contextmanager
def _styled(width: float, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with _ONE_AT_A_TIME, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support .* natively")
        yield Figure((width, height), layout="constrained")


def _leave_text_to_the_viewer() -> None:
    """Until the style is lifted, an SVG file holds text and not the outlines of letters."""
    import matplotlib

    matplotlib.rcParams["svg.fonttype"] = "none"


def _without_glyphs(figure: Any) -> list[str]:
    """The figure's texts that have a letter which none of matplotlib's chosen fonts has."""
    from matplotlib import font_manager, rcParams, text

    families = [font_manager.FontProperties(family=[family]) for family in rcParams["font.family"]]
    letters = {
        chr(code) for each in families for code in font_manager.get_font(font_manager.findfont(each)).get_charmap()
    }
    texts = dict.fromkeys(each.get_text() for each in figure.findobj(text.Text))
    return [each for each in texts if set(each) - letters - {"\n"}]
