"""Turn out-of-fold neighbour fields into class probabilities: logit = intercept + the sum of slope times field."""

from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.regression import fit_softmax

_SLOPE_PRECISION = 0.02
"""A field of unit spread has a slope with a prior standard deviation of 7: nearly flat, but finite for pure classes."""
_BLEND_TEMPERATURE = 5.0
"""Settings whose summed log loss differs by less than this are told apart by the luck of the folds."""
_MOST_SETTINGS, _LEAST_WEIGHT = 6, 0.03
"""Each setting that is kept costs a solve, and one with less weight than this hardly moves a probability."""
_PULL_TO_PRIORS = 15.0
"""The precision of a typical multiplier. Members are so alike that the rows alone choose among them badly."""
_PULL_TO_SCALE = 2.0
"""The precision of the multipliers' sum and of each intercept's shift, which are both of order 1."""
_EVIDENCE_FOR_EVEN_ODDS, _LEAST_EVIDENCE = 3.0, 1.5
"""Gains in log likelihood. On random labels the best of many fields often gains the second, and seldom the first."""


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
        """What stands in for the intercepts until they are fitted. A field already holds part of a class's rarity."""
        return self.log_shares() / 2

    def counts(self) -> Floats:
        """Weighted labels, blurred by one row's worth of the class shares, so that slopes stay finite."""
        count, labels = self.weights.sum(), self.labels[:, None] == np.arange(len(self.shares))
        return self.weights[:, None] * (count * labels + self.shares) / (count + 1)


class Blend(NamedTuple):
    """The best settings of one member, averaged."""

    chosen: Ints
    slopes: Floats
    logits: Floats
    """(rows, classes)."""
    loss: float
    """The log loss of the best setting."""


def calibrate(fields: Floats, validation: Validation) -> tuple[Floats, Floats]:
    """For each of (settings, rows, classes) fields alone, the best non-negative slope and its log loss."""
    spreads = np.sqrt((fields**2).mean(axis=(1, 2))) + 1e-12
    counts, offsets, precision = validation.counts(), validation.offsets(), np.full((1, 1), _SLOPE_PRECISION)
    slopes, losses = np.zeros(len(fields)), np.empty(len(fields))
    for place, field in enumerate(fields / spreads[:, None, None]):
        # Neighbouring settings have nearly the same slope.
        (slopes[place],), losses[place] = fit_softmax(
            field[None], counts, offsets, precision, start=slopes[[place - 1]]
        )
    return slopes / spreads, losses


def blend(fields: Floats, validation: Validation) -> Blend:
    """Average the calibrated fields with weights exp(-loss / temperature): the best setting alone is too noisy."""
    slopes, losses = calibrate(fields, validation)
    weights = np.exp((losses.min() - losses) / _BLEND_TEMPERATURE)
    best = np.argsort(losses, kind="stable")[:_MOST_SETTINGS]
    chosen = np.sort(best[(weights[best] >= _LEAST_WEIGHT) & (slopes[best] > 0)])
    blended = slopes[chosen] * weights[chosen] / weights[chosen].sum()
    return Blend(chosen, blended, np.tensordot(blended, fields[chosen], 1), float(losses.min()))


class Stack(NamedTuple):
    multipliers: Floats
    intercepts: Floats
    trust: float
    """What the guard against chance patterns has left of the fit, from 0 to 1."""


def stack(logits: Floats, priors: Floats, validation: Validation) -> Stack:
    """A non-negative multiplier for each of (members, rows, classes) logits, and the class intercepts.

    The multipliers are pulled towards the proportions of `priors`, and their sum towards 1. The whole fit is then
    shrunk towards the class shares by 1 / (1 + exp(_EVIDENCE_FOR_EVEN_ODDS - gain in log likelihood)).
    """
    members, log_shares, counts = len(logits), validation.log_shares(), validation.counts()
    if members == 0:
        return Stack(np.empty(0), log_shares, 0.0)
    means, priors = validation.weights @ logits / validation.weights.sum(), priors / priors.sum()
    precision = _PULL_TO_SCALE * np.eye(members + len(log_shares))
    # The rows of a group count as about one label, but each is a fresh test of which member errs.
    pull = _PULL_TO_PRIORS * np.sqrt(min(validation.weights.mean(), 1))
    precision[:members, :members] = pull / members * (np.diag(1 / priors) - 1) + _PULL_TO_SCALE
    centre = np.concatenate([priors, np.zeros(len(log_shares))])
    mode, loss = fit_softmax(logits - means[:, None, :], counts, log_shares, precision, centre)
    gain = -(counts @ log_shares).sum() - loss
    trust = float(1 / (1 + np.exp(_EVIDENCE_FOR_EVEN_ODDS - gain))) if gain >= _LEAST_EVIDENCE else 0.0
    return Stack(trust * mode[:members], log_shares + trust * (mode[members:] - mode[:members] @ means), trust)
