"""Conformal thresholds: a new row's score is unusual if few held-out rows have one so low."""

from dataclasses import dataclass, replace

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints

_CLEAR_EXCESS = 0.15
_STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class HeldOut:
    """Cases whose probabilities were made without their labels. Those of one unit are not independent."""

    probabilities: Floats
    labels: Ints
    units: Ints
    weights: Floats

    def own(self) -> Floats:
        return self.probabilities[np.arange(len(self.labels)), self.labels]

    def reordered(self, order: Ints) -> "HeldOut":
        """With the classes numbered in this order."""
        return replace(self, probabilities=self.probabilities[:, order], labels=np.argsort(order)[self.labels])

    def subset(self, chosen: Flags) -> "HeldOut":
        return replace(self, **{name: values[chosen] for name, values in vars(self).items()})


def set_thresholds(held_out: HeldOut, level: float, by_class: bool) -> Floats:
    """The least probability at which each class enters a set. It is 0 where there are too few rows to say more."""
    classes = held_out.probabilities.shape[1]
    parts = [held_out.subset(held_out.labels == label) for label in range(classes)] if by_class else [held_out]
    least = [least_usual(part.own(), part.units, part.weights, level) for part in parts]
    return np.maximum(np.resize(least, classes) - 1e-12, 0.0)


def least_usual(scores: Floats, units: Ints, weights: Floats, level: float) -> float:
    """The score that a new case reaches with at least the chance `level`, or -inf if there are too few to say.

    Of n + 1 exchangeable scores, a given one is below the m-th smallest of the others with chance m / (n + 1). The new
    case comes with a whole unit, so it is given the weight of the unit of a typical case, as far as the scores of a
    unit go together: in full for replicates, and hardly at all for a long block of time.
    """
    if not weights.sum():
        return -np.inf
    order = np.argsort(scores)
    of_a_row = weights @ weights / weights.sum()
    of_a_unit = (np.bincount(units, weights) ** 2).sum() / weights.sum()
    new = of_a_row + (of_a_unit - of_a_row) * _correlation_within(scores, units)
    below = np.cumsum(weights[order]) - weights[order]
    rank = np.searchsorted(below + new, (1 - level + 1e-12) * (weights.sum() + new), "right")
    return float(scores[order[rank - 1]]) if rank else -np.inf


def _correlation_within(scores: Floats, units: Ints) -> float:
    """The intraclass correlation of the scores' ranks, doubled, since their lowest tail clusters more than they do."""
    sizes = np.bincount(units)
    ranks = np.searchsorted(np.sort(scores), scores) * 1.0
    ranks -= ranks.mean()
    pairs = sizes @ (sizes - 1)
    if not pairs or not ranks.any():
        return 1.0
    covariance = (np.square(np.bincount(units, ranks)).sum() - ranks @ ranks) / pairs
    return float(np.clip(2 * covariance / ranks.var(), 0, 1))


def classes_in_error(errors: Flags, labels: Ints, units: Ints, weights: Floats, rate: float) -> dict[int, float]:
    """The classes whose held-out cases are in error far more often than `rate`, each with its share of errors."""
    shares = {}
    for label in np.unique(labels).tolist():
        own = labels == label
        share = float(np.average(errors[own], weights=weights[own]))
        standard_error = np.sqrt(rate * (1 - rate) / len(np.unique(units[own])))
        if share - rate > max(min(_CLEAR_EXCESS, 2 * rate), _STANDARD_ERRORS * standard_error):
            shares[label] = share
    return shares
