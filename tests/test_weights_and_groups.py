"""`auto` and `logistic` with sampling weights, with a few large groups, and with wild values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import knnbayes
from knnbayes.classifiers.auto.classifier import AutoClassifier, LogisticClassifier
from knnbayes.classifiers.protocol import Job
from knnbayes.features.rows import effective_sizes
from tests.rows import blobs, rows_of

each_classifier = pytest.mark.parametrize("kind", [AutoClassifier, LogisticClassifier])


def fitted(kind, rows):
    return kind.fit(Job(rows, knnbayes.Settings(), 0))[0]


@each_classifier
def test_sampling_weights_undo_a_case_control_design(kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1200, 2))
    risks = expit(1.5 * points[:, 0] - 3)
    labels = 1 * (rng.random(1200) < risks)
    kept = (labels == 1) | (rng.random(1200) < 1 / 6)
    rows = rows_of(points[kept], labels[kept])
    weights = np.where(rows.labels, 1, 6.0)
    weighted = fitted(kind, replace(rows, weights=weights / weights.mean()))
    assert np.abs(weighted.probabilities(points)[:, 1] - risks).mean() < 0.035
    assert np.abs(fitted(kind, rows).probabilities(points)[:, 1] - risks).mean() > 0.1
    held_out = weighted.held_out(np.arange(kept.sum()))[:, 1]
    assert np.average(held_out, weights=weights) == pytest.approx(np.average(rows.labels, weights=weights), abs=0.02)


@each_classifier
def test_weights_of_one_change_nothing(kind):
    rows = rows_of(*blobs(60))
    plain, weighted = (fitted(kind, each).draws(rows.points) for each in (rows, replace(rows, weights=np.ones(60))))
    np.testing.assert_array_equal(plain, weighted)


def test_unequal_weights_count_as_fewer_rows():
    rows = replace(rows_of(*blobs(60)), weights=np.tile([0.2, 1.8], 30))
    assert effective_sizes(rows).sum() == pytest.approx(60**2 / (30 * 0.2**2 + 30 * 1.8**2))
    assert fitted(AutoClassifier, rows).variance.effective_size == pytest.approx(effective_sizes(rows).sum())


@each_classifier
def test_a_few_groups_with_no_signal_score_as_guessing_does(kind):
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        owners = np.arange(64) // 8
        points = np.c_[np.sort(rng.normal(size=64)), rng.normal(size=(64, 2))]
        owners = rng.permutation(owners)
        rows = replace(rows_of(points, owners % 2), groups=owners)
        errors.append(1 - fitted(kind, rows).held_out(np.arange(64))[np.arange(64), rows.labels].mean())
    assert np.mean(errors) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_wild_values_keep_their_order(model):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [180, 8, 8])
    levels = np.array([3, 400, 9000])[labels] * rng.lognormal(0, 0.15, len(labels))
    fit = knnbayes.fit(levels[:, None], labels, knnbayes.Settings(model=model), seed=1, jobs=1)
    assert list(fit.predict([[3], [400], [9000]]).probabilities.argmax(axis=1)) == [0, 1, 2]
    prepared = fit.preparation.apply(np.geomspace(1, 1e30, 200)[:, None])[:, 0]
    assert (np.diff(prepared) > 0).all() and prepared[-1] < 20
