"""A labelling of the rows, as the label samplers hold it, and its agreement S."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole

LANES, MOST_LANE_CLASSES = 8, 128
"""Labellings that are packed into one word, a byte each, whose top bit must stay clear."""
_BATCH = 32
"""Labellings whose agreements are summed side by side, in vector registers."""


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


def batch_agreements(graph: Graph, weightings: list[Weights], state: Labelling, labellings: Ints) -> Floats:
    """(weightings, labellings): S of many labellings, which is several times faster than one at a time."""
    crowded, class_count = np.cumsum(graph.sizes > 1) - 1, len(state.tally)
    rows, totals = np.flatnonzero(graph.sizes[state.site_of] > 1), []
    for first in range(0, len(labellings), _BATCH):
        batch = np.zeros((len(state.labels), _BATCH), np.uint32)
        batch[:, : len(labellings) - first] = labellings[first : first + _BATCH].T
        cells = (crowded[state.site_of[rows], None] * class_count + batch[rows]) * _BATCH + np.arange(_BATCH)
        tallies = np.bincount(cells.ravel(), minlength=(crowded[-1] + 1) * class_count * _BATCH).astype(np.float32)
        sites = state.site_of, state.first_rows, crowded, tallies.reshape(-1, class_count, _BATCH)
        lone, by_site = (graph.sizes == 1).astype(np.float32), batch[state.first_rows]
        totals.append(np.zeros((len(weightings), _BATCH)))
        for weights, total in zip(weightings, totals[-1], strict=True):
            _add_agreements(graph, weights, *sites, lone, by_site, batch, np.empty(_BATCH, np.float32), total)
    return np.hstack(totals)[:, : len(labellings)]


@kernel
def _add_agreements(
    graph: Graph,
    weights: Weights,
    site_of: Ints,
    first_rows: Ints,
    crowded: Ints,
    tallies: Floats,
    lone: Floats,
    by_site: Ints,
    labellings: Ints,
    row_sums: Floats,
    totals: Floats,
) -> None:
    """A site of several rows has a place, `crowded[site]`, in `tallies` of their labels.

    For a site of one row, `lone` is 1 and `by_site` has its labels.
    """
    offsets, neighbours, _, _, sizes, copies, _ = graph
    (shares, ends, _), one, none = weights, np.uint64(1), np.float32(0)
    for row in range(len(site_of)):
        site, own = site_of[row], labellings[row]
        for column in range(len(own)):
            row_sums[column] = 0
        start, stop = np.uint64(offsets[site]), np.uint64(ends[site])
        # Four neighbours at a time share the loads and stores of the sums. Places past the end repeat the last.
        for e0 in range(start, stop, np.uint64(4)):
            e1 = e0 + np.uint64(e0 + one < stop)
            e2 = e1 + np.uint64(e1 + one < stop)
            e3 = e2 + np.uint64(e2 + one < stop)
            s0, s1, s2, s3 = neighbours[e0], neighbours[e1], neighbours[e2], neighbours[e3]
            w0, w1 = np.float32(shares[e0]) * lone[s0], np.float32(shares[e1] * (e1 > e0)) * lone[s1]
            w2, w3 = np.float32(shares[e2] * (e2 > e1)) * lone[s2], np.float32(shares[e3] * (e3 > e2)) * lone[s3]
            y0, y1, y2, y3 = by_site[s0], by_site[s1], by_site[s2], by_site[s3]
            for column in range(len(own)):
                y = own[column]
                pair = (w0 if y0[column] == y else none) + (w1 if y1[column] == y else none)
                row_sums[column] += pair + (w2 if y2[column] == y else none) + (w3 if y3[column] == y else none)
        for entry in range(start, stop if len(tallies) else start):
            target, share = neighbours[entry], np.float32(shares[entry])
            if sizes[target] > 1:
                first = first_copy(row, first_rows[target], copies[site])
                for column in range(len(own)):
                    row_sums[column] += share * tallies[crowded[target], own[column], column]
                for copy in range(first, first + copies[site] * (target == site)):
                    for column in range(len(own)):
                        row_sums[column] -= share * (labellings[copy, column] == own[column])
        for column in range(len(own)):
            totals[column] += row_sums[column]
