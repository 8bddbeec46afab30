"""The default exact method and the evidence, against clumps and tiny tables whose Z is known."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp
from scipy.stats import poisson

import knnbayes
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import build_graph
from knnbayes.neighbours.weights import GAUSSIAN, NEAREST, observed_agreement, weights_at
from knnbayes.samplers.grid import spline_matrix, zoom
from knnbayes.samplers.lattice import OWN, Measured, fit_lattice
from knnbayes.samplers.microcanonical import rounds
from knnbayes.samplers.microcanonical.allocation import between_modes, connected_parts, focused_schedule
from knnbayes.samplers.microcanonical.ramps import Effort, Ramps, Schedule
from knnbayes.samplers.seeded import SeededWorkers
from knnbayes.samplers.target import Target, prior_box
from knnbayes.support.workers import INLINE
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
    monkeypatch.setattr(rounds, "_MOST_ATTEMPTS", 1)
    monkeypatch.setattr(rounds, "_MOST_BETWEEN", 4)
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
    assert stored["log_evidence"] < 0 and plain["log_evidence"] is None
    assert stored["parameters"] == plain["parameters"]


def test_the_null_evidence_stands_wherever_the_evidence_does(cli, models):
    err = cli("fit", REFERENCE / "tiny3_train.csv", "--model", "dnn", "--evidence", "--seed", 1, "-o", "m.h5").err
    summary = cli("summary", "m.h5", "--format", "json").json
    # Polya's urn: each label in turn has the chance (its count so far + 1) / (rows so far + classes).
    chances = np.concatenate([np.arange(1, rows + 1) for rows in summary["class_rows"]]) / np.arange(3, 14)
    null = np.log(chances).sum()
    assert summary["null_log_evidence"] == pytest.approx(null)
    assert cli("summary", "m.h5", "m.h5", "--format", "json").json[1]["null_log_evidence"] == pytest.approx(null)
    assert all(f"{null:.2f}" in text for text in (err, cli("summary", "m.h5").out, cli("summary", "m.h5", "m.h5").out))
    assert cli("summary", models("dnn"), "--format", "json").json["null_log_evidence"] is None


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
    measured = ramps.run(Schedule(np.array([1, 6, 14]), field_edge=2), Effort(100, 8), 20)
    assert 8 * measured.slopes[:, :, 1, :, OWN].mean() == pytest.approx(log_moments[1] - log_moments[0], abs=0.05)
    assert measured.levels.mean() == pytest.approx(log_moments[1], abs=0.05)
    assert measured.levels.mean() != pytest.approx(log_moments[2], abs=1)


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 5))
def test_the_lattice_is_fitted_by_least_squares(seed, reaches, level_edge):
    rng, bins = np.random.default_rng(seed), 5
    rises, shifts, levels = (
        rng.normal(size=(*shape, 1)) for shape in ((bins, reaches), (bins, reaches - 1), (reaches,))
    )
    rise_weights, shift_weights = rng.random((bins, reaches)) + 0.1, rng.random((bins, reaches - 1)) + 0.1
    nodes = np.eye((bins + 1) * reaches).reshape(bins + 1, reaches, -1)[..., reaches:]
    links = [np.diff(nodes, axis=0), np.diff(nodes[1:] + nodes[:-1], axis=1) / 2, nodes[level_edge][None]]
    design = np.vstack([link.reshape(-1, bins * reaches) for link in links])
    roots = np.sqrt(np.concatenate([rise_weights, shift_weights, np.full(reaches, 2.0)], axis=None))
    wanted = np.linalg.lstsq(roots[:, None] * design, roots * np.concatenate([rises, shifts, levels], axis=None))[0]
    unit = np.eye(reaches)
    along = Measured(rises, rise_weights[..., None] * unit)
    found = fit_lattice(along, Measured(shifts, shift_weights), {level_edge: Measured(levels, 2 * unit)})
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
    whole, *each = (observed_agreement(g, weights_at(g, NEAREST, k), 3) for g in (graph, *(p.graph for p in parts)))
    assert [part.rows for part in parts] == sizes and sum(each) == pytest.approx(whole)


def seeded():
    return SeededWorkers(np.random.SeedSequence(1), INLINE)


def test_the_pilot_closes_in_on_the_posterior_and_keeps_it():
    table = np.loadtxt(SAMPLES / "train.csv", str, delimiter=",", skiprows=1)
    points, labels = table[:, :2].astype(float), np.unique(table[:, 2], return_inverse=True)[1]
    graph = build_graph(Rows(points, labels, np.ones_like(labels), 2), "euclidean", 250)
    target = Target(graph, GAUSSIAN, 2, prior_box(GAUSSIAN, 40, 1e-4, 100))
    method = rounds.Microcanonical(target, rounds.ObservedLabels(target), seeded()).locate()
    box = method.box
    means, sds = method.posterior()[0].moments()
    assert means[0] + 4 * sds[0] < box.beta_high < 4 * means[0]
    assert box.position_low < means[1] - 3 * sds[1] and means[1] + 3 * sds[1] < box.position_high
    assert box.position_high - box.position_low < 20 * sds[1]


def test_sweeps_go_where_the_posterior_has_its_bonds():
    counts = np.arange(2000.0)
    shares = poisson.pmf(counts, np.linspace(900, 1100, 20)[:, None])
    plain, with_field = (focused_schedule(counts, np.ones(2000), shares, 40, 1999, field) for field in (False, True))
    for edges, turn, _ in (plain, with_field):
        assert (edges[0], edges[-1]) == (1, 1999) and edges[turn] < 840
    assert np.mean(np.abs(plain.edges - 1000) < 200) > 0.6 and plain.field_edge == 0
    assert (with_field.edges < 800).sum() > 2 * (plain.edges < 800).sum()
    assert abs(with_field.edges[with_field.field_edge] - 1000) < 100


def test_the_gap_between_two_modes_is_found():
    counts = np.arange(400)
    gap = between_modes(poisson.pmf(counts, 50) + poisson.pmf(counts, 250))
    assert gap[100:200].all() and not gap[:60].any() and not gap[240:].any()
    assert not between_modes(poisson.pmf(counts, 50)).any()


@given(st.floats(-1, 11), st.floats(-4, 1))
def test_a_zoom_encloses_a_peak_of_any_width(centre, log_sd):
    def log_density(_, points):
        return -(((points - centre) / 10**log_sd) ** 2) / 2

    (points,), (values,) = zoom(log_density, 1, (0.0, 10.0), 17)
    assert points[0] <= np.clip(centre, 0, 10) <= points[-1] and (values > values.max() - 12).sum() >= 7
    assert all(points[end] == bound or values[end] < values.max() - 12 for end, bound in ((0, 0), (-1, 10)))
