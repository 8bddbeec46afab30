"""Rows with gaps, completed in each of the ways that the training rows suggest (see `features/gaps.py`)."""

from collections.abc import Iterator

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.features.gaps import COMPLETIONS
from knnbayes.support.arrays import Floats, Ints

_CELLS_AT_ONCE = 1 << 20


def completed_points(fitted: Fitted, values: Floats) -> Iterator[tuple[Ints, Floats]]:
    """A few of the rows that have gaps, and their prepared points as (rows, completions, coordinates)."""
    for rows, points in fitted.completions(fitted.preparation.preprocessed(values), 0):
        yield rows, points.reshape(len(rows), COMPLETIONS, -1)


def completed_values(fitted: Fitted, values: Floats) -> Iterator[tuple[Ints, Floats]]:
    """A few of the rows that have gaps, and their table values as (rows, completions, features)."""
    preprocessing = fitted.preparation.preprocessing
    gappy = np.flatnonzero(np.isnan(values).any(axis=1))
    step = _CELLS_AT_ONCE // (COMPLETIONS * values.shape[1]) + 1
    for rows in (gappy[start : start + step] for start in range(0, len(gappy), step)):
        filled = preprocessing.filled(values[rows]) if preprocessing else values[rows]
        completed = np.repeat(filled[:, None], COMPLETIONS, axis=1)
        if (unfilled := np.isnan(filled).any(axis=1)).any():
            completed[unfilled] = fitted.donors.completions(fitted.preparation.preprocessed(filled[unfilled]))
        if preprocessing:
            # The donors' spectra are preprocessed, which table values must not be.
            completed[..., preprocessing.columns] = filled[:, None, preprocessing.columns]
        yield rows, completed
