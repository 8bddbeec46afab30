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
    """A number's three quartiles, or a category's share. They mean nothing if no row has the feature."""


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
        gaps = [is_gap[:, place].mean() for _, is_gap in sides]
        # A table with only gaps keeps them, so that no side is empty.
        known = [values[~is_gap[:, place] | is_gap[:, place].all(), place] for values, is_gap in sides]
        category, figures, distance = _categories(feature, known) if feature.categories else _numbers(known)
        distance = max(distance, abs(gaps[0] - gaps[1]))
        found.append(Contrast(feature, category, Side(gaps[0], figures[0]), Side(gaps[1], figures[1]), distance))
    return sorted(found, key=lambda contrast: -contrast.distance)


def _numbers(sides: list[Floats]) -> tuple[None, Floats, float]:
    """The quartiles of each, and the Kolmogorov-Smirnov distance. `np.quantile` is too slow for thousands of genes."""
    sides = list(map(np.sort, sides))
    quartiles = np.array([values[np.ceil(_QUARTERS * len(values)).astype(int) - 1] for values in sides])
    trained, tested = (values.searchsorted(np.concatenate(sides), "right") / len(values) for values in sides)
    return None, quartiles, np.abs(trained - tested).max()


def _categories(feature: Feature, sides: list[Floats]) -> tuple[str, Floats, float]:
    count = len(feature.categories)
    shares = np.array([np.bincount(codes[codes >= 0].astype(int), minlength=count) / len(codes) for codes in sides])
    differences = np.abs(shares[0] - shares[1])
    # Of categories that differ equally, as two always do, the last is shown: yes, and not no.
    chosen = differences.round(12).argsort(kind="stable")[-1]
    return feature.categories[chosen], shares[:, [chosen]], differences[chosen]
