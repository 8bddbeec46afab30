"""The mixture of normals inside `auto`: its fit against plain formulas, its variance, and the weight that it earns."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal

from knnbayes import tuning
from knnbayes.classifiers.auto.cross_validation import make_plan
from knnbayes.classifiers.auto.mixture import fit_mixture, mixture_weight, run_em
from knnbayes.features.rows import Rows
from tests.rows import blobs, fit_auto, metric_shares, rows_of


def slow_em_step(points, labels, memberships, pooling):
    """The memberships after one M step and one E step, for two classes of two components."""
    weights = {(g, k): memberships[:, k] * (labels == g) for g in range(2) for k in range(2)}
    scatters = {key: np.cov(points.T, aweights=w, bias=True) * w.sum() for key, w in weights.items()}
    freedoms = {key: w.sum() ** 2 / (w.sum() + 1) for key, w in weights.items()}
    shared = (sum(scatters.values()) + np.eye(3) / 4) / (sum(freedoms.values()) + 1)
    densities = np.empty_like(memberships)
    for (g, k), w in weights.items():
        covariance = (scatters[g, k] + pooling * shared) / (freedoms[g, k] + pooling)
        normal = multivariate_normal(np.average(points, axis=0, weights=w), covariance)
        densities[labels == g, k] = (w.sum() + 0.5) * normal.pdf(points[labels == g])
    return densities / densities.sum(axis=1, keepdims=True)


def test_an_em_step_matches_the_formula():
    points, labels = blobs(60, 3)
    start = np.random.default_rng(0).dirichlet([0.3, 0.3], 60)
    rows = Rows(points, labels, np.ones(60, int), 2)
    memberships = run_em(points, rows, np.zeros(3), 5.0, 1, start)[0]
    np.testing.assert_allclose(memberships, slow_em_step(points, labels, start, 5.0), atol=1e-5)
    assert not np.allclose(memberships, slow_em_step(points, labels, start, 50.0), atol=0.01)


def mixture_of(points, labels):
    return fit_mixture(make_plan(rows_of(points, labels), 1000).whole)


def test_the_stated_variance_of_the_log_odds_is_about_that_over_fresh_tables():
    queries = np.array([[0.0], [0.75], [1.5]])
    fits = [mixture_of(*blobs(200, 1, gap=1.5, seed=seed)).densities(queries)[:, 0] for seed in range(60)]
    logs, variances = np.swapaxes(fits, 0, 1)
    # The classes' sizes are fixed here, which takes away 1 / 100 for each.
    stated = variances.mean(axis=0).sum(axis=1) - 0.02
    assert stated == pytest.approx(np.diff(logs, axis=2).var(axis=0).ravel(), rel=0.6)


def test_a_flag_does_not_enter_and_noise_only_in_part():
    points, labels = blobs(250, 4)
    points[:, 3] = labels
    points[::5, 3] = 1 - labels[::5]
    mixture = mixture_of(points, labels)
    degrees = mixture.metric.inner.axes @ mixture.degrees
    assert degrees[0] == 1 and degrees[3] == 0 and degrees[1:3].max() < 0.7
    truth = expit(2.5 * (points[:, 0] - 1.25))
    assert np.abs(softmax(mixture.densities(points)[0, 0], axis=1)[:, 1] - truth).mean() < 0.04


def test_the_weight_rises_smoothly_with_the_gain_from_nothing_to_its_most():
    noise = np.random.default_rng(0).normal(0, 0.2, 200)
    rival = np.full(200, -0.5)
    gains = np.arange(-20, 20, 0.1)
    weights = np.array(
        [mixture_weight(rival + noise - noise.mean() + gain / 200, rival, np.ones(200)) for gain in gains]
    )
    assert weights[0] == 0 and weights[-1] == pytest.approx(tuning.MOST_MIXTURE_WEIGHT)
    assert 0 <= np.diff(weights).min() <= np.diff(weights).max() < 0.015
    assert gains[np.abs(weights - weights[-1] / 2).argmin()] == pytest.approx(-tuning.HEAD_START, abs=0.3)


def test_normals_take_the_weight_only_where_the_classes_are_normal():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    tilted = np.einsum("ni,nij->nj", rng.normal(size=(400, 5)), (rng.normal(size=(2, 5, 5)) + 2 * np.eye(5))[labels])
    assert metric_shares(fit_auto(rows_of(tilted, labels)))["normals"] > 0.7
    square = rng.uniform(-1, 1, (400, 2))
    ring = rng.random(400) < expit(3 - 20 * np.abs(np.hypot(*square.T) - 0.6))
    assert metric_shares(fit_auto(rows_of(square, ring * 1))).get("normals", 0) < 0.4
