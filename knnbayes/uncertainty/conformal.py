"""Conformal thresholds: a new row's score is unusual if few held-out rows have one so low."""

from dataclasses import dataclass, replace

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints

_CLEAR_EXCESS = 0.15
_STANDARD_ERRORS = 3.0
_FEWEST_UNITS = 4, 15
"""For a threshold of its own, in a rare class and in any other."""
_SLIGHT = 0.04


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


def with_likeliest(members: Flags, probabilities: Floats) -> Flags:
    """No set is empty, although a model that is right more often than the level asks could afford some to be."""
    return members | (probabilities >= probabilities.max(axis=-1, keepdims=True) - 1e-12)


def set_thresholds(held_out: HeldOut, level: float, by_class: bool | None = None) -> Floats:
    """The least probability at which each class enters a set. It is 0 where there are too few rows to say more.

    By default a class has a threshold of its own only if one for all would clearly miss it too often.
    """
    classes = np.arange(held_out.probabilities.shape[1])

    def least(labels: Ints | int, is_bounded: bool = False) -> float:
        part = held_out.subset(np.isin(held_out.labels, labels))
        threshold = least_usual(part.own(), part.units, part.weights, level)
        return max((max(threshold, part.own().min()) if is_bounded else threshold) - 1e-12, 0.0)

    if by_class:
        return np.array([least(label) for label in classes.tolist()])
    thresholds = np.full(len(classes), least(classes))
    if by_class is None and (suffering := _suffering(held_out, thresholds, level)):
        thresholds[:] = least(np.setdiff1d(classes, suffering)) or thresholds[0]
        thresholds[suffering] = [least(label, is_bounded=True) for label in suffering]
    return thresholds


def _suffering(held_out: HeldOut, thresholds: Floats, level: float) -> list[int]:
    """The classes whose coverage is short by over a standard error, among those that are rare or are large enough."""
    members = with_likeliest(held_out.probabilities >= thresholds, held_out.probabilities)
    found = []
    for label in np.unique(held_out.labels).tolist():
        own = held_out.labels == label
        units = len(np.unique(held_out.units[own]))
        is_rare = np.average(own, weights=held_out.weights) < 0.5 / len(thresholds)
        shortfall = level - np.average(members[own, label], weights=held_out.weights[own])
        if units >= _FEWEST_UNITS[not is_rare] and shortfall > max(np.sqrt(level * (1 - level) / units), _SLIGHT):
            found.append(label)
    return found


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
