"""A Gibbs sampler for a mixture of normals in each class. Covariances are inverse Wishart about a shared scale.

That scale, and how closely the covariances keep to it, are learned too.
"""

import math

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

COMPONENTS = 6
"""Of each class. Their shares have a Dirichlet prior of total weight 1, which empties those that are not needed."""
MEAN_PRIOR_ROWS = 0.1
"""What the prior of a component's mean is worth: means lie about three of their own widths from the centre."""
TYPICAL_EXTRA_FREEDOM, LOG_FREEDOM_DEVIATION = 8.0, 1.5
"""The log-normal prior of the Wishart's freedom, beyond the fewest at which a covariance has a mean. It runs from under
1, where covariances are unrelated, to over 100, where they are all but equal."""
_LOG_FREEDOM_STEP = 0.6
_RIDGE = 1e-4
"""Keeps covariances invertible when coordinates are collinear."""
_NEGLIGIBLE = -37.0
"""A component this far below the largest, in log density, adds less than rounding does."""
_SMALLEST_SHARE = 1e-300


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
    odds, size = np.empty(COMPONENTS), points.shape[1]
    for row in range(len(points)):
        first, largest, total = members[row] - members[row] % COMPONENTS, -np.inf, 0.0
        for part in range(COMPONENTS):
            log_density = log_heights[first + part]
            for column in range(size):
                value = -shifts[first + part, column]
                for axis in range(column, size):
                    value += points[row, axis] * roots[first + part, axis, column]
                log_density -= 0.5 * value * value
            odds[part], largest = log_density, max(largest, log_density)
        for part in range(COMPONENTS):
            if odds[part] - largest > _NEGLIGIBLE:
                total += math.exp(odds[part] - largest)
            odds[part] = total
        chosen, threshold = first, rng.random() * total
        for part in range(COMPONENTS - 1):
            chosen += odds[part] < threshold
        members[row] = chosen


@kernel
def run_sweeps(
    points: Floats,
    members: Ints,
    scale_root: Floats,
    freedom: float,
    components: tuple[Floats, Floats, Floats],
    rng: np.random.Generator,
) -> float:
    """Fill in each sweep's (roots, shifts, log_heights), whose log densities are log_height - ½ |x · root - shift|².

    `members` and `scale_root` are updated in place, and the freedom is returned. The shared prior is drawn with the
    empty components integrated out, which is valid only because every component is drawn afresh straight after it.
    """
    roots, shifts, log_heights = components
    for sweep in range(len(roots)):
        scale = np.zeros(scale_root.shape)
        _add_square(scale, scale_root)
        _draw_components(points, members, scale, freedom, roots[sweep], shifts[sweep], log_heights[sweep], rng)
        _draw_members(points, members, roots[sweep], shifts[sweep], log_heights[sweep], rng)
        counts = np.zeros(roots.shape[1])
        for part in members:
            counts[part] += 1
        freedom = _draw_shared_prior(roots[sweep], counts, freedom, scale_root, rng)
    return freedom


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
) -> None:
    """Draw each component from its normal-Wishart posterior."""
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
        weight = counts[part] + MEAN_PRIOR_ROWS
        for axis in range(size):
            for other in range(axis, size):
                scatters[part, axis, other] += scale[axis, other] - sums[part, axis] * sums[part, other] / weight
            scatters[part, axis, axis] += _RIDGE
        draw_wishart_root(scatters[part], freedom + counts[part], roots[part], rng)
        log_heights[part] = math.log(max(rng.standard_gamma(counts[part] + 1 / COMPONENTS), _SMALLEST_SHARE))
        for axis in range(size):
            log_heights[part] += math.log(roots[part, axis, axis])
            shifts[part, axis] = rng.standard_normal() / math.sqrt(weight)
            for other in range(axis, size):
                shifts[part, axis] += sums[part, other] / weight * roots[part, other, axis]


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
    log_prior = -0.5 * (math.log((freedom - size - 1) / TYPICAL_EXTRA_FREEDOM) / LOG_FREEDOM_DEVIATION) ** 2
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
