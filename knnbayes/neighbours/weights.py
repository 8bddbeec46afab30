"""The weight rules, and the sums over W that every method needs.

W[i, j] is row i's weight on row j. Its rows sum to 1, and one parameter, the reach, sets it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from knnbayes.neighbours.graph import Graph, rows_seen
from knnbayes.neighbours.search import NeighbourLists
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel

NEAREST, GAUSSIAN, EXPONENTIAL, STEP = range(4)
"""The rules. The reach of NEAREST is k, and that of the three kernels is rho."""
KERNELS = {"gaussian": GAUSSIAN, "exponential": EXPONENTIAL, "step": STEP}

NEGLIGIBLE = 15.0
"""A list ends where the log weight has fallen this far below that of its first entry, to 3e-7 of it."""
_LOG_BEYOND_STEP = np.log(1e-10)


class Weights(NamedTuple):
    """W at one reach, laid out like the graph's lists."""

    shares: Floats
    """The weight on each single row of a listed site."""
    ends: Ints
    """Where each list stops carrying weight. Shares beyond are stale."""
    log_totals: Floats
    """The log of each list's kernel sum, before it was divided out."""


class Counts(NamedTuple):
    """How many rows the entries of some lists stand for."""

    sizes: Ints
    copies: Ints
    single_rows: np.bool_
    own: np.bool_
    """Whether list u is site u's. Otherwise each is a new point's."""
    strides: Ints
    """Of the entries, if the lists are the graph's own."""


def log_kernels(rule: int, reach: float | Floats, distances: Floats) -> Floats:
    """The log of exp(-d^2 / 2 rho^2), of exp(-d / rho), or of a step from 1 to 1e-10 at d = rho."""
    if rule == GAUSSIAN:
        return -0.5 * (distances / reach) ** 2
    if rule == EXPONENTIAL:
        return -distances / reach
    return (distances > reach) * _LOG_BEYOND_STEP


log_kernel = cast(Callable[[int, float, float], float], inlined(log_kernels))
"""The same for one distance, in compiled code."""


@inlined
def horizon(rule: int, reach: float, nearest: float) -> float:
    """The distance at which a kernel's weight becomes negligible, in a list that starts at `nearest`."""
    if rule == GAUSSIAN:
        return max(nearest, np.sqrt(nearest**2 + 2 * NEGLIGIBLE * reach**2))
    if rule == EXPONENTIAL:
        return nearest + NEGLIGIBLE * reach
    return reach if nearest <= reach else np.inf


@inlined
def _decay(x: float) -> float:
    """exp(x) for x in [-15, 0], to within 1e-10: the Taylor series of exp(x / 32), squared five times.

    Unlike the library's, it compiles to vector instructions.
    """
    t = (x if x > -20.0 else -20.0) * (1 / 32)
    u = t * t
    tail = (1 / 720 + t * (1 / 5040)) + u * (1 / 40320 + t * (1 / 362880))
    y = (1 + t) + u * ((1 / 2 + t * (1 / 6)) + u * ((1 / 24 + t * (1 / 120)) + u * tail))
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@kernel
def weigh_lists(lists: NeighbourLists, counts: Counts, rule: int, reach: float, weights: Weights) -> None:
    """Fill `weights` for lists of sites: W[i, j] = kernel(d(i, j)) / its sum over j, or 1 / k for the k nearest.

    Under NEAREST, the rows that tie for the last of the k places divide what is left equally. Indices are unsigned,
    since a test for negative ones would keep the loops from being vectorised.
    """
    offsets, neighbours, distances = lists
    shares, ends, log_totals = weights
    sizes, copies, single_rows, own, strides = counts
    one = np.uint64(1)
    square_factor = (rule == GAUSSIAN) * 0.5 / reach**2
    factor = (rule == EXPONENTIAL) / reach
    for index in range(len(ends)):
        start = np.uint64(offsets[index])
        stop = np.uint64(offsets[index + 1])
        source = index if own else -1
        end = start
        total = 0.0
        first = distances[start]
        if rule == NEAREST:
            while total < reach and end < stop:
                level_from = end
                level_rows = 0
                while end < stop and distances[end] == distances[level_from]:
                    level_rows += rows_seen(sizes, copies, source, neighbours[end])
                    shares[end] = 1.0
                    end += one
                if total + level_rows > reach:
                    for entry in range(level_from, end):
                        shares[entry] = (reach - total) / level_rows
                total = min(total + level_rows, reach)
        else:
            # Bisect for the last entry within the horizon.
            limit = horizon(rule, reach, first)
            span = stop - start
            while span > one:
                end += (span >> one) * np.uint64(distances[end + (span >> one)] <= limit)
                span -= span >> one
            end += one
            # Each kernel is taken over that of the nearest entry, so that a far row's do not all underflow.
            for entry in range(start, end):
                shares[entry] = _decay(
                    (first - distances[entry]) * (factor + square_factor * (first + distances[entry]))
                )
            if own and len(strides):
                for entry in range(start, end):
                    shares[entry] *= strides[entry]
            for entry in range(start, end):
                total += shares[entry]
            if not single_rows:
                for entry in range(start, end):
                    total += shares[entry] * (rows_seen(sizes, copies, source, neighbours[entry]) - 1)
        ends[index] = end
        log_totals[index] = np.log(total) + log_kernel(rule, reach, first)
        scale = 1 / total
        for entry in range(start, end):
            shares[entry] *= scale


@inlined
def fill_weights(graph: Graph, rule: int, reach: float, weights: Weights) -> None:
    lists = NeighbourLists(graph.offsets, graph.neighbours, graph.distances)
    counts = Counts(graph.sizes, graph.copies, graph.sizes.max() == 1, np.bool_(True), graph.strides)
    weigh_lists(lists, counts, rule, reach, weights)


def counts_of(graph: Graph, own: bool) -> Counts:
    return Counts(graph.sizes, graph.copies, graph.sizes.max() == 1, np.bool_(own), graph.strides)


def empty_weights(lists: NeighbourLists) -> Weights:
    count = len(lists.offsets) - 1
    return Weights(np.empty(len(lists.distances)), np.empty(count, np.int64), np.empty(count))


def weights_at(graph: Graph, rule: int, reach: float, reused: Weights | None = None) -> Weights:
    """Fresh memory is slow to touch, so a loop over reaches can hand back its last weights to be overwritten."""
    lists = NeighbourLists(graph.offsets, graph.neighbours, graph.distances)
    weights = reused or empty_weights(lists)
    weigh_lists(lists, counts_of(graph, own=True), rule, float(reach), weights)
    return weights


def observed_votes(graph: Graph, weights: Weights, class_count: int, symmetric: bool) -> Floats:
    """The weighted vote for class g at a row i of site u: F[u, g] = sum over j of J[i, j] [y_j = g].

    The coupling J is W + W' if symmetric, else W.
    """
    votes = np.zeros((len(graph.sizes), class_count))
    _add_votes(graph, weights, symmetric, votes)
    return votes


def observed_agreement(graph: Graph, weights: Weights, class_count: int) -> float:
    """S(y) = sum over i of F[i, y_i], where F are the `observed_votes` of W alone."""
    votes = observed_votes(graph, weights, class_count, False)
    return float(graph.sizes @ votes[np.arange(len(votes)), graph.labels])


@kernel
def _add_votes(graph: Graph, weights: Weights, symmetric: bool, votes: Floats) -> None:
    """Add the `observed_votes` to `votes`."""
    offsets, neighbours, _, labels, sizes, copies, _, _ = graph
    shares, ends, _ = weights
    for source in range(len(sizes)):
        label = np.uint64(labels[source])
        for entry in range(np.uint64(offsets[source]), np.uint64(ends[source])):
            target = neighbours[entry]
            own = copies[source] if target == source else 0
            votes[source, np.uint64(labels[target])] += shares[entry] * (sizes[target] - own)
            if symmetric:
                votes[target, label] += shares[entry] * (sizes[source] - own)


def votes_by_reach(graph: Graph, rule: int, reaches: Floats, class_count: int, symmetric: bool) -> Iterator[Floats]:
    """`observed_votes` at each of some rising reaches.

    Those of k are a running mean over the first k places, so long as every list has that many.
    """
    if rule != NEAREST or np.diff(graph.offsets).min() < reaches[-1]:
        weights = None
        for reach in reaches:
            weights = weights_at(graph, rule, reach, weights)
            yield observed_votes(graph, weights, class_count, symmetric)
        return
    sums = np.zeros((len(graph.sizes), class_count))
    places = 0
    cursors = graph.offsets[:-1].copy()
    taken = np.zeros(len(graph.sizes), np.int64)
    for k in map(round, reaches):
        _add_places(graph, k - places, symmetric, cursors, taken, sums)
        places = k
        yield sums / k


@kernel
def _add_places(graph: Graph, count: int, symmetric: bool, cursors: Ints, taken: Ints, sums: Floats) -> None:
    """Add the next `count` places of each list, which must have them.

    A list's cursor is at a run of tied entries, whose rows share their places and have had `taken` of them so far.
    """
    offsets, neighbours, distances, labels, sizes, copies, _, _ = graph
    for source in range(len(sizes)):
        left = count
        label = np.uint64(labels[source])
        stop = np.uint64(offsets[source + 1])
        while left:
            start = end = np.uint64(cursors[source])
            rows = 0
            while end < stop and distances[end] == distances[start]:
                rows += rows_seen(sizes, copies, source, neighbours[end])
                end += np.uint64(1)
            places = min(left, rows - taken[source])
            for entry in range(start, end):
                target = neighbours[entry]
                own = copies[source] if target == source else 0
                sums[source, np.uint64(labels[target])] += places / rows * (sizes[target] - own)
                if symmetric:
                    sums[target, label] += places / rows * (sizes[source] - own)
            left -= places
            taken[source] += places
            if taken[source] == rows:
                cursors[source] = end
                taken[source] = 0
