"""Single-site Gibbs sweeps, the auxiliary sampler of Friel and Pettitt."""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.agreement import Labelling, first_copy
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import kernel


@kernel
def gibbs_sweeps(
    graph: Graph,
    weights: Weights,
    state: Labelling,
    beta: float,
    intercepts: Floats,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Draw each row's label in turn in proportion to exp(intercepts[g] + beta sum over j of J[i, j] [y_j = g]).

    The sums are kept for each site, and are mended only when a label changes.
    """
    labels, _, class_count, site_of, first_rows, _, _ = state
    sites = len(first_rows)
    offsets, others, couplings = _couplings(graph, weights)
    own_couplings = np.zeros(sites)
    votes = np.zeros((sites, class_count))
    for row in range(len(labels)):
        site = site_of[row]
        own_couplings[site] = 0.0
        for entry in range(offsets[site], offsets[site + 1]):
            votes[others[entry], labels[row]] += couplings[entry]
            own_couplings[site] += couplings[entry] * (others[entry] == site)

    odds = np.empty(class_count)
    for _ in range(sweeps):
        for row in range(len(labels)):
            site = site_of[row]
            old = labels[row]
            for label in range(class_count):
                odds[label] = votes[site, label]
            first = first_copy(row, first_rows[site], graph.copies[site])
            for copy in range(first, first + graph.copies[site]):
                odds[labels[copy]] -= own_couplings[site]
            top = -np.inf
            total = 0.0
            for label in range(class_count):
                odds[label] = beta * odds[label] + intercepts[label]
                top = max(top, odds[label])
            # Classes that no neighbour has mostly share one logit, and so one exponential.
            logit = term = np.nan
            for label in range(class_count):
                if odds[label] != logit:
                    logit = odds[label]
                    term = 1.0 if logit == top else np.exp(logit - top)
                total += term
                odds[label] = total
            threshold = rng.random() * total
            new = 0
            while new < class_count - 1 and odds[new] <= threshold:
                new += 1
            if new != old:
                labels[row] = new
                for entry in range(offsets[site], offsets[site + 1]):
                    votes[others[entry], old] -= couplings[entry]
                    votes[others[entry], new] += couplings[entry]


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
    others = np.empty(offsets[-1], np.uint32)
    couplings = np.empty(offsets[-1])
    for source in range(sites):
        for entry in range(graph.offsets[source], weights.ends[source]):
            target = np.int64(graph.neighbours[entry])
            for here, there in ((source, target), (target, source)):
                others[offsets[here + 1]] = there
                couplings[offsets[here + 1]] = weights.shares[entry]
                offsets[here + 1] += 1
    return offsets[:-1], others, couplings
