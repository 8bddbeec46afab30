"""A labelling of the rows, as the label samplers hold it, and its agreement S."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel


class Labelling(NamedTuple):
    """Labels of single rows, with each group's rows together and each row's copies together within it."""

    labels: Ints
    observed: Ints
    group_of: Ints
    first_rows: Ints
    tally: Floats
    """(classes, groups) scratch space for counting labels, all zero between uses."""


@kernel
def observed_labelling(graph: Graph, class_count: int) -> Labelling:
    rows, groups = graph.sizes.sum(), len(graph.sizes)
    observed, group_of, first_rows = np.empty(rows, np.uint32), np.empty(rows, np.uint32), np.empty(groups, np.int64)
    row = 0
    for group in range(groups):
        first_rows[group] = row
        for _ in range(graph.sizes[group]):
            observed[row], group_of[row] = graph.labels[group], group
            row += 1
    return Labelling(observed.copy(), observed, group_of, first_rows, np.zeros((class_count, groups), np.float32))


@inlined
def restore_observed(state: Labelling) -> None:
    for row in range(len(state.labels)):
        state.labels[row] = state.observed[row]


@inlined
def first_copy(row: int, first_row: int, copies: int) -> int:
    """The first of the copies of `row`, whose group starts at `first_row`."""
    return row if copies == 1 else row - (row - first_row) % copies


@inlined
def count_labels(labels: Ints, group_of: Ints, tally: Floats, sign: int) -> None:
    for row in range(len(labels)):
        tally[labels[row], group_of[row]] += sign


@kernel
def agreement(graph: Graph, weights: Weights, state: Labelling) -> float:
    """S(y) = sum over i, j of W[i, j] [y_i = y_j]."""
    offsets, neighbours, _, _, _, copies, _ = graph
    shares, ends, _ = weights
    labels, _, group_of, first_rows, tally = state
    total = 0.0
    if len(labels) == len(ends):
        for row in range(len(labels)):
            for entry in range(np.uint64(offsets[row]), np.uint64(ends[row])):
                total += shares[entry] * (labels[neighbours[entry]] == labels[row])
        return total
    count_labels(labels, group_of, tally, 1)
    for row in range(len(labels)):
        group, label = group_of[row], labels[row]
        first, own = first_copy(row, first_rows[group], copies[group]), 0
        for copy in range(first, first + copies[group]):
            own += labels[copy] == label
        tally[label, group] -= own
        for entry in range(np.uint64(offsets[group]), np.uint64(ends[group])):
            total += shares[entry] * tally[label, neighbours[entry]]
        tally[label, group] += own
    count_labels(labels, group_of, tally, -1)
    return total


@kernel
def agreements(graph: Graph, first: Weights, second: Weights, state: Labelling) -> tuple[float, float]:
    """S under two reaches. If no rows are identical, one look at each neighbour's label serves both."""
    offsets, neighbours, labels = graph.offsets, graph.neighbours, state.labels
    if len(labels) > len(graph.sizes):
        return agreement(graph, first, state), agreement(graph, second, state)
    first_shares, first_ends, _ = first
    second_shares, second_ends, _ = second
    first_total = second_total = 0.0
    for row in range(len(labels)):
        label, shared_end = labels[row], np.uint64(min(first_ends[row], second_ends[row]))
        for entry in range(np.uint64(offsets[row]), shared_end):
            agrees = labels[neighbours[entry]] == label
            first_total += first_shares[entry] * agrees
            second_total += second_shares[entry] * agrees
        for entry in range(shared_end, np.uint64(first_ends[row])):
            first_total += first_shares[entry] * (labels[neighbours[entry]] == label)
        for entry in range(shared_end, np.uint64(second_ends[row])):
            second_total += second_shares[entry] * (labels[neighbours[entry]] == label)
    return first_total, second_total
