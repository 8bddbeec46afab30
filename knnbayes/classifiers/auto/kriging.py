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
from knnbayes.support.compiled import kernel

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

    def fields(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        fields = np.empty((len(self.slopes), len(queries), self.coefficients.shape[2]))
        size = max(_PAIRS_PER_BLOCK // len(self.anchors), 1)
        for block in (slice(start, start + size) for start in range(0, len(queries), size)):
            separations = self.metric.separations(self.metric.apply(queries[block]), self.points)
            for reach in set(self.reaches.tolist()):
                alike = self.reaches == reach
                fields[alike, block] = closeness(separations, reach) @ self.coefficients[alike]
            if prior:
                places, (reach, variance) = self.anchors.searchsorted(prior.landmarks), self.typical_prior
                _add_closeness(prior.across[block], separations, places.astype(np.uint64), reach, variance)
                prior.own[block] += variance
        return fields

    def logits(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        return np.tensordot(self.slopes, self.fields(queries, prior), 1)

    def row_weights(self, rows: Rows, queries: Floats) -> Floats:
        kriging = Kriging(self.metric.separations(self.points, self.points), rows.subset(self.anchors))
        across = self.metric.separations(self.points, self.metric.apply(queries))
        weights = np.zeros((len(queries), len(rows.labels)))
        for reach, ridge, slope in zip(self.reaches, self.ridges, self.slopes, strict=True):
            weights[:, self.anchors] += slope * kriging.solve(reach, ridge, closeness(across, reach)).T
        return weights


@kernel
def _add_closeness(total: Floats, separations: Floats, places: Ints, reach: float, variance: float) -> None:
    chosen = np.empty(len(places))
    for query in range(len(total)):
        for landmark in range(len(places)):
            chosen[landmark] = separations[query, places[landmark]]
        for landmark in range(len(places)):
            total[query, landmark] += variance * reach / (reach + chosen[landmark])
