"""Kernel ridge regression of the labels."""

import numpy as np

from knnbayes.features.rows import Rows, label_correlation
from knnbayes.support.arrays import Floats, Ints

_MOST_SHARED_NOISE = 0.9
"""A row keeps some noise of its own, or the vote would have to be exactly level across each group."""


def cauchy_kernel(distances: Floats, length_scale: float, out: Floats | None = None) -> Floats:
    """1 / (1 + squared distance / length scale), which is positive definite in every metric here."""
    kernel = np.add(distances, length_scale, out=out)
    return np.divide(length_scale, kernel, out=kernel)


def centred_labels(rows: Rows) -> Floats:
    return (rows.labels[:, None] == np.arange(rows.class_count)) - rows.class_shares()


class KernelRidge:
    """Solves (K + ridge * N) c = targets, where N is the covariance of the labels' noise.

    N is diag(1 / weighted copies). With groups, part of it is noise that only the rows of one group share.
    """

    def __init__(self, distances: Floats, rows: Rows) -> None:
        """`distances` are the squared ones among the rows."""
        self._distances = distances
        self._system = np.empty_like(distances)
        shared = min(label_correlation(rows), _MOST_SHARED_NOISE)
        if shared and rows.groups is not None:
            first, second = np.nonzero(rows.groups[:, None] == rows.groups)
        else:
            first = second = np.arange(len(distances))
        self._places = first, second
        counts = rows.weighted_copies()
        self._noise = np.where(first == second, 1, shared) / np.sqrt(counts[first] * counts[second])

    def solve(self, length_scale: float, ridge: float, targets: Floats) -> Floats:
        from scipy.linalg.lapack import dpotrs

        return np.asarray(dpotrs(self._cholesky(length_scale, ridge), targets, lower=True)[0])

    def left_out(self, length_scale: float, ridge: float, targets: Floats, units: Ints) -> tuple[Floats, Floats]:
        """The fit at each of the last rows without its own unit, and the coefficients of the other rows on their own.

        Those last rows belong to `units`, and no other row does. With A = (K + ridge * N)^-1, the fit at the rows u of
        one unit is targets[u] - A[u, u]^-1 (A targets)[u]. A's last block follows from that of the Cholesky factor.
        """
        from scipy.linalg.lapack import dtrtri, dtrtrs

        lower = self._cholesky(length_scale, ridge)
        first = len(targets) - len(units)
        whitened = dtrtrs(lower, targets, lower=True)[0]
        residuals = whitened[first:].copy()
        if len(units):
            root = np.tril(dtrtri(lower[first:, first:], lower=True)[0])
            if len(np.unique(units)) == len(units):
                residuals = root.T @ residuals / (root**2).sum(axis=0)[:, None]
            else:
                residuals = np.linalg.solve(root.T @ root * (units[:, None] == units), root.T @ residuals)
        whitened[first:] = 0
        return targets[first:] - residuals, dtrtrs(lower, whitened, lower=True, trans=1)[0]

    def _cholesky(self, length_scale: float, ridge: float) -> Floats:
        from scipy.linalg import cho_factor

        system = cauchy_kernel(self._distances, length_scale, self._system)
        system[self._places] += ridge * self._noise
        return cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)[0]
