"""Exact neighbour search: a tree in few dimensions, blocked matrix products in many."""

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
_RADIUS_RATIO = 1.3
"""Points whose radii lie within this ratio share a tree."""
_SMALL_RADIUS_DIVISOR = 4
"""So do all whose radii lie below the median divided by this."""
_QUERIES_PER_TREE = 1024


class NeighbourLists(NamedTuple):
    """List i is `neighbours[offsets[i]:offsets[i + 1]]`, with the same slice of `distances`."""

    offsets: Ints
    neighbours: Ints
    distances: Floats


class Searcher:
    """Finds the nearest of `points`, by Euclidean or Manhattan distance. `groups` are those of the points."""

    def __init__(
        self, points: Floats, metric: str = "euclidean", resolution: float = 0.0, groups: Ints | None = None
    ) -> None:
        self._points = np.ascontiguousarray(points, dtype=np.float64)
        self._metric = metric
        self._manhattan = metric == "manhattan"
        self._resolution = resolution
        self._groups = np.arange(len(points)) if groups is None else groups
        self._centre = self._points.mean(axis=0)
        self._columns = np.ascontiguousarray((self._points - self._centre).T)
        self._squares = np.einsum("ij,ij->j", self._columns, self._columns)

    @cached_property
    def _tree(self) -> Any:
        return _tree_of(self._points) if _suits_a_tree(self._points) else None

    def nearest(
        self, queries: Floats, count: int, workers: Workers = INLINE, own_groups: Ints | None = None
    ) -> NeighbourLists:
        """The `count` nearest points of each query, nearest first, and every point that ties with the last.

        Distances that differ only by rounding are made equal, so that later code can test ties with `==`. If the
        queries' `own_groups` are given, no list holds a point of its query's group.
        """
        count = min(count, len(self._points))
        width = count + 2 + count // 16
        pairs_per_query = 4 * width if self._tree else len(self._points)
        # Queries that lie together visit the same leaves, so taking them in a tree's order halves the time.
        reordered = self._tree and len(queries) * pairs_per_query > _PAIRS_PER_BLOCK
        order = _tree_of(queries).indices if reordered else np.arange(len(queries))
        queries = np.ascontiguousarray(queries, dtype=np.float64)

        def search(block: Ints, width: int = width) -> NeighbourLists:
            """Look at `width` candidates, and again at more for the queries whose lists may run past them."""
            neighbours, distances, unseen_from = self._candidates(queries[block], width)
            if own_groups is not None:
                distances[self._groups[neighbours] == own_groups[block, None]] = np.inf
            rising = np.argsort(distances, axis=1)
            neighbours = np.take_along_axis(neighbours, rising, 1)
            distances = np.take_along_axis(distances, rising, 1)
            lengths = np.minimum(snap_ties(distances, count, self._resolution), np.isfinite(distances).sum(axis=1))
            last = distances[:, count - 1] * (1 + _RELATIVE_TIE) + self._resolution
            unsure = np.isfinite(unseen_from) & (unseen_from <= last)
            lengths[unsure] = 0
            kept = np.arange(distances.shape[1]) < lengths[:, None]
            parts = [_lists(lengths[~unsure], neighbours[kept], distances[kept])]
            if unsure.any():
                parts += [search(some, 4 * width) for some in _blocks(block[unsure], 4 * width)]
            return joined(parts, np.argsort(unsure, kind="stable"))

        parts = []
        entries = 0
        for part in workers.map(search, _blocks(order, pairs_per_query), "Finding neighbours"):
            parts.append(part)
            entries += len(part.neighbours)
            if entries > _MOST_ENTRIES:
                raise InputError(
                    f"so many distances tie that the neighbour graph passes {_MOST_ENTRIES:,} entries: "
                    "`drop` text columns with many categories, or use fewer rows"
                )
        return joined(parts, order)

    def nearest_outside(
        self, queries: Floats, own_groups: Ints, count: int, workers: Workers = INLINE
    ) -> NeighbourLists:
        """As `nearest`, at a cost that does not grow with the groups: a large one searches the other points alone."""
        names, sizes = np.unique(self._groups, return_counts=True)
        large = names[(sizes > max(count, 2 * np.sqrt(sizes.sum()))) & (len(names) > 1)]
        batches = [np.flatnonzero(~np.isin(own_groups, large))]
        parts = [self.nearest(queries[batches[0]], count, workers, own_groups[batches[0]])]
        for group in large:
            batches.append(np.flatnonzero(own_groups == group))
            others = np.flatnonzero(self._groups != group).astype(np.uint32)
            lists = self.among(others).nearest(queries[batches[-1]], count, workers)
            parts.append(lists._replace(neighbours=others[lists.neighbours]))
        return joined(parts, np.concatenate(batches))

    def among(self, chosen: Ints) -> "Searcher":
        """Of some of the points, which it numbers from 0."""
        return Searcher(self._points[chosen], self._metric, self._resolution, self._groups[chosen])

    def distances(self, query: Floats) -> Floats:
        """From one query to every point."""
        everyone = np.arange(len(self._points))
        return _pair_distances(np.array([query]), self._points, np.zeros_like(everyone), everyone, self._manhattan)

    def _candidates(self, queries: Floats, width: int) -> tuple[Ints, Floats, Floats]:
        """Points and their exact distances, and a distance that no other point comes within."""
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
        return neighbours, distances.reshape(-1, width), unseen_from

    def _lower_bounds(self, queries: Floats) -> Floats:
        """Every Manhattan or squared Euclidean distance, found fast and lowered by all that rounding can add."""
        centred = queries - self._centre
        keep = 1 - 4 * (queries.shape[1] + 8) * np.finfo(float).eps
        if self._manhattan:
            return keep * manhattan_distances(centred, self._columns) - (1 - keep) * np.sqrt(self._squares)
        return _euclidean_bounds(centred @ self._columns, np.einsum("ij,ij->i", centred, centred), self._squares, keep)


class ReverseSearcher(Searcher):
    """Also finds the points that reach a query, where each point has a radius of its own."""

    def __init__(self, points: Floats, radii: Floats, metric: str, resolution: float) -> None:
        super().__init__(points, metric, resolution)
        self._radii = radii * (1 + _RELATIVE_TIE) + resolution

    @cached_property
    def _trees_by_radius(self) -> list[tuple[Ints, Any, float]]:
        """Points of about the same radius, their tree, and the largest of their radii, with room for rounding."""
        least = max(float(np.median(self._radii)) / _SMALL_RADIUS_DIVISOR, np.finfo(float).tiny)
        grades = np.floor(np.log(np.maximum(self._radii, least)) / np.log(_RADIUS_RATIO))
        trees: list[tuple[Ints, Any, float]] = []
        for grade in np.unique(grades):
            members = np.flatnonzero(grades == grade)
            trees.append((members, _tree_of(self._points[members]), self._radii[members].max() * (1 + _RELATIVE_TIE)))
        return trees

    def reaching(self, queries: Floats) -> NeighbourLists:
        """For each query, the points whose balls hold it, in the order of the points."""
        by_tree = _suits_a_tree(self._points)
        parts = []
        queries = np.ascontiguousarray(queries, dtype=np.float64)
        for block in _blocks(queries, _PAIRS_PER_BLOCK // _QUERIES_PER_TREE if by_tree else len(self._points)):
            if by_tree:
                pairs = self._pairs_by_tree(block)
            else:
                pairs = np.flatnonzero(self._lower_bounds(block) <= self._radii ** (1 if self._manhattan else 2))
            query, point = np.divmod(pairs, len(self._points))
            distances = _pair_distances(block, self._points, query, point, self._manhattan)
            kept = distances <= self._radii[point]
            parts.append(_lists(np.bincount(query[kept], minlength=len(block)), point[kept], distances[kept]))
        return joined(parts, np.arange(len(queries)))

    def _pairs_by_tree(self, queries: Floats) -> Ints:
        own = _tree_of(queries, leaf_size=1)
        pairs = []
        for members, tree, radius in self._trees_by_radius:
            found = own.sparse_distance_matrix(tree, radius, 1 if self._manhattan else 2, output_type="ndarray")
            pairs.append(found["i"] * len(self._points) + members[found["j"]])
        return np.sort(np.concatenate(pairs))


def _blocks(queries: np.ndarray, pairs_per_query: int) -> list[np.ndarray]:
    size = max(8, _PAIRS_PER_BLOCK // pairs_per_query)
    return [queries[start : start + size] for start in range(0, max(len(queries), 1), size)]


def _suits_a_tree(points: Floats) -> bool:
    """A tree prunes only once there are many points for each corner of their space, and takes a while to import."""
    return len(points) > max(5000, 30 * 2 ** min(points.shape[1], 40))


def _tree_of(points: Floats, leaf_size: int = 32) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, leaf_size, balanced_tree=False)


def _lists(lengths: Ints, neighbours: Ints, distances: Floats) -> NeighbourLists:
    return NeighbourLists(np.concatenate([[0], np.cumsum(lengths)]), neighbours.astype(np.uint32), distances)


def joined(parts: list[NeighbourLists], order: Ints) -> NeighbourLists:
    """Join the lists of the queries `order`, into the order of the queries. The parts are used up, to save memory."""
    if len(parts) == 1 and (np.diff(order) > 0).all():
        return parts[0]
    lengths = np.empty(len(order), np.int64)
    lengths[order] = np.concatenate([np.diff(part.offsets) for part in parts])
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    stop = len(order)
    lists = NeighbourLists(offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1]))
    while parts:
        part = parts.pop()
        queries = order[stop - len(part.offsets) + 1 : stop]
        entries = list_entries(offsets[queries], lengths[queries])
        lists.neighbours[entries] = part.neighbours
        lists.distances[entries] = part.distances
        stop -= len(queries)
    return lists


def list_entries(starts: Ints, lengths: Ints) -> Ints:
    """The indices of all the entries of some lists, in order."""
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - np.cumsum(lengths), lengths)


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
    """Between `queries[query[pair]]` and `points[point[pair]]`, for each pair."""
    distances = np.empty(len(query))
    for pair in range(len(query)):
        i = query[pair]
        j = point[pair]
        total = 0.0
        for axis in range(points.shape[1]):
            difference = queries[i, axis] - points[j, axis]
            total += abs(difference) if manhattan else difference**2
        distances[pair] = total if manhattan else np.sqrt(total)
    return distances


@kernel
def _euclidean_bounds(products: Floats, query_squares: Floats, squares: Floats, keep: float) -> Floats:
    """Overwrite the products q . p with keep (|q|^2 + |p|^2) - 2 q . p, which is |q - p|^2 when `keep` is 1."""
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


def _smallest(bounds: Floats, width: int) -> tuple[Ints, Floats]:
    """The columns of each row's `width` smallest values, and the value that follows them in order."""
    values = np.full((len(bounds), width + 2), np.inf)
    columns = np.zeros((len(bounds), width + 2), np.int64)
    values[:, -1] = -np.inf
    _fill_heaps(bounds, values, columns)
    return columns[:, 1:-1], values[:, 0]


@kernel
def _fill_heaps(bounds: Floats, values: Floats, columns: Ints) -> None:
    """A heap holds a row's smallest values so far, with its largest on top, so most columns cost one comparison."""
    one = np.uint64(1)
    last = np.uint64(values.shape[1] - 2)
    for i in range(len(bounds)):
        top = values[i, 0]
        for j in range(bounds.shape[1]):
            if bounds[i, j] < top:
                place = np.uint64(0)
                child = one
                while child <= last:
                    child += np.uint64(values[i, child + one] > values[i, child])
                    if values[i, child] <= bounds[i, j]:
                        break
                    values[i, place] = values[i, child]
                    columns[i, place] = columns[i, child]
                    place = child
                    child = child + child + one
                values[i, place] = bounds[i, j]
                columns[i, place] = j
                top = values[i, 0]
