"""Neighbour weights that allow for neighbours being near one another.

A point x gives the training rows the weights w(x) = (K + ridge * N)^-1 k(x), where k(x) holds its closeness to each
row, K the rows' closeness to one another, and N is the labels' noise. The field of class g is the sum over j of
w_j(x) * ([y_j = g] - share of g). A large ridge gives the distance-weighted vote, w(x) proportional to k(x). A small
one makes a clump of rows share one vote, and lets a near row screen those behind it.
"""

from dataclasses import dataclass

import numpy as np

from knnbayes.classifiers.auto.member import Covariance, Member, stored_settings
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import Metric
from knnbayes.metrics.ridge import Kriging, centred_labels, closeness
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.checks import require_indices, require_numbers

_PAIRS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class GlobalMember(Member):
    """The fields of all the anchor rows."""

    anchors: Ints
    points: Floats
    """The anchors, mapped by the metric."""
    coefficients: Floats
    """(settings, anchors, classes): (K + ridge * N)^-1 times the centred labels."""

    @classmethod
    def fit(cls, rows: Rows, anchors: Ints, metric: Metric, settings: Floats, slopes: Floats) -> "GlobalMember":
        sample = rows.subset(anchors)
        points, targets = metric.apply(sample.points), centred_labels(sample)
        kriging = Kriging(metric.separations(points, points), sample)
        coefficients = np.array([kriging.solve(reach, ridge, targets) for reach, ridge in settings])
        return cls(metric, settings[:, 0].copy(), settings[:, 1].copy(), slopes, anchors, points, coefficients)

    @classmethod
    def restore(cls, record: Record, rows: Rows, metric: Metric) -> "GlobalMember":
        anchors, coefficients, what = record["rows"], record["coefficients"], f"the {metric.name} member"
        require_indices(anchors, len(rows.labels), what)
        require_numbers(coefficients, (len(record["slope"]), len(anchors), rows.class_count), what)
        return cls(metric, *stored_settings(record), anchors, metric.apply(rows.points[anchors]), coefficients)

    def record(self) -> Record:
        return super().record() | {"rows": self.anchors, "coefficients": self.coefficients}

    def fields(self, queries: Floats) -> Floats:
        fields = np.empty((len(self.slopes), len(queries), self.coefficients.shape[2]))
        size = max(_PAIRS_PER_BLOCK // len(self.anchors), 1)
        for block in (slice(start, start + size) for start in range(0, len(queries), size)):
            separations = self.metric.separations(self.metric.apply(queries[block]), self.points)
            for reach in set(self.reaches.tolist()):
                alike = self.reaches == reach
                fields[alike, block] = closeness(separations, reach) @ self.coefficients[alike]
        return fields

    def row_weights(self, rows: Rows, queries: Floats) -> Floats:
        kriging = Kriging(self.metric.separations(self.points, self.points), rows.subset(self.anchors))
        across = self.metric.separations(self.points, self.metric.apply(queries))
        weights = np.zeros((len(queries), len(rows.labels)))
        for reach, ridge, slope in zip(self.reaches, self.ridges, self.slopes, strict=True):
            weights[:, self.anchors] += slope * kriging.solve(reach, ridge, closeness(across, reach)).T
        return weights

    def covariance(self, landmarks: Ints, queries: Floats) -> Covariance:
        reach, variance = self.typical_prior()
        across = self.metric.separations(self.metric.apply(queries), self.points[self.anchors.searchsorted(landmarks)])
        across += reach
        return Covariance(np.divide(variance * reach, across, out=across), np.full(len(queries), variance))
