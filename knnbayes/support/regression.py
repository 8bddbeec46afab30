"""Conditional logit: the regression that turns class scores into probabilities."""

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

_MOST_STEPS = 100
_TOLERANCE = 1e-10


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def fit_softmax(
    scores: Floats, labels: Ints, weights: Floats | Ints, slope_sd: float, intercept_sd: float
) -> tuple[Floats, Floats]:
    """The posterior mode of slopes b and intercepts a in

        p(y_i = g)  proportional to  exp(a[g] + sum over m of b[m] * scores[i, g, m]),

    with row i counted `weights[i]` times. Centred normal priors keep both finite when the classes separate.
    """
    _, class_count, slope_count = scores.shape
    data = np.ascontiguousarray(scores, np.float64), labels.astype(np.int64), weights.astype(np.float64)
    precisions = np.repeat([slope_sd**-2.0, intercept_sd**-2.0], [slope_count, class_count])
    coefficients = _newton(*data, precisions)
    return coefficients[:slope_count], coefficients[slope_count:]


@kernel
def _newton(scores: Floats, labels: Ints, weights: Floats, precisions: Floats) -> Floats:
    coefficients = np.zeros(len(precisions))
    loss, gradient, hessian = _derivatives(scores, labels, weights, precisions, coefficients)
    for _ in range(_MOST_STEPS):
        step = _solve(hessian, gradient)
        if (step * gradient).sum() < _TOLERANCE * (1 + loss):
            return coefficients - step
        previous = loss
        for _ in range(_MOST_STEPS):
            loss, gradient, hessian = _derivatives(scores, labels, weights, precisions, coefficients - step)
            if loss <= previous:
                break
            step /= 2
        coefficients -= step
    return coefficients


@kernel
def _solve(matrix: Floats, vector: Floats) -> Floats:
    """Gauss-Jordan elimination for a small positive definite system. numba's own solver would load LAPACK."""
    matrix, vector = matrix.copy(), vector.copy()
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                vector[row] -= factor * vector[pivot]
                for column in range(pivot, len(vector)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]
    return vector


@kernel
def _derivatives(
    scores: Floats, labels: Ints, weights: Floats, precisions: Floats, coefficients: Floats
) -> tuple[float, Floats, Floats]:
    """The negative log posterior, its gradient and its Hessian. Slopes come first, then intercepts."""
    _, classes, slopes = scores.shape
    size = slopes + classes
    loss, gradient, hessian = 0.0, precisions * coefficients, np.zeros((size, size))
    for a in range(size):
        loss += 0.5 * gradient[a] * coefficients[a]
        hessian[a, a] = precisions[a]
    means = np.empty(size)
    chances = means[slopes:]
    for i in range(len(labels)):
        weight, top, total = weights[i], -np.inf, 0.0
        for g in range(classes):
            chances[g] = coefficients[slopes + g]
            for m in range(slopes):
                chances[g] += coefficients[m] * scores[i, g, m]
            top = max(top, chances[g])
        loss += weight * (top - chances[labels[i]])
        for g in range(classes):
            chances[g] = np.exp(chances[g] - top)
            total += chances[g]
        loss += weight * np.log(total)
        means[:slopes] = 0.0
        for g in range(classes):
            chances[g] /= total
            hessian[slopes + g, slopes + g] += weight * chances[g]
            for m in range(slopes):
                term = chances[g] * scores[i, g, m]
                means[m] += term
                hessian[m, slopes + g] += weight * term
                hessian[slopes + g, m] += weight * term
                for other in range(slopes):
                    hessian[m, other] += weight * term * scores[i, g, other]
        gradient[slopes + labels[i]] -= weight
        for m in range(slopes):
            gradient[m] -= weight * scores[i, labels[i], m]
        for a in range(size):
            weighted = weight * means[a]
            gradient[a] += weighted
            for b in range(size):
                hessian[a, b] -= weighted * means[b]
    return loss, gradient, hessian
