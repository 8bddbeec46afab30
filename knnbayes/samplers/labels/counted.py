"""Swendsen-Wang sweeps that go on until they have made exactly K bonds. They draw labellings in proportion to S^K.

Given the labels, the K bonds are independent, each an agreeing pair (i, j) with a chance in proportion to W[i, j].
Given the bonds, each cluster has a uniform label. Summing the bonds out of that joint distribution leaves S^K.
"""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.labels.bonds import HALF, LOW_BITS, Links, draw_bonds, next_bits
from knnbayes.samplers.labels.cluster import colour_clusters, join_agreeing
from knnbayes.samplers.labels.state import Labelling
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole

_SPARE_ATTEMPTS = 1.05
"""A sweep draws this many times the attempts that it expects to need."""


@inlined
def _make_bonds(graph: Graph, links: Links, state: Labelling, wanted: int, rate: float, counter: np.uint64) -> int:
    """Returns the attempts that were needed. About `rate` are expected for each bond."""
    attempts = 0
    while wanted > 0:
        counter, bits = next_bits(counter)
        batch = state.bonds[: np.int64(_SPARE_ATTEMPTS * rate * (wanted + 4))]
        draw_bonds(graph, links, state, whole(0), len(state.labels), bits, batch)
        tried, agreed = join_agreeing(batch, wanted, state.labels, state.parents)
        wanted, attempts = wanted - agreed, attempts + tried
    return attempts


@kernel
def counted_sweeps(
    graph: Graph, links: Links, state: Labelling, counts: Ints, between: int, seed: int, attempts: Ints, kept: Ints
) -> None:
    """Make a sweep for each count and note its attempts. Keep the labels from the middle of every `between` sweeps."""
    labels, counter, rate = state.labels, np.uint64(seed), 1.0
    for sweep in range(len(counts)):
        counter, bits = next_bits(counter)
        attempts[sweep] = _make_bonds(graph, links, state, counts[sweep], rate, bits)
        rate = attempts[sweep] / counts[sweep]
        counter, bits = next_bits(counter)
        colour_clusters(state.parents, labels, len(state.tally), bits)
        if sweep % between == between // 2:
            for row in range(len(labels)):
                kept[sweep // between, row] = labels[row]


@kernel
def field_sweeps(
    graph: Graph, links: Links, state: Labelling, count: int, fields: Floats, seed: int, others: Floats
) -> None:
    """Make a sweep in each field h, which weighs a labelling by exp(-h N), where N rows lack the first label.

    `others` gets the mean of N given each sweep's clusters.
    """
    labels, parents, rivals = state.labels, state.parents, np.uint64(len(state.tally) - 1)
    counter, rate, sizes = np.uint64(seed), 1.0, np.zeros(len(labels), np.int64)
    for sweep in range(len(fields)):
        counter, bits = next_bits(counter)
        rate = _make_bonds(graph, links, state, count, rate, bits) / count
        for row in range(len(labels)):
            sizes[parents[row]] += 1
        others[sweep], lone_chance = 0.0, rivals / (rivals + np.exp(fields[sweep]))
        for row in range(len(labels)):
            size = sizes[row]
            chance = lone_chance if size <= 1 else rivals / (rivals + np.exp(fields[sweep] * size))
            others[sweep] += chance * size
            counter, bits = next_bits(counter)
            rival = np.uint64(1) + (((bits & LOW_BITS) * rivals) >> HALF)
            labels[row] = rival * np.uint64((bits >> HALF) < chance * 2.0**32)
            labels[row], parents[row], sizes[row] = labels[parents[row]], row, 0
