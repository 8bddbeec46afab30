"""The mixture of normals inside `auto`: its sampler against the prior it should keep, and the weight that it earns."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm, wishart

from knnbayes.classifiers.auto import normals
from knnbayes.classifiers.auto.ensemble import fit_auto
from knnbayes.classifiers.auto.mixture import quadratic_coefficients, suits_normals
from knnbayes.classifiers.auto.normals import COMPONENTS, draw_wishart_root, log_freedom_density, run_sweeps
from tests.rows import blobs, rows_of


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


def prior_draw(rng, labels):
    """The shared scale's root, the freedom, each row's component, and the components, in one dimension."""
    freedom = 2 + normals.TYPICAL_EXTRA_FREEDOM * np.exp(normals.LOG_FREEDOM_DEVIATION * rng.normal())
    scale = rng.chisquare(1) * freedom / 4
    roots = np.sqrt(rng.chisquare(freedom, 2 * COMPONENTS) / scale)
    shifts = rng.normal(size=len(roots)) / np.sqrt(normals.MEAN_PRIOR_ROWS)
    shares = rng.dirichlet(np.full(COMPONENTS, 1 / COMPONENTS), 2)
    members = np.array([label * COMPONENTS + rng.choice(COMPONENTS, p=shares[label]) for label in labels])
    return np.array([[np.sqrt(scale)]]), freedom, members, roots, shifts


def prior_before_members(points, members, scale_root, freedom, components, rng):
    """The wrong order: members are drawn from empty components that belong to the previous prior."""
    sweep = [part[0] for part in components]
    normals._draw_components(points, members, scale_root**2, freedom, *sweep, rng)
    freedom = normals._draw_shared_prior(
        sweep[0], np.bincount(members, minlength=len(sweep[0])) * 1.0, freedom, scale_root, rng
    )
    normals._draw_members(points, members, *sweep, rng)
    return freedom


def geweke_scores(sweep, repeats=10_000):
    """A valid sweep keeps the joint distribution of the parameters and the rows, so no statistic of it may drift."""
    rng, labels, changes = np.random.default_rng(0), np.array([0, 0, 1]), []

    def statistics(scale_root, freedom, members, roots):
        surprise = (roots[members] ** 2 * scale_root[0, 0] ** 2 - freedom) ** 2 / (2 * freedom)
        return np.array([np.log(scale_root[0, 0]), np.log(freedom), members[0] == members[1], surprise.mean()])

    for _ in range(repeats):
        scale_root, freedom, members, roots, shifts = prior_draw(rng, labels)
        points = ((shifts[members] + rng.normal(size=len(labels))) / roots[members])[:, None]
        before = statistics(scale_root, freedom, members, roots)
        parts = np.zeros((1, len(roots), 1, 1)), np.zeros((1, len(roots), 1)), np.zeros((1, len(roots)))
        freedom = sweep(points, members, scale_root, freedom, parts, rng)
        changes.append(statistics(scale_root, freedom, members, parts[0].ravel()) - before)
    return np.mean(changes, axis=0) / np.std(changes, axis=0) * np.sqrt(repeats)


def test_a_sweep_keeps_the_joint_distribution_and_the_wrong_order_does_not():
    assert np.abs(geweke_scores(run_sweeps)).max() < 3.5
    assert np.abs(geweke_scores(prior_before_members)).max() > 3.5


def test_normals_are_kept_to_a_few_continuous_measurements():
    points, labels = blobs(100, 11)
    assert suits_normals(rows_of(points[:, :3], labels))
    for unsuited in (points, np.c_[points[:, 0], points[:, 1] > 0], np.repeat(points[:50, :3], 2, axis=0)):
        assert not suits_normals(rows_of(unsuited, labels))


def test_normals_take_the_weight_only_where_the_classes_are_normal():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    tilted = np.einsum("ni,nij->nj", rng.normal(size=(400, 5)), (rng.normal(size=(2, 5, 5)) + 2 * np.eye(5))[labels])
    assert fit_auto(rows_of(tilted, labels)).metric_shares()["normals"] > 0.7
    square = rng.uniform(-1, 1, (400, 2))
    ring = rng.random(400) < expit(3 - 20 * np.abs(np.hypot(*square.T) - 0.6))
    assert fit_auto(rows_of(square, ring * 1)).metric_shares().get("normals", 0) < 0.4
