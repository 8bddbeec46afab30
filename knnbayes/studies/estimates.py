"""Standard errors and 95% intervals for scores, with groups or rows as the independent units.

A score moves by the sum of its cases' *influences*. The cases of a unit, over all its rows and repeats, are summed
first, so that neither repeats nor replicate measurements pass for new evidence.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from knnbayes.support.arrays import Flags, Floats, Ints

_TAIL = 0.025
"""The chance that the truth lies beyond one end of an interval."""
_SHARED_TRAINING = 2.0
"""In cross-validation, i's loss depends on j's label and j's on i's. The spread among units misses that covariance.
It is at most the variance that the spread does show, so the whole is at most twice that."""
_MOVING_BOUNDARY = 1.5
"""Each fit puts the boundary between classes in another place. That hardly changes the error, as it trades one class's
mistakes for another's, but it adds about half again to the variance of either alone."""


class Estimate(NamedTuple):
    value: float
    se: float
    lower: float
    upper: float

    def worded(self) -> str:
        """As in 0.092 (0.068, 0.121)."""
        return "-" if np.isnan(self.value) else f"{self.value:z.3f} ({self.lower:z.3f}, {self.upper:z.3f})"


UNDEFINED = Estimate(np.nan, np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Design:
    """How the cases came about. A case is one test of one row."""

    units: Ints
    """The group of each case, or else its row."""
    repeats: Ints
    """The repeat of each case, from 0."""
    crossed: bool
    """Whether the units that were tested also trained the models that tested the others."""
    one_sided: bool = False
    """Whether the score counts the mistakes on only one side of a boundary."""

    @property
    def unit_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.units)))

    def effective_units(self, among: Flags | None = None) -> float:
        """Kish's count: units of unequal size are worth fewer."""
        sizes = np.bincount(self.units, among)
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    def mean(self, values: Floats | Flags, among: Flags | None = None, low: float = 0, high: float = 1) -> Estimate:
        """Of values that cannot leave the range from `low` to `high`, over all the cases or some."""
        chosen = np.ones(len(values), bool) if among is None else among
        if not chosen.any():
            return UNDEFINED
        value = float(values[chosen].mean())
        return self.bounded(value, chosen * (values - value) / chosen.sum(), self.effective_units(among), low, high)

    def difference(self, gaps: Floats) -> Estimate:
        """The mean of paired differences, with Student's interval."""
        value = float(gaps.mean())
        influence = (gaps - value) / len(gaps)
        se = np.sqrt(self._whole_variance(influence, self.variance(influence)))
        reach = stdtrit(self.effective_units() - 1, 1 - _TAIL) * se
        return Estimate(value, se, value - reach, value + reach)

    def bounded(self, value: float, influence: Floats, units: float, low: float = 0, high: float = 1) -> Estimate:
        """Each end of the interval allows for one more unit, unseen, that scores at that end of the range.

        For a share of independent test rows this is Clopper and Pearson's interval. Unlike one made from the standard
        error, it does not shrink to nothing when no mistake was seen.
        """
        variance, span = self.variance(influence), (high - low) or 1.0
        share = min(max((value - low) / span, 0.0), 1.0)
        squares = units**2 * self._whole_variance(influence, _cluster_squares(self.units, influence)) / span**2
        lower, upper = 1 - _upper_end(1 - share, squares, units), _upper_end(share, squares, units)
        ends = min(low + (high - low) * lower, value), max(low + (high - low) * upper, value)
        return Estimate(value, np.sqrt(variance), *ends)

    def variance(self, influence: Floats) -> float:
        """From the sampling of units."""
        count = self.unit_count
        return _cluster_squares(self.units, influence) * count / (count - 1) if count > 1 else np.nan

    def _whole_variance(self, influence: Floats, among_units: float) -> float:
        """With the training that units share, and the luck of the splits, which the cases of a repeat share."""
        count = self.repeats.max() + 1
        among_repeats = _cluster_squares(self.repeats, influence) * count / (count - 1) if count > 1 else 0.0
        return among_units * (_SHARED_TRAINING * _MOVING_BOUNDARY**self.one_sided) ** self.crossed + among_repeats


def _cluster_squares(clusters: Ints, influence: Floats) -> float:
    return float(np.square(np.bincount(clusters, influence)).sum())


def _upper_end(mean: float, squares: float, units: float) -> float:
    """Add a unit that scores 1 to units with this mean and sum of squared deviations, and take the Bayesian bootstrap.

    Its mean and variance are known, and the quantile is that of the beta distribution that has them.
    """
    centre = (units * mean + 1) / (units + 1)
    if centre >= 1 - 1e-12:
        return 1.0
    variance = (squares + units / (units + 1) * (1 - mean) ** 2) / ((units + 1) * (units + 2))
    size = max(centre * (1 - centre) / variance - 1, 1.0)
    return float(betaincinv(centre * size, (1 - centre) * size, 1 - _TAIL))
