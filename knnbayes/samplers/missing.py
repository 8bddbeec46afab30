"""The posterior of beta and the reach when some of the graph's labels are missing.

    p(known labels | beta, reach) = Z_clamped / Z

Z_clamped sums exp(beta S) over the missing labels alone. It is a power series in beta like Z, and the same rounds of
ramps measure it. They do so at the same reaches, so that most of the error from the spacing of those cancels.
"""

from functools import cache

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import weights_at
from knnbayes.samplers.labels.clamped import clamp_at, clamped_sweeps
from knnbayes.samplers.microcanonical import Goal, Microcanonical, Round
from knnbayes.samplers.quadrature import DROP, Quadrature
from knnbayes.samplers.ramps import OWN, TO_NEXT, TO_PREVIOUS, Pace, Ramps, Route, Slopes
from knnbayes.samplers.reaches import ROUGH_RULES, ReachAxis
from knnbayes.samplers.series import Doubts, Series
from knnbayes.samplers.target import Target
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.workers import Workers

_FEWEST_BETWEEN = 8
"""Twice a fit's, since two series each bring their noise."""
_BUDGET = 4e9
"""No round starts after this many attempts to make a bond, which take about a minute."""
_UNRESOLVED = 0.5
"""With this error from the spacing of the reaches, in standard deviations, a peak may be the spline's overshoot."""
_FLAT_NODES, _FLAT_MEASUREMENTS = 21, 3
"""With few labels the reaches span the whole prior, and the likelihood falls off a cliff where two classes merge."""


class ClampedRamps(Ramps):
    def __init__(self, target: Target, reaches: Floats, seed: np.random.SeedSequence) -> None:
        super().__init__(target, reaches, seed)
        self._clamp, state = clamp_at(target.graph, self._links.weights, target.class_count), self._state
        self._totals = np.zeros((len(state.labels), target.class_count))
        # Each missing label follows the known ones near it, so that some pair agrees and a first bond can be made.
        favourites = self._clamp.fields.argmax(axis=1)[state.site_of]
        state.labels[:] = np.where(state.observed < target.class_count, state.observed, favourites)

    def run(self, route: Route, pace: Pace, repeats: int) -> Slopes:
        return super().run(route._replace(anchor=0), pace, repeats)

    def probabilities(self, legs: Ints) -> Floats:
        """(legs, sites, classes): after a fresh cooling, the means over sweeps through each leg's counts, and back."""
        self._pass(np.linspace(1, legs[0, 0], legs.size).astype(np.int64))
        sums = np.zeros((len(legs), *self._totals.shape))
        for direction in (1, -1):
            for total, counts in zip(sums[::direction], legs[::direction, ::direction], strict=True):
                self._totals = total
                self._pass(counts.copy())
        self._totals = np.zeros_like(self._totals)
        return np.add.reduceat(sums, self._state.first_rows, axis=1) / (2 * legs.shape[1] * self._graph.sizes[:, None])

    def _start_ordered(self, counts: Ints) -> None:
        """No one labelling suits all the known labels, so an ordered one is found by cooling."""
        self._pass(counts.ravel()[::2].copy())

    def _pass(self, counts: Ints) -> None:
        self._make_sweeps(counts, len(counts), np.empty_like(counts), np.empty((1, len(self._totals)), np.uint32))

    def _make_sweeps(self, counts: Ints, between: int, attempts: Ints, kept: Ints) -> None:
        graph, links, state, seed = self._graph, self._links, self._state, self._seed()
        clamped_sweeps(graph, links, state, counts, between, seed, attempts, kept, self._clamp, self._totals)


class ClampedSeries(Series):
    """One more part of log Z: beta times the rows, less log Z_clamped, up to a constant.

    A `Series` starts from a mean agreement of rows / classes. The known labels change that by a factor which can be
    worked out at every reach, so the factor is taken out of S and put into beta.
    """

    def __init__(self, target: Target, axis: ReachAxis, route: Route, slopes: Slopes, rng: np.random.Generator) -> None:
        graph, rule, class_count, _ = target
        rows = int(graph.sizes.sum())

        @cache
        def log_factor(reach: float) -> float:
            clamp = clamp_at(graph, weights_at(graph, rule, reach), class_count)
            return np.log(clamp.mean_agreement * class_count / rows)

        at_nodes = np.array([log_factor(reach) for reach in axis.nodes])
        in_cells = list(map(log_factor, axis.cells)) if rule in ROUGH_RULES else axis.interpolation() @ at_nodes
        self._factors, shifts, bins = np.exp(in_cells), at_nodes.reshape(-1, 1, 1, 1, 1), slopes.bins.copy()
        bonds = np.linspace(route.edges[:-1], route.edges[1:], 2 * bins.shape[4] + 1, axis=1)[:, 1::2]
        bins[..., OWN] -= shifts
        bins[1:, ..., TO_PREVIOUS] += bonds * np.diff(shifts, axis=0)
        bins[:-1, ..., TO_NEXT] -= bonds * np.diff(shifts, axis=0)
        super().__init__(rows, class_count, axis, route._replace(anchor=0), slopes._replace(bins=bins), rng)

    def log_z(self, betas: Floats, cells: Ints) -> Floats:
        return betas * self.rows - super().log_z(betas, cells)

    def doubts(self, betas: Floats, cells: Ints) -> Doubts:
        return Doubts(*(-doubt for doubt in super().doubts(betas, cells)))

    def _terms_at(self, betas: Floats, cells: Ints) -> tuple[Floats, Floats]:
        return super()._terms_at(betas * self._factors[cells], cells)


class PartlyLabelled(Microcanonical):
    """The rounds are given one label throughout, whose agreement is the rows. `ClampedSeries` takes that off again."""

    posterior_goal = Goal(0.035, 0.15)
    """A fit's goal would cost far more, as the missing labels add noise and no information. An error of 0.15 standard
    deviations moves a probability by about that share of its own spread over the posterior."""

    def __init__(self, target: Target, seeds: np.random.SeedSequence, workers: Workers) -> None:
        self._clamped, self._located, self._spent = target, False, 0.0
        self.gave_up = False
        alike = target.graph._replace(labels=np.zeros_like(target.graph.labels))
        super().__init__(target._replace(graph=alike), seeds, workers)
        self._plan = self._plan._replace(sweeps_between=max(self._plan.sweeps_between, _FEWEST_BETWEEN))
        self._located = True
        if self._is_flat():
            self._plan = self._plan._replace(reach_nodes=_FLAT_NODES, measurements=_FLAT_MEASUREMENTS)

    def clamped_series(self) -> Series:
        """On the cells of the latest posterior."""
        return self._last.parts[-1]

    def _is_flat(self) -> bool:
        """Whether the known labels are too few to rule out beta = 0, where the log density is 0 at every reach."""
        graph, _, class_count, _ = self._clamped
        highest = graph.sizes[graph.labels < class_count].sum() * np.log(class_count)
        return min(self._last.surface.log_density.max(), highest) < DROP

    def _zoom(self) -> bool:
        if self._is_flat():
            self._box = self._target.prior
            return True
        if self._located and not self._cut_off(DROP / 2).any() and self._last.errors()[0].interpolation > _UNRESOLVED:
            return True
        return super()._zoom()

    def _measure(self, round_: Round, repeats: int, stage: str) -> Quadrature:
        self.gave_up = self._located and self._spent > _BUDGET
        if self.gave_up:
            return self._last
        measured = super()._measure(round_, repeats, stage)
        self._spent += self._attempts
        return measured

    def _graphs(self, axis: ReachAxis) -> list[Graph]:
        return [*super()._graphs(axis), self._clamped.graph]

    def _ramps(self, graph: Graph, reaches: Floats, seed: np.random.SeedSequence) -> Ramps:
        if graph is self._clamped.graph:
            return ClampedRamps(self._clamped, reaches, seed)
        return super()._ramps(graph, reaches, seed)

    def _series(self, graph: Graph, axis: ReachAxis, route: Route, slopes: Slopes) -> Series:
        if graph is self._clamped.graph:
            return ClampedSeries(self._clamped, axis, route, slopes, self._rng)
        return super()._series(graph, axis, route, slopes)
