"""Small training rows for the tests of `auto`, and their squared distances by the plain formula."""

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import RankMetric


def rows_of(points, labels, copies=None, class_count=None):
    points, labels = np.asarray(points, float), np.asarray(labels)
    copies = np.ones(len(labels), np.int64) if copies is None else np.asarray(copies)
    order = np.lexsort((labels, *points.T[::-1]))
    return Rows(points[order], labels[order], copies[order], class_count or int(labels.max()) + 1)


def blobs(count, coordinates=2, classes=2, gap=2.5, seed=0):
    """Classes that differ in the first coordinate only."""
    labels = np.arange(count) % classes
    points = np.random.default_rng(seed).normal(size=(count, coordinates))
    points[:, 0] += gap * labels
    return points, labels


def slow_squared_distances(metric, first, second):
    power = 1 if isinstance(metric, RankMetric) else 2
    return (np.abs(metric.apply(first)[:, None] - metric.apply(second)) ** power).sum(axis=2)
