"""The exact posterior and the evidence, from rounds of ramps.

Each round measures log Z afresh, at the reaches and the numbers of bonds that the round before found to matter. Short
pilot rounds locate the posterior, and longer ones follow until its measured error is small.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import NEAREST, STEP
from knnbayes.samplers.grid import DROP, GridDensity, ReachAxis, cell_centres, zoom
from knnbayes.samplers.lattice import OWN
from knnbayes.samplers.microcanonical.allocation import (
    between_modes,
    connected_parts,
    even_schedule,
    focused_schedule,
    most_bonds,
)
from knnbayes.samplers.microcanonical.errors import (
    EVIDENCE_GOAL,
    POINTS,
    POSTERIOR_GOAL,
    SPACING,
    Errors,
    Goal,
    evidence_errors,
    posterior_errors,
)
from knnbayes.samplers.microcanonical.ramps import Effort, Measurements, Ramps, Schedule
from knnbayes.samplers.microcanonical.series import Series
from knnbayes.samplers.target import Box, Target, widened
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.workers import Workers


class _Plan(NamedTuple):
    """The size of a round."""

    reach_nodes: int
    reach_cells: int
    bins: int
    repeats: int
    measurements: int
    sweeps_between: int = 0
    with_field: bool = False


_PILOT = _Plan(reach_nodes=9, reach_cells=32, bins=24, repeats=1, measurements=1)
_SMOOTH = _Plan(reach_nodes=11, reach_cells=96, bins=40, repeats=2, measurements=2)
_ROUGH = {NEAREST: _Plan(21, 0, 32, 2, 1), STEP: _Plan(41, 128, 24, 2, 1)}
"""Nodes lie about a standard deviation apart, and closer where Z moves in steps with the reach."""
_MOST_REACH_NODES = 80
_FEWEST_BETWEEN, _MOST_BETWEEN = 4, 16
"""Two domains merge on drawing the same label, so labels decorrelate in about as many sweeps as there are classes."""
_FEWEST_TASKS = 8
"""With few reaches each is measured several times, for the error's sake and the threads'."""
_EVIDENCE_SLOWING = 3
"""Lag that cancels between two values of beta stays in the evidence, so its ramps are at least this much slower."""
_TRIFLING_ATTEMPTS = 2e7
"""A round's work is counted in attempts to make a bond. These take about a fifth of a second."""
_CHEAP_ATTEMPTS = 1e8
_DEAR_ATTEMPTS = 1e9
_MOST_ATTEMPTS = 6e9
_NEAR_MISS = 1.25
"""A dear round that comes this near its goal is not done again."""
_SAFETY = 1.2
"""A round grows by this much more than its error predicts, as that is itself uncertain."""
_MOST_EXTENSION = 4
"""Up to this factor, a round grows by more repeats. Beyond, it is better to start again with slower ramps."""
_MOST_GROWTH = 12
_MOST_ROUNDS = 10
_CUT_OFF_SPACING = 4.0
"""If the last round still cuts the posterior off, this makes its stated error at least 1, which draws a warning."""
_FOCUS_TEMPERING = 0.5
"""Sweeps go where a posterior that is wider than the last one would need them, as that was itself uncertain."""
_KEPT_DROP = 10.0
"""A round covers all that lay within this of the highest log density in the round before."""
_NEEDED_DROP = 6.0
"""A round is done again if its box cuts off anything within this of the highest log density."""
_MOST_ZOOM, _MARGIN = 4, 0.1
"""Sparse nodes can misplace the posterior, so the range of reaches shrinks at most four times and keeps a margin."""
_SETTLED_WIDTH = 0.55
"""A zoom that would keep this share of the reaches gains too little to be worth another pilot round."""
_BETA_HEADROOM = 2
"""Ramps start this far above the posterior's beta, so that they have settled when they reach it."""
_BETA_NODES, _CELLS_ACROSS_RIDGE, _MOST_BETA_CELLS = 17, 64, 2048
"""On the jump the posterior is a thin, slanting ridge. Cells of beta are sized by its width at the best reach."""


class MeasuredLikelihood:
    """The posterior that one round gives: log L = beta S(y) - the sum over the graph's parts of log Z."""

    def __init__(self, axis: ReachAxis, parts: list[Series], beta_high: float, rng: np.random.Generator) -> None:
        self.parts = parts
        self._axis = axis
        self._observed = axis.observed()
        self._rng = rng

        # log L is concave in beta, so each cell of the reach can zoom in on its own range.
        curves = zoom(
            lambda cells, betas: self._log_likelihoods(betas, cells[:, None]),
            len(axis.cells),
            (0.0, beta_high),
            _BETA_NODES,
        )
        lows, highs = curves.ranges(DROP).T
        heights = curves.values.max(axis=1)
        live = heights >= heights.max() - DROP
        box = Box(lows[live].min(), highs[live].max(), axis.low, axis.high)
        ridge_width = (highs - lows)[heights.argmax()]
        beta_cells = math.ceil(_CELLS_ACROSS_RIDGE * (box.beta_high - box.beta_low) / ridge_width)
        betas = cell_centres(box.beta_low, box.beta_high, min(beta_cells, _MOST_BETA_CELLS))
        rows, cells = np.nonzero(live & (lows <= betas[:, None]) & (betas[:, None] <= highs))
        log_likelihoods = np.full((len(betas), len(heights)), -np.inf)
        log_likelihoods[rows, cells] = self._log_likelihoods(betas[rows], cells)
        self.posterior = GridDensity(box, log_likelihoods)

    def errors(self, of_evidence: bool = False) -> Errors:
        """What the errors of log Z do to the posterior, or to the log evidence."""
        betas, cells = self.draw()
        changes = np.sum([part.perturbations(part.count_shares(betas, cells), cells) for part in self.parts], axis=0)
        changes[SPACING] -= betas * (self._axis.observed(thinned=True) - self._observed)[cells]
        return evidence_errors(changes) if of_evidence else posterior_errors(changes, np.column_stack([betas, cells]))

    def draw(self, tempering: float = 1.0) -> tuple[Floats, Ints]:
        """Draws of beta and the reach's cell, from the posterior raised to a power."""
        betas, positions = self.posterior.tempered(tempering).draw(self._rng, POINTS).T
        return betas, self.posterior.position_cells(positions)

    def _log_likelihoods(self, betas: Floats, cells: Ints) -> Floats:
        return betas * self._observed[cells] - sum(part.log_z(betas, cells) for part in self.parts)


class Round(NamedTuple):
    axis: ReachAxis
    graphs: list[Graph]
    schedules: list[Schedule]
    effort: Effort
    batches: list[list[Measurements]]
    """For each part of the graph, what each batch of repeats has measured, with a first axis for the nodes."""

    @property
    def tasks_per_node(self) -> int:
        return math.ceil(_FEWEST_TASKS / len(self.axis.nodes))


class Microcanonical:
    """Making one runs the pilot rounds. `estimate` is always that of the latest round."""

    posterior_goal = POSTERIOR_GOAL

    def __init__(self, target: Target, seeds: np.random.SeedSequence, workers: Workers) -> None:
        self._target = target
        self._seeds = seeds
        self._workers = workers
        self._rng = np.random.default_rng(seeds.spawn(1)[0])
        self.box = target.prior
        """What the next round will cover."""
        self._attempts = 0.0
        """The work of the latest round."""
        self._observed: dict[float, float] = {}
        self._between = min(max(target.class_count, _FEWEST_BETWEEN), _MOST_BETWEEN)
        self._plan = _ROUGH.get(target.rule, _SMOOTH)._replace(sweeps_between=self._between)

        pilot, stage = _PILOT._replace(sweeps_between=self._between), "Locating the posterior"
        self.estimate = self._measure(self._design(pilot, None), pilot.repeats, stage)
        for _ in range(_MOST_ROUNDS):
            if self._move_box():
                break
            self.estimate = self._measure(self._design(pilot, self.estimate), pilot.repeats, stage)

    def rough_posterior(self) -> GridDensity:
        """After one full round, whatever its error. The other exact methods start from this."""
        self._refine(Goal(math.inf, math.inf), evidence=False)
        return self.estimate.posterior

    def posterior(self) -> tuple[GridDensity, Errors]:
        errors = self._refine(self.posterior_goal, evidence=False)
        return self.estimate.posterior, errors

    def evidence(self) -> tuple[float, Errors]:
        """The log marginal likelihood."""
        between = max(self._plan.sweeps_between, _EVIDENCE_SLOWING * self._between)
        self._plan = self._plan._replace(with_field=True, sweeps_between=between)
        errors = self._refine(EVIDENCE_GOAL, evidence=True)
        return self.estimate.posterior.log_mean_over(self._target.prior), errors

    def _refine(self, goal: Goal, evidence: bool) -> Errors:
        """Make rounds until the error of the posterior, or of the evidence, meets the goal, or the work runs out.

        This updates `estimate`, and gives its errors, which may exceed the goal. A round is repeated where only noise
        is left, and otherwise is planned anew.
        """
        self._plan = self._plan._replace(with_field=self._plan.with_field or self._on_jump())
        round_ = self._design(self._plan, self.estimate)
        repeats = self._plan.repeats
        for number in range(1, _MOST_ROUNDS + 1):
            stage = f"Measuring {'the evidence' if evidence else 'log Z'}, round {number}"
            self.estimate = self._measure(round_, repeats, stage)
            errors = self.estimate.errors(evidence)
            cut_off = self._cut_off(_NEEDED_DROP).any()
            cheap = _growth(errors, goal.sought) * self._attempts <= _CHEAP_ATTEMPTS
            target_error = goal.sought if cheap or self._attempts < _TRIFLING_ATTEMPTS else goal.accepted
            growth = min(_growth(errors, target_error), _MOST_GROWTH, _MOST_ATTEMPTS / self._attempts)
            stopping_error = target_error * (_NEAR_MISS if self._attempts > _DEAR_ATTEMPTS else 1)
            if not cut_off and (errors.total <= stopping_error or self._attempts > _MOST_ATTEMPTS / 2):
                break
            only_noise = math.hypot(errors.lag, errors.interpolation) < target_error / 2
            if not cut_off and growth <= _MOST_EXTENSION and only_noise:
                done = sum(batch.levels.shape[1] for batch in round_.batches[0]) / round_.tasks_per_node
                repeats = max(math.ceil(done * (growth - 1)), 1)
            else:
                self._plan = self._plan if cut_off else self._longer_plan(errors, target_error, max(growth, 2))
                self._move_box()
                round_ = self._design(self._plan, self.estimate)
                repeats = self._plan.repeats
        self._move_box()
        return errors._replace(spacing=max(errors.spacing, _CUT_OFF_SPACING)) if cut_off else errors

    def _longer_plan(self, errors: Errors, target_error: float, growth: float) -> _Plan:
        """About `growth` times the work, spent on the largest source of error."""
        plan = self._plan
        too_sparse = errors.interpolation > max(target_error / 2, errors.monte_carlo, errors.lag)
        if not plan.with_field and self._on_jump():
            plan = plan._replace(with_field=True)
            growth = 2
        elif too_sparse and plan.reach_nodes < _MOST_REACH_NODES:
            plan = plan._replace(reach_nodes=2 * plan.reach_nodes - 1, bins=3 * plan.bins // 2)
            growth /= 3
        measurements = max(round(plan.measurements * math.sqrt(growth)), plan.measurements)
        between = math.ceil(max(growth, 1) * plan.sweeps_between * plan.measurements / measurements)
        return plan._replace(measurements=measurements, sweeps_between=between)

    def _on_jump(self) -> bool:
        """Whether, at some draws from the posterior, some part of the graph is a mixture of disorder and order."""
        draws = self.estimate.draw(_FOCUS_TEMPERING)
        return any(between_modes(part.count_shares(*draws) / part.spans).any() for part in self.estimate.parts)

    def _design(self, plan: _Plan, last: MeasuredLikelihood | None) -> Round:
        """A round of this size. Its sweeps are focused on the `last` posterior, if there is one."""
        axis = ReachAxis(self._target, self.box, plan.reach_nodes, plan.reach_cells, self._observed)
        graphs = self._graphs(axis)
        sizes = [int(graph.sizes.sum()) for graph in graphs]
        limits = [most_bonds(rows, self.box.beta_high) for rows in sizes]
        if last is None or sizes != [part.rows for part in last.parts]:
            schedules = [even_schedule(plan.bins, most) for most in limits]
        else:
            draws = last.draw(_FOCUS_TEMPERING)
            schedules = [
                focused_schedule(part.counts, part.spans, part.count_shares(*draws), plan.bins, most, plan.with_field)
                for part, most in zip(last.parts, limits, strict=True)
            ]
        return Round(axis, graphs, schedules, Effort(plan.measurements, plan.sweeps_between), [[] for _ in graphs])

    def _measure(self, round_: Round, repeats: int, stage: str) -> MeasuredLikelihood:
        """Add repeats to a round, and work out the posterior from all that it has."""
        axis, graphs, schedules, effort, batches = round_
        nodes = len(axis.nodes)

        def run(task: tuple[tuple[int, int, int], np.random.SeedSequence]) -> Measurements:
            (part, node, _), seed = task
            return self._ramps(graphs[part], axis.with_neighbours(node), seed).run(schedules[part], effort, repeats)

        places = list(itertools.product(range(len(graphs)), range(nodes), range(round_.tasks_per_node)))
        results = list(self._workers.map(run, list(zip(places, self._seeds.spawn(len(places)), strict=True)), stage))
        tasks_per_part = nodes * round_.tasks_per_node
        parts = []
        self._attempts = 0.0
        for part, (graph, schedule) in enumerate(zip(graphs, schedules, strict=True)):
            batches[part].append(by_node(results[part * tasks_per_part : (part + 1) * tasks_per_part], nodes))
            measured = Measurements(*(np.concatenate(each, axis=1) for each in zip(*batches[part], strict=True)))
            parts.append(self._series(graph, axis, schedule, measured))
            # K bonds take K rows / S attempts, and labelling the clusters costs about one more for each row.
            attempts = graph.sizes.sum() * (schedule.edges[1:, None] / np.exp(measured.slopes[..., OWN]) + 1)
            self._attempts += attempts.sum() * effort.sweeps_between * (1.5 if schedule.field_edge else 1)
        return MeasuredLikelihood(axis, parts, self.box.beta_high, self._rng)

    def _graphs(self, axis: ReachAxis) -> list[Graph]:
        return connected_parts(self._target, axis.nodes)[0]

    def _ramps(self, graph: Graph, reaches: Floats, seed: np.random.SeedSequence) -> Ramps:
        return Ramps(self._target._replace(graph=graph), reaches, seed)

    def _series(self, graph: Graph, axis: ReachAxis, schedule: Schedule, measured: Measurements) -> Series:
        return Series(int(graph.sizes.sum()), np.ones(self._target.class_count), axis, schedule, measured, self._rng)

    def _cut_off(self, drop: float) -> Flags:
        """Whether the posterior runs into the highest beta, and into each end of the reaches, short of the prior's."""
        at_edge = np.isclose(self.estimate.posterior.region(drop), self.box, 1e-9, 1e-9)
        return (at_edge & ~np.isclose(self.box, self._target.prior, 1e-9, 1e-9))[1:]

    def _move_box(self) -> bool:
        """Close in on the posterior, or move out where it is cut off. Says whether the old box was about right."""
        old = self.box
        region = self.estimate.posterior.region(_KEPT_DROP)
        cut_off = self._cut_off(_KEPT_DROP)
        old_width = old.position_high - old.position_low
        width = region.position_high - region.position_low
        margins = np.where(cut_off[1:], old_width / 2, max(_MARGIN * width, (old_width / _MOST_ZOOM - width) / 2))
        ramped = region._replace(beta_low=0.0, beta_high=_BETA_HEADROOM * region.beta_high)
        self.box = widened(self._target, ramped, np.array([[0, 0], margins]))
        narrowed = self.box.position_high - self.box.position_low <= _SETTLED_WIDTH * old_width
        lowered = self.box.beta_high < old.beta_high / _MOST_ZOOM
        return not (cut_off.any() or narrowed or lowered)


def by_node(results: list[Measurements], nodes: int) -> Measurements:
    """Stack the results of tasks, which come node by node, with all the repeats of a node along the second axis."""
    return Measurements(*(np.reshape(each, (nodes, -1, *each[0].shape[1:])) for each in zip(*results, strict=True)))


def _growth(errors: Errors, wanted: float) -> float:
    """How many times more sweeps should bring the error down to what is wanted.

    The Monte Carlo error falls as 1 / sqrt(sweeps), and the lag as 1 / sweeps.
    """
    return _SAFETY * ((errors.monte_carlo / wanted) ** 2 + errors.lag / wanted)
