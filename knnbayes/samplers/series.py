"""Z of one part of the graph as a power series in beta, whose coefficients are measured.

    Z(beta, reach) = sum over K of  beta^K / K!  Z_K(reach),      Z_K = sum over labellings w of S(w)^K

K is the number of Swendsen-Wang bonds. Under the distribution S(w)^K / Z_K, two identities link neighbouring nodes of
a lattice in K and the reach: d log Z_K / dK = E[log S], and along the blend S^(1 - t) S'^t of two reaches,
d log Z_K / dt = K E[log(S' / S)]. log Z_K is the weighted least-squares fit to all links, from the exact Z_1,
and to log Z_K itself where a field has measured that.
"""

import math
from typing import NamedTuple

import numpy as np

from knnbayes.samplers.ramps import FALLING, OWN, RISING, TO_NEXT, TO_PREVIOUS, Route, Slopes
from knnbayes.samplers.reaches import ReachAxis, spline_matrix
from knnbayes.support.arrays import Floats, Ints

_MEAN, _LAG = range(2)
_PERTURBATIONS = 32
"""Resamples of the repeats' residuals. They give the Monte Carlo error to about an eighth."""
_SINGLE_TERMS = 24
"""The first terms of the series are summed one by one. Beyond, a term every sqrt(K) stands for its neighbours."""
_LEAST_VARIANCE, _LEAST_BEND = 0.02, 1e-3
"""Floors on the variances of sqrt(K) log S and of K log(S' / S). A few draws that happen to agree would otherwise
give a link infinite weight."""
_DOUBTED_CHANGE = 1 / 20
"""A link between reaches has a quadrature error of about this share of its integrand's change."""
_LAGGING_BINS = 3
"""Lag is shared by about this many bins in a row, and by all the reaches, so more of them do not average it away."""


class Doubts(NamedTuple):
    """Changes of log Z at each of some points, which show how well it was measured."""

    noise: Floats
    """(perturbations, points), each as large as the Monte Carlo error."""
    hysteresis: Floats
    """From the ramps that rise, against those that fall."""
    spacing: Floats
    """From leaving out every other node."""


class Series:
    def __init__(
        self, rows: int, class_count: int, axis: ReachAxis, route: Route, slopes: Slopes, rng: np.random.Generator
    ) -> None:
        """`slopes` are those of each of the axis's nodes, stacked."""
        self.rows, self._axis, self._edges = rows, axis, route.edges.astype(float)
        self.counts, self.spans = _terms(route.edges[-1])
        log_z0, log_mean = rows * math.log(class_count), math.log(rows / class_count)
        signs = rng.choice([-1.0, 1.0], (_PERTURBATIONS, *slopes.anchors.shape[:2]))
        self._fits = _fit_links(route, slopes._replace(anchors=slopes.anchors - log_z0 - log_mean), signs)

        # Z_0 counts the labellings, and each of them has S = rows / classes on average.
        self._log_first = log_z0 + log_mean * (self.counts > 0)
        self._log_first += np.log(self.spans) - np.array([math.lgamma(count + 1) for count in self.counts])
        self._along_counts = spline_matrix(self._edges, np.maximum(self.counts, 1))
        self._log_coefficients = (
            axis.interpolation() @ (self._along_counts @ self._fits[..., _MEAN]).T + self._log_first
        )

    def log_z(self, betas: Floats, cells: Ints) -> Floats:
        """At each beta, in the cell of the reach that broadcasts to it."""
        terms, largest = self._terms_at(betas, cells)
        return np.log(terms.sum(axis=-1)) + largest

    def count_shares(self, betas: Floats, cells: Ints) -> Floats:
        """(points, counts): the distribution of K under the model at each point."""
        terms = self._terms_at(betas, cells)[0]
        return terms / terms.sum(axis=-1, keepdims=True)

    def doubts(self, betas: Floats, cells: Ints) -> Doubts:
        shares = self.count_shares(betas, cells)

        def changes(along_counts: Floats, across_reaches: Floats) -> Floats:
            at_nodes = np.tensordot(shares @ along_counts, self._fits, 1)
            return np.einsum("prf,pr->fp", at_nodes, across_reaches[cells])

        fitted, lag, *noise = changes(self._along_counts, self._axis.interpolation())
        thinned = changes(spline_matrix(self._edges, np.maximum(self.counts, 1), True), self._axis.interpolation(True))
        return Doubts(np.array(noise), lag, thinned[_MEAN] - fitted)

    def _terms_at(self, betas: Floats, cells: Ints) -> tuple[Floats, Floats]:
        terms = np.log(np.maximum(betas, np.finfo(float).tiny))[..., None] * self.counts
        terms += self._log_coefficients[cells]
        largest = terms.max(axis=-1)
        terms -= largest[..., None]
        # An exponential that underflows is slow, and these terms add nothing.
        return np.exp(np.maximum(terms, -60, out=terms), out=terms), largest


def _terms(most: int) -> tuple[Floats, Floats]:
    """The values of K at which the series is summed, and how many terms each stands for."""
    places = np.arange(_SINGLE_TERMS + 2 * math.isqrt(most) + 2.0)
    beyond = np.maximum(places - _SINGLE_TERMS, 0)
    counts = places + beyond**2 / 4
    return counts[counts <= most], (1 + beyond / 2)[counts <= most]


def _variants(means: Floats, signs: Floats) -> Floats:
    """From (reaches, repeats, directions, ...) to (..., reaches, fits): the mean, the lag, and the perturbations."""
    mean, repeats = means.mean(axis=(1, 2)), means.shape[1]
    residuals = (means.mean(axis=2) - mean[:, None]) / math.sqrt(repeats * max(repeats - 1, 1))
    lag = (means[:, :, RISING] - means[:, :, FALLING]).mean(axis=1)
    return np.concatenate([[mean, lag], np.einsum("prs,rs...->pr...", signs, residuals)]).T


def _fit_links(route: Route, slopes: Slopes, signs: Floats) -> Floats:
    """(edges, reaches, fits): log Z_K - log Z_1, and how the lag and each perturbation would change it."""
    reaches, repeats, directions, _, measurements, _ = slopes.bins.shape
    own, to_previous, to_next = _variants(slopes.bins.mean(axis=4), signs)
    variances, count = slopes.bins.var(axis=(1, 2, 4)).T, repeats * directions * measurements
    widths, centres = np.diff(route.edges)[:, None], (route.edges[1:, None] + route.edges[:-1, None]) / 2

    rises = widths[..., None] * own
    # Whole K make a ramp the trapezium rule in unit steps. Euler and Maclaurin's correction matters only near K = 1.
    rises[0] += (own[1] - own[0]) / (centres[1] - centres[0]) / 12
    lags = np.convolve(own[..., _LAG].mean(axis=1) / 2, np.full(_LAGGING_BINS, 1 / _LAGGING_BINS), "same")
    noise = (_of_neighbours(variances[OWN] * centres) + _LEAST_VARIANCE) / (centres * count)
    rise_weights = _precisions(widths**2 * noise, _LAGGING_BINS * (widths * lags[:, None]) ** 2)

    # The trapezium rule with the same correction, for which the integrand's slope is its variance.
    before, after = to_next[:, :-1], -to_previous[:, 1:]
    bend_before, bend_after = variances[TO_NEXT, :, :-1], variances[TO_PREVIOUS, :, 1:]
    shifts = (before + after) / 2
    shifts[..., _MEAN] += (bend_before - bend_after) / 12
    doubt = (_DOUBTED_CHANGE * (after - before)[..., _MEAN]) ** 2
    shift_errors = _of_neighbours((bend_before + bend_after + _LEAST_BEND) / (4 * count) + doubt)

    anchors = _variants(slopes.anchors, signs)
    noise = slopes.anchors.var(axis=(1, 2)).mean() / (repeats * directions - 1) + _LEAST_BEND / count
    anchor_weights = _precisions(np.full(reaches, noise), (anchors[:, _LAG].mean(keepdims=True) / 2) ** 2)
    return _least_squares(rises, rise_weights, shifts, 1 / shift_errors, route.anchor, anchors, anchor_weights)


def _of_neighbours(variances: Floats) -> Floats:
    """Each bin's from the bins on both sides. A weight from a link's own draws would bias it, as they are skewed."""
    padded = np.concatenate([variances[1:2], variances, variances[-2:-1]])
    return (padded[:-2] + padded[2:]) / 2


def _precisions(own: Floats, shared: Floats) -> Floats:
    """The inverse covariance of measurements that each have an `own` variance, and all have one `shared` error."""
    return np.linalg.inv(own[..., None] * np.eye(own.shape[-1]) + shared[..., None])


def _least_squares(
    rises: Floats,
    rise_weights: Floats,
    shifts: Floats,
    shift_weights: Floats,
    anchor: int,
    anchors: Floats,
    anchor_weights: Floats,
) -> Floats:
    """Values at (edges, reaches), 0 at the first edge, that fit the rises over bins and the shifts between reaches.

    A shift is a mean over a bin, so it ties the bin's two edges alike. Only neighbouring edges are linked, so the
    normal equations are block tridiagonal, and edges are eliminated from the last to the first.
    """
    unit = np.eye(rises.shape[1])
    halves = np.diff(unit, axis=0) / 2
    along, across = rise_weights, halves.T @ (shift_weights[..., None] * halves)
    pulls, pushes = rise_weights @ rises, halves.T @ (shift_weights[..., None] * shifts)
    stiffness, force, steps = 0 * unit, np.zeros(rises.shape[1:]), []
    for index in reversed(range(len(rises))):
        if index + 1 == anchor:
            stiffness, force = stiffness + anchor_weights, force + anchor_weights @ anchors
        own, coupling = across[index] + along[index], across[index] - along[index]
        inverse = np.linalg.inv(own + stiffness)
        free, response = inverse @ (force + pushes[index] + pulls[index]), inverse @ coupling
        stiffness, force = own - coupling @ response, pushes[index] - pulls[index] - coupling @ free
        steps.append((free, response))
    values = [np.zeros(rises.shape[1:])]
    for free, response in reversed(steps):
        values.append(free - response @ values[-1])
    return np.array(values)
