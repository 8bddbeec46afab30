"""The picture of a fitted model."""

from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.pipeline.describe import summarise
from knnbayes.pipeline.model import StoredModel
from knnbayes.plots.canvas import COLOURS, canvas, look, printable
from knnbayes.plots.plane import plane_of
from knnbayes.uncertainty.intervals import confidence_bounds, enclosing

_GRID, _MOST_TRACED, _MOST_BARS, _MOST_NAMED_CLASSES = 70, 2_000, 12, 77
_TAG = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0.4}


def plot_model(model: StoredModel, level: float, path: Path) -> None:
    with canvas(path, 11, 8) as figure:
        top, bottom = figure.subfigures(2, 1, height_ratios=[2, 3])
        figure.suptitle(f"{model.settings.model} ({model.fitted.findings.method}), {len(model.training.labels):,} rows")
        if draws := model.fitted.classifier.parameter_draws():
            _posterior(top, draws)
        elif (errors := model.fitted.classifier.error_curve()) is not None:
            _errors(top.subplots(), errors, summarise(model)["parameters"]["k"]["mean"])
        else:
            _shares(top, summarise(model))
        _maps(bottom, model, level)


def _posterior(panel: Any, draws: dict[str, np.ndarray]) -> None:
    reach = list(draws)[1]
    axes = panel.subplot_mosaic(
        [["beta", "beta draws", "joint"], [reach, f"{reach} draws", "joint"]], width_ratios=[3, 2, 2]
    )
    for name, values in draws.items():
        kept = np.arange(0, values.shape[1], -(-values.shape[1] // _MOST_TRACED))
        for number, chain in enumerate(values):
            axes[name].plot(kept, chain[kept], color=look(number)["color"], linewidth=0.4, alpha=0.7)
        axes[name].set(xlabel="Draw (one colour for each chain)", ylabel=name)
        bins = np.arange(values.min() - 0.5, values.max() + 1) if name == "k" else 40
        axes[f"{name} draws"].hist(values.ravel(), bins, density=True, color=COLOURS[0])
        axes[f"{name} draws"].set(xlabel=name, ylabel="Posterior density")
    step = -(-draws["beta"].size // (2 * _MOST_TRACED))
    axes["joint"].plot(
        *(values.ravel()[::step] for values in draws.values()), ".", color=COLOURS[0], markersize=2, alpha=0.3
    )
    axes["joint"].set(xlabel="beta", ylabel=reach)


def _errors(axes: Any, errors: np.ndarray, k: int) -> None:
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


def _middle(places: np.ndarray) -> np.ndarray:
    return places[np.argmin(np.abs(places - np.median(places, axis=0)).sum(axis=1))]


def _maps(panel: Any, model: StoredModel, level: float) -> None:
    plane, classes = plane_of(model), model.training.schema.classes
    low, high = np.nanmin(plane.places, axis=0), np.nanmax(plane.places, axis=0)
    margin = np.where(high - low > 1e-9 * np.max(high - low), 0.05 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, _GRID).T
    places = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    points = plane.origin + places @ plane.axes
    probabilities = model.fitted.predictor.probabilities(model.fitted.map(points))
    lower, upper = enclosing(confidence_bounds(model.fitted, level)[0](points), probabilities)
    winners = probabilities.argmax(axis=1)
    two = len(classes) == 2
    shown = np.arange(len(points)), np.full(len(points), model.training.class_codes[1]) if two else winners
    layers = {
        f"Probability of {printable(classes[1]) if two else 'the likeliest class'}": probabilities[shown],
        f"Width of its {level:.0%} confidence interval": (upper - lower)[shown],
    }
    for axes, (title, values) in zip(panel.subplots(1, 2), layers.items(), strict=True):
        # The map is grey and pale, so that colour is left to the classes.
        mesh = axes.pcolormesh(
            across, up, values.reshape(_GRID, _GRID), cmap="Greys", vmin=0, vmax=1, alpha=0.65, rasterized=True
        )
        panel.colorbar(mesh, ax=axes)
        for code in np.unique(winners)[1:]:
            lead = probabilities[:, code] - np.delete(probabilities, code, axis=1).max(axis=1)
            axes.contour(across, up, lead.reshape(_GRID, _GRID), [0], colors="black", linewidths=0.6)
        size = np.clip(6_000 / len(plane.labels), 7, 24)
        marks = [
            axes.scatter(
                *plane.places[plane.labels == label].T, size, edgecolors="white", linewidths=0.25, **look(label)
            )
            for label in range(len(classes))
        ]
        for code in np.flatnonzero(np.bincount(winners) > _GRID) if not two else ():
            name = classes[list(model.training.class_codes).index(code)]
            axes.text(*_middle(places[winners == code]), printable(name), ha="center", va="center", bbox=_TAG)
        axes.set(title=title, xlabel=printable(plane.names[0]), ylabel=printable(plane.names[1]))
    if not plane.is_whole_space:
        panel.suptitle("The maps are a slice through the rows' mean, with the rows projected onto it", fontsize=9)
    if len(classes) <= _MOST_NAMED_CLASSES:
        names = [printable(name) for name in classes]
        columns = min(len(classes), 110 // (max(map(len, names)) + 7))
        panel.legend(marks, names, loc="outside lower center", ncols=columns, markerscale=np.sqrt(40 / size))
