"""Turn out-of-fold neighbour fields into class probabilities: logit = intercept + the sum of slope times field."""

from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats, Ints

_NEWTON_STEPS = 10
_SLOPE_PRECISION = 0.02
_BLEND_TEMPERATURE = 5.0
_MOST_SETTINGS = 6
_LEAST_WEIGHT = 0.03
_PULL_TO_EQUAL = 10.0
_PULL_TO_ZERO = 2.0
_EVIDENCE_FOR_EVEN_ODDS = 4.0
_LEAST_EVIDENCE = 2.0


class Judges(NamedTuple):
    labels: Ints
    weights: Floats
    shares: Floats
    """The class shares among all the training rows."""

    def log_shares(self) -> Floats:
        """A class without rows gets a chance too small to matter, but finite."""
        return np.log(np.maximum(self.shares, 1e-30))

    def offsets(self) -> Floats:
        """What stands in for the intercepts until they are fitted. A field already holds part of a class's rarity."""
        return self.log_shares() / 2

    def targets(self) -> Floats:
        """The labels, blurred by one row's worth of the class shares, so that separable classes keep finite slopes."""
        count = self.weights.sum()
        return (count * (self.labels[:, None] == np.arange(len(self.shares))) + self.shares) / (count + 1)


class Blend(NamedTuple):
    """The best settings of one view, averaged."""

    chosen: Ints
    slopes: Floats
    logits: Floats
    """(judges, classes)."""
    loss: float
    """The log loss of the best setting."""


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def calibrate(fields: Floats, judges: Judges) -> tuple[Floats, Floats]:
    """For each of (settings, judges, classes) fields alone, the best non-negative slope and its log loss."""
    spreads = np.sqrt((fields**2).mean(axis=(1, 2))) + 1e-12
    # Classes come first, as numpy sums slowly along a short last axis.
    scaled = np.ascontiguousarray(fields.transpose(2, 0, 1)) / spreads[:, None]
    targets = judges.targets().T[:, None, :]
    observed = (scaled * targets).sum(axis=0) @ judges.weights
    offsets = judges.offsets()[:, None, None]
    slopes = np.zeros(len(fields))
    for step in range(_NEWTON_STEPS + 1):
        logits = offsets + slopes[:, None] * scaled
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        if step < _NEWTON_STEPS:
            odds *= scaled
            means = odds.sum(axis=0) / totals
            curvatures = ((odds * scaled).sum(axis=0) / totals - means**2) @ judges.weights + _SLOPE_PRECISION
            slopes = np.maximum(
                slopes + (observed - means @ judges.weights - _SLOPE_PRECISION * slopes) / curvatures, 0
            )
    losses = (np.log(totals) - (targets * logits).sum(axis=0)) @ judges.weights
    return slopes / spreads, losses + _SLOPE_PRECISION * slopes**2 / 2


def blend(fields: Floats, judges: Judges) -> Blend:
    """Average the calibrated fields with weights exp(-loss / temperature): the best setting alone is too noisy."""
    slopes, losses = calibrate(fields, judges)
    weights = np.exp((losses.min() - losses) / _BLEND_TEMPERATURE)
    best = np.argsort(losses, kind="stable")[:_MOST_SETTINGS]
    chosen = np.sort(best[(weights[best] >= _LEAST_WEIGHT) & (slopes[best] > 0)])
    blended = slopes[chosen] * weights[chosen] / weights[chosen].sum()
    return Blend(chosen, blended, np.tensordot(blended, fields[chosen], 1), float(losses.min()))


def stack(logits: Floats, judges: Judges) -> tuple[Floats, Floats]:
    """A non-negative multiplier for each of (views, judges, classes) logits, and the class intercepts.

    The multipliers are pulled towards one another. The whole fit is then shrunk towards the class shares by
    1 / (1 + exp(4 - gain in log likelihood)), since the best of many fields gains a little even on random labels.
    A gain below 2 counts as none.
    """
    from scipy.optimize import minimize

    view_count, class_count = len(logits), len(judges.shares)
    log_shares, targets = judges.log_shares(), judges.targets() * judges.weights[:, None]
    if view_count == 0:
        return np.empty(0), log_shares
    means = judges.weights @ logits / judges.weights.sum()
    centred = logits - means[:, None, :]

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        multipliers, shifts = values[:view_count], values[view_count:]
        log_chances = log_softmax(log_shares + shifts + np.tensordot(multipliers, centred, 1))
        errors = np.exp(log_chances) * judges.weights[:, None] - targets
        pulls = _PULL_TO_EQUAL * (multipliers - multipliers.mean()) + _PULL_TO_ZERO * multipliers.sum()
        penalty_gradient = np.concatenate([pulls, _PULL_TO_ZERO * shifts])
        gradient = np.concatenate([np.tensordot(centred, errors, 2), errors.sum(axis=0)])
        return float(penalty_gradient @ values / 2 - (targets * log_chances).sum()), gradient + penalty_gradient

    start = np.concatenate([np.full(view_count, 1 / view_count), np.zeros(class_count)])
    bounds = [(0, None)] * view_count + [(None, None)] * class_count
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13})
    gain = loss_and_gradient(np.zeros(len(start)))[0] - best.fun
    if gain < _LEAST_EVIDENCE:
        return np.zeros(view_count), log_shares
    trusted = best.x / (1 + np.exp(_EVIDENCE_FOR_EVEN_ODDS - gain))
    return trusted[:view_count], log_shares + trusted[view_count:] - trusted[:view_count] @ means
