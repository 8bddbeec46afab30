"""Neighbour weights that allow for neighbours being near one another.

A point x gives the training rows the weights w(x) = (K + ridge / copies)^-1 k(x), where k(x) holds its closeness to
each row and K the rows' closeness to one another. The field of class g is the sum over j of
w_j(x) * ([y_j = g] - share of g). A large ridge gives the distance-weighted vote, w(x) proportional to k(x). A small
one makes a clump of rows share one vote, and lets a near row screen those behind it.
"""

from dataclasses import dataclass

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import Metric, require_indices, require_numbers
from knnbayes.metrics.ridge import centred_labels, closeness, solve
from knnbayes.support.arrays import Floats, Ints

_PAIRS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class GlobalMember:
    """The fields of all the anchor rows in one metric, at a few settings of reach and ridge."""

    metric: Metric
    anchors: Ints
    reaches: Floats
    ridges: Floats
    slopes: Floats
    """What each setting's field is multiplied by in the logits."""
    coefficients: Floats
    """(settings, anchors, classes): (K + ridge / copies)^-1 times the centred labels."""

    def logits(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, classes): the sum of slope times field."""
        anchors = self.metric.apply(rows.points[self.anchors])
        sloped = self.slopes[:, None, None] * self.coefficients
        by_reach = {reach: sloped[self.reaches == reach].sum(axis=0) for reach in self.reaches.tolist()}
        logits = np.zeros((len(queries), rows.class_count))
        size = max(_PAIRS_PER_BLOCK // len(anchors), 1)
        for start in range(0, len(queries), size):
            separations = self.metric.separations(self.metric.apply(queries[start : start + size]), anchors)
            for reach, coefficients in by_reach.items():
                logits[start : start + size] += closeness(separations, reach) @ coefficients
        return logits

    def row_weights(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, rows): the sum of slope times w(x)."""
        anchors = self.metric.apply(rows.points[self.anchors])
        among = self.metric.separations(anchors, anchors)
        across = self.metric.separations(anchors, self.metric.apply(queries))
        weights = np.zeros((len(queries), len(rows.labels)))
        for reach, ridge, slope in zip(self.reaches, self.ridges, self.slopes, strict=True):
            solved = solve(closeness(among, reach), ridge / rows.copies[self.anchors], closeness(across, reach))
            weights[:, self.anchors] += slope * solved.T
        return weights

    def check(self, rows: Rows) -> None:
        what = f"the {self.metric.name} member"
        self.metric.check(rows.points.shape[1])
        require_indices(self.anchors, len(rows.labels), what)
        check_settings(self.reaches, self.ridges, self.slopes, what)
        require_numbers(self.coefficients, (len(self.slopes), len(self.anchors), rows.class_count), what)


def fit_global_member(rows: Rows, anchors: Ints, metric: Metric, settings: Floats, slopes: Floats) -> GlobalMember:
    """`settings` has one (reach, ridge) pair a row."""
    coefficients = _coefficients(rows.subset(anchors), metric, settings)
    return GlobalMember(metric, anchors, settings[:, 0].copy(), settings[:, 1].copy(), slopes, coefficients)


def global_fields(rows: Rows, metric: Metric, settings: Floats, queries: Floats) -> Floats:
    """(settings, queries, classes): the field of these rows at each setting."""
    separations = metric.separations(metric.apply(queries), metric.apply(rows.points))
    solved = zip(settings[:, 0], _coefficients(rows, metric, settings), strict=True)
    return np.array([closeness(separations, reach) @ coefficients for reach, coefficients in solved])


def check_settings(reaches: Floats, ridges: Floats, slopes: Floats, what: str) -> None:
    require_numbers(slopes, (None,), what)
    for values in (reaches, ridges, slopes):
        require_numbers(values, slopes.shape, what)
        if values.min() <= 0:
            raise ValueError(f"a setting of {what} is not positive")


def _coefficients(rows: Rows, metric: Metric, settings: Floats) -> Floats:
    points, targets = metric.apply(rows.points), centred_labels(rows)
    separations = metric.separations(points, points)
    coefficients = np.empty((len(settings), *targets.shape))
    for reach in np.unique(settings[:, 0]):
        kernel = closeness(separations, reach)
        for place in np.flatnonzero(settings[:, 0] == reach):
            coefficients[place] = solve(kernel, settings[place, 1] / rows.copies, targets)
    return coefficients
