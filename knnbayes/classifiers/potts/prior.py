"""The defaults that follow the data: the size of the graph, and the bounds of the prior. Also the null model."""

import math

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import EXPONENTIAL, GAUSSIAN, NEAREST, STEP
from knnbayes.samplers.target import Box, prior_box
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError

_SMALLEST_RHO = {GAUSSIAN: 0.05, EXPONENTIAL: 0.01, STEP: 0.5}
"""As shares of the typical distance to the nearest row. Below these, each kernel is the 1-nearest-neighbour rule."""


def k_range(settings: Settings, rows: Rows) -> tuple[int, int]:
    """The least and the greatest k. A fold or a resample with fewer rows than the k asked for uses them all."""
    count = int(rows.copies.sum())
    if settings.k:
        return min(settings.k, count), min(settings.k, count)
    default = min(count // 2, 200, max(20_000_000 // count, 32))
    return 1, max(min(settings.k_max or default, count - _largest_group(rows)), 1)


def _largest_group(rows: Rows) -> int:
    """Its rows, with every copy counted."""
    return 1 if rows.groups is None else int(np.bincount(rows.groups, rows.copies).max())


def kernel_neighbours(settings: Settings, rows: Rows) -> int:
    """How many of the nearest rows `dnn` keeps: all up to 1,000 rows, and then fewer."""
    count = len(rows.labels)
    entries = 6_000_000 if settings.method == "pseudo" else 40_000_000
    return min(settings.neighbours or max(1_000_000 // count, min(500, entries // count), 32), count)


def default_prior(settings: Settings, rows: Rows, graph: Graph, rule: int) -> Box:
    # At this beta, even with no reverse weight, unanimous neighbours are wrong about once in a whole table.
    beta_max = max(4.0, np.log(rows.copies.sum() * (rows.class_count - 1))) * (1 if settings.kind.is_symmetric else 2)
    reaches = k_range(settings, rows) if rule == NEAREST else _rho_range(settings, graph, rule)
    return prior_box(rule, settings.beta_max or beta_max, *reaches)


def stored_prior(settings: Settings, fitted: Diagnostics, rule: int) -> Box:
    """The prior of a fitted model, from the bounds among its diagnostics."""
    bounds = fitted.figures()
    if rule != NEAREST:
        return prior_box(rule, bounds["beta_max"], bounds["rho_min"], bounds["rho_max"])
    return prior_box(rule, bounds["beta_max"], bounds["k_max"] if settings.k else 1, bounds["k_max"])


def null_log_evidence(class_sizes: Floats) -> float:
    """The log probability of n independent labels, whose G class shares have a uniform Dirichlet prior:

    log Gamma(G) - log Gamma(n + G) + sum over g of log Gamma(n_g + 1)
    """
    classes = len(class_sizes)
    return math.lgamma(classes) - math.lgamma(class_sizes.sum() + classes) + sum(map(math.lgamma, class_sizes + 1))


def _rho_range(settings: Settings, graph: Graph, rule: int) -> tuple[float, float]:
    """From a share of the median distance to the nearest other row, to that of the furthest before any sample."""
    sampled = np.add.reduceat(graph.strides > 1, graph.offsets[:-1], dtype=np.int32) if len(graph.strides) else 0
    farthest = graph.distances[graph.offsets[1:] - 1 - sampled]
    apart = farthest > 0
    low = 0.1
    high = 1.0
    if apart.any():
        nearest = np.minimum.reduceat(np.where(graph.distances > 0, graph.distances, np.inf), graph.offsets[:-1])
        low = _SMALLEST_RHO[rule] * float(np.median(nearest[apart]))
        high = float(np.median(farthest[apart]))
    if settings.rho_min and not settings.rho_max and settings.rho_min >= high:
        raise InputError(f"`rho_min={settings.rho_min:g}` is above the default `rho_max`, {high:.3g}: give both")
    if settings.rho_max and not settings.rho_min:
        low = min(low, settings.rho_max / 10)
    return settings.rho_min or low, settings.rho_max or high
