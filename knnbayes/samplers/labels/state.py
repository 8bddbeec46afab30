"""A labelling of the rows, as the label samplers hold it, and its agreement S."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole

LANES, MOST_LANE_CLASSES = 8, 128
"""Labellings that are packed into one word, a byte each, whose top bit must stay clear."""


class Labelling(NamedTuple):
    """Labels of single rows, with each site's rows together and each row's copies together within it."""

    labels: Ints
    observed: Ints
    site_of: Ints
    first_rows: Ints
    tally: Floats
    """(classes, sites) scratch space for counting labels, all zero between uses."""
    parents: Ints
    """The first row of each row's cluster. Between sweeps each row is its own."""
    bonds: Ints
    """Scratch space for the bonds that are drawn together."""


def observed_labelling(graph: Graph, class_count: int) -> Labelling:
    site_of = np.repeat(np.arange(len(graph.sizes), dtype=np.uint32), graph.sizes)
    observed, first_rows = graph.labels[site_of].astype(np.uint32), np.cumsum(graph.sizes) - graph.sizes
    tally, parents = np.zeros((class_count, len(first_rows)), np.float32), np.arange(len(observed), dtype=np.uint32)
    bonds = np.empty(2 * len(observed) + 512, np.uint64)
    return Labelling(observed.copy(), observed, site_of, first_rows, tally, parents, bonds)


@inlined
def restore_observed(state: Labelling) -> None:
    for row in range(len(state.labels)):
        state.labels[row] = state.observed[row]


@inlined
def first_copy(row: int, first_row: int, copies: int) -> int:
    """The first of the copies of `row`, whose site starts at `first_row`."""
    return row if copies == 1 else row - (row - first_row) % copies


@inlined
def count_labels(labels: Ints, site_of: Ints, tally: Floats, sign: int) -> None:
    for row in range(len(labels)):
        tally[labels[row], site_of[row]] += sign


@kernel
def agreement(graph: Graph, weights: Weights, state: Labelling) -> float:
    """S(y) = sum over i, j of W[i, j] [y_i = y_j]."""
    offsets, neighbours, _, _, _, copies, _ = graph
    shares, ends, _ = weights
    labels, _, site_of, first_rows, tally, _, _ = state
    total = 0.0
    if len(labels) == len(ends):
        for row in range(len(labels)):
            for entry in range(np.uint64(offsets[row]), np.uint64(ends[row])):
                total += shares[entry] * (labels[neighbours[entry]] == labels[row])
        return total
    count_labels(labels, site_of, tally, 1)
    for row in range(len(labels)):
        site, label = site_of[row], labels[row]
        first, own = first_copy(row, first_rows[site], copies[site]), 0
        for copy in range(first, first + copies[site]):
            own += labels[copy] == label
        tally[label, site] -= own
        for entry in range(np.uint64(offsets[site]), np.uint64(ends[site])):
            total += shares[entry] * tally[label, neighbours[entry]]
        tally[label, site] += own
    count_labels(labels, site_of, tally, -1)
    return total


@kernel
def lane_agreements(graph: Graph, first: Weights, second: Weights, packed: Ints) -> tuple[float, float]:
    """The mean S, under two reaches, of eight labellings in the bytes of `packed`. No rows may be identical."""
    offsets, neighbours = graph.offsets, graph.neighbours
    first_shares, first_ends, _ = first
    second_shares, second_ends, _ = second
    first_total = second_total = 0.0
    for row in range(len(packed)):
        own, shared_end = packed[row], np.uint64(min(first_ends[row], second_ends[row]))
        for entry in range(np.uint64(offsets[row]), shared_end):
            agreeing = _equal_lanes(own, packed[neighbours[entry]])
            first_total += first_shares[entry] * agreeing
            second_total += second_shares[entry] * agreeing
        for entry in range(shared_end, np.uint64(first_ends[row])):
            first_total += first_shares[entry] * _equal_lanes(own, packed[neighbours[entry]])
        for entry in range(shared_end, np.uint64(second_ends[row])):
            second_total += second_shares[entry] * _equal_lanes(own, packed[neighbours[entry]])
    return first_total / LANES, second_total / LANES


@inlined
def _equal_lanes(first: np.uint64, second: np.uint64) -> int:
    """Subtracting from a lane's top bit leaves it set only where the lane is 0. A product adds up the lanes."""
    ones = np.uint64(0x0101_0101_0101_0101)
    equal = (((ones << np.uint64(7)) - (first ^ second)) >> np.uint64(7)) & ones
    return whole((equal * ones) >> np.uint64(56))
