"""Every split, sample and resample of the training rows. Where there are groups, each is taken whole."""

import math
from dataclasses import dataclass, replace

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.options import check_number
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.support.seeds import stream

_FOLDS = 10
_FIRST_BLOCKS = 3
"""So many blocks of time are never tested, since too little comes before them."""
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
    is_forward: bool = False
    """Whether the earliest `train_size` rows only train, and each fold of the later ones is tested on all before it."""

    def __len__(self) -> int:
        return self.folds * self.repeats

    def rows(self, training: Training, seed: int, number: int) -> tuple[Flags, Flags]:
        """Those that are tested, and those that train."""
        if self.is_forward:
            folds = self.folds_in_time(training)
            return folds == number, folds < number
        tested = self.tested(training, seed, number)
        if training.groups is None or self.folds == 1:
            return tested, ~tested
        return tested, _balanced(training, ~tested, self.folds, stream(seed, 3, number))

    def folds_in_time(self, training: Training) -> Ints:
        """Each row's, or -1 for a row that only trains."""
        assert training.times is not None and self.train_size is not None
        is_later = training.times > np.sort(training.times)[self.train_size - 1]
        folds = np.full(len(is_later), -1)
        folds[is_later] = cut_in_time(training.times[is_later], self.folds)
        return folds

    def tested(self, training: Training, seed: int, number: int) -> Flags:
        repeat, fold = divmod(number, self.folds)
        rng = stream(seed, 0, repeat)
        places = deal(training.strata, training.groups, rng)
        if self.train_size is None:
            return places % self.folds == fold
        units = int(places.max()) + 1
        kept = min(max(round(self.train_size * units / len(places)), 2), units - 1)
        return ~np.isin(places, ((np.arange(kept) + rng.random()) * units / kept).astype(int))


def _balanced(training: Training, trained: Flags, folds: int, rng: np.random.Generator) -> Flags:
    """Without a group of each class that lost fewer to this fold than it loses to others.

    Otherwise the class that is tested is always the one that training lacks. With few groups, a model that has learned
    nothing is then wrong every time. That needs groups that go with a class, and so do the ones that are left out here.
    """
    units, strata = training.units, training.strata
    classes = commonest_labels(strata, units)
    chance = np.square(np.bincount(strata) / len(strata)).sum()
    if np.mean(classes[units] == strata) < (1 + chance) / 2:
        return trained
    for label, count in enumerate(np.bincount(classes)):
        own = np.unique(units[trained & (classes[units] == label)])
        if 0 < count - math.ceil(count / folds) < len(own):
            trained = trained & (units != rng.choice(own))
    return trained


def cut_in_time(times: Floats, count: int) -> Ints:
    """Each row's block, from 0, of at most so many of like size. Rows of one time are never parted."""
    _, places, sizes = np.unique(times, return_inverse=True, return_counts=True)
    blocks = (np.cumsum(sizes) - sizes / 2) * count // len(times)
    return np.unique(blocks, return_inverse=True)[1][places]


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
    if training.times is not None:
        return _forward_splits(training, folds, repeats, train_size)
    if train_size is not None:
        return Splits(1, repeats or _REPEATS_OF_A_SPLIT, check_number("train_size", train_size, int, 2, rows - 1))
    if folds is None or folds == "loo":
        return Splits(units if folds else min(_FOLDS, units), repeats or 1)
    if not (str(folds).isdecimal() and 2 <= int(folds) <= units):
        raise InputError(f"`folds` must be loo, or a whole number from 2 to the {units} {noun}, not {folds!r}")
    return Splits(int(folds), repeats or 1)


def _forward_splits(training: Training, folds: int | str | None, repeats: int | None, train_size: int | None) -> Splits:
    if (repeats or 1) > 1 or not str(folds or 1).isdecimal() or folds in (0, "0"):
        raise InputError(
            f"the rows are in order of {quoted(training.schema.time or '')}, so each block is predicted once, from the "
            "earlier ones: `folds` must be a number, and there are no `repeats`. To ignore time, give `independent`"
        )
    first_blocks = min(_FIRST_BLOCKS, training.unit_count - 2)
    least = int(np.sum(training.units < 2))
    most = int(np.sum(training.units < training.unit_count - 1))
    size = check_number("train_size", train_size or int(np.sum(training.units < first_blocks)), int, least, most)
    splits = Splits(1 if train_size else int(folds or training.unit_count - first_blocks), 1, size, is_forward=True)
    return replace(splits, folds=int(splits.folds_in_time(training).max()) + 1)
