"""How far a new row lies from the training rows, against how far they lie from the rows of other groups."""

from collections.abc import Callable
from functools import partial

import numpy as np

from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.features.splits import evenly_spaced, inner_folds
from knnbayes.metrics import learners
from knnbayes.metrics.maps import Metric
from knnbayes.neighbours.search import Searcher
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.workers import Workers

_PAIRS_AFFORDED, _FEWEST_ROWS = 40_000_000, 2_000
MOST_REFERENCE_ROWS = 5_000
_MOST_ROWS_TO_LEARN_FROM, _MOST_HELD_OUT = 800, 1_500
_PAIRS_PER_BLOCK = 1 << 20
_LEARNERS: tuple[Callable[[Rows], Metric], ...] = (
    learners.weighted_metric,
    learners.rank_metric,
    learners.whitened_metric,
    partial(learners.whitened_metric, shrinkage=0.01, off_span=0.1),
    learners.class_metric,
)
"""An unseen class can differ in any way, so every metric has a say, and not only those that part the known classes."""
_NEAREST = 2
"""Two rows are steadier than one, and the smallest classes have no more."""
_LEAST_SEPARATION, _LEAST_SPREAD = 1e-9, 0.05
_RESIDUAL_HANDICAP = 1.0
"""In spreads. The residual decides only when it is clearly out, and so takes little of the false alarms allowed."""


def nearest_distances(rows: Rows, metric: str) -> Floats:
    """From evenly spaced training rows, all unless there are many, to the nearest row of another group."""
    count = len(rows.labels)
    sample, units = evenly_spaced(count, max(_PAIRS_AFFORDED // count, _FEWEST_ROWS)), rows.units()
    starts = np.flatnonzero(np.diff(sites := site_of_each_row(rows.points), prepend=-1))
    least, greatest = np.minimum.reduceat(units, starts), np.maximum.reduceat(units, starts)
    owners, distances = np.where(least == greatest, least, -1), np.zeros(len(sample))
    alone = owners[sites[sample]] >= 0
    searcher = Searcher(rows.points[starts], metric, rows.resolution)
    lists = searcher.nearest(rows.points[sample[alone]], rows.largest_group() + 1)
    others = np.flatnonzero(owners[lists.neighbours] != np.repeat(units[sample[alone]], np.diff(lists.offsets)))
    distances[alone] = lists.distances[others[np.searchsorted(others, lists.offsets[:-1])]]
    return distances


class PlainNovelty:
    """The distance to the nearest training row, before any learned metric."""

    def __init__(self, rows: Rows, metric: str, own_distances: Floats) -> None:
        distinct = np.diff(site_of_each_row(rows.points), prepend=-1) > 0
        self._searcher = Searcher(rows.points[distinct], metric, rows.resolution)
        self.held_out = own_distances * (1 + 1e-9) + rows.resolution
        self.held_out_rows = evenly_spaced(len(rows.labels), len(own_distances))

    def scores(self, points: Floats) -> Floats:
        lists = self._searcher.nearest(points, 1)
        return lists.distances[lists.offsets[:-1]]


class LearnedNovelty:
    """The mean log distance to the nearest rows over several learned metrics, or the residual that they all leave out.

    A metric flatters the rows that it was learned from, so a held-out row is scored in metrics made without it.
    """

    def __init__(self, rows: Rows, seed: int, workers: Workers) -> None:
        plan, units = inner_folds(rows, seed, _MOST_ROWS_TO_LEARN_FROM, MOST_REFERENCE_ROWS), rows.units()
        chosen, reference = evenly_spaced(len(units), _MOST_HELD_OUT), rows.points[plan.validated]

        def measure(fold: int) -> Floats:
            tested, others = chosen[plan.folds[chosen] == fold], plan.sample[plan.folds[plan.sample] != fold]
            gauges = _Gauges(rows.subset(others if len(others) else plan.sample), reference)
            return gauges.read(rows.points[tested], (units[tested], units[plan.validated]))

        readings = np.concatenate(list(workers.map(measure, np.unique(plan.folds[chosen]).tolist(), "Novelty")))
        self._gauges, self._each = _Gauges(rows.subset(plan.sample), reference), _standardiser(readings)
        self._mean = _standardiser(self._each(readings)[:, :-1].mean(axis=1))
        self.held_out = self._combined(readings) + 1e-9
        self.held_out_rows = chosen[np.argsort(plan.folds[chosen], kind="stable")]

    def scores(self, points: Floats) -> Floats:
        return self._combined(self._gauges.read(points))

    def _combined(self, readings: Floats) -> Floats:
        standardised = self._each(readings)
        return np.maximum(self._mean(standardised[:, :-1].mean(axis=1)), standardised[:, -1] - _RESIDUAL_HANDICAP)


class _Gauges:
    def __init__(self, sample: Rows, reference: Floats) -> None:
        self._metrics = [(metric, metric.apply(reference)) for metric in (learn(sample) for learn in _LEARNERS)]
        self._reference_count, self._centre = len(reference), sample.points.mean(axis=0)
        _, strengths, axes = np.linalg.svd(sample.points - self._centre, full_matrices=False)
        self._axes = axes[strengths > 1e-8 * strengths[0]][: min(len(sample.labels) // 2, learners.MOST_DIMENSIONS)]
        self._variance = (strengths**2).sum() / len(sample.labels) or 1.0

    def read(self, points: Floats, units: tuple[Ints, Ints] | None = None) -> Floats:
        """(points, metrics + 1) log squared distances. Rows of a point's own unit, if given, are not its neighbours."""
        readings, step = np.empty((len(points), len(_LEARNERS) + 1)), _PAIRS_PER_BLOCK // self._reference_count
        for block in (slice(start, start + step) for start in range(0, len(points), step)):
            for place, (metric, reference) in enumerate(self._metrics):
                separations = metric.separations(metric.apply(points[block]), reference)
                if units:
                    separations[units[0][block, None] == units[1]] = separations.max()
                nearest = min(_NEAREST, len(reference))
                readings[block, place] = np.partition(separations, nearest - 1, axis=1)[:, :nearest].mean(axis=1)
        centred = points - self._centre
        readings[:, -1] = ((centred - centred @ self._axes.T @ self._axes) ** 2).sum(axis=1) / self._variance
        return np.log(np.clip(readings, _LEAST_SEPARATION, 1e300))


def _standardiser(held_out: Floats) -> Callable[[Floats], Floats]:
    """To a scale with the median at 0 and the ninth decile at 1, as only the upper tail matters."""
    median, decile = np.quantile(held_out, [0.5, 0.9], axis=0)
    return lambda values: (values - median) / np.maximum(decile - median, _LEAST_SPREAD)
