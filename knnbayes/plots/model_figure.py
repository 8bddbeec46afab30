"""The picture of a fitted model.

Two features are mapped whole. Of more, no slice is true to the rows, so the rows are drawn alone.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.metrics.maps import squared_distances
from knnbayes.model import Model
from knnbayes.pipeline.cases import single_rows
from knnbayes.pipeline.predict import Answers
from knnbayes.pipeline.results import first_best
from knnbayes.pipeline.summary import summarise
from knnbayes.plots.canvas import COLOURS, canvas, check_plot_file, key_below, look, printable
from knnbayes.plots.feature_figure import draw_spectrum
from knnbayes.requests import Predicting
from knnbayes.studies.relevance import balanced_sample
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.seeds import stream
from knnbayes.tables.schema import QueryBlock

_MOST_ROWS = 1_000
_MOST_NAMED = 5
_GRID = 70
_NEAR = 10
_LEAST_SHARE = 0.05
"""A metric with less of the weight does not show how the model works."""
_TAG = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0.4}
_POINTER = {
    "bbox": _TAG,
    "fontsize": 7,
    "textcoords": "offset points",
    "in_layout": False,
    "arrowprops": {"arrowstyle": "-", "linewidth": 0.4},
}
# Pale and grey, so that colour is left to the classes.
_SHADING = {"cmap": "Greys", "vmin": 0, "vmax": 1, "alpha": 0.65, "rasterized": True}

_MOST_TRACED, _MOST_BARS = 2_000, 12


@dataclass(frozen=True)
class Plane:
    """Where some of the training rows lie on the page."""

    places: Floats
    truth: Ints
    held_out: Floats
    """The probabilities that each row is given without its own label."""
    names: tuple[str, str]
    caption: str
    is_whole_space: bool
    row_names: list[str]

    @property
    def predicted(self) -> Ints:
        return first_best(self.held_out)

    @property
    def own(self) -> Floats:
        """The held-out probability of each row's true class."""
        return self.held_out[np.arange(len(self.truth)), self.truth]

    @property
    def mark_size(self) -> float:
        return float(np.clip(6_000 / len(self.truth), 12, 28))


def plane_of(model: Model) -> Plane:
    """The two features themselves if that is all there are, or else two principal components in the model's metric.

    Of several metrics, that one is shown in which the predictions are easiest to see.
    """
    training = model.training
    features = training.schema.features
    shown = balanced_sample(training.strata[model.scored.rows], _MOST_ROWS, stream(0, 0))
    rows = model.scored.rows[shown]
    truth = training.labels[rows]
    held_out = model.scored.probabilities[shown]
    sample = "The training rows" if len(rows) == len(training.labels) else f"{len(rows):,} rows, sampled by class,"
    row_names = training.row_names(rows)
    if len(features) == 2 and not any(feature.categories for feature in features):
        names = printable(features[0].name), printable(features[1].name)
        return Plane(
            training.values[rows], truth, held_out, names, f"{sample} are drawn by their two features", True, row_names
        )

    points = model.classifier.rows.points[rows]
    metrics = [metric for share, metric in model.classifier.learned_metrics() if share >= _LEAST_SHARE]
    views = {f"the model's {metric.name} metric": _components(metric.apply(points)) for metric in metrics}
    if not views:
        learned = model.learned_metric
        views = {
            f"the model's {learned.name} metric" if learned else "the space of all their features": _components(points)
        }
    space = max(views, key=lambda name: _neighbour_agreement(views[name][0], first_best(held_out)))
    places, explained = views[space]
    caption = f"{sample} are drawn in {space}. These two directions hold {explained:.0%} of their variance"
    return Plane(places, truth, held_out, ("Principal component 1", "Principal component 2"), caption, False, row_names)


def draw_maps(panel: Any, model: Model, level: float) -> None:
    """What is predicted, and beside it how surely."""
    plane = plane_of(model)
    both = panel.subplots(1, 2)
    if plane.is_whole_space:
        _whole_space(panel, both, plane, model, level)
        return
    # An interval at a training row has seen its label, and would be too narrow. The held-out probability has not.
    draw_rows(panel, both[0], plane, model.classes)
    order = np.argsort(-plane.own)
    dots = both[1].scatter(*plane.places[order].T, plane.mark_size, plane.own[order], cmap="cividis", vmin=0, vmax=1)
    panel.colorbar(dots, ax=both[1])
    both[0].set(title="True class, with the worst mistakes named")
    both[1].set(title="Probability of the true class, with the row held out", xlabel=plane.names[0])
    panel.suptitle(plane.caption, fontsize=9)


def draw_rows(panel: Any, axes: Any, plane: Plane, classes: tuple[str, ...]) -> None:
    """Each row in the colour of its true class, with a ring where its held-out prediction is wrong."""
    wrong = plane.places[plane.predicted != plane.truth]
    marks = _scatter(axes, plane, len(classes))
    rings = axes.scatter(*wrong.T, 3 * plane.mark_size, facecolors="none", edgecolors="0.15", linewidths=0.5)
    key_below(panel, [*marks, rings], [*classes, "wrongly predicted"])
    _name_mistakes(axes, plane)


def _name_mistakes(axes: Any, plane: Plane) -> None:
    """The rows whose true class got the least probability. A higher row's tag is lifted more, to keep them apart."""
    wrong = np.flatnonzero(plane.predicted != plane.truth)
    worst = wrong[np.argsort(plane.own[wrong], kind="stable")[:_MOST_NAMED]]
    for place, row in enumerate(worst[np.argsort(plane.places[worst, 1])]):
        axes.annotate(printable(plane.row_names[row]), plane.places[row], (14, 13 * place - 20), **_POINTER)


def _components(points: Floats) -> tuple[Floats, float]:
    """The points on their first two principal components, and the share of the variance that those hold."""
    left, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    spreads /= np.linalg.norm(spreads) or 1
    return np.pad(left * spreads * np.sqrt(len(points)), ((0, 0), (0, 1)))[:, :2], float(spreads[:2] @ spreads[:2])


def _neighbour_agreement(places: Floats, predicted: Ints) -> float:
    """How often rows that lie near one another on the page have the same prediction."""
    nearest = np.argpartition(squared_distances(places, places), min(_NEAR, len(places) - 1), axis=1)[:, :_NEAR]
    return float(np.mean(predicted[nearest] == predicted[:, None]))


def _scatter(axes: Any, plane: Plane, class_count: int) -> list[Any]:
    axes.set(xlabel=plane.names[0], ylabel=plane.names[1])
    return [
        axes.scatter(*plane.places[plane.truth == label].T, plane.mark_size, linewidths=0, **look(label))
        for label in range(class_count)
    ]


def _whole_space(panel: Any, both: Any, plane: Plane, model: Model, level: float) -> None:
    classes = model.classes
    low = np.nanmin(plane.places, axis=0)
    high = np.nanmax(plane.places, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, _GRID).T
    places = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    prediction = Answers(model, Predicting(interval="confidence", level=level, extrapolate=True)).of(
        QueryBlock(places), single_rows(places)
    )
    assert prediction.lower is not None and prediction.upper is not None
    probabilities = prediction.probabilities
    widths = prediction.upper - prediction.lower
    winners = first_best(probabilities)
    two = len(classes) == 2
    shown = np.arange(len(places)), np.ones_like(winners) if two else winners
    for axes, values in zip(both, (probabilities, widths), strict=True):
        panel.colorbar(axes.pcolormesh(across, up, values[shown].reshape(_GRID, _GRID), **_SHADING), ax=axes)
        for label in np.unique(winners)[1:]:
            lead = probabilities[:, label] - np.delete(probabilities, label, axis=1).max(axis=1)
            axes.contour(across, up, lead.reshape(_GRID, _GRID), [0], colors="black", linewidths=0.6)
        marks = _scatter(axes, plane, len(classes))
        for label in np.flatnonzero(np.bincount(winners) > _GRID) if not two else ():
            axes.text(
                *_middle(places[winners == label]), printable(classes[label]), ha="center", va="center", bbox=_TAG
            )
    both[0].set(
        title=f"Probability of {printable(classes[1]) if two else 'the likeliest class'}, and the worst mistakes"
    )
    both[1].set(title=f"Width of its {level:.0%} confidence interval")
    _name_mistakes(both[0], plane)
    key_below(panel, marks, list(classes))


def _middle(places: Floats) -> Floats:
    return places[np.argmin(np.abs(places - np.median(places, axis=0)).sum(axis=1))]


def plot_model(model: Model, level: float, path: Path) -> None:
    check_plot_file(path)
    model.require_classes("plot")
    facts = summarise(model)
    heights = [2, 2.5, 3] if model.training.schema.spectrum else [2, 3]
    with canvas(path, 11, 1.6 * sum(heights)) as figure:
        top, *middle, bottom = figure.subfigures(len(heights), 1, height_ratios=heights)
        for panel in middle:
            draw_spectrum(panel, facts, model.training.schema)
        figure.suptitle(f"{model.settings.model} ({model.diagnostics.method}), {len(model.training.labels):,} rows")
        if draws := model.draws:
            _posterior(top, draws, facts["independent_draws"])
        elif (errors := model.classifier.error_curve()) is not None:
            draw_errors(top, errors, facts["parameters"]["k"]["mean"])
        else:
            _shares(top, facts)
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
