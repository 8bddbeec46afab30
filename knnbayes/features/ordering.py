"""What stands in for random numbers inside a fit: orders that follow from the ranks of the values alone.

Folds, samples and forests need arbitrary choices. Made in these orders, they cannot depend on a column's name, place,
origin or unit, and a small edit of the table changes few of them.

Rows are ordered by a score, and columns by how far they part the classes. Exact ties, as in a factorial design, are
broken by colour refinement (Weisfeiler and Leman): rows, columns, classes and groups are hashed in turn, each from the
others. Two hashes are equal only where the table itself cannot tell the two apart.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel
from knnbayes.support.splitmix import splitmix64

_ROUNDS = 3
"""In a factorial design the labels set the classes apart, then the classes the columns, then the columns the rows."""
_POWER = 1.3
"""Any power but 1 will do: with 1, the indicators of a category would add the same to every row."""
GOLDEN_RATIO = (5**0.5 - 1) / 2
"""Its multiples are spread evenly over the unit interval, modulo 1."""


class Ordering(NamedTuple):
    ranks: Floats
    """(coordinates, rows): as `mean_ranks` gives them."""
    scores: Floats
    """Of each row: the sum of its ranks, each to a power, standardised over the rows."""
    repeats: Ints
    """How many earlier rows have the same point and label."""
    row_hashes: Ints
    coordinate_hashes: Ints
    class_hashes: Ints


def ordering(rows: Rows) -> Ordering:
    ranks, dense_ranks = _both_ranks(rows)
    # Whole numbers add up to the same in any order of the columns.
    totals = (ranks**_POWER * 2**32).astype(np.int64).sum(axis=0)
    centred = (totals - totals.min()).astype(np.float64)
    centred -= centred.mean()
    groups = np.unique(rows.units(), return_inverse=True)[1]
    hashes = _refined(
        dense_ranks, rows.labels.astype(np.int64), groups, rows.copies.astype(np.uint64), rows.class_count
    )
    return Ordering(ranks, centred / (centred.std() or 1.0), _repeats(dense_ranks, rows.labels), *hashes)


def coordinate_order(rows: Rows, order: Ordering) -> Ints:
    """The coordinates that vary, from those whose ranks part the classes most, with one of each set of duplicates.

    Different coordinates with one hash are left out: the table treats them alike, and only names could order them.
    """
    varying = np.flatnonzero(np.ptp(order.ranks, axis=1) > 0)
    _, firsts, twins = np.unique(order.coordinate_hashes[varying], return_index=True, return_inverse=True)
    differs = (order.ranks[varying] != order.ranks[varying[firsts[twins]]]).any(axis=1)
    distinct = varying[firsts[np.bincount(twins, differs, len(firsts)) == 0]]
    present = np.unique(rows.labels)
    memberships = (rows.labels[:, None] == present) * rows.copies[:, None]
    between_classes = ((order.ranks[distinct] - 0.5) @ memberships) ** 2 @ (1 / memberships.sum(axis=0))
    return distinct[np.argsort(-between_classes.round(9), kind="stable")]


def row_phases(rows: Rows, order: Ordering) -> Floats:
    """A number for each row from which `is_in_bag` draws its samples. The rows of a group share one."""
    if rows.groups is None:
        return order.scores + order.repeats * GOLDEN_RATIO
    sizes = np.maximum(np.bincount(rows.groups), 1)
    return (np.bincount(rows.groups, order.scores) / sizes)[rows.groups]


@inlined
def is_in_bag(phase: float, bag: int, share: float) -> bool:
    """Each bag takes about this `share` of the rows, in bands of the phase whose width and place are its own."""
    frequency = 1 + 4 * (bag * GOLDEN_RATIO % 1)
    turns = phase * frequency + (bag + 0.3) * 2**0.5
    return turns - np.floor(turns) < share


def places_among_equals(values: Ints) -> Ints:
    """How many equal values come before each."""
    return np.argsort(np.argsort(values, kind="stable")) - np.searchsorted(np.sort(values), values)


def mean_ranks(rows: Rows) -> Floats:
    """(coordinates, rows): each value's rank from 0 to 1, with copies counted. Equal values share their mean rank."""
    return _both_ranks(rows)[0]


def _both_ranks(rows: Rows) -> tuple[Floats, Ints]:
    columns = np.ascontiguousarray(rows.points.T)
    return _ranks(columns, np.argsort(columns, axis=1), rows.copies.astype(np.int64))


def _repeats(ranks: Ints, labels: Ints) -> Ints:
    cells = np.ascontiguousarray(np.vstack([ranks, labels.astype(ranks.dtype)]).T)
    whole_rows = cells.view(np.dtype((np.void, cells[0].nbytes))).ravel()
    return places_among_equals(np.unique(whole_rows, return_inverse=True)[1])


@kernel
def _ranks(columns: Floats, orders: Ints, copies: Ints) -> tuple[Floats, Ints]:
    """The mean ranks, and each value's place among the distinct values of its column."""
    ranks = np.empty(columns.shape)
    dense_ranks = np.empty(columns.shape, np.uint32)
    total = copies.sum()
    for column in range(len(columns)):
        order = orders[column]
        values = columns[column]
        start = below = tied = distinct = 0
        for place in range(len(order)):
            tied += copies[order[place]]
            if place + 1 == len(order) or values[order[place + 1]] > values[order[place]]:
                for equal in range(start, place + 1):
                    ranks[column, order[equal]] = (below + tied / 2) / total
                    dense_ranks[column, order[equal]] = distinct
                distinct += 1
                start = place + 1
                below += tied
                tied = 0
    return ranks, dense_ranks


@inlined
def scrambled(key: np.uint64) -> np.uint64:
    """A hash that maps 64-bit numbers one to one."""
    return splitmix64(key)[1]


@kernel
def _refined(ranks: Ints, labels: Ints, groups: Ints, copies: Ints, class_count: int) -> tuple[Ints, Ints, Ints]:
    """Sums of scrambled keys stand for sets, as they ignore order."""
    rows = copies.copy()
    columns = np.zeros(len(ranks), np.uint64)
    classes = np.zeros(class_count, np.uint64)
    for _ in range(_ROUNDS):
        cells = np.zeros(len(rows), np.uint64)
        of_groups = np.zeros(len(rows), np.uint64)
        for column in range(len(ranks)):
            key = np.uint64(0)
            for row in range(len(rows)):
                key += scrambled(rows[row] + np.uint64(ranks[column, row]))
            columns[column] = key
            for row in range(len(rows)):
                cells[row] += scrambled(key + np.uint64(ranks[column, row]))
        for row in range(len(rows)):
            rows[row] = scrambled(rows[row] + cells[row])
            classes[labels[row]] += rows[row]
            of_groups[groups[row]] += rows[row]
        for row in range(len(rows)):
            rows[row] = scrambled(scrambled(rows[row] + classes[labels[row]]) + of_groups[groups[row]])
    return rows, columns, classes
