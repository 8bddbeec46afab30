"""Prediction for `dnn`, `bknn` and `pknn`: a new point's conditional, averaged over the posterior.

p(y = g | x) = mean over draws of softmax over g of  beta * sum over j of J[new, j] [y_j = g]
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from knnbayes.neighbours.joining import Joiner
from knnbayes.neighbours.weights import NEAREST, STEP
from knnbayes.support.arrays import Floats, Ints

_RHO_NODES, _MOST_DRAWS = 24, 2_000
_CELLS_PER_BLOCK = 1_000_000


@dataclass(frozen=True)
class Posterior:
    """Draws, each shaped (chain, draw)."""

    beta: Floats
    rho: Floats | None = None
    k: Ints | None = None

    def parameters(self) -> dict[str, np.ndarray]:
        return {name: draws for name, draws in vars(self).items() if draws is not None}

    def thinned(self, most: int) -> tuple[Floats, Floats]:
        """Beta and the reach at no more than `most` evenly spaced draws."""
        kept = np.linspace(0, self.beta.size - 1, min(most, self.beta.size)).astype(int)
        beta, reach = (draws.ravel()[kept].astype(np.float64) for draws in self.parameters().values())
        return beta, reach


def reach_nodes(reaches: Floats, rule: int, refinement: int = 1) -> tuple[Floats, Floats]:
    """The reaches at which fields are worked out, and each draw's place among them, as a fractional index."""
    nodes = np.unique(reaches)
    node_count = refinement * _RHO_NODES * (4 if rule == STEP else 1)
    if rule != NEAREST and len(nodes) > node_count:
        nodes = np.unique(np.quantile(reaches, (1 - np.cos(np.linspace(0, np.pi, node_count))) / 2))
    return nodes, np.interp(np.log(reaches), np.log(nodes), np.arange(len(nodes)))


class PottsPredictor:
    """Fields are exact at every k that was drawn. In rho they are interpolated between quantiles of the draws."""

    def __init__(
        self, posterior: Posterior, rule: int, joiner_at: Callable[[Floats], Joiner], classes: int, refinement: int
    ) -> None:
        self._betas, reaches = posterior.thinned(refinement * _MOST_DRAWS)
        nodes, self._places = reach_nodes(reaches, rule, refinement)
        self._node_weights = np.bincount(np.round(self._places).astype(int), self._betas, len(nodes)).astype(float)
        self._joiner, self._block = joiner_at(nodes), max(_CELLS_PER_BLOCK // (len(reaches) * classes + _MOST_DRAWS), 1)

    def probabilities(self, queries: Floats) -> Floats:
        return np.concatenate([draws.mean(axis=2) for draws in self._conditionals(queries)])

    def draws(self, queries: Floats) -> Floats:
        return np.concatenate(list(self._conditionals(queries)))

    def influence(self, queries: Floats) -> Floats:
        return self._joiner.influence(queries, self._node_weights)

    def _conditionals(self, queries: Floats) -> Iterator[Floats]:
        below, above = np.floor(self._places).astype(np.int64), np.ceil(self._places).astype(np.int64)
        upper_betas = self._betas * (self._places - below)
        for start in range(0, max(len(queries), 1), self._block):
            fields = self._joiner.fields(queries[start : start + self._block]).swapaxes(1, 2)
            logits = fields.take(below, axis=2) * (self._betas - upper_betas)
            logits += fields.take(above, axis=2) * upper_betas
            yield conditionals(logits)


def conditionals(logits: Floats) -> Floats:
    """The softmax over the second axis, in place. Importing SciPy's would add a quarter to the time of a small fit."""
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits
