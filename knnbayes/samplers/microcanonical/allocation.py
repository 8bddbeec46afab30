"""How a round's sweeps are shared out: among the connected parts of the graph, and over the number of bonds K.

An error in the slope of log Z_K at K changes log Z(beta, reach) in proportion to P(more than K bonds | beta, reach).
So it moves the posterior as much as that chance varies over the posterior, and the evidence as much as its mean.
"""

import math

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.search import list_entries
from knnbayes.samplers.labels.bonds import HALF
from knnbayes.samplers.labels.cluster import join_agreeing
from knnbayes.samplers.microcanonical.ramps import Schedule
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Flags, Floats, Ints

_NEAR = 3.0
"""In the square root of K: six standard deviations of a Poisson count."""
_TAIL = 0.002
"""Ramps turn just below this quantile of the posterior's K."""
_DIP = 0.2
"""K has two modes, disorder and order, if its density falls to this share of a peak on either side."""
_LEAST_PEAK = 1e-3
"""A peak counts if it has this share of the highest."""
_GAP_SHARE = 0.25
"""Once the external field has measured the ordered mode, ramps between the modes need only get across."""
_FEWEST_ROWS = 16
"""Sweeps carry a smaller part of the graph across its jump unaided, so such parts are pooled."""
_MOST_PARTS = 32
"""Each part costs a lattice."""


def most_bonds(rows: int, beta: float) -> int:
    """K is Poisson with a mean of at most beta times the rows. This is five standard deviations more."""
    return math.ceil(beta * rows + 5 * math.sqrt(beta * rows) + 8)


def even_schedule(bins: int, most: int) -> Schedule:
    """Equal steps in the square root of K, as the noise of log S falls with it. Ramps turn halfway."""
    edges = np.unique(np.round(np.linspace(1, math.sqrt(most), bins + 1) ** 2).astype(np.int64))
    return Schedule(edges, len(edges) // 2)


def between_modes(densities: Floats) -> Flags:
    """Where densities of K, along the last axis, lie in the gap between disorder and order."""
    peak_before = np.maximum.accumulate(densities, axis=-1)
    peak_after = np.maximum.accumulate(densities[..., ::-1], axis=-1)[..., ::-1]
    lower_peak = np.minimum(peak_before, peak_after)
    return (densities < _DIP * lower_peak) & (lower_peak > _LEAST_PEAK * densities.max(axis=-1, keepdims=True))


def focused_schedule(counts: Floats, spans: Floats, shares: Floats, bins: int, most: int, with_field: bool) -> Schedule:
    """Bins of K that are narrow where the posterior needs sweeps.

    `shares` (draws, counts) is the distribution of K at draws from the last posterior, and each of `counts` stands for
    `spans` values of K. If `with_field`, Z itself is wanted, and is also measured at the last mode of K.
    """
    roots = np.sqrt(counts + 1)
    even = spans / roots
    visited = shares.mean(axis=0)
    chance_above = np.maximum(1 - np.cumsum(shares, axis=1), 0)
    varying = even * chance_above.std(axis=0)
    nearby = even * (varying @ (1 + np.abs(roots - roots[:, None]) / _NEAR) ** -2.0)
    gap = between_modes(visited / spans)
    below_first_mode = even * chance_above.mean(axis=0) * (np.cumsum(gap) == 0)
    needs = [
        (1.0, even),
        (2.0, varying),
        (2.0, nearby),  # so that ramps slow down gradually, and a misplaced posterior is found
        (1.0, visited),  # for the links between reaches
        (3.0 * with_field, below_first_mode),
    ]
    sweeps = sum(weight * need / (need.sum() or 1) for weight, need in needs)
    sweeps = sweeps * np.where(gap & with_field, _GAP_SHARE, 1.0)

    # The edges are evenly spaced quantiles of the sweeps.
    bounds = np.append(counts, max(counts[-1] + 1, most))
    cumulative = np.append(0, np.cumsum(sweeps))
    first, last = np.interp([1, most], bounds, cumulative)
    edges = np.unique(np.interp(np.linspace(first, last, bins + 1), cumulative, bounds).round().astype(np.int64))
    turn = int(np.searchsorted(edges, np.interp(_TAIL, np.cumsum(visited), counts))) - 2
    last_mode = counts[np.argmax(visited / spans * (np.cumsum(gap) == gap.sum()))]
    field_edge = 1 + int(np.abs(edges[1:] - last_mode).argmin())
    return Schedule(edges, max(turn, 0), field_edge if with_field else 0)


def connected_parts(target: Target, reaches: Floats) -> list[Target]:
    """Parts that no weight joins at any reach from the first to the last, the largest first.

    Z is the product of theirs, and each orders on its own. With two classes there is no jump, so nothing is gained.
    """
    graph = target.graph
    if target.class_count == 2:
        return [target]
    # A step kernel reaches furthest where it is too short to reach anyone.
    ends = np.maximum(target.weights_at(reaches[0]).ends, target.weights_at(reaches[-1]).ends)
    starts = graph.offsets[:-1]
    roots = np.arange(len(ends), dtype=np.uint32)
    lengths = ends - starts
    bonds = np.repeat(np.arange(len(ends), dtype=np.uint64) << HALF, lengths)
    bonds |= graph.neighbours[list_entries(starts, lengths)]
    join_agreeing(bonds, len(bonds), np.zeros_like(roots), roots)
    sizes = np.bincount(roots, graph.sizes)
    count = min(int((sizes >= _FEWEST_ROWS).sum()), _MOST_PARTS)
    if count < 2:
        return [target]
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    part_of_site = np.minimum(ranks[roots], count - 1)
    graphs = [_subgraph(graph, np.flatnonzero(part_of_site == part), ends) for part in range(count)]
    return [target._replace(graph=each) for each in graphs]


def _subgraph(graph: Graph, sites: Ints, ends: Ints) -> Graph:
    """The graph of these sites, whose lists stop at `ends` and hold no other site."""
    lengths = ends[sites] - graph.offsets[sites]
    entries = list_entries(graph.offsets[sites], lengths)
    return graph._replace(
        offsets=np.concatenate([[0], np.cumsum(lengths)]),
        neighbours=np.searchsorted(sites, graph.neighbours[entries]).astype(np.uint32),
        distances=graph.distances[entries],
        strides=graph.strides[entries[: len(graph.strides)]],
        labels=graph.labels[sites],
        sizes=graph.sizes[sites],
        copies=graph.copies[sites],
    )
