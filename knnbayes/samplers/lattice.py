"""log Z on a lattice of beta and reach, from the mean agreement of labellings drawn at each node.

Two identities link neighbouring nodes. Along beta, d log Z / d beta = E[S]. Between two reaches, blending their
weights as (1 - t) W + t W' gives d log Z / dt = beta E[S' - S]. log Z is the weighted least-squares fit to all links.
"""

from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.interpolate on first use, which spares other methods its import

from knnbayes.neighbours.weights import weights_at
from knnbayes.samplers.labels.auxiliary import LabelSampler
from knnbayes.samplers.reaches import ReachAxis, every_other
from knnbayes.samplers.surface import Surface, cell_centres
from knnbayes.samplers.target import Box, Target
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers

HEATING, COOLING = range(2)
"""A pass that starts from one label everywhere and lowers beta, and one that starts from noise and raises it."""
_OWN, _TO_PREVIOUS, _TO_NEXT = range(3)
_CELLS = 128
"""Along each axis of the surface: at least ten to a posterior standard deviation."""
_FIRST_SETTLING = 3
"""A pass starts far from equilibrium, so its first node settles this many more times."""
_LEAST_VARIANCE, _LEAST_BEND, _LEAST_ERROR = 1.0, 0.1, 1e-4
"""Floors on the variance of S, on that of beta (S' - S) for each unit of beta, and on a link's. A few draws that
happen to agree would otherwise give a link infinite weight."""
_DOUBTED_CURVATURE, _DOUBTED_CHANGE = 1 / 2, 1 / 10
"""A link's quadrature error is taken as this share of the correction to the trapezium rule along beta, and of the
integrand's change between reaches. Links across a jump then count for little."""


class Effort(NamedTuple):
    """What one pass spends at each node."""

    settling_sweeps: int
    measurements: int
    sweeps_between: int


class Lattice:
    def __init__(self, target: Target, box: Box, beta_nodes: int, reach_nodes: int, label_sampler: str) -> None:
        self._target, self._label_sampler, self.box = target, label_sampler, box
        self.betas = np.linspace(*box[:2], beta_nodes)
        self._axis = ReachAxis(target, *box[2:], reach_nodes, _CELLS, {})
        self.reaches = self._axis.nodes

    def measure(self, effort: Effort, seeds: np.random.SeedSequence, workers: Workers, stage: str) -> Floats:
        """(passes, measurements, betas, reaches, 3): S, and its change under the previous and the next reach."""
        tasks = list(enumerate(seeds.spawn(len(self.reaches))))
        return np.stack(list(workers.map(lambda task: self._measure_reach(*task, effort), tasks, stage)), axis=3)

    def _measure_reach(self, index: int, seed: np.random.SeedSequence, effort: Effort) -> Floats:
        target, rng = self._target, np.random.default_rng(seed)
        sampler = LabelSampler(target, self._label_sampler, self.reaches[index])
        sides = [
            weights_at(*target[:2], r) for r in self.reaches[np.clip([index - 1, index + 1], 0, len(self.reaches) - 1)]
        ]
        sweeps = np.full((len(self.betas), effort.measurements), effort.sweeps_between)
        sweeps[:, 0] += effort.settling_sweeps
        sweeps[0, 0] += _FIRST_SETTLING * effort.settling_sweeps
        passes, labels = [], sampler.state.labels
        for order, classes_at_start in ((slice(None, None, -1), 1), (slice(None), target.class_count)):
            labels[:] = rng.integers(classes_at_start, size=len(labels))
            trace = sampler.trace(np.repeat(self.betas[order], effort.measurements), sweeps.ravel(), rng, *sides)
            trace[:, _TO_PREVIOUS:] -= trace[:, [_OWN]]
            passes.append(trace.reshape(*sweeps.shape, 3)[order].swapaxes(0, 1))
        return np.array(passes)

    def surface(self, measured: Floats, thinned: bool = False) -> Surface:
        """The posterior. If `thinned`, it is interpolated from every other node, to show what the spacing costs."""
        samples = measured.reshape(-1, *measured.shape[-3:])
        means = samples.mean(axis=0)
        log_z = self._log_normalisers(means, samples.var(axis=0), len(samples))
        rows = every_other(len(log_z)) if thinned else np.arange(len(log_z))
        betas = cell_centres(*self.box[:2], _CELLS)
        log_z = scipy.interpolate.CubicHermiteSpline(self.betas[rows], log_z[rows], means[rows, :, _OWN])(betas)
        log_likelihoods = np.outer(betas, self._axis.observed(thinned)) - log_z @ self._axis.interpolation(thinned).T
        return Surface(self.box, log_likelihoods)

    def _log_normalisers(self, means: Floats, variances: Floats, count: int) -> Floats:
        step, betas, own = self.betas[1] - self.betas[0], self.betas[:, None], means[..., _OWN]
        rises = np.diff(scipy.interpolate.PchipInterpolator(self.betas, own).antiderivative()(self.betas), axis=0)
        curvature = rises - step * (own[1:] + own[:-1]) / 2
        rise_errors = step**2 * (variances[1:, :, _OWN] + variances[:-1, :, _OWN] + _LEAST_VARIANCE) / count
        rise_errors += (_DOUBTED_CURVATURE * curvature) ** 2

        before, after = betas * means[:, :-1, _TO_NEXT], -betas * means[:, 1:, _TO_PREVIOUS]
        bend_before, bend_after = betas**2 * variances[:, :-1, _TO_NEXT], betas**2 * variances[:, 1:, _TO_PREVIOUS]
        # The trapezium rule with Euler and Maclaurin's end correction: the integrand's slope is its variance.
        shifts = (before + after) / 2 + (bend_before - bend_after) / 12
        shift_errors = (bend_before + bend_after + _LEAST_BEND * betas + _LEAST_ERROR) / (2 * count)
        shift_errors += (_DOUBTED_CHANGE * (after - before)) ** 2

        nodes = np.arange(own.size).reshape(own.shape)
        starts = np.concatenate([nodes[:-1], nodes[:, :-1]], axis=None)
        ends = np.concatenate([nodes[1:], nodes[:, 1:]], axis=None)
        precisions = 1 / np.concatenate([rise_errors, shift_errors], axis=None)
        pulls = precisions * np.concatenate([rises, shifts], axis=None)
        laplacian = np.zeros((own.size, own.size))
        laplacian[starts, ends] = laplacian[ends, starts] = -precisions
        laplacian -= np.diag(laplacian.sum(axis=1))
        laplacian[0, 0] += 1
        net_pulls = np.bincount(ends, pulls, own.size) - np.bincount(starts, pulls, own.size)
        return np.linalg.solve(laplacian, net_pulls).reshape(own.shape)
