"""The auxiliary variable method of Møller, Pettitt, Reeves and Berthelsen.

The chain holds a labelling v whose target is the model at a fixed anchor, marked 0, and proposes a labelling w from
the model at the proposed parameters, marked ':

    log acceptance ratio = beta' S'(y) - beta S(y) + beta0 S0(w) - beta' S'(w) + beta S(v) - beta0 S0(v)

v is drawn afresh before each move. That is a Gibbs step, without which one lucky v can hold the chain for thousands.
"""

import numpy as np

from knnbayes.samplers.labels.auxiliary import draw_labels
from knnbayes.samplers.labels.bonds import Links, fill_links
from knnbayes.samplers.labels.state import Labelling, restore_observed
from knnbayes.samplers.metropolis import Move, Position, Proposal, log_ratio, observed_agreement, propose, tuned
from knnbayes.samplers.target import Target, reach_at
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import kernel


@kernel
def advance_moller(
    target: Target,
    proposal: Proposal,
    move: Move,
    at: Position,
    state: Labelling,
    links: tuple[Links, ...],
    adapt: bool,
    draws: Floats,
    rng: np.random.Generator,
    gibbs: bool | None,
    perfect: bool | None,
) -> tuple[Position, bool]:
    """Fill `draws` with (beta, position). The flag is False if a perfect draw did not coalesce.

    `links` are filled for the chain's reach, twice, and for the anchor's.
    """
    graph, rule, _, prior = target
    current, proposed, anchor = links
    observed = observed_agreement(graph.offsets, current.weights, move.matches)
    filled_reach = new_observed = np.nan
    for iteration in range(len(draws)):
        new, log_p_accept, walking = propose(proposal, prior, at, rng)
        accepted = False
        if not np.isnan(log_p_accept):
            restore_observed(state)
            if reach_at(rule, new.position) != filled_reach:
                filled_reach = reach_at(rule, new.position)
                fill_links(graph, rule, filled_reach, proposed)
                new_observed = observed_agreement(graph.offsets, proposed.weights, move.matches)
            log_p_accept += new.beta * new_observed - at.beta * observed
            drawn = draw_labels(graph, proposed, state, new.beta, move.sweeps, rng, gibbs, perfect)
            log_p_accept += log_ratio(graph, (anchor, proposed), (move.centre_beta, new.beta), state)
            restore_observed(state)
            if not (drawn and draw_labels(graph, anchor, state, move.centre_beta, move.sweeps, rng, gibbs, perfect)):
                return new, False
            log_p_accept += log_ratio(graph, (current, anchor), (at.beta, move.centre_beta), state)
            accepted = np.log(rng.random()) < log_p_accept
            if accepted:
                at, observed, current, proposed, filled_reach = new, new_observed, proposed, current, np.nan
        if adapt and walking:
            at = tuned(at, accepted)
        draws[iteration, 0], draws[iteration, 1] = at.beta, at.position
    return at, True
