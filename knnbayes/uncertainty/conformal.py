"""Conformal prediction sets: keep each class whose probability would not be unusually low for a true class."""

import numpy as np

from knnbayes.support.arrays import Floats, Ints


def thresholds(held_out: Floats, labels: Ints, class_count: int, level: float, by_class: bool) -> Floats:
    """The least probability at which each class enters a set. It is 0 where there are too few rows to say more."""
    if by_class:
        return np.array([_threshold(held_out[labels == label], level) for label in range(class_count)])
    return np.full(class_count, _threshold(held_out, level))


def _threshold(scores: Floats, level: float) -> float:
    """Of n + 1 exchangeable scores, a given one is below the m-th smallest of the others with chance m / (n + 1)."""
    rank = int((1 - level) * (len(scores) + 1) + 1e-9)
    return max(float(np.sort(scores)[min(rank, len(scores)) - 1]) - 1e-12, 0.0) if rank and len(scores) else 0.0
