"""Stratified ways of dividing the rows into those that teach and those that test."""

from dataclasses import dataclass

import numpy as np

from knnbayes.settings import check_number, check_share
from knnbayes.studies.replicates import stream
from knnbayes.support.arrays import Flags, Ints
from knnbayes.support.errors import InputError

_FOLDS, _REPEATS_OF_A_SPLIT = 10, 20


@dataclass(frozen=True)
class Splits:
    """Either `folds` folds or, with one fold, a split that has `train_size` rows to teach."""

    folds: int
    repeats: int
    train_size: int | None = None

    def __len__(self) -> int:
        return self.folds * self.repeats

    def tested(self, labels: Ints, seed: int, number: int) -> Flags:
        repeat, fold = divmod(number, self.folds)
        rng = stream(seed, 0, repeat)
        shuffled = rng.permutation(len(labels))
        place = np.argsort(shuffled[np.argsort(labels[shuffled], kind="stable")])
        if self.train_size is None:
            return place % self.folds == fold
        # An evenly spaced comb over the rows, sorted by class, gives each class its share to within one row.
        teeth = ((np.arange(self.train_size) + rng.random()) * len(labels) / self.train_size).astype(int)
        return ~np.isin(place, teeth)


def plan_splits(
    rows: int, folds: int | str | None, repeats: int | None, train_fraction: float | None, train_size: int | None
) -> Splits:
    if sum(choice is not None for choice in (folds, train_fraction, train_size)) > 1:
        raise InputError("give only one of --folds, --train-fraction and --train-size")
    if rows < 3:
        raise InputError(f"cross-validation needs at least 3 rows, and there are {rows}")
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
        return Splits(rows if folds else min(_FOLDS, rows), repeats or 1)
    if not (str(folds).isdecimal() and 2 <= int(folds) <= rows):
        raise InputError(f"--folds must be loo, or a whole number from 2 to the {rows} rows, not {folds!r}")
    return Splits(int(folds), repeats or 1)
