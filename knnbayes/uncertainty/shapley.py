"""Shapley values of a function of a row, against background rows.

The value of a coalition S of players is the mean, over the background rows b, of f(the row's cells for S, and b's for
the rest). Player j's Shapley value is the mean of what it adds to the coalition before it, over all orders of players.
Either way of finding it is a weighted sum of f at such hybrid rows, with weights that do not depend on the row.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Design:
    """The Shapley values are `weights.T @ f(hybrids)`. They sum to the full coalitions' mean less the empty ones'."""

    coalitions: Flags
    """(hybrids, players): whose cells come from the row."""
    backgrounds: Ints
    """(hybrids,): the background row that gives the other cells."""
    weights: Floats
    """(hybrids, players)."""


def all_coalitions(players: int, backgrounds: int) -> Design:
    """Exact. Of d players, a coalition with s besides j weighs 1 / (d C(d-1, s)) for j, negated if it lacks j."""
    coalitions = np.arange(2**players)[:, None] >> np.arange(players) & 1 == 1
    others = coalitions.sum(axis=1, keepdims=True) - coalitions
    ways = np.array([players * comb(players - 1, size) for size in range(players)])
    weights = np.where(coalitions, 1, -1) / ways[others] / backgrounds
    each = np.repeat(np.arange(backgrounds), len(coalitions))
    return Design(np.tile(coalitions, (backgrounds, 1)), each, np.tile(weights, (backgrounds, 1)))


def sampled_orders(players: int, backgrounds: int, rng: np.random.Generator) -> Design:
    """For each background row, one random order and its reverse, which is exact unless three players interact."""
    coalitions = []
    weights = []
    for _ in range(backgrounds):
        places = rng.permutation(players)
        forward = places < np.arange(players + 1)[:, None]
        # A player is credited with the coalition that it completes, less the one before.
        steps = 1.0 * (places + 1 == np.arange(players + 1)[:, None]) - (places == np.arange(players + 1)[:, None])
        # The reverse order passes through the complements, and shares the empty and the full coalition.
        both = steps.copy()
        both[[0, -1]] -= steps[[-1, 0]]
        coalitions += [forward, ~forward[1:-1]]
        weights += [both, -steps[1:-1]]
    each = np.repeat(np.arange(backgrounds), 2 * players)
    return Design(np.concatenate(coalitions), each, np.concatenate(weights) / (2 * backgrounds))


def herded(statistics: Floats, count: int) -> Ints:
    """`count` different rows whose mean statistics are near those of all the rows: greedy choice, then exchanges."""
    centred = statistics - statistics.mean(axis=0)
    if count >= len(centred):
        return np.arange(len(centred))
    lengths = (centred**2).sum(axis=1)
    chosen = np.full(count, -1)
    total = np.zeros(centred.shape[1])
    for place in list(range(count)) * 4:
        if chosen[place] >= 0:
            total -= centred[chosen[place]]
        chosen[place] = -1
        # |total + row|^2, less what is the same for every row
        costs = (2 * centred @ total + lengths).round(9)
        costs[chosen[chosen >= 0]] = np.inf
        chosen[place] = costs.argmin()
        total += centred[chosen[place]]
    return np.sort(chosen)
