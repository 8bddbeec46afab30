"""Add one new point to the graph, and find its coupling to each training row: W[new, j] + W[j, new]."""

from typing import Any, NamedTuple

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph, representatives, rows_seen
from knnbayes.neighbours.search import NeighbourLists, ReverseSearcher, tied
from knnbayes.neighbours.weights import (
    NEAREST,
    NEGLIGIBLE,
    Weights,
    counts_of,
    empty_weights,
    horizon,
    log_kernel,
    weigh_lists,
    weights_at,
)
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel

_BUFFERED_CELLS = 4_000_000


class _Rule(NamedTuple):
    rule: int
    reaches: Floats
    log_totals: Floats
    """(reaches, sites): each training list's kernel sum, to which the new point is added."""
    resolution: float


class _Totals(NamedTuple):
    """A coupling at reach r to site u is scaled by `scales[r]`, and added to the query's cell for r and u."""

    out: Floats
    column_of_site: Ints
    row_of_reach: Ints
    scales: Floats


class NewPoints:
    """Couplings of new points at each of several reaches. Each point is added alone."""

    def __init__(
        self, rows: Rows, graph: Graph, metric: str, listed: int, rule: int, reaches: Floats, symmetric: bool
    ) -> None:
        self._graph = graph
        self._class_count = rows.class_count
        self._listed = int(reaches.max()) if rule == NEAREST else listed + 1
        self._counts = counts_of(graph, own=False)
        self._symmetric = symmetric
        weights = None
        log_totals = np.empty((0 if rule == NEAREST else len(reaches), len(graph.sizes)))
        for node in range(len(log_totals)):
            weights = weights_at(graph, rule, reaches[node], weights)
            log_totals[node] = weights.log_totals
        self._rule = _Rule(rule, reaches, log_totals, float(rows.resolution))
        radii = _radii(graph, rule, reaches.max(), complete=listed + 1 >= len(graph.sizes))
        self._searcher = ReverseSearcher(
            rows.points[representatives(graph.site_of_row)], radii, metric, rows.resolution
        )

    def votes(self, queries: Floats) -> Floats:
        """(queries, reaches, classes): the coupling to all the rows of each class."""
        votes = np.zeros((len(queries), len(self._rule.reaches), self._class_count))
        self._accumulate(
            queries, _Totals(votes, self._graph.labels, np.arange(votes.shape[1]), np.ones(votes.shape[1]))
        )
        return votes

    def influence(self, queries: Floats, reach_weights: Floats) -> Any:
        """Sparse (queries, rows): each row's share of the coupling, averaged over the reaches with these weights."""
        from scipy.sparse import csr_array, vstack

        graph = self._graph
        sites = len(graph.sizes)
        # One dense buffer serves every block. Only the cells of listed sites are read, and cleared again.
        buffer = np.zeros((min(len(queries), _BUFFERED_CELLS // sites + 1), 1, sites))
        totals = _Totals(buffer, np.arange(sites), np.zeros(len(reach_weights), np.int64), reach_weights)
        parts = [csr_array((0, sites))]
        for start in range(0, len(queries), max(len(buffer), 1)):
            block = queries[start : start + len(buffer)]
            couplings = csr_array((len(block), sites))
            for lists in self._accumulate(block, totals._replace(out=buffer[: len(block)])):
                cells = np.repeat(np.arange(len(block)), np.diff(lists.offsets)), 0, lists.neighbours
                couplings += csr_array((buffer[cells], lists.neighbours, lists.offsets), couplings.shape)
                buffer[cells] = 0
            parts.append(couplings)
        rows = np.arange(len(graph.site_of_row))
        to_rows = csr_array((1 / graph.sizes[graph.site_of_row], (graph.site_of_row, rows)))
        shares = vstack(parts, format="csr") @ to_rows
        shares.data /= np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
        return shares

    def _accumulate(self, queries: Floats, totals: _Totals) -> list[NeighbourLists]:
        """Add the queries' couplings at every reach to `totals`. Gives the lists of the sites that it added to."""
        nearest = self._searcher.nearest(queries, self._listed)
        weights = empty_weights(nearest)
        for node, reach in enumerate(self._rule.reaches):
            weigh_lists(nearest, self._counts, self._rule.rule, reach, weights)
            _add_forward(self._graph.sizes, nearest, weights, node, totals)
        if not self._symmetric:
            return [nearest]
        reaching = self._searcher.reaching(queries)
        add_reverse = _add_reverse_ranks if self._rule.rule == NEAREST else _add_reverse_kernels
        add_reverse(self._graph, self._rule, reaching, totals)
        return [nearest, reaching]


def _radii(graph: Graph, rule: int, reach: float, complete: bool) -> Floats:
    """How near a new point must be to each site, to get any of its weight."""
    starts = graph.offsets[:-1]
    stops = graph.offsets[1:]
    radii = np.full(len(starts), np.inf) if complete else graph.distances[stops - 1]
    if rule == NEAREST:
        places = starts + int(reach)
        return np.where(places <= stops, graph.distances[np.minimum(places, stops) - 1], radii)
    _cut_at_horizons(radii, rule, reach, graph.distances[starts])
    return radii


@kernel
def _cut_at_horizons(radii: Floats, rule: int, reach: float, nearest: Floats) -> None:
    for site in range(len(radii)):
        radii[site] = min(radii[site], horizon(rule, reach, nearest[site]))


@kernel
def _add_forward(sizes: Ints, lists: NeighbourLists, weights: Weights, node: int, totals: _Totals) -> None:
    """Add W[new, j], each new point's own `weights` at the reach numbered `node`."""
    out, column_of_site, row_of_reach, scales = totals
    row = np.uint64(row_of_reach[node])
    scale = scales[node]
    for query in range(len(out)):
        for entry in range(np.uint64(lists.offsets[query]), np.uint64(weights.ends[query])):
            site = lists.neighbours[entry]
            out[query, row, np.uint64(column_of_site[site])] += scale * weights.shares[entry] * sizes[site]


@kernel
def _add_reverse_kernels(graph: Graph, rule: _Rule, lists: NeighbourLists, totals: _Totals) -> None:
    """Add W[j, new] = kernel(d) / (kernel(d) + the kernel sum of j's list), at each rho."""
    out, column_of_site, row_of_reach, scales = totals
    reaches = rule.reaches
    log_totals = rule.log_totals
    for query in range(len(out)):
        for entry in range(lists.offsets[query], lists.offsets[query + 1]):
            site = lists.neighbours[entry]
            distance = lists.distances[entry]
            for node in range(len(reaches)):
                log_odds_against = log_totals[node, site] - log_kernel(rule.rule, reaches[node], distance)
                if log_odds_against < NEGLIGIBLE:
                    share = 1 / (1 + np.exp(log_odds_against))
                    out[query, row_of_reach[node], column_of_site[site]] += scales[node] * share * graph.sizes[site]


@kernel
def _add_reverse_ranks(graph: Graph, rule: _Rule, lists: NeighbourLists, totals: _Totals) -> None:
    """Add W[j, new] at each k: the places of j that nearer rows leave, shared with tied rows, at most 1, over k."""
    out, column_of_site, row_of_reach, scales = totals
    reaches = rule.reaches
    for query in range(len(out)):
        for entry in range(lists.offsets[query], lists.offsets[query + 1]):
            site = int(lists.neighbours[entry])
            nearer, level, others = _rank(graph, site, lists.distances[entry], reaches[-1], rule.resolution)
            for node in range(len(reaches)):
                share = min(max((reaches[node] - nearer) / (level + 1), 0.0), 1.0) / min(reaches[node], others + 1)
                out[query, row_of_reach[node], column_of_site[site]] += scales[node] * share * graph.sizes[site]


@inlined
def _rank(graph: Graph, site: int, distance: float, k: float, resolution: float) -> tuple[int, int, int]:
    """How many of a site's neighbours are nearer than `distance`, level with it, and there at all (up to k)."""
    nearer = level = others = 0
    for entry in range(graph.offsets[site], graph.offsets[site + 1]):
        seen = rows_seen(graph.sizes, graph.copies, site, graph.neighbours[entry])
        if tied(graph.distances[entry], distance, resolution):
            level += seen
        elif graph.distances[entry] < distance:
            nearer += seen
        elif others >= k:
            break
        others += seen
    return nearer, level, others
