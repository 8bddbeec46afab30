"""The picture of a fitted model."""

from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.pipeline.describe import summarise
from knnbayes.pipeline.model import StoredModel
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
            _posterior(top, draws)
        elif (errors := model.fitted.classifier.error_curve()) is not None:
            draw_errors(top, errors, summarise(model)["parameters"]["k"]["mean"])
        else:
            _shares(top, summarise(model))
        draw_maps(bottom, model, level)


def _posterior(panel: Any, draws: dict[str, np.ndarray]) -> None:
    reach = list(draws)[1]
    axes = panel.subplot_mosaic(
        [["beta", "beta draws", "joint"], [reach, f"{reach} draws", "joint"]], width_ratios=[3, 2, 2]
    )
    for name, values in draws.items():
        draw_parameter(axes[name], axes[f"{name} draws"], name, values)
    step = -(-draws["beta"].size // (2 * _MOST_TRACED))
    axes["joint"].plot(
        *(values.ravel()[::step] for values in draws.values()), ".", color=COLOURS[0], markersize=2, alpha=0.3
    )
    axes["joint"].set(xlabel="beta", ylabel=reach)


def draw_parameter(trace: Any, density: Any, name: str, draws: np.ndarray) -> None:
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
