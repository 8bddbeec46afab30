"""Swendsen-Wang sweeps whose cost does not depend on the reach: at a fixed beta, or at a fixed number of bonds.

Swendsen-Wang bonds each agreeing pair with probability 1 - exp(-beta J[i, j]). That is the chance that a Poisson
process of rate beta J[i, j] fires at least once. Rows of W sum to 1, so all those processes together fire
Poisson(beta n) times, each from a uniform row i to a j drawn from W[i, :]. No other pair need be visited.

A sweep may instead go on until it has made exactly K bonds. Given the labels, those are independent, each an agreeing
pair (i, j) with a chance in proportion to W[i, j]. Summing them out leaves labellings drawn in proportion to S^K.

Where `intercepts` is None, numba compiles a kernel without them.
"""

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.labels.agreement import Labelling
from knnbayes.samplers.labels.bonds import HALF, LOW_BITS, Links, draw_bonds, seed_bits
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel, whole
from knnbayes.support.splitmix import splitmix64

_TILE = 256
"""Rows whose bonds are drawn together, so that their part of the alias table stays in the processor's cache."""
_SPARE_ATTEMPTS = 1.05
"""A sweep at a fixed number of bonds draws this many times the attempts that it expects to need."""
_TABULATED_SIZES = 8
"""Most clusters are this small, and share one table of the classes' chances."""


@kernel
def join_agreeing(bonds: Ints, wanted: int, labels: Ints, parents: Ints) -> tuple[int, int]:
    """Join the ends of bonds whose labels agree, until `wanted` have. Returns how many were tried, and how many agreed.

    `parents` holds the first row of each row's cluster, and `bonds` is overwritten. This is Shiloach and Vishkin's
    hooking and shortcutting. It has no branch that the processor cannot predict, which makes it three times as fast
    as union-find.
    """
    tried = pending = np.uint64(0)
    agreed = 0
    while tried < np.uint64(len(bonds)) and agreed < wanted:
        i, j = bonds[tried] >> HALF, bonds[tried] & LOW_BITS
        agrees = labels[i] == labels[j]
        first, second = np.uint64(parents[i]), np.uint64(parents[j])
        bonds[pending] = (max(first, second) << HALF) | min(first, second)
        pending += np.uint64(agrees & (first != second))
        agreed += agrees
        tried += np.uint64(1)
    while pending:
        for bond in range(pending):
            parents[bonds[bond] >> HALF] = bonds[bond] & LOW_BITS
        for row in range(len(parents)):
            parents[row] = parents[parents[row]]
        hooked = pending
        pending = np.uint64(0)
        for bond in range(hooked):
            first, second = np.uint64(parents[bonds[bond] >> HALF]), np.uint64(parents[bonds[bond] & LOW_BITS])
            bonds[pending] = (max(first, second) << HALF) | min(first, second)
            pending += np.uint64(first != second)
    return whole(tried), agreed


@kernel
def label_clusters(state: Labelling, intercepts: Floats | None, stream: np.uint64) -> None:
    """Give a cluster of m rows the class g with a chance in proportion to exp(m intercepts[g]), and break it up."""
    labels, parents = state.labels, state.parents
    uniform = True
    if intercepts is not None:
        for intercept in intercepts:
            uniform &= intercept == 0
        if not uniform:
            _label_roots(state, intercepts, stream)
    if uniform:
        for row in range(len(labels)):
            stream, bits = splitmix64(stream)
            labels[row] = ((bits >> HALF) * np.uint64(state.class_count)) >> HALF
    for row in range(len(labels)):
        labels[row] = labels[parents[row]]
        parents[row] = row


@kernel
def _label_roots(state: Labelling, intercepts: Floats, stream: np.uint64) -> None:
    """The draws of `label_clusters` where the intercepts differ, for the first row of each cluster alone."""
    labels, parents, class_count = state.labels, state.parents, state.class_count
    sizes = np.zeros(len(labels), np.uint32)
    for row in range(len(labels)):
        sizes[parents[row]] += 1
    # Line m has the cumulative odds for m rows. Line 0 is filled afresh for each larger cluster.
    cumulative = np.empty((_TABULATED_SIZES + 1, class_count))
    for size in range(1, _TABULATED_SIZES + 1):
        _fill_cumulative_odds(cumulative, size, size, intercepts)
    for row in range(len(labels)):
        if sizes[row]:
            line = whole(sizes[row]) if sizes[row] <= _TABULATED_SIZES else 0
            if not line:
                _fill_cumulative_odds(cumulative, line, whole(sizes[row]), intercepts)
            stream, bits = splitmix64(stream)
            threshold = (bits >> HALF) / 2.0**32 * cumulative[line, class_count - 1]
            drawn = 0
            for label in range(class_count - 1):
                drawn += cumulative[line, label] <= threshold
            labels[row] = drawn


@inlined
def _fill_cumulative_odds(cumulative: Floats, line: int, size: int, intercepts: Floats) -> None:
    """cumulative[line, g] = sum over h <= g of exp(size intercepts[h]), over the largest term."""
    top = intercepts[0]
    for intercept in intercepts:
        top = max(top, intercept)
    total = 0.0
    for label in range(len(intercepts)):
        total += np.exp(size * (intercepts[label] - top))
        cumulative[line, label] = total


@kernel
def cluster_sweeps(
    graph: Graph,
    links: tuple[Links, Links],
    betas: tuple[float, float],
    intercepts: Floats,
    state: Labelling,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Sweeps of exp(betas[0] S0(y) + betas[1] S1(y) + sum over i of intercepts[y_i]). S0 and S1 are at two reaches."""
    for _ in range(sweeps):
        _form_clusters(graph, links, betas, state, rng)
        label_clusters(state, intercepts, seed_bits(rng))


@kernel
def _form_clusters(
    graph: Graph, links: tuple[Links, Links], betas: tuple[float, float], state: Labelling, rng: np.random.Generator
) -> None:
    """The first half of a sweep: draw the bonds given the labels, and leave their clusters in `state.parents`."""
    labels, parents, bonds = state.labels, state.parents, state.bonds
    drawn = whole(0)
    for term in range(2):
        for first in range(0, len(labels), _TILE):
            rows = min(_TILE, len(labels) - first)
            attempts = rng.poisson(betas[term] * rows)
            while attempts > 0:
                batch = min(attempts, len(bonds) - drawn)
                draw_bonds(graph, links[term], state, first, rows, seed_bits(rng), bonds[drawn : drawn + batch])
                attempts -= batch
                drawn += batch
                if drawn == len(bonds):
                    drawn -= join_agreeing(bonds, drawn, labels, parents)[0]
    join_agreeing(bonds[:drawn], drawn, labels, parents)


@inlined
def _make_bonds(graph: Graph, links: Links, state: Labelling, wanted: int, rate: float, stream: np.uint64) -> int:
    """Make `wanted` bonds, and return the attempts that were needed. About `rate` are expected for each bond."""
    attempts = 0
    while wanted > 0:
        stream, bits = splitmix64(stream)
        batch = state.bonds[: np.int64(_SPARE_ATTEMPTS * rate * (wanted + 4))]
        draw_bonds(graph, links, state, whole(0), len(state.labels), bits, batch)
        tried, agreed = join_agreeing(batch, wanted, state.labels, state.parents)
        wanted -= agreed
        attempts += tried
    return attempts


@kernel
def counted_sweeps(
    graph: Graph,
    links: Links,
    state: Labelling,
    counts: Ints,
    between: int,
    seed: int,
    attempts: Ints,
    kept_labels: Ints,
    intercepts: Floats | None,
) -> None:
    """Make a sweep with each of `counts` bonds, and note its `attempts`.

    The middle one of every `between` sweeps leaves its labels in `kept_labels`.
    """
    stream = np.uint64(seed)
    rate = 1.0
    for sweep in range(len(counts)):
        keeping = sweep % between == between // 2
        stream, bits = splitmix64(stream)
        attempts[sweep] = _make_bonds(graph, links, state, counts[sweep], rate, bits)
        rate = attempts[sweep] / counts[sweep]
        stream, bits = splitmix64(stream)
        label_clusters(state, intercepts, bits)
        for row in range(len(state.labels) * keeping):
            kept_labels[sweep // between, row] = state.labels[row]


@kernel
def field_sweeps(
    graph: Graph, links: Links, state: Labelling, count: int, fields: Floats, seed: int, outside: Floats
) -> None:
    """Make a sweep with `count` bonds in each external field h, which weighs a labelling by exp(-h N).

    N is the number of rows outside class 0. With G classes, a cluster of m rows is outside it with the chance
    (G - 1) / (G - 1 + exp(h m)). `outside` gets the mean of N given each sweep's clusters.
    """
    labels, parents = state.labels, state.parents
    rivals = np.uint64(state.class_count - 1)
    sizes = np.zeros(len(labels), np.int64)
    stream = np.uint64(seed)
    rate = 1.0
    for sweep in range(len(fields)):
        stream, bits = splitmix64(stream)
        rate = _make_bonds(graph, links, state, count, rate, bits) / count
        for row in range(len(labels)):
            sizes[parents[row]] += 1
        outside[sweep] = 0.0
        lone_chance = rivals / (rivals + np.exp(fields[sweep]))
        for row in range(len(labels)):
            size = sizes[row]
            chance = lone_chance if size <= 1 else rivals / (rivals + np.exp(fields[sweep] * size))
            outside[sweep] += chance * size
            stream, bits = splitmix64(stream)
            rival = np.uint64(1) + (((bits & LOW_BITS) * rivals) >> HALF)
            labels[row] = rival * np.uint64((bits >> HALF) < chance * 2.0**32)
            labels[row] = labels[parents[row]]
            parents[row] = row
            sizes[row] = 0
