"""The neighbour graph of the training rows."""

from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.neighbours.search import Searcher
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.compiled import inlined, kernel
from knnbayes.support.workers import INLINE, Workers


class Graph(NamedTuple):
    """Sorted neighbour lists between *sites*: rows with the same point, label, group and number of copies.

    Most sites are one row, but thousands of identical rows cost no more than one. No list holds a site of its own
    group. Without groups, a site is in its own list, at distance 0, if it holds rows that are not copies.
    """

    offsets: Ints
    """Site u's list is the slice `offsets[u]:offsets[u + 1]` of the next two arrays."""
    neighbours: Ints
    distances: Floats
    labels: Ints
    sizes: Ints
    """Rows in each site, every copy counted."""
    copies: Ints
    """Copies of each single row of the site."""
    site_of_row: Ints


@inlined
def rows_seen(sizes: Ints, copies: Ints, source: int, target: int) -> int:
    """How many rows of site `target` are neighbours of one row of site `source`."""
    return sizes[target] - (copies[target] if source == target else 0)


def build_graph(rows: Rows, metric: str, count: int, workers: Workers = INLINE) -> Graph:
    """List each site's `count` nearest other sites, and all that tie with the last of them."""
    site_of_row = _sites_of(rows)
    members = representatives(site_of_row)
    sizes = np.bincount(site_of_row, rows.copies).astype(np.int64)
    copies = rows.copies[members].astype(np.int64)
    points = rows.points[members]
    lists = Searcher(points, metric, rows.resolution).nearest(points, count + rows.largest_group(), workers)
    groups = np.arange(len(members)) if rows.groups is None else rows.groups[members].astype(np.int64)
    entries = _drop_own_group(*lists, groups, (sizes > copies) & (rows.groups is None), count + (rows.groups is None))
    labels = rows.labels[members].astype(np.int64)
    return Graph(
        lists.offsets, lists.neighbours[:entries], lists.distances[:entries], labels, sizes, copies, site_of_row
    )


def representatives(site_of_row: Ints) -> Ints:
    """One row of each site."""
    members = np.empty(site_of_row.max() + 1, np.int64)
    members[site_of_row] = np.arange(len(site_of_row))
    return members


def checked_graph(rows: Rows, offsets: Ints, neighbours: Ints, distances: Floats, site_of_row: Ints) -> Graph:
    """The graph of the rows with these lists. Raises ValueError unless compiled code can follow every index."""
    sites = _sites_of(rows)
    labels = rows.labels[representatives(sites)].astype(np.int64)
    sizes = np.bincount(sites)
    graph = Graph(offsets, neighbours, distances, labels, sizes, np.ones_like(sizes), sites)
    if not (
        [(array.dtype, array.ndim) for array in graph[:3]] == [(np.int64, 1), (np.uint32, 1), (np.float64, 1)]
        and np.array_equal(site_of_row, sites)
        and len(graph.offsets) == len(sizes) + 1
        and graph.offsets[0] == 0
        and np.diff(graph.offsets).min() > 0
        and graph.offsets[-1] == len(graph.neighbours) == len(graph.distances)
        and graph.neighbours.max() < len(sizes)
        and _lists_are_sound(graph)
    ):
        raise ValueError("its neighbour graph does not fit its training rows")
    return graph


def _sites_of(rows: Rows) -> Ints:
    """Each row's site. The rows come sorted, so those with one point and label form a run."""
    run = site_of_each_row(rows.points) * rows.class_count + rows.labels
    run = np.cumsum(np.diff(run, prepend=run[0]) != 0)
    kinds = rows.copies if rows.groups is None else rows.groups  # A group's rows all have the same copies.
    return np.unique(run * (kinds.max() + 1) + kinds, return_inverse=True)[1]


@kernel
def _drop_own_group(offsets: Ints, neighbours: Ints, distances: Floats, groups: Ints, own: Flags, most: int) -> int:
    """Close up the lists in place, to `most` sites of other groups and their ties. A site stays in its list if `own`.

    Returns the number of entries left.
    """
    kept = start = 0
    for site in range(len(groups)):
        for entry in range(start, offsets[site + 1]):
            if kept - offsets[site] >= most and distances[entry] > distances[kept - 1]:
                break
            if groups[neighbours[entry]] != groups[site] or own[site]:
                neighbours[kept] = neighbours[entry]
                distances[kept] = distances[entry]
                kept += 1
        start = offsets[site + 1]
        offsets[site + 1] = kept
    return kept


@kernel
def _lists_are_sound(graph: Graph) -> bool:
    """Whether every list has finite, rising distances, and no single row lists itself."""
    for site in range(len(graph.sizes)):
        previous = 0.0
        for entry in range(graph.offsets[site], graph.offsets[site + 1]):
            lonely = graph.neighbours[entry] == site and graph.sizes[site] == 1
            if lonely or not previous <= graph.distances[entry] < np.inf:
                return False
            previous = graph.distances[entry]
    return True
