"""Confidence intervals: the fast algebra against slow obvious versions, then behaviour and coverage."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm, wishart
from threadpoolctl import threadpool_limits

from knnbayes.features.rows import Rows
from knnbayes.support.errors import InputError
from knnbayes.uncertainty import confidence, field
from knnbayes.uncertainty.confidence import case_control_sample, fit_confidence
from knnbayes.uncertainty.covariance import Covariance
from knnbayes.uncertainty.densities import (
    draw_wishart_root,
    fit_densities,
    log_freedom_density,
    quadratic_coefficients,
)
from knnbayes.uncertainty.field import Basis, evidence_gradient, linearise
from knnbayes.uncertainty.propagation import Sites, matching_sites

MEANS = np.array([[-1.0, 0.0], [1.0, 0.0], [0.0, 1.5]])


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def band_of(points, labels, class_count=2):
    points, labels = np.asarray(points, dtype=float), np.asarray(labels, dtype=int)
    order = np.lexsort((labels, *points.T[::-1]))
    return fit_confidence(Rows(points[order], labels[order], np.ones(len(labels), int), class_count))


def normal_classes(rng, count, class_count=2):
    labels = rng.integers(class_count, size=count)
    return MEANS[labels] + rng.normal(size=(count, 2)), labels


def normal_truth(points, class_count=2):
    return softmax(-0.5 * ((points[:, None] - MEANS[:class_count]) ** 2).sum(axis=2), axis=1)


def naive_covariance(parameters, left, right, rough):
    a, b, reach, *separate = np.exp(parameters)
    gaps = left[:, None] - right
    d = np.linalg.norm(gaps / reach / np.array(separate), axis=2)
    local = a**2 * ((1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d) if rough else np.exp(-(d**2) / 2))
    return local + (8 * b) ** 2 * np.exp(-0.5 * (gaps**2).sum(axis=2) / 64) + 9


def naive_observation_covariance(parameters, points, landmarks, sites, rough):
    across = naive_covariance(parameters, points, landmarks, rough)
    matrix = across @ np.linalg.solve(naive_covariance(parameters, landmarks, landmarks, rough), across.T)
    np.fill_diagonal(matrix, np.diag(naive_covariance(parameters, points, points, rough)) + 1 / sites.precision)
    return matrix


def slopes(function, parameters):
    return (
        np.array([function(parameters + h) - function(parameters - h) for h in 1e-4 * np.eye(len(parameters))]) / 2e-4
    )


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(25, 3))
    return points, np.array([0.8, 0.2, -0.3, 0.4, 0.0, -0.2]), Sites(rng.uniform(0.1, 0.25, 25), rng.normal(size=25))


@pytest.mark.parametrize("rough", [False, True])
@pytest.mark.parametrize("landmark_count", [8, 25])
def test_evidence_and_its_gradient_match_the_dense_normal_density(problem, landmark_count, rough, monkeypatch):
    monkeypatch.setattr(field, "MOST_LANDMARKS", landmark_count)
    points, parameters, sites = problem
    basis = Basis(points, Covariance(parameters, rough), sites.precision)
    values = sites.shift / sites.precision

    def log_density(parameters):
        matrix = naive_observation_covariance(parameters, points, points[basis.chosen], sites, rough)
        return -0.5 * (values @ np.linalg.solve(matrix, values) + np.linalg.slogdet(matrix)[1])

    posterior = basis.posterior(sites)
    site_term = 0.5 * (np.log(sites.precision).sum() - values @ sites.shift)
    assert posterior.log_evidence() + site_term == pytest.approx(log_density(parameters))
    np.testing.assert_allclose(evidence_gradient(basis, posterior), slopes(log_density, parameters), atol=1e-5)


@pytest.mark.parametrize("rough", [False, True])
def test_each_landmark_is_the_row_with_most_left_to_say(problem, rough):
    points, parameters, sites = problem
    leftover = naive_covariance(parameters, points, points, rough)
    for row in Basis(points, Covariance(parameters, rough), sites.precision).chosen:
        assert row == np.argmax(sites.precision * np.diag(leftover))
        leftover -= np.outer(leftover[row], leftover[row]) / leftover[row, row]


@pytest.mark.parametrize("rough", [False, True])
def test_mean_and_variance_match_the_dense_process_with_the_delta_method(problem, rough, monkeypatch):
    monkeypatch.setattr(field, "_NEGLIGIBLE_LEFTOVER", 1e-9)
    points, parameters, sites = problem
    queries, values = np.random.default_rng(1).normal(size=(7, 3)), sites.shift / sites.precision

    def observed(parameters):
        return naive_covariance(parameters, points, points, rough) + np.diag(1 / sites.precision)

    def mean(parameters):
        return naive_covariance(parameters, queries, points, rough) @ np.linalg.solve(observed(parameters), values)

    inverse, across = np.linalg.inv(observed(parameters)), naive_covariance(parameters, queries, points, rough)
    changes, sensitivity = slopes(observed, parameters) @ inverse @ values, slopes(mean, parameters)
    information = 0.5 * changes @ inverse @ changes.T + np.diag([1, 1, 1 / 4, 1, 1, 1])
    covariance = naive_covariance(parameters, queries, queries, rough) - across @ inverse @ across.T
    covariance += sensitivity.T @ np.linalg.solve(information, sensitivity)

    basis = Basis(points, Covariance(parameters, rough), sites.precision)
    means, deviations = linearise(basis, basis.posterior(sites)).log_odds(queries)
    np.testing.assert_allclose(means, mean(parameters), atol=1e-8)
    np.testing.assert_allclose(deviations**2, np.diag(covariance), rtol=1e-6)


@pytest.mark.parametrize(("inside", "mean", "variance"), [(True, 0, 1), (False, 2, 0.3), (True, -3, 9), (True, 4, 50)])
def test_a_site_gives_the_moments_found_by_quadrature(inside, mean, variance):
    grid = mean + np.sqrt(variance) * np.linspace(-9, 9, 4001)
    weights = np.exp(-0.5 * (grid - mean) ** 2 / variance) * expit(grid if inside else -grid)
    site = matching_sites(np.array([inside]), np.array([mean]), np.array([variance]))
    precision = 1 / variance + site.precision[0]
    assert (mean / variance + site.shift[0]) / precision == pytest.approx(np.average(grid, weights=weights), abs=2e-3)
    assert 1 / precision == pytest.approx(np.cov(grid, aweights=weights, ddof=0), rel=2e-3)


def test_wishart_draws_have_the_known_mean():
    scale, rng = np.array([[2.0, 0.6, -0.5], [0.6, 1.0, 0.2], [-0.5, 0.2, 3.0]]), np.random.default_rng(0)
    roots = np.zeros((5000, 3, 3))
    for root in roots:
        draw_wishart_root(np.linalg.inv(scale), 5.0, root, rng)
    draws = roots @ roots.transpose(0, 2, 1)
    assert np.all(np.abs(draws.mean(axis=0) - 5 * scale) < 4 * draws.std(axis=0) / np.sqrt(len(draws)))


def test_the_freedom_has_the_posterior_given_by_bayes_rule():
    """p(freedom | precisions) is p(freedom, scale, precisions) / p(scale | freedom, precisions), at any scale."""
    precisions, scale = wishart(9, np.eye(2) / 4).rvs(5, random_state=0), np.array([[2.0, 0.3], [0.3, 1.0]])
    total, log_roots = precisions.sum(axis=0), 0.5 * np.linalg.slogdet(precisions)[1].sum()

    def naive(freedom):
        prior = np.eye(2) * freedom / 5
        joint = norm(np.log(8), 1.5).logpdf(np.log(freedom - 3)) + wishart(2, prior).logpdf(scale)
        joint += sum(wishart(freedom, np.linalg.inv(scale)).logpdf(precision) for precision in precisions)
        return joint - wishart(2 + 5 * freedom, np.linalg.inv(np.linalg.inv(prior) + total)).logpdf(scale)

    gaps = [log_freedom_density(freedom, 5, log_roots, total) - naive(freedom) for freedom in (3.5, 9.0, 80.0)]
    np.testing.assert_allclose(gaps, gaps[0])


def test_a_multiplied_out_density_is_unchanged():
    rng = np.random.default_rng(0)
    root, shift, point = np.tril(rng.normal(size=(3, 3))), rng.normal(size=3), rng.normal(size=3)
    terms = np.outer([1, *point], [1, *point])[np.triu_indices(4)]
    expected = 0.7 - 0.5 * np.sum((point @ root - shift) ** 2)
    assert terms @ quadratic_coefficients(root, shift, np.array(0.7)) == pytest.approx(expected)


def test_the_spread_of_the_densities_is_the_size_of_their_error():
    rng, errors = np.random.default_rng(0), []
    for _ in range(12):
        queries = rng.normal(size=(20, 2))
        draws = fit_densities(*normal_classes(rng, 600, 3), 3).probabilities(queries)
        np.testing.assert_allclose(draws.sum(axis=1), 1)
        errors.append(np.mean((draws.mean(axis=2) - normal_truth(queries, 3)) ** 2 / draws.var(axis=2)))
    assert 0.5 < np.mean(errors) < 2


def test_densities_are_kept_to_continuous_measurements():
    points = np.random.default_rng(0).normal(size=(100, 11))
    band = band_of(points[:, :3], np.arange(100) % 2)
    assert (band.densities is None, band.fields[0].covariance.rough, band.notes()) == (False, False, [])
    for cause, unsuited in {
        "more than 10 features": points,
        "a category": np.column_stack([points[:, 0], points[:, 1] > 0]),
        "repeated rows": np.repeat(points[:50, :3], 2, axis=0),
    }.items():
        band = band_of(unsuited, np.arange(100) % 2)
        assert (band.densities, band.fields[0].covariance.rough) == (None, True)
        assert cause in band.notes()[-1]


def test_coverage_is_near_the_level_and_halved_intervals_fail():
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(60, 2))
    truth = normal_truth(queries)[:, 0]
    ends = np.array([band_of(*normal_classes(rng, 120)).bounds(queries, 0.9) for _ in range(25)])[..., 0]
    misses = np.abs(truth - ends.mean(axis=1)) / (0.5 * (ends[:, 1] - ends[:, 0]))

    def shortfall_in_standard_errors(covered):
        return (0.9 - covered.mean()) / (covered.mean(axis=1).std() / np.sqrt(len(covered)))

    assert shortfall_in_standard_errors(misses <= 1) < 2
    assert shortfall_in_standard_errors(misses <= 0.5) > 2


def test_densities_lose_their_weight_when_the_classes_are_far_from_normal():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (600, 2))
    band = band_of(points, rng.random(600) < expit(3 - 20 * np.abs(np.hypot(*points.T) - 0.6)))
    assert band.densities is not None
    assert band.density_weight < 0.4


def test_densities_take_the_weight_when_the_classes_are_tilted_normals():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    tilts = rng.normal(size=(2, 5, 5)) + 2 * np.eye(5)
    assert band_of(np.einsum("ni,nij->nj", rng.normal(size=(400, 5)), tilts[labels]), labels).density_weight > 0.7


@pytest.mark.parametrize("names", [[1, 0], [2, 0, 1]])
def test_renaming_the_classes_only_reorders_the_intervals(names):
    points, labels = normal_classes(np.random.default_rng(1), 80, len(names))
    ends = np.array(band_of(points, labels, len(names)).bounds(points, 0.95))
    renamed = np.array(band_of(points, np.array(names)[labels], len(names)).bounds(points, 0.95))
    np.testing.assert_allclose(renamed[..., names], ends, atol=1e-6)


def test_levels_nest_and_a_query_ignores_its_block():
    rng = np.random.default_rng(2)
    band, queries = band_of(*normal_classes(rng, 80)), rng.normal(size=(300, 2))
    lower, upper = band.bounds(queries, 0.95)
    inner_lower, inner_upper = band.bounds(queries, 0.5)
    assert np.all((lower <= inner_lower) & (inner_lower < inner_upper) & (inner_upper <= upper))
    assert np.all(upper - lower > inner_upper - inner_lower)
    np.testing.assert_allclose(band.bounds(queries[-1:], 0.95), (lower[-1:], upper[-1:]), atol=1e-9)
    np.testing.assert_allclose(lower[:, 0], 1 - upper[:, 1], atol=1e-9)
    assert band.bounds(queries[:0], 0.95)[0].shape == (0, 2)
    assert band.notes() == []
    with pytest.raises(InputError, match="between 0 and 1"):
        band.bounds(queries, 95)


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_narrow_in_a_pure_cluster_and_wide_far_away(unit):
    labels = np.arange(400) % 2
    points = 0.05 * np.random.default_rng(3).normal(size=(400, 2)) + labels[:, None]
    lower, upper = band_of(points * unit, labels).bounds(
        np.array([[unit, unit], [50 * unit, 0], [1e100, -1e102]]), 0.95
    )
    assert lower[0, 1] > 0.95
    assert np.all(upper[1:] - lower[1:] > 0.9)


def test_identical_rows_give_the_binomial_interval():
    lower, upper = band_of(np.full((5000, 2), 0.1), np.arange(5000) < 1500).bounds(np.full((1, 2), 0.1), 0.95)
    half_length = 1.96 * np.sqrt(0.3 * 0.7 / 5000)
    np.testing.assert_allclose([lower[0, 1], upper[0, 1]], [0.3 - half_length, 0.3 + half_length], atol=5e-4)


def test_a_tie_between_two_rows_favours_neither_class():
    lower, upper = band_of([[0], [1]], [0, 1]).bounds(np.array([[0.5]]), 0.95)
    assert lower[0, 0] == pytest.approx(lower[0, 1])
    assert upper[0, 0] - lower[0, 0] > 0.9


def test_classes_with_one_row_or_none_are_unlikely():
    points, labels = normal_classes(np.random.default_rng(4), 100)
    labels[0] = 2
    assert band_of(points, labels, 4).bounds(np.zeros((1, 2)), 0.95)[1][0, 2:].max() < 0.15


def test_more_coordinates_than_rows():
    points = np.random.default_rng(5).normal(size=(30, 1050))
    band = band_of(points[:25], np.arange(25) % 2)
    lower, upper = band.bounds(points[25:], 0.95)
    assert np.all((lower < 0.5) & (upper > 0.5))
    assert "equally relevant" in band.notes()[0]


def test_a_sample_keeps_the_rare_class_and_is_corrected_for(monkeypatch):
    sample, offset = case_control_sample(np.arange(1100) < 100, 600)
    assert (len(sample), np.sum(sample < 100), offset) == (600, 100, pytest.approx(np.log(2)))

    monkeypatch.setattr(confidence, "_ROWS_FOR_ALL_FIELDS", 1000)
    rng = np.random.default_rng(6)
    points = rng.normal(size=(20_000, 1))
    band = band_of(points, rng.random(20_000) < expit(points[:, 0] - 3))
    lower, upper = band.bounds(np.zeros((1, 1)), 0.999)
    assert lower[0, 1] < expit(-3) < upper[0, 1]
    assert replace(band, sampling_offsets=np.zeros(1)).bounds(np.zeros((1, 1)), 0.999)[0][0, 1] > expit(-3)
    assert "1,000 of the 20,000" in band.notes()[0]
    assert "do not use class densities" in band.notes()[-1]


def test_an_end_too_faint_for_the_table_to_support_is_exactly_zero_or_one():
    labels = np.arange(200) % 2
    points = np.random.default_rng(7).normal(size=(200, 2)) + 10 * labels[:, None]
    lower, upper = band_of(points, labels).bounds(np.zeros((1, 2)), 0.95)
    assert (lower[0, 1], upper[0, 0]) == (0, 1)
    assert 0 < upper[0, 1] < 0.02


def awkward_tables():
    rng = np.random.default_rng(8)
    points, labels = normal_classes(rng, 60)
    yield pytest.param(np.column_stack([points, np.full(60, 1e9)]), labels, id="constant column")
    yield pytest.param(np.column_stack([points, points.sum(axis=1), points[:, 0]]), labels, id="collinear")
    yield pytest.param(points * [1, 1e-150], labels, id="tiny column")
    yield pytest.param(np.vstack([points, [1e9, 0]]), [*labels, 0], id="outlier")
    yield pytest.param(np.vstack([points, np.zeros((50, 2))]), [*labels, *[0] * 50], id="duplicates")
    yield pytest.param(np.column_stack([points[:, 0], labels + 1e-9 * points[:, 1]]), labels, id="separable")
    yield pytest.param(rng.normal(size=(11, 10)), np.arange(11) % 2, id="as many columns as rows")
    yield pytest.param(points[:26], np.arange(26), id="26 classes of one row")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("points", "labels"), list(awkward_tables()))
def test_awkward_tables_give_ordered_ends_and_the_same_ones_twice(points, labels):
    queries = np.vstack([points[:5], np.full((1, points.shape[1]), 1e300)])
    lower, upper = band_of(points, labels, max(labels) + 1).bounds(queries, 0.95)
    assert np.all((lower >= 0) & (lower < upper) & (upper <= 1))
    np.testing.assert_array_equal(band_of(points, labels, max(labels) + 1).bounds(queries, 0.95), (lower, upper))
