"""Path sampling: find where the posterior is, measure log Z there, and say how well it was measured."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.weights import NEAREST
from knnbayes.samplers.lattice import COOLING, HEATING, Effort, Lattice
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Box, Target
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers

_SURVEY_NODES, _SURVEY_EFFORT, _MOST_ZOOMS = (9, 8), Effort(3, 3, 3), 10
"""Enough to tell where the posterior is. Each zoom narrows a side by up to four, so ten reach any posterior."""
_FINAL_NODES, _FINAL_EFFORT = (17, 21), Effort(10, 10, 4)
"""About two nodes to a standard deviation. The counts are odd, so that every other node spans the same box."""
_FEWEST_BATCHES, _MOST_BATCHES = 4, 24
"""Four are the fewest whose spread says something about the error."""
_DROP = 9.0
"""The lattice covers all that lies within this of the highest log density."""
_ERROR_SOUGHT = 0.04
"""In posterior standard deviations: less than the Monte Carlo error of 400 effective draws."""
_MOST_ZOOM, _MARGIN, _WIDENING = 4, 0.1, 0.5
"""A coarse lattice can misplace the posterior, so a side shrinks at most four times and keeps a margin. Where the
posterior touches an edge, that edge moves out by half the side."""
_SETTLED_WIDTH = 0.55
"""A zoom that would keep this share of each side gains too little to be worth another lattice."""
_ROUNDING = 1e-6


class PathEstimate(NamedTuple):
    """The errors are shifts of a posterior mean, in posterior standard deviations, for the worse parameter."""

    surface: Surface
    monte_carlo_error: float
    spacing_error: float
    """From leaving out every other node."""
    hysteresis: float
    """Between the passes that lower beta and those that raise it. Sweeps that stick make it large."""


def survey(target: Target, seeds: np.random.SeedSequence, workers: Workers) -> Surface:
    """A rough posterior, from small lattices that zoom in on it."""
    box = target.prior
    for _ in range(_MOST_ZOOMS):
        lattice = Lattice(target, box, *_SURVEY_NODES, "cluster")
        measured = lattice.measure(_SURVEY_EFFORT, seeds, workers, "Locating the posterior")
        box, settled = _next_box(lattice.surface(measured), target)
        if settled:
            break
    more = lattice.measure(_SURVEY_EFFORT, seeds, workers, "Locating the posterior")
    return lattice.surface(np.concatenate([measured, more]))


def path_posterior(
    target: Target, label_sampler: str, sweeps: int | None, seeds: np.random.SeedSequence, workers: Workers
) -> PathEstimate:
    box, _ = _next_box(survey(target, seeds, workers), target)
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


def _next_box(surface: Surface, target: Target) -> tuple[Box, bool]:
    """Close in on the posterior, or move out where it touches an edge.

    Also says whether the old box was already about right.
    """
    old, region, prior = (np.reshape(box, (2, 2)) for box in (surface.box, surface.region(_DROP), target.prior))
    old_widths, widths = np.diff(old), np.diff(region)
    touches = (np.abs(region - old) < _ROUNDING * old_widths) & (np.abs(old - prior) > _ROUNDING * old_widths)
    margins = np.maximum(_MARGIN * widths, (old_widths / _MOST_ZOOM - widths) / 2)
    new = region + np.array([-1, 1]) * np.where(touches, _WIDENING * old_widths, margins)
    if target.rule == NEAREST:
        new[1] = np.floor(new[1, 0] - 0.5) + 0.5, np.ceil(new[1, 1] - 0.5) + 0.5
    new = np.clip(new, prior[:, :1], prior[:, 1:])
    return Box(*new.ravel()), bool(not touches.any() and (np.diff(new) > _SETTLED_WIDTH * old_widths).all())
