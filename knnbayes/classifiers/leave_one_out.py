"""Leave-one-out for `knn`, with the results of a fit from nothing at an eighth of its cost on 1,000 rows.

Each fold still has its own scaling, distances, k and calibration. But one row less hardly changes the order of any
row's neighbours, so a fold sorts the whole table's lists again and does not search.
"""

from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics
from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.classifiers.potts.prior import k_range
from knnbayes.classifiers.protocol import Job, classifier_of
from knnbayes.features.coordinates import fit_preparation
from knnbayes.features.dataset import Training
from knnbayes.features.splits import Splits
from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.search import NeighbourLists, Searcher, snap_ties
from knnbayes.settings import Settings
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.compiled import kernel

_MOST_ROWS = 5_000
_MOST_CELLS = 100_000
"""A fold measures every pair of rows. Beyond these, a search by tree or by matrix products is as quick."""
_SPARE = 1.15
"""Lists are longer than the largest k by this factor and a dozen, to hold the rows that a fold brings nearer."""
_MOST_LENGTHENED_BY_TIES = 4
"""A fit from nothing merges identical rows, and so is quicker where there are very many."""


@dataclass(frozen=True, kw_only=True)
class _JobOnGraph(Job):
    given: Graph

    def graph(self, listed: int, bytes_per_entry: int, sampled: bool = False) -> Graph:
        return self.given


def shared_lists(training: Training, settings: Settings, splits: Splits) -> NeighbourLists | None:
    """The whole table's. None unless this is leave-one-out of `knn` in a fixed metric, where sharing them pays."""
    if (
        splits.folds != training.unit_count
        or classifier_of(settings) is not VoteClassifier
        or settings.metric == "learned"
    ):
        return None
    once = np.ones_like(training.labels)
    rows = fit_preparation(training, once, settings).rows(training, once)
    if len(rows.points) > _MOST_ROWS or rows.points.size > _MOST_CELLS:
        return None
    count = int(_SPARE * k_range(settings, rows)[1]) + 12 + 2 * rows.largest_group()
    lists = Searcher(rows.points, settings.distance, rows.resolution).nearest(rows.points, count)
    return lists if len(lists.neighbours) <= _MOST_LENGTHENED_BY_TIES * count * len(rows.points) else None


def vote_without(
    training: Training, settings: Settings, tested: Flags, shared: NeighbourLists
) -> tuple[Floats, Diagnostics] | None:
    """The tested rows' probabilities. None if they have gaps, or if without them the shared lists no longer serve."""
    if np.isnan(training.values[tested]).any():
        return None
    copies = (~tested).astype(np.int64)
    preparation = fit_preparation(training, copies, settings)
    rows = preparation.rows(training, copies)
    columns = np.ascontiguousarray(preparation.apply(training.values).T)
    count = k_range(settings, rows)[1]
    lists = _resorted(shared, columns, settings.distance == "manhattan", rows.resolution, training.units, tested, count)
    if len(lists.offsets) == 0:
        return None
    # The tested rows enter the graph with 0 copies, so that they get votes and cast none.
    graph = Graph(*lists, training.strata, copies, np.ones_like(copies), np.arange(len(copies)))
    vote, diagnostics = VoteClassifier.fit(_JobOnGraph(rows, settings, 0, given=graph))
    return vote.held_out(np.flatnonzero(tested))[:, training.class_codes], diagnostics


@kernel
def _resorted(
    shared: NeighbourLists, columns: Floats, manhattan: bool, resolution: float, groups: Ints, tested: Flags, count: int
) -> NeighbourLists:
    """Each row's `count` nearest untested rows of other groups, and their ties, among the points that are `columns`.

    They are sorted by insertion, which is quick on lists that are nearly in order. If any is missing from a shared
    list, the offsets are empty.
    """
    rows = len(groups)
    one = np.uint64(1)  # With unsigned indices, numba need not allow for negative ones.
    starts, listed, _ = shared
    offsets = np.zeros(rows + 1, np.int64)
    neighbours = np.empty_like(listed)
    distances = np.empty(len(listed))
    to_every_row = np.empty(rows)
    for row in range(rows):
        # The distance to every row, squared if it is Euclidean.
        to_every_row[:] = 0.0
        for axis in range(len(columns)):
            own = columns[axis, row]
            for other in range(rows):
                gap = columns[axis, other] - own
                to_every_row[other] += abs(gap) if manhattan else gap * gap

        # Insertion sort of the listed rows that may be neighbours in this fold.
        first = last = np.uint64(offsets[row])
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        group = groups[row]
        furthest = -1.0
        for entry in entries:
            candidate = listed[entry]
            if tested[candidate] | (groups[candidate] == group):
                continue
            place = last
            distance = to_every_row[candidate]
            if distance < furthest:
                while place > first and distances[place - one] > distance:
                    neighbours[place] = neighbours[place - one]
                    distances[place] = distances[place - one]
                    place -= one
            neighbours[place] = candidate
            distances[place] = distance
            last += one
            furthest = max(furthest, distance)
        if not manhattan:
            for slot in range(first, last):
                distances[slot] = np.sqrt(distances[slot])
        offsets[row + 1] = offsets[row] + snap_ties(distances[first:last].reshape(1, -1), count, resolution)[0]

        # The list is right only if every row within its radius was among the listed ones.
        radius = distances[offsets[row + 1] - 1] * (1 + 1e-9) + 2 * resolution
        radius = radius if manhattan else radius**2
        unlisted = 0
        for other in range(rows):
            unlisted += to_every_row[other] <= radius
        for entry in entries:
            unlisted -= to_every_row[listed[entry]] <= radius
        if unlisted:
            return NeighbourLists(offsets[:0], neighbours, distances)
    return NeighbourLists(offsets, neighbours[: offsets[rows]], distances[: offsets[rows]])
