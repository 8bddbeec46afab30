"""The compiled kernels against the slow versions, on small tables full of ties, duplicates and copies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import softmax

from knnbayes import InputError, Settings
from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.classifiers.protocol import Job
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.new_points import NewPoints
from knnbayes.neighbours.search import ReverseSearcher, Searcher
from knnbayes.neighbours.weights import (
    KERNELS,
    NEAREST,
    observed_agreement,
    observed_votes,
    votes_by_reach,
    weights_at,
)
from knnbayes.samplers.labels.agreement import agreement_excesses, agreements, observed_labelling
from knnbayes.samplers.labels.cluster import join_agreeing
from knnbayes.samplers.labels.sampler import LABEL_SAMPLERS, LabelSampler
from knnbayes.samplers.target import Box, Target
from tests import naive

RULES = KERNELS | {"nearest": NEAREST}
seeds, metrics = st.integers(0, 10**6), st.sampled_from(["euclidean", "manhattan"])


def small_rows(seed, count=9, most_copies=3):
    rng = np.random.default_rng(seed)
    points, labels = rng.integers(3, size=(count, 2)).astype(float), rng.integers(3, size=count)
    order = np.lexsort([labels, *points.T])
    return Rows(points[order], labels[order], rng.integers(1, most_copies + 1, count), 3, 1e-12)


def dense(rows, rule, reach, metric="euclidean"):
    """W and the labels with every copy written out, and the row that each came from."""
    origins = np.repeat(np.arange(len(rows.labels)), rows.copies)
    return naive.weights(rows.points[origins], rule, reach, metric, origins), rows.labels[origins], origins


def reach_for(rule, size):
    return float(size) if rule == "nearest" else 0.33 * size


@given(seeds, st.sampled_from(list(RULES)), st.integers(1, 8), metrics, st.booleans())
def test_votes_and_agreement(seed, rule, size, metric, symmetric):
    rows, reach = small_rows(seed), reach_for(rule, size)
    graph = build_graph(rows, metric, size if rule == "nearest" else 9)
    w, labels, origins = dense(rows, rule, reach, metric)
    weights = weights_at(graph, RULES[rule], reach)
    votes = observed_votes(graph, weights, 3, symmetric)[graph.site_of_row[origins]]
    assert votes == pytest.approx(naive.votes(w, labels, 3, symmetric), abs=1e-5)
    assert observed_agreement(graph, weights, 3) == pytest.approx(naive.agreements(w, labels[None])[0], abs=1e-4)


@given(seeds, st.sets(st.integers(1, 14), min_size=1, max_size=3), st.booleans())
def test_running_votes_over_k(seed, chosen, symmetric):
    rows, reaches = small_rows(seed, 20), np.array(sorted(chosen), float)
    graph = build_graph(rows, "euclidean", max(chosen))
    for k, votes in zip(reaches, votes_by_reach(graph, NEAREST, reaches, 3, symmetric), strict=True):
        w, labels, origins = dense(rows, "nearest", k)
        assert votes[graph.site_of_row[origins]] == pytest.approx(naive.votes(w, labels, 3, symmetric))


@given(seeds, st.sampled_from(list(RULES)), st.integers(1, 9), metrics)
def test_a_new_point_is_joined_as_if_the_graph_were_built_with_it(seed, rule, size, metric):
    rows, reach = small_rows(seed), reach_for(rule, size)
    listed, queries = size if rule == "nearest" else 9, np.random.default_rng(seed).integers(-2, 8, (4, 2)) / 2
    new_points = NewPoints(
        rows, build_graph(rows, metric, listed), metric, listed, RULES[rule], np.array([reach]), True
    )
    origins = np.repeat(np.arange(9), rows.copies)
    for query, votes in zip(queries, new_points.votes(queries)[:, 0], strict=True):
        w = naive.weights(np.vstack([rows.points[origins], query]), rule, reach, metric, [*origins, -1])
        assert votes == pytest.approx((w + w.T)[-1, :-1] @ np.eye(3)[rows.labels[origins]], abs=1e-5)


@given(seeds)
def test_leave_one_out_error_at_every_k(seed):
    rows = small_rows(seed)
    for k, error in enumerate(VoteClassifier.fit(Job(rows, Settings(model="knn", k_max=8), 0))[0].error_by_k, start=1):
        w, labels, _ = dense(rows, "nearest", k)
        votes = naive.votes(w, labels, 3, False).round(9)
        winners = votes == votes.max(axis=1, keepdims=True)
        assert error == pytest.approx(1 - (winners[np.arange(len(labels)), labels] / winners.sum(axis=1)).mean())


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("count", "features", "offset"), [(300, 30, 0), (300, 3, 1e9), (6000, 3, 0)])
def test_search_finds_the_nearest_and_all_their_ties(metric, count, features, offset):
    points = np.random.default_rng(1).integers(6, size=(count, features)) + float(offset)
    lists = Searcher(points, metric).nearest(points[:50], 7)
    for query, distances in enumerate(cdist(points[:50], points, metric.replace("manhattan", "cityblock"))):
        found = lists.neighbours[lists.offsets[query] : lists.offsets[query + 1]]
        assert sorted(found) == list(np.flatnonzero(distances <= np.sort(distances)[6]))


def test_many_queries_keep_their_order():
    points = np.random.default_rng(1).integers(40, size=(6000, 3)).astype(float)
    searcher = Searcher(points)
    together, apart = searcher.nearest(points, 50), [searcher.nearest(some, 50) for some in np.split(points, 3)]
    assert np.array_equal(together.distances, np.concatenate([lists.distances for lists in apart]))
    assert np.array_equal(together.neighbours, np.concatenate([lists.neighbours for lists in apart]))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("count", [300, 6000])
def test_the_points_that_reach_a_query_are_found(metric, count):
    rng = np.random.default_rng(1)
    points, queries = (rng.integers(12, size=(size, 3)).astype(float) for size in (count, 50))
    radii = rng.choice([0, 1, 2, 2.2, 5, np.inf], count)
    lists = ReverseSearcher(points, radii, metric, 0.0).reaching(queries)
    query, point = np.nonzero(cdist(queries, points, metric.replace("manhattan", "cityblock")) <= radii)
    assert np.array_equal(lists.neighbours, point) and np.array_equal(np.diff(lists.offsets), np.bincount(query))


@given(seeds, st.integers(1, 3), st.sampled_from([1, 40, 200]), st.permutations([0.1, 0.7, 3.0]))
def test_agreement_of_many_labellings(seed, most_copies, count, reaches):
    rows = small_rows(seed, most_copies=most_copies)
    graph = build_graph(rows, "euclidean", 9)
    state, origins = observed_labelling(graph, 3), dense(rows, "gaussian", 0.7)[2]
    labellings = np.random.default_rng(seed).integers(3, size=(count, len(origins)), dtype=np.uint32)
    in_sites = np.argsort(graph.site_of_row[origins], kind="stable")
    weightings = tuple(weights_at(graph, KERNELS["gaussian"], reach) for reach in reaches)
    wanted = [naive.agreements(dense(rows, "gaussian", reach)[0], labellings) for reach in reaches]
    assert agreements(graph, weightings, state, labellings[:, in_sites]) == pytest.approx(np.array(wanted), abs=1e-4)


@given(seeds)
def test_the_excess_of_one_labelling_over_seven(seed):
    rng = np.random.default_rng(seed)
    rows = Rows(np.sort(rng.random(9))[:, None], np.zeros(9, int), np.ones(9, int), 3)
    graph, labellings = build_graph(rows, "euclidean", 9), rng.choice([0, 1, 127], (8, 9))
    labels, reaches = np.ascontiguousarray(labellings.T, np.uint32), rng.uniform(0.02, 0.2, 2)
    found = agreement_excesses(graph, *(weights_at(graph, KERNELS["gaussian"], reach) for reach in reaches), labels)
    each = np.array([naive.agreements(dense(rows, "gaussian", reach)[0], labellings) for reach in reaches])
    assert found == pytest.approx(each[:, 0] - each[:, 1:].mean(axis=1), abs=1e-4)


@given(seeds, st.integers(1, 40))
def test_agreeing_bonds_are_joined_until_enough_have_been(seed, wanted):
    rng = np.random.default_rng(seed)
    ends, labels = rng.integers(30, size=(2, 70), dtype=np.uint64), rng.integers(2, size=30, dtype=np.uint32)
    made, parents = np.flatnonzero(labels[ends[0]] == labels[ends[1]])[:wanted], np.arange(30, dtype=np.uint32)
    counts = join_agreeing(ends[0] << 32 | ends[1], wanted, labels, parents)
    clusters = connected_components(coo_array((np.ones(len(made)), ends[:, made].astype(int)), (30, 30)), False)[1]
    assert counts == (made[-1] + 1 if len(made) == wanted else 70, len(made))
    assert np.array_equal(parents, np.unique(clusters, return_index=True)[1][clusters])


def agreement_z(sampler_name, rule, beta, true_beta, classes=2, intercepts=None):
    """How many standard errors the mean agreement of drawn labellings lies from the enumerated one."""
    rows = Rows(
        np.array([[0.0], [0], [0], [1], [2], [4]]), np.array([0, 0, 1, 1, 0, 1]), np.array([2, 2, 1, 1, 3, 1]), classes
    )
    target = Target(build_graph(rows, "euclidean", 6), RULES[rule], classes, Box(0.0, 0.0, 0.0, 0.0))
    sampler = LabelSampler(target, sampler_name, reach_for(rule, 3), intercepts)
    drawn = sampler.agreements(sampler.draw(np.full(20_000, beta), np.full(20_000, 5), np.random.default_rng(1)))[0]
    labellings = naive.all_labellings(10, classes)
    values = naive.agreements(dense(rows, rule, reach_for(rule, 3))[0], labellings)
    tilts = 0 if intercepts is None else intercepts[labellings].sum(axis=1)
    batches = drawn.reshape(100, -1).mean(axis=1)
    return abs(batches.mean() - softmax(true_beta * values + tilts) @ values) / (batches.std() / 10)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sampler", LABEL_SAMPLERS)
def test_label_samplers_draw_from_the_model(sampler, rule):
    assert agreement_z(sampler, rule, 1.0, 1.0) < 4
    assert agreement_z(sampler, rule, 1.05, 1.0) > 4


@pytest.mark.parametrize("sampler", ["cluster", "gibbs"])
def test_label_samplers_draw_from_the_model_with_intercepts(sampler):
    intercepts = np.array([0.3, -0.4, 0.1])
    assert agreement_z(sampler, "gaussian", 1.3, 1.3, 3, intercepts) < 4
    assert agreement_z(sampler, "gaussian", 1.35, 1.3, 3, intercepts) > 4


def test_perfect_draws_of_three_classes():
    assert agreement_z("perfect", "gaussian", 1.4, 1.4, classes=3) < 4
    assert agreement_z("perfect", "gaussian", 1.45, 1.4, classes=3) > 4


def test_a_perfect_draw_that_cannot_coalesce_stops():
    rows = Rows(np.arange(2000.0)[:, None], np.arange(2000) % 2, np.ones(2000, int), 2)
    sampler = LabelSampler(Target(build_graph(rows, "euclidean", 2), NEAREST, 2, None), "perfect", 2)
    with pytest.raises(InputError, match=r"did not coalesce.*`aux_sampler=cluster`"):
        sampler.draw(np.array([900.0]), np.array([1]), np.random.default_rng(1))


@pytest.mark.parametrize("sizes", [[3] * 40, [60, 50, 4, 6], [118, 2]], ids=["small", "mixed", "nearly one"])
def test_search_skips_a_querys_own_group_however_large(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(1).integers(4, size=(120, 3)) + 2.0 * groups[:, None]
    lists = Searcher(points, groups=groups).nearest_outside(points, groups, 5)
    for query, distances in enumerate(cdist(points, points)):
        others = np.flatnonzero(groups != groups[query])
        found = lists.neighbours[lists.offsets[query] : lists.offsets[query + 1]]
        assert sorted(found) == list(others[distances[others] <= np.sort(distances[others])[:5].max()])


def test_a_sample_of_the_further_neighbours_holds_their_weight():
    rng = np.random.default_rng(0)
    points = np.sort(np.append(rng.normal(size=1400), np.zeros(100)))[:, None]
    rows = Rows(points, np.zeros(1500, int), np.ones(1500, int), 1)
    kernel_sums = np.exp(-cdist(points, points, "sqeuclidean") / 2).sum(axis=1) - 1
    for sampled in (True, False):
        graph = build_graph(rows, "euclidean", 30, sampled=sampled)
        ratios = np.exp(weights_at(graph, KERNELS["gaussian"], 1.0).log_totals)[graph.site_of_row] / kernel_sums
        assert (np.abs(ratios - 1).max() < 0.1 and abs(ratios.mean() - 1) < 0.01) == sampled
        assert np.diff(graph.offsets).max() < 330
