"""Path sampling: measure log Z on a lattice of beta and the reach around the posterior, and say how well."""

from typing import NamedTuple

import numpy as np

from knnbayes.samplers.lattice import COOLING, HEATING, Effort, Lattice
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Target, widened
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers

_FINAL_NODES, _FINAL_EFFORT = (17, 21), Effort(10, 10, 4)
"""About two nodes to a standard deviation. The counts are odd, so that every other node spans the same box."""
_FEWEST_BATCHES, _MOST_BATCHES = 4, 24
"""Four are the fewest whose spread says something about the error."""
_DROP = 9.0
"""The lattice covers all that lies within this of the highest log density."""
_ERROR_SOUGHT = 0.04
"""In posterior standard deviations: less than the Monte Carlo error of 400 effective draws."""
_MARGIN = 0.1
"""The rough posterior may be a little misplaced, so the lattice is wider by this share on each side."""


class PathEstimate(NamedTuple):
    """The errors are shifts of a posterior mean, in posterior standard deviations, for the worse parameter."""

    surface: Surface
    monte_carlo_error: float
    spacing_error: float
    """From leaving out every other node."""
    hysteresis: float
    """Between the passes that lower beta and those that raise it. Sweeps that stick make it large."""


def path_posterior(
    target: Target,
    rough: Surface,
    label_sampler: str,
    sweeps: int | None,
    seeds: np.random.SeedSequence,
    workers: Workers,
) -> PathEstimate:
    region = rough.region(_DROP)
    box = widened(target, region, _MARGIN * np.diff(np.reshape(region, (2, 2))))
    lattice = Lattice(target, box, *_FINAL_NODES, label_sampler)
    effort = _FINAL_EFFORT._replace(sweeps_between=sweeps) if sweeps else _FINAL_EFFORT
    batches, means = [], []
    for count in range(1, _MOST_BATCHES + 1):
        batches.append(lattice.measure(effort, seeds, workers, f"Path sampling, round {count}"))
        means.append(lattice.surface(batches[-1]).moments()[0])
        if count >= _FEWEST_BATCHES:
            measured = np.array(batches)
            surface = lattice.surface(measured)
            centre, spreads = surface.moments()
            error = _worst(np.std(means, axis=0, ddof=1) / np.sqrt(count), spreads)
            if error <= _ERROR_SOUGHT:
                break
    heated, cooled = (lattice.surface(measured[:, direction]).moments()[0] for direction in (HEATING, COOLING))
    thinned = lattice.surface(measured, thinned=True).moments()[0]
    return PathEstimate(surface, error, _worst(thinned - centre, spreads), _worst(heated - cooled, spreads))


def _worst(shifts: Floats, spreads: Floats) -> float:
    return float(np.max(np.abs(shifts) / spreads))
