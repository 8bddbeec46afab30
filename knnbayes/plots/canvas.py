"""What all pictures share: the file, the style, and colours that colour-blind readers can tell apart."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knnbayes.support.atomic import replacing
from knnbayes.support.errors import InputError, import_extra

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
"""Okabe and Ito's palette."""
_MARKERS = "o^sDvPX<>*h"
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


def printable(name: str) -> str:
    text = "".join(letter if letter.isprintable() else "?" for letter in name)
    return text if len(text) <= 28 else text[:25] + "..."


@contextmanager
def canvas(path: Path, width: float, height: float) -> Iterator[Any]:
    """A matplotlib figure, of this size in inches, that is saved on leaving."""
    import warnings

    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        yield figure
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
