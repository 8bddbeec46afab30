"""The intervals of `auto`: its algebra against slow obvious versions, then what users see of it."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import beta

import knnbayes
from knnbayes.classifiers.auto.dirichlet import DRAW_COUNT, LEAST_SHAPE, dirichlet_draws, lattice
from knnbayes.classifiers.auto.ensemble import probability_variances, smoothed
from knnbayes.classifiers.auto.member import Covariance
from knnbayes.classifiers.auto.variance import explaining_root
from knnbayes.uncertainty.intervals import interval_ends
from tests.rows import blobs, fit_auto, rows_of


def answers(values, labels, queries, groups=None, seed=1, interval="confidence", **settings):
    """(3, rows, classes): the probabilities and both ends."""
    model = knnbayes.fit(values, labels, knnbayes.Settings(**settings), groups=groups, seed=seed, jobs=1)
    got = model.predict(queries, interval=interval, extrapolate=True)
    return np.array([got.probabilities, got.lower, got.upper])


@pytest.mark.parametrize("inducing_count", [25, 8])
def test_the_variance_is_that_of_the_dense_process(inducing_count):
    rng = np.random.default_rng(0)
    points, precisions, inducing = rng.normal(size=(30, 2)), rng.uniform(0.1, 0.5, 25), np.arange(inducing_count)
    kernel = 9 / (1 + ((points[:, None] - points) ** 2).sum(axis=2))
    across = kernel[:, inducing]
    through = across @ np.linalg.solve(across[inducing], across.T)
    np.fill_diagonal(through, 9)
    observed = through[:25, :25] + np.diag(1 / precisions)
    explained = np.diag(through[25:, :25] @ np.linalg.solve(observed, through[:25, 25:]))
    root = explaining_root(Covariance(inducing, across[:25], np.full(25, 9.0)), inducing, precisions)
    assert ((across[25:] @ root) ** 2).sum(axis=1) == pytest.approx(explained, abs=0.01)


@pytest.mark.parametrize("shapes", [(0.5, 20), (3, 3), (40, 10), (3e4, 7e4), (2, 5, 1, 8)])
def test_draws_have_the_quantiles_of_a_dirichlet_distribution(shapes):
    shapes = np.array([shapes], float)
    ends = interval_ends(dirichlet_draws(shapes / shapes.sum(), shapes, lattice(shapes.size)), 0.9)[:, 0]
    np.testing.assert_allclose(beta.cdf(ends, shapes, shapes.sum() - shapes) - [[0.05], [0.95]], 0, atol=0.012)


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_draws_are_distributions_with_the_given_means(seed, classes):
    rng = np.random.default_rng(seed)
    means = rng.dirichlet(np.full(classes, 0.3), 3)
    draws = dirichlet_draws(means, means * np.exp(rng.uniform(-3, 9, (3, 1))) + LEAST_SHAPE, lattice(classes))
    assert draws.shape == (3, classes, DRAW_COUNT) and draws.min() >= 0
    np.testing.assert_allclose(draws.sum(axis=1), 1)
    np.testing.assert_allclose(draws.mean(axis=2), means, atol=1e-6)


@pytest.mark.parametrize("coordinates", [2, 12])
def test_the_probability_is_the_mean_of_draws_that_ignore_other_queries(coordinates):
    rows, queries = rows_of(*blobs(90, coordinates, 3)), blobs(50, coordinates, 3, seed=1)[0]
    model = fit_auto(rows)
    draws = model.draws(queries)
    np.testing.assert_allclose(draws.mean(axis=2), model.probabilities(queries), atol=1e-6)
    np.testing.assert_allclose(model.draws(queries[7:8]), draws[7:8], atol=1e-6)
    (lower, upper), (inner_lower, inner_upper) = interval_ends(draws, 0.95), interval_ends(draws, 0.5)
    assert np.all((lower < inner_lower) & (inner_lower < inner_upper) & (inner_upper < upper))


def test_coverage_reaches_the_level_and_halved_intervals_fail():
    queries, misses = np.random.default_rng(0).normal(size=(60, 12)), []
    truth = expit(1.5 * (queries[:, 0] - 0.75))
    for seed in range(10):
        rows = rows_of(*blobs(120, 12, gap=1.5, seed=seed + 1))
        ends = interval_ends(fit_auto(rows).draws(queries), 0.9)[..., 1]
        misses.append(np.abs(truth - ends.mean(axis=0)) / (0.5 * (ends[1] - ends[0])))

    def shortfall_in_standard_errors(covered):
        return (0.9 - covered.mean()) / (max(covered.mean(axis=1).std(), 0.01) / np.sqrt(len(covered)))

    assert shortfall_in_standard_errors(np.array(misses) <= 1) < 2
    assert shortfall_in_standard_errors(np.array(misses) <= 0.5) > 2


def test_narrow_in_a_pure_cluster_and_wide_far_away():
    points, labels = blobs(300, gap=10)
    _, lower, upper = answers(points, labels, [[10, 0], [5, 300], [1e100, -1e100]])
    assert lower[0, 1] > 0.95
    assert np.all(upper[1:] - lower[1:] > 0.8)


def test_every_model_shares_autos_interval_widened_to_its_own_estimate():
    (points, labels), queries = blobs(80, 3), blobs(20, 3, seed=1)[0]
    own = answers(points, labels, queries)
    with pytest.raises(knnbayes.InputError, match="posterior"):
        answers(points, labels, queries, interval="posterior")
    for settings in ({"model": "knn", "metric": "cosine"}, {"model": "knn", "scale": "none"}):
        estimate, lower, upper = answers(points, labels, queries, **settings)
        np.testing.assert_allclose(
            [lower, upper], [np.minimum(own[1], estimate), np.maximum(own[2], estimate)], atol=1e-6
        )


def test_scans_of_few_subjects_are_not_many_witnesses():
    rng, (subjects, labels), owners = np.random.default_rng(0), blobs(30, gap=1.5), np.arange(240) // 8
    scans, queries = subjects[owners] + 0.05 * rng.normal(size=(240, 2)), blobs(50, gap=1.5, seed=1)[0]
    truth = expit(1.5 * (queries[:, 0] - 0.75))
    grouped, naive = (answers(scans, labels[owners], queries, groups)[..., 1] for groups in (owners, None))
    assert np.mean((grouped[1] <= truth) & (truth <= grouped[2])) > 0.9
    assert np.abs(grouped[0] - truth).mean() < 0.7 * np.abs(naive[0] - truth).mean()


def factorial(noise):
    frame = pd.DataFrame(list(itertools.product(range(5), repeat=3)), columns=list("abc"), dtype=float)
    return frame, frame.a + frame.b + noise * np.random.default_rng(0).normal(size=len(frame)) > 4.5


def measurements(categories):
    points, labels = blobs(90, 3, 3)
    frame = pd.DataFrame(points.round(2), columns=list("abc"))
    return frame.assign(d=np.array(list("xyz"))[np.arange(90) // 2 % 3]) if categories else frame, labels


@pytest.mark.parametrize("table", [factorial(1), factorial(0), measurements(False), measurements(True)])
def test_no_name_origin_unit_or_seed_moves_a_probability_or_an_end(table):
    frame, labels = table
    queries = frame[::9].assign(b=lambda part: part.b + 0.3)
    queries.iloc[0, 0] = np.nan

    def changed(part):
        return part.assign(a=part.a * 1e-170, b=part.b * 1.8 + 273.15).rename(columns={"a": "z"})

    expected = answers(frame, labels, queries)
    np.testing.assert_allclose(
        answers(changed(frame)[::-1], labels[::-1], changed(queries), seed=2), expected, atol=1e-5
    )
    renamed = frame.rename(columns={"a": "z"}), labels, queries.rename(columns={"a": "z"})
    np.testing.assert_allclose(answers(*renamed), expected, atol=1e-5)


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_a_gap_is_integrated_over(model):
    points, labels = blobs(200, 3, gap=3)
    points[:, 1] = points[:, 0] + 0.5 * points[:, 1]
    queries = np.array([[3.5, 3.5, 0], [np.nan, 3.5, 0], [1.5, 1.5, 0], [np.nan, 1.5, 0], [np.nan] * 3])
    estimate, lower, upper = answers(points[:-40], labels[:-40] * (np.arange(160) > 9), queries, model=model)[..., 1]
    assert estimate[1] == pytest.approx(estimate[0], abs=0.08) and estimate[1] > 0.8
    assert upper[3] - lower[3] > upper[2] - lower[2]
    assert estimate[4] == pytest.approx(75 / 160, abs=1e-12) and upper[4] - lower[4] > 0.8


def test_auto_learns_from_the_fact_that_a_value_is_missing():
    points, labels = blobs(120, gap=0)
    points[labels == 1, 0] = np.nan
    assert answers(points, labels, [[np.nan, 0], [np.nanmedian(points[:, 0]), 0]])[0, :, 1] == pytest.approx(
        [1, 0], abs=0.2
    )


@pytest.mark.parametrize("model", ["auto", "knn"])
def test_a_wild_cell_does_not_flatten_its_column(model):
    (points, labels), queries = blobs(200, 3), blobs(100, 3, seed=1)[0]
    clean = answers(points, labels, queries, model=model)
    points[0, 0] = -9999
    assert np.abs(answers(points, labels, queries, model=model) - clean).mean() < 0.03


def test_a_long_tail_is_not_wild():
    points = np.exp(2 * np.random.default_rng(0).normal(size=(200, 2)))
    model = knnbayes.fit(points, np.arange(200) % 2, knnbayes.Settings(model="knn"), jobs=1)
    prepared = model.rows.points
    np.testing.assert_allclose(
        np.sort(prepared.max(axis=0)), np.sort(((points - points.mean(0)) / points.std(0)).max(0))
    )


def test_the_variance_of_a_probability_is_that_of_noisy_logits():
    means = np.array([[0.5, 0.3, 0.2], [0.9, 0.08, 0.02]])
    noisy = softmax(np.log(means) + 0.1 * np.random.default_rng(0).normal(size=(100_000, 2, 3)), axis=2)
    assert probability_variances(means, np.full(2, 0.01), 1e12) == pytest.approx(noisy.var(axis=0), rel=0.03)
    assert probability_variances(means, np.zeros(2), 300) == pytest.approx(means * (1 - means) / 101)


def test_the_variance_is_that_of_a_draw_from_the_stack_or_the_normals():
    rows, queries = rows_of(*blobs(100)), blobs(20, seed=1)[0]
    both = fit_auto(rows)
    mixture = both.mixture
    stack_alone = replace(both, mixture=None)
    (first, first_variances), (second, second_variances) = stack_alone.moments(queries), mixture.moments(queries)
    second, weights = smoothed(second, rows, 100), mixture.weights(queries)
    squares = (1 - weights) * (first_variances + first**2) + weights * (second_variances + second**2)
    means, variances = both.moments(queries)
    np.testing.assert_allclose(variances, squares - means**2, atol=1e-12)
    assert (variances > (1 - weights) * first_variances + weights * second_variances).all()
