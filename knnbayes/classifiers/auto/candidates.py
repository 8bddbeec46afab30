"""The members that `auto` tries, with those that it adds for a spectrum, and the settings at which it tries them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.boosting import BoostedMember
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
    class_metric,
    matching_metric,
    normalised,
    plain_metric,
    rank_metric,
    weighted_metric,
    whitened_metric,
)
from knnbayes.metrics.maps import ClassMetric, LinearMetric, SpectralMetric
from knnbayes.metrics.sparse import sparse_metric, sums_metric
from knnbayes.support.arrays import Ints
from knnbayes.support.fading import ramp

_ROUNDING = 1e-10
"""A band that varies by less than this share of the largest value is constant."""
_DEVIATIONS_IN_A_WINDOW = 4.3
"""Gaussian bands of this width smooth about as much as `--preprocess derivative1`."""


_kernel = partial(Candidate, KernelMember, np.array(tuning.KERNEL_SETTINGS), is_searchable=True)
_linear = partial(Candidate, LinearMember, np.array([(1, ridge) for ridge in tuning.LINEAR_RIDGES]))
_FOREST = Candidate(KernelMember, np.array(tuning.FOREST_SETTINGS), forest_metric)


def usual_candidates(rows: Rows) -> list[Candidate]:
    """Trees come in gradually with the size of the table, since a small one gains nothing from them."""
    largeness = float(ramp(effective_sizes(rows).sum(), *tuning.BOOSTING_ROWS))
    rounds = np.array(tuning.BOOSTING_ROUNDS, float)[:, None]
    candidates = [
        _kernel(plain_metric),
        _kernel(sparse_metric),
        _kernel(rank_metric),
        _kernel(sums_metric),
        _kernel(class_metric),
        _FOREST,
        Candidate(BoostedMember, rounds, prior=tuning.BOOSTING_PRIOR * largeness),
        _linear(plain_metric, tuning.STRONG_PRIOR),
    ]
    if rows.levels is not None:
        candidates += [
            Candidate(LevelMember, np.array(tuning.LEVEL_RIDGES)[:, None], prior=tuning.STRONG_PRIOR),
            _kernel(matching_metric, is_searchable=False),
        ]
    return [each for each in candidates if each.prior > 0]


def local_candidates(by_loss: list[Candidate]) -> list[Candidate]:
    """Each costs a search of all the rows, so they take just two metrics: the best so far, and the plain one.

    The plain one is for patterns so fine that no sample of the rows could show which metric suits them.
    """
    best = next(each for each in by_loss if each.is_searchable)
    chosen = [each for each in by_loss if each is best or (each.is_searchable and each.learn is plain_metric)]
    return [each._replace(rule=LocalMember, settings=np.array(tuning.LOCAL_SETTINGS), prior=1.0) for each in chosen]


def spectral_candidates(spectrum: Spectrum, coordinates: int) -> list[Candidate]:
    """If the user has chosen the steps, no others are tried, and the order serves for smoothing alone."""
    narrow = tuning.BAND_WIDTHS[0] * len(spectrum.coordinates)
    whitened = _kernel(partial(whitened_metric, shrinkage=tuning.BAND_SHRINKAGE))
    candidates = [
        _kernel(whitened_metric),
        _through(gaussian_filter_bank(spectrum, narrow), "whitened bands", whitened),
    ]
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
    on_fine = {
        "weighted": _kernel(weighted_metric, prior=strong),
        "sums": _kernel(sums_metric, prior=strong),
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
    """A metric learned from the bands of a filter bank."""
    bands = filters.apply(rows.points)
    centre = bands.mean(axis=0)
    spreads = bands.std(axis=0)
    scales = 1 / np.where(spreads > _ROUNDING * np.abs(bands).max(), spreads, np.inf)
    standardised = replace(rows, points=(bands - centre) * scales)
    inner = learn(standardised)
    shares = (inner.pooled if isinstance(inner, ClassMetric) else inner).relevance
    relevance = normalised(filters.spread(shares, rows.points.shape[1]))
    return SpectralMetric(name, filters, centre, scales, inner, relevance)


def partial_metric(rows: Rows, name: str, learn: Callable[[Rows], LinearMetric], coordinates: Ints) -> LinearMetric:
    """A metric without axes, learned from some coordinates and blind to the rest."""
    metric = learn(replace(rows, points=rows.points[:, coordinates]))
    parts = np.zeros((3, rows.points.shape[1]))
    parts[:, coordinates] = metric.centre, metric.scales, metric.relevance
    return LinearMetric(name, parts[0], parts[1], None, parts[2])
