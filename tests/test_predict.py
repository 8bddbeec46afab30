"""What `predict` writes."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import knnbayes
from knnbayes.studies.scenarios import load_scenario
from tests import naive
from tests.support import MODELS, ROOT, SAMPLES, blobs, read_rows, write_table

TEST = SAMPLES / "test.csv"


@pytest.mark.parametrize("model", MODELS)
def test_every_model_predicts_well_and_each_row_alone(cli, models, model):
    result = cli("predict", models(model), TEST, "--interval", "confidence")
    assert list(result.rows[0]) == ["prediction", "p_0", "p_1", "lower_0", "upper_0", "lower_1", "upper_1"]
    error = np.mean(
        [row["prediction"] != true["class"] for row, true in zip(result.rows, read_rows(TEST.read_text()), strict=True)]
    )
    assert error < 0.12 and f"error {error:.4f}" in result.err
    lines = TEST.read_text().splitlines()
    Path("one.csv").write_text(f"{lines[0]}\n{lines[500]}\n")
    alone = cli("predict", models(model), "one.csv", "--interval", "confidence")
    for prefix in ("p_", "lower_"):
        assert alone.numbers(prefix)[0] == pytest.approx(result.numbers(prefix)[499], abs=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_a_table_without_rows_gets_a_header(cli, models, model):
    Path("none.csv").write_text("x1,x2\n")
    result = cli(
        "predict", models(model), "none.csv", "--sets", "--novelty", "--explain", 1, "--interval", "confidence"
    )
    assert result.out.startswith("prediction,p_0,p_1,") and not result.rows


def test_posterior_intervals_say_once_what_they_leave_out(cli, refused, models):
    assert cli("predict", models("dnn"), TEST, "--interval", "posterior").err.count("leave out the sampling noise") == 1
    for model in ("knn", "auto"):
        assert "can have a posterior" in refused("predict", models(model), TEST, "--interval", "posterior")


def test_ids_lead_and_standard_input_is_read(cli, models, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"X2,id,x1\n0.9,=A1,0\n0,007,0.3\n")))
    )
    rows = cli("predict", models("knn"), "-").rows
    assert [(row["id"], row["prediction"]) for row in rows] == [("'=A1", "1"), ("007", "0")]


def test_memory_does_not_grow_with_the_rows(cli, models):
    peaks = []
    for rows in (100, 30_000, 120_000):
        cli("simulate", "data", "--rows", rows, "-o", "q.csv")
        tracemalloc.start()
        cli("predict", models("knn"), "q.csv", "-o", "p.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_explanations_are_the_couplings():
    (points, labels), query = blobs(30), np.array([[0.5, 0.5]])
    model = knnbayes.fit(points, labels, knnbayes.Settings(model="bknn", method="pseudo", k=4, scale="none"), seed=1)
    explanation = model.predict(query, explain=4).explanation
    w = naive.weights(np.vstack([points, query]), "nearest", 4)
    couplings, rows = (w + w.T)[-1, :-1], explanation.ids[0].astype(int) - 1
    assert explanation.weights[0] == pytest.approx(couplings[rows] / couplings.sum())
    assert couplings[rows] == pytest.approx(np.sort(couplings)[::-1][:4])
    assert list(explanation.classes[0]) == list(labels[rows])


def test_novelty_is_a_rank_among_the_training_rows(cli):
    cli("fit", write_table("t.csv", [0, 1, 3, 7], "aabb"), "--model", "knn", "--scale", "none")
    result = cli("predict", "t.knn.h5", write_table("q.csv", [0, 8.5, 10, 12]), "--novelty")
    assert result.numbers("novelty").ravel().tolist() == [0, 0.5, 0.75, 1]


@pytest.mark.parametrize("options", [{"model": "auto"}, {"model": "pknn"}, {"model": "knn", "metric": "learned"}])
def test_sets_hold_the_true_class_at_their_level(options):
    scenario, held = load_scenario("ripley"), []
    for rng in map(np.random.default_rng, range(4)):
        train, test = scenario.sample(rng, 250), scenario.sample(rng, 1000)
        model = knnbayes.fit(train.values, train.labels, knnbayes.Settings(**options), seed=1)
        held.append(model.predict(test.values, sets=True, level=0.95).sets[np.arange(1000), test.labels].mean())
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


def test_sets_by_class_look_after_a_rare_class():
    rng = np.random.default_rng(0)
    labels = rng.random(1000) < 0.1
    model = knnbayes.fit(rng.normal(labels * 1.0)[:, None], labels, seed=1)
    rare = rng.normal(1, size=(1000, 1))
    overall, by_class = (model.predict(rare, sets=True, level=0.9, by_class=b).sets[:, 1].mean() for b in (False, True))
    assert overall < 0.6 and by_class == pytest.approx(0.9, abs=0.07)


def test_costs_move_the_prediction(cli, refused, models):
    Path("costs.yaml").write_text("1: {0: 9}\n")
    result = cli("predict", models("dnn"), TEST, "--costs", "costs.yaml")
    p = result.numbers()[:, 1]
    assert [row["prediction"] for row in result.rows] == list(np.where(p > 0.1, "1", "0"))
    assert result.numbers("expected_cost")[:, 0] == pytest.approx(np.minimum(9 * p, 1 - p))
    for text, cause in (
        ("2: {0: 1}", "'2' is not a class"),
        ("1: {0: much}", "not a number"),
        ("1: 4", "for each true class"),
    ):
        Path("costs.yaml").write_text(text)
        assert cause in refused("predict", models("dnn"), TEST, "--costs", "costs.yaml")


def test_awkward_labels_stay_text_everywhere(cli):
    names = ["=1+1", "[red]x", "a/b", "$x$", "-1", "\x1b[2J"]
    cli("fit", write_table("t.csv", blobs(36, classes=6, apart=9)[0], names * 6), "--model", "pknn", "--seed", 1)
    assert [row["prediction"] for row in cli("predict", "t.pknn.h5", "t.csv").rows[:6]] == ["'=1+1", *names[1:]]
    assert cli("predict", "t.pknn.h5", "t.csv", "--verbatim").rows[0]["prediction"] == "=1+1"
    shown = cli("summary", "t.pknn.h5").out
    assert "[red]x" in shown and "\x1b" not in shown
    cli("plot", "t.pknn.h5", "-o", "t.svg")
    assert "<!-- $x$ -->" in Path("t.svg").read_text()


def test_the_explanation_of_a_row_with_gaps_leads_to_its_probability():
    points, labels = blobs(80, 3)
    model = knnbayes.fit(points, labels, knnbayes.Settings(model="knn", k=5, calibrate=False), seed=1)
    queries = np.where(np.eye(3), np.nan, blobs(3, 3, seed=1)[0])
    prediction = model.predict(queries, explain=80)
    assert prediction.explanation.class_weights == pytest.approx(prediction.probabilities)
    assert prediction.explanation.weights.sum(axis=1) == pytest.approx(1)
    assert ((prediction.explanation.weights > 0).sum(axis=1) > 5).all()
    assert (np.diff(prediction.explanation.weights) < 1e-12).all()


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_kept_columns_are_never_lost_to_a_name_that_is_taken(cli, command):
    table = ROOT / "tests" / "cases" / "keep.csv"
    cli("fit", write_table("t.csv", *blobs(30, 3), ["f0", "f1", "f2"]), "--model", "knn")
    first = next(row for row in cli(command, "t.knn.h5", table, "--keep", "all").rows if "A1" in row.values())
    assert (first["input_input_prediction"], first["input_prediction"], first["input_row"]) == ("A1", "B1", "W")
    assert first["row" if command == "predict" else "input_input_row"] == "w"
