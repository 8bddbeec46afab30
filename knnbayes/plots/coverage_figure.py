"""The picture of a coverage study, after figures 2, 3, 4 and 6 of the coverage paper."""

from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.plots.canvas import COLOURS, canvas, look, printable
from knnbayes.studies.coverage import Coverage


def plot_coverage(study: Coverage, path: Path) -> None:
    count = len(study.names)
    figures = study.by_point()
    truth = study.truth.ravel()
    with canvas(path, 11, 3.6 + 3 * count) as figure:
        top, bottom = figure.subfigures(2, 1, height_ratios=[3.6, 3 * count])
        _design(top, study)
        for number, (estimates, coverages, lengths) in enumerate(bottom.subplots(count, 3, squeeze=False)):
            own = {key: values[number].ravel() for key, values in figures.items()}
            estimates.plot(truth, own["estimate"], ".", color=COLOURS[0], alpha=0.6)
            estimates.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
            estimates.set(xlabel="True probability", ylabel="Mean estimate", title=study.names[number])
            coverages.hist(own["coverage"], np.linspace(0, 1, 21), color=COLOURS[0])
            coverages.axvline(study.level, color=COLOURS[1], linestyle="--")
            coverages.set(xlabel="Coverage", ylabel="Test points", title=f"Mean coverage {own['coverage'].mean():.2f}")
            lengths.plot(4 * own["sd"], own["length"], ".", color=COLOURS[0], alpha=0.6)
            for slope, style in ((1, "-"), (0.5, ":")):
                lengths.axline(
                    (0, 0), slope=slope, color="grey", linewidth=0.8, linestyle=style, label=f"slope {slope}"
                )
            lengths.legend(loc="upper left")
            lengths.set(xlabel="Four standard deviations of the estimate", ylabel="Mean interval length")


def _design(panel: Any, study: Coverage) -> None:
    scenario = study.scenario
    rows, points = panel.subplots(1, 2, sharex=True, sharey=True)
    table = scenario.sample(np.random.default_rng(0), min(scenario.rows, 2_000))
    for label, name in enumerate(scenario.classes):
        rows.scatter(*_first_two(table.values[table.labels == label]), 10, label=printable(name), **look(label))
    if study.points.shape[1] == 2:
        across, up = np.meshgrid(*np.linspace(table.values.min(axis=0), table.values.max(axis=0), 100).T)
        truth = scenario.truth(np.column_stack([across.ravel(), up.ravel()]))[:, -1].reshape(across.shape)
        rows.contour(across, up, truth, [0.5], colors="black", linewidths=0.8)
        points.clabel(points.contour(across, up, truth, [0.1, 0.5, 0.9], colors="grey", linewidths=0.6))
    rows.legend(ncols=-(-len(scenario.classes) // 9))
    dots = points.scatter(*_first_two(study.points), 14, study.truth[:, -1], cmap="cividis", vmin=0, vmax=1)
    panel.colorbar(dots, ax=points, label=f"True probability of {printable(study.classes[-1])}")
    for axes, title in ((rows, "One training table"), (points, "The test points")):
        axes.set(title=title, xlabel="x1", ylabel="x2" if study.points.shape[1] > 1 else "")


def _first_two(values: np.ndarray) -> np.ndarray:
    return np.column_stack([values, np.zeros(len(values))]).T[:2]
