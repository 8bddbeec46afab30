"""What all pictures share: the file, the style, and colours that colour-blind readers can tell apart."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knnbayes.support.atomic import replacing
from knnbayes.support.errors import InputError, import_extra

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
"""Okabe and Ito's palette."""
_MARKERS = "o^sDvPX<>*h"
_LOOKS, _LETTERS_PER_INCH = len(COLOURS) * len(_MARKERS), 12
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
    with _styled(width, height, _STYLE) as figure:
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)


def embedded(draw: Callable[[Any], None], width: float, height: float) -> str:
    """What `draw` puts on a figure, as the address of an image for a page. The browser sets its text, in any script."""
    with _styled(width, height, _STYLE | {"svg.fonttype": "none"}) as figure:
        draw(figure)
        figure.savefig(content := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


@contextmanager
def _styled(width: float, height: float, style: dict[Any, Any]) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")
