"""The picture of a cross-validation: error against k, and reliability."""

from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.plots.canvas import canvas, look
from knnbayes.studies.comparison import Comparison
from knnbayes.support.arrays import Floats

_BINS, _FEWEST_IN_BIN = 10, 15
_DASHES = ("--", "-.", ":")


def plot_comparison(comparison: Comparison, path: Path) -> None:
    with canvas(path, 10, 4.9) as figure:
        errors, reliability = figure.subplots(1, 2)
        curve, scores = comparison.curve(), comparison.scores()
        errors.plot(curve["k"], curve["error"], color="grey", marker=".", label="majority vote at each k")
        reliability.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
        happened = comparison.truth[:, None] == np.arange(comparison.training.class_count)
        for number, (model, method) in enumerate(comparison.names):
            label = f"{model} ({method})"
            errors.axhline(
                scores["error"][number], color=look(number)["color"], linestyle=_DASHES[number % 3], label=label
            )
            _reliability(reliability, comparison.probabilities[number].ravel(), happened.ravel(), label, number)
        errors.set(xlabel="k", ylabel="Held-out error", title="Error against k")
        reliability.set(xlabel="Predicted probability", ylabel="Share that were of that class", title="Reliability")
        for axes in (errors, reliability):
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)


def _reliability(axes: Any, probabilities: Floats, happened: np.ndarray, label: str, number: int) -> None:
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    for sparse in range(_BINS - 1):
        if np.sum(bins == sparse) < _FEWEST_IN_BIN:
            bins[bins == sparse] += 1
    counts = np.bincount(bins)
    means = [np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (probabilities, happened)]
    axes.plot(*means, markersize=4, linewidth=1, label=label, **look(number))
