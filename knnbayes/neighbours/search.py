"""Exact neighbour search: a tree in few dimensions, blocked matrix products in many."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel
from knnbayes.support.errors import InputError
from knnbayes.support.workers import INLINE, Workers

_PAIRS_PER_BLOCK = 1 << 20
_RELATIVE_TIE = 1e-10
_MOST_ENTRIES = 400_000_000


class NeighbourLists(NamedTuple):
    """List i is `neighbours[offsets[i]:offsets[i + 1]]`, with the same slice of `distances`."""

    offsets: Ints
    neighbours: Ints
    distances: Floats


class Searcher:
    """Finds the nearest of `points`, by Euclidean or Manhattan distance."""

    def __init__(self, points: Floats, metric: str = "euclidean", resolution: float = 0.0) -> None:
        self._points = np.ascontiguousarray(points, dtype=np.float64)
        self._manhattan = metric == "manhattan"
        self._resolution = resolution
        self._centre = self._points.mean(axis=0)
        self._columns = np.ascontiguousarray((self._points - self._centre).T)
        self._squares = np.einsum("ij,ij->j", self._columns, self._columns)

    @cached_property
    def _tree(self) -> Any:
        if len(self._points) <= max(5000, 30 * 2 ** min(self._points.shape[1], 40)):
            return None
        from scipy.spatial import KDTree

        return KDTree(self._points, leafsize=32, balanced_tree=False)

    def nearest(self, queries: Floats, count: int, workers: Workers = INLINE) -> NeighbourLists:
        """The `count` nearest points of each query, nearest first, and every point that ties with the last.

        Distances that differ only by rounding are made equal, so that later code can test ties with `==`.
        """
        count = min(count, len(self._points))
        width = count + 2 + count // 8
        blocks = list(self._blocks(queries, 4 * width if self._tree else len(self._points)))
        parts, entries = [], 0
        for part in workers.map(lambda block: self._nearest_block(block, count, width), blocks, "Finding neighbours"):
            parts.append(part)
            entries += len(part.neighbours)
            if entries > _MOST_ENTRIES:
                raise InputError(
                    f"so many distances tie that the neighbour graph passes {_MOST_ENTRIES:,} entries: "
                    "--drop text columns with many categories, or use fewer rows"
                )
        return _joined(parts)

    def within(self, queries: Floats, radii: Floats) -> NeighbourLists:
        """For each query, the points j that lie no further from it than `radii[j]`, in the order of the points."""
        radii = radii * (1 + _RELATIVE_TIE) + self._resolution
        limits = radii if self._manhattan else radii**2
        parts = []
        for block in self._blocks(queries, len(self._points)):
            query, point = np.divmod(np.flatnonzero(self._lower_bounds(block) <= limits), len(radii))
            distances = _pair_distances(block, self._points, query, point, self._manhattan)
            kept = distances <= radii[point]
            parts.append(_lists(np.bincount(query[kept], minlength=len(block)), point[kept], distances[kept]))
        return _joined(parts)

    def distances(self, query: Floats) -> Floats:
        """From one query to every point."""
        everyone = np.arange(len(self._points))
        return _pair_distances(np.array([query]), self._points, np.zeros_like(everyone), everyone, self._manhattan)

    def _blocks(self, queries: Floats, pairs_per_query: int) -> Iterator[Floats]:
        queries = np.ascontiguousarray(queries, dtype=np.float64)
        size = max(8, _PAIRS_PER_BLOCK // pairs_per_query)
        return (queries[start : start + size] for start in range(0, max(len(queries), 1), size))

    def _nearest_block(self, queries: Floats, count: int, width: int) -> NeighbourLists:
        """Look at `width` candidates, and again at more for the queries whose last tie may run past them."""
        neighbours, distances, unseen_from = self._candidates(queries, width)
        lengths = snap_ties(distances, count, self._resolution)
        unsure = unseen_from <= distances[:, count - 1] * (1 + _RELATIVE_TIE) + self._resolution
        lengths[unsure] = 0
        kept = np.arange(distances.shape[1]) < lengths[:, None]
        if not unsure.any():
            return _lists(lengths, neighbours[kept], distances[kept])
        wider = _joined([self._nearest_block(b, count, 4 * width) for b in self._blocks(queries[unsure], 4 * width)])
        lengths[unsure] = np.diff(wider.offsets)
        from_wider = np.repeat(unsure, lengths)
        merged = _lists(lengths, np.empty(len(from_wider), np.uint32), np.empty(len(from_wider)))
        merged.neighbours[from_wider], merged.neighbours[~from_wider] = wider.neighbours, neighbours[kept]
        merged.distances[from_wider], merged.distances[~from_wider] = wider.distances, distances[kept]
        return merged

    def _candidates(self, queries: Floats, width: int) -> tuple[Ints, Floats, Floats]:
        """Points and their exact distances in rising order, and a distance that no other point comes within."""
        neighbours: Ints
        if 4 * width >= len(self._points):
            width = len(self._points)
            neighbours = np.tile(np.arange(width), (len(queries), 1))
            unseen_from = np.full(len(queries), np.inf)
        elif self._tree:
            distances, neighbours = self._tree.query(queries, width, p=1 if self._manhattan else 2)
            return neighbours, distances, distances[:, -1].copy()
        else:
            neighbours, unseen_from = _smallest(self._lower_bounds(queries), width)
            if not self._manhattan:
                unseen_from = np.sqrt(np.maximum(unseen_from, 0))
        query = np.repeat(np.arange(len(queries)), width)
        distances = _pair_distances(queries, self._points, query, neighbours.ravel(), self._manhattan)
        distances = distances.reshape(-1, width)
        order = np.argsort(distances, axis=1)
        return np.take_along_axis(neighbours, order, 1), np.take_along_axis(distances, order, 1), unseen_from

    def _lower_bounds(self, queries: Floats) -> Floats:
        """Every Manhattan or squared Euclidean distance, found fast and lowered by all that rounding can add."""
        centred = queries - self._centre
        keep = 1 - 4 * (queries.shape[1] + 8) * np.finfo(float).eps
        if self._manhattan:
            return keep * manhattan_distances(centred, self._columns) - (1 - keep) * np.sqrt(self._squares)
        return _euclidean_bounds(centred @ self._columns, np.einsum("ij,ij->i", centred, centred), self._squares, keep)


def _lists(lengths: Ints, neighbours: Ints, distances: Floats) -> NeighbourLists:
    return NeighbourLists(np.concatenate([[0], np.cumsum(lengths)]), neighbours.astype(np.uint32), distances)


def _joined(parts: list[NeighbourLists]) -> NeighbourLists:
    if len(parts) == 1:
        return parts[0]
    offsets, neighbours, distances = zip(*parts, strict=True)
    return _lists(np.concatenate([np.diff(o) for o in offsets]), np.concatenate(neighbours), np.concatenate(distances))


@inlined
def tied(first: float, second: float, resolution: float) -> bool:
    return abs(first - second) <= _RELATIVE_TIE * min(first, second) + resolution


@kernel
def snap_ties(distances: Floats, count: int, resolution: float) -> Ints:
    """Make tied distances equal in each sorted row, and return how far each row's first `count` and their ties go."""
    lengths = np.empty(len(distances), np.int64)
    for query in range(len(distances)):
        row = distances[query]
        length = 1
        while length < len(row):
            if tied(row[length], row[length - 1], resolution):
                row[length] = row[length - 1]
            elif length >= count:
                break
            length += 1
        lengths[query] = length
    return lengths


@kernel
def _pair_distances(queries: Floats, points: Floats, query: Ints, point: Ints, manhattan: bool) -> Floats:
    distances = np.empty(len(query))
    for pair in range(len(query)):
        i, j, total = query[pair], point[pair], 0.0
        if manhattan:
            for axis in range(points.shape[1]):
                total += abs(queries[i, axis] - points[j, axis])
        else:
            for axis in range(points.shape[1]):
                total += (queries[i, axis] - points[j, axis]) ** 2
        distances[pair] = total if manhattan else np.sqrt(total)
    return distances


@kernel
def _euclidean_bounds(products: Floats, query_squares: Floats, squares: Floats, keep: float) -> Floats:
    for i in range(len(products)):
        for j in range(len(squares)):
            products[i, j] = keep * (query_squares[i] + squares[j]) - 2 * products[i, j]
    return products


@kernel
def manhattan_distances(points: Floats, columns: Floats) -> Floats:
    """Between each row of `points` and each column of `columns`."""
    distances = np.zeros((len(points), columns.shape[1]))
    for i in range(len(points)):
        row = distances[i]
        for axis in range(len(columns)):
            value = points[i, axis]
            for j in range(len(row)):
                row[j] += abs(value - columns[axis, j])
    return distances


@kernel
def _smallest(bounds: Floats, width: int) -> tuple[Ints, Floats]:
    """The columns of each row's `width` smallest values, and the value that follows them in order.

    A heap holds the smallest so far, with its largest on top, so most columns cost one comparison.
    """
    chosen, following = np.empty((len(bounds), width), np.int64), np.empty(len(bounds))
    values, columns = np.empty(width + 2), np.zeros(width + 2, np.int64)
    for i in range(len(bounds)):
        values[:] = top = np.inf
        values[-1] = -np.inf
        for j in range(bounds.shape[1]):
            if bounds[i, j] < top:
                place, child = np.uint64(0), np.uint64(1)
                while child <= np.uint64(width):
                    child += np.uint64(values[child + np.uint64(1)] > values[child])
                    if values[child] <= bounds[i, j]:
                        break
                    values[place], columns[place] = values[child], columns[child]
                    place, child = child, child + child + np.uint64(1)
                values[place], columns[place] = bounds[i, j], j
                top = values[0]
        following[i] = top
        for place_in_row in range(width):
            chosen[i, place_in_row] = columns[place_in_row + 1]
    return chosen, following
