"""A quick trial of what `--metric learned` would gain, for a fit that was made without it.

Kernel ridge regressions of the labels stand in for the learned metric: a linear one, one on the plain distance, and one
that weighs each coordinate by how well it parts the classes. Their out-of-fold votes are stacked.
"""

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import squared_distances
from knnbayes.support.arrays import Floats
from knnbayes.support.regression import fit_softmax

_FOLDS = 5
_LINEAR_RIDGES = (1e-5, 1e-3, 0.1, 3.0)
_KERNEL_RIDGE = 0.1


def trial_probabilities(rows: Rows) -> Floats:
    """(rows, classes), each made without the labels of its group. It needs two groups, and only NumPy."""
    points = (rows.points - rows.points.mean(axis=0)) / np.maximum(rows.points.std(axis=0), 1e-12)
    is_own = np.eye(rows.class_count)[rows.labels]
    folds = np.unique(rows.units(), return_inverse=True)[1] % _FOLDS
    linear = points @ points.T / points.shape[1]
    plain = _cauchy_kernel(points)
    votes = np.empty((len(_LINEAR_RIDGES) + 2, *is_own.shape))
    for fold in np.unique(folds):
        tested, taught = folds == fold, folds != fold
        targets = is_own[taught] - is_own[taught].mean(axis=0)
        # The share of each coordinate's variance that lies between the classes.
        contrasts = ((targets.T @ points[taught]) ** 2 / (is_own[taught].sum(axis=0)[:, None] + 1)).sum(axis=0)
        systems = [(linear, ridge) for ridge in _LINEAR_RIDGES]
        systems += [(plain, _KERNEL_RIDGE), (_cauchy_kernel(points * np.sqrt(contrasts)), 3 * _KERNEL_RIDGE)]
        for own, (kernel, ridge) in zip(votes, systems, strict=True):
            columns = kernel[:, taught]
            own[tested] = columns[tested] @ np.linalg.solve(columns[taught] + ridge * np.eye(len(targets)), targets)

    precision = np.diag([0.05] * len(votes) + [0.25] * rows.class_count)
    mode = fit_softmax(votes, is_own, np.zeros(rows.class_count), precision)[0]
    odds = np.exp(np.clip(np.tensordot(mode[: len(votes)], votes, 1) + mode[len(votes) :], -300, 300))
    return odds / odds.sum(axis=1, keepdims=True)


def _cauchy_kernel(points: Floats) -> Floats:
    """1 / (1 + the squared distance over its mean)"""
    distances = squared_distances(points, points)
    return 1 / (1 + distances / (distances.mean() or 1.0))
