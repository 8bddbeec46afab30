"""The compiled kernels against the slow versions, on small tables full of ties, duplicates and copies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from knnbayes import InputError, Settings
from knnbayes.classifiers.knn import VoteClassifier
from knnbayes.classifiers.protocol import Job
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.joining import Joiner
from knnbayes.neighbours.search import Searcher
from knnbayes.neighbours.weights import KERNELS, NEAREST, observed_fields, weights_at
from knnbayes.samplers.labels import auxiliary
from knnbayes.samplers.labels.state import agreement, observed_labelling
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
def test_fields_and_agreement(seed, rule, size, metric, symmetric):
    rows, reach = small_rows(seed), reach_for(rule, size)
    graph = build_graph(rows, metric, size if rule == "nearest" else 9)
    w, labels, origins = dense(rows, rule, reach, metric)
    weights = weights_at(graph, RULES[rule], reach)
    fields = observed_fields(graph, weights, 3, symmetric)[graph.site_of_row[origins]]
    assert fields == pytest.approx(naive.fields(w, labels, 3, symmetric), abs=1e-5)
    assert agreement(graph, weights, observed_labelling(graph, 3)) == pytest.approx(
        naive.agreements(w, labels[None])[0], abs=1e-4
    )


@given(seeds, st.sampled_from(list(RULES)), st.integers(1, 9), metrics)
def test_a_new_point_is_joined_as_if_the_graph_were_built_with_it(seed, rule, size, metric):
    rows, reach = small_rows(seed), reach_for(rule, size)
    listed, queries = size if rule == "nearest" else 9, np.random.default_rng(seed).integers(-2, 8, (4, 2)) / 2
    joiner = Joiner(rows, build_graph(rows, metric, listed), metric, listed, RULES[rule], np.array([reach]), True)
    origins = np.repeat(np.arange(9), rows.copies)
    for query, fields in zip(queries, joiner.fields(queries)[:, 0], strict=True):
        w = naive.weights(np.vstack([rows.points[origins], query]), rule, reach, metric, [*origins, -1])
        assert fields == pytest.approx((w + w.T)[-1, :-1] @ np.eye(3)[rows.labels[origins]], abs=1e-5)


@given(seeds)
def test_leave_one_out_error_at_every_k(seed):
    rows = small_rows(seed)
    for k, error in enumerate(VoteClassifier.fit(Job(rows, Settings(model="knn", k_max=8), 0)).errors, start=1):
        w, labels, _ = dense(rows, "nearest", k)
        votes = naive.fields(w, labels, 3, False).round(9)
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


def agreement_z(sampler_name, rule, beta, true_beta):
    """How many standard errors the mean agreement of drawn labellings lies from the enumerated one."""
    rows = Rows(
        np.array([[0.0], [0], [0], [1], [2], [4]]), np.array([0, 0, 1, 1, 0, 1]), np.array([2, 2, 1, 1, 3, 1]), 2
    )
    target = Target(build_graph(rows, "euclidean", 6), RULES[rule], 2, Box(0.0, 0.0, 0.0, 0.0))
    sampler = auxiliary.LabelSampler(target, sampler_name, reach_for(rule, 3))
    drawn = sampler.trace(np.full(20_000, beta), np.full(20_000, 5), np.random.default_rng(1))[:, 0]
    values = naive.agreements(dense(rows, rule, reach_for(rule, 3))[0], naive.all_labellings(10, 2))
    batches = drawn.reshape(100, -1).mean(axis=1)
    return abs(batches.mean() - softmax(true_beta * values) @ values) / (batches.std() / 10)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sampler", auxiliary.LABEL_SAMPLERS)
def test_label_samplers_draw_from_the_model(sampler, rule):
    assert agreement_z(sampler, rule, 1.0, 1.0) < 4
    assert agreement_z(sampler, rule, 1.05, 1.0) > 4


def test_a_perfect_draw_that_cannot_coalesce_stops():
    rows = Rows(np.arange(2000.0)[:, None], np.arange(2000) % 2, np.ones(2000, int), 2)
    sampler = auxiliary.LabelSampler(Target(build_graph(rows, "euclidean", 2), NEAREST, 2, None), "perfect", 2)
    with pytest.raises(InputError, match=r"did not coalesce.*--aux-sampler cluster"):
        sampler.trace(np.array([900.0]), np.array([1]), np.random.default_rng(1))
