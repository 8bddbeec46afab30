"""A labelling of the rows, as the label samplers hold it, and the agreement S of many labellings at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole

Weightings = tuple[Weights, Weights, Weights]
"""W at three reaches. Every method needs S at two or three, and one pass over the graph serves them all."""

PACKED_COLUMNS, MOST_PACKED_CLASSES = 8, 128
"""For `agreement_excesses`: a byte for each labelling, whose top bit must stay clear."""
_MOST_COLUMNS, _VECTOR = 192, 16
"""A batch's labellings lie side by side, a column each, and fill whole vector registers."""
_UNROLLED = 4
"""Neighbours that are added in one step, to share the loads and stores of the sums."""


class Labelling(NamedTuple):
    """Labels of single rows, with each site's rows together and each row's copies together within it."""

    labels: Ints
    observed: Ints
    class_count: int
    site_of: Ints
    first_rows: Ints
    """Of each site."""
    parents: Ints
    """The first row of each row's cluster. Between sweeps each row is its own."""
    bonds: Ints
    """Scratch space for the bonds that are drawn together."""


def observed_labelling(graph: Graph, class_count: int) -> Labelling:
    site_of = np.repeat(np.arange(len(graph.sizes), dtype=np.uint32), graph.sizes)
    observed = graph.labels[site_of].astype(np.uint32)
    first_rows = np.cumsum(graph.sizes) - graph.sizes
    parents = np.arange(len(observed), dtype=np.uint32)
    bonds = np.empty(2 * len(observed) + 512, np.uint64)
    return Labelling(observed.copy(), observed, int(class_count), site_of, first_rows, parents, bonds)


@inlined
def first_copy(row: int, first_row: int, copies: int) -> int:
    """The first of the copies of `row`, whose site starts at `first_row`."""
    return row if copies == 1 else row - (row - first_row) % copies


class Batch(NamedTuple):
    """Labellings as columns, and the space that `sum_agreements` works in."""

    labels: Ints
    """(rows, columns)"""
    agreements: Floats
    """(3, columns): the result."""
    site_labels: Ints
    """The label of each site that is a single row."""
    tallies: Floats
    """For each site of several rows, how many have each label, a class to a line."""
    first_tallies: Ints
    """The line at which such a site's tallies start."""
    list_weights: Floats
    row_sums: Floats


def empty_batch(graph: Graph, class_count: int, labellings: int) -> Batch:
    columns = labellings + -labellings % _VECTOR
    crowded_before = np.cumsum(graph.sizes > 1) - 1
    labels = np.zeros((graph.sizes.sum(), columns), np.uint32)
    return Batch(
        labels=labels,
        agreements=np.empty((3, columns)),
        site_labels=labels if crowded_before[-1] < 0 else np.empty((len(graph.sizes), columns), np.uint32),
        tallies=np.empty(((crowded_before[-1] + 1) * class_count, columns), np.float32),
        first_tallies=crowded_before * class_count,
        list_weights=np.empty((3, len(graph.sizes) + _UNROLLED), np.float32),
        row_sums=np.empty((4, columns), np.float32),
    )


def agreements(graph: Graph, weightings: Sequence[Weights], state: Labelling, labellings: Ints) -> Floats:
    """(weightings, labellings): S of each labelling under each of up to three W."""
    first, second, third, *_ = 3 * list(weightings)
    results = []
    for some in np.array_split(labellings, -(-len(labellings) // _MOST_COLUMNS)):
        batch = empty_batch(graph, state.class_count, len(some))
        batch.labels[:, : len(some)] = some.T
        sum_agreements(graph, (first, second, third), state, batch)
        results.append(batch.agreements[: len(weightings), : len(some)])
    return np.hstack(results)


def class_counts(labellings: Ints, class_count: int) -> Ints:
    """(classes, labellings)"""
    return np.transpose([np.bincount(labels, minlength=class_count) for labels in labellings])


@kernel
def sum_agreements(graph: Graph, weightings: Weightings, state: Labelling, batch: Batch) -> None:
    """batch.agreements[r, c] = sum over rows i, j of W_r[i, j] [y_i = y_j], where y is column c of batch.labels."""
    offsets, neighbours, _, _, sizes, copies, _, _ = graph
    labels, totals, site_labels, tallies, first_tallies, weights, sums = batch
    columns = labels.shape[1]
    for column in range(columns):
        totals[0, column] = totals[1, column] = totals[2, column] = 0.0
    if len(tallies):
        _tally_sites(sizes, state.site_of, batch)

    for row in range(len(labels)):
        site = state.site_of[row]
        start = np.uint64(offsets[site])
        length = np.uint64(max(weightings[0].ends[site], weightings[1].ends[site], weightings[2].ends[site])) - start
        for reach in range(3):
            shares, ends, _ = weightings[reach]
            for place in range(np.uint64(ends[site]) - start):
                weights[reach, place] = shares[start + place]
            for place in range(np.uint64(ends[site]) - start, length + np.uint64(_UNROLLED)):
                weights[reach, place] = 0
            for column in range(columns):
                sums[reach, column] = 0

        # Neighbouring sites of several rows, by their tallies. The row's own copies do not count.
        for place in range(length if len(tallies) else np.uint64(0)):
            other = neighbours[start + place]
            if sizes[other] > 1:
                for column in range(columns):
                    sums[3, column] = tallies[np.uint64(first_tallies[other]) + labels[row, column], column]
                own = first_copy(row, state.first_rows[site], copies[site])
                for copy in range(own, own + copies[site] * (other == site)):
                    for column in range(columns):
                        sums[3, column] -= labels[copy, column] == labels[row, column]
                for reach in range(3):
                    weight = weights[reach, place]
                    weights[reach, place] = 0
                    for column in range(columns):
                        sums[reach, column] += weight * sums[3, column]

        # Neighbouring sites of one row, four at a time: places p, sites s, and weights a, b and c at the three reaches.
        last = length - np.uint64(1)
        for p0 in range(np.uint64(0), length, np.uint64(_UNROLLED)):
            p1, p2, p3 = p0 + np.uint64(1), p0 + np.uint64(2), p0 + np.uint64(3)
            s0, s1 = neighbours[start + p0], neighbours[start + min(p1, last)]
            s2, s3 = neighbours[start + min(p2, last)], neighbours[start + min(p3, last)]
            a0, a1, a2, a3 = weights[0, p0], weights[0, p1], weights[0, p2], weights[0, p3]
            b0, b1, b2, b3 = weights[1, p0], weights[1, p1], weights[1, p2], weights[1, p3]
            c0, c1, c2, c3 = weights[2, p0], weights[2, p1], weights[2, p2], weights[2, p3]
            for column in range(columns):
                label = labels[row, column]
                y0, y1 = np.float32(site_labels[s0, column] == label), np.float32(site_labels[s1, column] == label)
                y2, y3 = np.float32(site_labels[s2, column] == label), np.float32(site_labels[s3, column] == label)
                sums[0, column] += a0 * y0 + a1 * y1 + a2 * y2 + a3 * y3
                sums[1, column] += b0 * y0 + b1 * y1 + b2 * y2 + b3 * y3
                sums[2, column] += c0 * y0 + c1 * y1 + c2 * y2 + c3 * y3
        for reach in range(3):
            for column in range(columns):
                totals[reach, column] += sums[reach, column]


@inlined
def _tally_sites(sizes: Ints, site_of: Ints, batch: Batch) -> None:
    """For each labelling of the batch, fill in the sites' labels, and the class counts of sites with several rows."""
    for line in range(len(batch.tallies)):
        for column in range(batch.labels.shape[1]):
            batch.tallies[line, column] = 0
    for row in range(len(batch.labels)):
        site = site_of[row]
        for column in range(batch.labels.shape[1]):
            batch.site_labels[site, column] = batch.labels[row, column]
            if sizes[site] > 1:
                batch.tallies[batch.first_tallies[site] + batch.labels[row, column], column] += 1


@kernel
def agreement_excesses(graph: Graph, first: Weights, second: Weights, labels: Ints) -> tuple[float, float]:
    """Under each of two W: S of column 0 of `labels`, less the mean S of the next seven. No site may have two rows.

    This is all that a move of the exchange algorithm needs. With a row's eight labels in the bytes of one word, it
    takes a quarter of the time of `sum_agreements`, which would otherwise be a third of the algorithm's.
    """
    offsets, neighbours = graph.offsets, graph.neighbours
    first_shares, first_ends, _ = first
    second_shares, second_ends, _ = second
    packed = np.zeros(len(labels), np.uint64)
    for row in range(len(labels)):
        for column in range(PACKED_COLUMNS):
            packed[row] |= np.uint64(labels[row, column]) << np.uint64(8 * column)
    first_total = second_total = 0.0
    for row in range(len(packed)):
        own = packed[row]
        shared_end = np.uint64(min(first_ends[row], second_ends[row]))
        for entry in range(np.uint64(offsets[row]), shared_end):
            excess = _excess(own, packed[neighbours[entry]])
            first_total += first_shares[entry] * excess
            second_total += second_shares[entry] * excess
        for entry in range(shared_end, np.uint64(first_ends[row])):
            first_total += first_shares[entry] * _excess(own, packed[neighbours[entry]])
        for entry in range(shared_end, np.uint64(second_ends[row])):
            second_total += second_shares[entry] * _excess(own, packed[neighbours[entry]])
    return first_total / (PACKED_COLUMNS - 1), second_total / (PACKED_COLUMNS - 1)


@inlined
def _excess(first: np.uint64, second: np.uint64) -> int:
    """Seven times [the lowest bytes are equal], less the number of other bytes that are.

    Subtracting a byte from 128 leaves the top bit set only if the byte is 0. A product then adds up the bytes.
    """
    ones = np.uint64(0x0101_0101_0101_0101)
    equal = (((ones << np.uint64(7)) - (first ^ second)) >> np.uint64(7)) & ones
    return PACKED_COLUMNS * whole(equal & np.uint64(1)) - whole((equal * ones) >> np.uint64(56))
