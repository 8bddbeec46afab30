"""The one test behind every grouping: do rows that share a level agree in their class more often than others do?"""

from typing import NamedTuple

import numpy as np

from knnbayes.support.arrays import Floats, Ints

BEYOND_CHANCE = 4.0
"""In standard errors. A table may have hundreds of columns to try."""


class Agreement(NamedTuple):
    kappa: float
    """Cohen's: 0 if two rows of a level agree as often as any two do, and 1 if they always agree."""
    z: float
    """How many standard errors that is above chance."""

    def reaches(self, least_kappa: float) -> bool:
        return self.kappa >= least_kappa and self.z >= BEYOND_CHANCE


def agreement(levels: Ints, labels: Ints) -> Agreement:
    """Each row that shares its level counts alike, by the share of the level's other rows that have its class.

    With class shares p, two labels agree with chance e = sum of p^2. Under shuffling, a level of m rows adds
    2 m / (m - 1) (e - 2 sum of p^3 + e^2) to the variance of the sum of those shares.
    """
    sizes = np.bincount(levels)
    is_shared = sizes[levels] > 1
    levels, labels = levels[is_shared], labels[is_shared]
    shares = np.bincount(labels) / max(len(labels), 1)
    chance = shares @ shares
    if not 0 < chance < 1:
        return Agreement(0.0, 0.0)
    cells, counts = np.unique(levels * len(shares) + labels, return_counts=True)
    excess = (counts * (counts - 1) / (sizes[cells // len(shares)] - 1)).sum() - chance * len(labels)
    sizes = sizes[sizes > 1]
    variance = 2 * (sizes / (sizes - 1)).sum() * (chance - 2 * (shares**3).sum() + chance**2)
    return Agreement(excess / len(labels) / (1 - chance), excess / np.sqrt(variance))


def likeness(levels: Ints, values: Floats) -> float:
    """The greatest share of a column's variance that the levels explain beyond chance: an intraclass correlation."""
    known = np.ma.masked_invalid(values)
    scaled = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)
    sizes = np.bincount(levels)
    explained = np.array([(np.bincount(levels, column) ** 2 / sizes).sum() for column in scaled.T])
    return float((explained.max(initial=0) - len(sizes)) / (len(levels) - len(sizes)))
