"""The variance of the stacked logits at a point: what the nearby rows leave open, and how far the members disagree.

Each kernel or linear member is the mean of a Gaussian process, so their sum has the sum of their kernels. Laplace's
method gives its variance under the logistic likelihood, at the held-out probabilities. All the classes share it, so it
costs the same for a hundred classes as for two.
"""

from dataclasses import dataclass

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.member import Covariance, Member
from knnbayes.features.rows import Rows, effective_sizes
from knnbayes.metrics.stacking import Stack
from knnbayes.support.arrays import Floats, Ints

_JITTER = 1e-9
_LEAST_INFORMATION = 0.01
"""A direction in which the labels add less than this to the prior's precision is not stored."""


@dataclass(frozen=True)
class LogitVariance:
    inducing: Ints
    """The rows that are inducing points."""
    root: Floats
    """(inducing, directions): the process's variance is its prior one less the squares of (covariances @ root)."""
    kernel_scale: float
    """Restores what the guard against chance patterns took from the members: a flattened pattern is no surer."""
    multipliers: Floats
    centres: Floats
    """(members, classes): each member's mean logits on the held-out rows."""
    floor: float
    """The variance that is the same everywhere."""
    effective_size: float
    """How many independent rows would say as much as the training rows."""
    weights: Floats
    """Of the process's variance, and of the variance between the members."""

    def blank_prior(self, count: int) -> Covariance:
        """For the members to add to, at so many queries."""
        return _intercept_prior(self.inducing, count, self.kernel_scale)

    def at(self, prior: Covariance, logits: Floats, means: Floats) -> Floats:
        """(queries,): a * log(1 + 2 v) / 2 + b * d + floor, for the weights (a, b).

        v is the process's variance, given its `prior`. A large one counts by its logarithm, since in many dimensions
        it is mostly the prior's, whose size a choice among a few ridges fixes only roughly. d is the variance between
        the (members, queries, classes) `logits`, with the classes weighted by their probabilities, the `means`.
        """
        if not len(logits):
            return np.full(len(means), self.floor)
        explained = prior.across @ self.root
        process = self.kernel_scale * np.maximum(prior.own - np.einsum("ij,ij->i", explained, explained), 0)

        shares = self.multipliers / self.multipliers.sum()
        opinions = (logits - self.centres[:, None]) / self.multipliers[:, None, None]
        opinions -= np.tensordot(shares, opinions, 1)
        opinions -= (opinions * means).sum(axis=2, keepdims=True)
        between = shares @ (opinions**2 * means).sum(axis=2) / np.maximum(_impurity(means), 1e-100)
        return self.weights @ [np.log1p(2 * process) / 2, between] + self.floor


def fit_variance(
    members: tuple[Member, ...], fit: Stack, centres: Floats, rows: Rows, subsample: Ints, held_out: Floats
) -> LogitVariance:
    """Choose inducing points from the `subsample`, and find how far its labels lower the members' prior variance.

    The subsample is in a well mixed order, and `held_out` has its out-of-fold probabilities.
    """
    sizes = effective_sizes(rows)
    # A pattern that n rows cannot tell from chance may still give the logits a variance of about 1 / sqrt(n).
    floor = (1 - fit.shrinkage) / np.sqrt(sizes.sum()) + tuning.UNSEEN_VARIANCE
    multipliers = fit.multipliers[fit.multipliers > 0]
    weights = np.array(tuning.VARIANCE_WEIGHTS)
    if not members:
        return LogitVariance(
            np.empty(0, np.int64), np.empty(0), 1.0, multipliers, np.empty(0), floor, sizes.sum(), weights
        )
    precisions = sizes[subsample] * _impurity(held_out)
    inducing = np.sort(subsample[: tuning.MOST_INDUCING_POINTS])
    floor += sum(member.mean_variance(inducing) for member in members)

    rising = np.argsort(subsample)
    scale = 1 / fit.shrinkage
    prior = _intercept_prior(inducing, len(subsample), scale)
    for member in members:
        member.logits(member.inputs_of(subsample[rising]), prior)
    root = explaining_root(prior, subsample[rising].searchsorted(inducing), scale * precisions[rising])
    return LogitVariance(inducing, root, float(scale), multipliers, centres, floor, sizes.sum(), weights)


def explaining_root(prior: Covariance, inducing: Ints, precisions: Floats) -> Floats:
    """R such that labels of these precisions lower the variance at x by |k(x, inducing) R|^2.

    What those points cannot express of a row's logit counts as noise in its label (Snelson and Ghahramani's FITC).
    """
    from scipy.linalg import solve_triangular

    among = prior.across[inducing]
    lower = np.linalg.cholesky(among + _JITTER * prior.own.max() * np.eye(len(among)))
    basis = solve_triangular(lower, prior.across.T, lower=True)
    leftover = np.maximum(prior.own - np.einsum("ij,ij->j", basis, basis), 0)
    basis *= np.sqrt(precisions / (1 + precisions * leftover))
    information, directions = np.linalg.eigh(basis @ basis.T)
    kept = information >= min(_LEAST_INFORMATION, information[-1])
    gains = np.maximum(information[kept], 0) / (1 + information[kept])
    return np.ascontiguousarray(solve_triangular(lower, directions[:, kept] * np.sqrt(gains), lower=True, trans=1))


def _intercept_prior(inducing: Ints, count: int, scale: float) -> Covariance:
    """The covariance of an intercept whose variance, once scaled, is 1."""
    return Covariance(inducing, np.full((count, len(inducing)), 1 / scale), np.full(count, 1 / scale))


def _impurity(probabilities: Floats) -> Floats:
    """Gini's, which is the trace of a label's precision about the logits."""
    return np.maximum(1 - (probabilities**2).sum(axis=1), 0)
