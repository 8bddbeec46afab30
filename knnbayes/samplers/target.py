"""What a method is asked to sample."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import NEAREST
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import inlined


class Box(NamedTuple):
    """A range of beta, and one of *position*: the scale on which the reach's prior is uniform.

    Position is log rho, or for k a real number that rounds to k. Every method can then treat both alike.
    """

    beta_low: float
    beta_high: float
    position_low: float
    position_high: float


class Target(NamedTuple):
    """The posterior of beta and the reach, given the graph's labels and a uniform prior on a box."""

    graph: Graph
    rule: int
    class_count: int
    prior: Box


def prior_box(rule: int, beta_max: float, reach_min: float, reach_max: float) -> Box:
    if rule == NEAREST:
        return Box(0.0, float(beta_max), reach_min - 0.5, reach_max + 0.5)
    return Box(0.0, float(beta_max), float(np.log(reach_min)), float(np.log(reach_max)))


@inlined
def reach_at(rule: int, position: float) -> float:
    return np.floor(position + 0.5) if rule == NEAREST else np.exp(position)


def reaches_at(rule: int, positions: Floats) -> Floats:
    return np.floor(positions + 0.5) if rule == NEAREST else np.exp(positions)


def widened(target: Target, box: Box, margins: Floats) -> Box:
    """The box with margins, which broadcast to (parameters, sides), cut to the prior and rounded out to whole k."""
    sides = np.reshape(box, (2, 2)) + np.array([-1, 1]) * margins
    if target.rule == NEAREST:
        sides[1] = np.floor(sides[1, 0] - 0.5) + 0.5, np.ceil(sides[1, 1] - 0.5) + 0.5
    prior = np.reshape(target.prior, (2, 2))
    return Box(*np.clip(sides, prior[:, :1], prior[:, 1:]).ravel().tolist())
