"""Each training label's conditional under each draw, which is what leave-one-out cross-validation needs.

    log p(y_i | the other labels, beta, reach) = -log sum over g of exp(beta (F[i, g] - F[i, y_i]))

Z cancels in it. And since p(y_i | the other labels) is the harmonic mean of these over the posterior, importance
sampling can leave a label out although the labels are not independent.
"""

import numpy as np

from knnbayes.classifiers.potts.conditional import Posterior, reach_nodes
from knnbayes.classifiers.protocol import Findings
from knnbayes.features.splits import evenly_spaced
from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import observed_fields, weights_at
from knnbayes.support.arrays import Floats

MOST_VALUES = 8_000_000
"""Rows times draws: 32 MB of the model file, or 2,000 rows at the default number of draws."""
_CELLS_PER_BLOCK = 200_000
"""Few enough to stay in the processor's cache."""
_LEAST_EXPONENT = -30.0
"""Smaller terms add nothing in single precision, and are slow where they underflow."""
_FEW_ROWS, _REFINEMENT = 200, 4
"""Few rows leave the reach uncertain, so it takes more nodes. They also make each node cheap."""
_PROBES = 4
"""Draws at which the interpolation is checked."""


def log_conditionals(
    graph: Graph, rule: int, class_count: int, symmetric: bool, posterior: Posterior, findings: Findings
) -> Floats | None:
    """(chain, draw, row), or None beyond MOST_VALUES. Between reaches the fields are interpolated, as in prediction."""
    sites, (betas, reaches) = graph.site_of_row, posterior.thinned(posterior.beta.size)
    if len(sites) * len(betas) > MOST_VALUES:
        findings.notes.append(
            f"The pointwise log likelihood is not stored, as rows times draws exceed {MOST_VALUES:,}. "
            "For arviz.loo, lower --draws."
        )
        return None

    def gaps_at(reach: float) -> Floats:
        fields = observed_fields(graph, weights_at(graph, rule, reach), class_count, symmetric)[sites].T
        return np.ascontiguousarray(fields - fields[graph.labels[sites], np.arange(len(sites))], np.float32)

    nodes, places = reach_nodes(reaches, rule, _REFINEMENT if len(sites) <= _FEW_ROWS else 1)
    below, values = places.astype(int), np.empty((len(betas), len(sites)), np.float32)
    blends = (betas * np.array([1 - places + below, places - below])).T.astype(np.float32)
    gaps = [gaps_at(node) for node in nodes]
    for node in range(len(nodes)):
        draws, pair = np.flatnonzero(below == node), np.array([gaps[node], gaps[min(node + 1, len(nodes) - 1)]])
        for block in np.array_split(draws, len(draws) * gaps[node].size // _CELLS_PER_BLOCK + 1):
            values[block] = _log_shares(np.tensordot(blends[block], pair, 1))
    if len(between := np.flatnonzero(places > below)):
        between = between[evenly_spaced(len(between), _PROBES)]
        exact = _log_shares(np.array([betas[draw] * gaps_at(reaches[draw]) for draw in between]))
        findings.figures["log_likelihood_error"] = float(np.abs(values[between] - exact).mean())
    return values.reshape(*posterior.beta.shape, -1)


def _log_shares(gaps: Floats) -> Floats:
    """From (draws, classes, rows), which it overwrites. It takes a fifth of the time of scipy's logsumexp."""
    top = gaps.max(axis=1)
    gaps -= top[:, None]
    return -top - np.log(np.exp(np.maximum(gaps, _LEAST_EXPONENT, out=gaps), out=gaps).sum(axis=1))
