"""Groups, copies of rows, unseen classes and other class shares."""

import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

import knnbayes
from knnbayes.estimator import BayesianNeighborsClassifier
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.weights import GAUSSIAN, NEAREST, observed_votes, weights_at
from knnbayes.uncertainty.conformal import HeldOut, least_usual
from knnbayes.uncertainty.novelty import nearest_distances
from knnbayes.uncertainty.per_group import fit_pool
from knnbayes.uncertainty.prevalence import estimate_shares
from tests import naive
from tests.support import MODELS, blobs, write_table

KNN = knnbayes.Settings(model="knn")


def scans(groups, each=3, apart=0.0, noise=0.05, features=4, seed=0):
    """Several rows of each sample. With `apart` at 0, the class has nothing to do with the features."""
    centres, labels = blobs(groups, features, apart=apart, seed=seed)
    names = np.repeat([f"s{seed}-{number}" for number in range(groups)], each)
    points = np.repeat(centres, each, axis=0) + np.random.default_rng([seed, 1]).normal(
        0, noise, (len(names), features)
    )
    return points, np.repeat(labels, each), names


def write_scans(path, points, labels, names):
    cells = [[name, *point] for name, point in zip(names, points.tolist(), strict=True)]
    return write_table(path, np.array(cells, object), labels, ["oil", *"wxyz"])


@given(st.integers(0, 10**6), st.sampled_from(["nearest", "gaussian"]), st.integers(1, 4))
def test_a_rows_own_group_is_never_among_its_neighbours(seed, rule, reach):
    rng = np.random.default_rng(seed)
    points, labels, groups = rng.integers(3, size=(12, 2)) * 1.0, rng.integers(3, size=12), rng.permutation(12) % 4
    order = np.lexsort([groups, labels, *points.T])
    rows = Rows(points[order], labels[order], rng.integers(1, 3, 4)[groups[order]], 3, 1e-12, groups[order])
    graph, each = (
        build_graph(rows, "euclidean", reach if rule == "nearest" else 12),
        np.repeat(np.arange(12), rows.copies),
    )
    weights = weights_at(graph, NEAREST if rule == "nearest" else GAUSSIAN, float(reach))
    slow = naive.weights(rows.points[each], rule, reach, origins=rows.groups[each])
    fields = observed_votes(graph, weights, 3, True)[graph.site_of_row[each]]
    assert fields == pytest.approx(naive.votes(slow, rows.labels[each], 3), abs=1e-5)
    apart = np.where(rows.groups[:, None] == rows.groups, np.inf, cdist(rows.points, rows.points))
    assert nearest_distances(rows, "euclidean") == pytest.approx(apart.min(axis=1))


@pytest.mark.parametrize("model", MODELS)
def test_labels_shuffled_between_groups_are_not_learned(cli, model):
    table, name = write_scans("t.csv", *scans(60)), f"{model}:pseudo" if model in ("dnn", "bknn") else model
    (honest,) = cli("crossval", table, "--group", "oil", "--model", name, "--folds", 4, "--seed", 1).rows
    assert abs(float(honest["error"]) - 0.5) < 2.5 * max(float(honest["error_se"]), 0.04)
    leaky = cli("crossval", table, "--drop", "oil", "--independent", "--model", name, "--folds", 4, "--seed", 1)
    assert float(leaky.rows[0]["error"]) < 0.2


def test_the_names_and_order_of_groups_change_nothing():
    points, labels, names = scans(20, apart=1)
    order, renamed = np.random.default_rng(0).permutation(60), np.array([f"{99 - int(name[3:])}x" for name in names])
    first = knnbayes.fit(points, labels, groups=names, seed=1).predict(points)
    second = knnbayes.fit(points[order], labels[order], groups=renamed[order], seed=1).predict(points)
    assert np.array_equal(first.probabilities, second.probabilities)


def test_bootstrap_intervals_follow_the_groups_and_not_the_rows():
    points, labels, names = scans(30, each=10, apart=0.6, noise=1e-3)
    widths = []
    for chosen, groups in ((slice(None), names), (slice(None, None, 10), None)):
        model = knnbayes.fit(points[chosen], labels[chosen], KNN, groups=groups, seed=1)
        booted = model.bootstrap(blobs(50, 4, seed=1)[0], replicates=60, seed=1)
        widths.append((booted.upper - booted.lower).mean())
    assert widths[0] == pytest.approx(widths[1], rel=0.3)


@pytest.mark.parametrize(
    ("groups", "cause"), [("aabbccaabbcc", "3 groups, and at least 4"), ("aaabbbcccddd", "each class one group")]
)
def test_too_few_groups_are_refused(groups, cause):
    with pytest.raises(knnbayes.InputError, match=cause):
        knnbayes.fit(np.arange(12.0)[:, None] ** 2, list("wwwxxxyyyzzz"), groups=list(groups))


def noise_table(kind, rng):
    return rng.normal(size=(150, 3)).round(2) if kind == "numbers" else rng.integers(5, size=(150, 3)) * 1.0


@pytest.mark.parametrize(("kind", "repeated"), [("numbers", "all"), ("levels", "all"), ("numbers", "one class")])
def test_copies_are_held_out_together(caplog, kind, repeated):
    caplog.set_level(logging.INFO, "knnbayes")
    rng = np.random.default_rng(0)
    points, labels = noise_table(kind, rng), np.arange(150) % (2 if repeated == "all" else 3) == 0
    rows = np.r_[np.arange(150), np.flatnonzero(labels | (repeated == "all"))]
    scores = knnbayes.crossval(points[rows], labels[rows], [KNN], seed=1)
    assert scores["error"][0] > 0.5 - 2.5 * scores["error_se"][0] and "repeat others" in caplog.text
    separate = knnbayes.crossval(points[rows], labels[rows], [KNN], groups=np.arange(len(rows)), seed=1)
    assert separate["error"][0] < 0.33


@pytest.mark.parametrize("coding", ["levels", "indicators", "balanced"])
def test_rows_that_repeat_by_chance_or_design_are_left_alone(caplog, coding):
    caplog.set_level(logging.INFO, "knnbayes")
    levels = np.indices((3, 3, 3)).reshape(3, -1).T.repeat(8, axis=0)
    levels = levels if coding == "balanced" else np.random.default_rng(0).integers(3, size=(400, 3))
    points = np.eye(3)[levels].reshape(len(levels), -1) if coding == "indicators" else levels
    assert knnbayes.crossval(points, levels.sum(axis=1) % 3, [KNN], seed=1)["error"][0] == 0
    assert "repeat others" not in caplog.text and "near copies" not in caplog.text


def test_one_answer_for_each_group_with_all_the_options(cli, refused):
    cli("fit", write_scans("t.csv", *scans(200, apart=1, noise=1)), "--group", "oil", "--model", "pknn", "--seed", 1)
    points, labels, names = scans(200, apart=1, noise=1, seed=1)
    order = np.random.default_rng(0).permutation(600)
    options = ["--interval", "posterior", "--sets", "--level", 0.8, "--novelty", "--explain", 2]
    by_row = cli("predict", "t.pknn.h5", write_scans("q.csv", points[order], labels[order], names[order]))
    pooled = cli("predict", "t.pknn.h5", "q.csv", "--per-group", *options)
    truth = dict(zip(names, labels, strict=True))
    assert [row["oil"] for row in pooled.rows] == list(dict.fromkeys(names[order]))
    errors = [
        np.mean([row["prediction"] != truth[name] for row, name in zip(rows, ids, strict=True)])
        for rows, ids in ((pooled.rows, dict.fromkeys(names[order])), (by_row.rows, names[order]))
    ]
    assert errors[0] < errors[1] and f"error {errors[0]:.4f}" in pooled.err
    assert np.mean([truth[row["oil"]] in row["set"] for row in pooled.rows]) == pytest.approx(0.8, abs=0.1)
    assert (pooled.numbers("lower_") <= pooled.numbers()).all() and 0.35 < pooled.numbers("novelty").mean() < 0.65
    assert "add the column 'oil'" in refused(
        "predict", "t.pknn.h5", write_table("p.csv", points, None, "wxyz"), "--per-group"
    )


@pytest.mark.parametrize("correlation", [0.0, 0.5, 1.0])
def test_scans_count_by_their_correlation(correlation):
    """Log likelihood ratios of normal scans whose errors have this correlation, for which the pooling rule is exact."""
    rng, units = np.random.default_rng(0), np.repeat(np.arange(20_000), 3)
    errors = correlation**0.5 * rng.normal(size=20_000)[units] + (1 - correlation) ** 0.5 * rng.normal(size=60_000)
    second = expit(units % 2 - 0.5 + errors)
    pool = fit_pool(HeldOut(np.c_[1 - second, second], units % 2, units, np.ones(60_000)), np.full(2, 0.5))
    assert pool.correlation == pytest.approx(correlation, abs=0.11)


def test_identical_scans_and_groups_of_mixed_class_are_not_multiplied():
    points, labels, names = scans(40, apart=1, noise=1)
    queries = np.repeat(points[:4], 3, axis=0)
    for groups in (None, np.arange(120) % 15):
        model = knnbayes.fit(points, labels, KNN, groups=groups, seed=1)
        pooled = model.predict(queries, per_group=True, groups=names[:12])
        assert pooled.groups == tuple(names[:12:3])
        assert pooled.probabilities == pytest.approx(model.predict(points[:4]).probabilities)


@given(st.integers(1, 60), st.integers(1, 5), st.floats(0.5, 0.99))
def test_a_threshold_counts_groups_and_not_rows(count, each, level):
    scores, rank = np.arange(count * 1.0), int((1 - level) * (count + 1) + 1e-9)
    alone = least_usual(scores, np.arange(count), np.ones(count), level)
    assert alone == (rank - 1 if rank else -np.inf)
    assert least_usual(scores.repeat(each), np.arange(count).repeat(each), np.ones(count * each), level) == alone


def test_an_unseen_class_off_the_correlations_is_rejected(cli):
    def ribbon(count, seed, offset=0.0):
        points, labels = blobs(count, 6, seed=seed, apart=2)
        return points[:, :1] + 0.05 * (points - points.mean(axis=1, keepdims=True)) + offset * np.eye(6)[1], labels

    cli("fit", write_table("t.csv", *ribbon(200, 0)), "--seed", 1)
    usual = cli("predict", "t.auto.h5", write_table("q.csv", *ribbon(1000, 1)), "--reject", 0.1, "--novelty")
    assert list(usual.rows[0])[-1] == "novel" and "Rejected" in usual.err
    assert np.mean([row["novel"] == "yes" for row in usual.rows]) == pytest.approx(0.1, abs=0.05)
    assert all((row["prediction"] == "") == (row["novel"] == "yes") for row in usual.rows)
    foreign = cli("predict", "t.auto.h5", write_table("q.csv", ribbon(50, 2, 0.35)[0]), "--reject", 0.1)
    assert np.mean([row["novel"] == "yes" for row in foreign.rows]) > 0.9


def test_a_gap_does_not_pass_for_novelty():
    points, labels = blobs(600, 6, apart=2)
    points = points[:, :1] + 0.1 * (points - points.mean(axis=1, keepdims=True))
    points[300:, 2] = np.nan
    assert knnbayes.fit(points[:300], labels[:300], seed=1).predict(points[300:], reject=0.05).novel.mean() < 0.1


def test_a_change_outside_the_training_rows_span_is_novel():
    rng, grid, labels = np.random.default_rng(0), np.linspace(0, 1, 200), np.arange(60) % 2
    spectra = rng.normal(size=(60, 5)) @ np.cos(np.arange(5)[:, None] * 3 * grid) + labels[:, None] * (grid < 0.2)
    spectra += rng.normal(0, 0.01, spectra.shape)
    model = knnbayes.fit(spectra[:40], labels[:40], seed=1)
    assert model.predict(spectra[40:], reject=0.05).novel.mean() <= 0.2
    assert model.predict(spectra[40:] + 0.1 * (abs(grid - 0.8) < 0.02), reject=0.05).novel.all()


def test_given_shares_move_everything_by_bayes_rule(cli, refused, models):
    query = write_table("q.csv", np.random.default_rng(0).uniform(-0.5, 1, (200, 2)))
    Path("costs.yaml").write_text("1: {0: 9}\n")
    command = ["predict", models("dnn"), query, "--interval", "confidence", "--costs", "costs.yaml"]
    before, after = cli(*command), cli(*command, "--prevalence", "1=5%")
    rows = knnbayes.load(models("dnn")).summary()["class_rows"]
    for column, tolerance in (("p_1", 1e-7), ("lower_1", 0.02), ("upper_1", 0.02)):
        moved = expit(logit(before.numbers(column)) + logit(0.05) - np.log(rows[1] / rows[0]))
        assert after.numbers(column) == pytest.approx(moved, abs=tolerance)
    assert [row["prediction"] for row in after.rows] == list(np.where(after.numbers("p_1")[:, 0] > 0.1, "1", "0"))
    for shares, cause in (
        (["2=0.1"], "'2' is not a class"),
        (["1=5"], "from 0 to 1"),
        (["0=0.5", "1=0.2"], "add up to 0.7"),
        (["0.1"], "each class with its share"),
        (["1=0.1", "1=0.2"], "twice"),
    ):
        assert cause in refused(*command, *(f"--prevalence={share}" for share in shares))


def test_a_case_control_model_is_calibrated_and_covers_in_the_population(caplog):
    rng, trained = np.random.default_rng(0), np.arange(1000) % 2
    model, used = knnbayes.fit(rng.normal(2.0 * trained)[:, None], trained, seed=1), (np.arange(4000) % 20 == 0) * 1
    batch = rng.normal(2.0 * used)[:, None]
    given_ = model.predict(batch, prevalence={"1": 0.05}, sets=True, level=0.98, by_class=False)
    assert model.predict(batch).probabilities[:, 1].mean() > 0.2
    assert given_.probabilities[:, 1].mean() == pytest.approx(0.05, abs=0.015)
    assert given_.sets[np.arange(4000), used].mean() == pytest.approx(0.98, abs=0.01)
    with caplog.at_level(logging.INFO, "knnbayes"):
        _, lower, upper = model.predict(batch, prevalence="estimate").prevalence["1"]
    assert 0 < lower < 0.05 < upper < lower + 0.1 and "Estimated share of '1'" in caplog.text


def test_the_interval_of_a_share_covers_though_the_model_is_too_sure():
    def cases(labels, rng):
        second = expit(5 * (rng.normal(1.5 * labels) - 0.5))
        return np.c_[1 - second, second]

    covered, labels = [], np.arange(200) % 2
    for rng in map(np.random.default_rng, range(40)):
        held_out = HeldOut(cases(labels, rng), labels, np.arange(200), np.ones(200))
        batch = cases(rng.random(500) < 0.2, rng)
        _, lower, upper = estimate_shares(batch, np.arange(500), held_out, np.full(2, 0.5), 0.95)[:, 1]
        covered.append([lower <= 0.2 <= upper, upper - lower])
    coverage, width = np.mean(covered, axis=0)
    assert coverage >= 0.9 and width < 0.4


def test_the_estimator_takes_the_same_options():
    points, labels, names = scans(40, apart=2, noise=0.5)
    estimator = BayesianNeighborsClassifier("knn", random_state=1).fit(points, labels, groups=names)
    assert estimator.predict_proba(points, per_group=True, groups=names).shape == (40, 2)
    assert (
        estimator.predict_proba(points, prevalence={"b": 0.01})[:, 1].mean()
        < estimator.predict_proba(points)[:, 1].mean()
    )
    assert estimator.predict(points[:2] + np.array([[0], [50]]), reject=0.1).tolist() == [labels[0], None]


@pytest.mark.parametrize("options", [{"model": "knn"}, {"model": "bknn", "method": "pseudo", "k": 5}])
def test_the_class_totals_of_an_explanation_lead_to_the_probability(options):
    points, labels = blobs(60)
    model = knnbayes.fit(points, labels, knnbayes.Settings(**options), seed=1)
    prediction = model.predict(blobs(40, seed=1)[0], explain=3)
    columns, lead = prediction.columns(), np.diff(prediction.explanation.class_weights)[:, 0]
    assert list(columns)[-3:] == ["neighbours_weight", "weight_a", "weight_b"]
    assert (
        columns["weight_a"] + columns["weight_b"] == pytest.approx(1) and columns["neighbours_weight"].max() <= 1 + 1e-9
    )
    if calibration := model.summary()["calibration"]:
        assert columns["p_b"] == pytest.approx(expit(np.diff(calibration["intercepts"]) + calibration["slope"] * lead))
    else:
        assert np.array_equal(np.sign(lead.round(9)), np.sign((columns["p_b"] - 0.5).round(9)))
