"""Which rows teach, which rows judge, and the folds that keep the two apart."""

from typing import NamedTuple

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints

_MOST_ROWS_FOR_TEN_FOLDS = 200


class Plan(NamedTuple):
    folds: Ints
    """The fold of every row. A row's copies are one entry, so they share a fold."""
    anchors: Ints
    """The rows that metrics are learned from, and that n-by-n systems are solved on, in rising order."""
    judges: Ints
    """The rows whose out-of-fold predictions are scored, in rising order. They include the anchors."""
    judge_weights: Floats
    """What each judge stands for, scaled so that the sum is the judges' effective number."""


def make_plan(rows: Rows, seed: int, most_anchors: int, most_judges: int) -> Plan:
    """Deal the rows into stratified folds. Samples take each class in proportion to the root of its size."""
    order = _shuffled_by_class(rows, np.random.default_rng(seed))
    count, labels = len(order), rows.labels[order]
    folds = np.empty(count, np.int64)
    folds[order] = np.arange(count) % (10 if count <= _MOST_ROWS_FOR_TEN_FOLDS else 5)

    sizes = np.bincount(labels, minlength=rows.class_count)
    class_starts = np.maximum.accumulate(np.where(np.diff(labels, prepend=-1) != 0, np.arange(count), 0))
    by_priority = order[np.argsort((np.arange(count) - class_starts) / np.sqrt(sizes[labels]), kind="stable")]
    anchors, judges = np.sort(by_priority[:most_anchors]), np.sort(by_priority[:most_judges])

    judged = subset(rows, judges)
    weights = judged.copies * rows.class_sizes()[judged.labels] / judged.class_sizes()[judged.labels]
    return Plan(folds, anchors, judges, weights * weights.sum() / (weights @ weights))


def subset(rows: Rows, chosen: Ints) -> Rows:
    return Rows(rows.points[chosen], rows.labels[chosen], rows.copies[chosen], rows.class_count, rows.resolution)


def class_shares(rows: Rows) -> Floats:
    return rows.class_sizes() / rows.copies.sum()


def site_of_each_row(points: Floats) -> Ints:
    """Number the distinct points from 0. Identical rows lie next to one another."""
    return np.concatenate([[0], np.cumsum((points[1:] != points[:-1]).any(axis=1))])


def _shuffled_by_class(rows: Rows, generator: np.random.Generator) -> Ints:
    """The rows class by class, each class in random order, whatever the classes are called."""
    sites = site_of_each_row(rows.points)
    signatures = np.bincount(rows.labels, generator.random(len(sites))[sites] * rows.copies, rows.class_count)
    classes = np.argsort(np.argsort(signatures))[rows.labels]
    shuffled = np.lexsort((rows.copies, classes, sites))[generator.permutation(len(sites))]
    return shuffled[np.argsort(classes[shuffled], kind="stable")]
