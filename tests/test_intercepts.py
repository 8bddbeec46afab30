"""`--intercepts`: against enumeration and class counts, through every command, and when they are the default."""

import functools
from pathlib import Path

import h5py
import numpy as np
import pytest

import knnbayes
from tests import naive
from tests.clumps import clumps
from tests.support import SAMPLES, blobs, write_table
from tests.test_posteriors import discrepancies, matches

POINTS = np.array([[0, 0], [0, 0], [1, 0], [0, 1], [1, 2], [2, 2], [3, 2], [3, 3], [3, 0]], float)
LABELS = {2: np.array([1, 1, 1, 0, 1, 1, 0, 0, 1]), 3: np.array([2, 2, 2, 0, 2, 2, 0, 0, 1])}
QUERIES = np.array([[1, 1], [0, 0], [2.4, 2.3]])


@functools.cache
def enumerated(model, classes, exact, sd=2.0):
    rule, reaches = (
        ("gaussian", 0.4 * 5 ** ((np.arange(12) + 0.5) / 12)) if model == "dnn" else ("nearest", [1, 2, 3, 4])
    )
    return naive.posterior_with_intercepts(
        POINTS, LABELS[classes], QUERIES, rule, np.array(reaches), 2, exact, model != "pknn", sd
    )


def fit(model, classes, **more):
    prior = {"rho_min": 0.4, "rho_max": 2} if model == "dnn" else {"k_max": 4}
    settings = knnbayes.Settings(model=model, intercepts=True, scale="none", beta_max=2, draws=1500, **prior, **more)
    return knnbayes.fit(POINTS, LABELS[classes], settings, seed=1, jobs=1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "method"),
    [("dnn", "auto"), ("bknn", "auto"), ("dnn", "exchange"), ("bknn", "moller"), ("dnn", "pseudo"), ("pknn", "auto")],
)
def test_the_posterior_and_the_predictions_agree_with_enumeration(model, method, classes):
    exact = method != "pseudo" and model != "pknn"
    errors = discrepancies(fit(model, classes, method=method), QUERIES, enumerated(model, classes, exact))
    assert matches(errors), errors


def test_the_harness_rejects_another_prior_and_another_likelihood():
    model = fit("bknn", 3)
    assert not matches(discrepancies(model, QUERIES, enumerated("bknn", 3, True, sd=1.0)))
    assert not matches(discrepancies(model, QUERIES, enumerated("bknn", 3, False)))


def test_ten_classes_near_the_jump_agree_with_the_sum_over_class_counts():
    table = clumps(100, 10, [0.9, 0])
    model = knnbayes.fit(table.points, table.labels, table.settings(intercepts=True, draws=250), seed=1, jobs=1)
    shifts, ratios = table.intercept_errors(model, steps=200)
    assert np.abs(shifts).max() < 0.35 and np.abs(np.log(ratios)).max() < 0.3, (shifts, ratios)


def random_labels():
    rng = np.random.default_rng(0)
    return write_table("t.csv", rng.normal(size=(120, 2)), rng.permutation(["a"] * 96 + ["b"] * 24))


def test_random_labels_in_unequal_shares_get_intercepts_by_default(cli):
    table = random_labels()
    err = cli("fit", table, "--model", "bknn", "--seed", 1).err
    assert "Each class has an intercept. --no-intercepts" in err and "Warning" not in err
    summary = cli("summary", "t.bknn.h5", "--format", "json").json
    assert summary["parameters"]["beta"]["lower"] < 0.15 and summary["method"] == "reweighting"
    assert cli("predict", "t.bknn.h5", table).numbers()[:, 0].mean() == pytest.approx(0.8, abs=0.03)
    write_table("new.csv", *blobs(4))
    assert "which has no intercepts" in cli("predict", "t.bknn.h5", "new.csv", "--joint", "--seed", 1).err


@pytest.mark.parametrize(("option", "warns"), [("--no-intercepts", False), ("--evidence", True)])
def test_the_papers_model_explains_unequal_shares_by_beta(cli, option, warns):
    err = cli("fit", random_labels(), "--model", "bknn", "--k-max", 10, option, "--seed", 1).err
    assert ("leave out --evidence" in err) == warns
    parameters = cli("summary", "t.bknn.h5", "--format", "json").json["parameters"]
    assert list(parameters) == ["beta", "k"] and parameters["beta"]["lower"] > 0.8


def test_equal_classes_and_well_separated_unequal_ones_keep_the_papers_model(cli):
    points, names = blobs(120, apart=4)
    unequal = (names == "a") | (np.arange(120) < 40)
    for table in (SAMPLES / "train.csv", SAMPLES / "iris.csv", write_table("t.csv", points[unequal], names[unequal])):
        assert "intercept" not in cli("fit", table, "--model", "dnn", "--method", "pseudo").err


def test_every_command_takes_them_whatever_the_classes_are_called(cli):
    points, letters = blobs(45, classes=3)
    names = {"a": "z/1", "b": "50%", "c": "$x^$ é"}
    kept = (letters == "a") | (np.arange(45) < 21)
    table = write_table("t.csv", points[kept], [names[letter] for letter in letters[kept]])
    options = "--model", "bknn", "--method", "pseudo", "--intercepts", "--draws", 100, "--seed", 1
    assert "intercept_z/1 = " in cli("fit", table, *options, "-o", "m.h5").err
    model = knnbayes.load("m.h5")
    parameters = ["beta", "k", *(f"intercept_{name}" for name in model.classes)]
    assert list(model.draws) == list(model.summary()["parameters"]) == parameters
    assert sum(model.draws[name] for name in parameters[2:]) == pytest.approx(0)
    assert all(figures["ess"] for figures in model.summary()["parameters"].values())
    with h5py.File("m.h5") as file:
        assert file["posterior/intercept_z%2F1"][()] == pytest.approx(model.draws["intercept_z/1"])

    assert "intercept_50%" in cli("summary", "m.h5").out
    assert cli("predict", "m.h5", table, "--interval", "posterior").numbers().sum(axis=1) == pytest.approx(1)
    assert list(cli("simulate", "labels", "m.h5", "--draws", 5).rows[0])[1:6] == parameters
    assert len(cli("crossval", table, *options, "--folds", 2, "--repeats", 1).rows) == 1
    assert len(cli("bootstrap", "m.h5", table, "--replicates", 10, "--seed", 1).rows) == kept.sum()
    cli("plot", "m.h5", "-o", "m.svg")
    assert "Intercept" in Path("m.svg").read_text()


def test_simulated_labels_follow_the_intercepts(cli):
    rng = np.random.default_rng(0)
    table = write_table("t.csv", rng.normal(size=(60, 2)), rng.permutation(list("b" * 40 + "c" * 15 + "a" * 5)))
    cli("fit", table, "--model", "bknn", "--k", 2, "--method", "pseudo", "--intercepts", "--seed", 1, "-o", "m.h5")
    rows = cli("simulate", "labels", "m.h5", "--draws", 100, "--sweeps", 10, "--seed", 1).rows
    labels = np.array([[label for name, label in row.items() if name.startswith("row_")] for row in rows])
    assert [np.mean(labels == name) for name in "abc"] == pytest.approx(np.array([5, 40, 15]) / 60, abs=0.06)


def test_neither_the_threads_nor_the_names_of_the_classes_matter():
    settings = knnbayes.Settings(model="dnn", intercepts=True, draws=30)
    one = knnbayes.fit(POINTS, LABELS[3], settings, seed=1, jobs=1).draws
    two = knnbayes.fit(POINTS, 2 - LABELS[3], settings, seed=1, jobs=2).draws
    assert np.array_equal(one["beta"], two["beta"]) and np.array_equal(one["intercept_0"], two["intercept_2"])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--model", "knn"], "is for --model dnn, bknn or pknn"),
        (["--model", "dnn", "--evidence"], "needs Z itself"),
        (["--model", "dnn", "--method", "microcanonical"], "no room for more parameters"),
        (["--model", "dnn", "--method", "path"], "no room for more parameters"),
        (["--model", "dnn", "--aux-sampler", "perfect"], "treats all classes alike"),
    ],
)
def test_what_cannot_take_them_says_why(refused, options, reason):
    assert reason in refused("fit", SAMPLES / "iris.csv", "--intercepts", *options)
