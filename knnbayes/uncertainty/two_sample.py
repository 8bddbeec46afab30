"""Two-sample tests of new rows against the training rows, which other class shares cannot trigger.

If only the class shares change, the share of new rows with any property is a mixture of the classes' shares, so it lies
between the least and the greatest of those. Each test asks whether the new share is clearly outside that envelope.
"""

from dataclasses import dataclass

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints

_FALSE_ALARMS = 1e-3
"""For one kind of test, over all the columns."""
_LEAST_EFFECT = 0.7
"""Cohen's h: a share of 0 has to become 0.12, 0.1 become 0.38, and 0.5 become 0.82. Many rows can prove far less."""
_FEWEST_UNITS = 5
"""A smaller class counts as this large. Otherwise one class of a single row would excuse any table."""
_SHRINKAGE = 1e-4
"""Of the correlations, towards none. It is slight, as drift shows most where the training rows hardly vary."""
_FARTHEST = 1e6


@dataclass(frozen=True)
class Shares:
    """The share of some rows that has each of several properties, and how many independent units it rests on."""

    shares: Floats
    units: Floats

    def with_at_least(self, units: Floats | float) -> "Shares":
        """Count a small class as having so many units. One with none stays unknown."""
        return Shares(self.shares, np.where(self.units > 0, np.maximum(self.units, units), 0))


def effective_units(units: Ints) -> float:
    """Kish's effective sample size, (sum of sizes)^2 / sum of sizes^2, when the rows of a unit are all alike."""
    sizes = np.unique(units, return_counts=True)[1]
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1))


def shares_of(hits: Flags, units: float, unknown: Flags | None = None) -> Shares:
    """Among each column's cells but the `unknown`. Rows are on the last axis but one, and make up so many `units`."""
    counted = np.ones_like(hits) if unknown is None else ~unknown
    counts = counted.sum(axis=-2)
    shares = (hits & counted).sum(axis=-2) / np.maximum(counts, 1)
    return Shares(shares, np.minimum(counts, units) * np.ones_like(shares))


def shares_by_class(hits: Flags, labels: Ints, units: Ints, unknown: Flags | None = None) -> Shares:
    """As `shares_of`, with a first axis for the classes."""
    each = []
    for label in np.unique(labels):
        own = labels == label
        each.append(
            shares_of(hits[..., own, :], effective_units(units[own]), None if unknown is None else unknown[own])
        )
    stacked = Shares(np.array([part.shares for part in each]), np.array([part.units for part in each]))
    return stacked.with_at_least(_FEWEST_UNITS)


def divergence(share: Floats, expected: Floats) -> Floats:
    """Kullback and Leibler's, between two coins. n tosses reach `share` with a chance below exp(-n * divergence)."""
    share = np.clip(share, 1e-300, 1 - 1e-15)
    expected = np.clip(expected, 1e-300, 1 - 1e-15)
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))


def excess(new: Shares, classes: Shares, tests: int = 1, least_effect: float = _LEAST_EFFECT) -> Floats:
    """The new share less the nearest class's, where it is clearly above or below those of all the classes, or else 0.

    A share p of m units differs clearly from a share q of n units if the effect is large and the G-test significant:

        2 |arcsin sqrt(p) - arcsin sqrt(q)| > least_effect
        m KL(p, r) + n KL(q, r) > log(tests / false alarms),   where r = (m p + n q) / (m + n).
    """
    pooled = (new.units * new.shares + classes.units * classes.shares) / np.maximum(new.units + classes.units, 1)
    statistic = new.units * divergence(new.shares, pooled) + classes.units * divergence(classes.shares, pooled)
    effect = 2 * np.abs(np.arcsin(np.sqrt(new.shares)) - np.arcsin(np.sqrt(classes.shares)))
    is_clear = (effect > least_effect) & (statistic > np.log(max(tests, 1) / _FALSE_ALARMS))
    differences = np.where(is_clear, new.shares - classes.shares, 0)
    # A class with no values in a column says nothing of it.
    differences = np.ma.masked_where(classes.units == 0, differences)
    return np.maximum(differences.min(axis=0).filled(0), 0) + np.minimum(differences.max(axis=0).filled(0), 0)


def mahalanobis_terms(trained: Floats, folds: Ints, new: Floats) -> tuple[Floats, Floats]:
    """Each cell's term z_j (R^-1 z)_j of its row's squared Mahalanobis distance, for training rows and new ones.

    z is the standardised row, and R the shrunk correlations. Both come from the training rows of the other folds, and
    the new rows take the folds in turn, so the two kinds of row are exchangeable. A gap stands at the mean, which
    adds to the distance, so each training row is also given the gaps of a new one.
    """
    masked = np.where(np.isnan(new)[np.arange(len(trained)) % len(new)], np.nan, trained)
    held_out_terms = np.zeros(trained.shape)
    new_terms = np.zeros(new.shape)
    names = np.unique(folds)
    for turn, fold in enumerate(names):
        own = folds == fold
        terms = _terms(trained[~own], np.concatenate([masked[own], new[turn :: len(names)]]))
        held_out_terms[own], new_terms[turn :: len(names)] = np.split(terms, [own.sum()])
    return held_out_terms, new_terms


def _terms(trained: Floats, queries: Floats) -> Floats:
    counts = np.maximum((~np.isnan(trained)).sum(axis=0), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        centres = np.nansum(trained, axis=0) / counts
        spreads = np.sqrt(np.nansum((trained - centres) ** 2, axis=0) / counts)
        # A column that is constant but for rounding is left out.
        spreads[~(spreads > 1e-12 * np.abs(centres))] = np.inf
        rows = np.nan_to_num((trained - centres) / spreads) / np.sqrt(len(trained))
        scores = np.clip(np.nan_to_num((queries - centres) / spreads), -_FARTHEST, _FARTHEST)
    correlations = rows.T @ rows + _SHRINKAGE * np.eye(len(centres))
    return scores * np.linalg.solve(correlations, scores.T).T
