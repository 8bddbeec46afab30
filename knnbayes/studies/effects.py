"""Which way a feature acts: partial dependence, with a band from the held-out labels of the rows near each value.

The curve at v is the model's mean probability, were the feature v in every row. The model can be wrong there by the
mean held-out residual of the rows near v, so the band is the curve plus the 95% interval of that mean. It needs no
further fit, holds for every model, and widens where rows are few or a correlated feature could take the credit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from knnbayes.model import Model
from knnbayes.studies.calibration import Band
from knnbayes.studies.performance import Performance
from knnbayes.studies.relevance import STRONG_CORRELATION, FeatureBlock, completed_once, midranks
from knnbayes.support.arrays import Floats, Ints
from knnbayes.tables.schema import Feature

_QUANTILES = np.array([0.025, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.975])
_MOST_LEVELS = 8
"""A number with no more values is drawn as categories are."""
_FEWEST_ROWS_AT_A_LEVEL = 5
_HOLE = 0.2
"""A stretch without a row that is this share of the curve's range is left blank."""
_BANDWIDTH = 0.3
"""Of the normal kernel on ranks from 0 to 1, before it is narrowed by the fifth root of the number of units."""
_BACKGROUND_ROWS = (12, 100)
"""The fewest and the most rows that a curve is averaged over."""
_MOST_CLASSES = 4


class TriedValues(NamedTuple):
    """The values at which a feature is tried."""

    points: Floats
    is_levels: bool
    after_holes: Ints
    """The places in `points` that a stretch without rows comes before."""


class Effect(NamedTuple):
    feature: Feature
    block: FeatureBlock
    grid: TriedValues
    bands: dict[int, Band]
    """By class."""
    observed: Floats
    """The feature's values in the training rows."""


def effects(
    model: Model, blocks: list[FeatureBlock], rows: Ints, held_out: Performance, predictions: int
) -> list[Effect]:
    """Of each block's leading feature, for about so many `predictions`. `held_out` is of these training `rows`."""
    training = model.training
    values = training.values[rows]
    grids = [_grid(training.schema.features[block.columns[0]], values[:, block.columns[0]]) for block in blocks]
    drawn = [(block, grid) for block, grid in zip(blocks, grids, strict=True) if len(grid.points) > 1]
    if not drawn:
        return []
    # Rows spread evenly over the probabilities stand for all the rows better than a random sample does.
    affordable = predictions // sum(len(grid.points) for _, grid in drawn)
    count = min(np.clip(affordable, *_BACKGROUND_ROWS), len(rows))
    by_probability = np.lexsort((held_out.probabilities.max(axis=1), held_out.predicted))
    middles = ((np.arange(count) + 0.5) * len(rows) / count).astype(np.int64)
    background = completed_once(model, values[by_probability[middles]])

    found = []
    for block, grid in drawn:
        leader = block.columns[0]
        column = values[:, leader]
        near = _kernel_weights(column, grid, held_out.design.unit_count)
        tried = _tried(model, background, block, _block_values(values, block, grid))
        bands = {
            label: _band(grid, near, block.correlation, tried[..., label], held_out, label)
            for label in _classes_to_draw(tried[1:], held_out)
        }
        found.append(Effect(training.schema.features[leader], block, grid, bands, column[~np.isnan(column)]))
    return found


def _tried(model: Model, background: Floats, block: FeatureBlock, settings: Floats) -> Floats:
    """(1 + settings, rows, classes): the probabilities of the rows as they are, and with each setting of the block."""
    values = np.repeat(background[None], 1 + len(settings), axis=0)
    values[1:, :, block.columns] = settings[:, None]
    return model.probabilities(np.concatenate(values)).reshape(*values.shape[:2], -1)


def _grid(feature: Feature, values: Floats) -> TriedValues:
    known = values[~np.isnan(values)]
    levels, counts = np.unique(known, return_counts=True)
    if feature.categories or len(levels) <= _MOST_LEVELS:
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        drawn = commonest[counts[commonest] >= _FEWEST_ROWS_AT_A_LEVEL]
        return TriedValues(np.sort(levels[drawn]), is_levels=True, after_holes=np.empty(0, np.int64))
    points = np.quantile(known, _QUANTILES, method="inverted_cdf")
    inside = levels[(points[0] <= levels) & (levels <= points[-1])]
    holes = np.flatnonzero(np.diff(inside) > _HOLE * np.ptp(points))
    points = np.unique([*points, *inside[holes], *inside[holes + 1]])
    return TriedValues(points, is_levels=False, after_holes=points.searchsorted(inside[holes + 1]))


def _kernel_weights(values: Floats, grid: TriedValues, units: int) -> Floats:
    """(points, rows): weights that sum to 1, on the rows at each level or else near each point."""
    weights = (values == grid.points[:, None]).astype(np.float64)
    if not grid.is_levels:
        ranks = midranks(values)
        distances = ranks - ranks[weights.argmax(axis=1), None]
        weights = np.exp(-0.5 * (distances / (_BANDWIDTH * units**-0.2)) ** 2) * ~np.isnan(values)
    return weights / weights.sum(axis=1, keepdims=True)


def _block_values(values: Floats, block: FeatureBlock, grid: TriedValues) -> Floats:
    """(points, the block's features). Near copies of the leading feature move with it, each to the same rank."""
    leader = midranks(values[:, block.columns[0]])
    ranks = leader[(values[:, block.columns[0]] == grid.points[:, None]).argmax(axis=1)]
    columns = [grid.points]
    for companion in values[:, block.columns[1:]].T:
        rises_with_it = (midranks(companion) - 0.5) @ (leader - 0.5) > 0
        columns.append(np.nanquantile(companion, ranks if rises_with_it else 1 - ranks, method="inverted_cdf"))
    return np.column_stack(columns)


def _classes_to_draw(probabilities: Floats, held_out: Performance) -> list[int]:
    """The class that curves are about, or else those whose probability moves most."""
    if held_out.curve_class is not None:
        return [held_out.curve_class]
    moves = np.ptp(probabilities.mean(axis=1), axis=0)
    return sorted(np.argsort(-moves, kind="stable")[:_MOST_CLASSES].tolist())


def _band(
    grid: TriedValues, kernel: Floats, correlation: float, tried: Floats, held_out: Performance, label: int
) -> Band:
    """With the rows' weights w = kernel[v], held-out probabilities p, and residuals e = y - p:

        curve[v]    = mean of p + mean over the background of (probability at v - own probability)
        centre[v]   = curve[v] + sum of w e
        variance[v] = Var(sum of w e) / (1 - correlation²) + the variance from sampling the background.

    Var(sum of w e) is the sandwich variance, and at least that of labels drawn from the probabilities at v.
    """
    design = held_out.design
    stated = held_out.probabilities[:, label]
    residuals = (held_out.truth == label) - stated
    at_points = tried[1:]
    changes = at_points - tried[0]
    curve = np.clip(stated.mean() + changes.mean(axis=1), 0, 1)

    misfits = kernel @ residuals
    units = np.array([design.effective_units(weights) for weights in kernel])
    sandwich = [
        design.variance(weights * (residuals - misfit)) for weights, misfit in zip(kernel, misfits, strict=True)
    ]
    binomial = (at_points * (1 - at_points)).mean(axis=1) * (kernel**2).sum(axis=1)
    inflation = 1 / (1 - min(abs(correlation), STRONG_CORRELATION) ** 2)
    sampled = changes.shape[1]
    from_background = changes.var(axis=1) / sampled * (1 - sampled / len(stated))
    variances = inflation * np.fmax(sandwich, binomial) + from_background
    margins = stdtrit(np.maximum(units - 1, 1), 0.975) * np.sqrt(variances)
    lower = np.clip(curve + misfits - margins, 0, curve)
    upper = np.clip(curve + misfits + margins, curve, 1)
    return Band(grid.points, curve, lower, upper)
