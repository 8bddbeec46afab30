"""Small training rows for the tests of `auto`, its fit to them, and their squared distances by the plain formula."""

from functools import partial
from unittest import mock

import numpy as np

from knnbayes import Settings
from knnbayes.classifiers.auto import classifier
from knnbayes.classifiers.auto.cross_validation import make_plan
from knnbayes.classifiers.protocol import Job
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import RankMetric
from knnbayes.support.workers import INLINE


def rows_of(points, labels, copies=None, class_count=None):
    points, labels = np.asarray(points, float), np.asarray(labels)
    copies = np.ones(len(labels), np.int64) if copies is None else np.asarray(copies)
    order = np.lexsort((labels, *points.T[::-1]))
    return Rows(points[order], labels[order], copies[order], class_count or int(labels.max()) + 1)


def fit_auto(rows, workers=INLINE):
    return classifier.AutoClassifier.fit(Job(rows, Settings(), 0, workers))[0]


def other_folds(seed):
    """Inside this block, `auto` deals other folds than those that the table's content gives."""
    return mock.patch.object(classifier, "make_plan", partial(make_plan, seed=seed))


def metric_shares(model):
    return model.summary(np.arange(model.rows.class_count))["metric_shares"]


def blobs(count, coordinates=2, classes=2, gap=2.5, seed=0):
    """Classes that differ in the first coordinate only."""
    labels = np.arange(count) % classes
    points = np.random.default_rng(seed).normal(size=(count, coordinates))
    points[:, 0] += gap * labels
    return points, labels


def slow_squared_distances(metric, first, second):
    power = 1 if isinstance(metric, RankMetric) else 2
    return (np.abs(metric.apply(first)[:, None] - metric.apply(second)) ** power).sum(axis=2)
