"""The picture of a fitted model."""

from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.summary import classifier_summary, summarise
from knnbayes.plots.canvas import COLOURS, canvas, look, printable
from knnbayes.plots.feature_figure import draw_spectrum
from knnbayes.plots.plane import draw_maps

_MOST_TRACED, _MOST_BARS = 2_000, 12


def plot_model(model: StoredModel, level: float, path: Path) -> None:
    heights = [2, 2.5, 3] if model.training.schema.spectrum else [2, 3]
    with canvas(path, 11, 1.6 * sum(heights)) as figure:
        top, *middle, bottom = figure.subfigures(len(heights), 1, height_ratios=heights)
        for panel in middle:
            draw_spectrum(panel, summarise(model))
        figure.suptitle(f"{model.settings.model} ({model.fitted.findings.method}), {len(model.training.labels):,} rows")
        if draws := model.fitted.classifier.parameter_draws():
            _posterior(top, draws, classifier_summary(model)["independent_draws"])
        elif (errors := model.fitted.classifier.error_curve()) is not None:
            draw_errors(top, errors, summarise(model)["parameters"]["k"]["mean"])
        else:
            _shares(top, summarise(model))
        draw_maps(bottom, model, level)


def _posterior(panel: Any, draws: dict[str, np.ndarray], independent: bool) -> None:
    """Independent draws get no trace, which could only look well."""
    beta, reach, *intercepts = draws
    columns = [] if independent else [(3, [f"{beta} trace", f"{reach} trace"])]
    columns += [(2, [beta, reach]), (2, ["joint", "joint"])]
    if intercepts:
        columns.append((2, ["intercepts", "intercepts"]))
    widths, names = zip(*columns, strict=True)
    axes = panel.subplot_mosaic(list(zip(*names, strict=True)), width_ratios=widths)
    for name in (beta, reach):
        draw_parameter(axes.get(f"{name} trace"), axes[name], name, draws[name])
    step = -(-draws[beta].size // (2 * _MOST_TRACED))
    points = draws[beta].ravel()[::step], draws[reach].ravel()[::step]
    axes["joint"].plot(*points, ".", color=COLOURS[0], markersize=2, alpha=0.3)
    axes["joint"].set(xlabel=beta, ylabel=reach)
    if intercepts:
        _intercepts(axes["intercepts"], {name.removeprefix("intercept_"): draws[name] for name in intercepts})


def _intercepts(axes: Any, draws: dict[str, np.ndarray]) -> None:
    """Of many classes, only evenly spaced ones are named."""
    places = np.arange(len(draws))
    lower, upper = np.array([np.quantile(values, [0.025, 0.975]) for values in draws.values()]).T
    axes.axvline(0, color="grey", linewidth=0.5)
    axes.hlines(places, lower, upper, color=COLOURS[0])
    axes.plot([values.mean() for values in draws.values()], places, ".", color=COLOURS[0])
    step = -(-len(draws) // _MOST_BARS)
    axes.set_yticks(places[::step], map(printable, list(draws)[::step]))
    axes.set(xlabel="Intercept, with its 95% interval", ylim=(len(draws) - 0.5, -0.5))


def draw_parameter(trace: Any | None, density: Any, name: str, draws: np.ndarray) -> None:
    if trace is not None:
        kept = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_TRACED))
        for number, chain in enumerate(draws):
            trace.plot(kept, chain[kept], color=look(number)["color"], linewidth=0.4, alpha=0.7)
        trace.set(xlabel="Draw (one colour for each chain)", ylabel=name)
    bins = np.arange(draws.min() - 0.5, draws.max() + 1) if name == "k" else 40
    density.hist(draws.ravel(), bins, density=True, histtype="stepfilled", color=COLOURS[0])
    density.set(xlabel=name, ylabel="Posterior density")


def draw_errors(panel: Any, errors: np.ndarray, k: int) -> None:
    axes = panel.subplots()
    axes.plot(np.arange(1, len(errors) + 1), errors, color=COLOURS[0], marker=".")
    axes.axvline(k, color=COLOURS[1], linestyle="--", label=f"k = {k}")
    axes.set(xlabel="k", ylabel="Leave-one-out error")
    axes.legend()


def _shares(panel: Any, facts: dict[str, Any]) -> None:
    titles = {"metric_shares": "Share of the weight", "feature_relevance": "Relevance"}
    for axes, (key, title) in zip(panel.subplots(1, 2), titles.items(), strict=True):
        names = list(facts[key])[:_MOST_BARS]
        axes.barh(range(len(names)), [facts[key][name] for name in names], color=COLOURS[0])
        axes.set_yticks(range(len(names)), map(printable, names))
        axes.invert_yaxis()
        axes.set(xlabel=title, ylabel=key.partition("_")[0].capitalize())
