"""The pseudo-likelihood posterior, by quadrature.

    log PL(beta, reach) = sum over i of  beta F[i, y_i] - log sum over g of exp(beta F[i, g]),

where F[i, g] is the coupling of row i to the rows of class g. It is concave in beta, so each reach can find its own
range of beta by zooming in.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import NEAREST, fields_by_reach
from knnbayes.samplers.reaches import ROUGH_RULES
from knnbayes.samplers.surface import Surface, cell_centres
from knnbayes.samplers.target import Box, Target, reaches_at
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel
from knnbayes.support.workers import Workers

_BETA_NODES, _BETA_CELLS = 33, 256
_SEARCH_CELLS, _RHO_CELLS, _WIDEST_RHO_CELL = 16, 64, 0.125
_DROP = 12.0
"""Where the log density is this far below its peak, the posterior is taken to be zero."""
_DROP_AT_PEAK = 0.001
_ENTRIES_PER_TASK, _FEWEST_TASKS = 20_000_000, 4
_FEWEST_K_PER_TASK = 8
"""A task's first k is summed from nothing, and each further one adds only a place."""


class Peak(NamedTuple):
    """The maximum pseudo-likelihood estimate within the prior's bounds."""

    beta: float
    reach: float
    log_pseudo_likelihood: float


class _Profiles(NamedTuple):
    """For each reach, log PL at equally spaced values of beta that enclose its peak."""

    ranges: Floats
    values: Floats


def pseudo_posterior(target: Target, symmetric: bool, workers: Workers) -> tuple[Surface, Floats]:
    """The posterior, and the reaches among which `find_peak` should look."""
    low, high = target.prior[2:]
    cells = round(high - low)
    if target.rule != NEAREST:
        low, high, _ = _rho_range(target, symmetric, workers)
        cells = max(_RHO_CELLS, round((high - low) / _WIDEST_RHO_CELL))
    reaches = reaches_at(target.rule, cell_centres(low, high, cells))
    profiles = _profile(target, symmetric, reaches, workers)

    heights = profiles.values.max(axis=1)
    live = profiles.ranges[heights >= heights.max() - _DROP]
    box = Box(live.min(), live.max(), low, high)
    surface = Surface(box, _interpolate(*profiles, cell_centres(*box[:2], _BETA_CELLS)))
    best = reaches[np.argsort(-surface.log_density.max(axis=0), kind="stable")[:3]]
    if target.rule == NEAREST:
        return surface, np.sort(best)
    return surface, _around(best[0], (high - low) / cells, target)


def reaches_near_peak(target: Target, symmetric: bool, workers: Workers) -> Floats:
    """For `find_peak`, where the posterior itself is not wanted. A smooth kernel then needs no fine grid."""
    if target.rule in ROUGH_RULES:
        return pseudo_posterior(target, symmetric, workers)[1]
    return _rho_range(target, symmetric, workers)[2]


def _around(reach: float, log_span: float, target: Target) -> Floats:
    return np.exp(np.clip(np.log(reach) + np.linspace(-1, 1, 9) * log_span, *target.prior[2:]))


def _rho_range(target: Target, symmetric: bool, workers: Workers) -> tuple[float, float, Floats]:
    """The ends of the posterior in log rho, and reaches around its peak."""
    low, high = target.prior[2:]
    while True:
        reaches = np.exp(cell_centres(low, high, _SEARCH_CELLS))
        heights = _profile(target, symmetric, reaches, workers).values.max(axis=1)
        live = np.flatnonzero(heights >= heights.max() - _DROP)
        first, last = max(live[0] - 1, 0), min(live[-1] + 2, _SEARCH_CELLS)
        low, high = np.linspace(low, high, _SEARCH_CELLS + 1)[[first, last]]
        if last - first > _SEARCH_CELLS // 3 or high - low < 1e-6:
            return low, high, _around(reaches[heights.argmax()], np.log(reaches[1] / reaches[0]), target)


def find_peak(target: Target, symmetric: bool, reaches: Floats, workers: Workers) -> Peak:
    ranges, values = _profile(target, symmetric, reaches, workers, _DROP_AT_PEAK)
    heights = values.max(axis=1)
    best = int(heights.argmax())
    if target.rule not in ROUGH_RULES and 0 < best < len(reaches) - 1 and reaches[best] < reaches[best + 1]:
        # The top of the parabola through the best three, whose slope is linear between their midpoints.
        logs, heights = np.log(reaches[best - 1 : best + 2]), heights[best - 1 : best + 2]
        top = np.interp(0, -np.diff(heights) / np.diff(logs), (logs[1:] + logs[:-1]) / 2)
        return find_peak(target, symmetric, np.exp([top]), workers)
    betas = np.linspace(ranges[best, 0], ranges[best, 1], 64 * _BETA_NODES)
    curve = _interpolate(ranges[[best]], values[[best]], betas)[:, 0]
    return Peak(float(betas[np.argmax(curve)]), float(reaches[best]), float(curve.max()))


def _profile(target: Target, symmetric: bool, reaches: Floats, workers: Workers, drop: float = _DROP) -> _Profiles:
    graph, rule, class_count, prior = target

    def task(some: Floats) -> tuple[Floats, Floats]:
        ranges, values = np.empty((len(some), 2)), np.empty((len(some), _BETA_NODES))
        for index, fields in enumerate(fields_by_reach(graph, rule, some, class_count, symmetric)):
            scratch = np.ones((2, _BETA_NODES))
            ranges[index] = _zoom_beta(
                graph.sizes, graph.labels, fields, prior.beta_high, drop, values[index], *scratch
            )
        return ranges, values

    size = min(_ENTRIES_PER_TASK // len(graph.distances), len(reaches) // _FEWEST_TASKS)
    size = max(size, _FEWEST_K_PER_TASK if rule == NEAREST else 2)
    parts = [reaches[start : start + size] for start in range(0, len(reaches), size)]
    return _Profiles(*map(np.concatenate, zip(*workers.map(task, parts, "Pseudo-likelihood"), strict=True)))


@kernel
def _zoom_beta(
    sizes: Ints, labels: Ints, fields: Floats, high: float, drop: float, profile: Floats, sums: Floats, products: Floats
) -> tuple[float, float]:
    """Fill `profile` over the range of beta that is returned. `products` come as ones, and are left so."""
    low = 0.0
    while True:
        step, top = (high - low) / (_BETA_NODES - 1), 0
        _log_pseudo_likelihoods(sizes, labels, fields, low, step, profile, sums, products)
        while top + 1 < _BETA_NODES and profile[top + 1] > profile[top]:
            top += 1
        floor, first, last = profile[top] - drop, 0, _BETA_NODES - 1
        while first + 1 < top and profile[first + 1] < floor:
            first += 1
        while last - 1 > top and profile[last - 1] < floor:
            last -= 1
        if last - first >= _BETA_NODES // 2:
            return low, high
        low, high = low + first * step, low + last * step


@inlined
def _log_pseudo_likelihoods(
    sizes: Ints, labels: Ints, fields: Floats, low: float, step: float, values: Floats, sums: Floats, products: Floats
) -> None:
    """log PL at beta = low, low + step, ...

    Equal steps make each exponential a running product, and 16 sites share one logarithm.
    """
    shortfall = 0.0
    for node in range(len(values)):
        values[node] = 0.0
    for site in range(len(fields)):
        top = 0
        for label in range(fields.shape[1]):
            if fields[site, label] > fields[site, top]:
                top = label
        size = sizes[site]
        shortfall += size * (fields[site, top] - fields[site, labels[site]])
        for node in range(len(values)):
            sums[node] = 1.0
        for label in range(fields.shape[1]):
            if label != top:
                gap = fields[site, label] - fields[site, top]
                term, ratio = np.exp(low * gap), np.exp(step * gap)
                for node in range(len(values)):
                    if term < 1e-17:
                        break
                    sums[node] += term
                    term *= ratio
        if size <= 4:
            for _ in range(size):
                for node in range(len(values)):
                    products[node] *= sums[node]
        else:
            for node in range(len(values)):
                values[node] -= size * np.log(sums[node])
        if site % 16 == 15 or site == len(fields) - 1:
            for node in range(len(values)):
                values[node] -= np.log(products[node])
                products[node] = 1.0
    for node in range(len(values)):
        values[node] -= (low + node * step) * shortfall


def _interpolate(ranges: Floats, values: Floats, betas: Floats) -> Floats:
    """(betas, reaches): the cubic through the four nearest nodes, and -inf outside a reach's range."""
    low, high = ranges.T
    places = (betas[:, None] - low) / (high - low) * (_BETA_NODES - 1)
    nodes = np.clip(places - 1, 0, _BETA_NODES - 4).astype(np.int64)
    t, (a, b, c, d) = places - nodes, (values[np.arange(len(values)), nodes + step] for step in range(4))
    cubic = ((t - 2) * (t - 3) * (3 * t * b - (t - 1) * a) + t * (t - 1) * ((t - 2) * d - 3 * (t - 3) * c)) / 6
    return np.where((low <= betas[:, None]) & (betas[:, None] <= high), cubic, -np.inf)
