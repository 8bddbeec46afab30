"""The default exact method and the evidence, against clumps and tiny tables whose Z is known."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

import knnbayes
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.weights import GAUSSIAN, NEAREST, weights_at
from knnbayes.samplers import microcanonical, series
from knnbayes.samplers.labels.state import agreement, observed_labelling
from knnbayes.samplers.parts import connected_parts
from knnbayes.samplers.ramps import OWN, Pace, Ramps, Route
from knnbayes.samplers.reaches import spline_matrix
from knnbayes.samplers.target import Target
from tests import naive
from tests.clumps import clumps, log_z
from tests.support import SAMPLES

REFERENCE = Path(__file__).parent / "reference"


def errors_on(table, **more):
    """Of the mean in standard deviations, and of the standard deviation as a share."""
    mean, sd, _ = table.exact()
    summary = knnbayes.fit(table.points, table.labels, table.settings(**more), seed=1).summary()
    beta = summary["parameters"]["beta"]
    return abs(beta["mean"] - mean) / sd, abs(beta["sd"] / sd - 1), summary


def test_the_sum_over_class_counts_is_z():
    values = naive.agreements((1 - np.eye(6)) / 5, naive.all_labellings(6, 3))
    assert log_z(6, 3, 1.7) == pytest.approx(logsumexp(1.7 * values))


@pytest.mark.parametrize("shape", [(100, 10, [0.9, 0.9, 0, 0]), (30, 6, [0.9, 0.1] * 2), (120, 20, [0.7])], ids=str)
def test_a_posterior_on_the_jump_and_its_evidence(shape):
    table = clumps(*shape)
    mean_error, sd_error, summary = errors_on(table, evidence=True)
    assert mean_error < 0.3 and sd_error < 0.1
    assert (summary["method"], summary["warnings"]) == ("microcanonical", [])
    assert abs(summary["log_evidence"] - table.exact()[2]) < min(4 * summary["log_evidence_se"], 0.5)


def test_sweeps_at_a_fixed_beta_miss_that_posterior_and_say_so():
    mean_error, _, summary = errors_on(clumps(120, 20, [0.7]), method="path")
    assert mean_error > 1 and any("The sweeps stick" in warning for warning in summary["warnings"])


def test_a_fit_that_runs_out_of_sweeps_warns(monkeypatch):
    monkeypatch.setattr(microcanonical, "_MOST_ATTEMPTS", 1)
    monkeypatch.setattr(microcanonical, "_MOST_BETWEEN", 4)
    table = clumps(400, 20, [0.7])
    summary = knnbayes.fit(table.points, table.labels, table.settings(), seed=1).summary()
    assert summary["figures"]["path_error"] > 0.2 and "posterior may be off by" in summary["warnings"][0]


@pytest.mark.parametrize("table", ["tiny2", "tiny3"])
@pytest.mark.parametrize(("model", "method"), [("dnn", "auto"), ("bknn", "auto"), ("bknn", "pseudo")])
def test_evidence_of_the_reference_tables(table, model, method):
    answers = json.loads((REFERENCE / f"{table}_answers.json").read_text())
    names = ("beta_max", "rho_min", "rho_max") if model == "dnn" else ("beta_max", "k_max")
    prior = {name: answers["prior"][name] for name in names}
    settings = knnbayes.Settings(model=model, method=method, scale="none", evidence=True, **prior)
    summary = knnbayes.fit(REFERENCE / f"{table}_train.csv", settings=settings, seed=1).summary()
    assert summary["log_evidence"] == pytest.approx(answers[f"{model} exact"]["log_evidence"], abs=0.04)
    assert 0 < summary["log_evidence_se"] < 0.02


def test_evidence_is_stored_and_changes_no_draw(cli):
    for name, more in (("with.h5", ["--evidence"]), ("without.h5", [])):
        cli("fit", SAMPLES / "iris.csv", "--model", "bknn", "--seed", 1, "-o", name, *more)
    stored, plain = (cli("summary", name, "--format", "json").json for name in ("with.h5", "without.h5"))
    assert stored["log_evidence"] == stored["figures"]["log_evidence"] < 0 and plain["log_evidence"] is None
    assert stored["parameters"] == plain["parameters"]


@pytest.mark.parametrize("model", ["auto", "pknn", "knn"])
def test_a_model_with_no_joint_distribution_refuses_evidence(refused, model):
    assert "no joint distribution" in refused("fit", SAMPLES / "iris.csv", "--model", model, "--evidence")


def test_ramps_and_the_field_measure_the_moments_of_s():
    points, copies = np.array([[0.0], [0], [1], [2], [4]]), np.array([2, 2, 1, 2, 1])
    target = Target(build_graph(Rows(points, np.zeros(5, int), copies, 3), "euclidean", 5), GAUSSIAN, 3, None)
    origins = np.repeat(np.arange(5), copies)
    logs = naive.agreements(
        naive.weights(points[origins], "gaussian", 1.0, origins=origins), naive.all_labellings(8, 3)
    )
    logs = np.log(logs[logs > 0])
    log_moments = [logsumexp(count * logs) for count in (6, 14, 15)]
    ramps = Ramps(target, np.ones(3), np.random.SeedSequence(1))
    slopes = ramps.run(Route(np.array([1, 6, 14]), anchor=2), Pace(100, 8), 20)
    assert 8 * slopes.bins[:, :, 1, :, OWN].mean() == pytest.approx(log_moments[1] - log_moments[0], abs=0.05)
    assert slopes.anchors.mean() == pytest.approx(log_moments[1], abs=0.05)
    assert slopes.anchors.mean() != pytest.approx(log_moments[2], abs=1)


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 5))
def test_the_lattice_is_fitted_by_least_squares(seed, reaches, anchor):
    rng, bins = np.random.default_rng(seed), 5
    rises, shifts, anchors = (
        rng.normal(size=(*shape, 1)) for shape in ((bins, reaches), (bins, reaches - 1), (reaches,))
    )
    rise_weights, shift_weights = rng.random((bins, reaches)) + 0.1, rng.random((bins, reaches - 1)) + 0.1
    nodes = np.eye((bins + 1) * reaches).reshape(bins + 1, reaches, -1)[..., reaches:]
    links = [np.diff(nodes, axis=0), np.diff(nodes[1:] + nodes[:-1], axis=1) / 2, nodes[anchor][None]]
    design = np.vstack([link.reshape(-1, bins * reaches) for link in links])
    roots = np.sqrt(np.concatenate([rise_weights, shift_weights, np.full(reaches, 2.0)], axis=None))
    wanted = np.linalg.lstsq(roots[:, None] * design, roots * np.concatenate([rises, shifts, anchors], axis=None))[0]
    unit = np.eye(reaches)
    found = series._least_squares(
        rises, rise_weights[..., None] * unit, shifts, shift_weights, anchor, anchors, 2 * unit
    )
    assert found[1:].ravel() == pytest.approx(wanted, abs=1e-8)


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_the_spline_is_scipys(seed, count):
    rng = np.random.default_rng(seed)
    nodes, values = np.cumsum(rng.random(count) + 0.1), rng.normal(size=count)
    points = rng.uniform(nodes[0], nodes[-1], 20)
    assert spline_matrix(nodes, points) @ values == pytest.approx(CubicSpline(nodes, values)(points), abs=1e-8)


@pytest.mark.parametrize(("k", "sizes"), [(19, [20, 20, 20]), (20, [60])])
def test_parts_share_out_the_agreement(k, sizes):
    table = clumps(20, 3, [0.9, 0.5, 0])
    graph = build_graph(Rows(table.points, table.labels, np.ones(60, int), 3), "euclidean", 30)
    parts = connected_parts(Target(graph, NEAREST, 3, None), np.array([5.0, k]))
    whole, *each = (agreement(g, weights_at(g, NEAREST, k), observed_labelling(g, 3)) for g in (graph, *parts))
    assert [part.sizes.sum() for part in parts] == sizes and sum(each) == pytest.approx(whole)
