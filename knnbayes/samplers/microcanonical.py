"""The exact posterior and the evidence, from log Z measured at fixed numbers of bonds.

With many classes the model jumps from disorder to order as beta rises, and sweeps at a fixed beta hardly ever cross.
Sweeps that make a fixed number of bonds K pass through the states in between, since more agreement then means fewer
attempts: the microcanonical ensemble of the random-cluster model. series.py turns what they measure into Z.

The work goes in rounds. Each measures afresh, at the reaches and the values of K that the round before found to
matter. Short rounds locate the posterior, and longer ones follow until its measured error is small.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import NEAREST, STEP
from knnbayes.samplers.allocation import even_route, focused_route, most_bonds, straddles_jump
from knnbayes.samplers.parts import connected_parts
from knnbayes.samplers.quadrature import Errors, Quadrature
from knnbayes.samplers.ramps import OWN, Pace, Ramps, Route, Slopes
from knnbayes.samplers.reaches import ReachAxis
from knnbayes.samplers.series import Series
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Target, widened
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.workers import Workers


class _Plan(NamedTuple):
    """The size of a round."""

    reach_nodes: int
    reach_cells: int
    bins: int
    repeats: int
    measurements: int
    sweeps_between: int = 0
    anchored: bool = False


class Goal(NamedTuple):
    sought: float
    accepted: float
    """Where the error sought would not come cheaply."""


_SURVEY, _SMOOTH = _Plan(9, 32, 24, 1, 1), _Plan(11, 96, 40, 2, 2)
_ROUGH = {NEAREST: _Plan(21, 0, 32, 2, 1), STEP: _Plan(41, 128, 24, 2, 1)}
"""Nodes lie about a standard deviation apart, and closer where Z moves in steps with the reach."""
_MOST_REACH_NODES = 80
_FEWEST_BETWEEN, _MOST_BETWEEN = 4, 16
"""Two domains merge on drawing the same label, so labels decorrelate in about as many sweeps as there are classes."""
_FEWEST_TASKS = 8
"""With few reaches each is measured several times, for the error's sake and the threads'."""
_POSTERIOR_GOAL, _EVIDENCE_GOAL = Goal(0.05, 0.08), Goal(0.01, 0.15)
"""In posterior standard deviations, where 0.05 is the Monte Carlo error of 400 effective draws, and in log units."""
_EVIDENCE_PATIENCE = 3
"""Lag that cancels between two values of beta stays in the evidence, so its ramps are at least this much slower."""
_CHEAP_ATTEMPTS, _DEAR_ATTEMPTS, _MOST_ATTEMPTS = 1e8, 1e9, 6e9
"""Attempts to make a bond in one round: about a second's work, ten seconds', and a minute's."""
_NEAR_MISS = 1.25
"""A dear round that comes this near its goal is not done again."""
_SAFETY = 1.2
"""A round grows by this much more than its error predicts, as that is itself uncertain."""
_MOST_EXTENSION, _MOST_GROWTH = 4, 12
"""Up to the first, a round grows by more repeats. Beyond, slower ramps are worth starting again for."""
_MOST_ROUNDS = 10
_CUT_OFF_SPACING = 4.0
"""If the last round still cuts the posterior off, this makes its stated error at least 1, which draws a warning."""
_FOCUS_TEMPERING = 0.5
"""Sweeps go where a posterior that is wider than the last one would need them, as that was itself uncertain."""
_KEPT_DROP, _NEEDED_DROP = 10.0, 6.0
"""A round covers all that lay within the first of the highest log density, and must not cut into the second."""
_MOST_ZOOM, _MARGIN = 4, 0.1
"""Sparse nodes can misplace the posterior, so the range of reaches shrinks at most four times and keeps a margin."""
_SETTLED_WIDTH = 0.55
"""A zoom that would keep this share of the reaches gains too little to be worth another short round."""
_BETA_HEADROOM = 2
"""Ramps start this far above the posterior's beta, so that they have settled when they reach it."""
_LOCATING = "Locating the posterior"


class Round(NamedTuple):
    axis: ReachAxis
    graphs: list[Graph]
    routes: list[Route]
    pace: Pace
    slopes: list[list[Slopes]]
    """For each part of the graph, what each batch of repeats has measured."""


class Microcanonical:
    """Making one locates the posterior, roughly."""

    posterior_goal = _POSTERIOR_GOAL

    def __init__(self, target: Target, seeds: np.random.SeedSequence, workers: Workers) -> None:
        self._target, self._seeds, self._workers = target, seeds, workers
        self._rng, self._box, self._attempts = np.random.default_rng(seeds.spawn(1)[0]), target.prior, 0.0
        self._observed: dict[float, float] = {}
        self._between = between = min(max(target.class_count, _FEWEST_BETWEEN), _MOST_BETWEEN)
        self._plan = _ROUGH.get(target.rule, _SMOOTH)._replace(sweeps_between=between)
        survey = _SURVEY._replace(sweeps_between=between)
        self._last = self._measure(self._design(survey, None), survey.repeats, _LOCATING)
        for _ in range(_MOST_ROUNDS):
            if self._zoom():
                break
            self._last = self._measure(self._design(survey, self._last), survey.repeats, _LOCATING)

    def guide(self) -> Surface:
        """The posterior after one full round, whatever its error. The named methods start from this."""
        self._refine(Goal(math.inf, math.inf), evidence=False)
        return self._last.surface

    def posterior(self) -> tuple[Surface, Errors]:
        errors = self._refine(self.posterior_goal, evidence=False)
        return self._last.surface, errors

    def evidence(self) -> tuple[float, Errors]:
        """The log marginal likelihood."""
        between = max(self._plan.sweeps_between, _EVIDENCE_PATIENCE * self._between)
        self._plan = self._plan._replace(anchored=True, sweeps_between=between)
        errors = self._refine(_EVIDENCE_GOAL, evidence=True)
        return self._last.log_evidence(self._target.prior), errors

    def _refine(self, goal: Goal, evidence: bool) -> Errors:
        self._plan = self._plan._replace(anchored=self._plan.anchored or self._on_jump())
        round_, repeats = self._design(self._plan, self._last), self._plan.repeats
        for number in range(1, _MOST_ROUNDS + 1):
            stage = f"Measuring {'the evidence' if evidence else 'log Z'}, round {number}"
            self._last = self._measure(round_, repeats, stage)
            errors, cut_off = self._last.errors()[evidence], self._cut_off(_NEEDED_DROP).any()
            cheap = _growth(errors, goal.sought) * self._attempts <= _CHEAP_ATTEMPTS
            wanted = goal.sought if cheap else goal.accepted
            growth = min(_growth(errors, wanted), _MOST_GROWTH, _MOST_ATTEMPTS / self._attempts)
            enough = wanted * (_NEAR_MISS if self._attempts > _DEAR_ATTEMPTS else 1)
            if not cut_off and (errors.total <= enough or self._attempts > _MOST_ATTEMPTS / 2):
                break
            if not cut_off and growth <= _MOST_EXTENSION and math.hypot(errors.lag, errors.interpolation) < wanted / 2:
                done = sum(batch.anchors.shape[1] for batch in round_.slopes[0]) / _turns(round_.axis)
                repeats = max(math.ceil(done * (growth - 1)), 1)
            else:
                self._plan = self._plan if cut_off else self._longer_plan(errors, wanted, max(growth, 2))
                self._zoom()
                round_, repeats = self._design(self._plan, self._last), self._plan.repeats
        self._zoom()
        return errors._replace(spacing=max(errors.spacing, _CUT_OFF_SPACING)) if cut_off else errors

    def _longer_plan(self, errors: Errors, wanted: float, growth: float) -> _Plan:
        plan = self._plan
        if not plan.anchored and self._on_jump():
            plan, growth = plan._replace(anchored=True), 2
        elif (
            errors.interpolation > max(wanted / 2, errors.monte_carlo, errors.lag)
            and plan.reach_nodes < _MOST_REACH_NODES
        ):
            plan, growth = plan._replace(reach_nodes=2 * plan.reach_nodes - 1, bins=3 * plan.bins // 2), growth / 3
        measurements = max(round(plan.measurements * math.sqrt(growth)), plan.measurements)
        between = math.ceil(max(growth, 1) * plan.sweeps_between * plan.measurements / measurements)
        return plan._replace(measurements=measurements, sweeps_between=between)

    def _on_jump(self) -> bool:
        points = self._last.points(_FOCUS_TEMPERING)
        return any(straddles_jump(series, *points) for series in self._last.parts)

    def _design(self, plan: _Plan, last: Quadrature | None) -> Round:
        axis = ReachAxis(self._target, *self._box[2:], plan.reach_nodes, plan.reach_cells, self._observed)
        graphs = self._graphs(axis)
        routes = self._routes([int(graph.sizes.sum()) for graph in graphs], plan, last)
        return Round(axis, graphs, routes, Pace(plan.measurements, plan.sweeps_between), [[] for _ in graphs])

    def _measure(self, round_: Round, repeats: int, stage: str) -> Quadrature:
        """Add repeats to a round, and work out the posterior from all that it has."""
        axis, graphs, routes, pace, batches = round_
        nodes, turns = len(axis.nodes), _turns(axis)

        def run(task: tuple[tuple[int, int, int], np.random.SeedSequence]) -> Slopes:
            (part, node, _), seed = task
            reaches = axis.nodes[np.clip([node, node - 1, node + 1], 0, nodes - 1)]
            return self._ramps(graphs[part], reaches, seed).run(routes[part], pace, repeats)

        places = list(itertools.product(range(len(graphs)), range(nodes), range(turns)))
        results = list(self._workers.map(run, list(zip(places, self._seeds.spawn(len(places)), strict=True)), stage))
        parts, self._attempts = [], 0.0
        for part, (graph, route) in enumerate(zip(graphs, routes, strict=True)):
            own, rows = results[part * nodes * turns : (part + 1) * nodes * turns], int(graph.sizes.sum())
            batches[part].append(Slopes(*(np.reshape(f, (nodes, -1, *f[0].shape[1:])) for f in zip(*own, strict=True))))
            slopes = Slopes(*(np.concatenate(field, axis=1) for field in zip(*batches[part], strict=True)))
            parts.append(self._series(graph, axis, route, slopes))
            attempts = rows * (route.edges[1:, None] / np.exp(slopes.bins[..., OWN]) + 1)
            self._attempts += attempts.sum() * pace.sweeps_between * (1.5 if route.anchor else 1)
        return Quadrature(axis, parts, self._box.beta_high, self._rng)

    def _graphs(self, axis: ReachAxis) -> list[Graph]:
        return connected_parts(self._target, axis.nodes)

    def _ramps(self, graph: Graph, reaches: Floats, seed: np.random.SeedSequence) -> Ramps:
        return Ramps(self._target._replace(graph=graph), reaches, seed)

    def _series(self, graph: Graph, axis: ReachAxis, route: Route, slopes: Slopes) -> Series:
        return Series(int(graph.sizes.sum()), self._target.class_count, axis, route, slopes, self._rng)

    def _routes(self, sizes: list[int], plan: _Plan, last: Quadrature | None) -> list[Route]:
        beta = self._box.beta_high
        if last is None or sizes != [series.rows for series in last.parts]:
            return [even_route(plan.bins, most_bonds(rows, beta)) for rows in sizes]
        points = last.points(_FOCUS_TEMPERING)
        return [
            focused_route(series, *points, plan.bins, most_bonds(series.rows, beta), plan.anchored)
            for series in last.parts
        ]

    def _cut_off(self, drop: float) -> Flags:
        """Whether the posterior runs into the highest beta, and into each end of the reaches, short of the prior's."""
        region, box, prior = self._last.surface.region(drop)[1:], self._box[1:], self._target.prior[1:]
        return np.isclose(region, box, 1e-9, 1e-9) & ~np.isclose(box, prior, 1e-9, 1e-9)

    def _zoom(self) -> bool:
        """Close in on the posterior, or move out where it is cut off. Says whether the old box was about right."""
        old, region, cut_off = self._box, self._last.surface.region(_KEPT_DROP), self._cut_off(_KEPT_DROP)
        old_width, width = old.position_high - old.position_low, region.position_high - region.position_low
        margins = np.where(cut_off[1:], old_width / 2, max(_MARGIN * width, (old_width / _MOST_ZOOM - width) / 2))
        ramped = region._replace(beta_low=0.0, beta_high=_BETA_HEADROOM * region.beta_high)
        self._box = new = widened(self._target, ramped, np.array([[0, 0], margins]))
        narrowed = new.position_high - new.position_low <= _SETTLED_WIDTH * old_width
        narrowed |= new.beta_high < old.beta_high / _MOST_ZOOM
        return not (cut_off.any() or narrowed)


def _turns(axis: ReachAxis) -> int:
    return math.ceil(_FEWEST_TASKS / len(axis.nodes))


def _growth(errors: Errors, wanted: float) -> float:
    """How many times more sweeps should bring the error down to what is wanted."""
    return _SAFETY * ((errors.monte_carlo / wanted) ** 2 + errors.lag / wanted)
