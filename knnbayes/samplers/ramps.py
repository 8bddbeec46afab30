"""Sweeps that raise and lower the number of bonds K, or a field, and the slopes of log Z_K that they measure."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import weights_at
from knnbayes.samplers.labels.batched import batch_agreements
from knnbayes.samplers.labels.bonds import links_at
from knnbayes.samplers.labels.counted import counted_sweeps, field_sweeps
from knnbayes.samplers.labels.state import observed_labelling
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats, Ints

RISING, FALLING = range(2)
OWN, TO_PREVIOUS, TO_NEXT = range(3)
_LEAST_RATIO = 1e-3
"""With very few bonds S can be 0 at the next reach. The floor keeps that link finite, and its variance discounts it."""


class Route(NamedTuple):
    """Where the ramps of one part of the graph go."""

    edges: Ints
    """Of the bins of K, from 1. Each bin gets the same number of sweeps."""
    turn: int = 0
    """The bin at which a rising ramp takes up the labels that the falling one had there. Its own would still be
    in too many domains, after the haste with which it crossed the bins that matter less."""
    anchor: int = 0
    """The edge at which log Z_K is also measured by lowering a field. 0 is none."""


class Pace(NamedTuple):
    """What a ramp spends in each bin."""

    measurements: int
    sweeps_between: int


class Slopes(NamedTuple):
    bins: Floats
    """(repeats, directions, bins, measurements, 3): log S, and K log(S' / S) for the previous and the next reach."""
    anchors: Floats
    """(repeats, directions): log Z_K at the anchor."""


class Ramps:
    """At the first of three `reaches`, the others being its neighbours, or at a single one."""

    def __init__(self, target: Target, reaches: Floats, seed: np.random.SeedSequence) -> None:
        graph, rule, class_count, _ = target
        self._graph, self._rng = graph, np.random.default_rng(seed)
        self._links, self._state = links_at(graph, rule, reaches[0]), observed_labelling(graph, class_count)
        own = self._links.weights
        previous, following = (
            own if reach == reaches[0] else weights_at(graph, rule, reach) for reach in np.resize(reaches, 3)[1:]
        )
        self._weightings = own, previous, following
        self._has_neighbours = np.ptp(reaches) > 0

    def run(self, route: Route, pace: Pace, repeats: int) -> Slopes:
        bins, anchors = np.array([self._fall_and_rise(route, pace) for _ in range(repeats)]), np.zeros((repeats, 2))
        if route.anchor:
            sweeps = len(route.edges) * pace.measurements * pace.sweeps_between // 2
            anchors[:] = [self._through_field(route.edges[route.anchor], sweeps) for _ in range(repeats)]
        return Slopes(bins, anchors)

    def _fall_and_rise(self, route: Route, pace: Pace) -> Floats:
        edges, (measurements, between) = route.edges, pace
        shares = (np.arange(measurements * between) + self._rng.random()) / (measurements * between)
        counts = np.round(edges[:-1, None] + np.diff(edges)[:, None] * shares).astype(np.int64)
        self._start_ordered(counts)
        first = self._sweep(np.append(counts[::-1, ::-1], counts[: route.turn]), between)
        self._state.labels[:] = first[2][(len(counts) - route.turn) * measurements - 1]
        second = self._sweep(counts[route.turn :].ravel(), between)
        log_agreements, bonds, labellings = (np.concatenate([first[field], second[field]]) for field in range(3))

        measured = np.zeros((len(bonds), 3))
        measured[:, OWN] = log_agreements
        if self._has_neighbours:
            agreements = batch_agreements(self._graph, self._weightings, self._state, labellings)
            measured[:, TO_PREVIOUS:] = (bonds * np.log(np.maximum(agreements[1:] / agreements[0], _LEAST_RATIO))).T
        falling, rising = measured.reshape(2, -1, measurements, 3)
        return np.array([rising, falling[::-1]])

    def _sweep(self, counts: Ints, between: int) -> tuple[np.ndarray, ...]:
        """For every `between` sweeps: the mean of log S, and the bonds and the labels of the middle one."""
        # A sweep's attempts tell of the labels before it, so one more is made at the end.
        extended, rows = np.append(counts, counts[-1]), len(self._state.labels)
        attempts, kept = np.empty(len(extended), np.int64), np.empty((len(counts) // between, rows), np.uint32)
        self._make_sweeps(extended, between, attempts, kept)
        # The attempts that K bonds take are negative binomial, which makes this an unbiased estimate of log S.
        log_agreements = np.log(rows) + _digamma(extended[1:]) - _digamma(attempts[1:])
        return log_agreements.reshape(-1, between).mean(axis=1), counts[between // 2 :: between], kept

    def _start_ordered(self, counts: Ints) -> None:
        self._state.labels[:] = 0

    def _make_sweeps(self, counts: Ints, between: int, attempts: Ints, kept: Ints) -> None:
        counted_sweeps(self._graph, self._links, self._state, counts, between, self._seed(), attempts, kept)

    def _through_field(self, count: int, sweeps: int) -> Floats:
        """log Z_K by a path that does not meet the jump: once there and once back.

        A field h weighs a labelling by exp(-h N), where N rows lack the first label. At h = infinity one labelling is
        left, so Z_K = rows^K, and d log Z_K / dh = -E[N]. Steps of h are finest near 0, where whole domains come free.
        """
        shares = (np.arange(sweeps) + self._rng.random()) / sweeps
        fields, steps = -2 * np.log1p(-(shares**3)), 6 * shares**2 / (1 - shares**3) / sweeps
        self._state.labels[:], others = 0, np.empty(2 * sweeps)
        field_sweeps(
            self._graph, self._links, self._state, count, np.append(fields[::-1], fields), self._seed(), others
        )
        return count * np.log(len(self._state.labels)) + np.array([others[:sweeps][::-1], others[sweeps:]]) @ steps

    def _seed(self) -> int:
        return int(self._rng.integers(2**63))


def _digamma(counts: Ints) -> Floats:
    """To within 0.001 at 1, and 1e-6 from 9 on."""
    return np.log(counts + 0.5) + 1 / (24 * (counts + 0.5) ** 2) - 1 / counts
