"""Ridge logistic regression, the limit of an endless length scale: log odds that are linear in the coordinates.

`kernel` fits shares by least squares, which wastes rows where the truth is this simple. The logits here are still a
sum of votes: row j gives its class the weight (x . x_j) * (1 - its fitted probability) / ridge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from scipy.special import softmax

from knnbayes import tuning
from knnbayes.classifiers.auto.member import (
    Candidate,
    Covariance,
    SubsampleMember,
    TrainingSet,
    log_shares,
    vote_offsets,
)
from knnbayes.features.rows import Rows, effective_sizes
from knnbayes.metrics.learners import normalised, principal_axes
from knnbayes.metrics.maps import LinearMetric, TransformedMetric
from knnbayes.metrics.sparse import unskewed_metric
from knnbayes.support.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_INTERCEPT_PRECISION = 0.05
_MOST_STEPS = 20
_MOST_INNER_STEPS = 10
_MOST_HALVINGS = 30
_TOLERANCE = 0.02
"""Newton's method stops after a step that lowers the summed log loss by less than half of this."""
_INNER_TOLERANCE = 0.02


@dataclass(frozen=True)
class LinearMember(SubsampleMember):
    """Ridge-penalised multinomial regression. The length scales are 1, and have no effect."""

    gradients: Floats
    """(settings, dimensions + 1, classes): the intercepts, less half the log class shares, and then the gradients."""
    domain: LinearMetric | TransformedMetric | None = None
    """The metric in which a point can be too far from the training rows for the rule to hold. None for no limit."""

    kind = "linear"
    method = "ridge logistic regression"

    @classmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        subsample = np.sort(training.subsample)
        sample = training.rows.subset(subsample)
        metric, length_scales, ridges = cls.fields_of(training, candidate)
        points = metric.apply(sample.points)
        axes = principal_axes(points)
        path = ridge_path(np.column_stack([np.ones(len(points)), points @ axes]), ridges, sample, training.rows)
        gradients = np.concatenate([path[:, :1], axes @ path[:, 1:]], axis=1)
        domain = cast(TransformedMetric, training.metric(unskewed_metric))
        return cls(training.rows, slopes, metric, length_scales, ridges, subsample, gradients, domain)

    @property
    def name(self) -> str:
        return f"{self.metric.name}, linear"

    def votes(self, queries: Floats) -> Floats:
        return self.gradients[:, :1] + self._faded(queries) @ self.gradients[:, 1:]

    def row_weights(self, queries: Floats) -> "csr_array":
        sample = self.rows.subset(self.subsample)
        fitted = softmax(self.votes(sample.points) + vote_offsets(sample, self.rows), axis=2)
        misfits = 1 - fitted[:, np.arange(len(self.subsample)), sample.labels]
        votes = (self.slopes / self.ridges) @ misfits * effective_sizes(sample)
        return self.among_all_rows(self._faded(queries) @ self.points.T * votes)

    def logits(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        if prior:
            variance = self.typical_prior[1]
            mapped = self.metric.apply(queries)
            prior.across[:] += variance * mapped @ self.points[self.subsample.searchsorted(prior.inducing)].T
            prior.own[:] += variance * np.einsum("ij,ij->i", mapped, mapped)
        return super().logits(queries)

    def relevance(self) -> Floats | None:
        """Each coordinate's share of the variance of the logits, were the coordinates independent."""
        gradients = np.tensordot(self.slopes, self.gradients[:, 1:], 1)
        return normalised((gradients**2).sum(axis=1) * self.points.var(axis=0))

    def _faded(self, queries: Floats) -> Floats:
        """The mapped queries, times (R / r)^2 at a distance r beyond the radius R of the domain, so that logits fade.

        The domain is in unskewed columns, where a long tail is near. Along such a tail the logits keep on growing.
        """
        mapped = self.metric.apply(queries)
        if self.domain is None:
            return mapped
        squares = (self.domain.apply(queries) ** 2).sum(axis=1, keepdims=True)
        return mapped * (self._squared_radius / np.maximum(squares, self._squared_radius))

    @cached_property
    def _squared_radius(self) -> float:
        assert self.domain is not None
        squares = (self.domain.apply(self.rows.points[self.subsample]) ** 2).sum(axis=1)
        return tuning.LINEAR_RADIUS**2 * squares.max() + 1e-100


def ridge_path(design: Any, ridges: Floats, fitted: Rows, table: Rows) -> Floats:
    """(ridges, terms, classes): the coefficients of votes, from a design for the `fitted` rows that starts with 1."""
    targets = (fitted.labels == np.arange(fitted.class_count)[:, None]) * effective_sizes(fitted)
    coefficients: Floats = np.zeros((fitted.class_count, design.shape[1]))
    coefficients[:, 0] = log_shares(fitted) - log_shares(fitted).mean()
    path = np.empty((len(ridges), *coefficients.T.shape))
    for place in np.argsort(-ridges):
        precisions = np.append(_INTERCEPT_PRECISION, np.full(design.shape[1] - 1, ridges[place]))
        coefficients = posterior_mode(design, targets, precisions, coefficients)
        path[place] = coefficients.T
    path[:, 0] -= vote_offsets(fitted, table)
    return path - path.mean(axis=2, keepdims=True)


def posterior_mode(design: Any, targets: Floats, precisions: Floats, start: Floats) -> Floats:
    """(classes, terms): the coefficients, given (classes, rows) weighted labels and each term's prior precision.

    Newton steps are found by conjugate gradients. The preconditioner gives every class the rows' mean curvature, which
    is exact for two classes, so that no matrix grows with the classes.
    """
    weights = targets.sum(axis=0)

    def evaluate(trial: Floats) -> tuple[float, Floats]:
        """The penalised log loss of these coefficients, and their (classes, rows) probabilities."""
        logits = trial @ design.T
        logits -= logits.max(axis=0)
        unnormalised = np.exp(logits)
        totals = unnormalised.sum(axis=0)
        penalty = np.vdot(trial, precisions * trial) / 2
        return weights @ np.log(totals) - np.vdot(targets, logits) + penalty, unnormalised / totals

    coefficients = start
    loss, probabilities = evaluate(start)
    for _ in range(_MOST_STEPS):
        gradient = (probabilities * weights - targets) @ design + precisions * coefficients
        step = _newton_step(design, probabilities, weights, precisions, gradient)
        if np.vdot(step, gradient) < _TOLERANCE:
            return coefficients - step
        for _ in range(_MOST_HALVINGS):
            if (trial := evaluate(coefficients - step))[0] <= loss:
                break
            step /= 2
        coefficients = coefficients - step
        (loss, probabilities) = trial
    return coefficients


def _preconditioner(design: Any, curvatures: Floats, precisions: Floats) -> Callable[[Floats], Floats]:
    """Multiplies by the inverse of design' diag(curvatures) design + diag(precisions), or if sparse of its diagonal."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    if not isinstance(design, np.ndarray):
        diagonal = curvatures @ design**2 + precisions
        return lambda values: values / diagonal
    scaled = design * np.sqrt(curvatures)[:, None]
    root, _ = dpotrf(scaled.T @ scaled + np.diag(precisions))
    return lambda values: dpotrs(root, values.T)[0].T


def _newton_step(design: Any, probabilities: Floats, weights: Floats, precisions: Floats, gradient: Floats) -> Floats:
    """The inverse Hessian times the gradient, by preconditioned conjugate gradients."""
    expected = probabilities * weights
    curvatures = np.maximum(weights - (expected * probabilities).sum(axis=0), 0) / max(len(probabilities) - 1, 1)
    precondition = _preconditioner(design, curvatures, precisions)
    step = np.zeros_like(gradient)
    direction = np.zeros_like(gradient)
    residual = gradient
    sizes = [np.inf]
    for _ in range(_MOST_INNER_STEPS):
        preconditioned = precondition(residual)
        sizes.append(float(np.vdot(residual, preconditioned)))
        if sizes[-1] <= _INNER_TOLERANCE * sizes[1] + 1e-200:
            break
        direction = preconditioned + sizes[-1] / sizes[-2] * direction
        changes = direction @ design.T
        hessian_product = (
            expected * (changes - (probabilities * changes).sum(axis=0))
        ) @ design + precisions * direction
        length = sizes[-1] / np.vdot(direction, hessian_product)
        step = step + length * direction
        residual = residual - length * hessian_product
    return step
