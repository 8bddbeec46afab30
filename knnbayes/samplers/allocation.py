"""Where the next round's ramps should spend their sweeps, by what the last round found.

An error in the slope of log Z_K at K changes log Z(beta, reach) in proportion to P(more than K bonds | beta, reach).
So it moves the posterior as much as that chance varies over the posterior, and the evidence as much as its mean.
"""

import math

import numpy as np

from knnbayes.samplers.ramps import Route
from knnbayes.samplers.series import Series
from knnbayes.support.arrays import Flags, Floats, Ints

_SHARES = (1.0, 2.0, 2.0, 1.0, 3.0)
"""Of the sweeps: over all K; where the chance varies; near there, so that ramps slow down gradually and a misplaced
posterior is found; where K lies, for the links between reaches; and below the first mode, if Z itself is wanted."""
_NEAR = 3.0
"""In the square root of K: six standard deviations of a Poisson count."""
_TAIL = 0.002
"""Ramps turn just below this quantile of the posterior's K."""
_DIP = 0.2
"""K has two modes, disorder and order, if its density falls to this share of a peak on either side."""
_LEAST_PEAK = 1e-3
_GAP_SHARE = 0.25
"""Once the field has tied the ordered mode down, ramps between the modes need only get across."""


def most_bonds(rows: int, beta: float) -> int:
    """K is Poisson with a mean of at most beta times the rows. This is five standard deviations more."""
    return math.ceil(beta * rows + 5 * math.sqrt(beta * rows) + 8)


def even_route(bins: int, most: int) -> Route:
    """Equal steps in the square root of K, as the noise of log S falls with it. Ramps turn halfway."""
    edges = np.unique(np.round(np.linspace(1, math.sqrt(most), bins + 1) ** 2).astype(np.int64))
    return Route(edges, len(edges) // 2)


def straddles_jump(series: Series, betas: Floats, cells: Ints) -> bool:
    """Whether, at some of these draws, the model is a mixture of disorder and order."""
    return bool(_in_gap(series.count_shares(betas, cells) / series.spans).any())


def _in_gap(densities: Floats) -> Flags:
    """Where densities of K, along the last axis, lie between two modes."""
    peaks = np.minimum(np.maximum.accumulate(densities, -1), np.maximum.accumulate(densities[..., ::-1], -1)[..., ::-1])
    return (densities < _DIP * peaks) & (peaks > _LEAST_PEAK * densities.max(axis=-1, keepdims=True))


def focused_route(series: Series, betas: Floats, cells: Ints, bins: int, most: int, anchored: bool) -> Route:
    """For a posterior with draws at these betas and cells of the reach. If `anchored`, Z itself is wanted."""
    shares, roots = series.count_shares(betas, cells), np.sqrt(series.counts + 1)
    visited, above, steps = shares.mean(axis=0), np.maximum(1 - np.cumsum(shares, axis=1), 0), series.spans / roots
    varying = steps * above.std(axis=0)
    nearby = steps * (varying @ (1 + np.abs(roots - roots[:, None]) / _NEAR) ** -2.0)
    gap = _in_gap(visited / series.spans)
    needs = steps, varying, nearby, visited, anchored * steps * above.mean(axis=0) * (np.cumsum(gap) == 0)
    weights = sum(share * need / (need.sum() or 1) for share, need in zip(_SHARES, needs, strict=True))
    weights = weights * np.where(gap & anchored, _GAP_SHARE, 1.0)

    bounds, cumulative = np.append(series.counts, max(series.counts[-1] + 1, most)), np.append(0, np.cumsum(weights))
    first, last = np.interp([1, most], bounds, cumulative)
    edges = np.unique(np.interp(np.linspace(first, last, bins + 1), cumulative, bounds).round().astype(np.int64))
    turn = int(np.searchsorted(edges, np.interp(_TAIL, np.cumsum(visited), series.counts))) - 2
    last_mode = np.argmax(visited / series.spans * (np.cumsum(gap) == gap.sum()))
    anchor = 1 + int(np.abs(edges[1:] - series.counts[last_mode]).argmin())
    return Route(edges, max(turn, 0), anchor * anchored)
