"""The mixture of normals of a format 2 model file, which holds draws from a Gibbs sampler. Upgrading keeps it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knnbayes.classifiers.auto.member import Opinion
from knnbayes.support.arrays import Floats, Ints

_FARTHEST = 1e6
_SMALLEST_EXPONENT = -300.0
"""Keeps subnormal numbers, which are very slow, out of the sums."""
_TERMS_PER_BLOCK = 1 << 16


@dataclass(frozen=True)
class SampledMixture(Opinion):
    """Draws of each component's log density, which is a quadratic in the standardised point."""

    coordinates: Ints
    centres: Floats
    scales: Floats
    extent: Floats
    """(2, coordinates): the least and greatest of the standardised training points."""
    coefficients: Floats
    """(terms, components, classes, draws): what multiplies each product of two of 1, x_1, x_2, ..."""
    weight: float = 1.0

    kind = "sampled normals"

    def moments(self, queries: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance of the probabilities, each (queries, classes)."""
        extended = np.column_stack([np.ones(len(queries)), self._standardised(queries)])
        means, variances = np.empty((2, len(queries), self.coefficients.shape[2]))
        size = max(_TERMS_PER_BLOCK // self.coefficients[0].size, 4)
        for block in (slice(start, start + size) for start in range(0, len(queries), size)):
            logs = np.tensordot(extended[block, self._pairs[0]] * extended[block, self._pairs[1]], self.coefficients, 1)
            logs -= logs.max(axis=(1, 2), keepdims=True)
            heights = np.exp(np.maximum(logs, _SMALLEST_EXPONENT, out=logs), out=logs).sum(axis=1)
            heights /= heights.sum(axis=1, keepdims=True)
            means[block] = heights.mean(axis=2)
            variances[block] = heights.var(axis=2)
        return means, variances

    def weights(self, queries: Floats) -> Floats:
        """(queries, 1). Beyond the training rows nothing has tested the normals' tails, so their weight fades."""
        points = self._standardised(queries)
        return self.weight * np.exp(-0.5 * ((points - np.clip(points, *self.extent)) ** 2).mean(axis=1, keepdims=True))

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(len(self.coordinates) + 1)

    def _standardised(self, queries: Floats) -> Floats:
        limits = _FARTHEST * self.scales
        return np.clip(queries[:, self.coordinates] - self.centres, -limits, limits) / self.scales
