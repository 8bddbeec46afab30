"""The probabilities of missing labels, averaged over the posterior of beta and the reach.

The posterior is divided into strata of equal mass by the reach. In each, several runs are cooled from disorder, each on
its own, and then follow the number of bonds through its posterior. Their differences give the Monte Carlo error, and
show labels that stick.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.samplers.missing import ClampedRamps
from knnbayes.samplers.series import Series
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.workers import Workers

_STRATA, _RUNS, _LEGS = 32, 4, 4
"""A leg covers a quarter of the posterior of the number of bonds."""
_FIRST_ROW_SWEEPS, _SWEEPS = 15_000, (16, 100)
"""In each direction a leg first takes this many sweeps times rows, within these numbers of sweeps."""
_ERROR_SOUGHT, _GROWTH, _MOST_ROUNDS = 0.015, 3, 3
"""While a probability's error is larger, the runs are made again, longer."""


class Imputation(NamedTuple):
    """Each is (sites, classes). They mean nothing where the label is known."""

    probabilities: Floats
    errors: Floats
    spreads: Floats
    """How much the probabilities vary with beta and the reach: a standard deviation over the posterior."""


def impute(
    target: Target, surface: Surface, clamped: Series, seeds: np.random.SeedSequence, workers: Workers
) -> Imputation:
    masses, (betas, positions) = surface.masses(), surface.axes()
    cells, weights = _strata(masses.sum(axis=0))
    sweeps = int(np.clip(_FIRST_ROW_SWEEPS // target.graph.sizes.sum(), *_SWEEPS))

    def task(item: tuple[int, np.random.SeedSequence]) -> Floats:
        cell, rng = item[0], np.random.default_rng(item[1])
        shares = masses[:, cell] @ clamped.count_shares(betas, np.full(len(betas), cell)) / masses[:, cell].sum()
        ramps = ClampedRamps(target, reaches_at(target.rule, positions[[cell]]), item[1].spawn(1)[0])
        schedules = (_quantiles(clamped.counts[1:], shares[1:], _LEGS * sweeps, rng) for _ in range(_RUNS))
        runs = np.array([ramps.probabilities(counts.reshape(_LEGS, -1)) for counts in schedules])
        # With no bonds at all, every class is as likely.
        return shares[0] / target.class_count + (1 - shares[0]) * runs

    for number in range(1, _MOST_ROUNDS + 1):
        items = list(zip(cells, seeds.spawn(_STRATA), strict=True))
        mean = square = variance = np.zeros((len(target.graph.sizes), target.class_count))
        for weight, runs in zip(weights, workers.map(task, items, f"Sampling the labels, round {number}"), strict=True):
            mean = mean + weight * runs.mean(axis=(0, 1))
            square = square + weight * (runs.mean(axis=0) ** 2).mean(axis=0)
            variance = variance + weight**2 * runs.mean(axis=1).var(axis=0, ddof=1) / _RUNS
        if variance.max() <= _ERROR_SOUGHT**2:
            break
        sweeps *= _GROWTH
    return Imputation(mean, np.sqrt(variance), np.sqrt(np.maximum(square - mean**2, 0)))


def _strata(masses: Floats) -> tuple[Ints, Floats]:
    """The cells at evenly spaced quantiles, and the mass that is nearest to each."""
    cells = np.searchsorted(np.cumsum(masses), (np.arange(_STRATA) + 0.5) / _STRATA)
    distinct, places, repeats = np.unique(cells, return_inverse=True, return_counts=True)
    nearest = np.abs(np.arange(len(masses))[:, None] - distinct).argmin(axis=1)
    return cells, (np.bincount(nearest, masses) / repeats)[places]


def _quantiles(counts: Floats, shares: Floats, size: int, rng: np.random.Generator) -> Ints:
    cumulative = np.cumsum(shares)
    places = np.searchsorted(cumulative, (np.arange(size) + rng.random()) / size * cumulative[-1])
    return np.round(counts[places]).astype(np.int64)
