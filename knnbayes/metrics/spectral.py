"""Metrics that use the order of a spectrum's columns, and one for the columns that stand beside it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.learners import normalised
from knnbayes.metrics.lenses import Lens
from knnbayes.metrics.maps import LinearMetric, SpectralMetric
from knnbayes.support.arrays import Floats, Ints

_ROUNDING = 1e-10
"""A band that varies by less than this share of the largest value is constant."""


def spectral_metric(rows: Rows, name: str, learn: Callable[[Rows], Any], lens: Lens) -> SpectralMetric:
    """A metric learned from the bands of a lens. If it favours no band, the class means say which matter."""
    bands = lens.apply(rows.points)
    centre, spreads = bands.mean(axis=0), bands.std(axis=0)
    scales = 1 / np.where(spreads > _ROUNDING * np.abs(bands).max(), spreads, np.inf)
    standardised = replace(rows, points=(bands - centre) * scales)
    inner = learn(standardised)
    shares = class_contrast(standardised) ** 2 if inner.name in ("plain", "classwise") else inner.relevance
    return SpectralMetric(name, lens, centre, scales, inner, normalised(lens.spread(shares, rows.points.shape[1])))


def partial_metric(rows: Rows, name: str, learn: Callable[[Rows], LinearMetric], coordinates: Ints) -> LinearMetric:
    """A metric without axes, learned from some coordinates and blind to the rest."""
    metric = learn(replace(rows, points=rows.points[:, coordinates]))
    parts = np.zeros((3, rows.points.shape[1]))
    parts[:, coordinates] = metric.centre, metric.scales, metric.relevance
    return LinearMetric(name, parts[0], parts[1], None, parts[2])


def class_contrast(rows: Rows) -> Floats:
    """The share of each coordinate's variance that lies between the classes."""
    centred = rows.points - np.average(rows.points, axis=0, weights=rows.copies)
    members = (rows.labels == np.unique(rows.labels)[:, None]) * rows.copies
    between = ((members @ centred) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)
    return between * (np.ptp(rows.points, axis=0) > 0) / np.maximum(rows.copies @ centred**2, 1e-300)
