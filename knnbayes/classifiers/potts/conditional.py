"""Prediction for `dnn`, `bknn` and `pknn`: a new point's conditional, averaged over the posterior.

p(y = g | x) = mean over draws of softmax over g of  beta * sum over j of J[new, j] [y_j = g]
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph, check_graph
from knnbayes.neighbours.joining import Joiner
from knnbayes.neighbours.weights import NEAREST, STEP, observed_fields, weights_at
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.regression import softmax

_RHO_NODES, _MOST_DRAWS = 24, 2_000
_HELD_OUT_DRAWS = 32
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


@dataclass(frozen=True)
class FieldClassifier:
    rule: int
    symmetric: bool
    """Whether the coupling is W + W', or W alone."""
    metric: str
    listed: int
    """How many neighbours each of the graph's lists was asked to hold."""
    graph: Graph
    posterior: Posterior

    def bind(self, rows: Rows, refinement: int = 1) -> "FieldPredictor":
        return FieldPredictor(self, rows, refinement)

    def held_out(self, rows: Rows, chosen: Ints) -> Floats:
        """Each chosen row's conditional given the others."""
        betas, reaches = self.posterior.thinned(_HELD_OUT_DRAWS if len(rows.labels) < 20_000 else 2)
        total = np.zeros((len(self.graph.sizes), rows.class_count))
        for beta, reach in zip(betas, reaches, strict=True):
            weights = weights_at(self.graph, self.rule, reach)
            total += softmax(beta * observed_fields(self.graph, weights, rows.class_count, self.symmetric))
        return total[self.graph.group_of_row[chosen]] / len(betas)

    def check(self, rows: Rows) -> None:
        check_graph(self.graph, rows)
        draws = self.posterior.parameters()
        if not (
            NEAREST <= self.rule <= STEP
            and self.listed > 0
            and list(draws) == ["beta", "k" if self.rule == NEAREST else "rho"]
            and all(
                values.ndim == 2 and values.size and values.shape == draws["beta"].shape for values in draws.values()
            )
            and all(((values >= 0) & (values < 1e101)).all() for values in draws.values())
            and (
                draws["k"].min() >= 1 and draws["k"].max() <= len(rows.labels)
                if "k" in draws
                else draws["rho"].min() > 0
            )
        ):
            raise ValueError("its draws do not fit its model")


class FieldPredictor:
    """Fields are exact at every k that was drawn. In rho they are interpolated between quantiles of the draws."""

    def __init__(self, classifier: FieldClassifier, rows: Rows, refinement: int) -> None:
        self._betas, reaches = classifier.posterior.thinned(refinement * _MOST_DRAWS)
        nodes = np.unique(reaches)
        node_count = refinement * _RHO_NODES * (4 if classifier.rule == STEP else 1)
        if classifier.rule != NEAREST and len(nodes) > node_count:
            nodes = np.unique(np.quantile(reaches, (1 - np.cos(np.linspace(0, np.pi, node_count))) / 2))
        self._places = np.interp(np.log(reaches), np.log(nodes), np.arange(len(nodes)))
        self._node_weights = np.bincount(np.round(self._places).astype(int), self._betas, len(nodes)).astype(float)
        self._joiner = Joiner(
            rows, classifier.graph, classifier.metric, classifier.listed, classifier.rule, nodes, classifier.symmetric
        )
        self._block = max(_CELLS_PER_BLOCK // max(len(reaches) * rows.class_count, classifier.listed), 1)

    def probabilities(self, queries: Floats) -> Floats:
        return np.concatenate([draws.mean(axis=2) for draws in self._conditionals(queries)])

    def quantiles(self, queries: Floats, shares: list[float]) -> Floats:
        """(shares, queries, classes): quantiles of the conditional over the posterior."""
        return np.concatenate([np.quantile(draws, shares, axis=2) for draws in self._conditionals(queries)], axis=1)

    def influence(self, queries: Floats) -> Floats:
        return self._joiner.influence(queries, self._node_weights)

    def _conditionals(self, queries: Floats) -> Iterator[Floats]:
        for start in range(0, max(len(queries), 1), self._block):
            odds = _logits(self._joiner.fields(queries[start : start + self._block]), self._betas, self._places)
            np.exp(odds, out=odds)
            odds /= odds.sum(axis=1, keepdims=True)
            yield odds


@kernel
def _logits(fields: Floats, betas: Floats, places: Floats) -> Floats:
    """(queries, classes, draws), with 0 for the likeliest class. A place is a fractional index into the reaches."""
    queries, nodes, classes = fields.shape
    logits = np.empty((queries, classes, len(betas)))
    for query in range(queries):
        for draw in range(len(betas)):
            below = int(places[draw])
            above, fraction, top = min(below + 1, nodes - 1), places[draw] - below, -np.inf
            for label in range(classes):
                field = (1 - fraction) * fields[query, below, label] + fraction * fields[query, above, label]
                logits[query, label, draw] = betas[draw] * field
                top = max(top, betas[draw] * field)
            for label in range(classes):
                logits[query, label, draw] -= top
    return logits
