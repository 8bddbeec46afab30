"""The pseudo-likelihood, and its posterior by quadrature.

    log PL(beta, reach) = sum over i of  beta F[i, y_i] - log sum over g of exp(beta F[i, g]),

where F[i, g] is the coupling of row i to the rows of class g. It is concave in beta, so each reach can find its own
range of beta by zooming in. Intercepts are too many for a grid, and have pseudo_intercepts.py.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import NEAREST, votes_by_reach
from knnbayes.samplers.grid import DROP, ROUGH_RULES, GridDensity, Profiles, cell_centres, cell_reaches, zoom
from knnbayes.samplers.target import POSITION, Box, Target
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.workers import Workers

_BETA_NODES, _BETA_CELLS = 33, 256
_SEARCH_NODES, _RHO_CELLS, _WIDEST_RHO_CELL = 16, 64, 0.125
_DROP_AT_PEAK = 0.001
_ENTRIES_PER_TASK, _FEWEST_TASKS = 20_000_000, 4
_FEWEST_K_PER_TASK = 8
"""A task's first k is summed from nothing, and each further one adds only a place."""
_VOTES_AT_ONCE = 500_000
_SITES_PER_LOG = 16
"""A logarithm is slow, so one serves the product of this many sites' sums."""
_MOST_FACTORS = 4
"""A site with more rows takes its own logarithm, lest the product overflow."""


class Peak(NamedTuple):
    """The maximum pseudo-likelihood estimate within the prior's bounds."""

    beta: float
    reach: float
    log_pseudo_likelihood: float


def pseudo_posterior(target: Target, symmetric: bool, workers: Workers) -> tuple[GridDensity, Floats]:
    """The posterior, and the reaches among which `find_peak` should look."""
    box = target.prior
    if target.rule != NEAREST:
        low, high = _search_rho(target, symmetric, workers).ranges(DROP)[0]
        box = box._replace(position_low=low, position_high=high)
    reaches = _fine_reaches(target.rule, box)
    curves = _beta_curves(target, symmetric, reaches, workers)

    heights = curves.values.max(axis=1)
    betas = curves.points[heights >= heights.max() - DROP]
    box = Box(betas.min(), betas.max(), *box[2:])
    posterior = GridDensity(box, _interpolate(curves, cell_centres(*box[:2], _BETA_CELLS)))
    best = reaches[np.argsort(-posterior.log_density.max(axis=0), kind="stable")[:3]]
    if target.rule == NEAREST:
        return posterior, np.sort(best)
    return posterior, _reaches_around(np.log(best[0]), posterior.cell_sizes()[POSITION], target)


def _fine_reaches(rule: int, box: Box) -> Floats:
    """The reaches at which the pseudo-likelihood is worked out, in the box's range of positions."""
    return cell_reaches(rule, box, max(_RHO_CELLS, round(box.widths[POSITION] / _WIDEST_RHO_CELL)))


def reaches_near_peak(target: Target, symmetric: bool, workers: Workers) -> Floats:
    """For `find_peak`, where the posterior itself is not wanted. A smooth kernel then needs no fine grid."""
    if target.rule in ROUGH_RULES:
        return pseudo_posterior(target, symmetric, workers)[1]
    (positions,), (heights,) = _search_rho(target, symmetric, workers)
    return _reaches_around(positions[heights.argmax()], positions[1] - positions[0], target)


def _reaches_around(position: float, span: float, target: Target) -> Floats:
    """Nine values of rho, evenly spaced in log rho within `span` of a position, and inside the prior."""
    return np.exp(np.clip(position + np.linspace(-span, span, 9), *target.prior[2:]))


def _search_rho(target: Target, symmetric: bool, workers: Workers) -> Profiles:
    """The greatest log PL over beta, as a curve in log rho around its peak."""

    def heights(_: Ints, positions: Floats) -> Floats:
        return _beta_curves(target, symmetric, np.exp(positions[0]), workers).values.max(axis=1)[None]

    return zoom(heights, 1, target.prior[2:], _SEARCH_NODES, filled=1 / 3)


def find_peak(target: Target, symmetric: bool, reaches: Floats, workers: Workers) -> Peak:
    """The beta and the reach of the highest pseudo-likelihood. A smooth kernel is refined between the `reaches`."""
    curves = _beta_curves(target, symmetric, reaches, workers, _DROP_AT_PEAK)
    heights = curves.values.max(axis=1)
    best = int(heights.argmax())
    if target.rule not in ROUGH_RULES and 0 < best < len(reaches) - 1 and reaches[best] < reaches[best + 1]:
        # The top of the parabola through the best three, whose slope is linear between their midpoints.
        positions = np.log(reaches[best - 1 : best + 2])
        slopes = np.diff(heights[best - 1 : best + 2]) / np.diff(positions)
        top = np.interp(0, -slopes, (positions[1:] + positions[:-1]) / 2)
        return find_peak(target, symmetric, np.exp([top]), workers)
    betas = np.linspace(curves.points[best, 0], curves.points[best, -1], 64 * _BETA_NODES)
    values = _interpolate(Profiles(curves.points[[best]], curves.values[[best]]), betas)[:, 0]
    return Peak(float(betas[np.argmax(values)]), float(reaches[best]), float(values.max()))


def _beta_curves(target: Target, symmetric: bool, reaches: Floats, workers: Workers, drop: float = DROP) -> Profiles:
    """For each reach, log PL as a curve in beta around its peak."""
    graph, rule, class_count, prior = target
    reaches_at_once = max(_VOTES_AT_ONCE // (len(graph.sizes) * class_count), 1)

    def zoom_on(votes: Floats) -> Profiles:
        def log_density(chosen: Ints, betas: Floats) -> Floats:
            return _log_pseudo_likelihoods(graph.sizes, graph.labels, votes, chosen, betas)

        return zoom(log_density, len(votes), (0.0, prior.beta_high), _BETA_NODES, drop)

    def task(some: Floats) -> list[Profiles]:
        votes = votes_by_reach(graph, rule, some, class_count, symmetric)
        batches = range(0, len(some), reaches_at_once)
        return [zoom_on(np.array(list(islice(votes, reaches_at_once)))) for _ in batches]

    size = min(_ENTRIES_PER_TASK // len(graph.distances), len(reaches) // _FEWEST_TASKS)
    size = max(size, _FEWEST_K_PER_TASK if rule == NEAREST else 2)
    if len(reaches) * len(graph.distances) < _ENTRIES_PER_TASK // _FEWEST_TASKS:
        size = len(reaches)
    tasks = [reaches[start : start + size] for start in range(0, len(reaches), size)]
    parts = [curves for batch in workers.map(task, tasks, "Pseudo-likelihood") for curves in batch]
    return Profiles(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _log_pseudo_likelihoods(sizes: Ints, labels: Ints, all_votes: Floats, chosen: Ints, betas: Floats) -> Floats:
    """At [c, b], the log PL of the votes F = all_votes[chosen[c]] at betas[c, b], as

        -sum over sites u of  sizes[u] (beta (T[u] - F[u, y_u]) + log sum over g of exp(beta (F[u, g] - T[u])))

    where T[u] is the largest of F[u, :]. The betas are evenly spaced, which makes each exponential a running product.
    """
    nodes = betas.shape[1]
    out = np.zeros(betas.shape)
    sums = np.empty(nodes)
    products = np.ones(nodes)
    for curve in range(len(chosen)):
        votes = all_votes[chosen[curve]]
        values = out[curve]
        low = betas[curve, 0]
        step = (betas[curve, nodes - 1] - low) / (nodes - 1)
        shortfall = 0.0
        for site in range(len(votes)):
            top = 0
            for label in range(votes.shape[1]):
                if votes[site, label] > votes[site, top]:
                    top = label
            shortfall += sizes[site] * (votes[site, top] - votes[site, labels[site]])
            for node in range(nodes):
                sums[node] = 1.0
            for label in range(votes.shape[1]):
                if label != top:
                    gap = votes[site, label] - votes[site, top]
                    term = np.exp(low * gap)
                    ratio = np.exp(step * gap)
                    for node in range(nodes):
                        if term < 1e-17:
                            break
                        sums[node] += term
                        term *= ratio
            if sizes[site] <= _MOST_FACTORS:
                for _ in range(sizes[site]):
                    for node in range(nodes):
                        products[node] *= sums[node]
            else:
                for node in range(nodes):
                    values[node] -= sizes[site] * np.log(sums[node])
            if (site + 1) % _SITES_PER_LOG == 0 or site == len(votes) - 1:
                for node in range(nodes):
                    values[node] -= np.log(products[node])
                    products[node] = 1.0
        for node in range(nodes):
            values[node] -= betas[curve, node] * shortfall
    return out


def _interpolate(curves: Profiles, betas: Floats) -> Floats:
    """(betas, curves): Lagrange's cubic through the four nearest points of each curve, and -inf outside its range."""
    low, high = curves.points[:, 0], curves.points[:, -1]
    places = (betas[:, None] - low) / (high - low) * (_BETA_NODES - 1)
    first = np.clip(places - 1, 0, _BETA_NODES - 4).astype(np.int64)
    t = places - first
    y0, y1, y2, y3 = (curves.values[np.arange(len(low)), first + step] for step in range(4))
    cubic = ((t - 2) * (t - 3) * (3 * t * y1 - (t - 1) * y0) + t * (t - 1) * ((t - 2) * y3 - 3 * (t - 3) * y2)) / 6
    return np.where((low <= betas[:, None]) & (betas[:, None] <= high), cubic, -np.inf)
