"""Neighbour weights that allow for neighbours being near one another: kernel ridge regression, or kriging.

A point x gives the training rows the weights w(x) = (K + ridge * N)^-1 k(x), where k(x) holds the kernel between x
and each row, K that among the rows, and N is the labels' noise. The vote for class g is the sum over j of
w_j(x) * ([y_j = g] - share of g). A large ridge gives the distance-weighted vote, w(x) proportional to k(x). A small
one makes a clump of rows share one vote, and lets a near row screen those behind it.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from knnbayes.classifiers.auto.member import Candidate, Covariance, SubsampleMember, TrainingSet
from knnbayes.metrics.kernel_ridge import KernelRidge, cauchy_kernel, centred_labels
from knnbayes.metrics.maps import MatchingMetric
from knnbayes.support.arrays import Floats, Ints, block_slices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PAIRS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class KernelMember(SubsampleMember):
    coefficients: Floats
    """(settings, subsample, classes): (K + ridge * N)^-1 times the centred labels."""

    kind = "kernel"
    method = "kernel ridge regression of the class indicators, in learned metrics"

    @classmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        subsample = np.sort(training.subsample)
        targets = centred_labels(training.rows.subset(subsample))
        coefficients = np.empty((len(slopes), *targets.shape))
        member = cls(training.rows, slopes, *cls.fields_of(training, candidate), subsample, coefficients)
        system = member._system()
        coefficients[:] = [system.solve(length_scale, ridge, targets) for length_scale, ridge in candidate.settings]
        return member

    @classmethod
    def held_out_votes(cls, candidate: Candidate, training: TrainingSet, scored: Ints) -> Floats:
        """The fold decides only which labels teach the metric. A voter then leaves out just its own row or group.

        Holding out the whole fold would take away all of a row's neighbours at once. A scored row that is no voter
        gets the vote of the other folds.
        """
        voters = training.voters[np.argsort(~training.usable[training.voters], kind="stable")]
        member = cls(training.rows, np.empty(0), *cls.fields_of(training, candidate), voters, np.empty(0))
        rows = training.rows.subset(voters)
        is_own = ~training.usable[voters]
        units = training.rows.units()[voters[is_own]]
        others = np.setdiff1d(scored, voters)
        distances = member.metric.squared_distances(member.metric.apply(member.inputs_of(others)), member.points)

        # Labels are centred on the shares that remain, since leaving out a unit makes its class the rarer one.
        indicators = rows.labels[:, None] == np.arange(rows.class_count)
        counts = indicators * rows.weighted_copies()[:, None]
        without_fold = np.tile(counts[~is_own].sum(axis=0), (len(others), 1))
        remaining = np.vstack([counts.sum(axis=0) - (units[:, None] == units) @ counts[is_own], without_fold])
        shares = remaining / np.maximum(remaining.sum(axis=1, keepdims=True), 1e-100)
        targets = np.column_stack([indicators, np.ones(len(voters))])

        system = member._system()
        votes = np.empty((len(candidate.settings), len(shares), rows.class_count))
        for place, (length_scale, ridge) in enumerate(candidate.settings):
            own, coefficients = system.left_out(length_scale, ridge, targets, units)
            sums = np.vstack([own, cauchy_kernel(distances, length_scale) @ coefficients])
            votes[place] = sums[:, :-1] - sums[:, -1:] * shares
        listed = np.append(voters[is_own], others)
        return votes[:, np.argsort(listed)]

    def votes(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        votes = np.empty((len(self.slopes), len(queries), self.coefficients.shape[2]))
        for block in block_slices(len(queries), _PAIRS_PER_BLOCK // len(self.subsample)):
            distances = self.metric.squared_distances(self.metric.apply(queries[block]), self.points)
            for length_scale in set(self.length_scales.tolist()):
                alike = self.length_scales == length_scale
                votes[alike, block] = cauchy_kernel(distances, length_scale) @ self.coefficients[alike]
            if prior:
                length_scale, variance = self.typical_prior
                to_inducing = distances.take(self.subsample.searchsorted(prior.inducing), axis=1)
                prior.across[block] += variance * cauchy_kernel(to_inducing, length_scale)
                prior.own[block] += variance
        return votes

    def logits(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        return np.tensordot(self.slopes, self.votes(queries, prior), 1)

    def row_weights(self, queries: Floats) -> "csr_array | None":
        if isinstance(self.metric, MatchingMetric):
            return None
        distances = self.metric.squared_distances(self.metric.apply(queries), self.points)
        weights = np.zeros(distances.shape)
        for length_scale, slope, inverse in zip(self.length_scales, self.slopes, self._inverses, strict=True):
            weights += slope * cauchy_kernel(distances, length_scale) @ inverse
        return self.among_all_rows(weights)

    def _system(self) -> KernelRidge:
        return KernelRidge(self.metric.squared_distances(self.points, self.points), self.rows.subset(self.subsample))

    @cached_property
    def _inverses(self) -> list[Floats]:
        """(K + ridge * N)^-1 for each setting."""
        solve = partial(self._system().solve, targets=np.eye(len(self.subsample)))
        return list(map(solve, self.length_scales, self.ridges))
