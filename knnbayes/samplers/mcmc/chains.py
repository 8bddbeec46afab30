"""Several chains side by side, run for a given length or until they have converged, and what they propose."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from knnbayes.samplers.labels.sampler import no_coalescence
from knnbayes.samplers.mcmc.diagnostics import LEAST_ESS, converged, diagnose
from knnbayes.samplers.mcmc.metropolis import ExactLikelihood, Moves, metropolis
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Target, intercepts_at, reaches_at
from knnbayes.support.arrays import Floats

FIRST_ITERATIONS, MOST_ITERATIONS = 2_000, 80_000
"""Over all chains."""
_ROW_SWEEPS_PER_BLOCK, _SHORTEST_BLOCK = 5_000_000, 10
"""A block is one call of the kernel, which cannot answer Ctrl-C."""
_WALK_SCALES = (0.4, 2.5)
"""In standard deviations. No one scale suits every posterior, and a mixture needs no tuning."""
_WALKING_SHARE = 0.03
"""The random walk's share of the moves."""
_LONGEST_BLOCK = 1_000
"""Moves after which the independent proposals have their turn again."""


class Proposal:
    """Each block of a chain proposes draws from a rough posterior, and then takes a random walk.

    The walk is there in case the rough posterior misses some of the true one. `draw(rng, count)` gives the draws, and
    `log_density(points)` their density up to a constant.
    """

    def __init__(
        self,
        draw: Callable[[np.random.Generator, int], Floats],
        log_density: Callable[[Floats], Floats],
        walk_covariance: Floats,
    ) -> None:
        self._draw = draw
        self._log_density = log_density
        self._walk_root = np.linalg.cholesky(2 * walk_covariance / len(walk_covariance))

    def moves(self, point: Floats, count: int, rng: np.random.Generator) -> Moves:
        """A block for a chain at this point."""
        walking = rng.binomial(count, _WALKING_SHARE)
        independent = self._draw(rng, count - walking)
        scales = np.exp(rng.uniform(np.log(_WALK_SCALES[0]), np.log(_WALK_SCALES[1]), (walking, 1)))
        steps = scales * rng.standard_normal((walking, len(point))) @ self._walk_root.T
        log_densities = self.log_density(np.vstack([point, independent]))
        return Moves(np.ascontiguousarray(np.vstack([independent, steps])), log_densities[1:], float(log_densities[0]))

    def log_density(self, points: Floats) -> Floats:
        return self._log_density(points)


class Chains:
    """The latest point of each chain, and its random stream."""

    def __init__(
        self, target: Target, likelihood: ExactLikelihood, proposal: Proposal, starts: Floats, seeded: SeededWorkers
    ) -> None:
        self._likelihood = likelihood
        self._proposal = proposal
        self.target = target
        self.points = np.array(starts, order="C")
        self._rngs = [seeded.new_rng() for _ in starts]
        self._workers = seeded.workers

    def run(self, iterations: int, stage: str = "Sampling") -> Floats:
        """(chains, iterations, parameters) further draws."""
        draws = np.empty((len(self.points), iterations, self.points.shape[1]))
        row_sweeps = self.target.rows * self._likelihood.sweeps
        length = max(_ROW_SWEEPS_PER_BLOCK // row_sweeps, _SHORTEST_BLOCK)
        unreported = replace(self._workers, progress=None)
        for start in range(0, iterations, length):
            self._workers.report(stage, start, iterations)
            task = partial(self._advance, draws[:, start : start + length])
            self.points = np.array(list(unreported.map(task, range(len(draws)), stage)))
        return draws

    def run_until_converged(self) -> Floats:
        chains = len(self.points)
        longest = MOST_ITERATIONS // chains
        draws = self.run(-(-FIRST_ITERATIONS // chains))
        while True:
            length = draws.shape[1]
            diagnoses = [diagnose(values) for values in parameter_values(self.target, draws)]
            if length >= longest or all(map(converged, diagnoses)):
                return draws
            shortage = LEAST_ESS / min(diagnosis.ess or LEAST_ESS for diagnosis in diagnoses)
            wanted = min(int(length * np.clip(1.1 * shortage, 1.25, 3)), longest)
            draws = np.concatenate([draws, self.run(wanted - length)], axis=1)

    def _advance(self, draws: Floats, chain: int) -> Floats:
        """Fill one chain's draws, and return its last point."""
        point = self.points[chain]
        rng = self._rngs[chain]
        arguments = self._likelihood.arguments(self.target, point)
        for start in range(0, draws.shape[1], _LONGEST_BLOCK):
            block = draws[chain, start : start + _LONGEST_BLOCK]
            moves = self._proposal.moves(point, len(block), rng)
            if failed_beta := metropolis(self.target, moves, point, block, rng, *arguments):
                raise no_coalescence(failed_beta)
            point = block[-1]
        return point


def parameter_values(target: Target, draws: Floats) -> list[Floats]:
    """From (chains, draws, parameters) points: the draws of beta, of the reach, and of any intercept of each class."""
    values = [draws[..., BETA], reaches_at(target.rule, draws[..., POSITION])]
    if draws.shape[-1] > FIRST_INTERCEPT:
        values += list(np.moveaxis(intercepts_at(draws, target.class_count), -1, 0))
    return values
