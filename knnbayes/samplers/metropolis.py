"""What the exchange algorithm and Møller's method share: proposals of beta and position, and their tuning."""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.neighbours.weights import Weights
from knnbayes.samplers.labels.bonds import Links
from knnbayes.samplers.labels.state import Labelling, agreement
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Box
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.compiled import inlined, kernel

_WALKING_SHARE, _WALK_ACCEPTANCE = 0.05, 0.3
"""The walk is there only in case the rough posterior misses some of the true one."""
_TEMPERING = 0.8
"""Moves out of the tails are the noisiest. Proposing the tails a little too often makes up for that."""
_STAYING = 0.05
"""The chance of keeping a draw from the quadrant that the chain is in. Moves that go elsewhere are worth more."""


class Proposal(NamedTuple):
    """Mostly draws from a flattened rough posterior, and otherwise a random walk, which can leave it."""

    box: Box
    log_density: Floats
    cumulative: Floats
    walk_steps: Floats
    crossing: Floats
    """The corner of a cell near the mean, where four quadrants meet."""
    log_kept: Floats
    """(2, 2): for a chain in each quadrant, the log chance that a draw is kept."""


class Position(NamedTuple):
    """All that a chain carries from one block of iterations to the next."""

    beta: float
    position: float
    log_walk_scale: float = 0.0


class Move(NamedTuple):
    """How an iteration is made."""

    centre_beta: float
    centre_position: float
    """The mean of the rough posterior."""
    sweeps: int
    matches: Floats
    """For each entry of the graph, the pairs of rows that it stands for, if their observed labels agree."""


def move_from(graph: Graph, rough: Surface, sweeps: int) -> Move:
    sources = np.repeat(np.arange(len(graph.sizes), dtype=np.uint32), np.diff(graph.offsets))
    seen = graph.sizes[graph.neighbours] - graph.copies[sources] * (sources == graph.neighbours)
    matches = graph.sizes[sources] * seen * (graph.labels[sources] == graph.labels[graph.neighbours])
    beta, position = rough.moments()[0].tolist()
    return Move(beta, position, sweeps, matches.astype(np.float64))


@kernel
def observed_agreement(offsets: Ints, weights: Weights, matches: Floats) -> float:
    """S(y) as a plain product of two arrays, which is quicker than looking up labels."""
    shares, ends, total = weights.shares, weights.ends, 0.0
    for site in range(len(ends)):
        for entry in range(np.uint64(offsets[site]), np.uint64(ends[site])):
            total += shares[entry] * matches[entry]
    return total


def proposal_from(rough: Surface) -> Proposal:
    flattened = Surface(rough.box, _TEMPERING * rough.log_density)
    box = Box(*map(float, rough.box))
    (means, spreads), masses = rough.moments(), flattened.masses()
    cuts = np.rint((means - box[::2]) / rough.cell_sizes()).astype(int)
    quadrants = [[part.sum() for part in np.hsplit(half, cuts[1:])] for half in np.vsplit(masses, cuts[:1])]
    crossing, log_kept = box[::2] + cuts * rough.cell_sizes(), np.log1p((_STAYING - 1) * np.array(quadrants))
    return Proposal(box, np.ascontiguousarray(flattened.log_density), np.cumsum(masses), spreads, crossing, log_kept)


@inlined
def _quadrant(proposal: Proposal, beta: float, position: float) -> tuple[int, int]:
    return int(beta >= proposal.crossing[0]), int(position >= proposal.crossing[1])


@inlined
def _log_proposal_density(proposal: Proposal, beta: float, position: float) -> float:
    box, (rows, columns) = proposal.box, proposal.log_density.shape
    row = np.floor((beta - box.beta_low) / (box.beta_high - box.beta_low) * rows)
    column = np.floor((position - box.position_low) / (box.position_high - box.position_low) * columns)
    return proposal.log_density[int(row), int(column)] if 0 <= row < rows and 0 <= column < columns else -np.inf


@inlined
def _draw_independent(proposal: Proposal, rng: np.random.Generator) -> tuple[float, float]:
    box, (rows, columns) = proposal.box, proposal.log_density.shape
    threshold, cell, last = rng.random(), 0, rows * columns - 1
    while cell < last:
        middle = (cell + last) // 2
        cell, last = (middle + 1, last) if proposal.cumulative[middle] <= threshold else (cell, middle)
    return (
        box.beta_low + (cell // columns + rng.random()) / rows * (box.beta_high - box.beta_low),
        box.position_low + (cell % columns + rng.random()) / columns * (box.position_high - box.position_low),
    )


@inlined
def log_ratio(graph: Graph, parts: tuple[Links, Links], betas: tuple[float, float], state: Labelling) -> float:
    """How much likelier the labelling is under the first model than under the second, but for their Z."""
    return betas[0] * agreement(graph, parts[0].weights, state) - betas[1] * agreement(graph, parts[1].weights, state)


@inlined
def propose(proposal: Proposal, prior: Box, at: Position, rng: np.random.Generator) -> tuple[Position, float, bool]:
    """A new point, its log Hastings ratio (NaN outside the prior), and whether it is a step of the random walk."""
    walking, log_p_accept = rng.random() < _WALKING_SHARE, 0.0
    if walking:
        beta = at.beta + np.exp(at.log_walk_scale) * proposal.walk_steps[0] * rng.standard_normal()
        position = at.position + np.exp(at.log_walk_scale) * proposal.walk_steps[1] * rng.standard_normal()
    else:
        here = _quadrant(proposal, at.beta, at.position)
        while True:
            beta, position = _draw_independent(proposal, rng)
            there = _quadrant(proposal, beta, position)
            if there != here or rng.random() < _STAYING:
                break
        log_p_accept = _log_proposal_density(proposal, at.beta, at.position) + proposal.log_kept[here]
        log_p_accept -= _log_proposal_density(proposal, beta, position) + proposal.log_kept[there]
    inside = prior.beta_low < beta < prior.beta_high and prior.position_low < position < prior.position_high
    return Position(beta, position, at.log_walk_scale), log_p_accept if inside else np.nan, walking


@inlined
def tuned(at: Position, accepted: bool) -> Position:
    """Lengthen the walk's steps after one was taken, and shorten them after one was refused."""
    return Position(at.beta, at.position, max(at.log_walk_scale + 0.1 * (accepted - _WALK_ACCEPTANCE), -2.0))
