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

from knnbayes.samplers.grid import ReachAxis
from knnbayes.samplers.labels.cluster import log_cluster_factor
from knnbayes.samplers.microcanonical.allocation import connected_parts, even_schedule, most_bonds
from knnbayes.samplers.microcanonical.errors import FIRST_RESAMPLE, POINTS, RESAMPLES, Errors, measured_errors
from knnbayes.samplers.microcanonical.parts import FreePart, Part, Round
from knnbayes.samplers.microcanonical.ramps import Effort, Ramps
from knnbayes.samplers.microcanonical.series import Series
from knnbayes.samplers.seeded import Seed, SeededWorkers
from knnbayes.samplers.target import BETA, POSITION, Box, Target, intercepts_at, position_cell, reaches_at, widened
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import kernel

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
    box: Box
    """Whose positions those cells divide."""
    sizes: Floats
    """The sizes of cluster that occur, rising."""
    reference_log_factors: Floats
    """log phi(m, a0) for each of those."""
    histograms: Floats
    """(terms, kept, sizes): the numbers of clusters."""
    labellings: Ints
    """(a part's terms, kept, rows)"""
    part_of_row: Ints


class Jump(NamedTuple):
    starts: Starts
    series: list[Series]
    rng: np.random.Generator
    """For the resamples of `errors`."""

    def errors(self, draws: Floats) -> Errors:
        """The most that the weights' errors can move the posterior, at these draws: as if the sweeps mended nothing."""
        points = draws[self.rng.integers(len(draws), size=POINTS)]
        starts = self.starts
        cells = np.array([position_cell(starts.box, len(starts.log_coefficients), point) for point in points])
        # (points, terms, 2): the weights of the earlier and the later half of the kept labellings.
        weights = np.array(
            [_weights(starts, point, intercepts_at(point)).reshape(-1, 2, _KEPT // 2).sum(axis=2) for point in points]
        )
        changes = np.zeros(1)
        for part, halves in zip(self.series, np.split(weights, starts.first_terms[1:-1], axis=1), strict=True):
            halves = halves / halves.sum(axis=(1, 2), keepdims=True)
            of_part = part.perturbations(halves.sum(axis=2), cells)
            signs = self.rng.choice([-1.0, 1.0], (RESAMPLES, len(part.counts)))
            of_part[FIRST_RESAMPLE:] -= signs @ (halves[..., 0] - halves[..., 1]).T
            changes = changes + of_part
        return measured_errors(changes, points)


def measure_jump(target: Target, draws: Floats, seeded: SeededWorkers) -> Jump:
    """Measure the series and keep the labellings, around `draws` (points, parameters)."""
    rng = seeded.new_rng()
    centre = draws.mean(axis=0)
    reference = intercepts_at(centre)
    positions = draws[:, POSITION]
    visited = Box(0.0, _BETA_HEADROOM * draws[:, BETA].max(), positions.min(), positions.max())
    box = widened(target, visited, visited.widths * [0, _MARGIN])
    axis = ReachAxis(target.rule, box, _REACH_NODES, _REACH_CELLS)
    targets, part_of_site = connected_parts(target, axis.nodes)
    parts: list[Part] = [FreePart(each, reference) for each in targets]
    schedules = [even_schedule(_BINS, most_bonds(each.rows, box.beta_high))._replace(turn=0) for each in targets]
    round_ = Round(axis, parts, schedules, _EFFORT, _TASKS // len(axis.nodes))
    series, _ = round_.measure(_REPEATS, seeded, rng, "Measuring log Z")

    def keep(part: int, seed: Seed) -> tuple[Ints, Ints]:
        return _keep_labellings(parts[part].ramps(reaches_at(target.rule, centre[[POSITION]]), seed), series[part])

    kept = list(seeded.map(keep, range(len(parts)), "Crossing the jump"))
    sizes = np.unique(np.concatenate([np.unique(cluster_sizes) for _, cluster_sizes in kept]))
    part_of_row = np.repeat(part_of_site, target.graph.sizes)
    terms = [len(each.counts) for each in series]
    labellings = np.zeros((max(terms), _KEPT, target.rows), np.uint32)
    histograms = []
    for part, (labels, cluster_sizes) in enumerate(kept):
        labellings[: len(labels), :, part_of_row == part] = labels
        histograms.append(_tally(np.searchsorted(sizes, cluster_sizes), len(sizes))[..., sizes > 0])
    sizes = sizes[sizes > 0].astype(float)
    starts = Starts(
        first_terms=np.cumsum([0, *terms]),
        counts=np.concatenate([each.counts for each in series]),
        log_coefficients=np.ascontiguousarray(np.hstack([each.log_coefficients for each in series])),
        box=box,
        sizes=sizes,
        reference_log_factors=np.array([log_cluster_factor(size, reference) for size in sizes]),
        histograms=np.ascontiguousarray(np.concatenate(histograms), np.float32),
        labellings=labellings,
        part_of_row=part_of_row,
    )
    return Jump(starts, series, rng)


def _keep_labellings(ramps: Ramps, series: Series) -> tuple[Ints, Ints]:
    """Sample labellings at each number of bonds K, by sweeps that fall from order.

    Gives two (terms, kept, rows) arrays, by rising K: the labels, and each cluster's size at its first row.
    """
    falling = np.repeat(np.maximum(series.counts[::-1], 1).round().astype(np.int64), _KEPT * _SWEEPS_BETWEEN_KEPT)
    shape = len(series.counts), _KEPT, series.rows
    # The sweeps fill this with the first row of each row's cluster.
    roots = np.empty(shape, np.uint32)
    ramps.start_ordered(falling)
    labels = ramps.sweep(falling, _SWEEPS_BETWEEN_KEPT, roots.reshape(-1, series.rows)).labellings
    return labels.reshape(shape)[::-1], _tally(roots, series.rows)[::-1]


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
    coefficients = starts.log_coefficients[position_cell(starts.box, len(starts.log_coefficients), point)]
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
