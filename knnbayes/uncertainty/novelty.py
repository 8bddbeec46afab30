"""How far a new row lies from the training rows, against how far they lie from the rows of other groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from knnbayes import tuning
from knnbayes.features.inner_folds import Fold, inner_folds
from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.features.spectra import Spectrum
from knnbayes.features.splits import evenly_spaced
from knnbayes.metrics import learners
from knnbayes.metrics.maps import Metric, SpatialMetric
from knnbayes.neighbours.search import Searcher
from knnbayes.support.arrays import Floats, Ints, block_slices
from knnbayes.support.workers import Workers

_PAIRS_AFFORDED = 40_000_000
_FEWEST_ROWS = 2_000
MOST_REFERENCE_ROWS = 5_000
_MOST_ROWS_TO_LEARN_FROM = 800
_MOST_HELD_OUT = 1_500
_MOST_SPECTRA = 120
_FOLDS = 10
"""With fewer, a fold's metrics are clearly worse than the whole table's, so the threshold is too high."""
_PAIRS_PER_BLOCK = 1 << 20
_LEARNERS: tuple[Callable[[Rows], Metric], ...] = (
    learners.weighted_metric,
    learners.rank_metric,
    learners.whitened_metric,
    partial(learners.whitened_metric, shrinkage=0.01, off_span=0.1),
    learners.class_metric,
)
"""An unseen class can differ in any way, so every metric has a say, and not only those that part the known classes."""
_ONE_CLASS_SHRINKAGE = 0.01
"""One class gives those learners nothing to learn from, so its own covariance is the metric."""
_SMOOTHING = 0.008
"""The standard deviation of a Gaussian filter, as a share of the spectrum."""
_ROWS_PER_KNOT = 16
"""In the rank metric. With a knot at every row, the training rows would be more evenly spaced than new ones."""
_NEAREST = 2
"""Two rows are steadier than one, and the smallest classes have no more."""
_LEAST_DISTANCE = 1e-9
_LEAST_SPREAD = 0.05
_RESIDUAL_HANDICAP = 1.0
"""In spreads. The residual decides only when it is clearly out, and so takes little of the false alarms allowed."""


def nearest_distances(rows: Rows, metric: str) -> Floats:
    """From evenly spaced training rows, all unless there are many, to the nearest row of another group."""
    count = len(rows.labels)
    sample = evenly_spaced(count, max(_PAIRS_AFFORDED // count, _FEWEST_ROWS))
    units = rows.units()
    # A site is a set of identical rows. One that several units share has no owner, and its rows the distance 0.
    sites = site_of_each_row(rows.points)
    starts = np.flatnonzero(np.diff(sites, prepend=-1))
    least = np.minimum.reduceat(units, starts)
    owners = np.where(least == np.maximum.reduceat(units, starts), least, -1)
    alone = owners[sites[sample]] >= 0
    searcher = Searcher(rows.points[starts], metric, rows.resolution, owners)
    lists = searcher.nearest_outside(rows.points[sample[alone]], units[sample[alone]], 1)
    distances = np.zeros(len(sample))
    distances[alone] = lists.distances[lists.offsets[:-1]]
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


def fit_residual(rows: Rows) -> tuple[Callable[[Floats], Floats], Floats]:
    """The distance from the span of the first principal components, as a function and for held-out training rows.

    Spectra vary in few directions. Another instrument moves them off those, although hardly further from one another.
    """
    sample = evenly_spaced(len(rows.labels), _MOST_SPECTRA)
    folds = np.unique(rows.units(), return_inverse=True)[1] % 4
    spans = []
    for fold in range(4):
        points = rows.points[sample[folds[sample] != fold]]
        centre = points.mean(axis=0)
        spans.append((centre, np.linalg.svd(points - centre, full_matrices=False)[2][: min(10, len(points) // 3)]))

    def residuals(points: Floats) -> Floats:
        return np.array([np.linalg.norm(points - c - (points - c) @ axes.T @ axes, axis=1) for c, axes in spans])

    return lambda points: residuals(points).mean(axis=0), residuals(rows.points)[folds, np.arange(len(folds))]


class LearnedNovelty:
    """The mean log distance to the nearest rows over several learned metrics, or the residual that they all leave out.

    A metric flatters the rows that it was learned from, so a held-out row is scored in metrics made without it.
    """

    def __init__(self, rows: Rows, spectrum: Spectrum | None, workers: Workers) -> None:
        plan = inner_folds(rows, 0, _MOST_ROWS_TO_LEARN_FROM, MOST_REFERENCE_ROWS, _FOLDS)
        sampled = np.sort(plan.sample)
        units = rows.units()
        chosen = evenly_spaced(len(units), _MOST_HELD_OUT)
        reference = rows.points[plan.validated]
        is_one_class = np.ptp(rows.labels) == 0

        learn_metrics = _LEARNERS
        if not is_one_class:
            # A fold is a stripe, and so leaves a hole. Ranks made without it would squeeze its rows together.
            ranks = learners.rank_metric(rows.subset(sampled), len(sampled) // _ROWS_PER_KNOT + 2)
            learn_metrics = tuple((lambda _: ranks) if learn is learners.rank_metric else learn for learn in _LEARNERS)

        def learned_from(some: Ints) -> _Distances:
            sample = rows.subset(some)
            if is_one_class:
                return _Distances([_one_class_metric(sample.points, spectrum)], sample.points, reference)
            return _Distances([learn(sample) for learn in learn_metrics], sample.points, reference)

        def held_out_distances(fold: Fold) -> Floats:
            tested = chosen[fold.is_tested]
            distances = learned_from(np.sort(fold.sample) if len(fold.sample) else sampled)
            return distances.logs(rows.points[tested], (units[tested], units[plan.validated]))

        logs = np.concatenate(list(workers.map(held_out_distances, plan.split(chosen), "Novelty")))
        self._distances = learned_from(sampled)
        self._standardise_each = _standardiser(logs)
        self._standardise_mean = _standardiser(self._standardise_each(logs)[:, :-1].mean(axis=1))
        self.held_out = self._combined(logs) + 1e-9
        self.held_out_rows = chosen[np.argsort(plan.folds[chosen], kind="stable")]

    def scores(self, points: Floats) -> Floats:
        return self._combined(self._distances.logs(points))

    def _combined(self, logs: Floats) -> Floats:
        """max(the standardised mean of the metrics' standardised logs, the residual's less its handicap)."""
        standardised = self._standardise_each(logs)
        of_metrics = self._standardise_mean(standardised[:, :-1].mean(axis=1))
        return np.maximum(of_metrics, standardised[:, -1] - _RESIDUAL_HANDICAP)


@dataclass(frozen=True)
class _Mahalanobis(SpatialMetric):
    """Distance under S + shrinkage * (mean variance) * I, which also counts directions that the rows do not span.

    A principal axis with v times the mean variance is shortened by the factor sqrt(shrinkage / (shrinkage + v)).
    """

    transform: Callable[[Floats], Floats]
    """What is done to the points first. It centres the training rows."""
    axes: Floats
    factors: Floats

    def apply(self, points: Floats) -> Floats:
        moved = self.transform(points)
        return moved - (moved @ self.axes.T * (1 - self.factors)) @ self.axes


def _one_class_metric(points: Floats, spectrum: Spectrum | None) -> _Mahalanobis:
    centre = points.mean(axis=0)
    transform = _smoothing(points, spectrum) if spectrum else lambda some: some - centre
    _, singular_values, axes = np.linalg.svd(transform(points), full_matrices=False)
    variances = singular_values**2 / (np.sum(singular_values**2) or 1.0) * points.shape[1]
    return _Mahalanobis(transform, axes, np.sqrt(_ONE_CLASS_SHRINKAGE / (_ONE_CLASS_SHRINKAGE + variances)))


def _smoothing(points: Floats, spectrum: Spectrum) -> Callable[[Floats], Floats]:
    """Centres points, and smooths their spectrum in its own units: scaled by column, its noise would count as signal.

    The spectrum keeps its share of the variance of these `points`, beside any other features.
    """
    from scipy.ndimage import gaussian_filter1d

    centre = points.mean(axis=0)
    columns = spectrum.coordinates

    def curves(some: Floats) -> Floats:
        return gaussian_filter1d((some - centre)[:, columns] * spectrum.units, _SMOOTHING * len(columns))

    factor = np.linalg.norm((points - centre)[:, columns]) / (np.linalg.norm(curves(points)) or 1.0)

    def transform(some: Floats) -> Floats:
        moved = some - centre
        moved[:, columns] = factor * curves(some)
        return moved

    return transform


class _Distances:
    """To the nearest `reference` points in each metric, and to the span of a `sample`'s principal components."""

    def __init__(self, metrics: Sequence[Metric | _Mahalanobis], sample: Floats, reference: Floats) -> None:
        self._metrics = [(metric, metric.apply(reference)) for metric in metrics]
        self._reference_count = len(reference)
        self._centre = sample.mean(axis=0)
        _, singular_values, axes = np.linalg.svd(sample - self._centre, full_matrices=False)
        most_axes = min(len(sample) // 2, tuning.MOST_DIMENSIONS)
        self._axes = axes[singular_values > 1e-8 * singular_values[0]][:most_axes]
        self._variance = (singular_values**2).sum() / len(sample) or 1.0

    def logs(self, points: Floats, units: tuple[Ints, Ints] | None = None) -> Floats:
        """(points, metrics + 1) log squared distances. Rows of a point's own unit, if given, are not its neighbours."""
        squares = np.empty((len(points), len(self._metrics) + 1))
        nearest = min(_NEAREST, self._reference_count)
        for block in block_slices(len(points), _PAIRS_PER_BLOCK // self._reference_count):
            for place, (metric, reference) in enumerate(self._metrics):
                distances = metric.squared_distances(metric.apply(points[block]), reference)
                if units:
                    distances[units[0][block, None] == units[1]] = distances.max()
                squares[block, place] = np.partition(distances, nearest - 1, axis=1)[:, :nearest].mean(axis=1)
        centred = points - self._centre
        squares[:, -1] = ((centred - centred @ self._axes.T @ self._axes) ** 2).sum(axis=1) / self._variance
        return np.log(np.clip(squares, _LEAST_DISTANCE, 1e300))


def _standardiser(held_out: Floats) -> Callable[[Floats], Floats]:
    """To a scale with the median at 0 and the ninth decile at 1, as only the upper tail matters."""
    median, decile = np.quantile(held_out, [0.5, 0.9], axis=0)
    return lambda values: (values - median) / np.maximum(decile - median, _LEAST_SPREAD)
