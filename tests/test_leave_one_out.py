"""Leave-one-out of `knn` shares work between its folds, and gives what a fit from nothing gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnbayes import Settings
from knnbayes.features.dataset import arrange
from knnbayes.features.splits import Splits, unit_count
from knnbayes.pipeline.fit import fit_rows
from knnbayes.studies.leave_one_out import share_vote
from knnbayes.tables.training import read_training
from tests.support import blobs


def training_of(points, labels, groups=None):
    return arrange(read_training(points, labels=labels, groups=groups))


def both_ways(training, options, folds):
    """What the shared lists give for each fold, or None, beside the probabilities and findings of a whole fit."""
    splits = Splits(unit_count(training.labels, training.groups), 1)
    shared = share_vote(training, options, splits)
    for fold in range(min(folds, splits.folds)):
        tested = splits.tested(training.labels, 1, fold, training.groups)
        fitted = fit_rows(training, (~tested).astype(np.int64), options, 1)
        yield shared.held_out(training, options, tested), fitted.probabilities(training.values[tested]), fitted.findings


@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(8, 90), st.integers(1, 4), st.integers(2, 4), st.integers(0, 99)),
    decimals=st.sampled_from([0, 1, 9]),
    group_size=st.sampled_from([None, 2]),
    scale=st.sampled_from(["standard", "robust", "none"]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    votes=st.sampled_from([{}, {"k": 7}, {"k_max": 5, "calibrate": False}]),
)
def test_shared_lists_change_no_fold(shape, decimals, group_size, scale, metric, votes):
    points, labels = blobs(*shape)
    points[3, 0] = np.nan
    groups = group_size and tuple(str(row // group_size) for row in range(len(labels)))
    training = training_of(points.round(decimals), labels, groups)
    folds = list(both_ways(training, Settings(model="knn", scale=scale, metric=metric, **votes), 6))
    assert any(found for found, _, _ in folds)
    for found, probabilities, findings in (fold for fold in folds if fold[0]):
        assert found[0] == pytest.approx(probabilities, abs=1e-7)
        assert (found[1].notes, found[1].warnings) == (findings.notes, findings.warnings)


def test_a_fold_that_reorders_the_neighbours_is_fitted_from_nothing():
    points, labels = blobs(200, apart=0)
    points[0, 0] = 20  # While this row is in the table, the first feature counts for much less.
    training, options = training_of(points, labels), Settings(model="knn")
    shared = share_vote(training, options, Splits(200, 1))
    assert shared.held_out(training, options, training.row_numbers == 1) is None
    assert shared.held_out(training, options, training.row_numbers == 2) is not None
