"""The members that `auto` adds for a spectrum. No one preprocessing suits every table, so held-out loss weighs them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knnbayes import tuning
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
_DEVIATIONS_IN_A_WINDOW = 4.3
"""Gaussian bands of this width smooth about as much as `--preprocess derivative1`."""


def spectral_candidates(spectrum: Spectrum, coordinates: int) -> list[Candidate]:
    """If the user has chosen the steps, no others are tried, and the order serves for smoothing alone."""
    narrow = tuning.BAND_WIDTHS[0] * len(spectrum.coordinates)
    whitened = Candidate(partial(whitened_metric, shrinkage=tuning.BAND_SHRINKAGE))
    candidates = [_through(gaussian_filter_bank(spectrum, narrow), "whitened bands", whitened)]
    if not spectrum.is_preprocessed:
        snv_bands = gaussian_filter_bank(spectrum, narrow, takes_snv=True)
        candidates.append(_through(snv_bands, "whitened SNV bands", whitened._replace(prior=tuning.STRONG_PRIOR)))
        candidates += _on_slopes(spectrum)
    other_columns = np.setdiff1d(np.arange(coordinates), spectrum.coordinates)
    if len(other_columns):
        weighted = partial(partial_metric, coordinates=other_columns, name="other columns", learn=weighted_metric)
        plain = partial(partial_metric, coordinates=other_columns, name="other columns, plain", learn=plain_metric)
        candidates += [
            Candidate(weighted, prior=tuning.OTHER_COLUMNS_PRIOR),
            Candidate(plain, LinearMember, LINEAR_SETTINGS, tuning.OTHER_COLUMNS_PRIOR),
        ]
    return candidates


def _on_slopes(spectrum: Spectrum) -> list[Candidate]:
    """Members on the slope of the SNV spectrum: one on broad bands, and the rest as `snv,derivative1` would give it."""
    count = len(spectrum.coordinates)
    slopes = partial(gaussian_filter_bank, spectrum, takes_snv=True, takes_slope=True)
    broad = slopes(tuning.BAND_WIDTHS[1] * count)
    fine = slopes(filter_window(count) / _DEVIATIONS_IN_A_WINDOW)
    strong = tuning.STRONG_PRIOR
    shrinkage, off_span = tuning.DISCRIMINANT_SHRINKAGES
    discriminant = Candidate(partial(whitened_metric, shrinkage=shrinkage, off_span=off_span), prior=strong)
    # Whitening already has the members on bands, so here the two that whiten weigh less.
    on_fine = {
        "plain": Candidate(plain_metric, prior=strong),
        "weighted": Candidate(weighted_metric, prior=strong),
        "ranks": Candidate(rank_metric, prior=strong, is_searchable=False),
        "whitened": Candidate(partial(whitened_metric, shrinkage=tuning.SLOPE_SHRINKAGE)),
        "classwise": Candidate(class_metric),
        "forest": Candidate(forest_metric, settings=FOREST_SETTINGS, prior=strong, is_searchable=False),
    }
    return [
        _through(broad, "broad SNV slopes", discriminant),
        *(_through(fine, f"{name} SNV slopes", candidate) for name, candidate in on_fine.items()),
    ]


def _through(filters: FilterBank, name: str, candidate: Candidate) -> Candidate:
    """The candidate, with its metric learned from the bands of these filters in place of the columns."""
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
