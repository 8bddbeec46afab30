"""Fisher scoring for the mode of the exact posterior, from which the reweighting starts.

The gradient of log L is T(y) - E[T], and the Fisher information is Cov[T]. T holds the agreement S, beta times its
derivative by the position, and the class counts. Both moments are taken over cluster sweeps.
"""

import numpy as np

from knnbayes.neighbours.weights import NEAREST, STEP
from knnbayes.samplers.labels.agreement import class_counts
from knnbayes.samplers.labels.sampler import LabelSampler
from knnbayes.samplers.mcmc.relaxation import FEWEST_SWEEPS
from knnbayes.samplers.pseudo import Peak
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import BETA, FIRST_INTERCEPT, POSITION, Target, intercepts_at, reaches_at
from knnbayes.support.arrays import Floats

_MOST_STEPS = 40
_LEAST_RATE = 1e-6
_LONGEST_STEP = 0.5
"""In beta, the log of the reach and each intercept."""
_SPANS = {NEAREST: 0.25, STEP: 0.15}
"""The derivative is a difference over this much of the log of the reach on each side. A smooth kernel needs less."""


def find_mode(target: Target, peak: Peak, with_intercepts: bool, seeded: SeededWorkers) -> tuple[Floats, Floats]:
    """A point within about a standard deviation of the mode, and the covariance of Laplace's approximation there.

    A step is taken back and shortened if the gradients at its two ends show that it lost height.
    """
    rng = seeded.new_rng()
    # The pseudo-likelihood overstates beta, and far above the transition the sweeps are slow to leave the labels.
    start = np.array([min(peak.beta, 1 + np.log(target.class_count)), target.positions_at(peak.reach)])
    if with_intercepts:
        # Past the transition, intercepts that are a little wrong give one class every row. Below it, the mean-field
        # model has the class shares p at the intercepts log p - 2 beta p.
        start[BETA] = min(peak.beta, 1.0)
        sizes = np.bincount(target.graph.labels, target.graph.sizes, target.class_count) + 0.5
        intercepts = np.log(sizes) - 2 * start[BETA] * sizes / sizes.sum()
        start = np.append(start, intercepts[:-1] - intercepts.mean())
    lows, highs = target.inner_bounds(len(start))
    point = np.clip(start, lows, highs)
    gradient, precision = _score(target, point, rng)
    rate = 1.0
    for number in range(_MOST_STEPS):
        seeded.workers.report("Locating the posterior", number, 0)
        # A parameter that presses on a bound stays out of the step.
        free = np.where(gradient > 0, point < highs, point > lows)
        step = np.zeros_like(point)
        step[free] = np.linalg.solve(precision[free][:, free], gradient[free])
        lengths = np.abs(step)
        lengths[POSITION] /= point[POSITION] + 1 if target.rule == NEAREST else 1
        step *= rate / max(lengths.max() / _LONGEST_STEP, 1)
        if step @ gradient < len(point) * rate / 2 or rate < _LEAST_RATE:
            break
        trial = np.clip(point + step, lows, highs)
        new_gradient, new_precision = _score(target, trial, rng)
        if (gradient + new_gradient) @ (trial - point) > 0:
            point, gradient, precision = trial, new_gradient, new_precision
            rate = min(2 * rate, 1.0)
        else:
            rate /= 4
    return point, np.linalg.inv(precision)


def _is_slow(target: Target) -> bool:
    """Whether S may drift for long at a fixed beta. A fixed number of bonds then holds it near that of the labels."""
    return target.class_count > 2 and target.rows > 1_000


def _score(target: Target, point: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The gradient of the log posterior, and its precision."""
    span = _SPANS.get(target.rule, 0.05)
    span = max(span * point[POSITION], 1.0) if target.rule == NEAREST else span
    lows, highs = target.inner_bounds(len(point))
    positions = np.clip(point[POSITION] + np.array([0, -span, span]), lows[POSITION], highs[POSITION])
    reach, *sides = reaches_at(target.rule, positions)
    sampler = LabelSampler(target, "cluster", reach, intercepts_at(point, target.class_count))
    observed = sampler.labels.copy()
    sweeps = np.full(39 + 4 * len(point), 3)
    sweeps[0] = 2 * FEWEST_SWEEPS
    if _is_slow(target):
        bonds = point[BETA] * sampler.agreements(observed[None]).item()
        drawn = sampler.draw_with_bonds(max(round(bonds), 1), 2 * sweeps, rng)
    else:
        drawn = sampler.draw(np.full(len(sweeps), point[BETA]), sweeps, rng)
    labellings = np.vstack([observed, drawn])
    own, before, after = sampler.agreements(labellings, *map(target.weights_at, sides))
    counts = class_counts(labellings, target.class_count)
    slopes = point[BETA] * (after - before) / np.ptp(positions)
    statistics = np.vstack([own, slopes, counts[:-1] - counts[-1]])[: len(point)]

    prior = target.prior_precision(len(point))
    gradient = statistics[:, 0] - statistics[:, 1:].mean(axis=1) - prior[:, FIRST_INTERCEPT:] @ point[FIRST_INTERCEPT:]
    return gradient, np.cov(statistics[:, 1:]) + prior
