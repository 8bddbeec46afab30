"""The neighbour graph of the training rows."""

from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.neighbours.search import NeighbourLists, Searcher, snap_ties
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel
from knnbayes.support.workers import INLINE, Workers


class Graph(NamedTuple):
    """Sorted neighbour lists between *groups*: rows with the same point, label and number of copies.

    Most groups are one row. Grouping makes thousands of identical rows cost no more than one. A group is in its
    own list, at distance 0, only if it holds rows that are not copies of one another.
    """

    offsets: Ints
    """Group u's list is the slice `offsets[u]:offsets[u + 1]` of the next two arrays."""
    neighbours: Ints
    distances: Floats
    labels: Ints
    sizes: Ints
    """Rows in each group, every copy counted."""
    copies: Ints
    """Copies of each single row of the group."""
    group_of_row: Ints


@inlined
def rows_seen(sizes: Ints, copies: Ints, source: int, target: int) -> int:
    """How many rows of group `target` are neighbours of one row of group `source`."""
    return sizes[target] - (copies[target] if source == target else 0)


def build_graph(
    rows: Rows, metric: str, count: int, workers: Workers = INLINE, known_distances: Floats | None = None
) -> Graph:
    """List each group's `count` nearest other groups, and all that tie with the last of them.

    `known_distances`, between all the rows, spares the search.
    """
    group_of_row = _group_rows(rows)
    members = representatives(group_of_row)
    sizes = np.bincount(group_of_row, rows.copies).astype(np.int64)
    copies = rows.copies[members].astype(np.int64)
    if known_distances is None:
        points = rows.points[members]
        lists = Searcher(points, metric, rows.resolution).nearest(points, count + 1, workers)
    else:
        lists = _sort_known(known_distances[np.ix_(members, members)], count + 1, rows.resolution)
    entries = _drop_own_copies(*lists, sizes, copies)
    labels = rows.labels[members].astype(np.int64)
    return Graph(
        lists.offsets, lists.neighbours[:entries], lists.distances[:entries], labels, sizes, copies, group_of_row
    )


def representatives(group_of_row: Ints) -> Ints:
    """One row of each group."""
    members = np.empty(group_of_row.max() + 1, np.int64)
    members[group_of_row] = np.arange(len(group_of_row))
    return members


def check_graph(graph: Graph, rows: Rows) -> None:
    """Raise ValueError unless compiled code can follow every index of the graph."""
    groups = len(graph.labels)
    if not (
        [array.dtype for array in graph] == [np.int64, np.uint32, np.float64] + 4 * [np.int64]
        and all(array.ndim == 1 for array in graph)
        and np.array_equal(graph.group_of_row, _group_rows(rows))
        and np.array_equal(graph.labels, rows.labels[representatives(graph.group_of_row)])
        and np.array_equal(graph.sizes, np.bincount(graph.group_of_row))
        and np.array_equal(graph.copies, np.ones(groups))
        and len(graph.offsets) == groups + 1
        and graph.offsets[0] == 0
        and np.diff(graph.offsets).min() > 0
        and graph.offsets[-1] == len(graph.neighbours) == len(graph.distances)
        and graph.neighbours.max() < groups
        and _lists_are_sound(graph)
    ):
        raise ValueError("its neighbour graph does not fit its training rows")


def _group_rows(rows: Rows) -> Ints:
    differs = (rows.points[1:] != rows.points[:-1]).any(axis=1) | (rows.labels[1:] != rows.labels[:-1])
    run = np.concatenate([[0], np.cumsum(differs)])
    return np.unique(run * (rows.copies.max() + 1) + rows.copies, return_inverse=True)[1]


def _sort_known(distances: Floats, count: int, resolution: float) -> NeighbourLists:
    order = np.argsort(distances, axis=1)
    distances = np.take_along_axis(distances, order, 1)
    lengths = snap_ties(distances, count, resolution)
    kept = np.arange(len(distances)) < lengths[:, None]
    return NeighbourLists(np.concatenate([[0], np.cumsum(lengths)]), order[kept].astype(np.uint32), distances[kept])


@kernel
def _drop_own_copies(offsets: Ints, neighbours: Ints, distances: Floats, sizes: Ints, copies: Ints) -> int:
    """Close up the lists in place over the entries that hold no neighbour. Returns the number of entries left."""
    kept = start = 0
    for group in range(len(sizes)):
        for entry in range(start, offsets[group + 1]):
            if neighbours[entry] != group or sizes[group] > copies[group]:
                neighbours[kept], distances[kept] = neighbours[entry], distances[entry]
                kept += 1
        start, offsets[group + 1] = offsets[group + 1], kept
    return kept


@kernel
def _lists_are_sound(graph: Graph) -> bool:
    for group in range(len(graph.sizes)):
        previous = 0.0
        for entry in range(graph.offsets[group], graph.offsets[group + 1]):
            lonely = graph.neighbours[entry] == group and graph.sizes[group] == 1
            if lonely or not previous <= graph.distances[entry] < np.inf:
                return False
            previous = graph.distances[entry]
    return True
