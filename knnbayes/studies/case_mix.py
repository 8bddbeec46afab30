"""The features of the training rows and of a test table, side by side."""

from typing import NamedTuple

import numpy as np

from knnbayes.features.dataset import Training, missing_cells
from knnbayes.support.arrays import Floats
from knnbayes.tables.schema import Feature

_QUARTERS = np.array([0.25, 0.5, 0.75])


class Side(NamedTuple):
    """One feature in one table."""

    gaps: float
    """The share of the rows that lack it."""
    figures: Floats
    """A number's three quartiles, or a category's share. They are NaN if no row has the feature."""


class Contrast(NamedTuple):
    feature: Feature
    category: str | None
    """The category whose share differs most."""
    training: Side
    test: Side
    distance: float
    """From 0 to 1: the greatest difference in a cumulative share, a category's share, or the share of gaps."""


def contrasts(training: Training, tested: Floats) -> list[Contrast]:
    """The features that differ most come first."""
    schema = training.schema
    sides = [(values, missing_cells(schema, values)) for values in (training.values, tested)]
    found = []
    for place, feature in enumerate(schema.features):
        gaps = [float(is_gap[:, place].mean()) for _, is_gap in sides]
        known = [values[~is_gap[:, place], place] for values, is_gap in sides]
        category, figures, distance = _categories(feature, *known) if feature.categories else _numbers(*known)
        distance = float(np.fmax(distance, abs(gaps[0] - gaps[1])))
        found.append(Contrast(feature, category, Side(gaps[0], figures[0]), Side(gaps[1], figures[1]), distance))
    return sorted(found, key=lambda contrast: -contrast.distance)


def _numbers(trained: Floats, tested: Floats) -> tuple[None, Floats, float]:
    """The quartiles of each, and the Kolmogorov-Smirnov distance. `np.quantile` is too slow for thousands of genes."""
    sides = np.sort(trained), np.sort(tested)
    quartiles = np.full((2, 3), np.nan)
    for side, values in enumerate(sides):
        if len(values):
            quartiles[side] = values[np.ceil(_QUARTERS * len(values)).astype(np.int64) - 1]
    if not (len(trained) and len(tested)):
        return None, quartiles, np.nan
    points = np.concatenate(sides)
    below = [values.searchsorted(points, "right") / len(values) for values in sides]
    return None, quartiles, float(np.abs(below[0] - below[1]).max())


def _categories(feature: Feature, trained: Floats, tested: Floats) -> tuple[str, Floats, float]:
    shares = np.full((2, len(feature.categories)), np.nan)
    for side, codes in enumerate((trained, tested)):
        if len(codes):
            shares[side] = np.bincount(codes[codes >= 0].astype(np.int64), minlength=shares.shape[1]) / len(codes)
    differences = np.abs(shares[0] - shares[1])
    # Of categories that differ equally, as two always do, the last is shown: yes, and not no.
    chosen = np.lexsort((np.arange(len(differences)), np.nan_to_num(differences).round(12)))[-1]
    return feature.categories[chosen], shares[:, [chosen]], float(differences[chosen])
