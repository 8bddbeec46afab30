"""Which labels would teach most: a greedy I-optimal design for a Gaussian field of log odds.

With C the field's covariance given the labels so far, a label at i lowers the variance at j by

    C[i, j]^2 / (C[i, i] + 1 / information[i]).

A row's gain sums that over the rows j, weighted by how doubtful they are. So a row gains little if it is an outlier, if
its doubt is of the kind that many labels nearby have failed to remove, or if a row like it is already in the batch.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from knnbayes.metrics.maps import Metric, squared_distances
from knnbayes.support.arrays import Floats, Ints

_REACH = 0.15
"""Of the kernel 1 / (1 + separation / reach), in median separations: it spans a row's near neighbours."""
_LEARNED_SHARE = 0.7
"""Of the kernel. Plain distance keeps the rest, as a metric learned from few labels overlooks features."""
_PRIOR_VARIANCE = 30.0
"""Log odds of 5 or so are usual far from a boundary."""
_LABELLED_INFORMATION = 0.125
"""p (1 - p) of a row that has its label: half the most that it can be."""
_LEAST_INFORMATION = 1e-4


def doubts(probabilities: Floats) -> tuple[Floats, Floats]:
    """How near each row's two likeliest classes are, from 0 to 1, and its label's information on their log odds."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return 1 - (first - second), first * second + _LEAST_INFORMATION


def choose_batch(
    labelled: Floats,
    points: Floats,
    metrics: Sequence[tuple[float, Metric]],
    doubt: Floats,
    information: Floats,
    count: int,
) -> tuple[Ints, Floats]:
    """`count` of the points, best first, and their gains as shares of the weighted variance.

    `metrics` are those that the model learned, each after its share.
    """
    known, everything = len(labelled), np.vstack([labelled, points])
    prior = np.zeros((len(everything), len(everything)))
    for share, separations in _separations(everything, metrics):
        reach = _REACH * (np.median(separations[separations > 0]) if separations.any() else 1.0)
        prior += share * _PRIOR_VARIANCE / (1 + separations / reach)
    noisy = prior[:known, :known] + np.eye(known) / _LABELLED_INFORMATION
    covariance = prior[known:, known:] - prior[known:, :known] @ np.linalg.solve(noisy, prior[:known, known:])
    total, chosen, gains = doubt @ np.diag(covariance) or 1.0, np.empty(count, np.int64), np.empty(count)
    # A copy of a chosen row waits until every different row has been taken.
    is_copy, taken = np.zeros(len(points), bool), np.zeros(len(points), bool)
    for turn in range(count):
        variances = np.diag(covariance) + 1 / information
        # The field stands in for the model, so a row that the model is sure of is discounted once more.
        gain = doubt * (doubt @ covariance**2) / variances / total * ~is_copy
        best = chosen[turn] = np.argmax(np.where(taken, -2, gain - is_copy))
        gains[turn], taken[best] = gain[best], True
        is_copy |= (points == points[best]).all(axis=1)
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    order = np.argsort(-gains, kind="stable")
    return chosen[order], gains[order]


def _separations(points: Floats, metrics: Sequence[tuple[float, Metric]]) -> Iterator[tuple[float, Floats]]:
    """Each metric's share of the kernel, and its separations between the points."""
    centred = points - np.median(points, axis=0)
    yield 1 - _LEARNED_SHARE * bool(metrics), squared_distances(centred, centred)
    for share, metric in metrics:
        mapped = metric.apply(points)
        yield _LEARNED_SHARE * share, metric.separations(mapped, mapped)
