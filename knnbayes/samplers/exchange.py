"""Metropolis-Hastings for a likelihood exp(beta S(y)) / Z whose Z is unknown.

Both methods draw an auxiliary labelling w from the model at the proposed parameters, marked ', so that Z cancels.
The log acceptance ratio is beta' S'(y) - beta S(y), plus

    exchange (Murray, Ghahramani and MacKay):  beta S(w) - beta' S'(w)
    Moller, Pettitt, Reeves and Berthelsen:    beta0 S0(w) - beta' S'(w) + beta S(v) - beta0 S0(v)

The exchange term is less noisy when averaged while w is swept through blends of the two models: Murray's bridging.

Moller's chain holds a labelling v whose target is the model at a fixed anchor, marked 0. Here v is drawn afresh before
each move. That is a Gibbs step, without which one lucky v can hold the chain for thousands of moves.
"""

from typing import NamedTuple

import numpy as np

from knnbayes.neighbours.graph import Graph
from knnbayes.samplers.labels.auxiliary import draw_labels
from knnbayes.samplers.labels.bonds import Links, fill_links, links_at
from knnbayes.samplers.labels.cluster import cluster_sweeps
from knnbayes.samplers.labels.state import Labelling, agreement, agreements, observed_labelling, restore_observed
from knnbayes.samplers.surface import Surface
from knnbayes.samplers.target import Box, Target, reach_at
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import inlined, kernel

_WALKING_SHARE = 0.1
_WALK_ACCEPTANCE = 0.3
_TEMPERING = 0.8


class Proposal(NamedTuple):
    """Mostly independent draws from a flattened rough posterior, and otherwise a random walk, which can leave it."""

    box: Box
    log_density: Floats
    cumulative: Floats
    walk_steps: Floats


class Position(NamedTuple):
    """All that a chain carries from one block of iterations to the next."""

    beta: float
    position: float
    log_walk_scale: float = 0.0


class Move(NamedTuple):
    """How an iteration is made."""

    moller: bool
    anchor_beta: float
    anchor_position: float
    sweeps: int
    levels: int
    """Of the exchange algorithm's bridge. With 1 there is none."""


def proposal_from(rough: Surface) -> Proposal:
    flattened = Surface(rough.box, _TEMPERING * rough.log_density)
    box = Box(*map(float, rough.box))
    return Proposal(box, np.ascontiguousarray(flattened.log_density), np.cumsum(flattened.masses()), rough.moments()[1])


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


@kernel
def _log_ratio(graph: Graph, parts: tuple[Links, Links], betas: tuple[float, float], state: Labelling) -> float:
    """How much likelier the labelling is under the first model than under the second, but for their Z."""
    first, second = agreements(graph, parts[0].weights, parts[1].weights, state)
    return betas[0] * first - betas[1] * second


@kernel
def advance_chain(
    target: Target,
    proposal: Proposal,
    move: Move,
    start: Position,
    adapt: bool,
    draws: Floats,
    rng: np.random.Generator,
    gibbs: bool | None,
    perfect: bool | None,
) -> tuple[Position, bool]:
    """Fill `draws` with (beta, position). The flag is False if a perfect draw did not coalesce."""
    graph, rule, class_count, prior = target
    beta, position, log_walk_scale = start
    state = observed_labelling(graph, class_count)
    current = links_at(graph, rule, reach_at(rule, position))
    proposed = links_at(graph, rule, reach_at(rule, position))
    anchor = links_at(graph, rule, reach_at(rule, move.anchor_position)) if move.moller else current
    observed = agreement(graph, current.weights, state)
    filled_reach = new_observed = np.nan

    for iteration in range(len(draws)):
        walking = rng.random() < _WALKING_SHARE
        if walking:
            scale = np.exp(log_walk_scale)
            new_beta = beta + scale * proposal.walk_steps[0] * rng.standard_normal()
            new_position = position + scale * proposal.walk_steps[1] * rng.standard_normal()
            log_p_accept = 0.0
        else:
            new_beta, new_position = _draw_independent(proposal, rng)
            log_p_accept = _log_proposal_density(proposal, beta, position)
            log_p_accept -= _log_proposal_density(proposal, new_beta, new_position)

        accepted = False
        if prior.beta_low < new_beta < prior.beta_high and prior.position_low < new_position < prior.position_high:
            restore_observed(state)
            if reach_at(rule, new_position) != filled_reach:
                filled_reach = reach_at(rule, new_position)
                fill_links(graph, rule, filled_reach, proposed)
                new_observed = agreement(graph, proposed.weights, state)
            log_p_accept += new_beta * new_observed - beta * observed
            drawn = draw_labels(graph, proposed, state, new_beta, move.sweeps, rng, gibbs, perfect)
            if move.moller:
                log_p_accept += _log_ratio(graph, (anchor, proposed), (move.anchor_beta, new_beta), state)
                restore_observed(state)
                drawn &= draw_labels(graph, anchor, state, move.anchor_beta, move.sweeps, rng, gibbs, perfect)
                log_p_accept += _log_ratio(graph, (current, anchor), (beta, move.anchor_beta), state)
            else:
                for level in range(move.levels):
                    if level:
                        blend = beta * level / move.levels, new_beta * (1 - level / move.levels)
                        cluster_sweeps(
                            graph, (current, proposed), blend, state, max(move.sweeps // move.levels, 1), rng
                        )
                    log_p_accept += _log_ratio(graph, (current, proposed), (beta, new_beta), state) / move.levels
            if not drawn:
                return Position(new_beta, new_position, log_walk_scale), False
            accepted = np.log(rng.random()) < log_p_accept
            if accepted:
                beta, position, observed = new_beta, new_position, new_observed
                current, proposed, filled_reach = proposed, current, np.nan
        if adapt and walking:
            log_walk_scale = max(log_walk_scale + 0.1 * (accepted - _WALK_ACCEPTANCE), -2.0)
        draws[iteration, 0], draws[iteration, 1] = beta, position
    return Position(beta, position, log_walk_scale), True
