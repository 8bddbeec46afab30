"""The agreement S of many labellings at three reaches, in one pass over the graph."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.state import Labelling, first_copy
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

Weightings = tuple[Weights, Weights, Weights]

_MOST_COLUMNS, _VECTOR = 192, 16
"""A batch's labellings lie side by side, a column each, in whole vector registers."""
_TOGETHER = 4
"""Neighbours that share the loads and stores of the sums."""


class _Batch(NamedTuple):
    by_row: Ints
    by_site: Ints
    """The labels of each site's first row."""
    tallies: Floats
    """For each site of several rows, how many have each label, a class to a line."""
    first_tallies: Ints
    """The line at which such a site's tallies start."""


def batch_agreements(graph: Graph, weightings: Weightings, state: Labelling, labellings: Ints) -> Floats:
    """(weightings, labellings)"""
    crowded, class_count = np.cumsum(graph.sizes > 1) - 1, len(state.tally)
    rows, totals = np.flatnonzero(graph.sizes[state.site_of] > 1), []
    shares = np.empty((3, len(graph.sizes) + _TOGETHER), np.float32)
    for some in np.array_split(labellings, -(-len(labellings) // _MOST_COLUMNS)):
        width = len(some) + -len(some) % _VECTOR
        labels, total = np.zeros((len(state.labels), width), np.uint32), np.zeros((3, width))
        labels[:, : len(some)] = some.T
        cells = (crowded[state.site_of[rows], None] * class_count + labels[rows]) * width + np.arange(width)
        tallies = np.bincount(cells.ravel(), minlength=(crowded[-1] + 1) * class_count * width).astype(np.float32)
        batch = _Batch(labels, labels[state.first_rows], tallies.reshape(-1, width), crowded * class_count)
        _add_agreements(graph, weightings, state, batch, shares, np.empty((4, width), np.float32), total)
        totals.append(total[:, : len(some)])
    return np.hstack(totals)


@kernel
def _add_agreements(
    graph: Graph, weightings: Weightings, state: Labelling, batch: _Batch, shares: Floats, sums: Floats, totals: Floats
) -> None:
    """`shares` and `sums` are scratch space for one row."""
    offsets, neighbours, _, _, sizes, copies, _ = graph
    (labels, by_site, tallies, first_tallies), width = batch, sums.shape[1]
    for row in range(len(labels)):
        site = state.site_of[row]
        start = np.uint64(offsets[site])
        length = np.uint64(max(weightings[0].ends[site], weightings[1].ends[site], weightings[2].ends[site])) - start
        for weighting in range(3):
            weights, ends, _ = weightings[weighting]
            for place in range(np.uint64(ends[site]) - start):
                shares[weighting, place] = weights[start + place]
            for place in range(np.uint64(ends[site]) - start, length + np.uint64(_TOGETHER)):
                shares[weighting, place] = 0
            for column in range(width):
                sums[weighting, column] = 0

        for place in range(length if len(tallies) else np.uint64(0)):
            target = neighbours[start + place]
            if sizes[target] > 1:
                own = first_copy(row, state.first_rows[site], copies[site])
                for column in range(width):
                    sums[3, column] = tallies[np.uint64(first_tallies[target]) + labels[row, column], column]
                for copy in range(own, own + copies[site] * (target == site)):
                    for column in range(width):
                        sums[3, column] -= labels[copy, column] == labels[row, column]
                for weighting in range(3):
                    share, shares[weighting, place] = shares[weighting, place], 0
                    for column in range(width):
                        sums[weighting, column] += share * sums[3, column]

        for p0 in range(np.uint64(0), length, np.uint64(_TOGETHER)):
            p1, p2, p3, last = p0 + np.uint64(1), p0 + np.uint64(2), p0 + np.uint64(3), length - np.uint64(1)
            s0, s1 = neighbours[start + p0], neighbours[start + min(p1, last)]
            s2, s3 = neighbours[start + min(p2, last)], neighbours[start + min(p3, last)]
            a0, a1, a2, a3 = shares[0, p0], shares[0, p1], shares[0, p2], shares[0, p3]
            b0, b1, b2, b3 = shares[1, p0], shares[1, p1], shares[1, p2], shares[1, p3]
            c0, c1, c2, c3 = shares[2, p0], shares[2, p1], shares[2, p2], shares[2, p3]
            for column in range(width):
                label = labels[row, column]
                y0, y1 = np.float32(by_site[s0, column] == label), np.float32(by_site[s1, column] == label)
                y2, y3 = np.float32(by_site[s2, column] == label), np.float32(by_site[s3, column] == label)
                sums[0, column] += a0 * y0 + a1 * y1 + a2 * y2 + a3 * y3
                sums[1, column] += b0 * y0 + b1 * y1 + b2 * y2 + b3 * y3
                sums[2, column] += c0 * y0 + c1 * y1 + c2 * y2 + c3 * y3
        for weighting in range(3):
            for column in range(width):
                totals[weighting, column] += sums[weighting, column]
