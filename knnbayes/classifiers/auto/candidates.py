"""The members that `auto` tries, with those that it adds for a spectrum, and the settings at which it tries them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.boosting import BoostedMember, boosted_metric
from knnbayes.classifiers.auto.kernel import KernelMember
from knnbayes.classifiers.auto.levels import LevelMember
from knnbayes.classifiers.auto.linear import LinearMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.auto.member import Candidate
from knnbayes.features.rows import Rows, effective_sizes
from knnbayes.features.spectra import Spectrum, filter_window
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
from knnbayes.metrics.sparse import sparse_metric, unskewed_metric
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.fading import ramp

_ROUNDING = 1e-10
"""A band that varies by less than this share of the largest value is constant."""
_DEVIATIONS_IN_A_WINDOW = 4.3
"""Gaussian bands of this width smooth about as much as `--preprocess derivative1`."""


def _settings(ridges_by_length_scale: Mapping[float, tuple[float, ...]]) -> Floats:
    return np.array([(scale, ridge) for scale, ridges in ridges_by_length_scale.items() for ridge in ridges])


KERNEL_SETTINGS = _settings(tuning.KERNEL_RIDGES)
LINEAR_SETTINGS = _settings({1.0: tuning.LINEAR_RIDGES})
FOREST_SETTINGS = _settings(tuning.FOREST_RIDGES)


_kernel = partial(Candidate, KernelMember, KERNEL_SETTINGS, is_searchable=True)
_linear = partial(Candidate, LinearMember, LINEAR_SETTINGS)
_FOREST = Candidate(KernelMember, FOREST_SETTINGS, forest_metric)


def usual_candidates(rows: Rows) -> list[Candidate]:
    """Trees come in gradually with the size of the table, since a small one gains nothing from them."""
    largeness = float(ramp(effective_sizes(rows).sum(), *tuning.BOOSTING_ROWS))
    rounds = np.array(tuning.BOOSTING_ROUNDS, float)[:, None]
    candidates = [
        _kernel(plain_metric),
        _kernel(sparse_metric),
        _kernel(rank_metric),
        _kernel(whitened_metric),
        _kernel(class_metric),
        _FOREST,
        _kernel(boosted_metric, prior=largeness, learns_from_all=True),
        Candidate(BoostedMember, rounds, prior=tuning.BOOSTING_PRIOR * largeness),
        _linear(unskewed_metric),
        *logistic_candidates(rows),
    ]
    return [each for each in candidates if each.prior > 0]


def logistic_candidates(rows: Rows) -> list[Candidate]:
    """The one plain linear rule stands against many that bend, and is the likeliest to be right when rows are few."""
    candidates = [_linear(plain_metric, tuning.STRONG_PRIOR)]
    if rows.levels is not None:
        candidates.append(Candidate(LevelMember, np.array(tuning.LEVEL_RIDGES)[:, None], prior=tuning.STRONG_PRIOR))
    return candidates


def local_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """For a table with more rows than the subsample: the nearest of them all, in each metric that can be searched."""
    settings = _settings(tuning.LOCAL_RIDGES)
    return [each._replace(rule=LocalMember, settings=settings, prior=1.0) for each in candidates if each.is_searchable]


def spectral_candidates(spectrum: Spectrum, coordinates: int) -> list[Candidate]:
    """If the user has chosen the steps, no others are tried, and the order serves for smoothing alone."""
    narrow = tuning.BAND_WIDTHS[0] * len(spectrum.coordinates)
    whitened = _kernel(partial(whitened_metric, shrinkage=tuning.BAND_SHRINKAGE))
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
            _kernel(weighted, prior=tuning.OTHER_COLUMNS_PRIOR),
            _linear(plain, tuning.OTHER_COLUMNS_PRIOR),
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
    discriminant = _kernel(partial(whitened_metric, shrinkage=shrinkage, off_span=off_span), prior=strong)
    # Whitening already has the members on bands, so here the two that whiten weigh less.
    on_fine = {
        "plain": _kernel(plain_metric, prior=strong),
        "weighted": _kernel(weighted_metric, prior=strong),
        "ranks": _kernel(rank_metric, prior=strong, is_searchable=False),
        "whitened": _kernel(partial(whitened_metric, shrinkage=tuning.SLOPE_SHRINKAGE)),
        "classwise": _kernel(class_metric),
        "forest": _FOREST._replace(prior=strong),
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
