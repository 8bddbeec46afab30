"""Turn out-of-fold votes into class probabilities: logit = intercept + the sum of slope times vote."""

from typing import NamedTuple

import numpy as np

from knnbayes import tuning
from knnbayes.support.arrays import Floats, Ints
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
    counts = validation.counts()
    precision = np.array([[_SLOPE_PRECISION]])
    fits = [fit_softmax(each[None], counts, validation.offsets(), precision) for each in votes / spreads[:, None, None]]
    slopes, losses = zip(*fits, strict=True)
    return np.concatenate(slopes) / spreads, np.array(losses)


def blend(votes: Floats, validation: Validation) -> Blend:
    """Average the calibrated votes with weights exp(-loss / temperature): the best alone is too noisy."""
    slopes, losses = calibrate(votes, validation)
    weights = np.maximum(np.exp((losses.min() - losses) / tuning.TEMPERATURE) - tuning.LEAST_WEIGHT, 0)
    blended = slopes * weights / weights.sum()
    chosen = np.flatnonzero(blended > 0)
    return Blend(chosen, blended[chosen], np.tensordot(blended, votes, 1), float(losses.min()))


class Stack(NamedTuple):
    multipliers: Floats
    intercepts: Floats
    shrinkage: float
    """The factor, from 0 to 1, by which the guard against chance patterns has scaled the fit."""


def stack(blends: list[Blend], priors: Floats, validation: Validation) -> Stack:
    """A non-negative multiplier for each member's blend, and the class intercepts.

    The multipliers are pulled towards the proportions of `priors`, and their sum towards 1. The best of many votes
    gains a little even on random labels, so the fit is shrunk towards the class shares unless it gains more than that.
    """
    members = len(blends)
    logits = np.array([each.logits for each in blends])
    losses = np.array([each.loss for each in blends])
    # A member's own loss adjusts its prior a little, by a factor of e at most.
    priors = priors * np.exp(np.maximum((losses.min() - losses) / (5 * tuning.TEMPERATURE), -1))
    log_shares = validation.log_shares()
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
    multipliers, shifts = np.split(shrinkage * mode, [members])
    # A member none of whose settings predicts has logits of 0, and nothing to fit.
    return Stack(multipliers * logits.any(axis=(1, 2)), log_shares + shifts - multipliers @ means, shrinkage)
