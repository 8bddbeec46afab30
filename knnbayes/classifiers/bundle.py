"""A fitted classifier with the preparation that leads to it: table values in, probabilities out."""

from dataclasses import dataclass, replace
from functools import cached_property

from knnbayes.classifiers.protocol import Classifier, Findings, Predictor
from knnbayes.features.preparation import Preparation
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import LinearMetric
from knnbayes.support.arrays import Floats

_MAPPED_RESOLUTION = 1e-12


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

    @cached_property
    def predictor(self) -> Predictor:
        return self.classifier.predictor(self.mapped_rows)

    def map(self, points: Floats) -> Floats:
        """From prepared points to those that the predictor takes."""
        return self.learned_metric.apply(points) if self.learned_metric else points

    def probabilities(self, values: Floats) -> Floats:
        return self.predictor.probabilities(self.map(self.preparation.apply(values)))


def mapped(rows: Rows, points: Floats | None) -> Rows:
    return rows if points is None else replace(rows, points=points, resolution=_MAPPED_RESOLUTION)
