"""The exchange algorithm of Murray, Ghahramani and MacKay, for a likelihood exp(beta S(y)) / Z whose Z is unknown.

An auxiliary labelling w is drawn from the model at the proposed parameters, marked ', so that Z cancels:

    log acceptance ratio = beta' S'(y) - beta S(y) + beta S(w) - beta' S'(w)

The terms in w are less noisy when averaged while w is swept through blends of the two models: Murray's bridging.
"""

import numpy as np

from knnbayes.samplers.labels.auxiliary import draw_labels
from knnbayes.samplers.labels.bonds import Links, fill_links
from knnbayes.samplers.labels.cluster import cluster_sweeps
from knnbayes.samplers.labels.state import LANES, MOST_LANE_CLASSES, Labelling, lane_agreements, restore_observed
from knnbayes.samplers.metropolis import Move, Position, Proposal, log_ratio, observed_agreement, propose, tuned
from knnbayes.samplers.target import Target, reach_at
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import kernel

_SLOW_LEVELS, _SWEEPS_DIVISOR = 4, 4
"""A bridge has a level for each lane, and fewer where each labelling's agreement must be summed alone. A quarter of
the sweeps that forget the observed labels make the levels nearly independent."""


@kernel
def advance_exchange(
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

    `links` are filled for the chain's reach, twice.
    """
    graph, rule, class_count, prior = target
    current, proposed = links
    bridged = gibbs is None and perfect is None
    in_lanes = bridged and len(state.labels) == len(graph.sizes) and class_count <= MOST_LANE_CLASSES
    levels, packed = LANES if in_lanes else _SLOW_LEVELS if bridged else 1, np.zeros(len(state.labels), np.uint64)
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
            if not draw_labels(graph, proposed, state, new.beta, move.sweeps, rng, gibbs, perfect):
                return new, False
            for level in range(levels):
                if level:
                    blend = at.beta * level / levels, new.beta * (1 - level / levels)
                    cluster_sweeps(
                        graph, (current, proposed), blend, state, max(move.sweeps // _SWEEPS_DIVISOR, 1), rng
                    )
                if in_lanes:
                    for row in range(len(packed)):
                        packed[row] = (packed[row] << np.uint64(8)) | np.uint64(state.labels[row])
                else:
                    log_p_accept += log_ratio(graph, (current, proposed), (at.beta, new.beta), state) / levels
            if in_lanes:
                under_current, under_proposed = lane_agreements(graph, current.weights, proposed.weights, packed)
                log_p_accept += at.beta * under_current - new.beta * under_proposed
            accepted = np.log(rng.random()) < log_p_accept
            if accepted:
                at, observed, current, proposed, filled_reach = new, new_observed, proposed, current, np.nan
        if adapt and walking:
            at = tuned(at, accepted)
        draws[iteration, 0], draws[iteration, 1] = at.beta, at.position
    return at, True
