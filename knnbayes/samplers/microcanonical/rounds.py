"""The exact posterior and the evidence, from rounds of ramps.

Each round measures log Z afresh, at the reaches and the numbers of bonds that the round before found to matter. Short
pilot rounds locate the posterior, and longer ones follow until its measured error is small.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol, Self

import numpy as np

from knnbayes.neighbours.weights import NEAREST, STEP
from knnbayes.samplers.grid import DROP, GridDensity, ReachAxis, cell_centres, zoom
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
    measured_errors,
)
from knnbayes.samplers.microcanonical.parts import FreePart, Part, Round
from knnbayes.samplers.microcanonical.ramps import Effort
from knnbayes.samplers.microcanonical.series import Series
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import BETA, POSITION, Box, Target, widened
from knnbayes.support.arrays import Flags, Floats, Ints


class RoundPlan(NamedTuple):
    """The size of a round."""

    reach_nodes: int
    reach_cells: int
    bins: int
    repeats: int
    measurements: int
    sweeps_between: int = 0
    with_field: bool = False


_PILOT = RoundPlan(reach_nodes=9, reach_cells=32, bins=24, repeats=1, measurements=1)
_SMOOTH = RoundPlan(reach_nodes=11, reach_cells=96, bins=40, repeats=2, measurements=2)
_ROUGH = {NEAREST: RoundPlan(21, 0, 32, 2, 1), STEP: RoundPlan(41, 128, 24, 2, 1)}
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


class MeasuredLikelihood(NamedTuple):
    """What one round gives: log L = beta S(y) + the sum over `parts` of power log Z."""

    axis: ReachAxis
    agreement_at: Callable[[float], float]
    parts: list[Series]

    def on_grid(self) -> GridDensity:
        """The posterior, as the prior is uniform."""
        observed = self.axis.in_cells(self.agreement_at)

        def log_likelihoods(cells: Ints, betas: Floats) -> Floats:
            return betas * observed[cells] + sum(part.power * part.log_z(betas, cells) for part in self.parts)

        # log L is concave in beta, so each cell of the reach can zoom in on its own range.
        ends = 0.0, self.axis.box.beta_high
        curves = zoom(lambda cells, betas: log_likelihoods(cells[:, None], betas), len(observed), ends, _BETA_NODES)
        lows, highs = curves.ranges(DROP).T
        heights = curves.values.max(axis=1)
        live = heights >= heights.max() - DROP
        box = Box(lows[live].min(), highs[live].max(), *self.axis.box[2:])
        ridge_width = (highs - lows)[heights.argmax()]
        beta_cells = math.ceil(_CELLS_ACROSS_RIDGE * box.widths[BETA] / ridge_width)
        betas = cell_centres(*box[:2], min(beta_cells, _MOST_BETA_CELLS))
        rows, cells = np.nonzero(live & (lows <= betas[:, None]) & (betas[:, None] <= highs))
        log_density = np.full((len(betas), len(heights)), -np.inf)
        log_density[rows, cells] = log_likelihoods(cells, betas[rows])
        return GridDensity(box, log_density)

    def perturbations(self, betas: Floats, cells: Ints) -> Floats:
        """(perturbations, points): the changes of log L at each beta, in its cell of the reach."""
        changes = np.sum([part.perturbations(part.count_shares(betas, cells), cells) for part in self.parts], axis=0)
        thinned, observed = (self.axis.in_cells(self.agreement_at, thin) for thin in (True, False))
        changes[SPACING] += betas * (thinned - observed)[cells]
        return changes


class Labels(Protocol):
    """What is known of the labels. It sets the numerator of the likelihood, and what is worth spending on it."""

    goal: Goal
    """For the posterior."""
    budget: float
    """After the pilot, no round starts once this many attempts to make a bond have been made."""
    sums: list[Part]
    """The numerator is the product of these and exp(beta `agreement_at`(reach))."""
    agreement_at: Callable[[float], float]

    def full_plan(self, usual: RoundPlan, posterior: GridDensity) -> RoundPlan:
        """The first round after the pilot, which found this posterior."""

    def held_box(self, rounds: "Microcanonical", piloting: bool) -> Box | None:
        """What the next round must cover, or None if it may follow the posterior."""


class ObservedLabels:
    """The `Labels` of a fit, where every one is known. joint.py has those of `predict --joint`."""

    goal = POSTERIOR_GOAL
    budget = math.inf

    def __init__(self, target: Target) -> None:
        self.sums: list[Part] = []
        self.agreement_at: Callable[[float], float] = cache(target.agreement_at)

    def full_plan(self, usual: RoundPlan, posterior: GridDensity) -> RoundPlan:
        return usual

    def held_box(self, rounds: "Microcanonical", piloting: bool) -> None:
        return None


class Microcanonical:
    """Call `locate` first. `likelihood` and `grid` are then always those of the latest round."""

    likelihood: MeasuredLikelihood
    grid: GridDensity

    def __init__(self, target: Target, labels: Labels, seeded: SeededWorkers) -> None:
        self._target = target
        self._labels = labels
        self._seeded = seeded
        self._rng = seeded.new_rng()
        self.box = target.prior
        """What the next round will cover."""
        self.gave_up = False
        """Whether a round was left out for want of budget."""
        self._attempts = self._spent = 0.0
        """The work of the latest round, and of all of them."""
        self._between = min(max(target.class_count, _FEWEST_BETWEEN), _MOST_BETWEEN)
        self._plan = _PILOT._replace(sweeps_between=self._between)

    def locate(self) -> Self:
        """Make pilot rounds until the box fits the posterior."""
        for number in range(_MOST_ROUNDS + 1):
            self._measure(self._design(focused=number > 0), self._plan.repeats, "Locating the posterior")
            if number == _MOST_ROUNDS or self._move_box(piloting=True):
                break
        usual = _ROUGH.get(self._target.rule, _SMOOTH)._replace(sweeps_between=self._between)
        self._plan = self._labels.full_plan(usual, self.grid)
        return self

    def rough_posterior(self) -> GridDensity:
        """After one full round, whatever its error. The other exact methods start from this."""
        self._refine(Goal(math.inf, math.inf), evidence=False)
        return self.grid

    def posterior(self) -> tuple[GridDensity, Errors]:
        errors = self._refine(self._labels.goal, evidence=False)
        return self.grid, errors

    def evidence(self) -> tuple[float, Errors]:
        """The log marginal likelihood."""
        between = max(self._plan.sweeps_between, _EVIDENCE_SLOWING * self._between)
        self._plan = self._plan._replace(with_field=True, sweeps_between=between)
        errors = self._refine(EVIDENCE_GOAL, evidence=True)
        return self.grid.log_mean_over(self._target.prior), errors

    def errors(self, of_evidence: bool = False) -> Errors:
        """What the latest round's errors of log Z do to the posterior, or to the log evidence."""
        betas, cells = self._draw()
        changes = self.likelihood.perturbations(betas, cells)
        return measured_errors(changes, np.column_stack([betas, cells]), of_evidence)

    def cut_off(self, drop: float) -> Flags:
        """Whether the posterior runs into the highest beta, and into each end of the reaches, short of the prior's."""
        at_edge = np.isclose(self.grid.region(drop), self.box, 1e-9, 1e-9)
        return (at_edge & ~np.isclose(self.box, self._target.prior, 1e-9, 1e-9))[1:]

    def _refine(self, goal: Goal, evidence: bool) -> Errors:
        """Make rounds until the error of the posterior, or of the evidence, meets the goal, or the work runs out.

        This gives the last round's errors, which may exceed the goal. A round is repeated where only noise is left,
        and otherwise is planned anew.
        """
        self._plan = self._plan._replace(with_field=self._plan.with_field or self._on_jump())
        round_ = self._design()
        repeats = self._plan.repeats
        for number in range(1, _MOST_ROUNDS + 1):
            stage = f"Measuring {'the evidence' if evidence else 'log Z'}, round {number}"
            self.gave_up = self._spent > self._labels.budget
            if not self.gave_up:
                self._measure(round_, repeats, stage)
            errors = self.errors(evidence)
            cut_off = self.cut_off(_NEEDED_DROP).any()
            cheap = _growth(errors, goal.sought) * self._attempts <= _CHEAP_ATTEMPTS
            target_error = goal.sought if cheap or self._attempts < _TRIFLING_ATTEMPTS else goal.accepted
            growth = min(_growth(errors, target_error), _MOST_GROWTH, _MOST_ATTEMPTS / self._attempts)
            stopping_error = target_error * (_NEAR_MISS if self._attempts > _DEAR_ATTEMPTS else 1)
            if not cut_off and (errors.total <= stopping_error or self._attempts > _MOST_ATTEMPTS / 2):
                break
            only_noise = math.hypot(errors.lag, errors.interpolation) < target_error / 2
            if not cut_off and growth <= _MOST_EXTENSION and only_noise:
                repeats = max(math.ceil(round_.repeats * (growth - 1)), 1)
            else:
                self._plan = self._plan if cut_off else self._longer_plan(errors, target_error, max(growth, 2))
                self._move_box()
                round_ = self._design()
                repeats = self._plan.repeats
        self._move_box()
        return errors._replace(spacing=max(errors.spacing, _CUT_OFF_SPACING)) if cut_off else errors

    def _longer_plan(self, errors: Errors, target_error: float, growth: float) -> RoundPlan:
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

    def _draw(self, tempering: float = 1.0) -> tuple[Floats, Ints]:
        """Draws of beta and the reach's cell, from the posterior raised to a power."""
        betas, positions = self.grid.tempered(tempering).draw(self._rng, POINTS).T
        return betas, self.grid.position_cells(positions)

    def _on_jump(self) -> bool:
        """Whether, at some draws from the posterior, some part of the graph is a mixture of disorder and order."""
        draws = self._draw(_FOCUS_TEMPERING)
        return any(between_modes(part.count_shares(*draws) / part.spans).any() for part in self.likelihood.parts)

    def _design(self, focused: bool = True) -> Round:
        """A round of the planned size. Its sweeps are `focused` on the last posterior, if that had the same parts."""
        plan = self._plan
        axis = ReachAxis(self._target.rule, self.box, plan.reach_nodes, plan.reach_cells)
        parts = [*map(FreePart, connected_parts(self._target, axis.nodes)), *self._labels.sums]
        sizes = [part.target.rows for part in parts]
        limits = [most_bonds(rows, self.box.beta_high) for rows in sizes]
        if focused and sizes == [part.rows for part in self.likelihood.parts]:
            draws = self._draw(_FOCUS_TEMPERING)
            schedules = [
                focused_schedule(part.counts, part.spans, part.count_shares(*draws), plan.bins, most, plan.with_field)
                for part, most in zip(self.likelihood.parts, limits, strict=True)
            ]
        else:
            schedules = [even_schedule(plan.bins, most) for most in limits]
        effort = Effort(plan.measurements, plan.sweeps_between)
        return Round(axis, parts, schedules, effort, math.ceil(_FEWEST_TASKS / len(axis.nodes)))

    def _measure(self, round_: Round, repeats: int, stage: str) -> None:
        """Add repeats to a round, and work out the posterior from all that it has."""
        parts, self._attempts = round_.measure(repeats, self._seeded, self._rng, stage)
        self._spent += self._attempts
        self.likelihood = MeasuredLikelihood(round_.axis, self._labels.agreement_at, parts)
        self.grid = self.likelihood.on_grid()

    def _move_box(self, piloting: bool = False) -> bool:
        """Close in on the posterior, or move out where it is cut off. Says whether the old box was about right."""
        if held := self._labels.held_box(self, piloting):
            self.box = held
            return True
        old = self.box
        region = self.grid.region(_KEPT_DROP)
        cut_off = self.cut_off(_KEPT_DROP)
        old_width, width = old.widths[POSITION], region.widths[POSITION]
        margins = np.where(cut_off[1:], old_width / 2, max(_MARGIN * width, (old_width / _MOST_ZOOM - width) / 2))
        ramped = Box(0.0, _BETA_HEADROOM * region.beta_high, *region[2:])
        self.box = widened(self._target, ramped, np.outer(margins, [0, 1]))
        narrowed = self.box.widths[POSITION] <= _SETTLED_WIDTH * old_width
        lowered = self.box.beta_high < old.beta_high / _MOST_ZOOM
        return not (cut_off.any() or narrowed or lowered)


def _growth(errors: Errors, wanted: float) -> float:
    """How many times more sweeps should bring the error down to what is wanted.

    The Monte Carlo error falls as 1 / sqrt(sweeps), and the lag as 1 / sweeps.
    """
    return _SAFETY * ((errors.monte_carlo / wanted) ** 2 + errors.lag / wanted)
