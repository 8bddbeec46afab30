"""A fitted classifier with the preparation that leads to it: table values in, probabilities out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knnbayes.classifiers.protocol import Classifier, Findings, Predictor
from knnbayes.features.coordinates import Preparation, blank_coordinates, learns_from_levels
from knnbayes.features.credibility import credibility_by_labels
from knnbayes.features.dataset import Training
from knnbayes.features.gaps import COMPLETIONS, Donors
from knnbayes.features.ordering import GOLDEN_RATIO
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import LinearMetric
from knnbayes.settings import Settings
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.tilting import tilted

_MAPPED_RESOLUTION = 1e-12
_COMPLETED_CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Fitted:
    """Classes are in the order of their codes (see `Training`)."""

    preparation: Preparation
    rows: Rows
    """Prepared, and not yet mapped by a learned metric."""
    learned_metric: LinearMetric | None
    mapped_rows: Rows
    """The rows as the classifier sees them."""
    classifier: Classifier
    findings: Findings
    settings: Settings
    training: Training
    used: Ints
    """The training rows that `rows` were made from."""

    @cached_property
    def predictor(self) -> Predictor:
        return self.classifier.predictor(self.mapped_rows)

    def map(self, points: Floats) -> Floats:
        """From prepared points to those that the predictor takes."""
        return self.learned_metric.apply(points) if self.learned_metric else points

    def probabilities(self, values: Floats) -> Floats:
        """(rows, classes). A row with gaps gets the mean over what they might hold."""
        values = self.preparation.preprocessed(values)
        probabilities = self.predictor.probabilities(self._queries(values))
        for gappy, each in self.probabilities_by_completion(values):
            probabilities[gappy] = self._averaged(each, values[gappy])
        return probabilities

    def probabilities_by_completion(self, values: Floats) -> Iterator[tuple[Ints, Floats]]:
        """A few of the preprocessed rows that have gaps, and their probabilities as (rows, completions, classes)."""
        for gappy, completed, gaps in self._completed(values, self.rows.class_count):
            each = self.predictor.probabilities(self._queries(completed, gaps))
            yield gappy, each.reshape(len(gappy), COMPLETIONS, -1)

    def draws(self, values: Floats) -> Floats:
        """(rows, classes, draws) from the model's own distribution. The draws take the completions of a row in turn."""
        values = self.preparation.preprocessed(values)
        draws = self.predictor.draws(self._queries(values))
        _, classes, count = draws.shape
        for gappy, completed, gaps in self._completed(values, classes * count):
            each = self.predictor.draws(self._queries(completed, gaps)).reshape(len(gappy), COMPLETIONS, classes, count)
            mixed = np.take_along_axis(each, np.arange(count)[None, None, None] % COMPLETIONS, axis=1)[:, 0]
            draws[gappy] = tilted(np.ascontiguousarray(mixed), self._averaged(each.mean(axis=3), values[gappy]))
        return draws

    def completions(self, values: Floats, results_each: int) -> Iterator[tuple[Ints, Floats]]:
        """A few of the preprocessed rows that have gaps, and the points of each one's completions."""
        for gappy, completed, gaps in self._completed(values, results_each):
            yield gappy, self.preparation.points(completed, gaps)

    def _queries(self, values: Floats, gaps: Flags | None = None) -> Floats:
        """What the predictor takes: the mapped points, followed by the levels if it was fitted to any."""
        points = self.map(self.preparation.points(values, gaps))
        if self.rows.levels is None or not learns_from_levels(self.settings):
            return points
        return np.hstack([points, values[:, self.preparation.many_levelled]])

    @cached_property
    def donors(self) -> Donors:
        training = replace(self.training, values=self.preparation.preprocessed(self.training.values))
        return Donors(training, self.used, self.rows, by_hash=self.preparation.credibilities is None)

    def _completed(self, values: Floats, results_each: int) -> Iterator[tuple[Ints, Floats, Flags]]:
        """A few of the preprocessed rows that have gaps, the values of all their completions, and the gaps to flag.

        A category with the credibility c is kept in a share c of the completions, and is a gap in the rest. Likewise a
        gap that training seldom had raises its flag in only a share c of them.
        """
        credibilities = np.ones(values.shape)
        for place, having in self.preparation.rare_cells(values):
            credibilities[having, self.preparation.sources[place]] = self._credibility(place)
        unknown = np.isnan(values) | (credibilities < 1)
        gappy = np.flatnonzero(unknown.any(axis=1) & self.preparation.integrates_gaps)
        step = _COMPLETED_CELLS_AT_ONCE // (COMPLETIONS * (self.rows.points.shape[1] + results_each)) + 1
        turns = (np.arange(COMPLETIONS) * GOLDEN_RATIO % 1)[:, None]
        for chosen in (gappy[start : start + step] for start in range(0, len(gappy), step)):
            given = values[chosen, None]
            is_believed = turns < credibilities[chosen, None]
            completed = self.donors.completions(np.where(unknown[chosen], np.nan, values[chosen]))
            completed = np.where(is_believed & ~np.isnan(given), given, completed)
            gaps = is_believed & np.isnan(given)
            yield chosen, completed.reshape(-1, values.shape[1]), gaps.reshape(-1, values.shape[1])

    def _credibility(self, place: int) -> float:
        """Of a rare coordinate. A level, but not a blank, can earn more than its count gives it."""
        preparation = self.preparation
        assert preparation.credibilities is not None
        by_count = float(preparation.credibilities[place])
        if by_count == 0 or blank_coordinates(self.training, preparation.sources, preparation.categories)[place]:
            return by_count
        if place not in self._earned:
            column = preparation.sources[place]
            having = self.used[self.training.values[self.used, column] == preparation.categories[place]]
            values = preparation.preprocessed(self.training.values[having])
            gaps = np.repeat(np.isnan(values), COMPLETIONS, axis=0)
            values[:, column] = np.nan
            completed = self.donors.completions(values).reshape(gaps.shape)
            expected = self.predictor.probabilities(self._queries(completed, gaps)).mean(axis=0)
            self._earned[place] = credibility_by_labels(self.training.labels[having], expected)
        return max(by_count, self._earned[place])

    @cached_property
    def _earned(self) -> dict[int, float]:
        return {}

    def _averaged(self, by_completion: Floats, values: Floats) -> Floats:
        """The mean over each row's completions. For a row with no values it is known exactly: the class shares."""
        is_empty = np.isnan(values).all(axis=1, keepdims=True)
        return np.where(is_empty, self.rows.class_shares(), by_completion.mean(axis=1))


def mapped(rows: Rows, points: Floats | None) -> Rows:
    """The rows at the `points` to which a learned metric has mapped them, if there is one."""
    return rows if points is None else replace(rows, points=points, resolution=_MAPPED_RESOLUTION)
