"""Swendsen-Wang sweeps whose cost does not depend on the reach.

Swendsen-Wang bonds each agreeing pair with probability 1 - exp(-beta J[i, j]). That is the chance that a Poisson
process of rate beta J[i, j] fires at least once. Rows of W sum to 1, so all those processes together fire
Poisson(beta n) times, each from a uniform row i to a j drawn from W[i, :]. No other pair need be visited.
"""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.labels.bonds import HALF, Links, draw_bonds, next_bits, seed_bits
from knnbayes.samplers.labels.state import Labelling
from knnbayes.support.arrays import Ints
from knnbayes.support.compiled import inlined, kernel

_TILE = 256
"""Rows whose bonds are drawn together, so that their part of the alias table stays in the processor's cache."""


@inlined
def join(parents: Ints, first: int, second: int) -> None:
    """Rem's union with splicing. A row's parent never comes after it."""
    while parents[first] != parents[second]:
        if parents[first] < parents[second]:
            first, second = second, first
        above = parents[first]
        parents[first] = parents[second]
        if above == first:
            break
        first = above


@inlined
def colour_clusters(parents: Ints, labels: Ints, class_count: int, counter: np.uint64) -> None:
    """Give each cluster a uniform label."""
    for row in range(len(labels)):
        counter, bits = next_bits(counter)
        labels[row] = ((bits >> HALF) * np.uint64(class_count)) >> HALF
        labels[row] = labels[parents[row]]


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
    labels = state.labels
    parents = np.empty(len(labels), np.uint32)
    bonds = np.empty((8 * _TILE, 2), np.uint32)
    for _ in range(sweeps):
        for row in range(len(labels)):
            parents[row] = row
        for part in range(2):
            links = parts[part]
            for first in range(0, len(labels), _TILE):
                rows = min(_TILE, len(labels) - first)
                attempts = rng.poisson(betas[part] * rows)
                while attempts > 0:
                    batch = min(attempts, len(bonds))
                    attempts -= batch
                    draw_bonds(graph, links, state, first, rows, seed_bits(rng), bonds[:batch])
                    _join_agreeing(bonds, batch, labels, parents)
        colour_clusters(parents, labels, len(state.tally), seed_bits(rng))


@inlined
def _join_agreeing(bonds: Ints, count: int, labels: Ints, parents: Ints) -> None:
    """The agreeing bonds are first gathered without a branch, which the processor could not predict."""
    agreeing = np.uint64(0)
    for bond in range(count):
        i, j = bonds[bond, 0], bonds[bond, 1]
        bonds[agreeing, 0], bonds[agreeing, 1] = i, j
        agreeing += np.uint64(labels[i] == labels[j])
    for bond in range(agreeing):
        join(parents, bonds[bond, 0], bonds[bond, 1])
