"""Whether one class's probabilities mean what they say, by logistic regression of what happened on what was stated.

Below, p is the `stated` probability, and y is 1 for the cases in which the class `happened`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from knnbayes.support.arrays import Flags, Floats
from knnbayes.uncertainty.estimates import UNDEFINED, Design, Estimate

_LEAST_PROBABILITY = 1e-15
"""As in the log loss."""
_MOST_STEPS = 200
_TOLERANCE = 1e-13
_LONGEST_STEP = 5.0
"""In logits. Where all the probabilities are extreme, the curvature is tiny and Newton's step absurd."""
_CURVE_POINTS = 40
_CURVE_LIMIT = 0.001
_CURVE_PRECISION = 0.1
"""Of a weak prior that keeps the curve finite where the classes do not overlap."""
_FEWEST_FOR_FOUR_KNOTS = 50
"""Cases of the rarer outcome."""


class Band(NamedTuple):
    """A curve, with a 95% interval at each of its points."""

    x: Floats
    value: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Calibration:
    stated: Floats
    happened: Flags
    design: Design

    def slope(self) -> Estimate:
        """b in logit P(y = 1) = a + b logit p. It is 1 at best, and lower if the probabilities are too extreme.

        It has no finite value unless the probabilities of the two outcomes overlap.
        """
        logits = self._logits(_LEAST_PROBABILITY)
        events = logits[self.happened].round(9)
        others = logits[~self.happened].round(9)
        if not self._has_both_outcomes() or events.min() >= others.max() or events.max() <= others.min():
            return UNDEFINED
        terms = np.column_stack([np.ones_like(logits), logits - logits.mean()])
        return self._regression(terms, 0.0, np.eye(2))[1]

    def intercept(self) -> Estimate:
        """a in logit P(y = 1) = a + logit p. It is 0 at best, and higher if the probabilities are too low."""
        if not self._has_both_outcomes():
            return UNDEFINED
        logits = self._logits(_LEAST_PROBABILITY)
        return self._regression(np.ones((len(logits), 1)), logits, np.eye(1))[0]

    def observed_over_expected(self) -> Estimate:
        """(sum of y) / (sum of p), which is 1 at best. The interval is symmetric in its logarithm.

        The influence of case i on that logarithm is y[i] / (sum of y) - p[i] / (sum of p).
        """
        weights = self.design.weights
        observed = weights @ self.happened
        expected = weights @ self.stated
        if expected <= 0:
            return UNDEFINED
        if not self._has_both_outcomes():
            return Estimate(*(part * weights.sum() / expected for part in self.design.mean(self.happened)))
        ratio = float(observed / expected)
        influence = weights * (self.happened / observed - self.stated / expected)
        binomial = self.design.repeat_count * (weights**2 * self.stated @ (1 - self.stated)) / (observed * expected)
        log_ratio = self.design.student(np.log(ratio), influence, float(binomial))
        with np.errstate(over="ignore"):
            return Estimate(ratio, ratio * log_ratio.se, np.exp(log_ratio.lower), np.exp(log_ratio.upper))

    def smooth_curve(self) -> Band | None:
        """P(y = 1) against p, from logit P(y = 1) = logit p + s(logit p), where s is a natural cubic spline.

        It spans the middle 98% of the stated probabilities, as far as both outcomes reach: beyond, its band would be
        vacuous. None if that leaves nothing, or the probabilities are too alike.
        """
        logits = self._logits(_CURVE_LIMIT)
        rarer = min(self.happened.sum(), (~self.happened).sum()) / self.design.repeat_count
        shares = [0.05, 0.35, 0.65, 0.95] if rarer >= _FEWEST_FOR_FOUR_KNOTS else [0.1, 0.5, 0.9]
        knots = np.unique(np.quantile(logits, shares).round(6))
        if not self._has_both_outcomes() or len(knots) < 2:
            return None
        start = max(np.quantile(logits, 0.01), logits[self.happened].min(), logits[~self.happened].min())
        stop = min(np.quantile(logits, 0.99), logits[self.happened].max(), logits[~self.happened].max())
        if start >= stop:
            return None
        grid = np.linspace(start, stop, _CURVE_POINTS)
        shifts = self._regression(
            _natural_spline(logits, knots), logits, _natural_spline(grid, knots), _CURVE_PRECISION
        )
        value, _, lower, upper = np.transpose(shifts)
        return Band(*expit([grid, grid + value, grid + lower, grid + upper]))

    def _has_both_outcomes(self) -> bool:
        return 0 < self.happened.sum() < len(self.happened)

    def _logits(self, least: float) -> Floats:
        return np.clip(logit(np.clip(self.stated, 0, 1)), logit(least), -logit(least))

    def _regression(
        self, terms: Floats, offsets: Floats | float, wanted: Floats, precision: float = 0.0
    ) -> list[Estimate]:
        """wanted @ c, for the c that best fits logit P(y = 1) = offsets + terms @ c under a normal prior about 0.

        It is found by Newton's method.
        With fitted probabilities q, the information is H = terms' diag(q (1 - q)) terms + precision, and the influence
        of case i on c is H⁻¹ terms[i] (y[i] - q[i]).
        """
        repeats = self.design.repeat_count
        weighted = terms * self.design.weights[:, None]
        prior = repeats * precision * np.eye(terms.shape[1])

        def loss(values: Floats) -> float:
            logits = offsets + terms @ values
            misfits = np.logaddexp(0, np.where(self.happened, -logits, logits))
            return float(self.design.weights @ misfits + values @ prior @ values / 2)

        coefficients = np.zeros(terms.shape[1])
        for _ in range(_MOST_STEPS):
            fitted = expit(offsets + terms @ coefficients)
            covariance = np.linalg.pinv((weighted.T * (fitted * (1 - fitted))) @ terms + prior, hermitian=True)
            gradient = (self.happened - fitted) @ weighted - prior @ coefficients
            step = covariance @ gradient
            before = loss(coefficients)
            if step @ gradient < _TOLERANCE * (1 + before):
                break
            step /= max(np.abs(terms @ step).mean() / _LONGEST_STEP, 1)
            while loss(coefficients + step) > before:
                step /= 2
            coefficients = coefficients + step
        influences = (weighted * (self.happened - fitted)[:, None]) @ covariance
        # The last is the variance that there would be, were the rows independent and the model right.
        return [
            self.design.student(row @ coefficients, influences @ row, repeats * row @ covariance @ row)
            for row in wanted
        ]


def _natural_spline(x: Floats, knots: Floats) -> Floats:
    """(points, knots): the terms 1, x and d[k] - d[K - 1] for k = 1 ... K - 2, with K knots t and

        d[k] = (max(x - t[k], 0)³ - max(x - t[K], 0)³) / (t[K] - t[k]).

    The curved terms are divided by t[K] - t[1], which gives them the units of x.
    """
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([np.ones_like(x), x, (d[:, :-1] - d[:, -1:]) / (knots[-1] - knots[0])])
