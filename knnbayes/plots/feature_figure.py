"""Pictures of features: the effect of one on the probabilities, and the wavelengths of a spectrum that matter."""

import re
from typing import Any

import numpy as np

from knnbayes.features.splits import evenly_spaced
from knnbayes.plots.canvas import COLOURS, key_below, look, printable
from knnbayes.studies.effects import Effect
from knnbayes.studies.subgroups import value_text
from knnbayes.tables.schema import Schema
from knnbayes.tables.wavelengths import named_axis, stretch_starts

_MOST_IN_RUG = 200
_ENDS = (0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
"""Where a scale of probability may end."""
_DASHES = ("-", "--", ":", "-.")
_WAVENUMBER = "Wavenumber (cm\N{SUPERSCRIPT MINUS}\N{SUPERSCRIPT ONE})"
_LASER_STEP = 15_800 / 2**15
"""An FTIR instrument's grid is in multiples of this many wavenumbers, set by its helium-neon laser."""
_LONGEST_WAVELENGTH = 2_600
"""In nanometres, where near-infrared instruments end."""


def draw_effect(panel: Any, effect: Effect, classes: tuple[str, ...], highest: float) -> None:
    """The scale reaches at least the probability `highest`, so that several pictures can share one."""
    axes = panel.subplots()
    colours = [look(label)["color"] for label in effect.bands]
    if len(colours) == 1 or len(set(colours)) < len(colours):
        colours = list(COLOURS)
    marks = (_levels if effect.grid.is_levels else _curves)(axes, effect, colours)
    names = [printable(classes[label]) for label in effect.bands]
    subject = f"Probability of {names[0]}" if len(names) == 1 else "Probability"
    end = min(each for each in _ENDS if each >= highest)
    limits = -0.02 * end, 1.02 * end
    ticks = 0, end / 2, end
    if effect.grid.is_levels:
        axes.set(xlabel=subject, xlim=limits, xticks=ticks)
    else:
        axes.set(ylabel=subject, ylim=limits, yticks=ticks)
    if len(names) > 1:
        panel.legend(marks, names, loc="outside upper center", ncols=2, handlelength=1.2, labelspacing=0.2)


def _curves(axes: Any, effect: Effect, colours: list[str]) -> list[Any]:
    """Over a rug of the training rows."""
    marks = []
    for band, colour in zip(effect.bands.values(), colours, strict=False):
        x, value, lower, upper = np.insert(band, effect.grid.after_holes, np.nan, axis=1)
        axes.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)
        marks += axes.plot(x, value, color=colour, linewidth=1.4, marker=".", markersize=3)
    points = effect.grid.points
    inside = np.sort(effect.observed[(points[0] <= effect.observed) & (effect.observed <= points[-1])])
    rug = inside[evenly_spaced(len(inside), _MOST_IN_RUG)]
    axes.plot(rug, np.zeros_like(rug), "|", color="0.3", markersize=5, markeredgewidth=0.5, alpha=0.6)
    axes.set(xlabel=printable(effect.feature.name))
    if effect.feature.is_date:
        days = np.interp([0.15, 0.85], [0, 1], points[[0, -1]]).round()
        axes.set_xticks(days, [value_text(effect.feature, day) for day in days])
    else:
        axes.locator_params("x", nbins=5)
    return marks


def _levels(axes: Any, effect: Effect, colours: list[str]) -> list[Any]:
    """A line for each level, so that long names can be read."""
    feature = effect.feature
    points = effect.grid.points
    lines = np.arange(len(points))
    offsets = 0.18 * (np.arange(len(effect.bands)) - (len(effect.bands) - 1) / 2)
    marks = []
    for band, colour, offset in zip(effect.bands.values(), colours, offsets, strict=False):
        axes.hlines(lines + offset, band.lower, band.upper, color=colour, alpha=0.3, linewidth=4)
        marks += axes.plot(band.value, lines + offset, "o", color=colour, markersize=4)
    names = [feature.categories[int(code)] if feature.categories else value_text(feature, code) for code in points]
    axes.set_yticks(lines, [printable(name or "(blank)") for name in names])
    axes.set(ylabel=printable(feature.name), ylim=(len(points) - 0.5, -0.5))
    return marks


def draw_spectrum(panel: Any, facts: dict[str, Any], schema: Schema) -> None:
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
    means = np.array(list(spectrum["class_means"].values()), float)
    lower.axhline(0, color="0.6", linewidth=0.5)
    for number, mean in enumerate(means - np.average(means, axis=0, weights=facts["class_rows"])):
        style = {"color": look(number)["color"], "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)]}
        marks += lower.plot(wavelengths, broken_at_holes(mean), linewidth=0.9, **style)
    for band in spectrum["bands"]:
        lower.axvspan(band["from"], band["to"], color="0.92", linewidth=0, zorder=0)
    after = f"\nafter {steps.replace(',', ', ')}" if steps not in (None, "none") else ""
    lower.set(xlabel=(title := axis_title(schema)), ylabel=f"Difference from\nthe mean spectrum{after}", xmargin=0)
    lower.xaxis.set_inverted(title == _WAVENUMBER)
    key_below(panel, marks, list(spectrum["class_means"]))


def axis_title(schema: Schema) -> str:
    """By the unit in the columns' names. Bare numbers are wavenumbers only if their range or their step shows it."""
    if not (axis := named_axis(schema)):
        return "Column of the spectrum"
    unit = "".join(axis.wording)
    if "nm" in unit:
        return "Wavelength (nm)"
    steps = np.median(np.diff(axis.wavelengths)) / _LASER_STEP
    is_infrared = axis.wavelengths[-1] > _LONGEST_WAVELENGTH or abs(round(steps) / steps - 1) < 0.002
    if re.search("cm|wn|wavenum", unit) or (unit in "x" and is_infrared and axis.wavelengths[0] > 100):
        return _WAVENUMBER
    return "Position in the spectrum, as the columns are named"
