"""Z of one part of the graph as a power series in beta, whose coefficients are measured.

    Z(beta, reach) = sum over K of  beta^K / K!  Z_K(reach),      Z_K = sum over labellings w of S(w)^K

K is the number of Swendsen-Wang bonds. Under the distribution S(w)^K / Z_K, two identities link neighbouring nodes of
a lattice in K and the reach: d log Z_K / dK = E[log S], and along the blend S^(1 - t) S'^t of two reaches,
d log Z_K / dt = K E[log(S' / S)]. log Z_K is the weighted least-squares fit to all links, from the exact Z_1,
and to log Z_K itself where an external field has measured that.
"""

import math
from typing import NamedTuple

import numpy as np

from knnbayes.samplers.grid import ReachAxis, spline_matrix
from knnbayes.samplers.lattice import Measured, fit_lattice, trapezium
from knnbayes.samplers.microcanonical.errors import HYSTERESIS, LINKS, RESAMPLES, SPACING, perturbed
from knnbayes.samplers.microcanonical.ramps import Measurements, Schedule
from knnbayes.support.arrays import Floats, Ints

_MEAN = SPACING
"""The sets of measurements that are fitted are the perturbations of errors.py. The spacing needs no set of its own,
so the measurements themselves stand in its place."""
_SINGLE_TERMS = 24
"""The first terms of the series are summed one by one. Beyond, a term every sqrt(K) stands for its neighbours."""
_LEAST_SLOPE_VARIANCE = 0.02
"""A floor on the variance of sqrt(K) log S. A few draws that happen to agree would give a link infinite weight."""
_LEAST_LINK_VARIANCE = 1e-3
"""The same for K log(S' / S)."""
_CHANGE_ERROR = 1 / 20
"""A link between reaches has a quadrature error of about this share of its integrand's change."""
_CHANGE_ERROR_ROWS = 2.0
"""With few rows the integrand is far from straight, which adds this over the number of rows to that share."""
_LAGGING_BINS = 3
"""Lag is shared by about this many bins in a row, and by all the reaches, so more of them do not average it away."""


class Series(NamedTuple):
    rows: int
    counts: Floats
    """The values of K at which the series is summed."""
    spans: Floats
    """The number of terms that each stands for."""
    log_coefficients: Floats
    """(cells, counts): log(span Z_K / K!)."""
    axis: ReachAxis
    edges: Floats
    fits: Floats
    """From `_fit_links`."""
    power: int = -1
    """Of the series in the likelihood: -1 for a normalising constant, and 1 for a sum over missing labels."""

    def log_z(self, betas: Floats, cells: Ints) -> Floats:
        """At each beta, in the cell of the reach that broadcasts to it."""
        terms, log_largest = self._terms_at(betas, cells)
        return np.log(terms.sum(axis=-1)) + log_largest

    def count_shares(self, betas: Floats, cells: Ints) -> Floats:
        """(points, counts): the distribution of K under the model at each point."""
        terms = self._terms_at(betas, cells)[0]
        return terms / terms.sum(axis=-1, keepdims=True)

    def perturbations(self, shares: Floats, cells: Ints) -> Floats:
        """(perturbations, points): the changes of log L where K has these shares, as power sum of share d log Z_K."""

        def interpolated(thinned: bool) -> Floats:
            along_counts = spline_matrix(self.edges, np.maximum(self.counts, 1), thinned)
            at_nodes = np.tensordot(shares @ along_counts, self.fits, 1)
            return np.einsum("prf,pr->fp", at_nodes, self.axis.interpolation(thinned)[cells])

        changes = interpolated(thinned=False)
        changes[SPACING] = interpolated(thinned=True)[_MEAN] - changes[_MEAN]
        return self.power * changes

    def _terms_at(self, betas: Floats, cells: Ints) -> tuple[Floats, Floats]:
        """The terms of the series over the largest of them, and the log of that."""
        logs = np.log(np.maximum(betas, np.finfo(float).tiny))[..., None] * self.counts
        logs += self.log_coefficients[cells]
        log_largest = logs.max(axis=-1)
        logs -= log_largest[..., None]
        # An exponential that underflows is slow, and these terms add nothing.
        return np.exp(np.maximum(logs, -60, out=logs), out=logs), log_largest


def fit_series(
    rows: int,
    class_count: int,
    axis: ReachAxis,
    schedule: Schedule,
    measured: Measurements,
    rng: np.random.Generator,
) -> Series:
    """`measured` has a first axis for the nodes of `axis`."""
    counts, spans = _terms(schedule.edges[-1])
    edges = schedule.edges.astype(float)
    # With no bonds the labels are independent, which gives Z_0, and Z_1 / Z_0 as their mean agreement.
    log_z0 = rows * math.log(class_count)
    log_mean_agreement = math.log(rows / class_count)
    signs = rng.choice([-1.0, 1.0], (RESAMPLES, *measured.levels.shape[:2]))
    fits = _fit_links(rows, schedule, measured._replace(levels=measured.levels - log_z0 - log_mean_agreement), signs)
    log_factorials = [math.lgamma(count + 1) for count in counts]
    known = log_z0 + log_mean_agreement * (counts > 0) + np.log(spans) - log_factorials
    fitted = axis.interpolation() @ (spline_matrix(edges, np.maximum(counts, 1)) @ fits[..., _MEAN]).T
    return Series(rows, counts, spans, known + fitted, axis, edges, fits)


def _terms(most: int) -> tuple[Floats, Floats]:
    """The values of K at which the series is summed, and how many terms each stands for."""
    places = np.arange(_SINGLE_TERMS + 2 * math.isqrt(most) + 2.0)
    beyond = np.maximum(places - _SINGLE_TERMS, 0)
    counts = places + beyond**2 / 4
    spans = 1 + beyond / 2
    return counts[counts <= most], spans[counts <= most]


def _sets(values: Floats, signs: Floats) -> Floats:
    """From (reaches, repeats, directions, ...) to (..., reaches, sets), with the other axes reversed."""
    sets = perturbed(values, signs)
    sets[_MEAN] = values.mean(axis=(1, 2))
    return sets.T


def _fit_links(rows: int, schedule: Schedule, measured: Measurements, signs: Floats) -> Floats:
    """(edges, reaches, sets): log Z_K - log Z_1, and how each perturbation would change it."""
    reaches, repeats, directions, _, measurements, _ = measured.slopes.shape
    count = repeats * directions * measurements
    log_agreements, to_previous, to_next = _sets(measured.slopes.mean(axis=4), signs)
    log_agreement_variances, previous_variances, next_variances = measured.slopes.var(axis=(1, 2, 4)).T
    widths = np.diff(schedule.edges)[:, None]
    centres = schedule.edges[:-1, None] + widths / 2

    # Along K. Whole K make a ramp the trapezium rule in unit steps, whose end correction matters only near K = 1.
    along = widths[..., None] * log_agreements
    along[0] += (log_agreements[1] - log_agreements[0]) / (centres[1] - centres[0]) / 12
    noise = (_of_neighbours(log_agreement_variances * centres) + _LEAST_SLOPE_VARIANCE) / (centres * count)
    half_gaps = log_agreements[..., HYSTERESIS].mean(axis=1) / 2
    lags = np.convolve(half_gaps, np.full(_LAGGING_BINS, 1 / _LAGGING_BINS), "same")[:, None]
    along_precisions = _precisions(widths**2 * noise, _LAGGING_BINS * (widths * lags) ** 2)

    # Across the reaches. The integrand in t is K E[log(S' / S)], and its slope is the variance of K log(S' / S).
    start, end = to_next[:, :-1], -to_previous[:, 1:]
    start_slope, end_slope = next_variances[:, :-1], previous_variances[:, 1:]
    across = (start + end) / 2
    corrected = trapezium(start[..., _MEAN], end[..., _MEAN], start_slope, end_slope)
    across[..., LINKS] = corrected - across[..., _MEAN]
    across[..., _MEAN] = corrected
    quadrature_errors = (_CHANGE_ERROR + _CHANGE_ERROR_ROWS / rows) * (end - start)[..., _MEAN]
    noise = (start_slope + end_slope + _LEAST_LINK_VARIANCE) / (4 * count)
    across_precisions = 1 / _of_neighbours(noise + quadrature_errors**2)

    levels = _sets(measured.levels, signs)
    noise = measured.levels.var(axis=(1, 2)).mean() / (repeats * directions - 1) + _LEAST_LINK_VARIANCE / count
    level_precisions = _precisions(np.full(reaches, noise), (levels[:, HYSTERESIS].mean(keepdims=True) / 2) ** 2)
    return fit_lattice(
        Measured(along, along_precisions),
        Measured(across, across_precisions),
        {schedule.field_edge: Measured(levels, level_precisions)},
    )


def _of_neighbours(variances: Floats) -> Floats:
    """Each bin's from the bins on both sides. A weight from a link's own draws would bias it, as they are skewed."""
    padded = np.concatenate([variances[1:2], variances, variances[-2:-1]])
    return (padded[:-2] + padded[2:]) / 2


def _precisions(own: Floats, shared: Floats) -> Floats:
    """The inverse covariance of measurements that each have an `own` variance, and all have one `shared` error."""
    return np.linalg.inv(own[..., None] * np.eye(own.shape[-1]) + shared[..., None])
