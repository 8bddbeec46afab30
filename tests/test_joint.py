"""`predict --joint`, against enumeration."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import knnbayes
from knnbayes.classifiers.potts import inference
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.weights import GAUSSIAN
from knnbayes.samplers.microcanonical import joint
from knnbayes.samplers.microcanonical.joint import ClampedRamps
from knnbayes.samplers.target import Box, Target
from tests import naive
from tests.support import ROOT, SAMPLES, blobs, write_table

REFERENCE = ROOT / "tests" / "reference"
TRAIN, QUERY = REFERENCE / "tiny2_train.csv", REFERENCE / "tiny2_query.csv"
PRIORS = {"dnn": {"beta_max": 4, "rho_min": 0.1, "rho_max": 2}, "bknn": {"beta_max": 4, "k_max": 5}}
RHOS = 0.1 * 20 ** ((np.arange(12) + 0.5) / 12)
POINTS = np.array([[0, 0], [0.3, 0.1], [1, 0.2], [1.2, 0.1], [0.5, 1], [0.4, 1.3], [0.8, 0.5]])
LABELS = np.array([0, 0, 1, 1, 2, 2, 0])
NEW = np.array([[1.1, 1.0], [1.1, 1.0], [0.6, 0.7]])


def fit(*data, model="dnn", groups=None, **options):
    chosen = knnbayes.Settings(model=model, method="pseudo", scale="none", **PRIORS[model] | options)
    return knnbayes.fit(*data, settings=chosen, groups=groups, seed=1, jobs=1)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("joint") / "dnn.h5"
    fit(TRAIN).save(path)
    return path


def enumerated(rule, reaches, origins=None):
    """The three new rows' probabilities, from every labelling of all ten."""
    labellings, betas = naive.all_labellings(10, 3), (np.arange(20) + 0.5) / 5
    fitting, masses = (labellings[:, :7] == LABELS).all(axis=1), 0
    for reach in reaches:
        agreements = naive.agreements(naive.weights(np.vstack([POINTS, NEW]), rule, reach, origins=origins), labellings)
        values, counts = np.unique(agreements.round(9), return_counts=True)
        log_z = logsumexp(np.outer(values, betas), b=counts[:, None], axis=0)
        masses += np.exp(np.outer(agreements[fitting], betas) - log_z).sum(axis=1)
    return np.tensordot(masses / masses.sum(), np.eye(3)[labellings[fitting, 7:]], 1)


@pytest.mark.parametrize("name", ["dnn", "bknn"])
def test_two_classes_agree_with_the_reference(name):
    model, exact = fit(TRAIN, model=name), json.loads((REFERENCE / "tiny2_answers.json").read_text())[f"{name} exact"]
    assert model.predict(QUERY, joint=True).probabilities == pytest.approx(np.array(exact["joint"]), abs=0.02)


@pytest.mark.parametrize(
    ("options", "rule", "reaches"),
    [
        ({}, "gaussian", RHOS),
        ({"model": "bknn"}, "nearest", range(1, 6)),
        ({"model": "bknn", "k": 2, "k_max": None}, "nearest", [2]),
    ],
)
def test_three_classes_agree_with_enumeration(options, rule, reaches):
    model, exact = fit(POINTS, LABELS, **options), enumerated(rule, reaches)
    assert model.predict(NEW, joint=True).probabilities == pytest.approx(exact, abs=0.02)
    assert model.predict(NEW).probabilities != pytest.approx(exact, abs=0.04)


def test_the_stated_error_matches_the_misses(caplog):
    model, exact = fit(POINTS, LABELS, model="bknn"), enumerated("nearest", range(1, 6))
    with caplog.at_level("INFO", "knnbayes"):
        misses = [model.predict(NEW, joint=True, seed=seed, jobs=1).probabilities - exact for seed in range(6)]
    stated = np.array(re.findall(r"a probability is at most about ([\d.]+\d)", caplog.text), float)
    assert 0.4 < np.sqrt(np.mean(np.square(misses), axis=0)).max() / stated.mean() < 1.6


def test_a_row_with_a_gap_is_completed_and_not_given_the_median(cli):
    points, names = blobs(30, apart=8)
    fit(points[1:], names[1:]).save("m.h5")
    query = write_table("q.csv", [[0.2, ""], [8, 8], [0, 0]])
    alone, together = cli("predict", "m.h5", query), cli("predict", "m.h5", query, "--joint", "--seed", 1)
    assert together.rows[0] == alone.rows[0] and together.numbers()[0, 0] > 0.8
    assert "leaves out 1 row with gaps" in together.err


def test_rows_of_one_group_are_not_neighbours():
    groups = [0, 0, 1, 2, 3, 4, 5]
    got = fit(POINTS, LABELS, groups=groups).predict(NEW, joint=True, groups=list("uuv")).probabilities
    assert got == pytest.approx(enumerated("gaussian", RHOS, [*groups, 6, 6, 7]), abs=0.02)
    assert got != pytest.approx(enumerated("gaussian", RHOS, [*groups, 6, 7, 8]), abs=0.04)


@settings(max_examples=20)
@given(st.integers(0, 1_000), st.integers(2, 3), st.integers(1, 5), st.integers(4, 30))
def test_clamped_sweeps_draw_in_proportion_to_a_power_of_the_agreement(seed, classes, hidden, bonds):
    rng = np.random.default_rng(seed)
    points, labels = np.sort(rng.random((8, 1)), axis=0), rng.integers(classes, size=8)
    labels[rng.permutation(8)[:hidden]] = classes
    graph = build_graph(Rows(points, labels, np.ones(8, np.int64), classes + 1), "euclidean", 8)
    ramps = ClampedRamps(
        Target(graph, GAUSSIAN, classes, Box(0, 0, 0, 0)), np.array([0.2]), np.random.SeedSequence(seed)
    )
    labellings = np.tile(labels, (classes**hidden, 1))
    labellings[:, labels == classes] = naive.all_labellings(hidden, classes)
    masses = softmax(bonds * np.log(naive.agreements(naive.weights(points, "gaussian", 0.2), labellings) + 1e-300))
    exact = np.tensordot(masses, np.eye(classes)[labellings], 1)[labels == classes]
    assert ramps.probabilities(np.full((1, 20_000), bonds))[0, labels == classes] == pytest.approx(exact, abs=0.02)


def test_a_clump_far_from_every_label_changes_class_as_a_whole():
    points, names = blobs(20, apart=5)
    clump = 100 + 0.1 * np.random.default_rng(0).normal(size=(40, 2))
    got = fit(points, names).predict(clump, joint=True, extrapolate=True).probabilities
    assert got == pytest.approx(0.5, abs=0.01)


def test_only_the_seed_matters(cli, tiny):
    write_table("reversed.csv", np.loadtxt(QUERY, delimiter=",", skiprows=1)[::-1])
    first = cli("predict", tiny, QUERY, "--joint", "--seed", 1, "--jobs", 1)
    assert cli("predict", tiny, "reversed.csv", "--joint", "--seed", 1, "--jobs", 3).rows[::-1] == first.rows
    assert (
        0 < np.abs(knnbayes.load(tiny).predict(QUERY, joint=True, seed=2).probabilities - first.numbers()).max() < 0.02
    )
    assert all(words in first.err for words in ("seed 1", "beta = ", "Monte Carlo error", "presses"))


def test_what_has_not_converged_is_reported(cli, tiny, monkeypatch):
    monkeypatch.setattr(joint, "_SWEEPS", (1, 1))
    monkeypatch.setattr(inference, "_MOST_LABEL_ERROR", 0.002)
    monkeypatch.setattr(joint, "_BUDGET", 0)
    said = cli("predict", tiny, QUERY, "--joint", "--seed", 1).err
    assert "Warning: The labels have not converged" in said and "Warning: The posterior did not settle" in said


def test_costs_novelty_and_blank_rows_work_with_it(tiny):
    model, rows = knnbayes.load(tiny), np.array([[1.1, 0.3], [np.nan, np.nan], [50, 50]])
    got = model.predict(rows, joint=True, novelty=True, reject=0.2, costs={"a": {"b": 1_000}})
    assert list(got.labels[[0, 2]]) == ["a", None] and got.probabilities[0, 1] > 0.9
    assert got.probabilities[1] == pytest.approx(model.predict(rows).probabilities[1])


def test_what_it_cannot_do_is_refused(refused, models, tiny, monkeypatch):
    for option in ("--interval=posterior", "--sets", "--explain=1", "--per-group", "--prevalence=estimate"):
        assert f"{option.split('=')[0]} needs each row" in refused("predict", tiny, QUERY, "--joint", option)
    for name in ("knn", "pknn"):
        assert "no joint distribution" in refused("predict", models(name), SAMPLES / "test.csv", "--joint")
    monkeypatch.setattr("knnbayes.pipeline.joint.MOST_ROWS", 17)
    assert "at most 17 rows in all, but the model has 14, and the table 4" in refused("predict", tiny, QUERY, "--joint")
