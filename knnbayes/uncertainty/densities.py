"""Class probabilities by Bayes' rule, from posterior draws of a mixture of normals for each class."""

import math
from dataclasses import dataclass

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

# A normal in more coordinates has too many parameters to learn from a share of one class's rows.
_MOST_COORDINATES = 10
# Past this many rows the sampler is slow, and too few components would bias it by more than its noise.
_MOST_ROWS = 2000
# A coordinate with fewer values is a category or a count, which has no density.
_FEWEST_VALUES = 11
# Shares have a Dirichlet prior of total weight 1, which empties the components that a class does not need.
_COMPONENTS = 6
# The prior of a component's mean is worth this many rows: means lie about three of their own widths from the centre.
_MEAN_PRIOR_ROWS = 0.1
# The prior of the Wishart's freedom, beyond the fewest at which a covariance has a mean, is log-normal. It runs from
# under 1, where covariances are unrelated, to over 100, where they are all but equal.
_TYPICAL_EXTRA_FREEDOM = 8.0
_LOG_FREEDOM_DEVIATION = 1.5
_LOG_FREEDOM_STEP = 0.6
# Keeps covariances invertible when coordinates are collinear.
_RIDGE = 1e-4
_WARM_UP_SWEEPS = 100
_DRAWS = 300
# A component this far below the largest, in log density, adds less than rounding does.
_NEGLIGIBLE = -37.0
# Keeps subnormal numbers, which are very slow, out of the sums.
_SMALLEST_EXPONENT = -300.0
_SMALLEST_SHARE = 1e-300


@dataclass(frozen=True)
class Densities:
    """Draws of each component's log density, which is a quadratic in the standardised point."""

    scales: Floats
    """Each coordinate's standard deviation. Those with none are ignored."""
    coefficients: Floats
    """(terms, components, classes, draws): what multiplies each product of two of 1, x_1, x_2, ..."""

    def probabilities(self, points: Floats) -> Floats:
        """(points, classes, draws), at points that are centred as the training points were."""
        extended = np.column_stack([np.ones(len(points)), _standardised(points, self.scales)])
        first, second = np.triu_indices(extended.shape[1])
        logs = np.tensordot(extended[:, first] * extended[:, second], self.coefficients, axes=1)
        logs -= logs.max(axis=(1, 2), keepdims=True)
        heights = np.exp(np.maximum(logs, _SMALLEST_EXPONENT, out=logs), out=logs).sum(axis=1)
        return heights / heights.sum(axis=1, keepdims=True)


def obstacle_to_densities(points: Floats) -> str | None:
    """What keeps these points from being modelled by normals, in words for the user, or None."""
    if len(points) > _MOST_ROWS:
        return f"more than {_MOST_ROWS:,} training rows"
    varying = points[:, points.std(axis=0) > 0]
    if any(len(np.unique(column)) < _FEWEST_VALUES for column in varying.T):
        return f"a category or a feature of fewer than {_FEWEST_VALUES} values"
    if varying.shape[1] > _MOST_COORDINATES:
        return f"more than {_MOST_COORDINATES} features"
    if not varying.size or 2 * len(np.unique(varying, axis=0)) <= len(varying):
        return "so many repeated rows"
    return None


def fit_densities(points: Floats, labels: Ints, class_count: int) -> Densities:
    """Gibbs sampling with a fixed seed, at centred points.

    A component's covariance is inverse Wishart about a shared scale. That scale, and how closely the covariances
    keep to it, are learned too.
    """
    scales = points.std(axis=0)
    points = _standardised(points, scales)
    # Classes and rows take their random numbers in an order set by the points, so names of classes cannot matter.
    ranks = np.argsort(sorted(range(class_count), key=lambda label: points[labels == label].tobytes()))
    order = np.argsort(ranks[labels], kind="stable")
    points, labels = points[order], ranks[labels][order]

    rng = np.random.default_rng(0)
    size, shape = points.shape[1], (_WARM_UP_SWEEPS + _DRAWS, class_count * _COMPONENTS)
    # Start with each row at the nearest of a few random rows of its class.
    seeds = np.zeros((class_count, _COMPONENTS, size))
    for label in np.unique(labels):
        seeds[label] = rng.choice(points[labels == label], _COMPONENTS)
    members = labels * _COMPONENTS + ((points[:, None] - seeds[labels]) ** 2).sum(axis=2).argmin(axis=1)
    roots, shifts, log_heights = np.zeros((*shape, size, size)), np.zeros((*shape, size)), np.zeros(shape)
    _sample(points, members, roots, shifts, log_heights, rng)

    kept = slice(_WARM_UP_SWEEPS, None)
    coefficients = quadratic_coefficients(roots[kept], shifts[kept], log_heights[kept])
    by_class = coefficients.reshape(_DRAWS, class_count, _COMPONENTS, -1)[:, ranks]
    return Densities(scales, np.ascontiguousarray(by_class.T))


def quadratic_coefficients(roots: Floats, shifts: Floats, log_heights: Floats) -> Floats:
    """log_height - ½ |x · root - shift|², multiplied out, with the terms along the last axis."""
    extended = np.concatenate([-shifts[..., None, :], roots], axis=-2)
    first, second = np.triu_indices(extended.shape[-2])
    coefficients = (extended @ extended.swapaxes(-1, -2))[..., first, second] * np.where(first == second, -0.5, -1)
    coefficients[..., 0] += log_heights
    return coefficients


def _standardised(points: Floats, scales: Floats) -> Floats:
    # The floor keeps squares finite when one coordinate's scale is vanishingly small beside another's.
    return np.ascontiguousarray(points[:, scales > 0] / np.maximum(scales[scales > 0], 1e-100))


@kernel
def _cholesky(matrix: Floats) -> float:
    """Replace the upper triangle by U, where U U' is the matrix, and return log det U."""
    size, log_determinant = len(matrix), 0.0
    for column in range(size - 1, -1, -1):
        for row in range(column, -1, -1):
            value = matrix[row, column]
            for later in range(column + 1, size):
                value -= matrix[row, later] * matrix[column, later]
            matrix[row, column] = math.sqrt(value) if row == column else value / matrix[column, column]
        log_determinant += math.log(matrix[column, column])
    return log_determinant


@kernel
def draw_wishart_root(inverse_scale: Floats, freedom: float, root: Floats, rng: np.random.Generator) -> None:
    """Bartlett's decomposition: fill the lower triangle of `root` with the Cholesky factor of a Wishart draw.

    Only the upper triangle of `inverse_scale` is read, and it is overwritten.
    """
    _cholesky(inverse_scale)
    for column in range(len(root)):
        for row in range(column, len(root)):
            value = math.sqrt(2 * rng.standard_gamma((freedom - row) / 2)) if row == column else rng.standard_normal()
            for earlier in range(column, row):
                value -= inverse_scale[earlier, row] * root[earlier, column]
            root[row, column] = value / inverse_scale[row, row]


@kernel
def _draw_members(
    points: Floats, members: Ints, roots: Floats, shifts: Floats, log_heights: Floats, rng: np.random.Generator
) -> None:
    """Draw each row's component among those of its class."""
    odds, size = np.empty(_COMPONENTS), points.shape[1]
    for row in range(len(points)):
        first, largest, total = members[row] - members[row] % _COMPONENTS, -np.inf, 0.0
        for part in range(_COMPONENTS):
            log_density = log_heights[first + part]
            for column in range(size):
                value = -shifts[first + part, column]
                for axis in range(column, size):
                    value += points[row, axis] * roots[first + part, axis, column]
                log_density -= 0.5 * value * value
            odds[part], largest = log_density, max(largest, log_density)
        for part in range(_COMPONENTS):
            if odds[part] - largest > _NEGLIGIBLE:
                total += math.exp(odds[part] - largest)
            odds[part] = total
        chosen, threshold = first, rng.random() * total
        for part in range(_COMPONENTS - 1):
            chosen += odds[part] < threshold
        members[row] = chosen


@kernel
def _sample(
    points: Floats, members: Ints, roots: Floats, shifts: Floats, log_heights: Floats, rng: np.random.Generator
) -> None:
    """Fill in each sweep's components, whose log densities are log_height - ½ |x · root - shift|²."""
    size = points.shape[1]
    freedom, scale_root = size + 3.0, np.eye(size)
    for sweep in range(len(roots)):
        scale = np.zeros((size, size))
        _add_square(scale, scale_root)
        counts = _draw_components(points, members, scale, freedom, roots[sweep], shifts[sweep], log_heights[sweep], rng)
        freedom = _draw_shared_prior(roots[sweep], counts, freedom, scale_root, rng)
        _draw_members(points, members, roots[sweep], shifts[sweep], log_heights[sweep], rng)


@kernel
def _draw_components(
    points: Floats,
    members: Ints,
    scale: Floats,
    freedom: float,
    roots: Floats,
    shifts: Floats,
    log_heights: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draw each component from its normal-Wishart posterior, and return how many rows each has."""
    size = points.shape[1]
    counts, sums, scatters = np.zeros(len(roots)), np.zeros(shifts.shape), np.zeros(roots.shape)
    for row in range(len(points)):
        part = members[row]
        counts[part] += 1
        for axis in range(size):
            sums[part, axis] += points[row, axis]
            for other in range(axis, size):
                scatters[part, axis, other] += points[row, axis] * points[row, other]
    for part in range(len(roots)):
        weight = counts[part] + _MEAN_PRIOR_ROWS
        for axis in range(size):
            for other in range(axis, size):
                scatters[part, axis, other] += scale[axis, other] - sums[part, axis] * sums[part, other] / weight
            scatters[part, axis, axis] += _RIDGE
        draw_wishart_root(scatters[part], freedom + counts[part], roots[part], rng)
        log_heights[part] = math.log(max(rng.standard_gamma(counts[part] + 1 / _COMPONENTS), _SMALLEST_SHARE))
        for axis in range(size):
            log_heights[part] += math.log(roots[part, axis, axis])
            shifts[part, axis] = rng.standard_normal() / math.sqrt(weight)
            for other in range(axis, size):
                shifts[part, axis] += sums[part, other] / weight * roots[part, other, axis]
    return counts


@kernel
def _draw_shared_prior(
    roots: Floats, counts: Floats, freedom: float, scale_root: Floats, rng: np.random.Generator
) -> float:
    """Update the Wishart prior of the precisions, given those of the components that have rows.

    Its freedom, which says how alike they are, takes a Metropolis step with the scale integrated out, and is returned.
    Then `scale_root` is drawn.
    """
    size = len(scale_root)
    used, log_roots, precisions = 0, 0.0, np.zeros((size, size))
    for part in range(len(roots)):
        if counts[part]:
            used += 1
            _add_square(precisions, roots[part])
            for axis in range(size):
                log_roots += math.log(roots[part, axis, axis])
    proposal = size + 1 + (freedom - size - 1) * math.exp(_LOG_FREEDOM_STEP * rng.standard_normal())
    log_p_accept = log_freedom_density(proposal, used, log_roots, precisions)
    log_p_accept -= log_freedom_density(freedom, used, log_roots, precisions)
    if math.log(rng.random()) < log_p_accept:
        freedom = proposal
    draw_wishart_root(_inverse_scale(precisions, freedom), size + freedom * used, scale_root, rng)
    return freedom


@kernel
def log_freedom_density(freedom: float, used: int, log_roots: float, precisions: Floats) -> float:
    """The posterior of log(freedom - size - 1), up to a constant. `log_roots` is Σ ½ log det precision."""
    size = len(precisions)
    pooled = used * freedom + size
    total = freedom * log_roots - pooled * _cholesky(_inverse_scale(precisions, freedom))
    for axis in range(size):
        total += math.lgamma((pooled - axis) / 2) - used * math.lgamma((freedom - axis) / 2)
    log_prior = -0.5 * (math.log((freedom - size - 1) / _TYPICAL_EXTRA_FREEDOM) / _LOG_FREEDOM_DEVIATION) ** 2
    return total - 0.5 * size**2 * math.log(freedom) + log_prior


@kernel
def _inverse_scale(precisions: Floats, freedom: float) -> Floats:
    """That of the shared scale's posterior. Its prior is Wishart(size, I · freedom / (size + 3))."""
    inverse = precisions.copy()
    for axis in range(len(inverse)):
        inverse[axis, axis] += (len(inverse) + 3) / freedom
    return inverse


@kernel
def _add_square(total: Floats, root: Floats) -> None:
    """Add root · root' to the upper triangle of `total`."""
    for row in range(len(root)):
        for column in range(row, len(root)):
            for inner in range(row + 1):
                total[row, column] += root[row, inner] * root[column, inner]
