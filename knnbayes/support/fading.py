"""Choices that are continuous, so that a small change in a table cannot flip one."""

import numpy as np

from knnbayes.support.arrays import Floats


def ramp(values: Floats | float, start: float, end: float) -> Floats:
    """0 up to `start`, 1 from `end`, and a straight line between."""
    return np.clip((np.asarray(values) - start) / (end - start), 0.0, 1.0)


def soft_top(scores: Floats, count: int) -> Floats:
    """Weights that are positive for at most the `count` highest scores, and fade to 0 as one nears the next in line.

    A score has the full weight of 1 once it is a quarter of the way from the first that is left out to the best.
    """
    if len(scores) <= count:
        return np.ones(len(scores))
    cut = np.sort(scores)[-count - 1]
    if scores.max() - cut <= 1e-9 * abs(cut):
        return np.zeros(len(scores))
    return ramp(scores, cut, cut + (scores.max() - cut) / 4)
