"""The one Metropolis-Hastings loop, and the likelihood ratios that it can use.

Write h(w) = beta S(w) + sum over i of intercepts[w_i]. The likelihood of the labels y is exp(h(y)) / Z, whose Z is
unknown. A prime marks the proposed parameters. An auxiliary labelling w is drawn from the model there, and Z cancels:

    exchange   log ratio = h'(y) - h(y) + h(w) - h'(w)                     Murray, Ghahramani and MacKay
    moller     log ratio = h'(y) - h(y) + h0(w) - h'(w) + h(v) - h0(v)     Møller, Pettitt, Reeves and Berthelsen

In the exchange algorithm, the terms in w are less noisy when averaged while w is swept through blends of the two
models: Murray's bridging. In Møller's method, v is a labelling from the model h0 at a fixed plug-in estimate. It is
drawn afresh before each move. That is a Gibbs step, without which one lucky v can hold the chain for thousands.
"""

from typing import Any, NamedTuple

import numpy as np

from knnbayes.samplers.labels.agreement import (
    MOST_PACKED_CLASSES,
    PACKED_COLUMNS,
    Batch,
    Labelling,
    agreement_excesses,
    empty_batch,
    observed_labelling,
    sum_agreements,
)
from knnbayes.samplers.labels.bonds import Links, fill_links, links_at
from knnbayes.samplers.labels.cluster import cluster_sweeps
from knnbayes.samplers.labels.sampler import LABEL_SAMPLERS, draw_labels
from knnbayes.samplers.target import (
    BETA,
    FIRST_INTERCEPT,
    INTERCEPT_SD,
    POSITION,
    Box,
    Target,
    compiled_reach_at,
    reaches_at,
)
from knnbayes.support.arrays import Floats
from knnbayes.support.compiled import inlined, kernel, whole

_BRIDGE_LEVELS = PACKED_COLUMNS - 1
_SWEEPS_DIVISOR = 4
"""A quarter of the sweeps that forget the observed labels make the levels of a bridge nearly independent."""
_CURRENT, _PROPOSED, _PLUG_IN = range(3)
"""The reaches at which agreements are summed."""
_Y, _W, _V = range(3)
"""Columns of the batch of labellings."""


class Moves(NamedTuple):
    """Proposals: first those that are independent of the chain, then steps of a random walk."""

    vectors: Floats
    log_densities: Floats
    """Of the independent proposals."""
    log_density_at_start: float


class _Workspace(NamedTuple):
    links: tuple[Links, Links, Links]
    """For the current and the proposed reach, in either order, and for the plug-in estimate's."""
    reaches: Floats
    """At which the links are filled."""
    state: Labelling
    batch: Batch
    sweeps: int
    plug_in: Floats
    """Empty for the exchange algorithm."""


class ExactLikelihood(NamedTuple):
    """How the auxiliary labellings are drawn."""

    label_sampler: str
    sweeps: int
    plug_in: Floats | None = None
    """A point, for Møller's method."""

    def arguments(self, target: Target, point: Floats) -> tuple[Any, ...]:
        """The last arguments of `metropolis`, for a chain at this point."""
        graph, rule, class_count, _ = target
        plug_in = np.empty(0) if self.plug_in is None else self.plug_in
        reaches = reaches_at(rule, np.array([point[POSITION], point[POSITION], *plug_in[POSITION : POSITION + 1]]))
        links = [links_at(graph, rule, reach) for reach in reaches]
        state = observed_labelling(graph, class_count)
        batch = empty_batch(graph, class_count, 1 + _BRIDGE_LEVELS)
        batch.labels[:, _Y] = state.observed
        workspace = _Workspace((links[0], links[1], links[-1]), reaches, state, batch, self.sweeps, plug_in)
        return workspace, *LABEL_SAMPLERS[self.label_sampler]


@kernel
def metropolis(
    target: Target,
    moves: Moves,
    start: Floats,
    draws: Floats,
    rng: np.random.Generator,
    workspace: _Workspace,
    gibbs: bool | None,
    perfect: bool | None,
) -> float:
    """Fill `draws` with the chain's point after each move. Returns 0, or the beta at which a perfect draw failed."""
    at = start.copy()
    new = start.copy()
    log_density = moves.log_density_at_start
    for move in range(len(draws)):
        independent = move < len(moves.log_densities)
        log_p_accept = log_density - moves.log_densities[move] if independent else 0.0
        for parameter in range(len(at)):
            new[parameter] = moves.vectors[move, parameter] + (0.0 if independent else at[parameter])
        log_p_accept += _log_prior(target.prior, new) - _log_prior(target.prior, at)
        if log_p_accept > -np.inf:
            log_p_accept += _auxiliary_log_ratio(target, workspace, at, new, rng, gibbs, perfect)
            if np.isnan(log_p_accept):
                return new[BETA]
            if np.log(rng.random()) < log_p_accept:
                at, new = new, at
                if independent:
                    log_density = moves.log_densities[move]
        for parameter in range(len(at)):
            draws[move, parameter] = at[parameter]
    return 0.0


@kernel
def _log_prior(box: Box, point: Floats) -> float:
    """Up to a constant. Independent normal intercepts, less their mean, have the density exp(-|a|^2 / 2 sd^2)."""
    if not (box.beta_low < point[BETA] < box.beta_high and box.position_low < point[POSITION] < box.position_high):
        return -np.inf
    total = squares = 0.0
    for parameter in range(FIRST_INTERCEPT, len(point)):
        total += point[parameter]
        squares += point[parameter] ** 2
    return -(squares + total**2) / (2 * INTERCEPT_SD**2)


@kernel
def _intercepts(point: Floats, class_count: int) -> Floats:
    """Every class's, all 0 for a model without them."""
    intercepts = np.zeros(class_count)
    for label in range(len(point) - FIRST_INTERCEPT):
        intercepts[label] = point[FIRST_INTERCEPT + label]
        intercepts[class_count - 1] -= intercepts[label]
    return intercepts


@kernel
def _auxiliary_log_ratio(
    target: Target,
    workspace: _Workspace,
    at: Floats,
    new: Floats,
    rng: np.random.Generator,
    gibbs: bool | None,
    perfect: bool | None,
) -> float:
    """The log ratio of the exchange algorithm or of Møller's method, as above. NaN if a perfect draw failed."""
    graph, rule, class_count, _ = target
    links, reaches, state, batch, sweeps, plug_in = workspace
    here = 0 if reaches[0] == compiled_reach_at(rule, at[POSITION]) else 1
    reach = compiled_reach_at(rule, new[POSITION])
    there = here if reaches[here] == reach else 1 - here
    if reaches[there] != reach:
        reaches[there] = reach
        fill_links(graph, rule, reach, links[there])

    # Each draw leaves its labelling in a column of the batch: w, and then Møller's v or the levels of the bridge.
    is_moller = len(plug_in) > 0
    for column in range(_W, _V + is_moller):
        point = new if column == _W else plug_in
        own_links = links[there if column == _W else _PLUG_IN]
        for row in range(len(state.labels)):
            state.labels[row] = state.observed[row]
        intercepts = _intercepts(point, class_count)
        if not draw_labels(graph, own_links, state, point[BETA], intercepts, sweeps, rng, gibbs, perfect):
            return np.nan
        _keep_labels(state, batch, column)
    levels = _BRIDGE_LEVELS if gibbs is None and perfect is None and not is_moller else 1
    blend = at.copy()
    for level in range(1, levels):
        share = level / levels
        for parameter in range(len(at)):
            blend[parameter] = share * at[parameter] + (1 - share) * new[parameter]
        betas = share * at[BETA], (1 - share) * new[BETA]
        bridge_sweeps = max(sweeps // _SWEEPS_DIVISOR, 1)
        cluster_sweeps(
            graph, (links[here], links[there]), betas, _intercepts(blend, class_count), state, bridge_sweeps, rng
        )
        _keep_labels(state, batch, _W + level)

    weightings = links[here].weights, links[there].weights, links[_PLUG_IN if is_moller else here].weights
    if is_moller:
        sum_agreements(graph, weightings, state, batch)
        s = batch.agreements
        return (
            new[BETA] * (s[_PROPOSED, _Y] - s[_PROPOSED, _W])
            - at[BETA] * (s[_CURRENT, _Y] - s[_CURRENT, _V])
            + plug_in[BETA] * (s[_PLUG_IN, _W] - s[_PLUG_IN, _V])
            + _intercept_excess(batch, new, class_count, whole(_Y), whole(_W), whole(1))
            - _intercept_excess(batch, at, class_count, whole(_Y), whole(_V), whole(1))
            + _intercept_excess(batch, plug_in, class_count, whole(_W), whole(_V), whole(1))
        )

    # S(y) less the mean of S(w) over the levels, at each reach.
    if levels == _BRIDGE_LEVELS and len(state.labels) == len(graph.sizes) and class_count <= MOST_PACKED_CLASSES:
        excess, new_excess = agreement_excesses(graph, weightings[_CURRENT], weightings[_PROPOSED], batch.labels)
    else:
        sum_agreements(graph, weightings, state, batch)
        excess = new_excess = 0.0
        for column in range(_W, _W + levels):
            excess += (batch.agreements[_CURRENT, _Y] - batch.agreements[_CURRENT, column]) / levels
            new_excess += (batch.agreements[_PROPOSED, _Y] - batch.agreements[_PROPOSED, column]) / levels
    return (
        new[BETA] * new_excess
        - at[BETA] * excess
        + _intercept_excess(batch, new, class_count, whole(_Y), whole(_W), levels)
        - _intercept_excess(batch, at, class_count, whole(_Y), whole(_W), levels)
    )


@inlined
def _keep_labels(state: Labelling, batch: Batch, column: int) -> None:
    for row in range(len(state.labels)):
        batch.labels[row, column] = state.labels[row]


@kernel
def _intercept_excess(batch: Batch, point: Floats, class_count: int, own: int, first: int, count: int) -> float:
    """The sum over i of intercepts[w_i] for column `own`, less its mean over `count` columns from `first`."""
    excess = 0.0
    if len(point) > FIRST_INTERCEPT:
        intercepts = _intercepts(point, class_count)
        for row in range(len(batch.labels)):
            for column in range(first, first + count):
                excess += intercepts[batch.labels[row, own]] - intercepts[batch.labels[row, column]]
    return excess / count
