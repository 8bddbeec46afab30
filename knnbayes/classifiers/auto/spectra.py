"""The members that `auto` adds for a spectrum. No one preprocessing suits every table, so held-out loss weighs them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knnbayes.classifiers.auto.candidates import FOREST_SETTINGS, LINEAR_SETTINGS, Candidate
from knnbayes.classifiers.auto.linear import LinearMember
from knnbayes.features.preprocessing import filter_window
from knnbayes.features.rows import Rows
from knnbayes.features.spectrum import Spectrum
from knnbayes.metrics.filter_bank import FilterBank, gaussian_filter_bank
from knnbayes.metrics.forest import forest_metric
from knnbayes.metrics.learners import (
    class_contrast,
    class_metric,
    normalised,
    plain_metric,
    rank_metric,
    weighted_metric,
    whitened_metric,
)
from knnbayes.metrics.maps import LinearMetric, SpectralMetric
from knnbayes.support.arrays import Ints

_ROUNDING = 1e-10
"""A band that varies by less than this share of the largest value is constant."""
_BAND = 0.004
_BROAD_BAND = 0.012
"""A band's standard deviation, as a share of the spectrum. So there are at most 250, however fine the grid."""
_DEVIATIONS_IN_A_WINDOW = 4.3
"""Gaussian bands of this width smooth about as much as `--preprocess derivative1`."""
_WHITENED = Candidate(partial(whitened_metric, shrinkage=0.03))
"""Noise that is left after smoothing is not stretched as far as the shapes that vary within the classes."""
_DISCRIMINANT = Candidate(partial(whitened_metric, shrinkage=0.3, off_span=0.2))
"""Much like PLS-DA: a few strong shapes are whitened, and the directions between the class means count most."""
_ON_SLOPES = {
    "plain": Candidate(plain_metric, prior=2.0),
    "weighted": Candidate(weighted_metric, prior=2.0),
    "ranks": Candidate(rank_metric, prior=2.0, is_searchable=False),
    "whitened": Candidate(partial(whitened_metric, shrinkage=0.003)),
    "classwise": Candidate(class_metric),
    "forest": Candidate(forest_metric, settings=FOREST_SETTINGS, prior=2.0, is_searchable=False),
}
"""As `--preprocess snv,derivative1` would give them. Whitening has other members, so here it weighs less."""
_OTHER_COLUMNS_PRIOR = 3.0
"""A few columns are drowned by the spectrum in every other metric, so theirs stand against many."""


def spectral_candidates(spectrum: Spectrum, coordinates: int) -> list[Candidate]:
    """If the user has chosen the steps, no others are tried, and the order serves for smoothing alone."""
    count = len(spectrum.coordinates)
    band = _BAND * count
    candidates = [_through(gaussian_filter_bank(spectrum, band), "whitened bands", _WHITENED)]
    if not spectrum.is_preprocessed:
        slopes = partial(gaussian_filter_bank, spectrum, takes_snv=True, takes_slope=True)
        levels = gaussian_filter_bank(spectrum, band, takes_snv=True)
        fine = slopes(filter_window(count) / _DEVIATIONS_IN_A_WINDOW)
        candidates += [
            _through(levels, "whitened SNV bands", _WHITENED._replace(prior=2.0)),
            _through(slopes(_BROAD_BAND * count), "broad SNV slopes", _DISCRIMINANT._replace(prior=2.0)),
            *(_through(fine, f"{name} SNV slopes", candidate) for name, candidate in _ON_SLOPES.items()),
        ]
    if len(others := np.setdiff1d(np.arange(coordinates), spectrum.coordinates)):
        beside = partial(partial_metric, coordinates=others)
        weighted = partial(beside, name="other columns", learn=weighted_metric)
        plain = partial(beside, name="other columns, plain", learn=plain_metric)
        candidates += [
            Candidate(weighted, prior=_OTHER_COLUMNS_PRIOR),
            Candidate(plain, LinearMember, LINEAR_SETTINGS, _OTHER_COLUMNS_PRIOR),
        ]
    return candidates


def _through(filters: FilterBank, name: str, candidate: Candidate) -> Candidate:
    assert candidate.learn is not None
    return candidate._replace(learn=partial(spectral_metric, name=name, learn=candidate.learn, filters=filters))


def spectral_metric(rows: Rows, name: str, learn: Callable[[Rows], Any], filters: FilterBank) -> SpectralMetric:
    """A metric learned from the bands of a filter bank. If it favours no band, the class means say which matter."""
    bands = filters.apply(rows.points)
    centre = bands.mean(axis=0)
    spreads = bands.std(axis=0)
    scales = 1 / np.where(spreads > _ROUNDING * np.abs(bands).max(), spreads, np.inf)
    standardised = replace(rows, points=(bands - centre) * scales)
    inner = learn(standardised)
    shares = class_contrast(standardised) ** 2 if inner.name in ("plain", "classwise") else inner.relevance
    relevance = normalised(filters.spread(shares, rows.points.shape[1]))
    return SpectralMetric(name, filters, centre, scales, inner, relevance)


def partial_metric(rows: Rows, name: str, learn: Callable[[Rows], LinearMetric], coordinates: Ints) -> LinearMetric:
    """A metric without axes, learned from some coordinates and blind to the rest."""
    metric = learn(replace(rows, points=rows.points[:, coordinates]))
    parts = np.zeros((3, rows.points.shape[1]))
    parts[:, coordinates] = metric.centre, metric.scales, metric.relevance
    return LinearMetric(name, parts[0], parts[1], None, parts[2])
