"""Neighbour weights that allow for neighbours being near one another: kernel ridge regression, or kriging.

A point x gives the training rows the weights w(x) = (K + ridge * N)^-1 k(x), where k(x) holds the kernel between x
and each row, K that among the rows, and N is the labels' noise. The vote for class g is the sum over j of
w_j(x) * ([y_j = g] - share of g). A large ridge gives the distance-weighted vote, w(x) proportional to k(x). A small
one makes a clump of rows share one vote, and lets a near row screen those behind it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from knnbayes.classifiers.auto.member import Candidate, Covariance, SubsampleMember, TrainingSet
from knnbayes.metrics.kernel_ridge import KernelRidge, cauchy_kernel, centred_labels
from knnbayes.support.arrays import Floats, Ints, block_slices, require_numbers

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

    def check(self, inducing: Ints) -> None:
        super().check(inducing)
        shape = len(self.slopes), len(self.subsample), self.rows.class_count
        require_numbers(self.coefficients, shape, f"the {self.name} member")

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

    def row_weights(self, queries: Floats) -> "csr_array":
        distances = self.metric.squared_distances(self.metric.apply(queries), self.points)
        weights = np.zeros(distances.shape)
        for length_scale, inverse in self._inverses.items():
            weights += cauchy_kernel(distances, length_scale) @ inverse
        return self.among_all_rows(weights)

    def _system(self) -> KernelRidge:
        return KernelRidge(self.metric.squared_distances(self.points, self.points), self.rows.subset(self.subsample))

    @cached_property
    def _inverses(self) -> dict[float, Floats]:
        """By length scale: the sum over its settings of slope * (K + ridge * N)^-1."""
        system = self._system()
        inverses: dict[float, Floats] = {}
        for length_scale, ridge, slope in zip(self.length_scales, self.ridges, self.slopes, strict=True):
            inverses[length_scale] = inverses.get(length_scale, 0.0) + slope * system.inverse(length_scale, ridge)
        return inverses
