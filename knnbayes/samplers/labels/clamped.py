"""Cluster sweeps over the missing labels, with the known ones held fixed.

A cluster that was bonded to a known row could never change, so a clump of new rows would keep its first label for
ever. Only bonds between two missing labels are therefore joined, and the other M are summed out. That leaves the
clusters' labels with the probability T(w)^M, where T is the part of the agreement S that involves a known row.
Each cluster is drawn from it in turn, however large it is.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights, observed_votes
from knnbayes.samplers.labels.agreement import Labelling
from knnbayes.samplers.labels.bonds import HALF, LOW_BITS, Links, draw_bonds
from knnbayes.samplers.labels.cluster import join_agreeing
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel, whole
from knnbayes.support.splitmix import splitmix64

_LEAST_AGREEMENT = 1e-12
"""Keeps the logarithm of T finite where nothing known is near."""


class Clamp(NamedTuple):
    """What the known labels do at one reach. In the graph, a missing label is one more class after the last."""

    votes: Floats
    """(sites, classes): each row's coupling to the known rows of each class."""
    known_agreement: float
    """The part of S that lies between two known rows."""
    mean_agreement: float
    """The mean of S over all ways of filling in the missing labels."""


def clamp_at(graph: Graph, weights: Weights, class_count: int) -> Clamp:
    """A pair of rows with a missing label agrees in 1 / G of the ways of filling in, which gives the mean of S."""
    votes = np.ascontiguousarray(observed_votes(graph, weights, class_count + 1, True)[:, :-1])
    known = np.flatnonzero(graph.labels < class_count)
    agreement = graph.sizes[known] @ votes[known, graph.labels[known]] / 2
    open_weight = graph.sizes.sum() - graph.sizes[known] @ votes[known].sum(axis=1) / 2
    return Clamp(votes, float(agreement), float(agreement + open_weight / class_count))


@kernel
def clamped_sweeps(
    graph: Graph,
    links: Links,
    state: Labelling,
    counts: Ints,
    between: int,
    seed: int,
    attempts: Ints,
    kept: Ints,
    clamp: Clamp,
    totals: Floats,
) -> None:
    """As `counted_sweeps`. Each sweep also adds to `totals` the probabilities with which it drew each missing label."""
    labels, observed, bonds = state.labels, state.observed, state.bonds
    missing = state.class_count
    odds = np.zeros(totals.shape)
    stream = np.uint64(seed)
    rate = 1.0
    for sweep in range(len(counts)):
        wanted = summed_out = counts[sweep]
        tried = 0
        waiting = np.uint64(0)  # Bonds between two missing labels, at the head of `bonds`, not yet joined.
        while wanted > 0:
            stream, bits = splitmix64(stream)
            batch = bonds[np.int64(waiting) :][: np.int64(rate * (wanted + 8))]
            draw_bonds(graph, links, state, whole(0), len(labels), bits, batch)
            for bond in batch:
                i, j = bond >> HALF, bond & LOW_BITS
                agrees = labels[i] == labels[j]
                bonds[waiting] = bond
                waiting += np.uint64(agrees & (observed[i] == missing) & (observed[j] == missing))
                tried += 1
                wanted -= agrees
                if wanted == 0:
                    break
            if wanted == 0 or waiting > len(labels):
                joining = bonds[: np.int64(waiting)]
                summed_out -= join_agreeing(joining, len(joining), labels, state.parents)[1]
                waiting = np.uint64(0)
        attempts[sweep] = tried
        rate = tried / counts[sweep]
        stream, bits = splitmix64(stream)
        _draw_clusters(state, clamp, summed_out, bits, odds, totals)
        if sweep % between == between // 2:
            for row in range(len(labels)):
                kept[sweep // between, row] = labels[row]


@kernel
def _draw_clusters(state: Labelling, clamp: Clamp, power: int, stream: np.uint64, odds: Floats, totals: Floats) -> None:
    """Draw the label of each cluster of missing labels in turn, and add its probabilities to `totals`:

        p(cluster takes g)  proportional to  (T without the cluster + its coupling to the known rows of g)^power

    A cluster's line of `odds` first holds those couplings, and then the probabilities.
    """
    labels, observed, classes, sites, _, parents, _ = state
    votes = clamp.votes
    agreement = clamp.known_agreement
    for row in range(len(labels)):
        if observed[row] == classes:
            root = parents[row]
            site = sites[row]
            agreement += votes[site, labels[row]]
            for label in range(classes):
                odds[root, label] = votes[site, label] + (odds[root, label] if root != row else 0.0)
    for row in range(len(labels)):
        if observed[row] != classes:
            continue
        root = parents[row]
        if root == row:
            rest = max(agreement - odds[row, labels[row]], _LEAST_AGREEMENT)
            top = total = weight = 0.0
            for label in range(classes):
                top = max(top, odds[row, label])
            stream, bits = splitmix64(stream)
            uniform = (bits >> HALF) / 2.0**32
            vote = -1.0
            for label in range(classes):
                if odds[row, label] != vote:
                    vote = odds[row, label]
                    weight = 1.0 if vote == top else np.exp(power * np.log((rest + vote) / (rest + top)))
                odds[row, label] = weight
                total += weight
                # Each class replaces the choice so far with the chance weight / total. Rescaled to the side on
                # which it fell, the uniform number is uniform again, and serves the next class.
                if uniform * total < weight:
                    labels[row] = label
                    agreement = rest + vote
                    uniform = uniform * total / weight
                elif weight > 0:
                    uniform = (uniform * total - weight) / (total - weight)
            for label in range(classes):
                odds[row, label] /= total
        labels[row] = labels[root]
        parents[row] = row
        for label in range(classes):
            totals[row, label] += odds[root, label]
