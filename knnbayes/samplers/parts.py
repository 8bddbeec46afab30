"""The connected parts of the graph. Z is the product of theirs, and each part orders on its own."""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.search import list_entries
from knnbayes.neighbours.weights import weights_at
from knnbayes.samplers.labels.bonds import HALF
from knnbayes.samplers.labels.cluster import join_agreeing
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats, Ints

_FEWEST_ROWS, _MOST_PARTS = 16, 32
"""Sweeps carry a smaller part across its jump unaided, and each part costs a lattice. The rest are pooled."""


def connected_parts(target: Target, reaches: Floats) -> list[Graph]:
    """Graphs that no weight joins at any reach from the first to the last, the largest first.

    With two classes there is no jump, so nothing is gained by dividing the graph.
    """
    graph, rule, class_count, _ = target
    if class_count == 2:
        return [graph]
    # A step kernel reaches furthest where it is too short to reach anyone.
    ends = np.maximum(*(weights_at(graph, rule, reach).ends for reach in reaches[[0, -1]]))
    roots = np.arange(len(ends), dtype=np.uint32)
    # Most graphs are already joined up by the heads of their lists.
    for lengths in (np.minimum(ends - graph.offsets[:-1], _FEWEST_ROWS), ends - graph.offsets[:-1]):
        if roots.any():
            bonds = np.repeat(np.arange(len(ends), dtype=np.uint64) << HALF, lengths)
            bonds |= graph.neighbours[list_entries(graph.offsets[:-1], lengths)]
            join_agreeing(bonds, len(bonds), np.zeros_like(roots), roots)
    sizes = np.bincount(roots, graph.sizes)
    count = min(int((sizes >= _FEWEST_ROWS).sum()), _MOST_PARTS)
    if count < 2:
        return [graph]
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    part_of_site = np.minimum(ranks[roots], count - 1)
    return [_restricted(graph, np.flatnonzero(part_of_site == part), ends) for part in range(count)]


def _restricted(graph: Graph, sites: Ints, ends: Ints) -> Graph:
    lengths = ends[sites] - graph.offsets[sites]
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    entries = list_entries(graph.offsets[sites], lengths)
    return graph._replace(
        offsets=offsets,
        neighbours=np.searchsorted(sites, graph.neighbours[entries]).astype(np.uint32),
        distances=graph.distances[entries],
        labels=graph.labels[sites],
        sizes=graph.sizes[sites],
        copies=graph.copies[sites],
    )
