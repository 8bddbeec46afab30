"""Pictures of held-out predictions: error against k, and learning, calibration, decision, ROC and precision curves."""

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
_BAND = {"alpha": 0.16, "linewidth": 0}
_THRESHOLDS = np.arange(1, 96, 2) / 100
_UNIT_RANGE = (-0.02, 1.02)
_GAP = 0.01
_MOST_CORNERS = 1_000
"""Of a curve. More cannot be seen."""
_MOST_NAMED_CURVES = 4


def plot_comparison(comparison: Comparison, path: Path) -> None:
    has_learning_curve = len(comparison.by_size) > 1
    with canvas(path, 5 * (2 + has_learning_curve), 4.4 + 0.5 * len(comparison.names)) as figure:
        panels = figure.subfigures(1, 2 + has_learning_curve)
        _draw_errors_by_k(panels[0], comparison)
        diagram = draw_reliability(panels[1], comparison.performances, comparison.training.schema.classes)
        diagram.set(title="Reliability")
        panels[1].legend(diagram.containers, comparison.titles, loc="outside lower center", ncols=3)
        if has_learning_curve:
            _draw_learning_curve(panels[2], comparison)


def _draw_errors_by_k(panel: Any, comparison: Comparison) -> None:
    axes = panel.subplots()
    curve = comparison.k_curve()
    axes.plot(curve["k"], curve["error"], color="grey", marker=".", label="majority vote at each k")
    for number, (model, method) in enumerate(comparison.names):
        style = {"color": look(number)["color"], "linestyle": _DASHES[number % len(_DASHES)]}
        axes.axhline(comparison.performances[number].error().value, label=f"{model} ({method})", **style)
    axes.set(xlabel="k", ylabel="Held-out error", title="Error against k")
    panel.legend(loc="outside lower center", ncols=2)


def _draw_learning_curve(panel: Any, comparison: Comparison) -> None:
    axes = panel.subplots()
    sizes = list(comparison.by_size)
    for number, title in enumerate(comparison.titles):
        brier, _, lower, upper = np.transpose([models[number].brier() for models in comparison.by_size.values()])
        axes.fill_between(sizes, lower, upper, color=look(number)["color"], **_BAND)
        axes.plot(sizes, brier, label=title, markersize=4, **look(number))
    axes.set(xlabel="Training rows", ylabel="Held-out Brier score", title="Learning curve", xlim=0, ylim=0)
    panel.legend(loc="outside lower center", ncols=3)


def draw_reliability(panel: Any, performances: list[Performance], classes: tuple[str, ...]) -> Any:
    """How often each probability came true, with 95% intervals, over the count of each bin. Gives the upper axes.

    A model that is drawn alone has its smooth curve too.
    """
    diagram, *strips = panel.subplots(1 + len(performances), sharex=True, height_ratios=[4] + [0.7] * len(performances))
    diagram.plot([0, 1], [0, 1], **_GUIDE)
    if len(performances) == 1 and (smooth := performances[0].calibration_curve()):
        diagram.fill_between(smooth.x, smooth.lower, smooth.upper, color=COLOURS[0], **_BAND)
        diagram.plot(smooth.x, smooth.value, color=COLOURS[0], linewidth=1.3)
    for number, (performance, counts) in enumerate(zip(performances, strips, strict=True)):
        starts, stops, stated, observed, cases = map(np.array, zip(*performance.reliability(), strict=True))
        shares, _, lower, upper = observed.T
        diagram.errorbar(stated, shares, [shares - lower, upper - shares], **_WHISKERS, **look(number))
        bars = counts.bar((starts + stops) / 2, cases, stops - starts - _GAP, color=look(number)["color"], alpha=0.6)
        counts.bar_label(bars, fontsize=7)
        counts.set(ylabel="Count", yticks=[], ylim=(0, 1.7 * cases.max()))
    label = performances[0].curve_class
    subject = "the likeliest class" if label is None else printable(classes[label])
    diagram.set(ylabel="Share that came true", xlim=_UNIT_RANGE, ylim=_UNIT_RANGE)
    strips[-1].set(xlabel=f"Probability of {subject}")
    return diagram


def draw_decisions(
    panel: Any, performance: Performance, logistic: Performance | None, classes: tuple[str, ...]
) -> None:
    """The decision curve: net benefit against the threshold, beside acting on every row and on none."""
    axes = panel.subplots()
    share = performance.class_shares[performance.positive]
    # For a rare class, the thresholds that anyone would use lie near its share.
    thresholds = _THRESHOLDS * min(1, 10 * share)
    benefit, _, lower, upper = np.transpose([performance.net_benefit(threshold) for threshold in thresholds])
    axes.fill_between(thresholds, lower, upper, color=COLOURS[0], **_BAND)
    axes.plot(thresholds, benefit, color=COLOURS[0], linewidth=1.3, label="This model", zorder=3)
    if logistic:
        benefit = [logistic.net_benefit(threshold).value for threshold in thresholds]
        axes.plot(thresholds, benefit, color=COLOURS[1], linewidth=1, label="Logistic")
    of_all = share - (1 - share) * thresholds / (1 - thresholds)
    axes.plot(thresholds, of_all, color="0.35", linewidth=0.9, linestyle="--", label="Treat all")
    axes.axhline(0, color="black", linewidth=0.9, linestyle=":", label="Treat none")
    axes.set(xlabel=f"Threshold probability of {printable(classes[performance.positive])}", ylabel="Net benefit")
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.2 * share, 1.2 * max(upper.max(), 1.1 * share)))
    axes.legend(loc="upper right", ncols=2, handlelength=1.5, columnspacing=1, labelspacing=0.3, borderaxespad=0)


def draw_roc(panel: Any, performance: Performance, classes: tuple[str, ...]) -> None:
    axes = panel.subplots()
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for label, style in _curve_styles(performance, classes).items():
        sensitivity, false_alarms, _ = _corners(performance, label)
        axes.plot([0, *false_alarms], [0, *sensitivity], **style)
    _finish(axes, "False alarms (1 - specificity)", "Sensitivity", "lower right")


def draw_precision(panel: Any, performance: Performance, classes: tuple[str, ...]) -> None:
    axes = panel.subplots()
    if performance.curve_class is not None:
        axes.axhline(performance.class_shares[performance.positive], **_GUIDE)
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
    """The one class that curves are about, if it was tested. Of many, the hardest are named, and the others grey."""
    labels = np.flatnonzero(performance.class_cases).tolist()
    if performance.curve_class in labels:
        labels = [performance.curve_class]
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
