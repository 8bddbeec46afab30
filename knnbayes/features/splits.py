"""Every split, sample and resample of the training rows. Where there are groups, each is taken whole."""

from dataclasses import dataclass

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.options import check_number
from knnbayes.support.arrays import Flags, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.seeds import stream

_FOLDS = 10
_REPEATS_OF_A_SPLIT = 20


def deal(labels: Ints, groups: Ints | None, rng: np.random.Generator) -> Ints:
    """The place of each row's unit, when the units are lined up class by class, each class in random order.

    Places that are evenly spaced are then a stratified sample. A group stands with its commonest class.
    """
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        return deal(commonest_labels(labels, units), None, rng)[units]
    shuffled = rng.permutation(len(labels))
    return np.argsort(shuffled[np.argsort(labels[shuffled], kind="stable")])


def resample(training: Training, rng: np.random.Generator) -> Ints:
    """The copies of each row in a bootstrap resample that holds at least two different units."""
    count = training.unit_count
    while np.count_nonzero(copies := np.bincount(rng.integers(count, size=count), minlength=count)) < 2:
        pass
    return copies[training.units]


def evenly_spaced(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def commonest_labels(labels: Ints, units: Ints) -> Ints:
    """Of each unit. Of labels that tie, the least."""
    pairs, counts = np.unique(np.column_stack([units, labels]), axis=0, return_counts=True)
    commonest = pairs[np.lexsort((-counts, pairs[:, 0]))]
    return commonest[np.diff(commonest[:, 0], prepend=-1) > 0, 1]


@dataclass(frozen=True)
class Splits:
    """Either `folds` folds or, with one fold, a split that has `train_size` rows to train on."""

    folds: int
    repeats: int
    train_size: int | None = None

    def __len__(self) -> int:
        return self.folds * self.repeats

    def tested(self, training: Training, seed: int, number: int) -> Flags:
        repeat, fold = divmod(number, self.folds)
        rng = stream(seed, 0, repeat)
        places = deal(training.strata, training.groups, rng)
        if self.train_size is None:
            return places % self.folds == fold
        units = int(places.max()) + 1
        kept = min(max(round(self.train_size * units / len(places)), 2), units - 1)
        return ~np.isin(places, ((np.arange(kept) + rng.random()) * units / kept).astype(int))


def plan_splits(
    training: Training,
    folds: int | str | None = None,
    repeats: int | None = None,
    train_fraction: float | None = None,
    train_size: int | None = None,
) -> Splits:
    rows = len(training.labels)
    units = training.unit_count
    noun = f"{training.unit}s"
    if sum(choice is not None for choice in (folds, train_fraction, train_size)) > 1:
        raise InputError("give only one of `folds`, `train_fraction` and `train_size`")
    if units < 3:
        raise InputError(f"cross-validation needs at least 3 {noun}, and there are {units}")
    if train_fraction is not None:
        train_size = round(train_fraction * rows)
        if not 2 <= train_size < rows:
            raise InputError(f"`train_fraction={train_fraction:g}` leaves {train_size} of the {rows} rows to train on")
    if train_size is not None:
        return Splits(1, repeats or _REPEATS_OF_A_SPLIT, check_number("train_size", train_size, int, 2, rows - 1))
    if folds is None or folds == "loo":
        return Splits(units if folds else min(_FOLDS, units), repeats or 1)
    if not (str(folds).isdecimal() and 2 <= int(folds) <= units):
        raise InputError(f"`folds` must be loo, or a whole number from 2 to the {units} {noun}, not {folds!r}")
    return Splits(int(folds), repeats or 1)
