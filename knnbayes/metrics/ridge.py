"""Kernel ridge regression of the labels."""

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats


def closeness(separations: Floats, reach: float) -> Floats:
    """The kernel 1 / (1 + separation / reach), positive definite for squared Euclidean and Manhattan distances."""
    kernel = separations + reach
    return np.divide(reach, kernel, out=kernel)


def centred_labels(rows: Rows) -> Floats:
    return (rows.labels[:, None] == np.arange(rows.class_count)) - rows.class_shares()


def solve(kernel: Floats, ridges: Floats, targets: Floats) -> Floats:
    """(kernel + diag(ridges))^-1 targets."""
    from scipy.linalg.lapack import dposv

    system = kernel.copy()
    system.flat[:: len(system) + 1] += ridges
    _, solution, failed = dposv(system.T, targets, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the closeness of the training rows is not positive definite")
    return np.asarray(solution)
