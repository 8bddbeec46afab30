"""How unsure the stacked logits are at a point: what the nearby rows leave open, and how far the members disagree.

Each member is the mean of a Gaussian process, so their sum has the sum of their kernels. Laplace's method gives its
variance under the logistic likelihood, at the held-out probabilities. All the classes share it, so it costs the same
for a hundred classes as for two.
"""

from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.auto.member import Covariance, Member
from knnbayes.features.rows import Rows
from knnbayes.metrics.dependence import independence
from knnbayes.metrics.stacking import Stack
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.checks import require_indices, require_numbers

MOST_LANDMARKS = 500
_INTERCEPT_VARIANCE = 1.0
_LABEL_VARIANCE = 0.5
"""The impurity of the labels at a boundary between two classes."""
_JITTER = 1e-9
_LEAST_INFORMATION = 0.01
"""A direction in which the labels add less than this to the prior's precision is not stored."""
_WEIGHT_OF_EACH_PART = 2 / 3
"""The process's variance and the members' disagreement overlap, as estimates of one error."""
_LINEAR_VARIANCE = 0.5
"""Beyond this the process's variance counts by its logarithm. In many dimensions it is mostly the prior's, whose size
a choice among a few ridges fixes only roughly."""
_UNSEEN_SIGNAL = 1.0
"""A pattern that n rows cannot tell from chance may still give the logits a variance of this over the root of n."""


@dataclass(frozen=True)
class Doubt:
    landmarks: Ints
    root: Floats
    """(landmarks, directions): the process's variance is its prior one less the squares of (covariances @ root)."""
    kernel_scale: float
    """Restores what the guard against chance patterns took from the members: a flattened pattern is no surer."""
    multipliers: Floats
    centres: Floats
    """(members, classes): each member's mean logits on the held-out rows."""
    floor: float
    """The variance that is the same everywhere."""
    row_count: float
    """How many independent rows the training rows are worth."""

    def blank_prior(self, count: int) -> Covariance:
        """For the members to add to, at so many queries."""
        return _blank_prior(self.landmarks, count, self.kernel_scale)

    def variances(self, prior: Covariance, logits: Floats, means: Floats) -> Floats:
        """(queries,): of each class's logit, given the (members, queries, classes) logits and the probabilities."""
        if not len(logits):
            return np.full(len(means), self.floor)
        explained = prior.across @ self.root
        process = self.kernel_scale * np.maximum(prior.own - np.einsum("ij,ij->i", explained, explained), 0)
        process = _LINEAR_VARIANCE * np.log1p(process / _LINEAR_VARIANCE)

        shares = self.multipliers / self.multipliers.sum()
        opinions = (logits - self.centres[:, None]) / self.multipliers[:, None, None]
        opinions -= np.tensordot(shares, opinions, 1)
        opinions -= (opinions * means).sum(axis=2, keepdims=True)
        disagreement = shares @ (opinions**2 * means).sum(axis=2) / np.maximum(_impurity(means), 1e-100)
        return _WEIGHT_OF_EACH_PART * (process + disagreement) + self.floor

    def record(self) -> Record:
        return dict(vars(self))

    @classmethod
    def restore(cls, record: Record, members: tuple[Member, ...], rows: Rows) -> "Doubt":
        doubt, what = cls(**record), "the posterior's spread"
        require_numbers(np.array([doubt.kernel_scale, doubt.floor, 1 / doubt.row_count]), (3,), what)
        if members:
            require_indices(doubt.landmarks, len(rows.labels), what)
            if not all(np.isin(doubt.landmarks, getattr(m, "anchors", doubt.landmarks)).all() for m in members):
                raise ValueError(f"the landmarks of {what} do not fit the members")
            require_numbers(doubt.root, (len(doubt.landmarks), None), what)
            require_numbers(doubt.multipliers, (len(members),), what)
            require_numbers(doubt.centres, (len(members), rows.class_count), what)
        return doubt


def fit_doubt(
    members: tuple[Member, ...], fit: Stack, centres: Floats, rows: Rows, sample: Ints, held_out: Floats
) -> Doubt:
    """`sample` lists the anchors in random order, and `held_out` their probabilities. `fit` has just these members."""
    worth = rows.copies * independence(rows)
    floor = (1 - fit.trust) * _UNSEEN_SIGNAL / np.sqrt(worth.sum())
    if not members:
        return Doubt(np.empty(0, np.int64), np.empty(0), 1.0, fit.multipliers, np.empty(0), floor, worth.sum())
    precisions = worth[sample] * _impurity(held_out)
    # Rows near a boundary say most. The sample's order stands in for uniform random numbers.
    priorities = precisions / -np.log1p(-(np.arange(len(sample)) + 0.5) / len(sample))
    landmarks = np.sort(sample[np.argsort(-priorities, kind="stable")[:MOST_LANDMARKS]])
    floor += _LABEL_VARIANCE * sum(member.vote_noise(rows, landmarks) for member in members)
    order, scale = np.argsort(sample), 1 / fit.trust
    prior = _blank_prior(landmarks, len(sample), scale)
    for member in members:
        member.logits(rows.points[sample[order]], prior)
    root = explaining_root(prior, sample[order].searchsorted(landmarks), scale * precisions[order])
    return Doubt(landmarks, root, float(scale), fit.multipliers, centres, floor, worth.sum())


def explaining_root(prior: Covariance, landmarks: Ints, precisions: Floats) -> Floats:
    """R such that labels of these precisions lower the variance at x by |k(x, landmarks) R|^2.

    What the landmarks cannot express of a row's logit counts as noise in its label (Snelson and Ghahramani's FITC).
    """
    from scipy.linalg import solve_triangular

    among = prior.across[landmarks]
    lower = np.linalg.cholesky(among + _JITTER * prior.own.max() * np.eye(len(among)))
    basis = solve_triangular(lower, prior.across.T, lower=True)
    leftover = np.maximum(prior.own - np.einsum("ij,ij->j", basis, basis), 0)
    basis *= np.sqrt(precisions / (1 + precisions * leftover))
    information, directions = np.linalg.eigh(basis @ basis.T)
    kept = information >= min(_LEAST_INFORMATION, information[-1])
    gains = np.maximum(information[kept], 0) / (1 + information[kept])
    return np.ascontiguousarray(solve_triangular(lower, directions[:, kept] * np.sqrt(gains), lower=True, trans=1))


def _blank_prior(landmarks: Ints, count: int, scale: float) -> Covariance:
    level = _INTERCEPT_VARIANCE / scale
    return Covariance(landmarks, np.full((count, len(landmarks)), level), np.full(count, level))


def _impurity(probabilities: Floats) -> Floats:
    """The trace of a label's precision about the logits."""
    return np.maximum(1 - (probabilities**2).sum(axis=1), 0)
