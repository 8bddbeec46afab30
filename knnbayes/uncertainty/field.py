"""The log odds of one class against the rest, as a Gaussian process whose parameters are themselves uncertain."""

import math
from dataclasses import dataclass, replace

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.uncertainty.covariance import SMALLEST_EXPONENT, Covariance, Pairs
from knnbayes.uncertainty.propagation import Posterior, Sites, inverse_root

MOST_LANDMARKS = 160
_MOST_CANDIDATES = 500
# Σ precision · leftover variance is twice the most evidence, in nats, that leaving it to noise can cost.
_NEGLIGIBLE_LEFTOVER = 0.05
# A landmark that adds less than this share of the prior variance would add mostly rounding error.
_SMALLEST_PIVOT = 1e-9
# The evidence can have a second peak at a short reach, which a climb from a long one would not find.
_STARTING_REACHES = (1.0, 1 / 3, 1 / 9)
_MOST_STEPS = 20
_MOST_SWEEPS = 30
_LONGEST_STEP = 0.5
# When to stop, as a next move in posterior standard deviations. Sites are left rough while the parameters move.
_SETTLED_PARAMETERS = 0.2
_ROUGH_SITES = 1.0
_SETTLED_SITES = 0.02


@dataclass(frozen=True)
class Field:
    """A fitted field. With φ(x) = whitener · k(landmarks, x), its mean at x is φ(x) · weights."""

    covariance: Covariance
    landmarks: Floats
    whitener: Floats
    weights: Floats
    weight_root: Floats
    """The covariance of the weights is weight_root' · weight_root."""
    weight_derivatives: Floats
    """(landmarks, parameters): whitener⁻¹' · d(whitener' · weights) / d parameter."""
    parameter_root: Floats
    """The covariance of the parameters is parameter_root' · parameter_root."""

    def log_odds(self, queries: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation at each query.

        The variance has three parts: that of the weights, that which the landmarks cannot express, and that which
        the uncertain parameters pass on to the mean (the delta method).
        """
        pairs = self.covariance.between(queries, self.landmarks)
        basis = pairs.total() @ self.whitener.T
        leftover = np.maximum(self.covariance.variance() - _row_squares(basis), 0)
        sensitivity = self.covariance.derivatives(pairs, self.weights @ self.whitener) + basis @ self.weight_derivatives
        variance = _row_squares(basis @ self.weight_root.T) + leftover
        return basis @ self.weights, np.sqrt(variance + _row_squares(sensitivity @ self.parameter_root.T))


class Basis:
    """The rows' log odds under one covariance, expressed through those of a few landmark rows."""

    def __init__(self, points: Floats, covariance: Covariance, precision: Floats) -> None:
        self.covariance = covariance
        self.chosen = _choose_landmarks(points, covariance, precision)
        self.pairs = covariance.between(points, points[self.chosen])
        total = self.pairs.total()
        self.whitener = inverse_root(total[self.chosen])
        self.values = total @ self.whitener.T
        self.leftover = np.maximum(covariance.variance() - _row_squares(self.values), 0)

    def posterior(self, sites: Sites) -> Posterior:
        return Posterior(self.values, self.leftover, sites)

    def landmark_pairs(self) -> Pairs:
        _, landmarks, *parts = self.pairs
        return Pairs(landmarks, landmarks, *(part[self.chosen] for part in parts))


def fit_field(points: Floats, inside: Flags, rough: bool) -> Field:
    """Fit the log odds of `inside`, at points that are centred and have a root-mean-square length of 1.

    Sweeps of expectation propagation alternate with Newton steps on the log posterior of the parameters.
    """
    typical = Covariance.typical(points.shape[1])
    centre, precisions = typical.parameters, typical.prior_precisions()
    sites = Sites.at_class_share(inside)
    starts = (Covariance.typical(points.shape[1], reach, rough) for reach in _STARTING_REACHES)
    basis = max(
        (Basis(points, start, sites.precision) for start in starts),
        key=lambda start: (
            start.posterior(sites).log_evidence() - 0.5 * precisions @ (start.covariance.parameters - centre) ** 2
        ),
    )
    stride, previous = 1.0, np.zeros(len(centre))
    for _ in range(_MOST_STEPS):
        sites = _propagate(basis, sites, inside, tolerance=_ROUGH_SITES)
        posterior = basis.posterior(sites)
        gradient = evidence_gradient(basis, posterior) - precisions * (basis.covariance.parameters - centre)
        root = linearise(basis, posterior).parameter_root
        step = root.T @ (root @ gradient)
        if stride**2 * (step @ gradient) < _SETTLED_PARAMETERS**2:
            break
        if previous @ gradient < 0:
            stride /= 2
        previous = step * min(stride, _LONGEST_STEP / np.abs(step).max())
        moved = replace(basis.covariance, parameters=basis.covariance.parameters + previous)
        basis = Basis(points, moved, sites.precision)
    return linearise(basis, basis.posterior(_propagate(basis, sites, inside, tolerance=_SETTLED_SITES)))


def evidence_gradient(basis: Basis, posterior: Posterior) -> Floats:
    """½ trace((u u' - R) dK) for each parameter: R is the observations' inverse covariance, u their residuals.

    K is A K_zz A' off the diagonal, where A interpolates from the landmarks z, so no n-by-n array is needed.
    """
    precision, residuals = posterior.precision, posterior.residuals
    interpolation = basis.values @ basis.whitener
    diagonal = residuals**2 - precision * (1 - precision * posterior.variances)
    row_weights = np.outer(residuals, posterior.weights @ basis.whitener)
    row_weights -= precision[:, None] * (posterior.whitened @ (posterior.root @ basis.whitener))
    row_weights -= diagonal[:, None] * interpolation
    covariance = basis.covariance
    return (
        covariance.derivatives(basis.pairs, row_weights).sum(axis=0)
        - 0.5 * covariance.derivatives(basis.landmark_pairs(), interpolation.T @ row_weights).sum(axis=0)
        + 0.5 * diagonal.sum() * covariance.variance_derivatives()
    )


def linearise(basis: Basis, posterior: Posterior) -> Field:
    """The field, with its derivatives in the parameters and their covariance.

    That covariance is the inverse of the prior's precision plus the average information ½ (dK u)' R (dK u).
    """
    covariance, (points, landmarks, *parts) = basis.covariance, basis.pairs
    coefficients = posterior.weights @ basis.whitener
    at_rows = covariance.derivatives(basis.pairs, coefficients)
    at_landmarks = covariance.derivatives(Pairs(landmarks, points, *(part.T for part in parts)), posterior.residuals)
    through_landmarks = basis.whitener @ (at_landmarks - at_rows[basis.chosen])
    changes = at_rows + basis.values @ through_landmarks
    weighted = posterior.precision[:, None] * changes
    absorbed = posterior.whitened.T @ weighted
    information = 0.5 * (changes.T @ weighted - absorbed.T @ absorbed)
    return Field(
        covariance,
        landmarks,
        basis.whitener,
        posterior.weights,
        posterior.root,
        weight_derivatives=through_landmarks - posterior.root.T @ absorbed,
        parameter_root=inverse_root(information + np.diag(covariance.prior_precisions())),
    )


def _propagate(basis: Basis, sites: Sites, inside: Flags, tolerance: float) -> Sites:
    for _ in range(_MOST_SWEEPS):
        sites, movement = basis.posterior(sites).improved_sites(inside)
        if movement < tolerance:
            break
    return sites


def _choose_landmarks(points: Floats, covariance: Covariance, precision: Floats) -> Ints:
    """A pivoted Cholesky factorisation: take next the row whose label has most to say that no landmark can hear."""
    candidates = _likely_landmarks(precision)
    importance = (precision[candidates] + _SMALLEST_PIVOT) * len(points) / len(candidates)
    scaled, variances = covariance.terms(points[candidates])
    return candidates[_pivots(scaled, variances, covariance.rough, importance, MOST_LANDMARKS, _NEGLIGIBLE_LEFTOVER)]


@kernel
def _pivots(scaled: Floats, variances: Floats, rough: bool, importance: Floats, most: int, negligible: float) -> Ints:
    """Only the pivots' columns of the covariance are ever computed. The first two arguments are `Covariance.terms`."""
    size, variance = len(importance), variances[0] + variances[1] + variances[2]
    leftover, factor, chosen = np.full(size, variance), np.empty((size, most)), np.empty(most, np.int64)
    for count in range(most):
        pivot, largest, total = 0, 0.0, 0.0
        for row in range(size):
            unheard = importance[row] * leftover[row] * (leftover[row] > _SMALLEST_PIVOT * variance)
            total += unheard
            if unheard > largest:
                pivot, largest = row, unheard
        if count and total < negligible:
            return chosen[:count]
        chosen[count], deviation = pivot, math.sqrt(leftover[pivot])
        for row in range(size):
            value = variances[2]
            for term in range(2):
                square = 0.0
                for axis in range(scaled.shape[2]):
                    square += (scaled[term, row, axis] - scaled[term, pivot, axis]) ** 2
                if rough and term == 0:
                    t = min(math.sqrt(5 * square), -SMALLEST_EXPONENT)
                    value += variances[term] * (1 + t + t * t / 3) * math.exp(-t)
                else:
                    value += variances[term] * math.exp(max(-0.5 * square, SMALLEST_EXPONENT))
            for earlier in range(count):
                value -= factor[row, earlier] * factor[pivot, earlier]
            factor[row, count] = value / deviation
            leftover[row] -= factor[row, count] ** 2
    return chosen


def _likely_landmarks(precision: Floats) -> Ints:
    """All rows, or a fixed pseudo-random sample that favours those whose labels say most."""
    if len(precision) <= _MOST_CANDIDATES:
        return np.arange(len(precision))
    priority = precision / np.random.default_rng(0).exponential(size=len(precision))
    return np.sort(np.argsort(-priority, kind="stable")[:_MOST_CANDIDATES])


def _row_squares(matrix: Floats) -> Floats:
    return np.einsum("ij,ij->i", matrix, matrix)
