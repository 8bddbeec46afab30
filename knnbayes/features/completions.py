"""Rows with gaps or rare categories, completed in each of the ways that the training rows suggest (see `gaps.py`)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from knnbayes.features.coordinates import Preparation, blank_coordinates
from knnbayes.features.credibility import credibility_by_labels
from knnbayes.features.dataset import Training
from knnbayes.features.gaps import COMPLETIONS, Donors
from knnbayes.features.ordering import GOLDEN_RATIO
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Flags, Floats, Ints

_CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Completions:
    """Each method yields a few of the rows at a time, so that memory stays bounded."""

    training: Training
    used: Ints
    """The training rows that `rows` were made from."""
    rows: Rows
    preparation: Preparation
    probabilities: Callable[[Floats, Flags], Floats]
    """The model's, for completed values and the gaps that they had."""
    _earned: dict[int, float] = field(default_factory=dict)

    def for_prediction(self, values: Floats, results_each: int) -> Iterator[tuple[Ints, Floats, Flags]]:
        """The preprocessed rows that need completing, the values of all their completions, and the gaps to flag.

        A category with the credibility c is kept in a share c of the completions, and is a gap in the rest. Likewise a
        gap that training seldom had raises its flag in only a share c of them.
        """
        credibilities = np.ones(values.shape)
        for place, having in self.preparation.rare_cells(values):
            credibilities[having, self.preparation.sources[place]] = self._credibility(place)
        unknown = np.isnan(values) | (credibilities < 1)
        turns = (np.arange(COMPLETIONS) * GOLDEN_RATIO % 1)[:, None]
        for chosen in _few_at_a_time(unknown, self.rows.points.shape[1] + results_each):
            given = values[chosen, None]
            is_believed = turns < credibilities[chosen, None]
            completed = self._donors.completions(np.where(unknown[chosen], np.nan, values[chosen]))
            completed = np.where(is_believed & ~np.isnan(given), given, completed)
            gaps = is_believed & np.isnan(given)
            yield chosen, completed.reshape(-1, values.shape[1]), gaps.reshape(-1, values.shape[1])

    def of_table_values(self, values: Floats) -> Iterator[tuple[Ints, Floats]]:
        """The rows that have gaps, and their table values as (rows, completions, features)."""
        preprocessing = self.preparation.preprocessing
        for rows in _few_at_a_time(np.isnan(values), 2 * values.shape[1]):
            filled = preprocessing.filled(values[rows]) if preprocessing else values[rows]
            completed = np.repeat(filled[:, None], COMPLETIONS, axis=1)
            if (unfilled := np.isnan(filled).any(axis=1)).any():
                completed[unfilled] = self._donors.completions(self.preparation.preprocessed(filled[unfilled]))
            if preprocessing:
                # The donors' spectra are preprocessed, which table values must not be.
                completed[..., preprocessing.columns] = filled[:, None, preprocessing.columns]
            yield rows, completed

    @cached_property
    def _donors(self) -> Donors:
        training = replace(self.training, values=self.preparation.preprocessed(self.training.values))
        return Donors(training, self.used, self.rows)

    def _credibility(self, place: int) -> float:
        """Of a rare coordinate. A level, but not a blank, can earn more than its count gives it."""
        preparation = self.preparation
        by_count = float(preparation.credibilities[place])
        if by_count == 0 or blank_coordinates(self.training, preparation.sources, preparation.categories)[place]:
            return by_count
        if place not in self._earned:
            column = preparation.sources[place]
            having = self.used[self.training.values[self.used, column] == preparation.categories[place]]
            values = preparation.preprocessed(self.training.values[having])
            gaps = np.repeat(np.isnan(values), COMPLETIONS, axis=0)
            values[:, column] = np.nan
            expected = self.probabilities(self._donors.completions(values).reshape(gaps.shape), gaps).mean(axis=0)
            self._earned[place] = credibility_by_labels(self.training.labels[having], expected)
        return max(by_count, self._earned[place])


def _few_at_a_time(unknown: Flags, cells_each: int) -> Iterator[Ints]:
    """The rows with an unknown cell, where each completion takes so many cells."""
    rows = np.flatnonzero(unknown.any(axis=1))
    step = _CELLS_AT_ONCE // (COMPLETIONS * cells_each) + 1
    return (rows[start : start + step] for start in range(0, len(rows), step))
