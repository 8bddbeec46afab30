"""One answer for a group from all its rows.

If a group has one class, each of its m rows is evidence for it, but they share much of their error:

    log odds  =  prior log odds  +  m / (1 + (m - 1) r)  *  the rows' mean log likelihood ratio.

At a correlation r of 1 they count as one row, and at 0 as m. If a group's rows can differ in class, the answer is for
one of them taken at random: their mean probability.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from knnbayes.support.arrays import Floats, Ints
from knnbayes.uncertainty.conformal import HeldOut

_CORRELATIONS = np.linspace(1, 0, 21)
_CLEAR_GAIN = 2.0
"""The rows are taken to be as alike as the held-out groups allow: within this of the best log likelihood."""
_MOST_MIXED_SHARE = 0.1
"""A few groups of several classes are likelier to be slips than the design."""
_LEAST_PROBABILITY = 1e-6
"""Without a floor, one row's vote of 0 would overrule all the others."""


@dataclass(frozen=True)
class Pool:
    """Probabilities have classes on their second axis, and may have draws on a third."""

    shares: Floats
    correlation: float | None
    """None for groups that can have several classes."""

    def note(self) -> str:
        if self.correlation is None:
            return "Training groups can hold several classes, so a group gets the mean of its rows' probabilities."
        if self.correlation == 1:
            return "A group's rows count as one observation, since no held-out groups show that they tell more."
        return f"A group's rows are pooled with a correlation of {self.correlation:.2f}, as held-out groups show."

    def evidence(self, probabilities: Floats) -> Floats:
        """What is averaged over a group's rows."""
        return probabilities if self.correlation is None else np.log(np.maximum(probabilities, _LEAST_PROBABILITY))

    def probabilities(self, mean_evidence: Floats, sizes: Ints) -> Floats:
        if self.correlation is None:
            return mean_evidence
        trailing = (1,) * (mean_evidence.ndim - 2)
        prior = np.log(np.maximum(self.shares, _LEAST_PROBABILITY)).reshape(-1, *trailing)
        effective_sizes = (sizes / (1 + (sizes - 1) * self.correlation)).reshape(-1, 1, *trailing)
        return softmax(prior + effective_sizes * (mean_evidence - prior), axis=1)

    def held_out(self, rows: HeldOut, size: int | None = None) -> HeldOut:
        """A case for each class of each group, or of each part of `size` rows. Every group has the weight 1."""
        members, parts, owners = cut_groups(rows.units, size or len(rows.units))
        sizes = np.bincount(parts)
        pooled = self.probabilities(mean_by_unit(self.evidence(rows.probabilities[members]), parts), sizes)
        (part, label), counts = np.unique([parts, rows.labels[members]], axis=1, return_counts=True)
        return HeldOut(pooled[part], label, owners[part], counts / (sizes * np.bincount(owners)[owners])[part])


def fit_pool(rows: HeldOut, shares: Floats) -> Pool:
    """Without groups in training nothing shows that a second row adds anything, and the correlation comes out as 1."""
    cases = Pool(shares, None).held_out(rows)
    if np.mean(np.bincount(cases.units) > 1) > _MOST_MIXED_SHARE:
        return Pool(shares, None)
    pools = [Pool(shares, float(correlation)) for correlation in _CORRELATIONS]
    fits = np.array([cases.weights @ np.log(pool.held_out(rows).own() + 1e-300) for pool in pools])
    return pools[np.argmax(fits >= fits.max() - _CLEAR_GAIN)]


def cut_groups(units: Ints, size: int) -> tuple[Ints, Ints, Ints]:
    """Cut each unit at random into parts of `size` rows, to stand for smaller groups. A smaller unit stays whole.

    Gives the rows that are used, the part of each, and the unit of each part. Parts and units count from 0.
    """
    units, sizes = np.unique(units, return_inverse=True, return_counts=True)[1:]
    # Rows are sorted by their values, so neighbours would be too alike.
    rows = np.lexsort((np.random.default_rng(0).random(len(units)), units))
    owners = units[rows]
    part_in_unit = (np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[owners]) // size
    part_counts = np.maximum(sizes // size, 1)
    parts = (np.cumsum(part_counts) - part_counts)[owners] + part_in_unit
    is_used = part_in_unit < part_counts[owners]
    return rows[is_used], parts[is_used], np.repeat(np.arange(len(sizes)), part_counts)


def mean_by_unit(values: Floats, units: Ints) -> Floats:
    """`units` count from 0 with none left out."""
    order = np.argsort(units, kind="stable")
    sizes = np.bincount(units)
    return (np.add.reduceat(values[order], np.cumsum(sizes) - sizes).T / sizes).T
