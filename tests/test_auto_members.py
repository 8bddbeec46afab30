"""Each member and metric of `auto` on its own, beside its formula."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax
from scipy.stats import rankdata, zscore

from knnbayes import tuning
from knnbayes.classifiers.auto import boosting
from knnbayes.classifiers.auto.kernel import KernelMember
from knnbayes.classifiers.auto.levels import LevelMember
from knnbayes.classifiers.auto.linear import LinearMember, posterior_mode
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.auto.member import Candidate, TrainingSet
from knnbayes.features.rows import Rows, independence
from knnbayes.metrics import forest, kernel_ridge, learners
from knnbayes.metrics.kernel_ridge import KernelRidge
from knnbayes.metrics.sparse import _replace_by_gradients, sparse_metric, sums_metric, unskew
from tests.rows import blobs, fit_auto, rows_of, slow_squared_distances

LEARNERS = [
    learners.plain_metric,
    learners.weighted_metric,
    learners.rank_metric,
    learners.whitened_metric,
    learners.class_metric,
    sparse_metric,
    sums_metric,
]


def fitted(rule, rows, metric, settings, slopes):
    """A member of this kind, fitted to all the rows."""
    count = len(rows.labels)
    training = TrainingSet(rows, np.ones(count, bool), np.arange(count), np.arange(rows.class_count), np.arange(count))
    return rule.fit(training, Candidate(rule, np.array(settings, float), lambda _: metric), np.array(slopes, float))


def slow_vote(rows, metric, query, length_scale, ridge, chosen=None):
    """Every copy written out as a row of its own, and the formula applied as it stands."""
    chosen = np.arange(len(rows.labels)) if chosen is None else chosen
    written_out = np.repeat(chosen, rows.copies[chosen])
    points = rows.points[written_out]
    among = 1 / (1 + slow_squared_distances(metric, points, points) / length_scale) + ridge * np.eye(len(points))
    weights = np.linalg.inv(among) @ (1 / (1 + slow_squared_distances(metric, query[None], points)[0] / length_scale))
    return weights @ (np.eye(rows.class_count)[rows.labels[written_out]] - rows.class_sizes() / rows.copies.sum())


@pytest.fixture
def resample():
    """Rows with copies, some of them identical with the same label or with another."""
    points, labels = blobs(60, 3, 3)
    points[50:] = points[[0, 1, 2, 3, 4, 1, 2, 3, 4, 5]]
    return rows_of(points, labels, np.random.default_rng(1).integers(1, 4, 60))


@pytest.mark.parametrize("learn", LEARNERS)
def test_kernel_member_matches_the_formula(learn, resample):
    metric, queries = learn(resample), blobs(4, 3, seed=2)[0]
    member = fitted(KernelMember, resample, metric, [[0.5, 0.1], [5, 0.01]], [2, 3])

    def slow(rows):
        return [2 * slow_vote(rows, metric, q, 0.5, 0.1) + 3 * slow_vote(rows, metric, q, 5, 0.01) for q in queries]

    np.testing.assert_allclose(member.logits(queries), slow(resample), atol=1e-8)
    assert not np.allclose(member.logits(queries), slow(replace(resample, copies=np.ones(60, int))), atol=0.01)


@pytest.mark.parametrize("learn", LEARNERS)
def test_local_member_matches_the_formula(learn, resample):
    metric = learn(resample)
    member = LocalMember(resample, np.ones(1), metric, np.array([1.5]), np.array([0.2]), 8)
    sites = np.unique(resample.points, axis=0)

    def slow(row, left_out):
        query = resample.points[row]
        furthest = np.sort(slow_squared_distances(metric, query[None], sites)[0])[7]
        near = np.flatnonzero(slow_squared_distances(metric, query[None], resample.points)[0] <= furthest * (1 + 1e-10))
        return slow_vote(resample, metric, query, 1.5 * furthest, 0.2, near[near != left_out])

    with_own, without = [slow(row, -1) for row in range(60)], [slow(row, row) for row in range(60)]
    np.testing.assert_allclose(member.logits(resample.points), with_own, atol=1e-8)
    assert not np.allclose(with_own, without, atol=0.01)


def held_out_and_refitted(rule, rows, settings, most_voters=None):
    """The held-out votes of one fold's rows, and those of a slow refit without each row's unit, or the whole fold."""
    metric, everything = learners.plain_metric(rows), np.arange(len(rows.labels))
    usable = rows.units() % 3 > 0
    voters = np.random.default_rng(0).permutation(everything)[:most_voters]
    training = TrainingSet(rows, usable, everything[usable], np.arange(rows.class_count), voters)
    scored = everything[~usable]
    fast = rule.held_out_votes(Candidate(rule, np.array(settings), lambda _: metric), training, scored)

    def refitted(row, kept):
        chosen = np.intersect1d(voters, everything[kept])
        return fitted(rule, rows.subset(chosen), metric, settings, [1, 1]).votes(rows.points[[row]])[:, 0]

    by_unit = [refitted(row, rows.units() != rows.units()[row] if row in voters else usable) for row in scored]
    return fast, np.stack(by_unit, axis=1), np.stack([refitted(row, usable) for row in scored], axis=1)


@pytest.mark.parametrize("most_voters", [None, 40])
@pytest.mark.parametrize("grouped", [False, True])
def test_leaving_out_a_unit_in_closed_form_matches_a_refit(resample, grouped, most_voters, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "label_correlation", lambda rows: 0.4 * grouped)
    rng = np.random.default_rng(2)
    rows = replace(resample, groups=rng.integers(15, size=60) if grouped else None, weights=rng.uniform(0.5, 1.5, 60))
    fast, by_unit, by_fold = held_out_and_refitted(KernelMember, rows, [[0.5, 0.1], [50, 1e-4]], most_voters)
    np.testing.assert_allclose(fast, by_unit, atol=1e-7)
    assert not np.allclose(fast, by_fold, atol=0.02)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_local_member_leaves_out_a_unit_as_a_refit_does(resample, grouped, monkeypatch):
    monkeypatch.setattr(tuning, "LOCAL_NEIGHBOURS", 10)
    monkeypatch.setattr(Rows, "class_shares", lambda rows: np.full(3, 1 / 3))
    rows = replace(resample, groups=np.arange(60) // 4 if grouped else None)
    fast, by_unit, by_fold = held_out_and_refitted(LocalMember, rows, [[1.0, 0.3], [2, 0.03]])
    np.testing.assert_allclose(fast, by_unit, atol=1e-8)
    assert not np.allclose(fast, by_fold, atol=0.02)


def test_the_sums_metric_finds_a_ratio_among_other_columns():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(400, 6))
    rows = rows_of(np.exp(logs), 1 * (np.abs(logs[:, 1] - logs[:, 4]) < 0.9))
    mapped = sums_metric(rows).apply(np.exp(logs))
    assert abs(np.corrcoef(mapped[:, -1], logs[:, 1] - logs[:, 4])[0, 1]) > 0.95
    assert 2 * mapped.var(axis=0).sum() == pytest.approx(1) and mapped[:, -1].var() > 0.4


def test_a_median_between_two_clusters_is_no_skew():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(250, 30)) + 8 * (rng.random((250, 30)) < 0.5)
    assert np.abs(unskew(rows_of(points, np.arange(250) % 2)).curvatures).max() < 0.03
    assert np.mean(np.abs(np.median(points, axis=0) - 4) > 1) > 0.5


def test_bins_follow_the_distinct_values_or_the_quantiles():
    columns = np.array([np.arange(40) % 3, np.arange(40)[::-1]], float)
    bins, edges = forest.binned(columns, (rankdata(columns, axis=1) - 0.5) / 40, 4)
    np.testing.assert_array_equal(bins, [columns[0], columns[1] // 10])
    np.testing.assert_array_equal(bins, (columns[:, :, None] > edges[:, None]).sum(axis=2))


def test_the_rank_metric_matches_the_formula():
    points, labels = blobs(200, 30)
    metric = learners.rank_metric(rows_of(points, labels))
    fast = metric.squared_distances(metric.apply(points), metric.apply(points))
    np.testing.assert_allclose(fast, slow_squared_distances(metric, points, points), atol=1e-12)
    assert fast.mean() == pytest.approx(1)


def test_ranks_are_mean_ranks_with_copies_counted(resample):
    rows = replace(resample, points=resample.points.round())
    mapped = np.repeat(learners.rank_metric(rows).apply(rows.points), rows.copies, axis=0)
    expected = rankdata(np.repeat(rows.points, rows.copies, axis=0), axis=0)
    np.testing.assert_allclose(zscore(mapped), zscore(expected), atol=1e-9)


@pytest.mark.parametrize("coordinates", [3, 40])
def test_class_metric_matches_the_formula(coordinates):
    rows = rows_of(*blobs(45, coordinates, 3), np.random.default_rng(1).integers(1, 4, 45))
    metric, queries = learners.class_metric(rows), blobs(1100, coordinates, seed=2)[0]
    written_out = metric.pooled.apply(np.repeat(rows.points, rows.copies, axis=0))
    classes = [written_out[np.repeat(rows.labels, rows.copies) == label] for label in range(3)]
    overall = sum(len(own) * own.var(axis=0).mean() for own in classes) / len(written_out)
    distances = []
    for own in classes:
        n, d = own.shape
        variance = (n * own.var(axis=0).mean() + 2 * overall) / (n + 2)
        covariance = (n * np.cov(own.T, bias=True) + d * variance * np.eye(d)) / (n + d)
        gaps = metric.pooled.apply(queries) - own.mean(axis=0)
        distances.append(np.sqrt((gaps @ np.linalg.inv(covariance) * gaps).sum(axis=1)))
    ratios = (metric.apply(queries) + metric.centre) / np.transpose(distances)
    np.testing.assert_allclose(ratios, ratios[0, 0])


def test_a_tie_too_wide_for_the_local_member_favours_no_class():
    rows = rows_of(np.eye(30), np.arange(30) // 15)
    metric = learners.plain_metric(rows)
    member = LocalMember(rows, np.ones(1), metric, np.ones(1), np.ones(1), 4)
    np.testing.assert_allclose(member.logits(np.zeros((1, 30))), 0)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_linear_rule_finds_the_mode_of_a_general_optimiser(seed, classes):
    rng = np.random.default_rng(seed)
    design, precisions = np.c_[np.ones(40), rng.normal(size=(40, 3))], rng.uniform(0.05, 2, 4)
    targets = np.eye(classes)[(design[:, 1] + rng.gumbel(size=(classes, 40)) * 0.7).argmax(axis=0)].T * rng.uniform(
        0.2, 2, 40
    )

    def loss(values):
        values = values.reshape(classes, 4)
        return (precisions * values**2).sum() / 2 - (targets * log_softmax(values @ design.T, axis=0)).sum()

    found = posterior_mode(design, targets, precisions, np.zeros((classes, 4)))
    assert loss(found) == pytest.approx(minimize(loss, np.zeros(4 * classes)).fun, abs=0.005)


def test_the_linear_rule_is_a_sum_of_votes():
    rows, queries = rows_of(*blobs(80, 3)), blobs(5, 3, seed=1)[0]
    member = fitted(LinearMember, rows, learners.plain_metric(rows), [[1, 0.5]], [1])
    votes = member.row_weights(queries) @ (2 * np.eye(2)[rows.labels] - 1)
    np.testing.assert_allclose(member.logits(queries) - member.gradients[0, 0], votes, atol=0.05)


def test_kernel_ridge_with_groups_matches_the_formula():
    rows = replace(rows_of(*blobs(40, gap=9)), groups=np.arange(40) // 4)
    separations, targets = ((rows.points[:, None] - rows.points) ** 2).sum(axis=2), np.eye(2)[rows.labels]
    noise = 0.1 * np.eye(40) + 0.9 * (rows.groups[:, None] == rows.groups)
    expected = np.linalg.solve(1 / (1 + separations / 2) + 0.3 * noise, targets)
    np.testing.assert_allclose(KernelRidge(separations, rows).solve(2, 0.3, targets), expected)
    assert independence(rows).sum() == pytest.approx(10)
    assert independence(replace(rows, labels=np.arange(40) % 2)).sum() == 40


@given(st.integers(0, 10**6))
def test_the_forests_cut_is_the_best_by_the_gini_index(seed):
    rng = np.random.default_rng(seed)
    bins, labels, copies = rng.integers(6, size=20).astype(np.uint8), rng.integers(3, size=20), rng.integers(1, 4, 20)

    def purity(side):
        return (np.bincount(labels[side], copies[side]) ** 2).sum() / max(copies[side].sum(), 1)

    gains = [purity(bins <= cut) + purity(bins > cut) - purity(bins >= 0) for cut in range(6)]
    scratch = np.zeros((2, 3), np.int64), np.empty(48, np.int64), np.empty(20, np.int64)
    gain, cut = forest._best_cut(bins, np.arange(20), labels, copies, *scratch)
    assert gain == pytest.approx(max(gains)) == gains[cut] and not scratch[0].any()


def test_the_forest_finds_an_interaction_of_thresholds():
    points = np.random.default_rng(0).uniform(size=(900, 8))
    labels = ((points[:, 2] > 0.4) & (points[:, 5] < 0.7)) * 1
    rows = rows_of(points[:300], labels[:300])
    metric = forest.forest_metric(rows)
    leaves, queries = metric.apply(rows.points), metric.apply(points[300:])
    separations = metric.squared_distances(queries, leaves)
    np.testing.assert_allclose(separations, metric.scale * (queries[:, None] != leaves).sum(axis=2))
    assert metric.squared_distances(leaves, leaves).mean() == pytest.approx(1)
    assert np.mean(rows.labels[separations.argmin(axis=1)] != labels[300:]) < 0.03
    assert set(np.argsort(metric.relevance)[-2:]) == {2, 5}


def test_the_sparse_metrics_slopes_are_those_of_its_likelihood():
    points, labels = blobs(30, 3, 3)
    sizes, units, shares = np.linspace(0.5, 2, 30), np.arange(30) // 2, np.array([0.2, 0.3, 0.5])
    squares = (points[:, None] - points) ** 2

    def log_likelihood(weights):
        votes = (1 + squares @ weights / 8) ** -8 * sizes * (units[:, None] != units)
        prior = 0.02 * votes.sum(axis=1) + 0.1
        agreeing = (votes * (labels[:, None] == labels)).sum(axis=1)
        return np.log((agreeing + prior * shares[labels]) / (votes.sum(axis=1) + prior)).sum()

    pulls = points @ points.T
    _replace_by_gradients(pulls, labels, units, sizes, shares)
    slopes = [(log_likelihood(1 + step) - log_likelihood(1 - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(np.tensordot(pulls, squares, 2), slopes, rtol=1e-5)


def test_unskewing_recovers_a_logarithm_and_leaves_a_normal_alone():
    points, labels = blobs(2000, 3, gap=0)
    skewed = np.c_[5 + np.exp(points[:, 0]), -np.exp(points[:, 1]), points[:, 2]]
    transform = unskew(rows_of(skewed, labels))
    images = transform.apply(skewed)
    assert np.abs(np.diag(np.corrcoef(images.T, points.T)[3:])) == pytest.approx(1, abs=0.01)
    assert (np.diff(transform.apply(np.linspace(-99, 99, 500)[:, None] * np.ones(3)), axis=0) > 0).all()


@given(st.integers(0, 10**6))
def test_the_boosted_split_is_the_best_by_its_formula(seed):
    rng = np.random.default_rng(seed)
    bins, nodes = rng.integers(5, size=(3, 40)).astype(np.uint8), rng.integers(4, size=40).astype(np.uint32)
    derivatives = np.c_[rng.normal(size=40), rng.uniform(0.1, 0.3, 40)]

    def score(leaves):
        return (np.bincount(leaves, derivatives[:, 0]) ** 2 / (np.bincount(leaves, derivatives[:, 1]) + 1.0)).sum()

    gains = {(a, cut): score(nodes + 4 * (bins[a] > cut)) - score(nodes) for a in range(3) for cut in range(4)}
    column, cut, gain = boosting._best_split(bins, np.arange(40, dtype=np.uint32), nodes, derivatives, 4, 0, 1.0)
    assert gain == pytest.approx(max(*gains.values(), 0)) == gains.get((column, cut), 0)


def test_boosted_trees_find_an_interaction_and_sum_their_stages():
    points = np.random.default_rng(0).uniform(size=(1500, 6))
    labels = (points[:, 2] > 0.4) * (1 + (points[:, 5] < 0.7))
    rows, queries = rows_of(points[:1000], labels[:1000]), points[1000:]
    member = fitted(boosting.BoostedMember, rows, None, [[20], [60]], [0.3, 0.6])
    np.testing.assert_allclose(member.logits(queries), np.tensordot(member.slopes, member.votes(queries), 1))
    assert np.mean(member.logits(queries).argmax(axis=1) != labels[1000:]) < 0.03
    assert member.relevance()[[2, 5]].sum() > 0.9


def test_level_effects_are_a_ridge_regression_on_indicators():
    rng = np.random.default_rng(0)
    levels, labels = rng.integers(6, size=(90, 2)) * 1.0, rng.integers(3, size=90)
    rows = replace(rows_of(np.arange(90)[:, None], labels), levels=levels)
    member = fitted(LevelMember, rows, None, [[2]], [1])
    design = np.c_[np.ones(90), np.eye(6)[levels[:, 0].astype(int)], np.eye(6)[levels[:, 1].astype(int)]]
    dense = posterior_mode(design, np.eye(3)[labels].T, np.r_[0.05, np.full(12, 2.0)], np.zeros((3, 13)))
    logits = member.logits(levels) + np.log(rows.class_shares()) / 2
    np.testing.assert_allclose(log_softmax(logits, axis=1), log_softmax(design @ dense.T, axis=1), atol=0.03)
    unseen = member.logits(np.array([[-1, 99], [np.nan, np.nan]]))
    np.testing.assert_allclose(unseen[0], unseen[1])


def test_where_every_weight_is_negative_every_row_counts_alike():
    rows = rows_of(*blobs(10, 2))
    against = SimpleNamespace(row_weights=lambda queries: csr_array(-np.ones((len(queries), 10))))
    shares = replace(fit_auto(rows), members=(against,)).influence(rows.points[:3])
    np.testing.assert_allclose(shares.toarray(), 0.1)
