"""Run several chains side by side, for a given length or until they have converged."""

from dataclasses import replace
from functools import partial

import numpy as np

from knnbayes.samplers.diagnostics import LEAST_ESS, converged, diagnose
from knnbayes.samplers.exchange import advance_exchange
from knnbayes.samplers.labels.auxiliary import LABEL_SAMPLERS, no_coalescence
from knnbayes.samplers.labels.bonds import links_at
from knnbayes.samplers.labels.state import observed_labelling
from knnbayes.samplers.metropolis import Position, move_from, proposal_from
from knnbayes.samplers.moller import advance_moller
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers

CHAIN_METHODS = {"exchange": advance_exchange, "moller": advance_moller}
FIRST_DRAWS, MOST_DRAWS = 2_000, 80_000
"""Over all chains."""
_ROW_SWEEPS_PER_BLOCK = 5_000_000


class Chains:
    def __init__(
        self,
        target: Target,
        rough: Surface,
        method: str,
        label_sampler: str,
        sweeps: int,
        seeds: list[np.random.SeedSequence],
        workers: Workers,
    ) -> None:
        self._target, self._proposal, self._workers = target, proposal_from(rough), workers
        self._step, self._move = CHAIN_METHODS[method], move_from(target.graph, rough, sweeps)
        self._switches = LABEL_SAMPLERS[label_sampler]
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        # Starts are spread twice as widely as the posterior, so that R-hat can see chains that do not mix.
        spread_out = Surface(rough.box, rough.log_density / 4)
        self._positions = [Position(*spread_out.draw(rng, 1)[0].tolist()) for rng in self._rngs]

    def run(self, iterations: int, adapt: bool = False) -> Floats:
        """(chains, iterations, 2) further draws of beta and position."""
        draws = np.empty((len(self._rngs), iterations, 2))
        block = max(_ROW_SWEEPS_PER_BLOCK // (int(self._target.graph.sizes.sum()) * self._move.sweeps), 20)
        stage, unreported = "Burn-in" if adapt else "Sampling", replace(self._workers, progress=None)
        for start in range(0, iterations, block):
            self._workers.report(stage, start, iterations)
            task = partial(self._advance, draws[:, start : start + block], adapt)
            self._positions = list(unreported.map(task, range(len(draws)), stage))
        return draws

    def run_until_converged(self) -> Floats:
        chains = len(self._rngs)
        draws = self.run(-(-FIRST_DRAWS // chains))
        while (length := draws.shape[1]) < MOST_DRAWS // chains:
            reports = [diagnose(draws[..., 0]), diagnose(reaches_at(self._target.rule, draws[..., 1]))]
            if all(map(converged, reports)):
                break
            shortage = LEAST_ESS / min(report.ess or LEAST_ESS for report in reports)
            wanted = min(int(length * np.clip(1.1 * shortage, 1.25, 3)), MOST_DRAWS // chains)
            draws = np.concatenate([draws, self.run(wanted - length)], axis=1)
        return draws

    def _advance(self, draws: Floats, adapt: bool, chain: int) -> Position:
        start, rng = self._positions[chain], self._rngs[chain]
        graph, rule, class_count, _ = self._target
        positions = [start.position] * 2 + [self._move.centre_position] * (self._step is advance_moller)
        links = tuple(links_at(graph, rule, reach) for reach in reaches_at(rule, np.array(positions)))
        position, coalesced = self._step(
            self._target,
            self._proposal,
            self._move,
            start,
            observed_labelling(graph, class_count),
            links,
            adapt,
            draws[chain],
            rng,
            *self._switches,
        )
        if not coalesced:
            raise no_coalescence(position.beta)
        return position
