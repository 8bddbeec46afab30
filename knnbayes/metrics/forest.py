"""A metric from a random forest: two points are near when many trees put them in the same leaf.

Such neighbourhoods follow thresholds and interactions, and ignore the features that no split needs.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from knnbayes import tuning
from knnbayes.features.ordering import coordinate_order, is_in_bag, ordering, row_phases, scrambled
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

_TREES = 64
_DEPTH = 7
"""A leaf's number, and a count of trees, each fit in one byte."""
_SPLITS = 2**_DEPTH
"""Node u has the children 2u and 2u + 1, and the root is 1."""
_NO_SPLIT = -1
_MOST_BINS = 48
_MOST_TRIED = 40
_FEWEST_ROWS_TO_SPLIT = 4
_CUT_PLACE = 0.4999
"""Just short of halfway between two values, where a third level of a factor would fall by the luck of rounding."""


@dataclass(frozen=True)
class ForestMetric:
    """The squared distance between two points is `scale` times the number of trees that part them."""

    kind: ClassVar[str] = "forest"
    name: str
    columns: Ints
    """(trees, nodes): the coordinate that each node splits, or -1 in a leaf."""
    cuts: Floats
    """(trees, nodes): a greater value goes to the second child."""
    scale: float
    relevance: Floats

    is_spatial: ClassVar[bool] = False

    def apply(self, points: Floats) -> Floats:
        """(points, trees): the leaves."""
        if not (self.columns.shape == self.cuts.shape == (_TREES, _SPLITS) and self.columns.max() < points.shape[1]):
            raise ValueError("the splits of the forest do not fit the points")
        return _leaves(np.ascontiguousarray(points, np.float64), self.columns, self.cuts)

    def squared_distances(self, first: Floats, second: Floats) -> Floats:
        return _count_partings(np.ascontiguousarray(first), np.ascontiguousarray(second.T), self.scale)


def forest_metric(rows: Rows) -> ForestMetric:
    """Grow trees by the Gini index, each on a bag of the groups or rows, trying a few coordinates at each split."""
    order = ordering(rows)
    usable = coordinate_order(rows, order)
    bins, edges = binned(rows.points.T[usable], order.ranks[usable], _MOST_BINS)
    share_of_rows, share_of_coordinates = tuning.FOREST_SHARES
    tried = int(np.clip(share_of_coordinates * len(usable), 2, _MOST_TRIED)) if len(usable) else 0
    labels = rows.labels.astype(np.int64)
    copies = rows.copies.astype(np.int64)
    phases = row_phases(rows, order)
    columns, last_bins, gains = _grow(bins, labels, copies, phases, share_of_rows, rows.class_count, tried)

    split = columns != _NO_SPLIT
    cuts = np.zeros(columns.shape)
    cuts[split] = edges[columns[split], last_bins[split]]
    columns[split] = usable[columns[split]]
    relevance = np.bincount(columns[split], gains[split], rows.points.shape[1]) + 1e-300
    leaves = _leaves(np.ascontiguousarray(rows.points), columns, cuts)
    shares = np.bincount((leaves + 2 * _SPLITS * np.arange(_TREES)).ravel()) / len(leaves)
    mean_partings = _TREES - float(shares @ shares)
    return ForestMetric("forest", columns, cuts, 1 / max(mean_partings, 1), relevance / relevance.sum())


def binned(columns: Floats, ranks: Floats, most: int) -> tuple[Ints, Floats]:
    """Each value's bin, and each bin's upper edge, for (columns, rows) values and their mean ranks.

    A column with no more values than bins has a bin for each. Otherwise bins hold about equally many rows.
    """
    orders = np.argsort(ranks, axis=1)
    values, rising = (np.take_along_axis(each, orders, axis=1) for each in (columns, ranks))
    differs = np.diff(rising) > 0
    opens = differs & ((differs.sum(axis=1, keepdims=True) < most) | (np.diff(np.floor(rising * most)) > 0))
    numbers = opens.cumsum(axis=1, dtype=np.uint8)
    bins = np.zeros(columns.shape, np.uint8)
    np.put_along_axis(bins, orders[:, 1:], numbers, axis=1)
    edges = np.full((len(columns), most), np.finfo(float).max)
    edges[np.nonzero(opens)[0], numbers[opens] - 1] = (values[:, :-1] + _CUT_PLACE * np.diff(values))[opens]
    return bins, edges


@kernel
def _grow(
    bins: Ints, labels: Ints, copies: Ints, phases: Floats, share_of_rows: float, class_count: int, tried: int
) -> tuple[Ints, Ints, Floats]:
    """Each node's column, the last bin of its first child, and the fall in impurity. Whole counts tie exactly."""
    columns = np.full((_TREES, _SPLITS), _NO_SPLIT, np.int64)
    last_bins = np.zeros((_TREES, _SPLITS), np.int64)
    gains = np.zeros((_TREES, _SPLITS))
    counts = np.zeros((2, class_count), np.int64)
    heads = np.empty(_MOST_BINS, np.int64)
    links = np.empty(len(labels), np.int64)
    for tree in range(_TREES):
        # The node that each row has reached, or 0 for a row outside the bag.
        nodes = np.array([int(is_in_bag(phase, tree, share_of_rows)) for phase in phases])
        for node in range(1, _SPLITS):
            own = np.flatnonzero(nodes == node)
            if len(own) < _FEWEST_ROWS_TO_SPLIT or (labels[own] == labels[own[0]]).all():
                continue
            key = scrambled(np.uint64(tree * _SPLITS + node))
            for _ in range(tried):
                key = scrambled(key)
                column = np.int64(key % np.uint64(len(bins)))
                gain, last_bin = _best_cut(bins[column], own, labels, copies, counts, heads, links)
                if gain > gains[tree, node]:
                    gains[tree, node] = gain
                    columns[tree, node] = column
                    last_bins[tree, node] = last_bin
            if columns[tree, node] != _NO_SPLIT:
                for row in own:
                    nodes[row] = 2 * node + (bins[columns[tree, node], row] > last_bins[tree, node])
    return columns, last_bins, gains


@kernel
def _best_cut(
    bins: Ints, own: Ints, labels: Ints, copies: Ints, counts: Ints, heads: Ints, links: Ints
) -> tuple[float, int]:
    """The greatest fall in Gini impurity from cutting the rows `own` between two bins, and the last bin below the cut.

    With n[g] rows of class g on a side, and n in all, the fall is the sum over both sides of sum(n[g]^2) / n, less
    that of the uncut rows. Rows move from right to left bin by bin, and each side's sum of squares is kept up to date.
    `counts`, `heads` and `links` are scratch space: the last two chain the rows of each bin.
    """
    heads[:] = -1
    size = right_squares = 0
    for row in own:
        links[row] = heads[bins[row]]
        heads[bins[row]] = row
        right_squares += copies[row] * (2 * counts[1, labels[row]] + copies[row])
        counts[1, labels[row]] += copies[row]
        size += copies[row]
    unsplit = right_squares / size
    best = 1e-9
    best_bin = -1
    left = left_squares = previous = 0
    for place in range(_MOST_BINS):
        row = heads[place]
        if row < 0:
            continue
        gain = left_squares / max(left, 1) + right_squares / (size - left) - unsplit
        if gain > best:
            best = gain
            best_bin = (previous + place - 1) // 2
        previous = place
        while row >= 0:
            left_squares += copies[row] * (2 * counts[0, labels[row]] + copies[row])
            right_squares -= copies[row] * (2 * counts[1, labels[row]] - copies[row])
            counts[0, labels[row]] += copies[row]
            counts[1, labels[row]] -= copies[row]
            left = left + copies[row]
            row = links[row]
    for row in own:
        counts[0, labels[row]] = 0
    return best if best_bin >= 0 else 0.0, best_bin


@kernel
def _leaves(points: Floats, columns: Ints, cuts: Floats) -> Floats:
    """(points, trees): the node at which each point comes to rest."""
    leaves: np.ndarray = np.empty((len(points), _TREES), np.uint8)
    for tree in range(_TREES):
        for point in range(len(points)):
            node = 1
            while node < _SPLITS and columns[tree, node] >= 0:
                node = 2 * node + (points[point, columns[tree, node]] > cuts[tree, node])
            leaves[point, tree] = node
    return leaves


@kernel
def _count_partings(leaves: Floats, by_tree: Floats, scale: float) -> Floats:
    """(points, others): scale times the number of trees that part them. The others' leaves are (trees, others)."""
    distances = np.empty((len(leaves), by_tree.shape[1]))
    counts = np.empty(by_tree.shape[1], np.uint8)
    for point in range(len(leaves)):
        counts[:] = 0
        for tree in range(_TREES):
            leaf = leaves[point, tree]
            for other in range(len(counts)):
                counts[other] += by_tree[tree, other] != leaf
        for other in range(len(counts)):
            distances[point, other] = scale * counts[other]
    return distances
