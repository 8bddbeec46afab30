"""Turn out-of-fold votes into class probabilities: logit = intercept + the sum of slope times vote."""

from typing import NamedTuple

import numpy as np

from knnbayes import tuning
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.fading import ramp
from knnbayes.support.regression import fit_softmax

_SLOPE_PRECISION = 0.02
"""A vote of unit spread has a slope with a prior standard deviation of 7: nearly flat, but finite for pure classes."""
_PULL_TO_SCALE = 2.0
"""The precision of the multipliers' sum and of each intercept's shift, which are both of order 1."""


class Validation(NamedTuple):
    """The rows that are predicted out of fold."""

    labels: Ints
    weights: Floats
    shares: Floats
    """The class shares among all the training rows."""

    def subset(self, chosen: Flags) -> "Validation":
        return Validation(self.labels[chosen], self.weights[chosen], self.shares)

    def log_shares(self) -> Floats:
        """A class without rows gets a chance too small to matter, but finite."""
        return np.log(np.maximum(self.shares, 1e-30))

    def offsets(self) -> Floats:
        """What stands in for the intercepts until they are fitted. A vote already holds part of a class's rarity."""
        return self.log_shares() / 2

    def counts(self) -> Floats:
        """Weighted labels, blurred by one row's worth of the class shares, so that slopes stay finite."""
        count = self.weights.sum()
        labels = self.labels[:, None] == np.arange(len(self.shares))
        return self.weights[:, None] * (count * labels + self.shares) / (count + 1)


class Blend(NamedTuple):
    """The best settings of one member, averaged."""

    chosen: Ints
    slopes: Floats
    logits: Floats
    """(rows, classes)."""
    loss: float
    """The log loss of the best setting."""


def calibrate(votes: Floats, validation: Validation) -> tuple[Floats, Floats]:
    """For each of (settings, rows, classes) votes alone, the best non-negative slope and its log loss."""
    spreads = np.sqrt((votes**2).mean(axis=(1, 2))) + 1e-12
    standardised = np.ascontiguousarray(votes / spreads[:, None, None])
    slopes, losses = _best_slopes(standardised, validation.counts(), validation.offsets())
    return slopes / spreads, losses


@kernel
def _best_slopes(votes: Floats, counts: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """Newton's method, kept within a bracket of the minimum. Each setting starts from the slope of the one before."""
    slopes = np.zeros(len(votes))
    losses = np.empty(len(votes))
    slope = 0.0
    for setting in range(len(votes)):
        low = -1.0
        high = 1e3
        for _ in range(100):
            losses[setting], gradient, curvature = _loss_and_derivatives(slope, votes[setting], counts, offsets)
            if gradient**2 < 1e-12 * curvature or (slope == 0 and gradient > 0):
                break
            low, high = (low, slope) if gradient > 0 else (slope, high)
            slope = max(slope - gradient / curvature, 0.0)
            if not low < slope < high:
                slope = (max(low, 0.0) + high) / 2
        slopes[setting] = slope
    return slopes, losses


@kernel
def _loss_and_derivatives(slope: float, votes: Floats, counts: Floats, offsets: Floats) -> tuple[float, float, float]:
    """Of the penalised log loss of softmax(offsets + slope * votes), in the slope."""
    loss = _SLOPE_PRECISION * slope**2 / 2
    gradient = _SLOPE_PRECISION * slope
    curvature = _SLOPE_PRECISION
    for row in range(len(votes)):
        highest = -np.inf
        for label in range(len(offsets)):
            highest = max(highest, offsets[label] + slope * votes[row, label])
        size = total = first_moment = second_moment = 0.0
        for label in range(len(offsets)):
            vote = votes[row, label]
            logit = offsets[label] + slope * vote - highest
            odds = np.exp(logit) if logit < 0 else 1.0
            total += odds
            first_moment += odds * vote
            second_moment += odds * vote * vote
            size += counts[row, label]
            loss -= counts[row, label] * logit
            gradient -= counts[row, label] * vote
        loss += size * np.log(total)
        gradient += size * first_moment / total
        curvature += size * max(second_moment / total - (first_moment / total) ** 2, 0.0)
    return loss, gradient, curvature


def blend(votes: Floats, validation: Validation, priors: Floats | float = 1.0) -> Blend:
    """Average the calibrated votes with weights prior * exp(-loss / temperature): the best alone is too noisy."""
    slopes, losses = calibrate(votes, validation)
    weights = priors * np.exp((losses.min() - losses) / tuning.TEMPERATURE)
    weights = np.maximum(weights / weights.max() - tuning.LEAST_WEIGHT, 0)
    blended = slopes * weights / weights.sum()
    chosen = np.flatnonzero(blended > 0)
    return Blend(chosen, blended[chosen], np.tensordot(blended, votes, 1), float(losses.min()))


class Stack(NamedTuple):
    unshrunk: Floats
    """Each member's multiplier, before the guard against chance patterns."""
    intercepts: Floats
    shrinkage: float
    """The factor, from 0 to 1, by which that guard scales the fit."""

    @property
    def multipliers(self) -> Floats:
        return self.shrinkage * self.unshrunk


def stack(logits: Floats, priors: Floats, validation: Validation) -> Stack:
    """A non-negative multiplier for each of (members, rows, classes) logits, and the class intercepts.

    The multipliers are pulled towards the proportions of `priors`, and their sum towards 1. The best of many votes
    gains a little even on random labels, so the fit is shrunk towards the class shares unless it gains more than that.
    """
    members = len(logits)
    log_shares = validation.log_shares()
    if members == 0:
        return Stack(np.empty(0), log_shares, 0.0)
    counts = validation.counts()
    means = validation.weights @ logits / validation.weights.sum()
    priors = np.maximum(priors / priors.sum(), 1e-9)
    precision = _PULL_TO_SCALE * np.eye(members + len(log_shares))
    # The rows of a group count as about one label, but each is a fresh test of which member errs.
    pull = tuning.PULL_TO_PRIORS / members * np.sqrt(min(validation.weights.mean(), 1))
    precision[:members, :members] = pull * (np.diag(1 / priors) - 1) + _PULL_TO_SCALE
    centre = np.concatenate([priors, np.zeros(len(log_shares))])
    mode, loss = fit_softmax(logits - means[:, None, :], counts, log_shares, precision, centre)
    gain = -(counts @ log_shares).sum() - loss
    shrinkage = float(ramp(gain, *tuning.CHANCE_GAINS))
    return Stack(mode[:members], log_shares + shrinkage * (mode[members:] - mode[:members] @ means), shrinkage)
