"""Ties, duplicates, tiny tables and useless labels."""

import numpy as np
import pytest

import knnbayes
from knnbayes.classifiers.potts import inference
from tests.support import MODELS, SAMPLES, blobs, write_table


def quick(model):
    return ["--model", model, "--seed", 1, "-o", "m.h5", *["--draws", 100] * (model in ("dnn", "bknn"))]


@pytest.mark.parametrize("model", MODELS)
def test_arrangement_and_names_change_nothing(cli, model):
    rng = np.random.default_rng(0)
    points, order = rng.integers(4, size=(60, 3)) / 10, rng.permutation(60)
    labels = np.where(rng.random(60) < 0.7, (points[:, 0] * 9).astype(int), rng.integers(3, size=60))
    write_table("a.csv", points, np.array(list("abc"))[labels])
    write_table("b.csv", points[order, ::-1], np.array(list("zyx"))[labels[order]], ["x3", "x2", "x1"])
    write_table("q.csv", rng.integers(8, size=(20, 3)) / 20)
    answers = []
    for table in ("a.csv", "b.csv"):
        cli("fit", table, *quick(model))
        answers.append(cli("predict", "m.h5", "q.csv", "--interval", "confidence"))
    for prefix in ("p_", "lower_"):
        assert np.array_equal(answers[0].numbers(prefix), answers[1].numbers(prefix)[:, ::-1])


def test_distances_that_differ_by_rounding_tie(cli):
    cli("fit", write_table("t.csv", [0.1, 0.3, 5], "abb"), *quick("knn"), "--k", 1, "--no-calibrate", "--scale", "none")
    assert cli("predict", "m.h5", write_table("q.csv", [0.2])).numbers().tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("model", ["knn", "bknn", "pknn"])
def test_an_even_split_predicts_the_first_class(cli, model):
    cli("fit", write_table("t.csv", [-1, 1], "ba"), *quick(model), "--k", 2)
    assert cli("predict", "m.h5", write_table("q.csv", [0])).rows == [{"prediction": "a", "p_a": "0.5", "p_b": "0.5"}]


@pytest.mark.parametrize("model", ["knn", "bknn", "dnn", "auto"])
def test_thousands_of_identical_rows(model):
    points, labels = blobs(40)
    points, labels = np.vstack([points, np.full((3000, 2), 9.0)]), [*labels, *"aaab" * 750]
    settings = knnbayes.Settings(model=model, method="pseudo" if model in ("bknn", "dnn") else "auto")
    fitted = knnbayes.fit(points, labels, settings, seed=1)
    assert fitted.predict([[9, 9]]).probabilities[0, 0] == pytest.approx(0.75, abs=0.05)
    if model != "auto":
        assert len(fitted.classifier.neighbour_graph().neighbours) < 2000


def test_no_row_is_its_own_neighbour(cli):
    cli("fit", write_table("t.csv", [0, 0, 5, 5], "abab"), *quick("knn"), "--k", 1)
    assert cli("summary", "m.h5", "--format", "json").json["figures"]["leave_one_out_error"] == 1


def test_large_offsets_keep_small_differences(cli):
    cli(
        "fit",
        write_table("t.csv", [1e9, 1e9 + 1, 1e9 + 3], "aab"),
        *quick("knn"),
        "--k",
        1,
        "--scale",
        "none",
        "--no-calibrate",
    )
    row = cli("predict", "m.h5", write_table("q.csv", [1e9 + 3]), "--explain", 1).rows[0]
    assert (row["prediction"], row["neighbour_1_id"]) == ("b", "3")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("rows", "features"), [(30, 2), (8, 40), (3, 1), (2, 1)])
def test_constant_columns_wide_tables_and_far_queries(cli, model, rows, features):
    points, labels = blobs(rows, features)
    points = np.column_stack([points, np.full(rows, 7)])
    cli("fit", write_table("t.csv", points, labels), *quick(model))
    result = cli(
        "predict",
        "m.h5",
        write_table("q.csv", [points[0], points[0] + 1e6, points[0] - 1e90]),
        "--interval",
        "confidence",
        "--extrapolate",
    )
    assert result.numbers().sum(axis=1) == pytest.approx(1)
    assert (result.numbers("lower_") <= result.numbers()).all() and (result.numbers() <= result.numbers("upper_")).all()
    assert "no basis for the answers to 2 rows" in result.err


@pytest.mark.parametrize("model", MODELS)
def test_rows_that_are_all_alike(cli, model):
    cli("fit", write_table("t.csv", np.ones((12, 2)), "ab" * 6), *quick(model))
    assert cli("predict", "m.h5", "t.csv").numbers() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ("ababa", ["--model", "bknn", "--k-max", 10], "each of the 5 rows has 4 neighbours"),
        ("aaaaa", [], "one class"),
        ("ababa", ["--model", "dnn", "--beta-max", "nan"], "--beta-max must be a number"),
        ("ababa", ["--model", "pknn", "--method", "exchange"], "no joint distribution"),
        ("ababa", ["--model", "knn", "--method", "path"], "no posterior"),
        ("ababa", ["--model", "bknn", "--kernel", "step"], "--kernel is for --model dnn"),
        ("ababa", ["--model", "dnn", "--rho-min", 2, "--rho-max", 1], "must be less than"),
        (
            "ababa",
            ["--model", "auto", "--metric", "learned"],
            "--metric is for --model dnn, bknn, pknn or knn, not auto",
        ),
        ("ababa", ["--model", "tree"], "'tree' is not one of"),
        ("ababa", ["--label", "kind"], "kind"),
        ("ababa", ["--seed", -1], "--seed"),
    ],
)
def test_refusals_name_the_cause(refused, labels, options, cause):
    assert cause in refused("fit", write_table("t.csv", range(5), labels), *options)


def test_a_class_with_one_row(cli):
    points, labels = blobs(21)
    write_table("t.csv", points, [*labels[:20], "lone"])
    result = cli(
        "crossval", "t.csv", "--model", "knn", "--model", "auto", "--folds", 3, "--predictions", "-", "-o", "s.csv"
    )
    assert "class 'lone'" in result.err and result.numbers().shape == (42, 3)
    cli("fit", "t.csv", *quick("knn"))
    result = cli("bootstrap", "m.h5", "t.csv", "--replicates", 20)
    assert "class 'lone'" in result.err and result.numbers("upper_").shape == (21, 3)


def test_random_labels_are_not_learned_from_a_rows_copies(cli):
    rng = np.random.default_rng(1)
    labels = rng.choice(["a", "b"], 200, p=[0.7, 0.3])
    cli("fit", write_table("t.csv", rng.normal(size=(200, 3)), labels), *quick("knn"))
    result = cli("bootstrap", "m.h5", "t.csv", "--replicates", 40, "--level", 0.5, "--seed", 1)
    for prefix in ("lower_a", "p_a", "upper_a"):
        assert np.abs(result.numbers(prefix) - np.mean(labels == "a")).mean() < 0.1


def test_far_apart_clusters_press_on_the_prior(cli):
    assert (
        "beta presses on the prior's bound"
        in cli("fit", write_table("t.csv", *blobs(40, apart=1e3)), *quick("dnn")).err
    )
    for interval in ("posterior", "confidence"):
        assert np.isfinite(cli("predict", "m.h5", "t.csv", "--interval", interval).numbers("lower_")).all()


def test_a_constant_k_is_reported_as_constant(cli):
    err = cli("fit", SAMPLES / "train.csv", "--model", "bknn", "--k-max", 1, "--seed", 1).err
    assert "k is constant at 1" in err and "Warning" not in err
    k = cli("summary", "train.bknn.h5", "--format", "json").json["parameters"]["k"]
    assert (k["mean"], k["sd"], k["ess"], k["rhat"]) == (1, 0, None, None)


def test_a_chain_that_never_moves_is_reported_as_stuck(cli, monkeypatch):
    monkeypatch.setattr(inference.Chains, "run", lambda self, iterations, stage=None: np.ones((4, iterations, 2)))
    exchange = "--model", "dnn", "--method", "exchange", "--seed", 1
    assert "4 of 4 chains are stuck" in cli("fit", write_table("t.csv", *blobs(20)), *exchange).err


@pytest.mark.parametrize(("metric", "nearest"), [("euclidean", "a"), ("manhattan", "b"), ("cosine", "c")])
def test_each_metric_has_its_own_nearest_row(cli, metric, nearest):
    write_table("t.csv", [[12, 8], [13, 10], [50, 50]], "abc")
    cli("fit", "t.csv", *quick("knn"), "--k", 1, "--no-calibrate", "--scale", "none", "--metric", metric)
    assert cli("predict", "m.h5", write_table("q.csv", [[10, 10]])).rows[0]["prediction"] == nearest


def test_a_gap_gets_a_mean_over_the_values_that_it_might_hold(cli):
    write_table("t.csv", [[1, "u"], [2, "u"], [3, "v"], [40, "v"], ["NA", "v"]], "aabbb")
    cli("fit", "t.csv", *quick("pknn"), "--scale", "robust")
    queries = write_table("q.csv", [[value, "u"] for value in ("", 1, 2, 3, 40)])
    gappy, *filled = cli("predict", "m.h5", queries).numbers("p_a")[:, 0]
    assert 0.5 < gappy < max(filled) and min(filled) < gappy
