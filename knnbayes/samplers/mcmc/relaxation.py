"""How many sweeps an auxiliary chain needs, on this graph, to forget the observed labels that it starts from.

The quantity watched is the one in the exchange algorithm's acceptance ratio, beta' S'(w) - beta S(w), for moves from
the posterior's centre to four probes: at low and high beta, and at a short and a long reach.
"""

from operator import methodcaller
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import BETA, POSITION, Target, intercepts_at, reach_at
from knnbayes.support.arrays import Floats, Ints

MOST_SWEEPS = {"cluster": 256, "gibbs": 1024}
FEWEST_SWEEPS = 12
"""Drift too small to measure with so few chains still biases a long run, as enumeration shows at 4 sweeps."""
_FROM_OBSERVED = 40
"""Chains that start from the observed labels."""
_FROM_EACH_END = 4
"""Chains that start from one label everywhere, and as many from random labels."""
_DRIFT = 0.3
"""The drift that counts as settled, in standard deviations."""
_GAP = 2.0
"""The gap at which chains from order and from noise count as apart, in standard deviations."""
_LEAST_SD = 0.2
"""A change this small in a log ratio hardly matters, however steady the ratio is."""


class Relaxation(NamedTuple):
    sweeps: int
    """Twice the number after which the drift had gone, as what is left then shrinks about as much again."""
    settled: bool
    """Whether the drift did go, and chains started from order and from noise met."""


class _Probe:
    def __init__(self, target: Target, label_sampler: str, point: Floats, rng: np.random.Generator) -> None:
        self._beta = point[BETA]
        self._rng = rng
        reach = reach_at(target.rule, point[POSITION])
        self._sampler = LabelSampler(target, label_sampler, reach, intercepts_at(point, target.class_count))
        rows = len(self._sampler.labels)
        observed = np.tile(self._sampler.labels, (_FROM_OBSERVED, 1))
        ordered = np.zeros((_FROM_EACH_END, rows), np.int64)
        noisy = self._rng.integers(target.class_count, size=(_FROM_EACH_END, rows))
        self._labellings = np.vstack([observed, ordered, noisy])
        self._history = np.empty((len(self._labellings), 0))
        """(chains, checks) of the quantity watched."""

    def advance(self, sweeps: Ints, centre_beta: float, centre_weights: Weights) -> tuple[Floats, float]:
        """The drift that was left at each check so far, and the gap that now lies between the two ends."""
        checked = []
        for labelling in self._labellings:
            self._sampler.labels[:] = labelling
            checked.append(self._sampler.draw(np.full(len(sweeps), self._beta), sweeps, self._rng))
            labelling[:] = self._sampler.labels
        here, at_centre = self._sampler.agreements(np.vstack(checked), centre_weights)
        watched = self._beta * here - centre_beta * at_centre
        self._history = np.hstack([self._history, watched.reshape(-1, len(sweeps))])

        observed, ordered, noisy = np.split(self._history, [_FROM_OBSERVED, _FROM_OBSERVED + _FROM_EACH_END])
        sd = max(observed[:, -2:].std(), _LEAST_SD)
        drifts = (observed.mean(axis=0) - observed[:, -2:].mean()) / sd
        gap = abs(ordered[:, -2:].mean() - noisy[:, -2:].mean()) / sd
        return drifts * np.sign(drifts[:3].sum()), gap


def measure_relaxation(target: Target, draws: Floats, label_sampler: str, seeded: SeededWorkers) -> Relaxation:
    """Run chains at the probes, doubling their length until they have settled for two thirds of it.

    The probes are the `draws` of a rough posterior at the 2.5% and 97.5% points of beta and of the reach.
    """
    centre = draws.mean(axis=0)
    ends = (np.array([0.025, 0.975]) * len(draws)).astype(np.int64)
    chosen = np.concatenate([np.argsort(draws[:, parameter])[ends] for parameter in (BETA, POSITION)])
    probes = [_Probe(target, label_sampler, point, seeded.new_rng()) for point in draws[chosen]]
    centre_weights = target.weights_at(reach_at(target.rule, centre[POSITION]))
    most = MOST_SWEEPS[label_sampler]
    checks = np.empty(0, np.int64)
    steps = np.diff([0, 2, 3, 4, 6, 8, 12, 16])
    while True:
        checks = np.concatenate([checks, checks.max(initial=0) + np.cumsum(steps)])
        advance = methodcaller("advance", steps, centre[BETA], centre_weights)
        results = seeded.workers.map(advance, probes, "Measuring the sweeps needed")
        drifts, gaps = map(np.array, zip(*results, strict=True))
        by_parameter = drifts.reshape(2, 2, -1).mean(axis=1)
        drifting = np.flatnonzero((by_parameter > _DRIFT).any(axis=0))
        needed = int(checks[min(drifting[-1] + 1, len(checks) - 1) if len(drifting) else 0])
        settled = bool(3 * needed <= checks[-1] and gaps.max() < _GAP)
        if settled or checks[-1] >= 2 * most:
            return Relaxation(min(max(2 * needed, FEWEST_SWEEPS), most), settled)
        steps = np.full(2, checks[-1] // 2)
