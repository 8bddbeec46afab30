"""The range of each column within which training gives a basis for an answer.

A fence allows for a long tail, since one new row in n + 1 lies beyond all n training rows. It does not allow for other
units, or for 0 as a code in a column that is never near it.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Flags, Floats

_MARGINS = 1.5, 6.0
"""The least and the greatest, beyond the furthest value and in its distances from the median."""
_ROWS_FOR_A_TAIL = 40
"""With so few, the tail has hardly been seen, and the margins are doubled."""
_ROWS_PER_STRAY = 200
"""One value in so many does not move the fences, although it lies within them."""
_SMALL = 40
"""The largest value over the largest that is small."""
_MARGIN_OF_ZERO = 0.4
_RATIOS_OF_TINY = 1 / 3, 1 / 15
"""The most, over the least value, in a column that lies clearly apart from 0 and in one that does not."""


class Fences(NamedTuple):
    lower: Floats
    upper: Floats
    tiny: Floats
    """A positive value below this is too small for a column of positive values."""
    small: Floats
    scale: Floats
    """The power of ten that makes the training values whole, or 0. A small value that stays a fraction is tiny."""

    def crossed_by(self, values: Floats) -> Flags:
        crossed = (values < self.lower) | (values > self.upper)
        rows, columns = np.nonzero((values > 0) & (values < np.maximum(self.tiny, self.small)))
        cells = values[rows, columns]
        crossed[rows, columns] |= (cells < self.tiny[columns]) | ~_are_whole(cells * self.scale[columns])
        return crossed


def _are_whole(values: Floats) -> Flags:
    return ~(np.abs(values - values.round()) > 1e-6 * (1 + np.abs(values)))


def fit_fences(values: Floats, is_measured: Flags) -> Fences:
    """For the columns that are measured, and have two values or more.

    With the furthest value at d from the median and the 95% point at e, the fence lies d max(1.5, d / e - 1) beyond it,
    which continues a tail that grows by ratios. In a positive column it is also half as far again on a log scale. There
    a value is tiny if it is as many times less than the least as that is less than the median. So is 0, if the
    column lies clearly apart from it.
    """
    ordered = np.sort(values, axis=0)
    counts = (~np.isnan(values)).sum(axis=0)
    last, strays = np.maximum(counts - 1, 0), counts // _ROWS_PER_STRAY
    places = np.array([0 * last, strays, 0.05 * last, 0.5 * last, 0.95 * last, last - strays, last])
    lowest, least, low, median, high, most, highest = np.take_along_axis(ordered, places.round().astype(int), axis=0)
    rises = np.diff(ordered, axis=0)
    two_steps = 2 * np.where(rises > 0, rises, np.inf).min(axis=0, initial=np.inf)
    slack = 1 + _ROWS_FOR_A_TAIL / np.maximum(counts, 1)

    def margin(end: Floats, near_end: Floats) -> Floats:
        reach = np.maximum(np.abs(end - median), (most - least) / 4)
        return np.maximum(slack * reach * np.clip(reach / np.abs(near_end - median) - 1, *_MARGINS), two_steps)

    has_fence = is_measured & (most > least)
    is_zero_apart = least > np.maximum(slack * _MARGIN_OF_ZERO * (median - least), two_steps)
    with np.errstate(all="ignore"):
        by_ratio = np.where((least >= 0) & (median > 0), most * (most / median) ** (slack / 2), most)
        lower, upper = least - margin(least, low), np.maximum(most + margin(most, high), by_ratio)
        ratio = np.minimum((least / median) ** slack, np.where(is_zero_apart, *_RATIOS_OF_TINY))
    tiny = np.where(has_fence & (lowest > 0), np.minimum(least * ratio, lowest / 2), 0)
    lower = np.where(is_zero_apart, np.maximum(lower, tiny), lower)
    lower = np.where(lowest < least, np.minimum(lower, lowest - two_steps), lower)
    upper = np.maximum(upper, highest + two_steps)

    scale = np.zeros(len(counts))
    for power in (1000, 100, 10, 1):
        scale[_are_whole(values * power).all(axis=0)] = power
    small = np.where(has_fence & (lowest >= 0) & (counts >= _ROWS_FOR_A_TAIL), most / _SMALL, 0)
    return Fences(np.where(has_fence, lower, -np.inf), np.where(has_fence, upper, np.inf), tiny, small, scale)
