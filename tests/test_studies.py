"""Splits, `bootstrap` and `simulate`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from knnbayes.features.dataset import arrange
from knnbayes.features.inner_folds import inner_folds
from knnbayes.features.rows import Rows
from knnbayes.features.splits import Splits, resample
from knnbayes.studies.scenarios import load_scenario
from knnbayes.tables.training import read_training
from tests import naive
from tests.support import MODELS, SAMPLES, blobs, read_rows, write_table


def training_of(labels, groups=None):
    """Rows in the order given. `groups` are numbered from 0 without gaps."""
    rows = np.arange(len(labels))
    classes, labels = np.unique(labels, return_inverse=True)
    template = arrange(read_training(rows[:, None] * 1.0, labels=rows % 2))
    return replace(template, labels=labels, class_codes=np.arange(len(classes)), groups=groups)


@given(st.lists(st.integers(0, 3), min_size=8, max_size=60), st.integers(2, 7), st.integers(0, 99))
def test_splits_are_stratified(labels, size, seed):
    labels = np.array(labels)
    training = training_of(labels)
    folds = np.array([Splits(size, 1).tested(training, seed, fold) for fold in range(size)])
    taught = ~Splits(1, 1, size).tested(training, seed, 0)
    assert (folds.sum(axis=0) == 1).all() and taught.sum() == size
    for members in (labels == label for label in range(4)):
        assert np.ptp(folds[:, members].sum(axis=1)) <= 1
        assert abs(taught[members].sum() - size * members.mean()) < 1


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 11)), min_size=20, max_size=60), st.integers(0, 99))
def test_no_split_or_resample_divides_a_group(rows, seed):
    labels, groups = np.transpose([*rows, (0, 20), (1, 21), (2, 22)])
    groups = np.unique(groups, return_inverse=True)[1]
    training = training_of(labels, groups)
    folds = [Splits(3, 1).tested(training, seed, fold) for fold in range(3)]
    inner = inner_folds(Rows(groups[:, None] * 1.0, labels, np.ones_like(labels), 3, 0.0, groups), seed, 10, 20).folds
    taught, copies = (
        ~Splits(1, 1, 9).tested(training, seed, 0),
        resample(training, np.random.default_rng(seed)),
    )
    assert (np.sum(folds, axis=0) == 1).all() and all(map(np.any, folds)) and 0 < taught.sum() < len(labels)
    for part in (*folds, inner, taught, copies):
        assert len(set(zip(groups, part, strict=True))) == len(set(groups))


@pytest.mark.parametrize("model", MODELS)
def test_bootstrap_encloses_the_models_own_prediction(cli, models, model):
    queries = write_table("q.csv", [[0.3, 0.5], [-0.3, 0.9]])
    command = ["bootstrap", models(model), queries, "--replicates", 8, "--seed", 1]
    result = cli(*command, "--jobs", 2)
    lower, p, upper = (result.numbers(prefix) for prefix in ("lower_", "p_", "upper_"))
    assert np.array_equal(p, cli("predict", models(model), queries).numbers())
    assert (lower <= p).all() and (p <= upper).all() and (upper - lower)[0, 0] > 0.05
    assert result.out == cli(*command, "--jobs", 1).out


def test_simulated_data_follow_their_scenario(cli):
    Path("s.yaml").write_text(
        "classes:\n  no: {share: 0.8, variance: [[2, 1], [1, 1]], means: [[0, 0]]}\n"
        "  01: {share: 0.2, variance: 5e-1, means: [[1, 1], [-2, 0]]}\n"
    )
    result = cli("simulate", "data", "--scenario", "s.yaml", "--rows", 20_000, "--truth", "--seed", 1)
    points, first = result.numbers("x"), np.array([row["class"] == "no" for row in result.rows])
    assert first.mean() == pytest.approx(0.8, abs=0.01)
    assert np.cov(points[first].T) == pytest.approx(np.array([[2, 1], [1, 1]]), abs=0.08)
    own = 0.8 * multivariate_normal([0, 0], [[2, 1], [1, 1]]).pdf(points)
    other = sum(0.1 * multivariate_normal(mean, 0.5).pdf(points) for mean in ([1, 1], [-2, 0]))
    assert result.numbers("p_no")[:, 0] == pytest.approx(own / (own + other), abs=1e-7)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("{means: [[1]]}", "same number of features"),
        ("{means: [[1, 1]], variance: -1}", "positive"),
        ("{means: [[1, 1]], varience: 1}", "did you mean 'variance'"),
        ("{means: [[1, 1]], share: 2}", "add up to 1"),
        ("{means: [[1, x]]}", "finite numbers"),
    ],
)
def test_a_wrong_scenario_is_refused(refused, second, cause):
    Path("s.yaml").write_text(f"classes: {{a: {{means: [[0, 0]]}}, b: {second}}}")
    assert cause in refused("simulate", "data", "--scenario", "s.yaml")


def test_the_ripley_grid_has_the_stated_probabilities():
    scenario = load_scenario("ripley")
    assert scenario.truth(scenario.points)[:, 1] == pytest.approx([0.05, 0.15, 0.3, 0.45, 0.55, 0.7, 0.85, 0.95] * 20)


def test_the_sample_tables_are_the_stated_simulations(cli):
    for name, rows, seed in (("train.csv", 250, 1), ("test.csv", 1000, 2)):
        assert cli("simulate", "data", "--rows", rows, "--seed", seed).out == (SAMPLES / name).read_text()


def test_labellings_are_written_with_their_own_agreement(cli, refused, models):
    points, labels = blobs(30)
    cli("fit", write_table("t.csv", points, labels), "--model", "bknn", "--scale", "none", "--seed", 1)
    result = cli("simulate", "labels", "t.bknn.h5", "--draws", 50, "--seed", 1)
    for row in result.rows:
        both = np.array([[row[f"row_{number}"] for number in range(1, 31)], labels])
        expected = naive.agreements(naive.weights(points, "nearest", int(row["k"])), both)
        assert [float(row["agreement"]), float(row["observed_agreement"])] == pytest.approx(expected, abs=1e-4)
    assert "observed agreement" in result.err and "Warning" not in result.err
    assert "only dnn and bknn" in refused("simulate", "labels", models("pknn"))


def test_posterior_intervals_undercover_and_the_others_do_not(cli):
    names = ["bknn:pseudo:posterior", "bknn:pseudo:doubled", "bknn:pseudo:confidence", "knn:bootstrap"]
    options = ["--repeats", 12, "--replicates", 60, "--seed", 1, "--per-point", "points.csv"]
    result = cli("simulate", "coverage", *(f"--estimator={name}" for name in names), *options)
    assert ",".join(result.rows[0]) == "estimator,coverage,coverage_p10,length,length_ratio,interval_score,rmse"
    posterior, doubled, confidence, bootstrap = coverage = [float(row["coverage"]) for row in result.rows]
    assert posterior < 0.65 < doubled < 0.9 < min(confidence, bootstrap)
    points = read_rows(Path("points.csv").read_text())
    assert np.reshape([float(row["coverage"]) for row in points], (4, 160)).mean(axis=1) == pytest.approx(coverage)
