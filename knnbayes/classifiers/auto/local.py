"""The weights of `kernel`, among a point's nearest rows only, so that every row of a large table can count.

Identical rows are merged into one site that holds their class counts. The length scale is relative to the squared
distance of the furthest site used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.member import Candidate, MetricMember, TrainingSet
from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.metrics.maps import Metric, RankMetric
from knnbayes.neighbours.search import Searcher
from knnbayes.support.arrays import Floats, Ints, block_slices
from knnbayes.support.compiled import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_QUERIES_PER_BLOCK = 256
# The mean squared distance between two rows is 1. From this far, all rows would tie for nearest.
_FARTHEST = 1e6
_ROUNDING = 1e-9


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

    @classmethod
    def held_out_votes(cls, candidate: Candidate, training: TrainingSet, scored: Ints) -> Floats:
        """Each row leaves out only its own unit, unless a group is so large that a search could not get past it."""
        rows = training.rows
        if rows.largest_group() > tuning.LOCAL_NEIGHBOURS:
            return cls.fit(training, candidate, np.empty(0)).votes(rows.points[scored])
        member = replace(cls.fit(training, candidate, np.empty(0)), rows=rows)
        return member.votes(rows.points[scored], rows.units()[scored])

    @cached_property
    def sites(self) -> "Sites":
        return Sites(self.rows, self.metric)

    @property
    def name(self) -> str:
        return f"{self.metric.name}, nearest {self.neighbour_count}"

    def votes(self, queries: Floats, left_out: Ints | None = None) -> Floats:
        votes = np.zeros((len(self.ridges), len(queries), self.rows.class_count))
        for block in self.sites.weigh(self, queries, left_out):
            centred = block.counts - block.counts.sum(axis=2, keepdims=True) * self.rows.class_shares()
            votes[:, block.queries] = np.einsum("sqw,qwg->sqg", block.per_copy, centred)
        return votes

    def mean_variance(self, chosen: Ints) -> float:
        """The sum of the squared row weights, times 1/2, which is the labels' variance at a boundary."""
        total = 0.0
        for block in self.sites.weigh(self, self.rows.points[chosen]):
            total += (np.tensordot(self.slopes, block.per_copy, 1) ** 2 * block.counts.sum(axis=2)).sum()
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
    counts: Floats
    """(queries, width, classes): the rows at those sites that vote."""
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
        self._counts = np.zeros((len(self.points), rows.class_count))
        np.add.at(self._counts, (self.of_row, rows.labels), rows.weighted_copies())

    @cached_property
    def copies_by_row(self) -> "csr_array":
        """(sites, rows): the copies of each row that stand at each site."""
        from scipy.sparse import csr_array

        return csr_array((self._rows.weighted_copies(), np.arange(len(self.of_row)), self._starts))

    def weigh(self, member: LocalMember, queries: Floats, left_out: Ints | None = None) -> Iterator[_Block]:
        """The nearest sites of each query and their weights, a block at a time. Each may have a unit `left_out`."""
        wanted = int(np.clip(member.neighbour_count, 1, len(self._rows.labels)))
        settings = np.column_stack([member.length_scales, member.ridges])
        searched = wanted if left_out is None else min(wanted + self._rows.largest_group(), len(self._rows.labels))
        for block in block_slices(len(queries), _QUERIES_PER_BLOCK):
            mapped = member.metric.apply(queries[block])
            near = np.flatnonzero(np.abs(mapped).max(axis=1) < _FARTHEST)
            if len(near) == 0:
                continue
            sites, distances = _padded(*self._searcher.nearest(mapped[near], searched), wanted + searched)
            counts = self._counts[sites] * np.isfinite(distances)[..., None]
            if left_out is not None:
                self._leave_out(counts, sites, distances, left_out[block][near], wanted)
            squares = distances if self._manhattan else distances**2
            sizes = counts.sum(axis=2)
            weights = _weights(self.points, self._manhattan, sites, squares, sizes, settings)
            yield _Block(block.start + near, sites, counts, weights)

    def _leave_out(self, counts: Floats, sites: Ints, distances: Floats, units: Ints, wanted: int) -> None:
        """In place: take each query's unit from its `counts`, and keep the `wanted` nearest sites that still vote."""
        rows = self._rows
        candidates = np.flatnonzero(np.isin(rows.units(), units))
        queries, places = np.nonzero(units[:, None] == rows.units()[candidates])
        own = candidates[places]
        pairs, columns = np.nonzero(sites[queries] == self.of_row[own, None])
        np.subtract.at(counts, (queries[pairs], columns, rows.labels[own[pairs]]), rows.weighted_copies()[own[pairs]])
        counts *= counts > _ROUNDING
        furthest = np.sort(np.where(counts.any(axis=2), distances, np.inf), axis=1)[:, wanted - 1, None]
        counts[distances > furthest * (1 + _ROUNDING)] = 0


def _padded(offsets: Ints, neighbours: Ints, distances: Floats, width: int) -> tuple[Ints, Floats]:
    """Lay the lists out as rows. A tie that runs past the width is dropped whole, so that it favours no class."""
    entries = offsets[:-1, None] + np.arange(width + 1)
    laid_out = np.where(entries < offsets[1:, None], distances.take(entries, mode="clip"), np.inf)
    is_kept = laid_out[:, :-1] < laid_out[:, -1:]
    return neighbours.take(entries[:, :-1], mode="clip") * is_kept, np.where(is_kept, laid_out[:, :-1], np.inf)


@kernel
def _weights(points: Floats, manhattan: bool, sites: Ints, squares: Floats, sizes: Floats, settings: Floats) -> Floats:
    """(settings, queries, width): w = (K + ridge / sizes)^-1 k among each query's `sites`, divided by their `sizes`.

    k has the Cauchy kernel of the `squares`, the query's squared distances from its sites, and K that among the sites.
    """
    per_copy = np.zeros((len(settings), *sites.shape))
    for query in range(len(sites)):
        used = np.flatnonzero(sizes[query] > 0)
        if len(used) == 0:
            continue
        near = points[sites[query][used]]
        among = np.zeros((len(used), len(used)))
        for a in range(len(used)):
            for b in range(a):
                total = 0.0
                for axis in range(near.shape[1]):
                    gap = abs(near[a, axis] - near[b, axis])
                    total += gap if manhattan else gap * gap
                among[a, b] = among[b, a] = total
        counts = sizes[query][used]
        for setting, (length_scale, ridge) in enumerate(settings):
            scale = length_scale * max(squares[query, used[-1]], 1e-100)
            system = scale / (scale + among) + np.diag(ridge / counts)
            per_copy[setting, query][used] = np.linalg.solve(system, scale / (scale + squares[query][used])) / counts
    return per_copy
