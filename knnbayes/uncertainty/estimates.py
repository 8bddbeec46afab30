"""Standard errors and 95% intervals for scores, with groups or rows as the independent units.

A case's *influence* is its share of a score's sampling error: (value - mean) / cases, for a mean. The influences of a
unit, over all its rows and repeats, are summed before they are squared, so that neither repeats nor replicate
measurements pass for new evidence. That is the cluster-robust, or sandwich, variance.
"""

from dataclasses import dataclass, replace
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

    def halved(self) -> "Estimate":
        return Estimate(*(part / 2 for part in self))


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
    weights: Floats
    """The sampling weight of each case."""
    one_sided: bool = False
    """Whether the score counts the mistakes on only one side of a boundary."""

    def subset(self, chosen: Flags | Ints) -> "Design":
        repeats = np.unique(self.repeats[chosen], return_inverse=True)[1]
        return replace(self, units=self.units[chosen], repeats=repeats, weights=self.weights[chosen])

    @property
    def unit_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.units)))

    @property
    def repeat_count(self) -> int:
        return int(self.repeats.max()) + 1

    def effective_units(self, among: Flags | None = None) -> float:
        """Kish's effective sample size, (sum of w)² / (sum of w²), where w is the summed weight of a unit's cases."""
        sizes = np.bincount(self.units, self.weights if among is None else self.weights * among)
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    def mean(self, values: Floats | Flags, among: Flags | None = None, low: float = 0, high: float = 1) -> Estimate:
        """Of values that cannot leave the range from `low` to `high`, over all the cases or some."""
        weights = self.weights if among is None else self.weights * among
        if not weights.any():
            return UNDEFINED
        value = float(np.average(values, weights=weights))
        influence = weights * (values - value) / weights.sum()
        return self.bounded(value, influence, self.effective_units(among), low, high)

    def difference(self, gaps: Floats) -> Estimate:
        """The mean of paired differences."""
        value = float(np.average(gaps, weights=self.weights))
        return self.student(value, self.weights * (gaps - value) / self.weights.sum())

    def student(self, value: float, influence: Floats, least_variance: float = 0.0) -> Estimate:
        """Student's interval, for a figure without bounds.

        `least_variance` is what a model of independent cases gives. It guards against the sandwich variance, which is
        too small when few cases were surprising.
        """
        among_units = np.maximum(self.variance(influence), least_variance)
        se = np.sqrt(self._whole_variance(influence, among_units))
        margin = stdtrit(self.effective_units() - 1, 1 - _TAIL) * se
        return Estimate(value, se, value - margin, value + margin)

    def bounded(self, value: float, influence: Floats, units: float, low: float = 0, high: float = 1) -> Estimate:
        """Each end of the interval allows for one more unit, unseen, that scores at that end of the range.

        For a share of independent test rows this is Clopper and Pearson's interval. Unlike one made from the standard
        error, it does not shrink to nothing when no mistake was seen.
        """
        span = (high - low) or 1.0
        share = min(max((value - low) / span, 0.0), 1.0)
        squares = units**2 * self._whole_variance(influence, _cluster_squares(self.units, influence)) / span**2
        lower = low + (high - low) * (1 - _upper_end(1 - share, squares, units))
        upper = low + (high - low) * _upper_end(share, squares, units)
        return Estimate(value, np.sqrt(self.variance(influence)), min(lower, value), max(upper, value))

    def variance(self, influence: Floats) -> float:
        """From the sampling of units."""
        count = self.unit_count
        return _cluster_squares(self.units, influence) * count / (count - 1) if count > 1 else np.nan

    def _whole_variance(self, influence: Floats, among_units: float) -> float:
        """With the training that units share, and the luck of the splits, which the cases of a repeat share."""
        if self.crossed:
            among_units *= _SHARED_TRAINING * (_MOVING_BOUNDARY if self.one_sided else 1)
        count = self.repeat_count
        among_repeats = _cluster_squares(self.repeats, influence) * count / (count - 1) if count > 1 else 0.0
        return among_units + among_repeats


def tested_once(units: Ints, weights: Floats | None = None) -> Design:
    """The design of rows that one fixed model predicts."""
    weights = np.ones(len(units)) if weights is None else weights / weights.mean()
    return Design(units, np.zeros_like(units), crossed=False, weights=weights)


def _cluster_squares(clusters: Ints, influence: Floats) -> float:
    return float(np.square(np.bincount(clusters, influence)).sum())


def _upper_end(mean: float, squares: float, units: float) -> float:
    """Add a unit that scores 1 to units with this mean and sum of squared deviations, and take the Bayesian bootstrap.

    With n = `units`, the bootstrap's weighted mean has

        centre   = (n mean + 1) / (n + 1)
        variance = (squares + n (1 - mean)² / (n + 1)) / ((n + 1) (n + 2)),

    and the quantile is that of the beta distribution with the same two moments.
    """
    centre = (units * mean + 1) / (units + 1)
    if centre >= 1 - 1e-12:
        return 1.0
    variance = (squares + units / (units + 1) * (1 - mean) ** 2) / ((units + 1) * (units + 2))
    size = max(centre * (1 - centre) / variance - 1, 1.0)
    return float(betaincinv(centre * size, (1 - centre) * size, 1 - _TAIL))
