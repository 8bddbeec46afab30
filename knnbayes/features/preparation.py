"""From table values to points: fill gaps, spread categories into indicators, scale."""

from dataclasses import dataclass

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.support.arrays import Floats, Ints, Record

_NUMBER = -1
_QUARTERS = (0.25, 0.5, 0.75)
_NORMAL_IQR = 1.3489795
_LARGEST_COORDINATE = 1e100


@dataclass(frozen=True)
class Preparation:
    """Coordinate c is `(value - centres[c]) * factors[c]`, or an indicator, of table column `sources[c]`.

    Indicators stay 0 or 1. Two different categories then lie at a squared distance of 2, which is the mean
    squared distance between two values of a standardised number.
    """

    sources: Ints
    categories: Ints
    """The category that each coordinate indicates, or -1 for a number."""
    fills: Floats
    """What stands in for a gap: a number's median, or a category's share."""
    centres: Floats
    factors: Floats
    unit_length: bool
    """For the cosine metric, which is the Euclidean distance between points of length 1."""
    resolution: float

    def apply(self, values: Floats) -> Floats:
        cells = _spread(values, self.sources, self.categories)
        points = (np.where(np.isnan(cells), self.fills, cells) - self.centres) * self.factors
        np.clip(points, -_LARGEST_COORDINATE, _LARGEST_COORDINATE, out=points)
        if self.unit_length:
            lengths = np.linalg.norm(points, axis=1, keepdims=True)
            points /= np.where(lengths > 0, lengths, 1)
        return np.ascontiguousarray(points)

    def record(self) -> Record:
        coordinates = {"feature": self.sources, "category": self.categories, "fill": self.fills, "centre": self.centres}
        return coordinates | {"factor": self.factors, "unit_length": self.unit_length, "resolution": self.resolution}

    @classmethod
    def restore(cls, record: Record) -> "Preparation":
        names = "feature", "category", "fill", "centre", "factor", "unit_length", "resolution"
        return cls(*(record[name] for name in names))

    def check(self, features: int) -> None:
        """Raise ValueError unless this can be applied to a table with so many features."""
        numbers = (self.fills, self.centres, self.factors)
        if not (
            self.sources.dtype.kind == "i"
            and all(array.shape == (len(self.sources),) for array in (self.sources, self.categories, *numbers))
            and 0 <= self.sources.min() <= self.sources.max() < features
            and np.isfinite(numbers).all()
        ):
            raise ValueError("its preparation does not fit its features")


def fit_preparation(training: Training, values: Floats, scale: str, unit_length: bool) -> Preparation:
    """Learn the preparation from `values`: some or all of the training rows."""
    widths = np.array([len(feature.categories) for feature in training.schema.features])[training.column_order]
    sources = np.repeat(training.column_order, np.maximum(widths, 1))
    categories = np.concatenate([np.arange(width) if width else [_NUMBER] for width in widths])
    numbers = categories == _NUMBER

    cells = _spread(values, sources, categories)
    gaps = np.isnan(cells)
    known = len(cells) - gaps.sum(axis=0)
    lower, median, upper = _quartiles(cells, known)
    fills = np.where(numbers, median, np.nansum(cells, axis=0) / np.maximum(known, 1))
    cells = np.where(gaps, fills, cells)

    centres, factors = np.zeros(len(sources)), np.ones(len(sources))
    if scale != "none":
        spreads = cells.std(axis=0)
        if scale == "robust":
            spreads = np.where(upper > lower, (upper - lower) / _NORMAL_IQR, spreads)
        centres = np.where(numbers, median if scale == "robust" else cells.mean(axis=0), 0.0)
        varies = (np.ptp(cells, axis=0) > 0) & (spreads > 0)
        factors = np.where(numbers, varies / np.where(varies, spreads, 1), 1.0)

    rounding = 4 * np.finfo(float).eps
    magnitudes = np.maximum(np.abs(lower), np.abs(upper)) * factors
    resolution = rounding * (len(sources) if unit_length else magnitudes.sum())
    return Preparation(sources, categories, fills, centres, factors, unit_length, float(resolution))


def _spread(values: Floats, sources: Ints, categories: Ints) -> Floats:
    cells = values[:, sources]
    indicators = categories != _NUMBER
    if indicators.any():
        codes = cells[:, indicators]
        cells[:, indicators] = np.where(np.isnan(codes), np.nan, codes == categories[indicators])
    return cells


def _quartiles(cells: Floats, known: Ints) -> Floats:
    """Of each column's values, and 0 for a column with none. NumPy skips gaps a column at a time, which is slow."""
    quartiles, gappy = np.quantile(cells, _QUARTERS, axis=0), (known > 0) & (known < len(cells))
    if gappy.any():
        quartiles[:, gappy] = np.nanquantile(cells[:, gappy], _QUARTERS, axis=0)
    return np.nan_to_num(quartiles)
