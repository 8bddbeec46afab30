"""Several chains side by side, run for a given length or until they have converged, and what they propose."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from knnbayes.samplers.grid import GridDensity
from knnbayes.samplers.labels.sampler import no_coalescence
from knnbayes.samplers.mcmc.diagnostics import LEAST_ESS, converged, diagnose
from knnbayes.samplers.mcmc.metropolis import ExactLikelihood, InterceptMoves, Moves, PseudoLikelihood, metropolis
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Target, intercepts_at, reaches_at
from knnbayes.support.arrays import Floats

FIRST_ITERATIONS, MOST_ITERATIONS = 2_000, 80_000
"""Over all chains."""
_ROW_SWEEPS_PER_BLOCK, _SHORTEST_BLOCK = 5_000_000, 10
"""A block is one call of the kernel, which cannot answer Ctrl-C."""
_TEMPERING = 0.8
"""Moves out of the tails are the noisiest. Proposing the tails a little too often makes up for that."""
_WALK_SCALES = (0.4, 2.5)
"""In standard deviations. No one scale suits every posterior, and a mixture needs no tuning."""
_WALKING_SHARE = 0.03
"""The random walk's share of the moves."""
_LONGEST_BLOCK = 1_000
"""Moves after which the independent proposals have their turn again."""


class Proposal:
    """Of beta and position. Each block of a chain draws from a rough posterior, and then takes a random walk.

    The walk is there in case the rough posterior misses some of the true one.
    """

    def __init__(
        self,
        rough: GridDensity,
        walk_covariance: Floats | None = None,
        walking_share: float = _WALKING_SHARE,
        longest_block: int = _LONGEST_BLOCK,
    ) -> None:
        self.longest_block = longest_block
        self._walking_share = walking_share
        self._walk_root = (
            np.diag(rough.moments()[1]) if walk_covariance is None else np.linalg.cholesky(walk_covariance)
        )
        self._grid = rough.tempered(_TEMPERING)
        self._cumulative = np.cumsum(self._grid.masses())

    def moves(self, point: Floats, count: int, rng: np.random.Generator) -> Moves:
        """A block for a chain at this point."""
        walking = rng.binomial(count, self._walking_share)
        cells = np.searchsorted(self._cumulative, rng.random(count - walking) * self._cumulative[-1])
        independent = self._grid.points_in(cells, rng)
        scales = np.exp(rng.uniform(np.log(_WALK_SCALES[0]), np.log(_WALK_SCALES[1]), (walking, 1)))
        steps = scales * rng.standard_normal((walking, 2)) @ self._walk_root.T
        log_densities = self.log_density(np.vstack([point[:FIRST_INTERCEPT], independent]))
        return Moves(np.ascontiguousarray(np.vstack([independent, steps])), log_densities[1:], float(log_densities[0]))

    def log_density(self, points: Floats) -> Floats:
        """Of the independent proposals, up to a constant."""
        logs = self._grid.log_density
        cells = np.floor((points - self._grid.box.lows) / self._grid.cell_sizes()).astype(np.int64)
        inside = ((cells >= 0) & (cells < logs.shape)).all(axis=1)
        return np.where(inside, logs[tuple(cells.T * inside)], -np.inf)


class Transition(NamedTuple):
    """How a chain moves."""

    likelihood: ExactLikelihood | PseudoLikelihood
    proposal: Proposal
    intercept_moves: InterceptMoves | None = None


class Chains:
    """The latest point of each chain, and its random stream."""

    def __init__(self, target: Target, starts: Floats, seeded: SeededWorkers) -> None:
        self.target = target
        self.points = np.array(starts, order="C")
        self._rngs = [seeded.new_rng() for _ in starts]
        self._workers = seeded.workers

    def run(self, transition: Transition, iterations: int, stage: str = "Sampling") -> Floats:
        """(chains, iterations, parameters) further draws."""
        draws = np.empty((len(self.points), iterations, self.points.shape[1]))
        steps = 1 + (transition.intercept_moves.steps if transition.intercept_moves else 0)
        row_sweeps = self.target.rows * transition.likelihood.sweeps * steps
        length = max(_ROW_SWEEPS_PER_BLOCK // row_sweeps, _SHORTEST_BLOCK)
        unreported = replace(self._workers, progress=None)
        for start in range(0, iterations, length):
            self._workers.report(stage, start, iterations)
            task = partial(self._advance, transition, draws[:, start : start + length])
            self.points = np.array(list(unreported.map(task, range(len(draws)), stage)))
        return draws

    def run_until_converged(
        self,
        transition: Transition,
        most_kept: int = MOST_ITERATIONS,
        adapt: Callable[[Transition, Floats], Transition] | None = None,
    ) -> Floats:
        """Chains longer than `most_kept` are thinned. `adapt` is given all the draws so far before each extension."""
        chains = len(self.points)
        longest = MOST_ITERATIONS // chains
        draws = self.run(transition, -(-FIRST_ITERATIONS // chains))
        while True:
            length = draws.shape[1]
            kept = draws if length <= most_kept else draws[:, np.linspace(0, length - 1, most_kept).astype(np.int64)]
            diagnoses = [diagnose(values) for values in parameter_values(self.target.rule, kept)]
            if length >= longest or all(map(converged, diagnoses)):
                return kept
            if adapt:
                transition = adapt(transition, draws)
            shortage = LEAST_ESS / min(diagnosis.ess or LEAST_ESS for diagnosis in diagnoses)
            wanted = min(int(length * np.clip(1.1 * shortage, 1.25, 3)), longest)
            draws = np.concatenate([draws, self.run(transition, wanted - length)], axis=1)

    def _advance(self, transition: Transition, draws: Floats, chain: int) -> Floats:
        """Fill one chain's draws, and return its last point."""
        likelihood, proposal, intercept_moves = transition
        point = self.points[chain]
        rng = self._rngs[chain]
        arguments = likelihood.arguments(self.target, point)
        for start in range(0, draws.shape[1], proposal.longest_block):
            block = draws[chain, start : start + proposal.longest_block]
            moves = proposal.moves(point, len(block), rng)
            if failed_beta := metropolis(self.target, moves, intercept_moves, point, block, rng, *arguments):
                raise no_coalescence(failed_beta)
            point = block[-1]
        return point


def parameter_values(rule: int, draws: Floats) -> list[Floats]:
    """From (chains, draws, parameters) points: the draws of beta, of the reach, and of any intercept of each class."""
    values = [draws[..., BETA], reaches_at(rule, draws[..., POSITION])]
    if draws.shape[-1] > FIRST_INTERCEPT:
        values += list(np.moveaxis(intercepts_at(draws), -1, 0))
    return values
