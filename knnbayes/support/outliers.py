"""The rule for wild cells, such as a code of -9999. Scaling a table compresses them."""

import numpy as np

from knnbayes.support.arrays import Floats, Ints


def distance_before_jump(distances: Floats, factor: float, most_wild: Ints | int) -> Floats:
    """For each column of distances from its middle: that of the furthest tame cell, or infinity if none is wild.

    With d_1 >= d_2 >= ..., the i furthest cells are wild if d_i > factor * d_(i+1), for the largest such i up to
    `most_wild`. A long tail has no such jump.
    """
    furthest = np.sort(distances, axis=0)[::-1][: np.max(most_wild, initial=0) + 1]
    is_allowed = np.less_equal.outer(np.arange(1, len(furthest)), most_wild)
    jumps = is_allowed & (furthest[:-1] > factor * furthest[1:])
    return np.where(jumps, furthest[1:], np.inf).min(axis=0, initial=np.inf)
