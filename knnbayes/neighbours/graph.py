"""The neighbour graph of the training rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.neighbours.search import NeighbourLists, Searcher, joined
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel
from knnbayes.support.workers import INLINE, Workers

_SAMPLES = ((2, 128), (4, 64), (16, 32), (64, 24), (512, 40))
"""A sampled list goes on with one site in 2 for 128 entries, then one in 4 for 64, and so on, for 23,000 sites more."""
SAMPLED_ENTRIES = sum(entries for _, entries in _SAMPLES)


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
    strides: Ints = np.empty(0, np.uint16)
    """Empty unless the further neighbours are a sample. Then an entry had the chance 1 / stride of being listed, and
    its kernel counts that many times, as in Horvitz and Thompson's estimator."""


@inlined
def rows_seen(sizes: Ints, copies: Ints, source: int, target: int) -> int:
    """How many rows of site `target` are neighbours of one row of site `source`."""
    return sizes[target] - (copies[target] if source == target else 0)


def build_graph(rows: Rows, metric: str, count: int, workers: Workers = INLINE, sampled: bool = False) -> Graph:
    """List each site's `count` nearest sites and all that tie with the last, and if `sampled`, a sample of the rest."""
    site_of_row = _sites_of(rows)
    members = representatives(site_of_row)
    sizes = np.bincount(site_of_row, rows.copies).astype(np.int64)
    copies = rows.copies[members].astype(np.int64)
    points = rows.points[members]
    groups = rows.units()[members]
    # Without groups, the rows of a site are one another's neighbours unless they are all copies.
    own_groups = np.where((sizes > copies) & (rows.groups is None), -1, groups)
    searcher = Searcher(points, metric, rows.resolution, groups)
    is_complete = count + 1 >= len(points)
    lists = searcher.nearest_outside(points, own_groups, count + is_complete, workers)
    graph = Graph(*lists, rows.labels[members].astype(np.int64), sizes, copies, site_of_row)
    return _with_samples(graph, searcher, points, own_groups, count, workers) if sampled and not is_complete else graph


def _with_samples(
    graph: Graph, searcher: Searcher, points: Floats, own_groups: Ints, count: int, workers: Workers
) -> Graph:
    """Lengthen the lists by ever sparser samples, so that they hold all the weight at a cost in proportion to the rows.

    At the stride s the sites are dealt into s samples, and each site searches one of them. A site with s times the
    usual number of rows is in every sample, with a stride of 1.
    """
    sites = np.arange(len(points))
    radii = graph.distances[graph.offsets[1:] - 1] * (1 + 1e-9)
    usual_size = graph.sizes.mean()

    def further(stride: int, wanted: int, sample: int) -> NeighbourLists:
        """What lies beyond their lists so far, for the sites that search this sample."""
        pool = np.flatnonzero((sites % stride == sample) | (graph.sizes >= stride * usual_size))
        own = sites // stride % stride == sample
        found = searcher.among(pool).nearest_outside(points[own], own_groups[own], wanted)
        is_new = found.distances > np.repeat(radii[own], np.diff(found.offsets))
        ends = np.append(0, np.cumsum(is_new))[found.offsets]
        return NeighbourLists(ends, pool[found.neighbours[is_new]].astype(np.uint32), found.distances[is_new])

    parts = [NeighbourLists(*graph[:3])]
    strides = [1]
    for stride, entries in _SAMPLES:
        if count < len(sites):
            count += stride * entries
            searched = sites // stride % stride
            found = workers.map(
                partial(further, stride, count // stride), range(searched.max() + 1), "Sampling neighbours"
            )
            parts.append(joined(list(found), np.argsort(searched, kind="stable")))
            strides.append(stride)
            np.maximum.at(radii, np.repeat(sites, np.diff(parts[-1].offsets)), parts[-1].distances * (1 + 1e-9))

    # Each site's parts are laid end to end.
    offsets, neighbours, distances = joined(parts, np.add.outer(np.arange(len(strides)), sites * len(strides)).ravel())
    of_entries = np.repeat(np.tile(np.array(strides, np.uint16), len(sites)), np.diff(offsets))
    of_entries[(graph.sizes / usual_size).astype(np.float32)[neighbours] >= of_entries] = 1
    return Graph(offsets[:: len(strides)].copy(), neighbours, distances, *graph[3:7], of_entries)


def representatives(site_of_row: Ints) -> Ints:
    """One row of each site."""
    members = np.empty(site_of_row.max() + 1, np.int64)
    members[site_of_row] = np.arange(len(site_of_row))
    return members


def checked_graph(
    rows: Rows, offsets: Ints, neighbours: Ints, distances: Floats, site_of_row: Ints, strides: Ints | None
) -> Graph:
    """The graph of the rows with these lists. Raises ValueError unless compiled code can follow every index."""
    sites = _sites_of(rows)
    labels = rows.labels[representatives(sites)].astype(np.int64)
    sizes = np.bincount(sites)
    graph = Graph(offsets, neighbours, distances, labels, sizes, np.ones_like(sizes), sites)
    graph = graph if strides is None else graph._replace(strides=strides)
    if not (
        [(array.dtype, array.ndim) for array in graph[:3]] == [(np.int64, 1), (np.uint32, 1), (np.float64, 1)]
        and graph.strides.dtype == np.uint16
        and graph.strides.shape in ((0,), neighbours.shape)
        and graph.strides.all()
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
