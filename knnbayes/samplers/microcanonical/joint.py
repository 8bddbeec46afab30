"""`predict --joint`: the posterior when some of the graph's labels are missing, and the probabilities of those labels.

    p(known labels | beta, reach) = Z_clamped / Z

Z_clamped sums exp(beta S) over the missing labels alone. It is a power series in beta like Z, and the same rounds of
ramps measure it. They do so at the same reaches, so that most of the error from the spacing of those cancels.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from knnbayes.samplers.grid import DROP, GridDensity, ReachAxis
from knnbayes.samplers.labels.clamped import clamp_at, clamped_sweeps
from knnbayes.samplers.lattice import OWN, TO_NEXT, TO_PREVIOUS
from knnbayes.samplers.microcanonical.errors import Goal, total_errors
from knnbayes.samplers.microcanonical.parts import FreePart, Part
from knnbayes.samplers.microcanonical.ramps import Effort, Measurements, Ramps, Schedule
from knnbayes.samplers.microcanonical.rounds import Microcanonical, RoundPlan
from knnbayes.samplers.microcanonical.series import Series
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import Box, Target, reaches_at
from knnbayes.support.arrays import Floats, Ints

_FEWEST_BETWEEN = 8
"""Twice a fit's, since two series each bring their noise."""
_BUDGET = 4e9
"""No round starts after this many attempts to make a bond, which take about a minute."""
_UNRESOLVED = 0.5
"""With this error from the spacing of the reaches, in standard deviations, a peak may be the spline's overshoot."""
_FLAT_NODES, _FLAT_MEASUREMENTS = 21, 3
"""With few labels the reaches span the whole prior, and the likelihood falls off a cliff where two classes merge."""
_STRATA = 32
"""Of the reach's posterior."""
_RUNS = 4
"""Independent runs in each stratum."""
_QUARTILES = 4
_FIRST_ROW_SWEEPS = 15_000
"""In each direction, a quartile of K first gets this many sweeps times rows."""
_SWEEPS = (16, 100)
"""The fewest and the most sweeps that this may come to."""
_ERROR_SOUGHT = 0.015
"""While a probability's error is larger, the runs are made again, `_GROWTH` times as long."""
_GROWTH = 3
_MOST_ROUNDS = 3


class ClampedRamps(Ramps):
    """Ramps that change only the missing labels."""

    def __init__(self, target: Target, reaches: Floats, seed: Seed) -> None:
        super().__init__(target, reaches, seed)
        state = self._state
        self._clamp = clamp_at(target.graph, self._links.weights, target.class_count)
        self._totals = np.zeros((len(state.labels), target.class_count))
        """To which every sweep adds its probabilities."""
        # Each missing label follows the known ones near it, so that some pair agrees and a first bond can be made.
        favourites = self._clamp.votes.argmax(axis=1)[state.site_of]
        state.labels[:] = np.where(state.observed < target.class_count, state.observed, favourites)

    def run(self, schedule: Schedule, effort: Effort, repeats: int) -> Measurements:
        return super().run(schedule._replace(field_edge=0), effort, repeats)

    def probabilities(self, stretches: Ints) -> Floats:
        """(stretches, sites, classes): the means over sweeps up through each stretch of counts of bonds, and back.

        The labels are first cooled afresh from disorder.
        """
        self._sweep_through(np.linspace(1, stretches[0, 0], stretches.size).astype(np.int64))
        sums = np.zeros((len(stretches), *self._totals.shape))
        for direction in (1, -1):
            for total, counts in zip(sums[::direction], stretches[::direction, ::direction], strict=True):
                self._totals = total
                self._sweep_through(counts.copy())
        self._totals = np.zeros_like(self._totals)
        sweeps = 2 * stretches.shape[1]
        return np.add.reduceat(sums, self._state.first_rows, axis=1) / (sweeps * self._graph.sizes[:, None])

    def start_ordered(self, counts: Ints) -> None:
        """No one labelling suits all the known labels, so an ordered one is found by cooling."""
        self._sweep_through(counts.ravel()[::2].copy())

    def _sweep_through(self, counts: Ints) -> None:
        self._run_kernel(counts, len(counts), np.empty_like(counts), np.empty((1, len(self._totals)), np.uint32))

    def _run_kernel(self, counts: Ints, between: int, attempts: Ints, labellings: Ints) -> None:
        model = self._graph, self._links, self._state
        clamped_sweeps(*model, counts, between, self._seed(), attempts, labellings, self._clamp, self._totals)


class ClampedPart(NamedTuple):
    """Z_clamped, up to a constant. In the target's graph, a missing label is one more class after the last."""

    target: Target

    def ramps(self, reaches: Floats, seed: Seed) -> ClampedRamps:
        return ClampedRamps(self.target, reaches, seed)

    def series(self, axis: ReachAxis, schedule: Schedule, measured: Measurements, rng: np.random.Generator) -> Series:
        """A free part's series starts from a mean agreement of rows / classes.

        The known labels multiply that by a factor c, which can be worked out at every reach. So the series of S / c is
        fitted, and its Z_K are multiplied by c^K.
        """
        target = self.target

        @cache
        def log_factor(reach: float) -> float:
            clamp = clamp_at(target.graph, target.weights_at(reach), target.class_count)
            return np.log(clamp.mean_agreement * target.class_count / target.rows)

        slopes = measured.slopes.copy()
        log_factors = np.reshape([log_factor(reach) for reach in axis.nodes], (-1, 1, 1, 1, 1))
        # K at the middle of each measurement of each bin.
        bonds = np.linspace(schedule.edges[:-1], schedule.edges[1:], 2 * slopes.shape[4] + 1, axis=1)[:, 1::2]
        slopes[..., OWN] -= log_factors
        slopes[1:, ..., TO_PREVIOUS] += bonds * np.diff(log_factors, axis=0)
        slopes[:-1, ..., TO_NEXT] -= bonds * np.diff(log_factors, axis=0)
        scaled = FreePart(target).series(axis, schedule._replace(field_edge=0), measured._replace(slopes=slopes), rng)
        log_coefficients = scaled.log_coefficients + np.outer(axis.in_cells(log_factor), scaled.counts)
        return scaled._replace(log_coefficients=log_coefficients, power=1)


class MissingLabels:
    """The `Labels` of `predict --joint`, whose numerator is Z_clamped alone."""

    goal = Goal(0.035, 0.15)
    """A fit's goal would cost far more, as the missing labels add noise and no information. An error of 0.15 standard
    deviations moves a probability by about that share of its own spread over the posterior."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.budget = _BUDGET
        self.sums: list[Part] = [ClampedPart(target)]
        self.agreement_at: Callable[[float], float] = lambda reach: 0.0

    def full_plan(self, usual: RoundPlan, posterior: GridDensity) -> RoundPlan:
        plan = usual._replace(sweeps_between=max(usual.sweeps_between, _FEWEST_BETWEEN))
        if self._is_flat(posterior):
            return plan._replace(reach_nodes=_FLAT_NODES, measurements=_FLAT_MEASUREMENTS)
        return plan

    def held_box(self, rounds: Microcanonical, piloting: bool) -> Box | None:
        if self._is_flat(rounds.grid):
            return self._target.prior
        if not piloting and not rounds.cut_off(DROP / 2).any() and rounds.errors().interpolation > _UNRESOLVED:
            return rounds.box
        return None

    def _is_flat(self, posterior: GridDensity) -> bool:
        """Whether the known labels are too few to rule out beta = 0, where the log density is 0 at every reach."""
        graph, _, class_count, _ = self._target
        highest = graph.sizes[graph.labels < class_count].sum() * np.log(class_count)
        return min(posterior.log_density.max(), highest) < DROP


class Imputation(NamedTuple):
    """Each is (sites, classes). They mean nothing where the label is known."""

    probabilities: Floats
    sweep_errors: Floats
    """Standard errors from the sweeps that drew the labels. They are large where labels stick."""
    errors: Floats
    """With the errors of log Z and log Z_clamped."""


class _Stratum(NamedTuple):
    """One cell of the reach. Its posterior is divided by the number of bonds: K = 0, and quartiles of the rest."""

    count_shares: Floats
    """The posterior of K, on the terms of the clamped series."""
    masses: Floats
    """Of the divisions."""
    perturbations: Floats
    """(perturbations, divisions): of their log masses."""


def impute(target: Target, series: list[Series], posterior: GridDensity, seeded: SeededWorkers) -> Imputation:
    """The probabilities of the missing labels, averaged over the posterior. The last `series` is Z_clamped.

    The posterior is divided into strata of equal mass by the reach. In each, several runs are cooled from disorder,
    and then follow K through its posterior. Their differences give the error of the sweeps. A perturbation d of the
    log masses shifts a probability p by Cov(d, p), which gives the error of log Z.
    """
    positions = posterior.axes()[1]
    cells, weights = _strata(posterior.masses().sum(axis=0))
    strata = {cell: _stratum(series, posterior, cell) for cell in np.unique(cells)}
    counts = series[-1].counts
    sweeps = int(np.clip(_FIRST_ROW_SWEEPS // target.rows, *_SWEEPS))

    def run(cell: int, seed: Seed) -> Floats:
        """(runs, divisions, sites, classes)"""
        rng = np.random.default_rng(seed)
        ramps = ClampedRamps(target, reaches_at(target.rule, positions[[cell]]), seed.spawn(1)[0])
        schedules = [
            _quantiles(counts[1:], strata[cell].count_shares[1:], _QUARTILES * sweeps, rng) for _ in range(_RUNS)
        ]
        runs = np.array([ramps.probabilities(schedule.reshape(_QUARTILES, -1)) for schedule in schedules])
        # With no bonds at all, every class is as likely.
        return np.insert(runs, 0, 1 / target.class_count, axis=1)

    for number in range(1, _MOST_ROUNDS + 1):
        results = seeded.map(run, cells.tolist(), f"Sampling the labels, round {number}")
        mean = variance = mean_change = mean_product = np.zeros(1)
        for cell, weight, runs in zip(cells, weights, results, strict=True):
            masses = weight * strata[cell].masses
            by_run = np.tensordot(masses, runs, (0, 1))
            mean = mean + by_run.mean(axis=0)
            variance = variance + by_run.var(axis=0, ddof=1) / _RUNS
            mean_change = mean_change + strata[cell].perturbations @ masses
            mean_product = mean_product + np.tensordot(strata[cell].perturbations * masses, runs.mean(axis=0), 1)
        if variance.max() <= _ERROR_SOUGHT**2:
            break
        sweeps *= _GROWTH
    log_z_errors = total_errors(mean_product - np.multiply.outer(mean_change, mean))
    return Imputation(mean, np.sqrt(variance), np.sqrt(variance + log_z_errors**2))


def _strata(masses: Floats) -> tuple[Ints, Floats]:
    """The cells at evenly spaced quantiles, and the mass that is nearest to each."""
    cells = np.searchsorted(np.cumsum(masses), (np.arange(_STRATA) + 0.5) / _STRATA)
    distinct, places, repeats = np.unique(cells, return_inverse=True, return_counts=True)
    nearest = np.abs(np.arange(len(masses))[:, None] - distinct).argmin(axis=1)
    return cells, (np.bincount(nearest, masses) / repeats)[places]


def _stratum(series: list[Series], posterior: GridDensity, cell: int) -> _Stratum:
    """The posterior of K in one cell of the reach, p(K) = sum over beta of p(beta) p(K | beta), and its divisions."""
    *free_parts, clamped = series
    betas = posterior.axes()[0]
    cells = np.full(len(betas), cell)
    beta_and_count = posterior.masses()[:, [cell]] * clamped.count_shares(betas, cells)
    beta_and_count /= beta_and_count.sum()
    count_shares = beta_and_count.sum(axis=0)

    # (divisions, counts): the mass that each K has in each division.
    cumulative = np.cumsum(count_shares)
    bounds = np.append(0, np.linspace(count_shares[0], 1, _QUARTILES + 1))[:, None]
    overlaps = np.maximum(np.minimum(cumulative, bounds[1:]) - np.maximum(cumulative - count_shares, bounds[:-1]), 0)
    masses = overlaps.sum(axis=1)
    count_given_division = overlaps / np.maximum(masses, 1e-300)[:, None]
    beta_given_division = count_given_division @ (beta_and_count / count_shares).T

    division_cells = np.full(len(masses), cell)
    changes = clamped.perturbations(count_given_division, division_cells)
    for part in free_parts:
        changes += part.perturbations(beta_given_division @ part.count_shares(betas, cells), division_cells)
    return _Stratum(count_shares, masses, changes)


def _quantiles(counts: Floats, shares: Floats, size: int, rng: np.random.Generator) -> Ints:
    """`size` evenly spaced quantiles of the counts, from a random start."""
    cumulative = np.cumsum(shares)
    places = np.searchsorted(cumulative, (np.arange(size) + rng.random()) / size * cumulative[-1])
    return np.round(counts[places]).astype(np.int64)
