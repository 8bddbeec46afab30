"""`--contributions`, against Shapley values from their definition."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import knnbayes
from knnbayes.pipeline.contributions import Attribution, all_coalitions, sampled_orders
from knnbayes.support.workers import INLINE
from tests.support import MODELS, SAMPLES, blobs, write_table
from tests.test_checks import patients, spectra

KNN = knnbayes.Settings(model="knn")


def by_definition(function, row, background):
    """The mean, over all orders of the features, of what each adds to those before it."""
    players = len(row)
    coalitions = [frozenset(np.flatnonzero(bits).tolist()) for bits in np.ndindex((2,) * players)]
    value = {
        some: function(np.where(np.isin(range(players), list(some)), row, background)).mean() for some in coalitions
    }
    gains = [
        [
            value[frozenset(order[: order.index(j) + 1])] - value[frozenset(order[: order.index(j)])]
            for j in range(players)
        ]
        for order in permutations(range(players))
    ]
    return np.mean(gains, axis=0)


def by_design(function, row, background, design):
    return function(np.where(design.coalitions, row, background[design.backgrounds])) @ design.weights


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_all_coalitions_are_exact_and_sampled_orders_are_for_pairs(seed, players):
    rng = np.random.default_rng(seed)
    row, background, square = rng.normal(size=players), rng.normal(size=(3, players)), rng.normal(size=(players,) * 2)

    def pairs(rows):
        return np.einsum("ij,jk,ik->i", rows, square, rows)

    def any_order(rows):
        return np.tanh(pairs(rows))

    exact, sampled = all_coalitions(players, 3), sampled_orders(players, 3, rng)
    assert by_design(any_order, row, background, exact) == pytest.approx(by_definition(any_order, row, background))
    assert by_design(pairs, row, background, sampled) == pytest.approx(by_definition(pairs, row, background))
    total = any_order(row[None])[0] - any_order(background).mean()
    assert by_design(any_order, row, background, sampled).sum() == pytest.approx(total)


def test_six_features_agree_with_enumeration_against_all_the_training_rows():
    points, labels = blobs(152, 6, apart=0.8)
    model = knnbayes.fit(points[:150], labels[:150], seed=1)
    found = model.predict(points[150:], contributions=True, positive="b").contributions

    def function(rows):
        return model.probabilities(rows)[:, model.classes.index("b")]

    slow = np.array([by_definition(function, row, points[:150]) for row in points[150:]])
    assert found.features == model.features and found.values == pytest.approx(slow, abs=0.01)
    assert found.values != pytest.approx(slow[:, ::-1], abs=0.01)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_prints_its_shapley_values_and_they_sum_to_its_probability(cli, models, model):
    whole = np.array([[0.2, 0.5], [-0.5, 0.8], [0.4, 0.1]])
    table = write_table("q.csv", [*whole, ["", 0.3], ["NA", "NA"]])
    result = cli("predict", models(model), table, "--contributions", "--prevalence", "1=0.2")
    assert list(result.rows[0])[3:] == ["explained", "baseline", "contribution_x1", "contribution_x2"]
    assert [row["explained"] for row in result.rows] == [row["prediction"] for row in result.rows]
    sums = result.numbers("baseline")[:, 0] + result.numbers("contribution_").sum(axis=1)
    assert sums == pytest.approx([float(row[f"p_{row['explained']}"]) for row in result.rows], abs=1e-9)

    fitted = knnbayes.load(models(model))
    background = Attribution(fitted).background
    assert sorted(background.tolist()) == sorted(fitted.training.values.tolist())

    def slow(row, explained, prevalence):
        def function(rows):
            return fitted.predict(rows, prevalence=prevalence, extrapolate=True, jobs=1).columns()[f"p_{explained}"]

        return [function(background).mean(), *by_definition(function, row, background)]

    printed = np.c_[result.numbers("baseline"), result.numbers("contribution_")]
    for row, answer, found in zip(whole, result.rows, printed, strict=False):
        assert found == pytest.approx(slow(row, answer["explained"], {"1": 0.2}), abs=1e-6)

    # Values with the right sum fail if they are shared out wrongly, as do those for the training shares.
    explained = result.rows[0]["explained"]
    assert printed[0, [0, 2, 1]] != pytest.approx(slow(whole[0], explained, {"1": 0.2}), abs=0.01)
    assert printed[0] != pytest.approx(slow(whole[0], explained, None), abs=0.01)


def test_a_category_is_one_feature_and_no_other_row_or_column_order_matters():
    table, labels = patients(120, 0)
    table = table.assign(**{f"noise{seed}": np.random.default_rng(seed).normal(size=120) for seed in range(4)})
    new = table[:6].assign(age=[np.nan, 50, 60, 70, 40, 55])
    first = knnbayes.fit(table, labels, KNN).predict(new, contributions=True, positive="ill").contributions
    alone = knnbayes.fit(table.iloc[::-1, ::-1], labels[::-1], KNN).predict(
        new[1::-1], contributions=True, positive="ill"
    )
    assert first.features == tuple(table) and set(first.explained) == {"ill"}
    assert alone.contributions.values[::-1, ::-1] == pytest.approx(first.values[:2])


def test_a_rare_level_costs_no_more_predictions_and_keeps_its_shapley_value(monkeypatch):
    points, labels = blobs(60, 1)
    jobs = np.where(np.arange(60) < 4, "rare", np.resize(["x", "y", "z"], 60))
    model = knnbayes.fit({"size": points[:, 0], "job": jobs}, labels, knnbayes.Settings(model="logistic"), seed=1)
    assert 0 < model.preparation.credibilities.min() < 1
    attribution, counts = Attribution(model), []
    original = knnbayes.Model._probabilities
    monkeypatch.setattr(
        knnbayes.Model, "_probabilities", lambda *given: counts.append(len(given[1])) or original(*given)
    )

    def explained(job):
        row = np.array([[2.0, model.training.schema.features[1].categories.index(job)]])
        probabilities = model.probabilities(row)
        counts.clear()
        found = attribution.explain(row, probabilities, np.array([1]), attribution.probabilities, INLINE)[1][0]
        return sum(counts), found, row[0]

    cost, found, row = explained("rare")
    assert cost <= 1.1 * explained("x")[0]
    slow = by_definition(lambda rows: model.probabilities(rows)[:, 1], row, model.training.values)
    assert found == pytest.approx(slow, abs=0.01)


def test_past_twenty_features_the_least_relevant_share_one_column():
    points, labels = blobs(60, 30, apart=0)
    points[:, 27] += 5 * (labels == "b")
    model = knnbayes.fit(points, labels, seed=1)
    prediction = model.predict(points[:4], contributions=True, positive="b")
    found = prediction.contributions
    assert len(found.features) == 21 and found.features[-1] == "others"
    assert found.features[np.abs(found.values).mean(axis=0).argmax()] == model.features[27]
    assert found.baseline + found.values.sum(axis=1) == pytest.approx(prediction.probabilities[:, 1], abs=1e-9)


def test_a_spectrum_is_a_few_bands():
    table, labels = spectra(60, 0)
    found = knnbayes.fit(table, labels, KNN).predict(table[:10], contributions=True).contributions
    assert len(found.features) == 8 and found.features[np.abs(found.values).mean(axis=0).argmax()] == "944_to_958"


def test_what_cannot_be_explained_is_refused(cli, refused, models):
    command = "predict", models("dnn"), SAMPLES / "test.csv", "--contributions"
    assert "is not a class" in refused(*command, "--positive", "ill")
    assert "--per-group" in refused(*command, "--per-group") and "--joint" in refused(*command, "--joint")
