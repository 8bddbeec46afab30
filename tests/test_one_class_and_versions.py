"""Validating a model of one class, and comparing versions of a model on a test table."""

import numpy as np
import pytest
from sklearn import metrics

import knnbayes
from tests.support import blobs, write_table
from tests.test_report import section


def three_kinds(path, rows, seed):
    """Class b is just like a, and c lies far from both."""
    points, labels = blobs(rows, 2, 3, seed, apart=0)
    return write_table(path, points + 9 * (labels == "c")[:, None], labels)


def test_crossval_rejects_its_own_class_at_the_rate_and_a_distant_one_always(cli):
    command = "crossval", three_kinds("t.csv", 600, 0), "--model", "knn", "--one-class", "a", "--seed", 1
    usual, strict = cli(*command), cli(*command, "--reject", 0.3, "--folds", 3, "--repeats", 2)
    assert list(usual.rows[0]) == ["model", "class", "rows", "rejected", "rejected_lower", "rejected_upper"]
    for result, rate in (usual, 0.05), (strict, 0.3):
        assert [(row["class"], row["rows"]) for row in result.rows] == [("a", "200"), ("b", "200"), ("c", "200")]
        (own, alike, far), lower, upper = result.numbers("rejected").T
        standard_error = np.sqrt(rate * (1 - rate) / 200)
        assert abs(own - rate) < 2 * standard_error and abs(alike - rate) < 4 * standard_error and far == 1
        assert lower[0] < rate < upper[0]
    library = knnbayes.crossval("t.csv", models=knnbayes.Settings(model="knn"), one_class="a", seed=1)
    assert library["rejected"] == pytest.approx(usual.numbers("rejected")[:, 0])


def test_replicates_are_held_out_together():
    """A row's own replicates would otherwise make every limit far too tight."""
    groups = np.arange(300) // 3
    points = blobs(100)[0][groups] + np.random.default_rng(1).normal(0, 0.01, (300, 2))
    settings = knnbayes.Settings(model="knn", one_class="a")
    found = knnbayes.crossval(points, ["a"] * 300, settings, groups=groups, reject=0.2, seed=1)
    assert found["rejected"] == pytest.approx([0.2], abs=0.05)


def test_the_report_of_one_class_rejects_as_predict_does(cli, refused):
    cli("fit", three_kinds("t.csv", 150, 0), "--one-class", "a", "--model", "knn", "-o", "m.h5")
    cli("report", "m.h5", "--test", three_kinds("q.csv", 90, 1), "--reject", 0.2)
    novel = np.array([row["novel"] == "yes" for row in cli("predict", "m.h5", "q.csv", "--reject", 0.2).rows])
    for name, share in zip("abc", novel.reshape(30, 3).mean(axis=0), strict=True):
        assert f" {name} 30 {share:.1%} " in section("m.html", "rejections")
    cli("report", "m.h5", "--seed", 1)
    (own,) = cli("crossval", "m.h5", "--seed", 1).rows
    summary = section("m.html", "summary")
    assert f"It rejected {float(own['rejected']):.1%}" in summary and "No row of another class" in summary

    assert "--sensitivity needs class probabilities" in refused("report", "m.h5", "--sensitivity", 0.9)
    assert "only one table" in refused("crossval", "m.h5", "--confusion", "c.csv")
    assert "--one-class" in refused("crossval", "t.csv", "--reject", 0.1)
    assert "--one-class" in refused("plot", "m.h5")


def test_versions_of_a_model_are_compared_on_the_rows_that_neither_has_seen(cli, refused):
    points, labels = blobs(100)
    for name, rows in ("old", slice(30)), ("new", slice(20, 60)):
        cli("fit", write_table("t.csv", points[rows], labels[rows]), "--model", "logistic", "-o", f"{name}.h5")
    assert "--test" in refused("summary", "old.h5", "new.h5")
    table = write_table("all.csv", points, labels)
    found = cli("summary", "old.h5", "new.h5", "--test", table, "--format", "json").json
    for row in found:
        probabilities = knnbayes.load(row["file"]).predict(points[60:]).probabilities
        assert row["rows"] == 40 and row["log_score"] == pytest.approx(-metrics.log_loss(labels[60:], probabilities))
        assert row["error"] == pytest.approx(np.mean(probabilities.argmax(axis=1) != (labels[60:] == "b")))
    assert sum(row["log_score_gap"] for row in found) == pytest.approx(-np.ptp([row["log_score"] for row in found]))
    assert knnbayes.compare([knnbayes.load("old.h5"), knnbayes.load("new.h5")], table) == found
    assert " 70 " in cli("summary", "old.h5", "--test", table).out
    assert "training did not have" in refused("summary", "old.h5", "new.h5", "--test", "t.csv")
