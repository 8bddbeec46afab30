"""Path sampling: log Z on a lattice of beta and the reach around the posterior, and how well it was measured.

Two identities link neighbouring nodes. Along beta, d log Z / d beta = E[S]. Between two reaches, blending their
weights as (1 - t) W + t W' gives d log Z / dt = beta E[S' - S]. log Z is the least-squares fit to all the links.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.interpolate on first use, which spares other methods its import

from knnbayes.samplers.grid import GridDensity, ReachAxis, cell_centres, every_other
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.lattice import OWN, TO_NEXT, TO_PREVIOUS, Measured, fit_lattice, trapezium
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import Box, Target, widened
from knnbayes.support.arrays import Floats

_FALLING, _RISING = range(2)
"""A pass that starts from one label everywhere and lowers beta, and one that starts from noise and raises it."""
_BETA_NODES = 17
_MOST_REACH_NODES = 21
"""About two nodes to a standard deviation. The counts are odd, so that every other node spans the same box."""
_CELLS = 128
"""Along each axis of the grid: at least ten to a posterior standard deviation."""
_MEASUREMENTS = 10
"""By one pass at each node."""
_SWEEPS_BETWEEN = 4
_SETTLING_SWEEPS = 10
"""Before a node's first measurement."""
_FIRST_SETTLING_SWEEPS = 30
"""A pass starts far from equilibrium, so its first node has these too."""
_FEWEST_ROUNDS = 4
"""The fewest whose spread says something about the error."""
_MOST_ROUNDS = 24
_ERROR_SOUGHT = 0.04
"""In posterior standard deviations: less than the Monte Carlo error of 400 effective draws."""
_DROP = 9.0
"""The lattice covers all that lies within this of the rough posterior's highest log density."""
_MARGIN = 0.1
"""The rough posterior may be a little misplaced, so the lattice is wider by this share on each side."""
_LEAST_VARIANCE = 1.0
"""A floor on the variance of S. A few draws that happen to agree would otherwise give a link infinite weight."""
_LEAST_BLEND_VARIANCE = 0.1
"""The same for the variance of beta (S' - S), for each unit of beta."""
_LEAST_LINK_VARIANCE = 1e-4
"""The same at beta = 0."""
_CURVATURE_ERROR = 1 / 2
"""Along beta, a link's quadrature error is taken as this share of the correction to the trapezium rule."""
_CHANGE_ERROR = 1 / 10
"""Between reaches, it is this share of the integrand's change. Links across a jump then count for little."""
_FLAT_PRECISION = 1e-6


class PathEstimate(NamedTuple):
    """The errors are shifts of a posterior mean, in posterior standard deviations, for the worse parameter."""

    posterior: GridDensity
    monte_carlo_error: float
    spacing_error: float
    """From leaving out every other node."""
    hysteresis: float
    """Between the passes that lower beta and those that raise it. Sweeps that stick make it large."""


def path_posterior(
    target: Target, rough: GridDensity, label_sampler: str, sweeps: int | None, seeded: SeededWorkers
) -> PathEstimate:
    """Measure the whole lattice in rounds, until the posterior means of the rounds agree well enough."""
    region = rough.region(_DROP)
    box = widened(target, region, _MARGIN * region.widths)
    lattice = _Lattice(target, box, label_sampler, sweeps or _SWEEPS_BETWEEN)
    rounds, round_means = [], []
    for count in range(1, _MOST_ROUNDS + 1):
        rounds.append(lattice.measure(seeded, f"Path sampling, round {count}"))
        round_means.append(lattice.posterior(rounds[-1]).moments()[0])
        if count >= _FEWEST_ROUNDS:
            measured = np.array(rounds)
            posterior = lattice.posterior(measured)
            means, sds = posterior.moments()
            error = _worst(np.std(round_means, axis=0, ddof=1) / np.sqrt(count), sds)
            if error <= _ERROR_SOUGHT:
                break
    falling = lattice.posterior(measured[:, _FALLING]).moments()[0]
    rising = lattice.posterior(measured[:, _RISING]).moments()[0]
    thinned = lattice.posterior(measured, thinned=True).moments()[0]
    return PathEstimate(posterior, error, _worst(thinned - means, sds), _worst(falling - rising, sds))


def _worst(shifts: Floats, sds: Floats) -> float:
    """The largest shift of a parameter's mean, in its standard deviations."""
    return float(np.max(np.abs(shifts) / sds))


class _Lattice:
    def __init__(self, target: Target, box: Box, label_sampler: str, sweeps_between: int) -> None:
        self._target = target
        self._agreement_at = cache(target.agreement_at)
        self._label_sampler = label_sampler
        self._betas = np.linspace(box.beta_low, box.beta_high, _BETA_NODES)
        self._axis = ReachAxis(target.rule, box, _MOST_REACH_NODES, _CELLS)
        # The sweeps before each measurement, with a row for each beta in the order of their visits.
        self._sweeps = np.full((_BETA_NODES, _MEASUREMENTS), sweeps_between)
        self._sweeps[:, 0] += _SETTLING_SWEEPS
        self._sweeps[0, 0] += _FIRST_SETTLING_SWEEPS

    def measure(self, seeded: SeededWorkers, stage: str) -> Floats:
        """(passes, measurements, betas, reaches, 3): S, and its change under the previous and the next reach."""
        return np.stack(list(seeded.map(self._measure_reach, range(len(self._axis.nodes)), stage)), axis=3)

    def _measure_reach(self, node: int, seed: Seed) -> Floats:
        """(passes, measurements, betas, 3): one reach's part of `measure`, as beta falls and as it rises."""
        rng = np.random.default_rng(seed)
        own, *sides = self._axis.with_neighbours(node)
        sampler = LabelSampler(self._target, self._label_sampler, own)
        side_weights = [self._target.weights_at(reach) for reach in sides]
        passes = []
        for order, classes_at_start in ((slice(None, None, -1), 1), (slice(None), self._target.class_count)):
            sampler.labels[:] = rng.integers(classes_at_start, size=len(sampler.labels))
            labellings = sampler.draw(np.repeat(self._betas[order], _MEASUREMENTS), self._sweeps.ravel(), rng)
            measured = sampler.agreements(labellings, *side_weights).T
            measured[:, [TO_PREVIOUS, TO_NEXT]] -= measured[:, [OWN]]
            passes.append(measured.reshape(_BETA_NODES, _MEASUREMENTS, 3)[order].swapaxes(0, 1))
        return np.array(passes)

    def posterior(self, measured: Floats, thinned: bool = False) -> GridDensity:
        """The log posterior under the uniform prior, beta S(y) - log Z, interpolated from the lattice to a fine grid.

        If `thinned`, every other node is left out, to show what the spacing costs.
        """
        samples = measured.reshape(-1, *measured.shape[-3:])
        means = samples.mean(axis=0)
        log_z = self._log_z(means, samples.var(axis=0), len(samples))
        kept = every_other(_BETA_NODES) if thinned else np.arange(_BETA_NODES)
        betas = cell_centres(*self._axis.box[:2], _CELLS)
        log_z = scipy.interpolate.CubicHermiteSpline(self._betas[kept], log_z[kept], means[kept, :, OWN])(betas)
        observed = self._axis.in_cells(self._agreement_at, thinned)
        return GridDensity(self._axis.box, np.outer(betas, observed) - log_z @ self._axis.interpolation(thinned).T)

    def _log_z(self, means: Floats, variances: Floats, count: int) -> Floats:
        """(betas, reaches), up to a constant, from the means and the variances of `count` measurements at each node."""
        step = self._betas[1] - self._betas[0]
        agreements = means[..., OWN]
        integrals = scipy.interpolate.PchipInterpolator(self._betas, agreements).antiderivative()(self._betas)
        along = np.diff(integrals, axis=0)
        curvature = along - step * _bin_means(agreements)
        along_variances = step**2 * (2 * _bin_means(variances[..., OWN]) + _LEAST_VARIANCE) / count
        along_variances += (_CURVATURE_ERROR * curvature) ** 2

        # The integrand in t is beta E[S' - S], and its slope is the variance of beta (S' - S).
        betas = self._betas[:, None]
        start = betas * means[:, :-1, TO_NEXT]
        end = -betas * means[:, 1:, TO_PREVIOUS]
        start_slope = betas**2 * variances[:, :-1, TO_NEXT]
        end_slope = betas**2 * variances[:, 1:, TO_PREVIOUS]
        across = trapezium(start, end, start_slope, end_slope)
        floor = _LEAST_BLEND_VARIANCE * betas + _LEAST_LINK_VARIANCE
        across_variances = (start_slope + end_slope + floor) / (2 * count) + (_CHANGE_ERROR * (end - start)) ** 2

        # log Z is unknown at the first beta, so a bin that carries no weight leads there from an edge at 0.
        def after_empty_bin(values: Floats, filling: float = 0.0) -> Floats:
            return np.insert(values, 0, filling, axis=0)[..., None]

        return fit_lattice(
            Measured(
                after_empty_bin(along), after_empty_bin(1 / along_variances, _FLAT_PRECISION) * np.eye(along.shape[1])
            ),
            Measured(after_empty_bin(_bin_means(across)), after_empty_bin(1 / _bin_means(across_variances))[..., 0]),
        )[1:, :, 0]


def _bin_means(at_edges: Floats) -> Floats:
    return (at_edges[1:] + at_edges[:-1]) / 2
