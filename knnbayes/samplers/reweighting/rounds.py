"""The exact posterior from rounds of reweighting.

Each round draws labellings at points from the last round's posterior, and samples the posterior under their Monte Carlo
likelihood. Rounds go on until the labellings cover the posterior, and its measured error is small.

Sweeps at a fixed beta stay on their side of the jump from disorder to order. Where that shows, the references become
sweeps at fixed numbers of bonds K, which reach the states between the two sides. Their energy is K log S.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import NEAREST
from knnbayes.samplers.grid import ROUGH_RULES, ReachAxis
from knnbayes.samplers.labels.agreement import agreements, class_counts, observed_labelling
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.mcmc.walkers import WALKERS, Walkers, normal_starts
from knnbayes.samplers.microcanonical.errors import POSTERIOR_GOAL, Errors
from knnbayes.samplers.pseudo import Peak
from knnbayes.samplers.reweighting.likelihood import MonteCarloLikelihood, fit_likelihood
from knnbayes.samplers.reweighting.scoring import find_mode
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Box, Target, intercepts_at, widened
from knnbayes.support.arrays import Floats, Ints

_MOST_ROUNDS = 12
_FEWEST_LABELLINGS, _MOST_LABELLINGS = 4, 32
"""At each reference."""
_FEWEST_BETWEEN, _MOST_BETWEEN = 3, 12
"""Sweeps from one labelling to the next. Labels decorrelate in about as many as there are classes."""
_SETTLING = 8
"""A run of sweeps first makes this many times as many, to forget its start."""
_MOST_ROW_SWEEPS = 2e9
"""No round starts once the sweeps, times the rows, have come to this."""
_SMOOTH_NODES, _ROUGH_NODES, _CELLS = 9, 33, 256
_WIDEST_GAP = 0.25
"""Between the nodes of a smooth kernel, in log rho."""
_MARGIN = 0.3
"""The nodes go this share of the references' range beyond them, and a whole range more where that was too little."""
_MOST_BEYOND = 0.03
"""A round is done again if this share of its posterior lies beyond the references, at an end of beta or the reach."""
_SCARCE = 0.25
"""A point is scarcely covered if it rests on fewer effective labellings than 1 over this. Many classes bring that."""
_ERROR_WHERE_SCARCE = 0.4
"""In standard deviations, were all of the posterior scarcely covered. Tables with a known Z show about this."""
_MOST_ENTRIES_AT_ONCE = 60_000_000
"""Each thread has its own weights. The threads times the graph's entries are held to this, which bounds the memory."""


class _Plan(NamedTuple):
    labellings: int
    between: int
    """Sweeps from one labelling to the next."""
    refinement: int = 1
    """Of the nodes."""
    crossed: tuple[float, float] | None = None
    """The range of S that sweeps at fixed numbers of bonds must cross, if the posterior lies on the jump."""


def reweighted_posterior(
    target: Target, peak: Peak, with_intercepts: bool, seeded: SeededWorkers
) -> tuple[Walkers, Errors]:
    """Walkers in the posterior, and the error that log Z leaves in it. `peak` is the pseudo-likelihood's."""
    jobs = min(seeded.workers.jobs, max(_MOST_ENTRIES_AT_ONCE // len(target.graph.neighbours), 1))
    seeded = seeded._replace(workers=replace(seeded.workers, jobs=jobs))
    rng = seeded.new_rng()
    points = normal_starts(target, *find_mode(target, peak, with_intercepts, seeded), rng)
    labellings = np.clip(round(2 ** (points.shape[1] / 4)), _FEWEST_LABELLINGS, _MOST_LABELLINGS)
    plan = _Plan(int(labellings), min(max(target.class_count, _FEWEST_BETWEEN), _MOST_BETWEEN))
    beyond = np.zeros((2, 2))
    spent = 0
    for number in range(1, _MOST_ROUNDS + 1):
        axis = _axis(target, points, beyond[:, POSITION] > _MOST_BEYOND, plan.refinement)
        likelihood, falling = _measure(target, axis, points, plan, seeded, f"Measuring log Z, round {number}")
        spent += WALKERS * (plan.labellings + 1) * plan.between * target.rows
        walkers = Walkers(likelihood.log_density, points, rng)
        references, points = points, walkers.settle()
        errors, sticks = likelihood.errors(points, falling, rng)
        beyond = np.mean([points < references.min(axis=0), points > references.max(axis=0)], axis=1)[
            :, :FIRST_INTERCEPT
        ]
        scarce = np.mean((likelihood.weights(points)[0] ** 2).sum(axis=1) > _SCARCE)
        errors = errors._replace(monte_carlo=math.hypot(errors.monte_carlo, _ERROR_WHERE_SCARCE * scarce))
        is_placed = beyond.max() <= _MOST_BEYOND
        if (is_placed and errors.total <= POSTERIOR_GOAL.accepted) or spent > _MOST_ROW_SWEEPS:
            break
        if sticks and target.class_count > 2 and not plan.crossed:
            seen = likelihood.terms[len(axis.nodes) // 2]
            plan = plan._replace(crossed=(seen.min(), seen.max()))
        elif sticks:
            plan = plan._replace(between=4 * plan.between)
        elif errors.interpolation > max(errors.monte_carlo, POSTERIOR_GOAL.sought) and plan.refinement < 4:
            plan = plan._replace(refinement=2 * plan.refinement)
        elif is_placed and plan.labellings == _MOST_LABELLINGS:
            break
        elif is_placed:
            growth = np.clip(1.3 * (errors.total / POSTERIOR_GOAL.accepted) ** 2, 1.5, 4)
            plan = plan._replace(labellings=min(math.ceil(growth * plan.labellings), _MOST_LABELLINGS))
    # A share c of the posterior beyond the references counts as an error of 2 c.
    return walkers, errors if is_placed else errors._replace(spacing=max(errors.spacing, 8 * beyond.max()))


def _axis(target: Target, points: Floats, is_cut_off: np.ndarray, refinement: int) -> ReachAxis:
    """Nodes around the positions of these points, with more room at an end that cut the posterior off."""
    positions = points[:, POSITION]
    margins = (np.ptp(positions) + (target.rule == NEAREST)) * (_MARGIN + is_cut_off)
    box = widened(target, Box(*target.prior[:2], positions.min(), positions.max()), np.outer(margins, [0, 1]))
    smooth = max(_SMOOTH_NODES, math.ceil(box.widths[POSITION] / _WIDEST_GAP) + 1)
    return ReachAxis(target.rule, box, refinement * (_ROUGH_NODES if target.rule in ROUGH_RULES else smooth), _CELLS)


def _measure(
    target: Target, axis: ReachAxis, points: Floats, plan: _Plan, seeded: SeededWorkers, stage: str
) -> tuple[MonteCarloLikelihood, Floats]:
    """Draw labellings at these points, each moved to the nearest node. Also gives each one's direction, as 1 or -1."""
    rng = seeded.new_rng()
    nodes = np.abs(np.log(axis.cells[axis.cells_at(points[:, POSITION]), None] / axis.nodes)).argmin(axis=1)
    betas = points[:, BETA]
    intercepts = intercepts_at(points, target.class_count)
    falling = np.resize([1.0, -1.0], len(points))
    state = observed_labelling(target.graph, target.class_count)
    labellings = np.empty((len(points), plan.labellings, target.rows), np.min_scalar_type(target.class_count))
    bonds = np.zeros(len(points), np.int64)
    if plan.crossed:
        observed = np.array([target.agreement_at(reach) for reach in axis.nodes])[nodes]
        bonds[:] = betas * np.maximum(observed + rng.uniform(*plan.crossed, len(points)), 0) + 1

    def draw_at(node: int, seed: Seed) -> None:
        """One run of sweeps falls through the node's references from order, and one rises through them from noise."""
        rng = np.random.default_rng(seed)
        sampler = LabelSampler(target, "cluster", axis.nodes[node])
        for direction in (1, -1):
            own = np.flatnonzero((nodes == node) & (falling == direction))
            sampler.labels[:] = 0 if direction == 1 else np.append(0, rng.permutation(state.observed[1:]))
            sweeps = np.full(plan.labellings, plan.between)
            sweeps[0] *= _SETTLING
            for reference in own[np.argsort(-direction * (bonds + betas)[own])]:
                sampler.intercepts[:] = intercepts[reference]
                if plan.crossed:
                    labellings[reference] = sampler.draw_with_bonds(bonds[reference], sweeps, rng)
                else:
                    labellings[reference] = sampler.draw(np.full(len(sweeps), betas[reference]), sweeps, rng)
                sweeps[0] = 2 * plan.between

    list(seeded.map(draw_at, np.unique(nodes).tolist(), stage))
    everyone: Ints = np.vstack([state.observed.astype(labellings.dtype), labellings.reshape(-1, target.rows)])

    def agreements_at(reaches: Floats) -> Floats:
        return agreements(target.graph, [*map(target.weights_at, reaches)], state, everyone)

    triples = np.array_split(axis.nodes, math.ceil(len(axis.nodes) / 3))
    at_nodes = np.vstack(list(seeded.workers.map(agreements_at, triples, f"{stage}, sums")))
    statistics = np.vstack([at_nodes, class_counts(everyone, target.class_count)])
    statistics = statistics[:, 1:] - statistics[:, :1]
    if plan.crossed:
        energies = bonds[:, None] * np.log(np.maximum(at_nodes[nodes, 1:], 1e-9) / at_nodes[nodes, :1])
    else:
        energies = betas[:, None] * statistics[nodes]
    return fit_likelihood(target, axis, statistics, energies + intercepts @ statistics[len(at_nodes) :]), falling
