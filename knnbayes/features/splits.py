"""Every split, sample and resample of the training rows. Where there are groups, each is taken whole."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.settings import check_number, check_share
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.seeds import stream

_FOLDS, _REPEATS_OF_A_SPLIT = 10, 20
_MOST_UNITS_FOR_TEN_FOLDS = 200
"""Beyond this, the fifth of the rows that five folds hold out hardly weakens a fit."""


def unit_count(labels: Ints, groups: Ints | None) -> int:
    """How many independent units there are: groups, or else rows."""
    return len(labels if groups is None else np.unique(groups))


def deal(labels: Ints, groups: Ints | None, rng: np.random.Generator) -> Ints:
    """The place of each row's unit, when the units are lined up class by class, each class in random order.

    Places that are evenly spaced are then a stratified sample. A group stands with its commonest class.
    """
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        pairs, counts = np.unique(np.column_stack([units, labels]), axis=0, return_counts=True)
        commonest = pairs[np.lexsort((-counts, pairs[:, 0]))]
        return deal(commonest[np.diff(commonest[:, 0], prepend=-1) > 0, 1], None, rng)[units]
    shuffled = rng.permutation(len(labels))
    return np.argsort(shuffled[np.argsort(labels[shuffled], kind="stable")])


def resample(labels: Ints, groups: Ints | None, rng: np.random.Generator) -> Ints:
    """The copies of each row in a bootstrap resample that holds at least two different units."""
    units = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = int(units.max()) + 1
    while np.count_nonzero(copies := np.bincount(rng.integers(count, size=count), minlength=count)) < 2:
        pass
    return copies[units]


def evenly_spaced(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


class InnerFolds(NamedTuple):
    """The cross-validation inside a fit. Samples take each class in proportion to the root of its size."""

    folds: Ints
    """The fold of every row. A row's copies are one entry, so they share a fold."""
    sample: Ints
    """The rows that metrics are learned from, and that n-by-n systems are solved on, in rising order."""
    validated: Ints
    """The rows whose out-of-fold predictions are scored, in rising order. They include the sample."""
    weights: Floats
    """What each of those stands for, scaled so that the sum is their effective number."""


def inner_folds(rows: Rows, seed: int, most_sampled: int, most_validated: int) -> InnerFolds:
    places = deal(rows.labels, rows.groups, np.random.default_rng(seed))
    order = np.lexsort((places, rows.labels))
    labels = rows.labels[order]
    ranks_in_class = np.arange(len(order)) - np.searchsorted(labels, labels)
    by_priority = order[np.argsort(ranks_in_class / np.sqrt(np.bincount(labels)[labels]), kind="stable")]
    validated = np.sort(by_priority[:most_validated])
    scored = rows.subset(validated)
    weights = scored.copies * rows.class_sizes()[scored.labels] / scored.class_sizes()[scored.labels]
    folds = places % (10 if places.max() < _MOST_UNITS_FOR_TEN_FOLDS else 5)
    sample = np.sort(by_priority[:most_sampled])
    return InnerFolds(folds, sample, validated, weights * weights.sum() / (weights @ weights))


@dataclass(frozen=True)
class Splits:
    """Either `folds` folds or, with one fold, a split that has `train_size` rows to train on."""

    folds: int
    repeats: int
    train_size: int | None = None

    def __len__(self) -> int:
        return self.folds * self.repeats

    def tested(self, labels: Ints, seed: int, number: int, groups: Ints | None = None) -> Flags:
        repeat, fold = divmod(number, self.folds)
        rng = stream(seed, 0, repeat)
        places = deal(labels, groups, rng)
        if self.train_size is None:
            return places % self.folds == fold
        units = int(places.max()) + 1
        kept = min(max(round(self.train_size * units / len(labels)), 2), units - 1)
        return ~np.isin(places, ((np.arange(kept) + rng.random()) * units / kept).astype(int))


def plan_splits(
    labels: Ints,
    groups: Ints | None,
    folds: int | str | None,
    repeats: int | None,
    train_fraction: float | None,
    train_size: int | None,
) -> Splits:
    rows, units, noun = len(labels), unit_count(labels, groups), "rows" if groups is None else "groups"
    if sum(choice is not None for choice in (folds, train_fraction, train_size)) > 1:
        raise InputError("give only one of --folds, --train-fraction and --train-size")
    if units < 3:
        raise InputError(f"cross-validation needs at least 3 {noun}, and there are {units}")
    if repeats is not None:
        check_number("--repeats", repeats, int, 1, 10_000)
    if train_fraction is not None:
        check_share("--train-fraction", train_fraction)
        train_size = round(train_fraction * rows)
        if not 2 <= train_size < rows:
            raise InputError(f"--train-fraction {train_fraction:g} leaves {train_size} of the {rows} rows to train on")
    if train_size is not None:
        return Splits(1, repeats or _REPEATS_OF_A_SPLIT, check_number("--train-size", train_size, int, 2, rows - 1))
    if folds is None or folds == "loo":
        return Splits(units if folds else min(_FOLDS, units), repeats or 1)
    if not (str(folds).isdecimal() and 2 <= int(folds) <= units):
        raise InputError(f"--folds must be loo, or a whole number from 2 to the {units} {noun}, not {folds!r}")
    return Splits(int(folds), repeats or 1)
