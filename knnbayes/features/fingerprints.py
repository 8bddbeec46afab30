"""An order for rows, columns and classes that looks random, and follows from the ranks of the values alone.

Folds and forests need random choices. Made in this order, they cannot depend on a column's name, place, origin or unit.
The keys come from colour refinement (Weisfeiler and Leman): rows, columns, classes and groups are hashed in turn, each
from the others. Two keys are equal only where the table itself cannot tell the two apart.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows, site_of_each_row
from knnbayes.support.arrays import Ints
from knnbayes.support.compiled import inlined, kernel

_ROUNDS = 3
"""In a factorial design the labels set the classes apart, then the classes the columns, then the columns the rows."""
_FEWEST_ORBITS = 20
"""With fewer, holding out whole orbits would leave too little to learn from."""


class Fingerprints(NamedTuple):
    rows: Ints
    coordinates: Ints
    classes: Ints
    ranks: Ints
    """(coordinates, rows): each value's place among the distinct values of its coordinate."""


def fingerprints(rows: Rows) -> Fingerprints:
    columns = np.ascontiguousarray(rows.points.T)
    ranks = _dense_ranks(columns, np.argsort(columns, axis=1))
    groups = np.arange(len(rows.labels)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    keys = _refined(ranks, rows.labels.astype(np.int64), groups, rows.copies.astype(np.uint64), rows.class_count)
    return Fingerprints(*keys, ranks)


def shuffled(rows: Rows) -> tuple[Rows, Ints, Ints]:
    """The rows, classes and groups in the order of their keys; the order of the rows; and each class's new number.

    Different rows with one key are images of one another under a symmetry of the table (an orbit), such as a swap of
    two factors. They become a group, so that no fold tells them apart.
    """
    keys, repeats = (
        fingerprints(rows),
        places_among_equals(site_of_each_row(rows.points) * rows.class_count + rows.labels),
    )
    order, class_places = np.lexsort((repeats, keys.rows)), np.argsort(np.argsort(keys.classes, kind="stable"))
    if rows.groups is not None:
        _, firsts, groups = np.unique(rows.groups[order], return_index=True, return_inverse=True)
        units = np.argsort(np.argsort(firsts))[groups]
    else:
        new = (keys.rows[order][1:] != keys.rows[order][:-1]) | (np.diff(repeats[order]) != 0)
        units = np.concatenate([[0], np.cumsum(new)])
    alone = rows.groups is None and not _FEWEST_ORBITS <= units[-1] + 1 < len(units)
    ordered = rows.subset(order)
    return replace(ordered, labels=class_places[ordered.labels], groups=None if alone else units), order, class_places


def places_among_equals(values: Ints) -> Ints:
    """How many equal values come before each."""
    return np.argsort(np.argsort(values, kind="stable")) - np.searchsorted(np.sort(values), values)


@inlined
def scrambled(key: np.uint64) -> np.uint64:
    """One step of SplitMix64, which maps 64-bit numbers one to one."""
    key += np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def _dense_ranks(columns: np.ndarray, orders: Ints) -> Ints:
    ranks = np.zeros(columns.shape, np.uint32)
    for column in range(len(columns)):
        values, order = columns[column], orders[column]
        for place in range(1, len(order)):
            ranks[column, order[place]] = ranks[column, order[place - 1]] + (
                values[order[place]] > values[order[place - 1]]
            )
    return ranks


@kernel
def _refined(ranks: Ints, labels: Ints, groups: Ints, copies: Ints, class_count: int) -> tuple[Ints, Ints, Ints]:
    """Sums of scrambled keys stand for sets, as they ignore order."""
    rows, columns, classes = copies.copy(), np.zeros(len(ranks), np.uint64), np.zeros(class_count, np.uint64)
    for _ in range(_ROUNDS):
        cells, of_groups = np.zeros(len(rows), np.uint64), np.zeros(len(rows), np.uint64)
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
