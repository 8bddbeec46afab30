"""Intervals from draws of the class probabilities. docs/intervals.md has the method."""

import numpy as np

from knnbayes.support.arrays import Floats


def interval_ends(draws: Floats, level: float) -> Floats:
    """(2, rows, classes): the central quantiles. Each draw stands at the middle of its share of the distribution."""
    ordered = np.sort(draws, axis=2)
    count = draws.shape[2]
    place = max((1 - level) / 2 * count - 0.5, 0.0)
    outer = int(place)
    inner = min(outer + 1, count - 1)
    fraction = place % 1
    ends = (1 - fraction) * ordered[..., [outer, -1 - outer]] + fraction * ordered[..., [inner, -1 - inner]]
    return np.moveaxis(ends, 2, 0)


def enclosing(bounds: Floats, probabilities: Floats) -> Floats:
    """Widen each interval, if need be, to hold the model's own estimate."""
    return np.array([np.minimum(bounds[0], probabilities), np.maximum(bounds[1], probabilities)])
