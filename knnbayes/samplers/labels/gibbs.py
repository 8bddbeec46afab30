"""Single-site Gibbs sweeps, the auxiliary sampler of Friel and Pettitt."""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.state import Labelling, first_copy
from knnbayes.support.compiled import kernel


@kernel
def gibbs_sweeps(
    graph: Graph, weights: Weights, state: Labelling, beta: float, sweeps: int, rng: np.random.Generator
) -> None:
    """Draw each row's label in turn with probability proportional to exp(beta sum_j J[i, j] [y_j = g]).

    The sums are kept for each site, and are mended only when a label changes.
    """
    labels, _, site_of, first_rows, tally, _, _ = state
    class_count, sites = tally.shape
    offsets, others, couplings = _couplings(graph, weights)
    own_couplings, fields = np.zeros(sites), np.zeros((sites, class_count))
    for row in range(len(labels)):
        site = site_of[row]
        own_couplings[site] = 0.0
        for entry in range(offsets[site], offsets[site + 1]):
            fields[others[entry], labels[row]] += couplings[entry]
            own_couplings[site] += couplings[entry] * (others[entry] == site)

    odds = np.empty(class_count)
    for _ in range(sweeps):
        for row in range(len(labels)):
            site, old = site_of[row], labels[row]
            for label in range(class_count):
                odds[label] = fields[site, label]
            first = first_copy(row, first_rows[site], graph.copies[site])
            for copy in range(first, first + graph.copies[site]):
                odds[labels[copy]] -= own_couplings[site]
            top, total = odds[0], 0.0
            for label in range(class_count):
                top = max(top, odds[label])
            for label in range(class_count):
                total += 1.0 if odds[label] == top else np.exp(beta * (odds[label] - top))
                odds[label] = total
            threshold, new = rng.random() * total, 0
            while new < class_count - 1 and odds[new] <= threshold:
                new += 1
            if new != old:
                labels[row] = new
                for entry in range(offsets[site], offsets[site + 1]):
                    fields[others[entry], old] -= couplings[entry]
                    fields[others[entry], new] += couplings[entry]


@kernel
def _couplings(graph: Graph, weights: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """J = W + W' as lists: each entry of W stands in the lists of both its ends."""
    sites = len(graph.sizes)
    offsets = np.zeros(sites + 2, np.int64)
    for source in range(sites):
        for entry in range(graph.offsets[source], weights.ends[source]):
            offsets[source + 2] += 1
            offsets[graph.neighbours[entry] + 2] += 1
    for site in range(sites):
        offsets[site + 2] += offsets[site + 1]
    others, couplings = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1])
    for source in range(sites):
        for entry in range(graph.offsets[source], weights.ends[source]):
            target = np.int64(graph.neighbours[entry])
            for here, there in ((source, target), (target, source)):
                others[offsets[here + 1]], couplings[offsets[here + 1]] = there, weights.shares[entry]
                offsets[here + 1] += 1
    return offsets[:-1], others, couplings
