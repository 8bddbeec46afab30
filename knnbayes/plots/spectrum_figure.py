"""Which wavelengths matter, as a curve over the class means."""

from typing import Any

import numpy as np

from knnbayes.plots.canvas import COLOURS, key_below, look
from knnbayes.tables.wavelengths import stretch_starts

_DASHES = ("-", "--", ":", "-.")


def draw_spectrum(panel: Any, facts: dict[str, Any]) -> None:
    """On a figure or subfigure, from the summary of a model that has a spectrum."""
    spectrum = facts["spectrum"]
    steps = facts["settings"]["preprocess"]
    starts = stretch_starts(np.array(spectrum["wavelengths"]))

    def broken_at_holes(curve: list[float | None]) -> np.ndarray:
        return np.insert(np.array(curve, float), starts, np.nan)

    upper, lower = panel.subplots(2, sharex=True, height_ratios=[2, 3])
    wavelengths = broken_at_holes(spectrum["wavelengths"])
    upper.fill_between(wavelengths, broken_at_holes(spectrum["relevance"]), color="0.35", linewidth=0)
    upper.set(ylabel="Relevance" if spectrum["learned"] else "Class contrast", yticks=[], ylim=(0, None), xmargin=0)
    marks = []
    for number, mean in enumerate(spectrum["class_means"].values()):
        style = {"color": look(number)["color"], "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)]}
        marks += lower.plot(wavelengths, broken_at_holes(mean), linewidth=0.9, **style)
    for band in spectrum["bands"]:
        lower.axvspan(band["from"], band["to"], color="0.92", linewidth=0, zorder=0)
    after = f"\nafter {steps.replace(',', ', ')}" if steps not in (None, "none") else ""
    lower.set(xlabel="Wavelength, as the columns are numbered", ylabel=f"Class mean{after}", xmargin=0)
    key_below(panel, marks, list(spectrum["class_means"]))
