"""Kernel ridge regression of the labels."""

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.dependence import label_correlation
from knnbayes.support.arrays import Floats

_MOST_SHARED_NOISE = 0.9
"""A row keeps some noise of its own, or the field would have to be exactly level across each group."""


def closeness(separations: Floats, reach: float, out: Floats | None = None) -> Floats:
    """The kernel 1 / (1 + separation / reach), which is positive definite for every metric's separations."""
    kernel = np.add(separations, reach, out=out)
    return np.divide(reach, kernel, out=kernel)


def centred_labels(rows: Rows) -> Floats:
    return (rows.labels[:, None] == np.arange(rows.class_count)) - rows.class_shares()


class Kriging:
    """Solves (K + ridge * N) c = targets, where N is the covariance of the labels' noise.

    N is diag(1 / copies). With groups, part of it is noise that the rows of one group share, and a new group does not.
    """

    def __init__(self, separations: Floats, rows: Rows) -> None:
        self._separations, self._system = separations, np.empty_like(separations)
        shared, count = min(label_correlation(rows), _MOST_SHARED_NOISE), len(separations)
        if shared and rows.groups is not None:
            first, second = np.nonzero(rows.groups[:, None] == rows.groups)
        else:
            first = second = np.arange(count)
        self._places = first, second
        self._noise = np.where(first == second, 1, shared) / np.sqrt(rows.copies[first] * rows.copies[second])

    def solve(self, reach: float, ridge: float, targets: Floats) -> Floats:
        from scipy.linalg.lapack import dposv

        system = closeness(self._separations, reach, self._system)
        system[self._places] += ridge * self._noise
        _, solution, failed = dposv(system.T, targets, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the closeness of the training rows is not positive definite")
        return np.asarray(solution)
