"""The Monte Carlo likelihood of Geyer and Thompson (1992), from labellings that were drawn at many reference points.

Write h(w) = beta S(w) + sum over i of intercepts[w_i], and u(w) = h(w) - h(y) for the observed labels y. Labellings w_t
are drawn at reference points r, equally many at each. Together they are an importance sample for any point nearby:

    1 / L = Z / exp(h(y))  ~  sum over t of  exp(u(w_t)) / q_t,        q_t = sum over r of exp(u_r(w_t) + b_r)

The b_r stand for the references' own unknown Z. They are found by Geyer's reverse logistic regression, also called the
multistate Bennett acceptance ratio. The number of labellings that a given precision needs does not grow with the rows.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.samplers.grid import ReachAxis
from knnbayes.samplers.microcanonical.errors import (
    FIRST_RESAMPLE,
    HYSTERESIS,
    LINKS,
    RESAMPLES,
    SPACING,
    Errors,
    measured_errors,
)
from knnbayes.samplers.target import BETA, POSITION, Target, intercepts_at
from knnbayes.support.arrays import Floats

_MOST_SCARCITY = 0.5
"""Scarcity is 1 / the effective number of labellings at a point. Beyond this the likelihood is taken as 0."""
_MOST_STEPS = 100
_TOLERANCE = 1e-3
"""Of each reference's expected number of labellings."""
_STICKING = 8.0
"""Noise alone parts the two directions by about two Monte Carlo errors. This many show that the sweeps stick."""


class MonteCarloLikelihood(NamedTuple):
    target: Target
    axis: ReachAxis
    interpolation: Floats
    """(cells of the reach, nodes)"""
    terms: Floats
    """(terms, labellings): the statistics, and then -log q. Single precision makes the walkers several times faster."""
    memberships: Floats
    """(references, labellings): the chance that each labelling was drawn at each reference."""

    def log_density(self, points: Floats) -> Floats:
        """Of the posterior, up to a constant."""
        weights, log_totals = self.weights(points)
        is_known = np.einsum("pt,pt->p", weights, weights) < _MOST_SCARCITY
        log_prior = self.target._replace(prior=self.axis.box).log_prior(points)
        return np.where(is_known, log_prior - log_totals, -np.inf)

    def weights(self, points: Floats) -> tuple[Floats, Floats]:
        """(points, labellings): the normalised importance weights. Also the log of their sums, which is -log L."""
        of_nodes = points[:, [BETA]] * self.interpolation[self.axis.cells_at(points[:, POSITION])]
        factors = np.column_stack([of_nodes, intercepts_at(points, self.target.class_count), np.ones(len(points))])
        return _normalised(factors.astype(np.float32) @ self.terms, 1)

    def errors(self, draws: Floats, falling: Floats, rng: np.random.Generator) -> tuple[Errors, bool]:
        """What the errors of log Z do to the posterior, and whether the sweeps stick.

        Giving each labelling of the reference r the weight 1 + e_r changes log L at a point, to first order, by

            sum over t of weight_t (sum over r of memberships[r, t] db_r - e_t),     Hessian db = (I - memberships) e

        With random signs as e that is the wild bootstrap. `falling` is 1 for the references whose sweeps began in
        order and -1 for the rest, so as e it gives half of the gap between the two directions.
        """
        weights, log_totals = self.weights(draws)
        references, labellings = self.memberships.shape
        signs = np.zeros((FIRST_RESAMPLE + RESAMPLES, references))
        signs[HYSTERESIS] = 2 * falling
        signs[FIRST_RESAMPLE:] = rng.choice([-1.0, 1.0], (RESAMPLES, references))
        each = np.repeat(signs, labellings // references, axis=1)
        imbalances = signs.T * labellings / references - self.memberships @ each.T
        changes = (np.linalg.solve(_hessian(self.memberships), imbalances).T @ self.memberships - each) @ weights.T

        # The log of a noisy sum is too low by half its scarcity.
        changes[LINKS] = (weights**2).sum(axis=1)
        changes[SPACING] = (
            self._replace(interpolation=self.axis.interpolation(thinned=True)).weights(draws)[1] - log_totals
        )
        errors = measured_errors(changes, draws)
        sticks = errors.hysteresis > _STICKING * errors.monte_carlo
        # The truth may then lie anywhere in the gap, so half of it counts as the error.
        return errors._replace(hysteresis=errors.hysteresis * (4 if sticks else 1)), sticks


def fit_likelihood(target: Target, axis: ReachAxis, statistics: Floats, energies: Floats) -> MonteCarloLikelihood:
    """`statistics` are S at each node and the class counts, less those of y. `energies` are u_r(w_t).

    Both have a column for each labelling, and those of one reference lie together. Newton's method finds the b at which
    every reference has its share of the memberships.

    That minimises the convex  sum over t of log q_t - (labellings to a reference) sum over r of b_r.
    """
    references, labellings = energies.shape
    share = labellings / references
    offsets = np.zeros(references)
    memberships, log_mixture = _normalised(energies.copy(), 0)
    for _ in range(_MOST_STEPS):
        shortfalls = share - memberships.sum(axis=1)
        if np.abs(shortfalls).max() < _TOLERANCE:
            break
        step = np.linalg.solve(_hessian(memberships), shortfalls)
        loss = log_mixture.sum()
        while (trial := _normalised(energies + (offsets + step)[:, None], 0))[
            1
        ].sum() - share * step.sum() > loss + 1e-6:
            step /= 4
        offsets += step
        memberships, log_mixture = trial
    terms = np.vstack([statistics, -log_mixture]).astype(np.float32)
    return MonteCarloLikelihood(target, axis, axis.interpolation(), terms, memberships)


def _hessian(memberships: Floats) -> Floats:
    """With a small ridge, since adding a constant to every b changes nothing."""
    return np.diag(memberships.sum(axis=1) + 1e-6) - memberships @ memberships.T


def _normalised(logs: Floats, axis: int) -> tuple[Floats, Floats]:
    """The softmax along an axis, which overwrites `logs`, and the log of the sum that it divided by."""
    top = logs.max(axis=axis, keepdims=True)
    logs -= top
    np.exp(np.maximum(logs, -40, out=logs), out=logs)
    totals = logs.sum(axis=axis, keepdims=True)
    logs /= totals
    return logs, (top + np.log(totals)).ravel()
