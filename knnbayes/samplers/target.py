"""What a method is asked to sample.

A *point* is a vector of parameters: beta, the position of the reach, and then any intercepts but the last. Only their
differences matter, so the intercepts sum to 0, and the others settle the last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import NEAREST, Weights, observed_agreement, weights_at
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

    @property
    def lows(self) -> Floats:
        """Of beta and position, as are `highs` and `widths`."""
        return np.array(self[::2])

    @property
    def highs(self) -> Floats:
        return np.array(self[1::2])

    @property
    def widths(self) -> Floats:
        return self.highs - self.lows

    @staticmethod
    def between(lows: Floats, highs: Floats) -> "Box":
        return Box(lows[BETA], highs[BETA], lows[POSITION], highs[POSITION])


class Target(NamedTuple):
    """The posterior of the parameters given the graph's labels. The prior of beta and position is uniform on a box."""

    graph: Graph
    rule: int
    class_count: int
    prior: Box

    @property
    def rows(self) -> int:
        return int(self.graph.sizes.sum())

    def weights_at(self, reach: float) -> Weights:
        return weights_at(self.graph, self.rule, reach)

    def agreement_at(self, reach: float) -> float:
        """S(y), of the graph's labels."""
        return observed_agreement(self.graph, self.weights_at(reach), self.class_count)

    def positions_at(self, reaches: Any) -> Any:
        return reaches if self.rule == NEAREST else np.log(reaches)

    def log_prior(self, points: Floats) -> Floats:
        """Up to a constant. Independent normal intercepts, less their mean, have the density exp(-|a|^2 / 2 sd^2)."""
        bounded = points[:, :FIRST_INTERCEPT]
        is_inside = ((self.prior.lows < bounded) & (bounded < self.prior.highs)).all(axis=1)
        squares = (intercepts_at(points, self.class_count) ** 2).sum(axis=1)
        return np.where(is_inside, -squares / (2 * INTERCEPT_SD**2), -np.inf)

    def prior_precision(self, size: int) -> Floats:
        """Of a point with so many parameters. A uniform prior counts as a normal one of the same variance."""
        jacobian = intercepts_at(np.eye(size), self.class_count)
        precision = jacobian @ jacobian.T / INTERCEPT_SD**2
        precision[:FIRST_INTERCEPT, :FIRST_INTERCEPT] = np.diag(12 / self.prior.widths**2)
        return precision

    def inner_bounds(self, size: int) -> tuple[Floats, Floats]:
        """The lowest and the highest of each of so many parameters, just inside the prior."""
        unbounded = np.full(size - FIRST_INTERCEPT, np.inf)
        inset = 1e-6 * self.prior.widths
        return np.append(self.prior.lows + inset, -unbounded), np.append(self.prior.highs - inset, unbounded)


def prior_box(rule: int, beta_max: float, reach_min: float, reach_max: float) -> Box:
    if rule == NEAREST:
        return Box(0.0, float(beta_max), reach_min - 0.5, reach_max + 0.5)
    return Box(0.0, float(beta_max), float(np.log(reach_min)), float(np.log(reach_max)))


def reaches_at(rule: int, positions: Floats) -> Floats:
    return np.floor(positions + 0.5) if rule == NEAREST else np.exp(positions)


reach_at = cast(Callable[[int, float], float], reaches_at)
"""The same, for one position."""
compiled_reach_at = inlined(reach_at)


def intercepts_at(points: Floats, class_count: int) -> Floats:
    """Every class's intercept, along the last axis. They are 0 for a model without them."""
    free = points[..., FIRST_INTERCEPT:]
    intercepts = np.zeros((*free.shape[:-1], class_count))
    intercepts[..., : free.shape[-1]] = free
    intercepts[..., -1] -= free.sum(axis=-1)
    return intercepts


def widened(target: Target, box: Box, margins: Floats) -> Box:
    """The box with margins, which broadcast to (sides, parameters), rounded out to whole k and cut to the prior."""
    lows, highs = [box.lows, box.highs] + np.array([[-1], [1]]) * margins
    if target.rule == NEAREST:
        lows[POSITION] = np.floor(lows[POSITION] - 0.5) + 0.5
        highs[POSITION] = np.ceil(highs[POSITION] - 0.5) + 0.5
    return Box.between(*np.clip([lows, highs], target.prior.lows, target.prior.highs))
