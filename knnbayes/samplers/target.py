"""What a method is asked to sample.

A *point* is a vector of parameters: beta, the position of the reach, and then any intercepts but the last. Only their
differences matter, so the intercepts sum to 0, and the others settle the last.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import NEAREST, Weights, weights_at
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import inlined

BETA, POSITION, FIRST_INTERCEPT = range(3)
"""Places in a point."""
INTERCEPT_SD = 2.0
"""Of the normal prior of each class's intercept."""


class Box(NamedTuple):
    """A range of beta, and one of *position*: the scale on which the reach's prior is uniform.

    Position is log rho, or for k a real number that rounds to k. Every method can then treat both alike.
    """

    beta_low: float
    beta_high: float
    position_low: float
    position_high: float


class Target(NamedTuple):
    """The posterior of the parameters given the graph's labels. The prior of beta and position is uniform on a box."""

    graph: Graph
    rule: int
    class_count: int
    prior: Box

    def weights_at(self, reach: float) -> Weights:
        return weights_at(self.graph, self.rule, reach)


def prior_box(rule: int, beta_max: float, reach_min: float, reach_max: float) -> Box:
    if rule == NEAREST:
        return Box(0.0, float(beta_max), reach_min - 0.5, reach_max + 0.5)
    return Box(0.0, float(beta_max), float(np.log(reach_min)), float(np.log(reach_max)))


def reaches_at(rule: int, positions: Floats) -> Floats:
    return np.floor(positions + 0.5) if rule == NEAREST else np.exp(positions)


reach_at = cast(Callable[[int, float], float], inlined(reaches_at))
"""The same, for kernels."""


def intercepts_at(points: Floats) -> Floats:
    """Every class's intercept, along the last axis."""
    free = points[..., FIRST_INTERCEPT:]
    return np.concatenate([free, -free.sum(axis=-1, keepdims=True)], axis=-1)


def widened(target: Target, box: Box, margins: Floats) -> Box:
    """The box with margins, which broadcast to (parameters, sides), cut to the prior and rounded out to whole k."""
    sides = np.reshape(box, (2, 2)) + np.array([-1, 1]) * margins
    if target.rule == NEAREST:
        sides[POSITION, 0] = np.floor(sides[POSITION, 0] - 0.5) + 0.5
        sides[POSITION, 1] = np.ceil(sides[POSITION, 1] - 0.5) + 0.5
    prior = np.reshape(target.prior, (2, 2))
    return Box(*np.clip(sides, prior[:, :1], prior[:, 1:]).ravel().tolist())
