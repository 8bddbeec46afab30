"""Metrics made from training rows. Each is scaled so that the mean squared distance between two rows is 1."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knnbayes import tuning
from knnbayes.features.ordering import mean_ranks
from knnbayes.features.rows import Rows, independence
from knnbayes.features.splits import evenly_spaced
from knnbayes.metrics.kernel_ridge import KernelRidge, cauchy_kernel, centred_labels
from knnbayes.metrics.maps import ClassMetric, LinearMetric, MatchingMetric, RankMetric, squared_distances
from knnbayes.support.arrays import Floats, Ints

_MOST_KNOTS = 128
_RELEVANCE_STEPS = 2
_SLOPES_FOR_RELEVANCE = 3_000
"""The points, over all the classes, at which the slopes of their votes are measured."""
_FEWEST_PROBES = 50
"""Such points for each class."""
_SHARE_OF_TOTAL_VARIANCE = 0.01
"""Added to the variance within the classes, which is 0 for a coordinate that gives the class away."""
_POOLED_ROWS_FOR_SIZE = 2.0
_NEGLIGIBLE = 1e-12


def plain_metric(rows: Rows) -> LinearMetric:
    """Every coordinate alike."""
    varies = np.ptp(rows.points, axis=0) > 0
    centre = np.where(varies, np.average(rows.points, axis=0, weights=rows.copies), rows.points[0])
    scales = varies / (np.abs(rows.points - centre).max() or 1.0)
    return to_unit_spread(
        LinearMetric("plain", centre, scales, None, normalised(varies * 1.0)), rows.points, rows.copies
    )


def matching_metric(rows: Rows) -> MatchingMetric:
    return MatchingMetric("matching levels", plain_metric(rows))


def weighted_metric(rows: Rows) -> LinearMetric:
    """Each coordinate weighted by how steeply the class shares change along it."""
    plain = plain_metric(rows)
    points = plain.apply(rows.points)
    weights = _feature_weights(points, rows)
    relevance = normalised(weights**2 * points.var(axis=0))
    return to_unit_spread(
        replace(plain, name="weighted", scales=plain.scales * weights, relevance=relevance), rows.points, rows.copies
    )


def rank_metric(rows: Rows, most_knots: int = _MOST_KNOTS) -> RankMetric:
    """Ranks in place of values, weighted as in `weighted_metric`, so that skew and outliers count for nothing."""
    points = mean_ranks(rows).T - 0.5
    orders = np.argsort(points.T, axis=1)
    weights = _feature_weights(points, rows)

    columns = np.sort(np.argsort(-weights.round(12), kind="stable")[: tuning.MOST_DIMENSIONS])
    at_knots = orders[columns][:, evenly_spaced(len(points), most_knots)], columns[:, None]
    metric = RankMetric("ranks", columns, rows.points[at_knots], points[at_knots] * weights[columns, None], np.empty(0))
    # A gap between two sorted values, with a share b of the rows below it, parts a share 2 b (1 - b) of all pairs.
    gaps = np.diff(np.sort(metric.apply(rows.points), axis=0), axis=0)
    below = np.arange(1, len(points)) / len(points)
    mean_distance = ((2 * below * (1 - below)) @ gaps).sum() or 1.0
    return replace(metric, ranks=metric.ranks / mean_distance, relevance=normalised(weights**2 * points.var(axis=0)))


def whitened_metric(rows: Rows, shrinkage: float = 1e-4, off_span: float = 1.0) -> LinearMetric:
    """Mahalanobis distance under (1 - shrinkage) * S + shrinkage * mean variance * I, S the within-class covariance.

    Coordinates are first scaled by their spread within the classes, so the shrinkage is towards the diagonal of S.
    It is repeated as often as a group repeats a row, since S then mostly shows how scans differ, and not subjects.
    Directions in which the class means do not differ are scaled by `off_span` at the end.
    """
    plain = plain_metric(rows)
    shrinkage = 1 - (1 - shrinkage) ** (1 / independence(rows).mean())
    points = plain.apply(rows.points)
    sizes = np.bincount(rows.labels, rows.copies)
    members = (rows.labels == np.flatnonzero(sizes)[:, None]) * rows.copies
    means = members @ points / sizes[sizes > 0, None]
    residuals = points - means[members.argmax(axis=0)]
    spreads = np.sqrt(rows.copies @ (residuals**2 + _SHARE_OF_TOTAL_VARIANCE * points**2) / sizes.sum())
    factors = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)

    principal = factors[:, None] * principal_axes(points * factors)
    means = means @ principal
    residuals = residuals @ principal
    variances, directions = np.linalg.eigh((residuals.T * rows.copies) @ residuals / sizes.sum())
    variances = (1 - shrinkage) * np.maximum(variances, 0) + shrinkage * max(variances.mean(), _NEGLIGIBLE)
    whitening = directions / np.sqrt(variances)

    axes = principal @ whitening
    between = means @ whitening * np.sqrt(sizes[sizes > 0, None])
    relevance = normalised(((axes @ between.T) ** 2).sum(axis=1) * points.var(axis=0))
    if off_span < 1:
        _, strengths, turned = np.linalg.svd(between)
        axes = axes @ turned.T
        axes[:, np.count_nonzero(strengths > 1e-8 * strengths[0]) :] *= off_span
    return to_unit_spread(replace(plain, name="whitened", axes=axes, relevance=relevance), rows.points, rows.copies)


def class_metric(rows: Rows) -> ClassMetric:
    """Points are near when they lie equally far from each class. This tells apart classes that differ in spread.

    In the d whitened dimensions, a class of n rows with covariance S gets the covariance (n * S + d * v * I) / (n + d),
    where v is its mean variance, itself pulled by two rows towards that of all the classes.
    """
    pooled = whitened_metric(rows, tuning.CLASSWISE_SHRINKAGE)
    points = pooled.apply(rows.points)
    members = [np.flatnonzero(rows.labels == label) for label in np.unique(rows.labels)]
    means = np.array([np.average(points[own], axis=0, weights=rows.copies[own]) for own in members])
    residuals = [
        (points[own] - mean) * np.sqrt(rows.copies[own, None]) for own, mean in zip(members, means, strict=True)
    ]
    sizes = np.array([rows.copies[own].sum() for own in members])
    scatters = np.array([(residual**2).sum() for residual in residuals]) / points.shape[1]
    overall = max(scatters.sum() / sizes.sum(), 1e-6)
    variances = (scatters + _POOLED_ROWS_FOR_SIZE * overall) / (sizes + _POOLED_ROWS_FOR_SIZE)

    pooled_rows = points.shape[1]
    floors = pooled_rows * variances / (sizes + pooled_rows)
    # The inverse covariance is I / floor, less a correction along each principal axis of the class (Woodbury).
    axes = []
    for residual, size, floor in zip(residuals, sizes, floors, strict=True):
        _, strengths, directions = np.linalg.svd(residual, full_matrices=False)
        axes.append(directions.T * np.sqrt(1 / floor - 1 / (floor + strengths**2 / (size + pooled_rows))))
    first_axes = np.cumsum([0] + [own.shape[1] for own in axes[:-1]])
    metric = ClassMetric("classwise", pooled, means, 1 / floors, np.hstack(axes), first_axes, np.zeros(len(means)))

    lists = metric.apply(rows.points)
    centre = np.average(lists, axis=0, weights=rows.copies)
    # Rounding alone must not be stretched to a mean squared distance of 1.
    spread = np.sqrt(max(2 * np.average(((lists - centre) ** 2).sum(axis=1), weights=rows.copies), 1e-4))
    return replace(metric, precisions=metric.precisions / spread**2, axes=metric.axes / spread, centre=centre / spread)


def normalised(amounts: Floats) -> Floats:
    """Shares that sum to 1, and are equal when there is nothing to share."""
    total = amounts.sum()
    return amounts / total if total > 0 else np.full(len(amounts), 1 / len(amounts))


def _feature_weights(points: Floats, rows: Rows) -> Floats:
    """Fit the neighbours' vote, weigh each coordinate by the vote's root mean square slope along it, and repeat."""
    weights = np.ones(points.shape[1])
    for _ in range(_RELEVANCE_STEPS):
        squares = np.sum([(slopes**2).sum(axis=0) for slopes in vote_slopes(points * weights, rows)], axis=0)
        weights = np.sqrt(normalised(squares * weights**2))
    return weights


def steep_directions(points: Floats, rows: Rows) -> Floats:
    """(coordinates, directions): as `_feature_weights`, but along any direction, with the steepest last.

    They are the principal axes of the slopes, as in Radhakrishnan et al.'s recursive feature machines.
    """
    directions = principal_axes(points)
    axes: Floats = np.eye(directions.shape[1])
    for _ in range(_RELEVANCE_STEPS):
        slopes = np.vstack(list(vote_slopes(points @ directions @ axes, rows))) @ axes.T
        axes = principal_axes(slopes)
        axes = axes * np.sqrt(normalised(((slopes @ axes) ** 2).sum(axis=0)))
    return directions @ axes


def vote_slopes(points: Floats, rows: Rows) -> Iterator[Floats]:
    """For each class, the (probes, coordinates) slopes of a kernel vote among the points, up to a common factor.

    With the vote f(x) = sum over j of c[j] * k(x, x_j), the slope is in proportion to the sum over j of
    c[j] * k(x, x_j)^2 * (x_j - x).
    """
    sample = np.arange(min(len(points), tuning.MOST_FOR_RELEVANCE))
    rows = rows.subset(sample)
    points = points[sample] - points.mean(axis=0)
    probes = evenly_spaced(len(points), max(_SLOPES_FOR_RELEVANCE // rows.class_count, _FEWEST_PROBES))
    distances = squared_distances(points, points)
    length_scale = tuning.RELEVANCE_SETTING[0] * (distances.mean() or 1.0)
    coefficients = KernelRidge(distances, rows).solve(length_scale, tuning.RELEVANCE_SETTING[1], centred_labels(rows))
    steepness = cauchy_kernel(distances[probes], length_scale) ** 2 * np.sqrt(rows.copies[probes, None])
    # The votes sum to zero, so with two classes the second only repeats the first.
    for column in coefficients.T[: 1 if rows.class_count == 2 else None]:
        yield steepness @ (column[:, None] * points) - (steepness @ column)[:, None] * points[probes]


def principal_axes(points: Floats) -> Floats:
    """Orthonormal columns that span the leading directions of centred points, from the smaller Gram matrix."""
    wide = points.shape[1] > len(points)
    variances, vectors = np.linalg.eigh(points @ points.T if wide else points.T @ points)
    kept = np.flatnonzero(variances > _NEGLIGIBLE * variances[-1])[-tuning.MOST_DIMENSIONS :]
    if len(kept) == 0:
        return np.zeros((points.shape[1], 1))
    return points.T @ (vectors[:, kept] / np.sqrt(variances[kept])) if wide else vectors[:, kept]


def to_unit_spread(metric: LinearMetric, points: Floats, copies: Ints) -> LinearMetric:
    """The metric, scaled so that the mean squared distance between two of the centred points is 1."""
    mean_distance = 2 * np.average((metric.apply(points) ** 2).sum(axis=1), weights=copies)
    return replace(metric, scales=metric.scales / np.sqrt(mean_distance or 1.0))


def class_contrast(rows: Rows) -> Floats:
    """The share of each coordinate's variance that lies between the classes."""
    centred = rows.points - np.average(rows.points, axis=0, weights=rows.copies)
    members = (rows.labels == np.unique(rows.labels)[:, None]) * rows.copies
    between = ((members @ centred) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)
    return between * (np.ptp(rows.points, axis=0) > 0) / np.maximum(rows.copies @ centred**2, 1e-300)
