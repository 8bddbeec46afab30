"""A metric that leaves irrelevant columns out, and a transform that undoes a skewed scale."""

from dataclasses import replace

import numpy as np

from knnbayes import tuning
from knnbayes.features.ordering import mean_ranks
from knnbayes.features.rows import Rows, effective_sizes
from knnbayes.metrics.learners import normalised, steep_directions, to_unit_spread
from knnbayes.metrics.maps import LinearMetric, TransformedMetric, Unskew
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.fading import ramp

_STEPS = 6
_TAIL = 0.05


def unskew(rows: Rows) -> Unskew:
    """For each coordinate, the shifted logarithm that makes its two 5% tails equally far from its median.

    With those tails at distances a above and b below, log(1 + c (x - median)) is symmetric for c = 1 / b - 1 / a. A
    median that falls between two clusters can make a / b large by chance. So it is held within the ratio that would
    make the tails symmetric about the quartiles, and is then shrunk by its standard error.
    """
    lower, first, medians, third, upper = np.quantile(rows.points, [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL], axis=0)
    spans = np.maximum(upper - medians, medians - lower)
    spans[spans == 0] = 1
    distances = np.array([upper - medians, medians - lower, upper - third, upper - first, first - lower, third - lower])
    logs = np.log(np.maximum(distances / spans, 1e-9))
    by_median = logs[0] - logs[1]
    by_quartiles = (logs[2] + logs[3] - logs[4] - logs[5]) / 2
    limits = np.minimum(np.abs(by_median), np.log(tuning.MOST_SKEW))
    log_ratios = np.clip(by_quartiles * np.sign(by_median), 0, limits)
    standard_error = 2 / np.sqrt(len(rows.labels))
    log_ratios *= ramp(log_ratios, 2 * standard_error, 5 * standard_error)
    curvatures = np.sign(by_median) * np.expm1(log_ratios) / spans
    # On its short side, the logarithm goes on as a line from the tail.
    return Unskew(medians, curvatures, -np.expm1(-log_ratios) * np.exp(log_ratios - limits))


def unskewed_metric(rows: Rows) -> TransformedMetric:
    """The plain metric, once the skew is undone."""
    return weighted_unskewed("unskewed", rows, rows.points.var(axis=0))


def sums_metric(rows: Rows) -> TransformedMetric:
    """Distance along the weighted sums of unskewed columns on which the vote changes. A sum of logs is a ratio."""
    metric = unskewed_metric(rows)
    points = metric.apply(rows.points)
    axes = steep_directions(points, rows)
    axes /= np.sqrt(2 * (points @ axes).var(axis=0).sum() or 1.0)
    inner = replace(metric.inner, axes=axes, relevance=normalised((axes**2).sum(axis=1) * points.var(axis=0)))
    return TransformedMetric("sums", metric.transform, inner)


def sparse_metric(rows: Rows) -> TransformedMetric:
    return weighted_unskewed("sparse", rows, column_weights(rows))


def weighted_unskewed(name: str, rows: Rows, weights: Floats) -> TransformedMetric:
    """The metric in which the variance of each unskewed coordinate is in proportion to its weight."""
    transform = unskew(rows)
    points = transform.apply(rows.points)
    spreads = points.std(axis=0) * (np.ptp(points, axis=0) > 0)
    scales = np.divide(np.sqrt(weights), spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    inner = LinearMetric(name, points.mean(axis=0), scales, None, normalised(weights))
    return TransformedMetric(name, transform, to_unit_spread(inner, points, rows.copies))


def column_weights(rows: Rows) -> Floats:
    """The weights w of a kernel vote on ranks, by neighbourhood component analysis with selection.

    Each row is predicted from the other groups, with the kernel k(sum over a of w[a] (x[a] - x'[a])^2). The score
    statistic z[a] is the slope of that log likelihood in w[a], over its standard error. Each step multiplies w[a] by
    exp(rate * tanh((z[a] - threshold) / 2)), so a column without evidence dies away. The threshold is sqrt(2 log p),
    which the best of p irrelevant columns reaches by chance, and falls as a column gains weight.

    A fixed number of such smooth steps stands in for a choice of columns, which could flip.
    """
    rows = rows.subset(np.arange(min(len(rows.labels), tuning.MOST_FOR_RELEVANCE)))
    points = np.ascontiguousarray(mean_ranks(rows).T - 0.5) * np.sqrt(12)
    varies = np.ptp(points, axis=0) > 0
    count = max(int(varies.sum()), 1)
    sizes = effective_sizes(rows)
    table = rows.labels.astype(np.int64), rows.units().astype(np.int64), sizes, rows.class_shares()
    rate = tuning.SELECTION_RATE * sizes.sum() / (sizes.sum() + tuning.SELECTION_ROWS)
    weights = 3 * varies / count
    gradients = np.empty((len(points), len(points)))
    for _ in range(_STEPS):
        scaled = points * np.sqrt(weights)
        np.matmul(scaled, scaled.T, out=gradients)
        _replace_by_gradients(gradients, *table)
        # Row i's part of the slope is the sum over j of gradients[i, j] * (x[i] - x[j])^2.
        parts = gradients.sum(axis=1)[:, None] * points**2 - 2 * points * (gradients @ points) + gradients @ points**2
        # The 2 keeps a column whose slope rests on a row or two from looking significant.
        scores = sizes @ parts / np.sqrt(sizes @ parts**2 + 2)
        thresholds = np.sqrt(2 * np.log(count)) / (1 + 3 * weights)
        weights = weights * np.exp(rate * np.tanh((scores - thresholds) / 2))
    return weights


@kernel
def _replace_by_gradients(products: Floats, labels: Ints, units: Ints, sizes: Floats, shares: Floats) -> None:
    """From the rows' inner products, to the slope of row i's log probability in its squared distance d from row j.

    The kernel is (1 + d / 8)^-8, which is nearly exp(-d) and quicker. The class shares get a small vote too.
    """
    lengths = np.diag(products).copy()
    bases = np.empty(len(labels))
    for i in range(len(labels)):
        row = products[i]
        total = 0.0
        agreeing = 0.0
        for j in range(len(labels)):
            bases[j] = 1 / (1 + (lengths[i] + lengths[j] - 2 * row[j]) / 8)
            square = bases[j] * bases[j]
            row[j] = square * square * square * square * sizes[j] * (units[j] != units[i])
            total += row[j]
            agreeing += row[j] * (labels[j] == labels[i])
        prior = 0.02 * total + 0.1
        per_vote = 1 / (total * 1.02 + 0.1)
        per_agreeing = 1 / (agreeing + prior * shares[labels[i]])
        per_any = 1.02 * per_vote - 0.02 * shares[labels[i]] * per_agreeing
        for j in range(len(labels)):
            row[j] *= bases[j] * (per_any - per_agreeing * (labels[j] == labels[i]))
