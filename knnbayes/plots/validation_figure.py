"""Pictures of held-out predictions: error against k, reliability, and ROC and precision-recall curves."""

from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.features.splits import evenly_spaced
from knnbayes.plots.canvas import COLOURS, canvas, look, printable
from knnbayes.studies.comparison import Comparison
from knnbayes.studies.performance import Performance

_DASHES = ("--", "-.", ":")
_GUIDE = {"color": "0.6", "linewidth": 0.8, "linestyle": ":"}
_WHISKERS = {"markersize": 4, "linewidth": 0, "elinewidth": 0.8}
_UNIT_RANGE, _GAP = (-0.02, 1.02), 0.01
_MOST_CORNERS = 1_000
"""Of a curve. More cannot be seen."""
_MOST_NAMED_CURVES = 4


def plot_comparison(comparison: Comparison, path: Path) -> None:
    with canvas(path, 10, 4.4 + 0.5 * len(comparison.names)) as figure:
        left, right = figure.subfigures(1, 2)
        errors, curve = left.subplots(), comparison.curve()
        errors.plot(curve["k"], curve["error"], color="grey", marker=".", label="majority vote at each k")
        for number, (model, method) in enumerate(comparison.names):
            error, style = comparison.figures["error"][number].value, _DASHES[number % len(_DASHES)]
            errors.axhline(error, color=look(number)["color"], linestyle=style, label=f"{model} ({method})")
        errors.set(xlabel="k", ylabel="Held-out error", title="Error against k")
        left.legend(loc="outside lower center", ncols=2)
        diagram = draw_reliability(right, comparison.performances, comparison.training.schema.classes)
        diagram.set(title="Reliability")
        right.legend(diagram.containers, comparison.titles, loc="outside lower center", ncols=3)


def draw_reliability(panel: Any, performances: list[Performance], classes: tuple[str, ...]) -> Any:
    """How often each probability came true, with 95% intervals, over the count of each bin. Gives the upper axes."""
    diagram, *strips = panel.subplots(1 + len(performances), sharex=True, height_ratios=[4] + [0.7] * len(performances))
    diagram.plot([0, 1], [0, 1], **_GUIDE)
    for number, (performance, counts) in enumerate(zip(performances, strips, strict=True)):
        starts, stops, stated, observed, cases = map(np.array, zip(*performance.reliability(), strict=True))
        shares, _, lower, upper = observed.T
        diagram.errorbar(stated, shares, [shares - lower, upper - shares], **_WHISKERS, **look(number))
        bars = counts.bar((starts + stops) / 2, cases, stops - starts - _GAP, color=look(number)["color"], alpha=0.6)
        counts.bar_label(bars, fontsize=7)
        counts.set(ylabel="Count", yticks=[], ylim=(0, 1.7 * cases.max()))
    positive = performances[0].positive
    subject = "the likeliest class" if positive is None else printable(classes[positive])
    diagram.set(ylabel="Share that came true", xlim=_UNIT_RANGE, ylim=_UNIT_RANGE)
    strips[-1].set(xlabel=f"Probability of {subject}")
    return diagram


def draw_roc(panel: Any, performance: Performance, classes: tuple[str, ...]) -> None:
    axes = panel.subplots()
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for label, style in _curve_styles(performance, classes).items():
        sensitivity, false_alarms, _ = _corners(performance, label)
        axes.plot([0, *false_alarms], [0, *sensitivity], **style)
    _finish(axes, "False alarms (1 - specificity)", "Sensitivity", "lower right")


def draw_precision(panel: Any, performance: Performance, classes: tuple[str, ...]) -> None:
    axes = panel.subplots()
    if performance.positive is not None:
        axes.axhline(np.mean(performance.truth == performance.positive), **_GUIDE)
    for label, style in _curve_styles(performance, classes).items():
        sensitivity, _, precision = _corners(performance, label)
        rises = np.diff(sensitivity, prepend=0) > 0
        axes.step([0, *sensitivity[rises]], [precision[rises][0], *precision[rises]], where="pre", **style)
    _finish(axes, "Recall (sensitivity)", "Precision", "lower left")


def _corners(performance: Performance, label: int) -> np.ndarray:
    """The curves at the thresholds next to a member of the class. In between, an ROC curve is straight."""
    curves = np.array(performance.curves(label))
    rises = np.diff(curves[0], prepend=0) > 0
    corners = np.flatnonzero(rises | np.append(rises[1:], True))
    return curves[:, corners[evenly_spaced(len(corners), _MOST_CORNERS)]]


def _curve_styles(performance: Performance, classes: tuple[str, ...]) -> dict[int, dict[str, Any]]:
    """The positive class of two. Of many, the hardest are named, and the others grey."""
    labels = (
        np.flatnonzero(performance.class_cases).tolist() if performance.positive is None else [performance.positive]
    )
    if len(labels) > len(COLOURS):
        labels.sort(key=lambda label: performance.by_class[label]["auc"].value)
    named = labels if len(labels) <= len(COLOURS) else labels[:_MOST_NAMED_CURVES]
    return {label: {"color": "0.8", "linewidth": 0.6} for label in labels[len(named) :]} | {
        label: {"color": colour, "linewidth": 1.3, "label": f" {printable(classes[label])}"}
        for label, colour in zip(named, COLOURS, strict=False)
    }


def _finish(axes: Any, across: str, up: str, corner: str) -> None:
    axes.set(xlabel=across, ylabel=up, xlim=_UNIT_RANGE, ylim=_UNIT_RANGE)
    axes.legend(loc=corner, handlelength=1.2, handletextpad=0.3, labelspacing=0.3, frameon=True, edgecolor="none")
