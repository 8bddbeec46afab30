"""The folds and samples inside a fit, which a small edit of the table hardly moves."""

from typing import NamedTuple

import numpy as np

from knnbayes.features.ordering import GOLDEN_RATIO, Ordering, ordering, places_among_equals
from knnbayes.features.rows import Rows
from knnbayes.features.splits import commonest_labels
from knnbayes.support.arrays import Flags, Floats, Ints

_INNER_FOLDS = 5
_FEWEST_DISTINCT_UNITS = 20
_FOLDS_PER_SCORE = 2
_OFF_THE_EDGE = 0.123
"""Keeps a row from lying exactly on the edge of a stripe, where rounding would choose its fold."""


class Fold(NamedTuple):
    is_tested: Flags
    """For each of the rows that are to be scored, whether it is in this fold."""
    usable: Flags
    """For every row, whether it is in another fold."""
    sample: Ints
    """The usable rows of the sample, in its order."""


class InnerFolds(NamedTuple):
    """The cross-validation inside a fit. Samples take each class in proportion to the root of its size."""

    folds: Ints
    """The fold of every row. A row's copies are one entry, so they share a fold."""
    sample: Ints
    """The rows that teach the metrics, and that n-by-n systems are solved on. Any first part is stratified too."""
    validated: Ints
    """The rows whose out-of-fold predictions are scored, in rising order. They include the sample."""
    class_places: Ints
    """Each class's place in an order that ignores names."""

    def split(self, scored: Ints) -> list[Fold]:
        """Each fold that holds any of the rows that are to be `scored`."""
        return [
            Fold(self.folds[scored] == fold, self.folds != fold, self.sample[self.folds[self.sample] != fold])
            for fold in np.unique(self.folds[scored])
        ]


def inner_folds(rows: Rows, seed: int, most_sampled: int, most_validated: int, count: int = _INNER_FOLDS) -> InnerFolds:
    """Folds in stripes, which a small edit of the table hardly moves. A `seed` other than 0 shifts the stripes.

    The rows are lined up by their scores and cut into stripes, which go to the folds in turn. A sample takes the
    same part of every stripe. Identical rows go to different folds, as they would at random.
    """
    order = ordering(rows)
    stripes, class_places = _stripes(rows, order, count)
    stripes += seed % 1009 * GOLDEN_RATIO
    repeats = order.repeats * (rows.groups is None)
    folds = (np.floor(stripes).astype(np.int64) + repeats) % count

    within_stripe = ((stripes + repeats * GOLDEN_RATIO) % 1).round(9)
    lined_up = np.lexsort((order.row_hashes, stripes, within_stripe, class_places[rows.labels]))
    by_priority = _by_root_of_class_size(rows, lined_up)
    sample = lined_up[np.isin(lined_up, by_priority[:most_sampled])]
    labels = rows.labels[sample]
    sample = sample[np.argsort((places_among_equals(labels) + 0.5) / np.bincount(labels)[labels], kind="stable")]

    validated = np.sort(by_priority[:most_validated])
    return InnerFolds(folds, sample, validated, class_places)


def _by_root_of_class_size(rows: Rows, lined_up: Ints) -> Ints:
    """Merge the classes' lines, so that every beginning has each class in proportion to the root of its size."""
    labels = rows.labels[lined_up]
    return lined_up[np.argsort(places_among_equals(labels) / np.sqrt(np.bincount(labels)[labels]), kind="stable")]


def sampling_weights(rows: Rows, validated: Ints) -> Floats:
    """What each of some rows stands for within its class, scaled so that the sum is their effective number."""
    labels = rows.labels[validated]
    weights = rows.weighted_copies()[validated]
    weights *= rows.class_sizes()[labels] / np.bincount(labels, weights)[labels]
    return weights * weights.sum() / (weights @ weights)


def proportional_sample(rows: Rows, most: int) -> tuple[Ints, Ints]:
    """A sample that is as steady as the folds, with the classes in their own shares, and the classes' places."""
    plan = inner_folds(rows, 0, len(rows.labels), len(rows.labels))
    chosen = plan.sample[:most]
    return chosen[np.argsort(ordering(rows).scores[chosen].round(9), kind="stable")], plan.class_places


def _stripes(rows: Rows, order: Ordering, fold_count: int) -> tuple[Floats, Ints]:
    """Each row's place along the table, counted in stripes, and the classes' places by their mean scores.

    A table of n units has stripes of sqrt(n) units, which in a plane are no wider than the space between rows. Wider
    ones would be steadier, but judge local detail less fairly. The classes share these stripes: were one class held
    out where another stays, every vote there would look worse than it is, and the fit would be too flat.

    A class must also reach every fold. A small one has one stripe of its own for each, and one that lies within a few
    of the shared stripes is stretched along its own order. A group stands with its commonest class, at its mean score.
    """
    sizes = np.maximum(np.bincount(rows.labels, minlength=rows.class_count), 1)
    class_scores = (np.bincount(rows.labels, order.scores, rows.class_count) / sizes).round(9)
    class_places = np.argsort(np.lexsort((order.class_hashes, class_scores)))

    units = np.unique(rows.units(), return_inverse=True)[1]
    labels: Ints = class_places[rows.labels]
    if rows.groups is not None:
        labels = commonest_labels(labels, units)
    in_class, in_table = _places(rows, order, units, labels)
    counts = np.bincount(labels)[labels]
    own = (in_class + 0.5) / np.maximum(counts / fold_count, 1)
    shared = (in_table + 0.5) / np.sqrt(len(labels))

    # An even spread over s stripes has the variance s^2 / 12.
    deviations = shared - np.bincount(labels, shared)[labels] / counts
    spans = np.sqrt(12 * np.bincount(labels, deviations**2)[labels] / counts)
    stretched = shared + own * np.maximum(1 - spans / fold_count, 0)
    # Each small class starts at a fold of its own, or every class of one row would be in the first.
    apart = own + _FOLDS_PER_SCORE * np.sort(class_scores)[labels]
    stripes = np.where(counts < fold_count**2, apart, stretched)
    return (stripes + _OFF_THE_EDGE)[units], class_places


def _places(rows: Rows, order: Ordering, units: Ints, labels: Ints) -> tuple[Ints, Ints]:
    """How many units have a lower score than each, in its class and in the table. `labels` are those of the units.

    Units that the table cannot tell apart share a place.
    """
    scores = (np.bincount(units, order.scores) / np.bincount(units)).round(9)
    hashes = np.zeros(len(scores), np.uint64)
    np.add.at(hashes, units, order.row_hashes)
    lined_up = np.lexsort((hashes, labels, scores))
    places = np.array([places_among_equals(labels[lined_up]), np.arange(len(labels))])

    if rows.groups is None:
        is_first = np.append(True, hashes[lined_up][1:] != hashes[lined_up][:-1])
        # If few units are distinct, holding out all that are alike would leave too little to learn from.
        if is_first.sum() * (order.repeats.max() + 1) >= _FEWEST_DISTINCT_UNITS:
            places = places[:, is_first][:, np.cumsum(is_first) - 1]
        else:
            places = places - order.repeats[lined_up]
    in_class, in_table = places[:, np.argsort(lined_up)]
    return in_class, in_table
