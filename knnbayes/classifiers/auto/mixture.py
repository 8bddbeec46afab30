"""A second opinion for a few continuous measurements: Bayes' rule, with a mixture of normals for each class.

Where the classes are nearly such mixtures, their shapes say far more than the labels near a point do.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from knnbayes.classifiers.auto.normals import COMPONENTS, run_sweeps
from knnbayes.features.fingerprints import fingerprints
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.checks import require_indices, require_numbers

_MOST_COORDINATES, _MOST_CLASSES = 10, 30
"""A normal in more coordinates has too many parameters to learn from a share of one class's rows."""
_MOST_ROWS = 2000
"""Past this, the sampler is slow, and too few components would bias it by more than its noise."""
_FEWEST_VALUES = 11
"""A coordinate with fewer is a category or a count, which has no density."""
_WARM_UP, _KEPT_SWEEPS, _KEPT_IN_A_FOLD, _THINNING = 40, 300, 45, 3
_HEAD_START, _MOST_HEAD_START_SHARE = 4.0, 0.15
"""In log likelihood, and as a share of the stack's loss. The stack was tuned on the held-out rows, and labels
understate what a right shape is worth."""
_UNSEEN_ERROR = 2.0
"""Added to the standard error of the gain: where both models get every row right, neither has been tested."""
_LEAST_WEIGHT, _MOST_WEIGHT = 0.05, 0.9
"""Labels test the normals only as far as they predict, so the neighbours, which assume less, always keep a say."""
_FARTHEST = 1e6
_SMALLEST_EXPONENT = -300.0
"""Keeps subnormal numbers, which are very slow, out of the sums."""
_ABSENT = -1e30
"""The log density of a class that has no row in a fold or a resample."""
_TERMS_PER_BLOCK = 1 << 16


@dataclass(frozen=True)
class Mixture:
    """Draws of each component's log density, which is a quadratic in the standardised point."""

    coordinates: Ints
    centres: Floats
    scales: Floats
    extent: Floats
    """(2, coordinates): the least and greatest of the standardised training points."""
    coefficients: Floats
    """(terms, components, classes, draws): what multiplies each product of two of 1, x_1, x_2, ..."""
    weight: float = 1.0
    """Its share of the posterior among the training rows."""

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
            means[block], variances[block] = heights.mean(axis=2), heights.var(axis=2)
        return means, variances

    def weights(self, queries: Floats) -> Floats:
        """(queries, 1). Beyond the training rows nothing has tested the normals' tails, so their weight fades."""
        points = self._standardised(queries)
        return self.weight * np.exp(-0.5 * ((points - np.clip(points, *self.extent)) ** 2).mean(axis=1, keepdims=True))

    def record(self) -> Record:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def restore(cls, record: Record, rows: Rows) -> "Mixture":
        mixture, what = cls(**record), "the mixture of normals"
        size = len(mixture.coordinates)
        require_indices(np.sort(mixture.coordinates), rows.points.shape[1], what)
        require_numbers(np.array([mixture.centres, mixture.scales, *mixture.extent]), (4, size), what)
        require_numbers(mixture.coefficients, (len(mixture._pairs[0]), None, rows.class_count, None), what)
        if not (0 <= mixture.weight <= 1 and mixture.scales.min() > 0):
            raise ValueError(f"the numbers of {what} do not fit the training rows")
        return mixture

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(len(self.coordinates) + 1)

    def _standardised(self, queries: Floats) -> Floats:
        limits = _FARTHEST * self.scales
        return np.clip(queries[:, self.coordinates] - self.centres, -limits, limits) / self.scales


def suits_normals(rows: Rows) -> bool:
    """Whether the rows are few, independent, and made of a few continuous measurements."""
    varying = rows.points[:, np.ptp(rows.points, axis=0) > 0]
    return (
        rows.groups is None
        and len(varying) <= _MOST_ROWS
        and rows.class_count <= _MOST_CLASSES
        and 1 <= varying.shape[1] <= _MOST_COORDINATES
        and varying.std(axis=0).min() > 0
        and min(len(np.unique(column)) for column in varying.T) >= _FEWEST_VALUES
        and 2 * len(np.unique(varying, axis=0)) > len(varying)
    )


def weigh_mixture(rows: Rows, folds: Ints, class_places: Ints, rival: Floats) -> tuple[Mixture | None, Floats]:
    """The mixture, unless it clearly predicts worse than the `rival` held-out probabilities, and the two pooled.

    Its weight is the chance that it is the better on new rows: Φ(gain in held-out log likelihood / its standard error).
    """
    held_out = np.empty_like(rival)
    coordinates = np.argsort(fingerprints(rows).coordinates, kind="stable")
    coordinates = coordinates[np.ptp(rows.points, axis=0)[coordinates] > 0]
    for fold in np.unique(folds):
        mixture = sample_mixture(rows.subset(np.flatnonzero(folds != fold)), coordinates, class_places, _KEPT_IN_A_FOLD)
        held_out[folds == fold] = mixture.moments(rows.points[folds == fold])[0]
    own, floor = (np.arange(len(folds)), rows.labels), rows.class_shares()[rows.labels] / len(folds)
    gains = np.log((held_out[own] + floor) / (rival[own] + floor))
    head_start = min(_HEAD_START, -_MOST_HEAD_START_SHARE * np.log(np.minimum(rival[own] + floor, 1)).sum())
    error = np.hypot(gains.std() * np.sqrt(len(gains)), _UNSEEN_ERROR)
    weight = _MOST_WEIGHT * float(ndtr((gains.sum() + head_start) / error))
    if weight < _LEAST_WEIGHT:
        return None, rival
    mixture = sample_mixture(rows, coordinates, class_places, _KEPT_SWEEPS)
    return replace(mixture, weight=weight), weight * held_out + (1 - weight) * rival


def sample_mixture(rows: Rows, coordinates: Ints, class_places: Ints, sweeps: int) -> Mixture:
    """The random numbers are fixed. Rows, coordinates and classes take them in the order given."""
    points = np.repeat(rows.points[:, coordinates], rows.copies, axis=0)
    labels, rng = np.repeat(class_places[rows.labels], rows.copies), np.random.default_rng(0)
    centres, scales = points.mean(axis=0), points.std(axis=0)
    points = np.ascontiguousarray((points - centres) / scales)
    size, shape = len(coordinates), (_WARM_UP + sweeps, rows.class_count * COMPONENTS)
    starts = np.zeros((rows.class_count, COMPONENTS, size))
    for label in np.unique(labels):
        starts[label] = rng.choice(points[labels == label], COMPONENTS)
    members = labels * COMPONENTS + ((points[:, None] - starts[labels]) ** 2).sum(axis=2).round(9).argmin(axis=1)
    components = np.zeros((*shape, size, size)), np.zeros((*shape, size)), np.zeros(shape)
    run_sweeps(points, members, np.eye(size), size + 3.0, components, rng)

    components[2][:, np.repeat(np.bincount(labels, minlength=rows.class_count) == 0, COMPONENTS)] = _ABSENT
    coefficients = quadratic_coefficients(*(part[_WARM_UP::_THINNING] for part in components))
    by_class = coefficients.reshape(len(coefficients), rows.class_count, COMPONENTS, -1)[:, class_places]
    extent = np.array([points.min(axis=0), points.max(axis=0)])
    return Mixture(coordinates, centres, scales, extent, np.ascontiguousarray(by_class.T))


def quadratic_coefficients(roots: Floats, shifts: Floats, log_heights: Floats) -> Floats:
    """log_height - ½ |x · root - shift|², multiplied out, with the terms along the last axis."""
    extended = np.concatenate([-shifts[..., None, :], roots], axis=-2)
    first, second = np.triu_indices(extended.shape[-2])
    coefficients = (extended @ extended.swapaxes(-1, -2))[..., first, second] * np.where(first == second, -0.5, -1)
    coefficients[..., 0] += log_heights
    return coefficients
