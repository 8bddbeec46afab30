"""The conditionals of `dnn`, `bknn` and `pknn` under the posterior's draws: of new points, and of the training labels.

    p(y_i = g | the other labels) = softmax over g of  intercepts[g] + beta F[i, g]
    F[i, g] = sum over j of J[i, j] [y_j = g]

The votes F are exact at every k that was drawn. In rho they are interpolated between quantiles of the draws.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from knnbayes.classifiers.diagnostics import Diagnostics, telling
from knnbayes.classifiers.posterior import Posterior
from knnbayes.features.splits import evenly_spaced
from knnbayes.findings import Finding
from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.new_points import NewPoints
from knnbayes.neighbours.weights import NEAREST, STEP, observed_votes, weights_at
from knnbayes.support.arrays import Floats, Ints

MOST_VALUES = 8_000_000
"""Of the pointwise log likelihood: 32 MB of the model file, or 2,000 rows at the default number of draws."""
_RHO_NODES = 24
_MOST_DRAWS = 2_000
_PREDICTED_CELLS_PER_BLOCK = 1_000_000
_POINTWISE_CELLS_PER_BLOCK = 200_000
_LEAST_EXPONENT = -30.0
"""Smaller terms add nothing in single precision, and are slow where they underflow."""
_FEW_ROWS = 200
_REFINEMENT = 4
"""Few rows leave the reach uncertain, so their pointwise log likelihood takes this many times the nodes."""
_PROBES = 4
"""Draws at which the interpolation of the pointwise log likelihood is checked."""


def reach_nodes(reaches: Floats, rule: int, refinement: int = 1) -> tuple[Floats, Floats]:
    """The reaches at which votes are worked out, and each draw's place among them, as a fractional index."""
    nodes = np.unique(reaches)
    node_count = refinement * _RHO_NODES * (4 if rule == STEP else 1)
    if rule != NEAREST and len(nodes) > node_count:
        nodes = np.unique(np.quantile(reaches, (1 - np.cos(np.linspace(0, np.pi, node_count))) / 2))
    return nodes, np.interp(np.log(reaches), np.log(nodes), np.arange(len(nodes)))


class Conditional:
    """A new point's conditional, with the point added to the graph. `refinement` multiplies the draws and the nodes."""

    def __init__(
        self,
        posterior: Posterior,
        rule: int,
        new_points_at: Callable[[Floats], NewPoints],
        classes: int,
        refinement: int,
    ) -> None:
        self._betas, reaches, self._intercepts = posterior.thinned(refinement * _MOST_DRAWS)
        nodes, self._places = reach_nodes(reaches, rule, refinement)
        self._node_weights = np.bincount(np.round(self._places).astype(int), self._betas, len(nodes)).astype(float)
        self._new_points = new_points_at(nodes)
        self._block = max(_PREDICTED_CELLS_PER_BLOCK // (len(reaches) * classes + _MOST_DRAWS), 1)

    def probabilities(self, queries: Floats) -> Floats:
        return np.concatenate([draws.mean(axis=2) for draws in self._conditionals(queries)])

    def draws(self, queries: Floats) -> Floats:
        return np.concatenate(list(self._conditionals(queries)))

    def influence(self, queries: Floats) -> Any:
        return self._new_points.influence(queries, self._node_weights)

    def _conditionals(self, queries: Floats) -> Iterator[Floats]:
        """Each draw's class probabilities, softmax(intercepts + beta * votes), in blocks of (queries, classes, draws).

        The votes are interpolated between the two computed reaches on either side of the draw's.
        """
        below = np.floor(self._places).astype(np.int64)
        above = np.ceil(self._places).astype(np.int64)
        weights_above = self._betas * (self._places - below)
        for start in range(0, max(len(queries), 1), self._block):
            votes = self._new_points.votes(queries[start : start + self._block]).swapaxes(1, 2)
            logits = votes.take(below, axis=2) * (self._betas - weights_above)
            logits += votes.take(above, axis=2) * weights_above
            if self._intercepts is not None:
                logits += self._intercepts.T
            yield softmax_in_place(logits)


def softmax_in_place(logits: Floats) -> Floats:
    """Over the second axis. Importing SciPy's would add a quarter to the time of a small fit."""
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


def pointwise_log_likelihood(
    graph: Graph, rule: int, class_count: int, symmetric: bool, posterior: Posterior
) -> tuple[Floats | None, Diagnostics]:
    """(chain, draw, row): log p(y_i | the other labels, the draw), or None beyond MOST_VALUES.

    This is what leave-one-out cross-validation needs. Z cancels in it. And since p(y_i | the other labels) is its
    harmonic mean over the posterior, importance sampling can leave a label out although the labels are not independent.
    """
    sites = graph.site_of_row
    labels = graph.labels[sites]
    betas, reaches, intercepts = posterior.thinned(posterior.beta.size)
    if len(sites) * len(betas) > MOST_VALUES:
        found = f"The pointwise log likelihood is not stored, as rows times draws exceed {MOST_VALUES:,}."
        return None, telling(Finding("log likelihood", found, remedy="For arviz.loo, lower `draws`."))

    def vote_gaps(reach: float) -> Floats:
        """(classes, rows): F[i, g] - F[i, y_i]."""
        votes = observed_votes(graph, weights_at(graph, rule, reach), class_count, symmetric)[sites].T
        return np.ascontiguousarray(votes - votes[labels, np.arange(len(sites))], np.float32)

    def log_conditionals(gaps: Floats, draws: Ints) -> Floats:
        """-log sum over g of exp(logit of g - logit of y_i), from beta times the vote gaps, which it overwrites."""
        if intercepts is not None:
            gaps += intercepts[draws, :, None] - intercepts[draws][:, None, labels]
        top = gaps.max(axis=1)
        gaps -= top[:, None]
        return -top - np.log(np.exp(np.maximum(gaps, _LEAST_EXPONENT, out=gaps), out=gaps).sum(axis=1))

    nodes, places = reach_nodes(reaches, rule, _REFINEMENT if len(sites) <= _FEW_ROWS else 1)
    below = places.astype(int)
    blends = (betas * np.array([1 - places + below, places - below])).T.astype(np.float32)
    gaps_at_nodes = [vote_gaps(node) for node in nodes]
    values = np.empty((len(betas), len(sites)), np.float32)
    for node in range(len(nodes)):
        draws = np.flatnonzero(below == node)
        pair = np.array([gaps_at_nodes[node], gaps_at_nodes[min(node + 1, len(nodes) - 1)]])
        for block in np.array_split(draws, len(draws) * pair[0].size // _POINTWISE_CELLS_PER_BLOCK + 1):
            values[block] = log_conditionals(np.tensordot(blends[block], pair, 1), block)
    error = None
    if len(between := np.flatnonzero(places > below)):
        between = between[evenly_spaced(len(between), _PROBES)]
        exact = log_conditionals(np.array([betas[draw] * vote_gaps(reaches[draw]) for draw in between]), between)
        error = float(np.abs(values[between] - exact).mean())
    return values.reshape(*posterior.beta.shape, -1), Diagnostics(log_likelihood_error=error)
