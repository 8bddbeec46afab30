"""`--metric learned`: one linear metric for a model that will be fitted afterwards on the same labels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

from knnbayes.features.inner_folds import inner_folds
from knnbayes.features.rows import Rows, independence
from knnbayes.metrics.learners import plain_metric, weighted_metric, whitened_metric
from knnbayes.metrics.maps import LinearMetric, squared_distances
from knnbayes.metrics.stacking import Validation, calibrate
from knnbayes.support.arrays import Floats

MOST_ROWS = 1500
"""A larger table's metric is learned from a sample of this many rows."""
_NEIGHBOUR_COUNTS = (1, 3, 8, 20)
_STANDARD_ERRORS_TO_REPLACE_PLAIN = 1.0
_LEARNERS: tuple[Callable[[Rows], LinearMetric], ...] = (
    plain_metric,
    weighted_metric,
    *(
        partial(whitened_metric, shrinkage=shrinkage, off_span=off_span)
        for shrinkage, off_span in ((0.5, 0.35), (0.05, 1.0), (0.05, 0.35), (0.05, 0.05), (0.002, 0.05), (1e-4, 0.05))
    ),
)


def learn_metric(rows: Rows, seed: int) -> LinearMetric:
    """The metric under which a neighbour model predicts best out of fold.

    Each fold repeats all that will be done afterwards: the metric is learned, and a model is fitted in it on the same
    labels. A metric that only memorises them makes that model overconfident, and so loses on the held-out rows. The
    plain metric is kept unless another beats it by a standard error.
    """
    plan = inner_folds(rows, seed, MOST_ROWS, MOST_ROWS)
    sample = rows.subset(plan.sample)
    folds = plan.split(plan.sample)
    weights = plan.weights[plan.validated.searchsorted(plan.sample)] * independence(sample)
    if len(plan.sample) < 4 or len(folds) == 1:
        return plain_metric(sample)
    losses = np.empty((len(_LEARNERS), len(plan.sample)))
    for fold in folds:
        training = rows.subset(fold.sample)
        held_out = rows.subset(plan.sample[fold.is_tested])
        for place, learn in enumerate(_LEARNERS):
            losses[place, fold.is_tested] = _brier_scores(learn(training), training, held_out)
    gains = losses[0] - losses
    mean_gains = np.average(gains, axis=1, weights=weights)
    variances = np.average((gains - mean_gains[:, None]) ** 2, axis=1, weights=weights)
    clear = mean_gains > _STANDARD_ERRORS_TO_REPLACE_PLAIN * np.sqrt(variances / weights.sum())
    return _LEARNERS[int(np.argmax(mean_gains * clear))](sample)


def _brier_scores(metric: LinearMetric, training: Rows, held_out: Rows) -> Floats:
    """Fit a neighbour vote's size and slope by leaving out each row or group, and score it on each held-out row."""
    points = metric.apply(training.points)
    among = squared_distances(points, points)
    among[training.units()[:, None] == training.units()] = np.inf
    validation = Validation(training.labels, training.copies * independence(training), training.class_shares())
    slopes, losses = calibrate(_votes(among, training), validation)
    best = np.argmin(losses)
    votes = _votes(squared_distances(metric.apply(held_out.points), points), training)[best]
    probabilities = softmax(validation.offsets() + slopes[best] * votes, axis=1)
    return ((probabilities - (held_out.labels[:, None] == np.arange(training.class_count))) ** 2).sum(axis=1)


def _votes(distances: Floats, training: Rows) -> Floats:
    """(sizes, queries, classes): class shares among the nearest few training rows and those that tie with them."""
    members = (training.labels[:, None] == np.arange(training.class_count)) * training.copies[:, None] * 1.0
    places = np.minimum(_NEIGHBOUR_COUNTS, max(len(members) - training.largest_group(), 1)) - 1
    limits = np.sort(distances, axis=1)[:, places] + 1e-12
    counts = np.array([(distances <= limit[:, None]) @ members for limit in limits.T])
    return counts / counts.sum(axis=2, keepdims=True)
