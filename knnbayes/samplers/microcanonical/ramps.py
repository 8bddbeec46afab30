"""Ramps: runs of sweeps that lower and raise the number of bonds K, and the slopes of log Z_K that they measure."""

from typing import NamedTuple

import numpy as np

from knnbayes.samplers.labels.agreement import agreements, observed_labelling
from knnbayes.samplers.labels.bonds import links_at
from knnbayes.samplers.labels.cluster import counted_sweeps, field_sweeps
from knnbayes.samplers.lattice import OWN, TO_PREVIOUS
from knnbayes.samplers.seeded import Seed
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats, Ints

RISING, FALLING = range(2)
_LEAST_RATIO = 1e-3
"""With very few bonds S can be 0 at the next reach. The floor keeps that link finite, and its variance discounts it."""


class Schedule(NamedTuple):
    """Where the ramps of one part of the graph go."""

    edges: Ints
    """Of the bins of K, from 1. Each bin gets the same number of sweeps."""
    turn: int = 0
    """The rising ramp hurries through the bins that matter little, which leaves its labels in too many domains. So
    from this bin on, it continues from the labels that the falling ramp had there."""
    field_edge: int = 0
    """The edge at which log Z_K itself is also measured, by `Ramps.log_z_by_field`. 0 is none."""


class Effort(NamedTuple):
    """What a ramp spends in each bin."""

    measurements: int
    sweeps_between: int


class Measurements(NamedTuple):
    slopes: Floats
    """(repeats, directions, bins, measurements, 3): log S, and K log(S' / S) for the previous and the next reach."""
    levels: Floats
    """(repeats, directions): log Z_K at the schedule's `field_edge`."""


class Sweeps(NamedTuple):
    """What is kept of each stretch of a few sweeps."""

    log_agreements: Floats
    """The mean of log S."""
    bonds: Ints
    labellings: Ints
    """K and the labels of the middle sweep."""


class Ramps:
    """At the first of three `reaches`, the others being its neighbours, or at a single one."""

    def __init__(self, target: Target, reaches: Floats, seed: Seed) -> None:
        self._graph = target.graph
        self._rng = np.random.default_rng(seed)
        self._links = links_at(target.graph, target.rule, reaches[0])
        self._state = observed_labelling(target.graph, target.class_count)
        own = self._links.weights
        self._weightings = [own if reach == reaches[0] else target.weights_at(reach) for reach in reaches]
        self._has_neighbours = np.ptp(reaches) > 0

    def run(self, schedule: Schedule, effort: Effort, repeats: int) -> Measurements:
        """Make so many repeats of a falling and a rising ramp, and of the external field if the schedule has it."""
        slopes = np.array([self._fall_and_rise(schedule, effort) for _ in range(repeats)])
        levels = np.zeros((repeats, 2))
        if schedule.field_edge:
            sweeps = len(schedule.edges) * effort.measurements * effort.sweeps_between // 2
            levels[:] = [self.log_z_by_field(schedule.edges[schedule.field_edge], sweeps) for _ in range(repeats)]
        return Measurements(slopes, levels)

    def _fall_and_rise(self, schedule: Schedule, effort: Effort) -> Floats:
        """One repeat of `Measurements.slopes`."""
        edges, turn, _ = schedule
        sweeps = effort.measurements * effort.sweeps_between
        shares = (np.arange(sweeps) + self._rng.random()) / sweeps
        counts = np.round(edges[:-1, None] + np.diff(edges)[:, None] * shares).astype(np.int64)
        self.start_ordered(counts)
        to_the_turn = self.sweep(np.append(counts[::-1, ::-1], counts[:turn]), effort.sweeps_between)
        self._state.labels[:] = to_the_turn.labellings[(len(counts) - turn) * effort.measurements - 1]
        from_the_turn = self.sweep(counts[turn:].ravel(), effort.sweeps_between)
        both = Sweeps._make(np.concatenate(pair) for pair in zip(to_the_turn, from_the_turn, strict=True))

        measured = np.zeros((len(both.bonds), 3))
        measured[:, OWN] = both.log_agreements
        if self._has_neighbours:
            own, *sides = agreements(self._graph, self._weightings, self._state, both.labellings)
            measured[:, TO_PREVIOUS:] = (both.bonds * np.log(np.maximum(np.array(sides) / own, _LEAST_RATIO))).T
        falling, rising = measured.reshape(2, -1, effort.measurements, 3)
        return np.array([rising, falling[::-1]])

    def sweep(self, counts: Ints, between: int) -> Sweeps:
        """Make a sweep with each of `counts` bonds, in stretches of `between`.

        An attempt makes a bond with the chance S / rows, so the attempts T that K bonds take are negative binomial, and
        log(rows) + digamma(K) - digamma(T) is an unbiased estimate of log S.
        """
        rows = len(self._state.labels)
        # A sweep's attempts tell of the labels before it, so one more is made at the end.
        extended = np.append(counts, counts[-1])
        attempts = np.empty(len(extended), np.int64)
        labellings = np.empty((len(counts) // between, rows), np.uint32)
        self._run_kernel(extended, between, attempts, labellings)
        log_agreements = np.log(rows) + _digamma(extended[1:]) - _digamma(attempts[1:])
        return Sweeps(log_agreements.reshape(-1, between).mean(axis=1), counts[between // 2 :: between], labellings)

    def start_ordered(self, counts: Ints) -> None:
        """Set the labels for a ramp that will fall through these counts."""
        self._state.labels[:] = 0

    def log_z_by_field(self, count: int, sweeps: int) -> Floats:
        """log Z_K for K = `count`, twice: as an external field falls to 0, and as it rises. Neither meets the jump.

        A field h weighs a labelling by exp(-h N), where N rows lie outside class 0. At h = infinity one labelling is
        left, whose S is the number of rows, so

            log Z_K = K log(rows) + the integral from 0 to infinity of E_h[N] dh

        The sweeps are evenly spaced in u, where h = -2 log(1 - u^3): closest near 0, where whole domains come free.
        """
        u = (np.arange(sweeps) + self._rng.random()) / sweeps
        fields = -2 * np.log1p(-(u**3))
        steps = 6 * u**2 / (1 - u**3) / sweeps
        outside = np.empty(2 * sweeps)
        self._state.labels[:] = 0
        there_and_back = np.append(fields[::-1], fields)
        field_sweeps(self._graph, self._links, self._state, count, there_and_back, self._seed(), outside)
        return count * np.log(len(self._state.labels)) + np.array([outside[:sweeps][::-1], outside[sweeps:]]) @ steps

    def _run_kernel(self, counts: Ints, between: int, attempts: Ints, labellings: Ints) -> None:
        model = self._graph, self._links, self._state
        counted_sweeps(*model, counts, between, self._seed(), attempts, labellings, None)

    def _seed(self) -> int:
        return int(self._rng.integers(2**63))


def _digamma(counts: Ints) -> Floats:
    """digamma(n) ~ log(n + 1/2) + 1 / (24 (n + 1/2)^2) - 1 / n, to within 0.001 at 1, and 1e-6 from 9 on.

    It spares a small fit the import of SciPy's.
    """
    return np.log(counts + 0.5) + 1 / (24 * (counts + 0.5) ** 2) - 1 / counts
