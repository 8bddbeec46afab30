"""Gradient boosting, through which every row of a large table helps to decide what is near what.

The trees are oblivious, as CatBoost's are: all the nodes at one depth ask the same question. Two points are neighbours
in a tree if they share a leaf, and a leaf's value is a Newton step on the log loss of its rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.member import Candidate, Member, TrainingSet, log_shares
from knnbayes.features.ordering import coordinate_order, is_in_bag, ordering, row_phases
from knnbayes.features.rows import effective_sizes
from knnbayes.metrics.forest import binned
from knnbayes.metrics.learners import normalised
from knnbayes.support.arrays import Floats, Ints, are_indices
from knnbayes.support.compiled import inlined, kernel

_DEPTH = 6
_BINS = 64
_MOST_TRIED = 24
"""Coordinates at each split."""
_MOST_IN_A_BAG = 20_000
_PLASTIC_RATIO = 0.7548776662
"""Its multiples are spread evenly, as the golden ratio's are, but are out of step with those."""


@dataclass(frozen=True)
class BoostedMember(Member):
    """A setting is a number of rounds."""

    rounds: Ints
    columns: Ints
    """(trees, depth): the coordinate that each level splits."""
    cuts: Floats
    """(trees, depth): a greater value sets the level's bit of the leaf's number."""
    leaves: Floats
    """(trees, leaves, classes)."""
    offsets: Floats
    gains: Floats
    """How far each coordinate's splits lowered the loss, in shares."""

    kind = "boosted trees"
    method = "gradient-boosted trees"

    @classmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        rounds = candidate.settings[:, 0].astype(np.int64)
        rows = training.usable_rows()
        order = ordering(rows)
        usable = coordinate_order(rows, order)
        usable = usable if len(usable) else np.zeros(1, np.int64)
        bins, edges = binned(rows.points.T[usable], order.ranks[usable], _BINS)

        splits = np.zeros((rounds.max(), _DEPTH, 2), np.int64)
        leaves = np.zeros((rounds.max(), 2**_DEPTH, rows.class_count))
        gains = np.zeros(len(usable))
        logits = np.tile(log_shares(rows), (len(rows.labels), 1))
        table = bins, rows.labels.astype(np.int64), effective_sizes(rows), row_phases(rows, order)
        share = min(tuning.BAG_SHARE, _MOST_IN_A_BAG / len(rows.labels))
        steps = share, tuning.LEARNING_RATE, tuning.LEAF_RIDGE
        # Splits follow one class at a time, so that their cost does not grow with the classes.
        turns = [int(label) for label in np.argsort(training.class_places) if rows.class_sizes()[label]]
        for tree in range(len(leaves)):
            _grow(*table, logits, tree, turns[tree % len(turns)], *steps, splits[tree], leaves[tree], gains)

        cuts = edges[splits[..., 0], splits[..., 1]]
        relevance = normalised(np.bincount(usable, gains, rows.points.shape[1]).astype(np.float64))
        offsets = log_shares(training.rows) / 2
        return cls(training.rows, slopes, rounds, usable[splits[..., 0]], cuts, leaves, offsets, relevance)

    def votes(self, queries: Floats) -> Floats:
        is_listed = self.columns.shape == self.cuts.shape == (len(self.leaves), _DEPTH)
        is_listed &= self.leaves.shape[1] == 2**_DEPTH and self.rounds.max() <= len(self.leaves)
        if not (is_listed and are_indices(self.columns, queries.shape[1])):
            raise ValueError("the boosted trees do not fit the points")
        by_coordinate = np.ascontiguousarray(queries.T, np.float64)
        parts = [
            _summed_leaves(by_coordinate, self.columns[trees], self.cuts[trees], self.leaves[trees])
            for trees in map(slice, [0, *self.rounds], self.rounds)
        ]
        return self.offsets + np.cumsum(parts, axis=0)

    def relevance(self) -> Floats:
        return self.gains


@kernel
def _grow(
    bins: Ints,
    labels: Ints,
    sizes: Floats,
    phases: Floats,
    logits: Floats,
    tree: int,
    followed: int,
    share: float,
    rate: float,
    ridge: float,
    splits: Ints,
    leaves: Floats,
    gains: Floats,
) -> None:
    """Grow one tree on a bag of the rows. Fill in its `splits` and `leaves`, and add it to the `logits` and `gains`.

    With p the probabilities so far, a row has the residual y - p and the curvature p (1 - p). If R and H are their
    sums in a leaf, its value is rate * R / (H + ridge). A split maximises the sum of R^2 / (H + ridge).
    """
    bag = np.array([row for row in range(len(labels)) if is_in_bag(phases[row], tree, share)], np.uint32)
    classes = logits.shape[1]
    probabilities = np.empty((len(bag), classes))
    derivatives = np.empty((len(bag), 2))
    for place in range(len(bag)):
        row = bag[place]
        total = 0.0
        for label in range(classes):
            probabilities[place, label] = np.exp(min(logits[row, label] - logits[row, 0], 300.0)) if label else 1.0
            total += probabilities[place, label]
        for label in range(classes):
            probabilities[place, label] /= total
        chance = probabilities[place, followed]
        derivatives[place, 0] = sizes[row] * ((labels[row] == followed) - chance)
        derivatives[place, 1] = sizes[row] * chance * (1 - chance)

    nodes = np.zeros(len(bag), np.uint32)
    for depth in range(_DEPTH):
        column, last_bin, gain = _best_split(bins, bag, nodes, derivatives, 2**depth, tree * _DEPTH + depth, ridge)
        splits[depth, 0] = column
        splits[depth, 1] = last_bin
        gains[column] += gain
        for place in range(len(bag)):
            nodes[place] += np.uint32(bins[column, bag[place]] > last_bin) << depth

    curvatures = np.full(leaves.shape, ridge)
    for place in range(len(bag)):
        row = bag[place]
        for label in range(classes):
            chance = probabilities[place, label]
            leaves[nodes[place], label] += sizes[row] * ((labels[row] == label) - chance)
            curvatures[nodes[place], label] += sizes[row] * chance * (1 - chance)
    for leaf in range(len(leaves)):
        for label in range(classes):
            # Each class's step also moves the others. With two classes that would double it.
            leaves[leaf, label] *= rate * (classes - 1) / classes / curvatures[leaf, label]

    _add_tree(bins, splits[:, 0], splits[:, 1].astype(np.uint8), leaves, logits)


@kernel
def _best_split(
    bins: Ints, bag: Ints, nodes: Ints, derivatives: Floats, node_count: int, turn: int, ridge: float
) -> tuple[int, int, float]:
    """The column, the last bin of the lower side, and the gain. Each `turn` tries other columns, about half of them."""
    best = (0, _BINS - 1, 0.0)
    share = min(0.5, _MOST_TRIED / len(bins)) if len(bins) > 4 else 1.0
    sums = np.empty((_BINS, 2, node_count))
    for column in range(len(bins)):
        if not is_in_bag(column * _PLASTIC_RATIO, turn, share):
            continue
        values = bins[column]
        used = np.int64(values.max()) + 1
        sums[:used] = 0.0
        for place in range(len(bag)):
            sums[values[bag[place]], 0, nodes[place]] += derivatives[place, 0]
            sums[values[bag[place]], 1, nodes[place]] += derivatives[place, 1]
        for cut in range(1, used):
            for node in range(node_count):
                sums[cut, 0, node] += sums[cut - 1, 0, node]
                sums[cut, 1, node] += sums[cut - 1, 1, node]
        for cut in range(used - 1):
            gain = 0.0
            for node in range(node_count):
                residual = sums[used - 1, 0, node]
                curvature = sums[used - 1, 1, node]
                lower = sums[cut, 0, node]
                lower_curvature = sums[cut, 1, node]
                gain += lower**2 / (lower_curvature + ridge)
                gain += (residual - lower) ** 2 / (curvature - lower_curvature + ridge)
                gain -= residual**2 / (curvature + ridge)
            if gain > best[2] * (1 + 1e-7) + 1e-9:
                best = (column, cut, gain)
    return best


@kernel
def _summed_leaves(queries: Floats, columns: Ints, cuts: Floats, leaves: Floats) -> Floats:
    """(queries, classes): the sum over these trees, for queries that are given as (coordinates, queries)."""
    totals = np.zeros((queries.shape[1], leaves.shape[2]))
    for tree in range(len(cuts)):
        _add_tree(queries, columns[tree], cuts[tree], leaves[tree], totals)
    return totals


@inlined
def _add_tree(table: np.ndarray, columns: Ints, cuts: np.ndarray, leaves: Floats, totals: Floats) -> None:
    """Add to each row's totals the leaf that it falls in. The (coordinates, rows) table holds values or their bins."""
    leaf_of_row = np.zeros(len(totals), np.uint8)
    for depth in range(_DEPTH):
        values = table[columns[depth]]
        cut = cuts[depth]
        for row in range(len(totals)):
            leaf_of_row[row] += np.uint8(values[row] > cut) << np.uint8(depth)
    for row in range(len(totals)):
        for label in range(leaves.shape[1]):
            totals[row, label] += leaves[leaf_of_row[row], label]
