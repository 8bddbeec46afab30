"""From table values to points: fill gaps, spread categories into indicators, scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from knnbayes import tuning
from knnbayes.features.credibility import credibility_by_count
from knnbayes.features.dataset import Training
from knnbayes.features.rows import Rows
from knnbayes.features.spectra import Preprocessing, Spectrum, fit_preprocessing, spectrum_finding
from knnbayes.findings import Finding
from knnbayes.settings import Settings
from knnbayes.support.arrays import Flags, Floats, Ints, are_indices
from knnbayes.support.messages import listed
from knnbayes.support.outliers import distance_before_jump
from knnbayes.tables.schema import Schema

_NUMBER = -1
_GAP_FLAG = -2
_MOST_LEVELS_OF_A_NAMED_MODEL = 1000
"""The papers' models give each of so many levels an indicator."""
_QUARTERS = (0.25, 0.5, 0.75)
_NORMAL_IQR = 1.3489795
_LARGEST_COORDINATE = 1e100
_SMALLEST_SPREAD = 1e-300
_FALSE_FLAGS = 0.1
"""The chance that some column gets a flag when gaps fall at random. A flag of a few rows only teaches who they are."""
_TAME_PER_WILD = 9
"""A cell is wild beyond a jump by `tuning.WILD_JUMP` in the distance from the median, if so many other cells differ
from the median for each wild one."""


@dataclass(frozen=True)
class Preparation:
    """Coordinate c is `(value - centres[c]) * factors[c]`, or an indicator, of table column `sources[c]`.

    Indicators stay 0 or 1. Two different categories then lie at a squared distance of 2, which is the mean
    squared distance between two values of a standardised number.
    """

    sources: Ints
    categories: Ints
    """The category that each coordinate indicates, or -1 for a number, or -2 for the flag of a gap."""
    fills: Floats
    """What stands in for a gap: a number's median, or a category's share."""
    centres: Floats
    factors: Floats
    unit_length: bool
    """For the cosine metric, which is the Euclidean distance between points of length 1."""
    resolution: float
    limits: Floats
    """(2, coordinates): values beyond these are compressed. They are infinite unless a training cell was wild."""
    credibilities: Floats
    """Of each coordinate, from 0 to 1: the say of a category or a gap's flag that few training rows show. A value with
    less than 1 is averaged with what its row would have without it."""
    many_levelled: Ints
    """The features with more levels than indicators."""
    preprocessing: Preprocessing | None = None
    """What is done to a spectrum before all else."""
    wild_slope: float = 1.0
    """The slope at which values go on beyond the limits, before they flatten out."""

    def apply(self, values: Floats) -> Floats:
        return self.points(self.preprocessed(values))

    def preprocessed(self, values: Floats) -> Floats:
        return self.preprocessing.apply(values) if self.preprocessing else values

    def rare_cells(self, values: Floats) -> Iterator[tuple[int, Ints]]:
        """Each coordinate that lacks full credibility, with those rows that have its level or its gap, if any do."""
        for place in np.flatnonzero(self.credibilities < 1).tolist():
            column = values[:, self.sources[place]]
            has_it = np.isnan(column) if self.categories[place] == _GAP_FLAG else column == self.categories[place]
            if has_it.any():
                yield place, np.flatnonzero(has_it)

    def points(self, values: Floats, gaps: Flags | None = None) -> Floats:
        """Of preprocessed values. `gaps` are the cells that were missing, where `values` now has guesses for them."""
        cells = _spread(values, self.sources, self.categories, gaps)
        _blank_uncredited_levels(cells, self.sources, self.categories, self.credibilities)
        cells = _compressed(np.where(np.isnan(cells), self.fills, cells), self.limits, self.fills, self.wild_slope)
        with np.errstate(over="ignore"):
            points = (cells - self.centres) * self.factors
        np.clip(points, -_LARGEST_COORDINATE, _LARGEST_COORDINATE, out=points)
        if self.unit_length:
            lengths = np.linalg.norm(points, axis=1, keepdims=True)
            points /= np.where(lengths > 0, lengths, 1)
        return np.ascontiguousarray(points)

    def rows(self, training: Training, copies: Ints, points: Floats | None = None) -> Rows:
        """The training rows that have any `copies`, as the models see them. Stored `points` are taken as they are."""
        used = np.flatnonzero(copies)
        points = self.apply(training.values[used]) if points is None else points
        groups = training.groups_of(used)
        levels = training.values[np.ix_(used, self.many_levelled)] if len(self.many_levelled) else None
        weights = None if training.weights is None else training.weights[used]
        labels = training.strata[used]
        return Rows(points, labels, copies[used], training.class_count, self.resolution, groups, levels, weights)

    def numbers(self) -> Flags:
        return self.categories == _NUMBER

    def spectrum(self) -> Spectrum | None:
        if self.preprocessing is None:
            return None
        numbers = np.flatnonzero(self.numbers())
        steps = self.preprocessing
        by_feature = numbers[np.argsort(self.sources[numbers])]
        coordinates = by_feature[self.sources[by_feature].searchsorted(steps.columns)]
        units = 1 / np.where(self.factors > 0, self.factors, np.inf)[coordinates]
        return Spectrum(coordinates, steps.wavelengths, self.centres[coordinates], units, bool(steps.steps))

    def check(self, features: int) -> None:
        """Raise ValueError unless this can be applied to a table with so many features."""
        numbers = (self.fills, self.centres, self.factors, self.credibilities)
        if not (
            are_indices(self.sources, features)
            and all(array.shape == (len(self.sources),) for array in (self.sources, self.categories, *numbers))
            and np.isfinite(numbers).all()
            and self.limits.shape == (2, len(self.sources))
            and (self.limits[0] <= self.limits[1]).all()
            and np.isin(self.many_levelled, np.arange(features)).all()
        ):
            raise ValueError("its preparation does not fit its features")
        if self.preprocessing:
            self.preprocessing.check(features)


def fit_preparation(training: Training, copies: Ints, settings: Settings) -> Preparation:
    """Learn the preparation from so many copies of each training row. The named models learn nothing from gaps."""
    values = np.repeat(training.values, copies, axis=0)
    preprocessing = fit_preprocessing(training.schema, values, settings)
    values = preprocessing.apply(values) if preprocessing else values
    is_named = not settings.kind.learns_features
    flagged = None if is_named else _telling_gaps(training, np.flatnonzero(copies))
    most_levels = _MOST_LEVELS_OF_A_NAMED_MODEL if is_named else tuning.MOST_INDICATORS
    scaling = _fit(training, values, settings.scale, settings.metric == "cosine", flagged, most_levels)
    return replace(scaling, preprocessing=preprocessing)


def preparation_findings(preparation: Preparation, schema: Schema, settings: Settings) -> Iterator[Finding]:
    """What became of the categories with many levels, and of a spectrum."""
    if names := tuple(schema.features[place].name for place in sorted(preparation.many_levelled)):
        found = f"Only the commonest levels of {listed(names)} have columns of their own."
        rest = "The model still tells the rest apart." if settings.kind.learns_features else "The rest count as one."
        yield Finding("many levels", found, rest, columns=names)
    if preparation.preprocessing:
        yield spectrum_finding(schema, preparation.preprocessing)


def coordinate_count(training: Training, settings: Settings) -> int:
    """The most that the preparation can have, but for flags of gaps."""
    most = tuning.MOST_INDICATORS if settings.kind.learns_features else _MOST_LEVELS_OF_A_NAMED_MODEL
    widths = [len(feature.categories) or 1 for feature in training.schema.features]
    return sum(width if width <= most else min(width, 2 * tuning.MOST_INDICATORS) for width in widths)


def standard_preparation(training: Training, values: Floats) -> Preparation:
    """The columns as they are, standardised."""
    return _fit(training, values, "standard", False, None, _MOST_LEVELS_OF_A_NAMED_MODEL)


def _telling_gaps(training: Training, used: Ints) -> Ints:
    """The columns whose gaps depend on the class, by Pearson's test with each group counted once."""
    from scipy.special import chdtrc

    gaps = np.isnan(training.values)[used][:, training.column_order]
    # One flag stands for a spectrum.
    tested = gaps.any(axis=0) & ~gaps.all(axis=0) & ~np.isin(training.column_order, training.schema.spectrum[1:])
    groups = training.groups_of(used)
    labels = np.unique(training.labels[used], return_inverse=True)[1]
    weights = np.ones(len(used)) if groups is None else 1 / np.bincount(groups)[groups]
    sizes = np.bincount(labels, weights)[:, None]
    counts = np.zeros((labels.max() + 1, tested.sum()))
    np.add.at(counts, labels, weights[:, None] * gaps[:, tested])
    rates = counts.sum(axis=0) / sizes.sum()
    statistics = ((counts - sizes * rates) ** 2 / sizes).sum(axis=0) / (rates * (1 - rates))
    return training.column_order[tested][chdtrc(len(sizes) - 1, statistics) * tested.sum() < _FALSE_FLAGS]


def _fit(
    training: Training, values: Floats, scale: str, unit_length: bool, flagged: Ints | None, most_levels: int
) -> Preparation:
    """`flagged` is None for a named model, whose unscaled values are left just as they are."""
    sources, categories = _coordinates(training, values, most_levels)
    if flagged is not None:
        sources = np.append(sources, flagged)
        categories = np.append(categories, np.full(len(flagged), _GAP_FLAG))
    numbers = categories == _NUMBER

    cells = _spread(values, sources, categories)
    credibilities = np.ones(len(sources)) if flagged is None else _credibilities(training, cells, sources, categories)
    _blank_uncredited_levels(cells, sources, categories, credibilities)
    gaps = np.isnan(cells)
    known = len(cells) - gaps.sum(axis=0)
    lower, median, upper = _quartiles(cells, known)
    fills = np.where(numbers, median, np.nansum(cells, axis=0) / np.maximum(known, 1))
    cells = np.where(gaps, fills, cells)
    limits = no_limits(len(sources))
    if scale != "none" or flagged is not None:
        limits[:, numbers] = _limits(cells[:, numbers], median[numbers])
        cells = _compressed(cells, limits, fills)

    centres = np.zeros(len(sources))
    factors = np.ones(len(sources))
    if scale != "none":
        units = np.ldexp(1.0, np.frexp(np.ptp(cells, axis=0))[1])  # Exact, and keeps the squares within range.
        spreads = (cells / units).std(axis=0) * units
        if scale == "robust":
            spreads = np.where(upper > lower, (upper - lower) / _NORMAL_IQR, spreads)
        centres = np.where(numbers, median if scale == "robust" else cells.mean(axis=0), 0.0)
        varies = (np.ptp(cells, axis=0) > 0) & (spreads > _SMALLEST_SPREAD)
        factors = np.where(numbers, varies / np.where(varies, spreads, 1), 1.0)

    rounding = 4 * np.finfo(float).eps
    magnitudes = np.maximum(np.abs(lower), np.abs(upper)) * factors
    resolution = rounding * (len(sources) if unit_length else magnitudes.sum())
    widths = np.array([len(feature.categories) for feature in training.schema.features])
    many_levelled = training.column_order[widths[training.column_order] > most_levels]
    return Preparation(
        sources,
        categories,
        fills,
        centres,
        factors,
        unit_length,
        float(resolution),
        limits,
        credibilities,
        many_levelled,
    )


def no_limits(coordinates: int) -> Floats:
    return np.repeat([[-np.inf], [np.inf]], coordinates, axis=1)


def _limits(cells: Floats, medians: Floats) -> Floats:
    """One cell of -9999 would set its column's scale, and leave all the other rows alike."""
    distances = np.abs(cells - medians)
    most_wild = (distances > 0).sum(axis=0) // (_TAME_PER_WILD + 1)
    radius = distance_before_jump(distances, tuning.WILD_JUMP, most_wild)
    is_wild = [medians - cells.min(axis=0), cells.max(axis=0) - medians] > radius
    return np.where(is_wild, medians + np.outer([-1, 1], radius), no_limits(len(medians)))


def _compressed(cells: Floats, limits: Floats, medians: Floats, slope: float = 1.0) -> Floats:
    """A value at e beyond a limit, which is at r from the median, moves in to r log(1 + log(1 + e / r)) beyond it.

    So wild values keep their order, and one that is a million times too large lies within 4 r of the median.
    """
    held = np.clip(cells, *limits)
    wild = held != cells
    radii = (held - medians)[wild]
    log_ratios = np.log(np.abs(cells - medians)[wild]) - np.log(np.abs(radii))
    held[wild] += slope * radii * np.log1p(log_ratios)
    return held


def _coordinates(training: Training, values: Floats, most_levels: int) -> tuple[Ints, Ints]:
    """The feature and the category of each coordinate. A category of over `most_levels` keeps only its commonest.

    Those are the first `tuning.MOST_INDICATORS`, short of any tie for the last place, and all that have more than half
    as many rows as so many equal levels would. So there are at most twice that number, and equal levels fare alike.
    """
    parts = []
    for feature in training.column_order:
        width = len(training.schema.features[feature].categories)
        levels = np.arange(width) if width else np.array([_NUMBER])
        if width > most_levels:
            codes = values[:, feature]
            counts = np.bincount(codes[codes >= 0].astype(np.int64), minlength=width)
            usual = counts.sum() / tuning.MOST_INDICATORS
            levels = np.flatnonzero(counts > min(np.sort(counts)[-tuning.MOST_INDICATORS - 1], usual / 2))
        # If all its levels tie, the feature gets the indicator of a level that no row has.
        parts.append(levels if len(levels) else np.array([width]))
    return np.repeat(training.column_order, list(map(len, parts))), np.concatenate(parts)


def _credibilities(training: Training, cells: Floats, sources: Ints, categories: Ints) -> Floats:
    """Of each coordinate. The usual count in a column is that of the level of a row drawn at random."""
    is_level = categories >= 0
    counts = np.nansum(cells, axis=0) * (categories != _NUMBER)
    usual = np.bincount(sources, counts**2 * is_level) / np.maximum(np.bincount(sources, counts * is_level), 1)
    usual = np.where(is_level, usual[sources], len(cells) / 2)
    credibilities = credibility_by_count(counts, usual, blank_coordinates(training, sources, categories))
    return np.where(categories == _NUMBER, 1.0, credibilities)


def blank_coordinates(training: Training, sources: Ints, categories: Ints) -> Flags:
    """Those that stand for an empty cell: the flag of a gap, or the indicator of the category with no name."""
    blanks = [each.categories.index("") if "" in each.categories else _GAP_FLAG for each in training.schema.features]
    return (categories == _GAP_FLAG) | (categories == np.array(blanks)[sources])


def _blank_uncredited_levels(cells: Floats, sources: Ints, categories: Ints, credibilities: Floats) -> None:
    """In place: a level with no say becomes a gap, and the flag of a gap with no say is lowered."""
    for place in np.flatnonzero(credibilities == 0):
        if categories[place] >= 0:
            cells[np.ix_(cells[:, place] == 1, (sources == sources[place]) & (categories >= 0))] = np.nan
    cells[:, credibilities == 0] = 0


def _spread(values: Floats, sources: Ints, categories: Ints, gaps: Flags | None = None) -> Floats:
    cells = values[:, sources]
    indicators = categories >= 0
    flags = categories == _GAP_FLAG
    codes = cells[:, indicators]
    cells[:, indicators] = np.where(np.isnan(codes), np.nan, codes == categories[indicators])
    cells[:, flags] = np.isnan(cells[:, flags]) if gaps is None else gaps[:, sources[flags]]
    return cells


def _quartiles(cells: Floats, known: Ints) -> Floats:
    """Of each column's values, and 0 for a column with none. NumPy skips gaps a column at a time, which is slow."""
    quartiles = np.quantile(cells, _QUARTERS, axis=0)
    gappy = (known > 0) & (known < len(cells))
    if gappy.any():
        quartiles[:, gappy] = np.nanquantile(cells[:, gappy], _QUARTERS, axis=0)
    return np.nan_to_num(quartiles)
