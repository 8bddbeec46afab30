"""The prior of a log-odds field: how alike it is at two points, and how that changes with its parameters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats

MOST_SEPARATE_REACHES = 100
"""Past this many coordinates all share one reach: the work grows with the cube of the number of parameters."""

# Points are in units of their root-mean-square distance from their centre, so the data span about half of this.
_TREND_REACH = 8.0
# A straight boundary wants a very long reach, so the prior of the shared reach is the widest.
_LOG_REACH_DEVIATION = 2.0
# Log odds of 3 are a probability of 0.95: the size of change that takes a class from doubtful to nearly sure.
_TYPICAL_LOG_ODDS = 3.0
_SHARED_PARAMETERS = 3
SMALLEST_EXPONENT = -100.0


class Pairs(NamedTuple):
    """The varying parts of the covariance between each of `left` and each of `right`."""

    left: Floats
    right: Floats
    local: Floats
    trend: Floats
    decay: Floats
    """-2 · d local / ds, where s is the squared distance in units of the reaches."""

    def total(self) -> Floats:
        return self.local + self.trend + _TYPICAL_LOG_ODDS**2


@dataclass(frozen=True)
class Covariance:
    """k(x, z) = a² exp(-½ Σ_j (x_j - z_j)² / (r r_j)²) + (8b)² exp(-½ |x - z|² / 8²) + 3².

    The terms are local detail, a trend with slopes of about b, and a constant level. The trend is nearly straight
    across the data but fades beyond them, so that a far query gets a wide interval.
    """

    parameters: Floats
    """log a, log b, log r, and then log r_j for each coordinate unless there are too many."""
    rough: bool = False
    """Whether the local term is Matérn 5/2, which allows sharper bends, in place of the Gaussian."""

    @classmethod
    def typical(cls, coordinate_count: int, reach: float = 1.0, rough: bool = False) -> "Covariance":
        """With the default reach, the centre of the prior."""
        separate = coordinate_count if coordinate_count <= MOST_SEPARATE_REACHES else 0
        return cls(np.log([_TYPICAL_LOG_ODDS, _TYPICAL_LOG_ODDS, reach] + [1.0] * separate), rough)

    def prior_precisions(self) -> Floats:
        """The parameters have independent normal priors."""
        precisions = np.ones(len(self.parameters))
        precisions[2] = _LOG_REACH_DEVIATION**-2
        return precisions

    def variance(self) -> float:
        """k(x, x), which is the same everywhere."""
        return float(self._part_variances().sum() + _TYPICAL_LOG_ODDS**2)

    def variance_derivatives(self) -> Floats:
        return np.concatenate([2 * self._part_variances(), np.zeros(len(self.parameters) - 2)])

    def between(self, left: Floats, right: Floats) -> Pairs:
        local_variance, trend_variance = self._part_variances()
        reaches = self._reaches()
        if self.rough:
            local, decay = _matern_kernel(left / reaches, right / reaches, local_variance)
        else:
            local = decay = local_variance * _gaussian_kernel(left / reaches, right / reaches)
        trend = trend_variance * _gaussian_kernel(left / _TREND_REACH, right / _TREND_REACH)
        return Pairs(left, right, local, trend, decay)

    def terms(self, points: Floats) -> tuple[Floats, Floats]:
        """The points in units of the local reaches and of the trend's, and the variance of each of the three terms."""
        scaled = np.ascontiguousarray([points / self._reaches(), points / _TREND_REACH])
        return scaled, np.append(self._part_variances(), _TYPICAL_LOG_ODDS**2)

    def derivatives(self, pairs: Pairs, weights: Floats) -> Floats:
        """Entry (i, p) is Σ_m weights[i, m] · dk(left_i, right_m) / d parameter_p. `weights` may be one row."""
        reaches = self._reaches()
        left, right = pairs.left / reaches, pairs.right / reaches
        decay = pairs.decay * weights
        by_reach = left**2 * decay.sum(axis=1, keepdims=True) - 2 * left * (decay @ right) + decay @ right**2
        shared = [2 * np.einsum("...m,...m", part, weights) for part in (pairs.local, pairs.trend)]
        separate = by_reach[:, : len(self.parameters) - _SHARED_PARAMETERS]
        return np.column_stack([*shared, by_reach.sum(axis=1), separate])

    def _part_variances(self) -> Floats:
        return (np.exp(self.parameters[:2]) * [1, _TREND_REACH]) ** 2

    def _reaches(self) -> Floats:
        separate = self.parameters[_SHARED_PARAMETERS:]
        return np.exp(self.parameters[2] + (separate if len(separate) else 0))


def _gaussian_kernel(left: Floats, right: Floats) -> Floats:
    exponent = _gaussian_exponent(left, right, SMALLEST_EXPONENT)
    return np.exp(exponent, out=exponent)


def _matern_kernel(left: Floats, right: Floats, variance: float) -> tuple[Floats, Floats]:
    """variance · (1 + t + t²/3) exp(-t), where t is √5 times the distance, and its decay."""
    t = np.sqrt(-10 * _gaussian_exponent(left, right, -(SMALLEST_EXPONENT**2) / 10))
    tail = variance * np.exp(-t)
    linear = (1 + t) * tail
    return linear + t * t / 3 * tail, 5 / 3 * linear


def _gaussian_exponent(left: Floats, right: Floats, floor: float) -> Floats:
    exponent = left @ right.T
    exponent -= 0.5 * np.einsum("ij,ij->i", left, left)[:, None]
    exponent -= 0.5 * np.einsum("ij,ij->i", right, right)
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    return np.clip(exponent, floor, 0, out=exponent)
