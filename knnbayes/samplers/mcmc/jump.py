"""Starts for the auxiliary sweeps of a model with intercepts, where its posterior lies on the jump.

Sweeps at a fixed beta stay in the phase that they start in, disorder or order. So the start must be drawn with the
right odds of the phases, for whatever parameters are proposed. The microcanonical ramps cross the jump. They are run
once, at reference intercepts a0, and keep labellings at every number of bonds K, with the sizes m of their clusters.

Summing out a cluster's label leaves the factor phi(m, a) = sum over g of exp(m a_g). So at beta and intercepts a, a
kept labelling is drawn with the weight

    beta^K / K!  Z_K(reach, a0)  product over its clusters of  phi(m, a) / phi(m, a0)

The sweeps that follow mend whatever is wrong within a phase. Only the odds of the phases rest on these weights.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.grid import ReachAxis
from knnbayes.samplers.labels.cluster import log_cluster_factor
from knnbayes.samplers.microcanonical.allocation import connected_parts, even_schedule, most_bonds
from knnbayes.samplers.microcanonical.errors import FIRST_RESAMPLE, POINTS, RESAMPLES, Errors, posterior_errors
from knnbayes.samplers.microcanonical.ramps import Effort, Measurements, Ramps
from knnbayes.samplers.microcanonical.rounds import by_node
from knnbayes.samplers.microcanonical.series import Series
from knnbayes.samplers.target import BETA, POSITION, Box, Target, intercepts_at, reaches_at, widened
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel
from knnbayes.support.workers import Workers

_REACH_NODES, _REACH_CELLS, _BINS, _EFFORT = 7, 128, 48, Effort(measurements=4, sweeps_between=16)
_TASKS = 14
"""Over all the reaches, so that with fewer reaches each is measured more often."""
_REPEATS = 2
_KEPT = 48
"""Labellings at each K."""
_SWEEPS_BETWEEN_KEPT = 3
_MARGIN = 0.25
"""The reaches go this share of their range beyond the warm-up's draws."""
_BETA_HEADROOM = 1.3
"""Beta goes to this multiple of the warm-up's highest."""


class Starts(NamedTuple):
    """The terms of every part's series, one part after another."""

    first_terms: Ints
    """Of each part, and then the number of terms."""
    counts: Floats
    """Each term's K."""
    log_coefficients: Floats
    """(cells of the reach, terms), at the reference intercepts."""
    position_low: float
    position_high: float
    sizes: Floats
    """The sizes of cluster that occur, rising."""
    reference_log_factors: Floats
    """log phi(m, a0) for each of those."""
    histograms: Floats
    """(terms, kept, sizes): the numbers of clusters."""
    labellings: Ints
    """(a part's terms, kept, rows)"""
    part_of_row: Ints


class Jump:
    """Making one measures the series and keeps the labellings, around `draws` (points, parameters)."""

    def __init__(self, target: Target, draws: Floats, seeds: np.random.SeedSequence, workers: Workers) -> None:
        self._target = target
        self._seeds = seeds
        self._workers = workers
        self._rng = np.random.default_rng(seeds.spawn(1)[0])
        centre = draws.mean(axis=0)
        self._reference = intercepts_at(centre)
        positions = draws[:, POSITION]
        visited = Box(0.0, _BETA_HEADROOM * draws[:, BETA].max(), positions.min(), positions.max())
        box = widened(target, visited, np.array([[0.0], [_MARGIN * np.ptp(positions)]]))
        self._axis = ReachAxis(target, box, _REACH_NODES, _REACH_CELLS)
        graphs, part_of_site = connected_parts(target, self._axis.nodes)
        self._parts = [self._series(graph, box.beta_high) for graph in graphs]

        reach = reaches_at(target.rule, centre[[POSITION]])
        tasks = [
            (graph, part, reach, seed)
            for graph, part, seed in zip(graphs, self._parts, seeds.spawn(len(graphs)), strict=True)
        ]
        kept = list(workers.map(lambda task: self._keep_labellings(*task), tasks, "Crossing the jump"))
        sizes = np.unique(np.concatenate([np.unique(cluster_sizes) for _, cluster_sizes in kept]))
        part_of_row = np.repeat(part_of_site, target.graph.sizes)
        labellings = np.zeros((max(len(part.counts) for part in self._parts), _KEPT, len(part_of_row)), np.uint32)
        histograms = []
        for part, (labels, cluster_sizes) in enumerate(kept):
            labellings[: len(labels), :, part_of_row == part] = labels
            histograms.append(_tally(np.searchsorted(sizes, cluster_sizes), len(sizes))[..., sizes > 0])
        sizes = sizes[sizes > 0].astype(float)
        self.starts = Starts(
            first_terms=np.cumsum([0] + [len(part.counts) for part in self._parts]),
            counts=np.concatenate([part.counts for part in self._parts]),
            log_coefficients=np.ascontiguousarray(np.hstack([part.log_coefficients for part in self._parts])),
            position_low=box.position_low,
            position_high=box.position_high,
            sizes=sizes,
            reference_log_factors=np.array([log_cluster_factor(size, self._reference) for size in sizes]),
            histograms=np.ascontiguousarray(np.concatenate(histograms), np.float32),
            labellings=labellings,
            part_of_row=part_of_row,
        )

    def _ramps(self, graph: Graph, reaches: Floats, seed: np.random.SeedSequence) -> Ramps:
        return Ramps(self._target._replace(graph=graph), reaches, seed, self._reference)

    def _series(self, graph: Graph, beta_high: float) -> Series:
        """Run ramps at the reference intercepts on one part of the graph, and fit its series for Z."""
        rows = int(graph.sizes.sum())
        nodes = len(self._axis.nodes)
        schedule = even_schedule(_BINS, most_bonds(rows, beta_high))._replace(turn=0)

        def run(task: tuple[int, np.random.SeedSequence]) -> Measurements:
            return self._ramps(graph, self._axis.with_neighbours(task[0]), task[1]).run(schedule, _EFFORT, _REPEATS)

        node_of_task = np.repeat(np.arange(nodes), _TASKS // nodes).tolist()
        tasks = list(zip(node_of_task, self._seeds.spawn(len(node_of_task)), strict=True))
        measured = by_node(list(self._workers.map(run, tasks, "Measuring log Z")), nodes)
        return Series(rows, np.exp(self._reference), self._axis, schedule, measured, self._rng)

    def _keep_labellings(
        self, graph: Graph, part: Series, reach: Floats, seed: np.random.SeedSequence
    ) -> tuple[Ints, Ints]:
        """Sample labellings at each number of bonds K, by sweeps that fall from order.

        Gives two (terms, kept, rows) arrays, by rising K: the labels, and each cluster's size at its first row.
        """
        ramps = self._ramps(graph, reach, seed)
        falling = np.repeat(np.maximum(part.counts[::-1], 1).round().astype(np.int64), _KEPT * _SWEEPS_BETWEEN_KEPT)
        # The sweeps fill this with the first row of each row's cluster.
        roots = np.empty((len(part.counts) * _KEPT, part.rows), np.uint32)
        ramps.start_ordered(falling)
        labels = ramps.sweep(falling, _SWEEPS_BETWEEN_KEPT, roots).labellings
        shape = len(part.counts), _KEPT, part.rows
        return labels.reshape(shape)[::-1], _tally(roots, part.rows).reshape(shape)[::-1]

    def errors(self, draws: Floats) -> Errors:
        """The most that the weights' errors can move the posterior, at these draws: as if the sweeps mended nothing."""
        points = draws[self._rng.integers(len(draws), size=POINTS)]
        starts = self.starts
        cells = np.array([_cell(starts, point) for point in points])
        # (points, terms, 2): the weights of the earlier and the later half of the kept labellings.
        weights = np.array(
            [_weights(starts, point, intercepts_at(point)).reshape(-1, 2, _KEPT // 2).sum(axis=2) for point in points]
        )
        changes = np.zeros(1)
        for part, halves in zip(self._parts, np.split(weights, starts.first_terms[1:-1], axis=1), strict=True):
            halves = halves / halves.sum(axis=(1, 2), keepdims=True)
            of_part = part.perturbations(halves.sum(axis=2), cells)
            signs = self._rng.choice([-1.0, 1.0], (RESAMPLES, len(part.counts)))
            of_part[FIRST_RESAMPLE:] += signs @ (halves[..., 0] - halves[..., 1]).T
            changes = changes + of_part
        return posterior_errors(changes, points)


def _tally(values: Ints, length: int) -> Ints:
    """`np.bincount` along the last axis."""
    lines = values.reshape(-1, values.shape[-1])
    cells = lines + length * np.arange(len(lines))[:, None]
    return np.bincount(cells.ravel(), minlength=len(lines) * length).reshape(*values.shape[:-1], length)


@kernel
def draw_start(starts: Starts, point: Floats, intercepts: Floats, labels: Ints, rng: np.random.Generator) -> None:
    """Put into `labels`, for each part of the graph, a kept labelling drawn by its weight at this point."""
    weights = _weights(starts, point, intercepts)
    kept = weights.shape[1]
    chosen = np.empty(len(starts.first_terms) - 1, np.int64)
    for part in range(len(chosen)):
        cumulative = np.cumsum(weights[starts.first_terms[part] : starts.first_terms[part + 1]])
        chosen[part] = np.searchsorted(cumulative, rng.random() * cumulative[-1])
    for row in range(len(labels)):
        place = chosen[starts.part_of_row[row]]
        labels[row] = starts.labellings[place // kept, place % kept, row]


@kernel
def _weights(starts: Starts, point: Floats, intercepts: Floats) -> Floats:
    """(terms, kept): the weights of the module's formula, over the largest in their part."""
    log_ratios = np.empty(len(starts.sizes), np.float32)
    for size in range(len(log_ratios)):
        log_ratios[size] = log_cluster_factor(starts.sizes[size], intercepts) - starts.reference_log_factors[size]
    coefficients = starts.log_coefficients[_cell(starts, point)]
    weights: Floats = np.empty(starts.histograms.shape[:2])
    for part in range(len(starts.first_terms) - 1):
        terms = range(starts.first_terms[part], starts.first_terms[part + 1])
        top = -np.inf
        for term in terms:
            log_term = coefficients[term] + starts.counts[term] * np.log(point[BETA])
            for kept in range(weights.shape[1]):
                total = np.float32(0)
                for size in range(len(log_ratios)):
                    total += starts.histograms[term, kept, size] * log_ratios[size]
                weights[term, kept] = log_term + total
                top = max(top, log_term + total)
        for term in terms:
            for kept in range(weights.shape[1]):
                gap = weights[term, kept] - top
                weights[term, kept] = np.exp(gap) if gap > -20 else 0.0
    return weights


@kernel
def _cell(starts: Starts, point: Floats) -> int:
    """Of the reach, or the nearest where the point lies outside them all."""
    cells = len(starts.log_coefficients)
    share = (point[POSITION] - starts.position_low) / (starts.position_high - starts.position_low)
    return min(max(int(share * cells), 0), cells - 1)
