"""Swendsen-Wang sweeps whose cost does not depend on the reach.

Swendsen-Wang bonds each agreeing pair with probability 1 - exp(-beta J[i, j]). That is the chance that a Poisson
process of rate beta J[i, j] fires at least once. Rows of W sum to 1, so all those processes together fire
Poisson(beta n) times, each from a uniform row i to a j drawn from W[i, :]. No other pair need be visited.
"""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.labels.bonds import HALF, LOW_BITS, Links, draw_bonds, next_bits, seed_bits
from knnbayes.samplers.labels.state import Labelling
from knnbayes.support.arrays import Ints
from knnbayes.support.compiled import kernel, whole

_TILE = 256
"""Rows whose bonds are drawn together, so that their part of the alias table stays in the processor's cache."""


@kernel
def join_agreeing(bonds: Ints, wanted: int, labels: Ints, parents: Ints) -> tuple[int, int]:
    """Join the ends of bonds whose labels agree, until `wanted` have. Returns how many were tried, and how many agreed.

    `parents` holds the first row of each row's cluster, and `bonds` is overwritten. This is Shiloach and Vishkin's
    hooking and shortcutting. It has no branch that the processor cannot predict, which makes it three times as fast
    as union-find.
    """
    tried, agreed, pending = np.uint64(0), 0, np.uint64(0)
    while tried < np.uint64(len(bonds)) and agreed < wanted:
        i, j = bonds[tried] >> HALF, bonds[tried] & LOW_BITS
        agrees, first, second = labels[i] == labels[j], np.uint64(parents[i]), np.uint64(parents[j])
        bonds[pending] = (max(first, second) << HALF) | min(first, second)
        pending += np.uint64(agrees & (first != second))
        agreed += agrees
        tried += np.uint64(1)
    while pending:
        for bond in range(pending):
            parents[bonds[bond] >> HALF] = bonds[bond] & LOW_BITS
        for row in range(len(parents)):
            parents[row] = parents[parents[row]]
        count, pending = pending, np.uint64(0)
        for bond in range(count):
            first, second = np.uint64(parents[bonds[bond] >> HALF]), np.uint64(parents[bonds[bond] & LOW_BITS])
            bonds[pending] = (max(first, second) << HALF) | min(first, second)
            pending += np.uint64(first != second)
    return whole(tried), agreed


@kernel
def colour_clusters(parents: Ints, labels: Ints, class_count: int, counter: np.uint64) -> None:
    """Give each cluster a uniform label, and then break it up."""
    for row in range(len(labels)):
        counter, bits = next_bits(counter)
        labels[row] = ((bits >> HALF) * np.uint64(class_count)) >> HALF
    for row in range(len(labels)):
        labels[row], parents[row] = labels[parents[row]], row


@kernel
def cluster_sweeps(
    graph: Graph,
    parts: tuple[Links, Links],
    betas: tuple[float, float],
    state: Labelling,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Sweeps of the model exp(betas[0] S0(y) + betas[1] S1(y)), whose two parts may have different reaches."""
    labels, parents, bonds = state.labels, state.parents, state.bonds
    for _ in range(sweeps):
        drawn = whole(0)
        for part in range(2):
            links = parts[part]
            for first in range(0, len(labels), _TILE):
                rows = min(_TILE, len(labels) - first)
                attempts = rng.poisson(betas[part] * rows)
                while attempts > 0:
                    batch = min(attempts, len(bonds) - drawn)
                    draw_bonds(graph, links, state, first, rows, seed_bits(rng), bonds[drawn : drawn + batch])
                    attempts, drawn = attempts - batch, drawn + batch
                    if drawn == len(bonds):
                        drawn -= join_agreeing(bonds, drawn, labels, parents)[0]
        join_agreeing(bonds[:drawn], drawn, labels, parents)
        colour_clusters(parents, labels, len(state.tally), seed_bits(rng))
