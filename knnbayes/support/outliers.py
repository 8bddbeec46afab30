"""Wild cells: values so far from the rest of their column that they are likely a code for a gap, or a slip."""

import numpy as np

from knnbayes.support.arrays import Floats

_JUMP = 5
"""Among normal values a wild one is some 15 standard deviations out, and the tail of a skewed column is seldom one."""
_FEWEST_ROWS_TO_JUDGE = 10


def plausible_range(values: Floats, margin: float = _JUMP) -> tuple[float, float]:
    """m - margin * d and m + margin * d. With the default margin, the wild cells are those outside. NaN is ignored.

    m is the median of the distinct values, so that a code such as -9999 is found however often it occurs. d is the
    largest tame distance from m: sort the distances, and go up their last quarter until one is `_JUMP` times the last.
    """
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2 or len(values) < _FEWEST_ROWS_TO_JUDGE:
        return -np.inf, np.inf
    middle = distinct[len(distinct) // 2]
    distances = np.sort(np.abs(distinct - middle))
    outer = distances[max(2, 3 * len(distances) // 4) - 1 :]
    jumps = np.flatnonzero(outer[1:] > _JUMP * outer[:-1])
    tame = outer[jumps[0] if len(jumps) else -1]
    # A few levels that each hold many rows, such as doses of 0, 1 and 10, are a design.
    has_few_levels = len(distinct) < _FEWEST_ROWS_TO_JUDGE
    if has_few_levels and np.mean(np.abs(values - middle) > _JUMP * tame) > 1 / (2 * len(distinct)):
        tame = outer[-1]
    return middle - margin * tame, middle + margin * tame
