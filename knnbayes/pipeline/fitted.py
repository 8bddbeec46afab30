"""A fitted classifier with the preparation that leads to it: table values in, probabilities out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from knnbayes.classifiers.auto.ensemble import AutoClassifier
from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.classifiers.potts.conditional import FieldClassifier
from knnbayes.features.preparation import Preparation
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import LinearMetric
from knnbayes.pipeline.report import Report
from knnbayes.support.arrays import Floats

_MAPPED_RESOLUTION = 1e-12


class Predictor(Protocol):
    def probabilities(self, queries: Floats) -> Floats:
        """(queries, classes). No query's answer depends on the others."""

    def influence(self, queries: Floats) -> Floats:
        """(queries, rows): each training row's share of the weight in each prediction."""


@dataclass(frozen=True)
class _AutoPredictor:
    classifier: AutoClassifier
    rows: Rows

    def probabilities(self, queries: Floats) -> Floats:
        return self.classifier.probabilities(self.rows, queries)

    def influence(self, queries: Floats) -> Floats:
        return self.classifier.influence(self.rows, queries)


@dataclass(frozen=True)
class Fitted:
    """Classes are in the order of their codes (see `Training`)."""

    method: str
    preparation: Preparation
    rows: Rows
    """Prepared, and not yet mapped by a learned metric."""
    learned_metric: LinearMetric | None
    mapped_points: Floats | None
    classifier: AutoClassifier | FieldClassifier | VoteClassifier
    report: Report

    @cached_property
    def predictor(self) -> Predictor:
        if isinstance(self.classifier, AutoClassifier):
            return _AutoPredictor(self.classifier, self.rows)
        return self.classifier.bind(self.mapped_rows)

    @property
    def mapped_rows(self) -> Rows:
        """The rows as the classifier sees them."""
        return mapped(self.rows, self.mapped_points)

    def map(self, points: Floats) -> Floats:
        """From prepared points to those that the predictor takes."""
        return self.learned_metric.apply(points) if self.learned_metric else points

    def probabilities(self, values: Floats) -> Floats:
        return self.predictor.probabilities(self.map(self.preparation.apply(values)))

    def check(self, features: int) -> None:
        """Raise ValueError unless the parts fit one another."""
        self.preparation.check(features)
        self.rows.check()
        self.mapped_rows.check()
        if self.learned_metric:
            self.learned_metric.check(len(self.preparation.sources))
        widths = self.rows.points.shape[1], self.mapped_rows.points.shape[1]
        if widths != (len(self.preparation.sources), self.map(self.preparation.centres[None]).shape[1]):
            raise ValueError("its preparation does not fit its training rows")
        self.classifier.check(self.mapped_rows)


def mapped(rows: Rows, points: Floats | None) -> Rows:
    return rows if points is None else replace(rows, points=points, resolution=_MAPPED_RESOLUTION)
