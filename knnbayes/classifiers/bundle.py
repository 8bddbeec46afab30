"""A fitted classifier with the preparation that leads to it: table values in, probabilities out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knnbayes.classifiers.protocol import Classifier, Findings, Predictor
from knnbayes.features.dataset import Training
from knnbayes.features.gaps import COMPLETIONS, Donors
from knnbayes.features.preparation import Preparation
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import LinearMetric
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints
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
        probabilities = self.predictor.probabilities(self.map(self.preparation.points(values)))
        for gappy, points in self._completions(values, probabilities.shape[1]):
            each = self.predictor.probabilities(self.map(points)).reshape(len(gappy), COMPLETIONS, -1)
            probabilities[gappy] = self._averaged(each, values[gappy])
        return probabilities

    def draws(self, values: Floats) -> Floats:
        """(rows, classes, draws) from the model's own posterior. The draws take the completions of a row in turn."""
        values = self.preparation.preprocessed(values)
        draws = self.predictor.draws(self.map(self.preparation.points(values)))
        _, classes, count = draws.shape
        for gappy, points in self._completions(values, classes * count):
            each = self.predictor.draws(self.map(points)).reshape(len(gappy), COMPLETIONS, classes, count)
            mixed = np.take_along_axis(each, np.arange(count)[None, None, None] % COMPLETIONS, axis=1)[:, 0]
            draws[gappy] = tilted(np.ascontiguousarray(mixed), self._averaged(each.mean(axis=3), values[gappy]))
        return draws

    def completed_points(self, values: Floats) -> Floats:
        """Prepared points, with each gap at its mean given the row's other values."""
        values = self.preparation.preprocessed(values)
        points = self.preparation.points(values)
        for gappy, completions in self._completions(values, 0):
            points[gappy] = completions.reshape(len(gappy), COMPLETIONS, -1).mean(axis=1)
        return points

    @cached_property
    def _donors(self) -> Donors:
        training = replace(self.training, values=self.preparation.preprocessed(self.training.values))
        return Donors(training, self.used, self.rows)

    def _completions(self, values: Floats, results_each: int) -> Iterator[tuple[Ints, Floats]]:
        """A few of the preprocessed rows that have gaps, and the points of each one's completions."""
        gaps = np.isnan(values)
        gappy = np.flatnonzero(gaps.any(axis=1) & self.preparation.integrates_gaps)
        step = _COMPLETED_CELLS_AT_ONCE // (COMPLETIONS * (self.rows.points.shape[1] + results_each)) + 1
        for chosen in (gappy[start : start + step] for start in range(0, len(gappy), step)):
            completed = self._donors.completions(values[chosen]).reshape(-1, values.shape[1])
            yield chosen, self.preparation.points(completed, np.repeat(gaps[chosen], COMPLETIONS, axis=0))

    completions = _completions

    @property
    def donors(self) -> Donors:
        return self._donors

    def _averaged(self, by_completion: Floats, values: Floats) -> Floats:
        """With no values at all, the mean over every possible row is known exactly."""
        return np.where(
            np.isnan(values).all(axis=1, keepdims=True), self.rows.class_shares(), by_completion.mean(axis=1)
        )


def mapped(rows: Rows, points: Floats | None) -> Rows:
    return rows if points is None else replace(rows, points=points, resolution=_MAPPED_RESOLUTION)
