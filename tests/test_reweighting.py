"""`--method reweighting`, and what a large table gets, against clumps whose Z is known and against other methods."""

import numpy as np
import pytest

import knnbayes
from knnbayes.classifiers.potts import classifier
from knnbayes.requests import shown_progress
from knnbayes.samplers.reweighting import rounds
from tests.clumps import clumps
from tests.support import blobs


def error_and_summary(table, **more):
    """The miss of beta's mean, in its stated Monte Carlo errors."""
    summary = knnbayes.fit(table.points, table.labels, table.settings(**more), seed=1, jobs=1).summary()
    beta = summary["parameters"]["beta"]
    return abs(beta["mean"] - table.exact()[0]) / beta["mcse"], summary


def test_a_posterior_on_the_jump_is_reached_by_sweeps_at_fixed_numbers_of_bonds():
    error, summary = error_and_summary(clumps(120, 20, [0.7]), method="reweighting")
    assert error < 4 and summary["figures"]["path_error"] < 0.25


def test_a_fit_that_stops_before_it_has_crossed_the_jump_is_wrong_and_says_so(monkeypatch):
    monkeypatch.setattr(rounds, "_MOST_ROUNDS", 1)
    table = clumps(120, 20, [0.7])
    _, summary = error_and_summary(table, method="reweighting")
    mean, sd, _ = table.exact()
    assert abs(summary["parameters"]["beta"]["mean"] - mean) > sd and "The sweeps stick" in summary["warnings"][0]


def test_many_separated_classes_are_reweighted_by_default():
    table = clumps(15, 20, [1.0] * 20)
    error, summary = error_and_summary(table)
    assert summary["method"] == "reweighting" and error < 4
    assert summary["parameters"]["beta"]["sd"] == pytest.approx(table.exact()[1], rel=0.08)


def test_separated_classes_keep_k_within_a_clump_and_above_what_would_split_it():
    table = clumps(15, 12, [1.0] * 12)
    settings = knnbayes.Settings(model="bknn", k_max=60, beta_max=8, scale="none")
    k = knnbayes.fit(table.points, table.labels, settings, seed=1, jobs=1).draws["k"]
    assert np.mean(k == 14) > 0.05 and np.mean(k == 6) > 0.03 and np.mean((k > 14) | (k < 3)) < 0.002


def test_a_large_table_stays_exact_and_its_progress_names_the_quick_method(monkeypatch):
    monkeypatch.setattr(classifier, "_MOST_ROWS_FOR_MICROCANONICAL", 299)
    stages = set()
    token = shown_progress.set(lambda stage, *_: stages.add(stage))
    large, ramped = (
        knnbayes.fit(*blobs(300), knnbayes.Settings(model="dnn", method=method), seed=1).summary()
        for method in ("auto", "microcanonical")
    )
    shown_progress.reset(token)
    assert "Exact posterior (method: reweighting)." in large["notes"]
    assert any("--method pseudo" in stage for stage in stages)
    for name, own in large["parameters"].items():
        other = ramped["parameters"][name]
        assert abs(own["mean"] - other["mean"]) < 4 * np.hypot(own["mcse"], other["mcse"]) < 0.5 * own["sd"]


def test_a_sampled_graph_gives_the_whole_graphs_posterior_where_a_cut_one_does_not(monkeypatch):
    points, labels = blobs(600)

    def fit(**more):
        settings = knnbayes.Settings(model="dnn", method="pseudo", rho_min=0.1, rho_max=1, **more)
        return knnbayes.fit(points, labels, settings, seed=1, jobs=1)

    whole, cut = fit(), fit(neighbours=100)
    monkeypatch.setattr(classifier, "kernel_neighbours", lambda *_: 100)
    sampled = fit()
    assert sampled.diagnostics.lost_weight < 0.001 < 0.01 < cut.diagnostics.lost_weight
    shift = abs(sampled.draws["rho"].mean() - whole.draws["rho"].mean()) / whole.draws["rho"].std()
    assert shift < 3 * sampled.diagnostics.sampling_error + 0.1
    queries = points[:50] + 0.1
    assert sampled.predict(queries).probabilities == pytest.approx(whole.predict(queries).probabilities, abs=0.02)
