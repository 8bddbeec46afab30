"""Every model and method against enumeration, through one harness, which wrong samplers must fail."""

import functools
import json
from pathlib import Path

import arviz_stats.base
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.signal import lfilter

import knnbayes
from knnbayes.samplers.mcmc.chains import Proposal
from knnbayes.samplers.mcmc.diagnostics import diagnose
from tests import naive
from tests.support import SAMPLES, blobs

REFERENCE = Path(__file__).parent / "reference"
PAIRS = [(model, method) for model in ("dnn", "bknn") for method in ("auto", "exchange", "moller", "path", "pseudo")]
STANDARD_ERRORS = 4.5


def discrepancies(model, queries, answers):
    """Each error over its Monte Carlo standard error, to which path sampling adds the error that it reports."""
    summary = model.summary()
    own_error, errors = summary["figures"].get("path_error", 0), {}
    for name, draws in model.draws.items():
        mean, sd = answers[name]["mean"], answers[name]["sd"]
        errors[f"mean {name}"] = (draws.mean() - mean) / np.hypot(mcse(draws), own_error * sd)
        errors[f"sd {name}"] = (((draws - mean) ** 2).mean() - sd**2) / np.hypot(
            mcse((draws - mean) ** 2), 2 * own_error * sd**2
        )
    # A probability's posterior standard deviation is at most about half its 95% interval. At most 2,000 draws are used.
    prediction = model.predict(queries, interval="posterior")
    draws_used = min(2000, *(figures["ess"] or 2000 for figures in summary["parameters"].values()))
    scale = (prediction.upper - prediction.lower) / 3 * np.hypot(draws_used**-0.5, own_error)
    errors["predictive"] = np.abs((prediction.probabilities - answers["predictive"]) / scale).max()
    return errors


def mcse(draws):
    return float(arviz_stats.base.array_stats.mcse(draws.astype(float), method="mean"))


def matches(errors):
    return max(map(abs, errors.values())) < STANDARD_ERRORS


def against_reference(table, model, method, answer_to=None, **more):
    answers = json.loads((REFERENCE / f"{table}_answers.json").read_text())
    names = ("beta_max", "rho_min", "rho_max") if model == "dnn" else ("beta_max", "k_max")
    prior = {name: answers["prior"][name] for name in names}
    settings = knnbayes.Settings(model=model, method=method, scale="none", **{"draws": 20_000} | prior | more)
    fitted = knnbayes.fit(REFERENCE / f"{table}_train.csv", settings=settings, seed=1)
    wanted = answers[f"{model} {answer_to or ('pseudo' if method == 'pseudo' else 'exact')}"]
    return discrepancies(fitted, REFERENCE / f"{table}_query.csv", wanted)


@pytest.mark.parametrize("table", ["tiny2", "tiny3"])
@pytest.mark.parametrize(("model", "method"), [*PAIRS, ("pknn", "pseudo")])
def test_reference_answers(table, model, method):
    errors = against_reference(table, model, method)
    assert matches(errors), errors


# Whole numbers give ties, and two rows are identical.
POINTS = np.array([[0, 0], [0, 0], [1, 0], [0, 1], [1, 2], [2, 2], [3, 2], [3, 3], [2, 3], [3, 0]], float)
LABELS = np.array([0, 0, 0, 1, 0, 1, 1, 1, 1, 0])
QUERIES = np.array([[1, 1], [0, 0], [2.4, 1.3]])


@functools.cache
def enumerated(rule, exact):
    reaches = np.arange(1, 7) if rule == "nearest" else 0.4 * 10 ** ((np.arange(300) + 0.5) / 300)
    return naive.posterior(POINTS, LABELS, QUERIES, rule, reaches, 3, exact)


def against_enumeration(rule, method, **more):
    prior = (
        {"model": "bknn", "k_max": 6}
        if rule == "nearest"
        else {"model": "dnn", "kernel": rule, "rho_min": 0.4, "rho_max": 4}
    )
    settings = knnbayes.Settings(method=method, scale="none", beta_max=3, draws=4000, **prior, **more)
    return discrepancies(knnbayes.fit(POINTS, LABELS, settings, seed=2), QUERIES, enumerated(rule, method != "pseudo"))


@pytest.mark.parametrize("rule", ["gaussian", "exponential", "step", "nearest"])
@pytest.mark.parametrize(
    ("method", "sampler"),
    [
        ("auto", None),
        ("exchange", "cluster"),
        ("exchange", "gibbs"),
        ("exchange", "perfect"),
        ("path", None),
        ("reweighting", None),
        ("pseudo", None),
    ],
)
def test_own_enumeration(rule, method, sampler):
    errors = against_enumeration(rule, method, aux_sampler=sampler)
    assert matches(errors), errors


def test_the_harness_rejects_a_sampler_whose_proposal_density_is_wrong(monkeypatch):
    monkeypatch.setattr(Proposal, "log_density", lambda self, points: np.zeros(len(points)))
    assert not matches(against_enumeration("gaussian", "exchange"))


def test_the_harness_rejects_an_auxiliary_chain_of_one_sweep():
    assert not matches(against_enumeration("nearest", "exchange", aux_sampler="gibbs", aux_sweeps=1))


def test_the_harness_tells_the_pseudo_likelihood_from_the_likelihood():
    assert not matches(against_reference("tiny2", "dnn", "pseudo", answer_to="exact"))


@pytest.mark.parametrize("method", ["auto", "exchange", "path"])
def test_one_seed_gives_the_same_draws_on_any_number_of_threads(method):
    settings = knnbayes.Settings(model="dnn", method=method)
    one, two, other = (knnbayes.fit(*blobs(40), settings, seed=s, jobs=j).draws for s, j in ((5, 1), (5, 2), (6, 2)))
    assert all(np.array_equal(one[name], two[name]) for name in one)
    assert not np.array_equal(one["beta"][:, :100], other["beta"][:, :100])


@pytest.mark.parametrize("method", ["auto", "microcanonical", "exchange"])
def test_each_method_states_the_error_that_it_has(cli, method):
    prior = "--beta-max", 4, "--rho-min", 0.05, "--rho-max", 5
    err = cli("fit", SAMPLES / "iris.csv", "--model", "dnn", "--method", method, *prior, "--seed", 1).err
    summary, text = cli("summary", "iris.dnn.h5", "--format", "json").json, cli("summary", "iris.dnn.h5").out
    chains = method == "exchange"
    assert (summary["method"], summary["warnings"]) == (method if chains else "microcanonical", [])
    assert summary["independent_draws"] != chains and ("R-hat" in err) == ("R-hat" in text) == chains
    assert "Monte Carlo error" in text
    for name, mean, sd in (("beta", 2.61, 0.31), ("rho", 0.238, 0.029)):
        figures = summary["parameters"][name]
        assert abs(figures["mean"] - mean) < 0.2 * sd and abs(figures["sd"] / sd - 1) < 0.15
        if chains:
            assert figures["ess"] >= 400 and figures["rhat"] < 1.01 and figures["mcse"] < 0.06 * sd
        else:
            assert figures["ess"] is None and figures["rhat"] is None
            assert summary["figures"]["path_error"] < figures["mcse"] / figures["sd"] < 0.1


def test_few_independent_draws_have_a_larger_error_and_no_warning():
    settings = knnbayes.Settings(model="dnn", method="pseudo", draws=5)
    summaries = [knnbayes.fit(*blobs(60), settings, seed=seed, jobs=1).summary() for seed in range(30)]
    means, errors = np.transpose([[each["parameters"]["beta"][key] for key in ("mean", "mcse")] for each in summaries])
    assert means.std() == pytest.approx(errors.mean(), rel=0.3)
    assert not any("converged" in warning for each in summaries for warning in each["warnings"])


def test_short_chains_and_short_auxiliary_chains_are_warned_of(cli):
    err = cli("fit", SAMPLES / "train.csv", "--model", "dnn", "--draws", 30, "--aux-sweeps", 1, "--seed", 1).err
    assert "beta has not converged" in err and "--aux-sweeps 1 is below" in err


def test_a_truncated_graph_stores_the_weight_that_it_loses():
    points, labels = blobs(120)
    settings = knnbayes.Settings(model="dnn", method="pseudo", scale="none", neighbours=10, rho_min=0.5)
    model = knnbayes.fit(points, labels, settings, seed=1)
    dense = naive.weights(points, "gaussian", np.median(model.draws["rho"]))
    assert model.summary()["figures"]["lost_weight"] == pytest.approx(np.sort(dense)[:, :-10].sum(axis=1).mean())
    assert any("Raise `neighbours`" in warning for warning in model.summary()["warnings"])


def test_maximum_pseudo_likelihood_is_the_highest_point():
    points, labels = blobs(60, seed=3)
    settings = knnbayes.Settings(model="bknn", method="pseudo", scale="none", k_max=20, beta_max=4)
    peak, betas = (
        knnbayes.fit(points, labels, settings, seed=1).summary()["max_pseudo_likelihood"],
        np.linspace(0, 4, 2001),
    )
    grid = np.array(
        [
            naive.log_likelihoods(naive.weights(points, "nearest", k), 1 * (labels == "b"), 2, betas, False)
            for k in range(1, 21)
        ]
    )
    k, place = np.unravel_index(grid.argmax(), grid.shape)
    assert peak == pytest.approx({"k": k + 1, "beta": betas[place], "log": grid.max()}, abs=1.1e-3)


@pytest.mark.parametrize("method", ["auto", "pseudo"])
@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_a_smooth_kernels_maximum_pseudo_likelihood_is_the_optimisers(method, kernel):
    points, labels = blobs(60, seed=3)
    settings = knnbayes.Settings(model="dnn", method=method, kernel=kernel, scale="none", beta_max=9)
    peak = knnbayes.fit(points, labels, settings, seed=1).summary()["max_pseudo_likelihood"]

    def loss(place):
        dense = naive.weights(points, kernel, np.exp(place[1]))
        return -naive.log_likelihoods(dense, 1 * (labels == "b"), 2, place[:1], False)[0]

    best = minimize(loss, [1.0, -1.0], method="Nelder-Mead")
    assert [peak["beta"], np.log(peak["rho"])] == pytest.approx(best.x, abs=0.005)
    assert peak["log"] == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("run_length, beta_max, bound", [(1, 4.0, 0.0), (1000, 1.0, 1.0)])
def test_a_steep_pseudo_likelihood_that_peaks_on_a_bound_is_found(run_length, beta_max, bound):
    points, labels = np.arange(2000.0)[:, None] ** 1.1, np.arange(2000) // run_length % 2
    settings = knnbayes.Settings(model="pknn", scale="none", k_max=1, beta_max=beta_max)
    model = knnbayes.fit(points, labels, settings, seed=1)
    agrees = labels == labels[np.abs(np.arange(2000) - 1)]
    betas = np.linspace(0, beta_max, 400_001)
    curve = agrees.sum() * betas - 2000 * np.logaddexp(0, betas)
    peak = model.summary()["max_pseudo_likelihood"]
    assert peak == pytest.approx({"k": 1, "beta": bound, "log": curve.max()}, abs=1e-3)
    gap = np.average(np.abs(betas - bound), weights=np.exp(curve - curve.max()))
    assert np.abs(model.draws["beta"] - bound).mean() == pytest.approx(gap, rel=0.1)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(40, 300), st.floats(-0.5, 0.9), st.booleans())
def test_diagnostics_are_arvizs(seed, chains, length, memory, tied):
    draws = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(chains, length)))
    draws, stats = draws.round(0 if tied else 12), arviz_stats.base.array_stats
    found = diagnose(draws)
    sizes = [stats.ess(draws, method="bulk"), stats.ess(draws, method="sd")]
    assert found.ess == pytest.approx(min(*sizes, stats.ess(draws, method="tail", prob=(0.05, 0.95))), rel=0.02)
    assert found.mcse == pytest.approx(stats.mcse(draws, method="mean"), rel=0.02)
    assert found.rhat == pytest.approx(stats.rhat(draws, method="rank"), abs=1e-6)


def test_a_chain_that_hops_across_the_centre_is_judged_by_its_spread():
    rng = np.random.default_rng(0)
    sizes = np.abs(lfilter([1], [1, -0.98], rng.normal(size=(4, 1000))))
    draws = sizes * rng.choice([-1, 1], sizes.shape)
    assert arviz_stats.base.array_stats.ess(draws, method="bulk") > 2000 and diagnose(draws).ess < 400


@pytest.mark.parametrize("model", ["dnn", "bknn"])
def test_perfect_draws_of_three_classes_give_the_reference_answers(model):
    errors = against_reference("tiny3", model, "exchange", aux_sampler="perfect", draws=2_000)
    assert matches(errors), errors
