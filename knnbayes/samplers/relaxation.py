"""How many sweeps an auxiliary chain needs, on this graph, to forget the observed labels that it starts from.

The quantity watched is the one in the exchange algorithm's acceptance ratio, beta' S'(w) - beta S(w), for moves from
the posterior's centre to probes two standard deviations away.
"""

from operator import methodcaller
from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import Weights, weights_at
from knnbayes.samplers.labels.auxiliary import LabelSampler
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Target, reaches_at
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.workers import Workers

MOST_SWEEPS = {"cluster": 256, "gibbs": 1024}
_FROM_OBSERVED, _FROM_EACH_END = 40, 4
_DRIFT, _GAP = 0.3, 2.0
"""In standard deviations: the drift that counts as settled, and the gap at which the two ends count as apart."""
_FEWEST_SWEEPS = 12
"""Drift too small to measure with so few chains still biases a long run, as enumeration shows at 4 sweeps."""


class Relaxation(NamedTuple):
    sweeps: int
    """Twice the number after which the drift had gone, as what is left then shrinks about as much again."""
    settled: bool
    """Whether the drift did go, and chains started from order and from noise met."""


class _Probe:
    def __init__(self, target: Target, label_sampler: str, point: Floats, seed: np.random.SeedSequence) -> None:
        self._beta, self._rng = point[0], np.random.default_rng(seed)
        self._sampler = LabelSampler(target, label_sampler, reaches_at(target.rule, point[1:])[0])
        observed = self._sampler.state.observed
        self._labellings = np.tile(observed, (_FROM_OBSERVED + 2 * _FROM_EACH_END, 1))
        self._labellings[_FROM_OBSERVED:] = 0
        self._labellings[-_FROM_EACH_END:] = self._rng.integers(
            target.class_count, size=(_FROM_EACH_END, len(observed))
        )
        self._history = np.empty((len(self._labellings), 0))

    def advance(self, sweeps: Ints, centre_beta: float, centre: Weights) -> tuple[Floats, float]:
        """The drift that was left at each check so far, and the gap that now lies between the two ends."""
        traces, labels = [], self._sampler.state.labels
        for labelling in self._labellings:
            labels[:] = labelling
            traces.append(self._sampler.trace(np.full(len(sweeps), self._beta), sweeps, self._rng, centre))
            labelling[:] = labels
        self._history = np.hstack([self._history, np.array(traces) @ [self._beta, -centre_beta]])
        observed, ordered, noisy = np.split(self._history, [_FROM_OBSERVED, _FROM_OBSERVED + _FROM_EACH_END])
        # A change of 0.2 in a log ratio hardly matters, however steady the ratio is.
        spread = max(observed[:, -2:].std(), 0.2)
        drifts = (observed.mean(axis=0) - observed[:, -2:].mean()) / spread
        return drifts * np.sign(drifts[:3].sum()), abs(ordered[:, -2:].mean() - noisy[:, -2:].mean()) / spread


def measure_relaxation(
    target: Target, rough: Surface, label_sampler: str, seeds: np.random.SeedSequence, workers: Workers
) -> Relaxation:
    centre, spreads = rough.moments()
    bounds = np.reshape(target.prior, (2, 2)) + np.array([1e-9, -1e-9])
    points = np.clip(centre + 2 * spreads * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]), *bounds.T)
    probes = [_Probe(target, label_sampler, *pair) for pair in zip(points, seeds.spawn(4), strict=True)]
    weights = weights_at(target.graph, target.rule, reaches_at(target.rule, centre[1:])[0])

    most = MOST_SWEEPS[label_sampler]
    checks, steps = np.empty(0, np.int64), np.diff([0, 2, 3, 4, 6, 8, 12, 16])
    while True:
        checks = np.concatenate([checks, checks.max(initial=0) + np.cumsum(steps)])
        advance = methodcaller("advance", steps, centre[0], weights)
        results = workers.map(advance, probes, "Measuring the sweeps needed")
        drifts, gaps = map(np.array, zip(*results, strict=True))
        drifting = np.flatnonzero((drifts.reshape(2, 2, -1).mean(axis=1) > _DRIFT).any(axis=0))
        needed = int(checks[min(drifting[-1] + 1, len(checks) - 1) if len(drifting) else 0])
        settled = bool(3 * needed <= checks[-1] and gaps.max() < _GAP)
        if settled or checks[-1] >= 2 * most:
            return Relaxation(min(max(2 * needed, _FEWEST_SWEEPS), most), settled)
        steps = np.full(2, checks[-1] // 2)
