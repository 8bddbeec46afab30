"""The weights of `kernel`, among a point's nearest rows only, so that every row of a large table can count.

Identical rows are merged into one site that holds their class counts. The length scale is relative to the squared
distance of the furthest site used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.member import Candidate, MetricMember, TrainingSet
from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.metrics.maps import Metric, RankMetric
from knnbayes.neighbours.search import Searcher
from knnbayes.support.arrays import Floats, Ints, block_slices
from knnbayes.support.compiled import inlined, kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_QUERIES_PER_BLOCK = 256
# The mean squared distance between two rows is 1. From this far, all rows would tie for nearest.
_FARTHEST = 1e6


@dataclass(frozen=True)
class LocalMember(MetricMember):
    """The votes of each point's nearest training rows."""

    neighbour_count: int

    kind = "local"
    method = "local kernel ridge regression, among each row's nearest neighbours"

    @classmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        rows = training.usable_rows()
        return cls(rows, slopes, *cls.fields_of(training, candidate), min(tuning.LOCAL_NEIGHBOURS, len(rows.labels)))

    @cached_property
    def sites(self) -> "Sites":
        return Sites(self.rows, self.metric)

    def check(self, inducing: Ints) -> None:
        super().check(inducing)
        count = self.neighbour_count
        if not (self.metric.is_spatial and isinstance(count, int) and 1 <= count <= len(self.rows.labels)):
            raise ValueError(f"the neighbours of the local {self.metric.name} member do not fit the training rows")

    def limits(self) -> Iterator[str]:
        yield (
            f"Each prediction also weighs its {self.neighbour_count} nearest among all the rows, "
            f"in the {self.metric.name} metric."
        )
        yield from super().limits()

    @property
    def name(self) -> str:
        return f"{self.metric.name}, nearest {self.neighbour_count}"

    def votes(self, queries: Floats) -> Floats:
        votes = np.zeros((len(self.slopes), len(queries), self.rows.class_count))
        for block in self.sites.weigh(self, queries):
            votes[:, block.queries] = np.einsum("sqw,qwg->sqg", block.per_copy, self.sites.votes[block.sites])
        return votes

    def mean_variance(self, chosen: Ints) -> float:
        """The sum of the squared row weights, times 1/2, which is the labels' variance at a boundary."""
        total = 0.0
        for block in self.sites.weigh(self, self.rows.points[chosen], is_own_left_out=True):
            total += (np.tensordot(self.slopes, block.per_copy, 1) ** 2 * self.sites.sizes[block.sites]).sum()
        return total / 2 / len(chosen)

    def row_weights(self, queries: Floats) -> "csr_array":
        from scipy.sparse import csr_array

        per_copy = csr_array((len(queries), len(self.sites.points)))
        for block in self.sites.weigh(self, queries):
            places = np.repeat(block.queries, block.sites.shape[1]), block.sites.ravel()
            per_copy += csr_array((np.tensordot(self.slopes, block.per_copy, 1).ravel(), places), per_copy.shape)
        return per_copy @ self.sites.copies_by_row


class _Block(NamedTuple):
    queries: Ints
    sites: Ints
    """(queries, width): the nearest sites, padded with site 0."""
    per_copy: Floats
    """(settings, queries, width): the weight of each copy of each row at those sites, and 0 for the padding."""


class Sites:
    """The distinct points of the rows, in one metric, with their votes."""

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self._rows = rows
        self._manhattan = isinstance(metric, RankMetric)
        self.of_row = site_of_each_row(rows.points)
        self._starts = np.flatnonzero(np.diff(self.of_row, prepend=-1, append=-1))
        self.points = np.ascontiguousarray(metric.apply(rows.points[self._starts[:-1]]))
        self._searcher = Searcher(self.points, "manhattan" if self._manhattan else "euclidean")
        self.sizes = np.bincount(self.of_row, rows.weighted_copies())
        counts = np.zeros((len(self.points), rows.class_count))
        np.add.at(counts, (self.of_row, rows.labels), rows.weighted_copies())
        self.votes = counts - np.outer(self.sizes, rows.class_shares())
        """(sites, classes): the class counts, less what the class shares alone would give."""

    @cached_property
    def copies_by_row(self) -> "csr_array":
        """(sites, rows): the copies of each row that stand at each site."""
        from scipy.sparse import csr_array

        return csr_array((self._rows.weighted_copies(), np.arange(len(self.of_row)), self._starts))

    def weigh(self, member: LocalMember, queries: Floats, is_own_left_out: bool = False) -> Iterator[_Block]:
        """The nearest sites of each query and their weights, a block of queries at a time."""
        for block in block_slices(len(queries), _QUERIES_PER_BLOCK):
            mapped = member.metric.apply(queries[block])
            near = np.flatnonzero(np.abs(mapped).max(axis=1) < _FARTHEST)
            if len(near) == 0:
                continue
            lists = self._searcher.nearest(mapped[near], member.neighbour_count)
            sites, distances = _padded(*lists, 2 * member.neighbour_count)
            sizes = np.where(np.isfinite(distances), self.sizes[sites], 0.0)
            sizes[:, 0] = np.maximum(sizes[:, 0] - is_own_left_out, 0)
            squares = distances if self._manhattan else distances**2
            weights = _weights(self.points, self._manhattan, sites, squares, sizes, member.length_scales, member.ridges)
            yield _Block(block.start + near, sites, weights)


def _padded(offsets: Ints, neighbours: Ints, distances: Floats, width: int) -> tuple[Ints, Floats]:
    """Lay the lists out as rows. A tie that runs past the width is dropped whole, so that it favours no class."""
    entries = offsets[:-1, None] + np.arange(width + 1)
    laid_out = np.where(entries < offsets[1:, None], distances.take(entries, mode="clip"), np.inf)
    is_kept = laid_out[:, :-1] < laid_out[:, -1:]
    return neighbours.take(entries[:, :-1], mode="clip") * is_kept, np.where(is_kept, laid_out[:, :-1], np.inf)


@inlined
def _solve_in_place(system: Floats, values: Floats, size: int) -> None:
    """Replace `values` by system^-1 values, by Cholesky's method on the leading size-by-size part's lower triangle.

    `KernelRidge` does this through LAPACK. Here each query has its own small system, and a call from Python for each
    would take most of the time of a prediction.
    """
    for a in range(size):
        for b in range(a + 1):
            total = system[a, b]
            for c in range(b):
                total -= system[a, c] * system[b, c]
            system[a, b] = total / system[b, b] if b < a else np.sqrt(total)
        for b in range(a):
            values[a] -= system[a, b] * values[b]
        values[a] /= system[a, a]
    for a in range(size - 1, -1, -1):
        values[a] /= system[a, a]
        for b in range(a):
            values[b] -= system[a, b] * values[a]


@kernel
def _weights(
    points: Floats,
    manhattan: bool,
    sites: Ints,
    squares: Floats,
    sizes: Floats,
    length_scales: Floats,
    ridges: Floats,
) -> Floats:
    """(settings, queries, width): w = (K + ridge / sizes)^-1 k among each query's `sites`, divided by their `sizes`.

    k has the Cauchy kernel of the `squares`, the query's squared distances from its sites, and K that among the sites.
    """
    width = sites.shape[1]
    per_copy = np.zeros((len(length_scales), len(sites), width))
    among = np.zeros((width, width))
    system = np.empty((width, width))
    values = np.empty(width)
    for query in range(len(sites)):
        used = np.flatnonzero(sizes[query] > 0)
        if len(used) == 0:
            continue
        for a in range(len(used)):
            for b in range(a):
                first = sites[query, used[a]]
                second = sites[query, used[b]]
                total = 0.0
                for axis in range(points.shape[1]):
                    gap = abs(points[first, axis] - points[second, axis])
                    total += gap if manhattan else gap * gap
                among[a, b] = total
        for setting in range(len(length_scales)):
            length_scale = length_scales[setting] * max(squares[query, used[-1]], 1e-100)
            for a in range(len(used)):
                for b in range(a):
                    system[a, b] = length_scale / (length_scale + among[a, b])
                system[a, a] = 1 + ridges[setting] / sizes[query, used[a]]
                values[a] = length_scale / (length_scale + squares[query, used[a]])
            _solve_in_place(system, values, len(used))
            for a in range(len(used)):
                per_copy[setting, query, used[a]] = values[a] / sizes[query, used[a]]
    return per_copy
