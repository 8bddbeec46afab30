"""The pointwise log likelihood, prior sensitivity, and the comparison of model files."""

import gzip
import json
import math
import warnings
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

import knnbayes
from knnbayes.classifiers.potts import conditional
from knnbayes.features.dataset import arrange
from knnbayes.pipeline.comparison import pair_rows
from knnbayes.tables.training import read_training
from tests import naive
from tests.support import ROOT, blobs, read_rows, write_table

TINY = ROOT / "tests" / "reference" / "tiny2_train.csv"
POINTS = np.loadtxt(TINY, delimiter=",", skiprows=1, usecols=(0, 1))
LABELS = np.arange(len(POINTS)) % 2
PRIOR = {"beta_max": 4.0, "rho_min": 0.1, "rho_max": 2.0}


def fit(*data, **options):
    return knnbayes.fit(*data, settings=knnbayes.Settings(scale="none", **options), seed=1, jobs=1)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "dnn.h5"
    fit(TINY, model="dnn", draws=5_000, **PRIOR).save(path)
    return path


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return pytest.importorskip("arviz")


def enumerated(labellings, beta_max, rho_min, rho_max):
    """The log evidence of each labelling of the tiny table, and the posterior mean of beta under the first."""
    centres = (np.arange(40) + 0.5) / 40
    betas, logs = centres * beta_max, []
    for rho in rho_min * (rho_max / rho_min) ** centres[1::2]:
        w = naive.weights(POINTS, "gaussian", rho * (rho_max / rho_min) ** (-1 / 80))
        changes = naive.agreements(w, labellings) - naive.agreements(w, labellings[:1])
        logs.append(naive.log_likelihoods(w, labellings[0], 2, betas, exact=True) + np.outer(changes, betas))
    evidence = logsumexp(logs, axis=(0, 2))
    return evidence - math.log(800), np.exp(logsumexp(logs, axis=0)[0] - evidence[0]) @ betas


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"model": "dnn"}, "gaussian"),
        ({"model": "dnn", "kernel": "exponential"}, "exponential"),
        ({"model": "bknn"}, "nearest"),
        ({"model": "pknn"}, "nearest"),
        ({"model": "dnn", "intercepts": True}, "gaussian"),
    ],
)
def test_the_stored_conditionals_are_those_of_the_rows_in_the_users_order(tmp_path, options, rule):
    points, names = blobs(30, classes=3, apart=1)
    points, labels = points.round(), np.arange(30) % 3
    model = fit(points, names, method="pseudo", draws=40, **options)
    model.save(tmp_path / "m.h5")
    knnbayes.load(tmp_path / "m.h5").save(tmp_path / "again.h5")
    with h5py.File(tmp_path / "again.h5") as file:
        stored = file["log_likelihood/y"][()]
    errors = []
    for beta, reach, *intercepts, values in zip(*(draws[1] for draws in model.draws.values()), stored[1], strict=True):
        fields = naive.votes(naive.weights(points, rule, reach), labels, 3, options["model"] != "pknn")
        errors.append(values - log_softmax(beta * fields + (intercepts or 0), axis=1)[np.arange(30), labels])
    assert np.abs(errors).mean() < (1e-5 if rule == "nearest" else 0.002)
    assert model.summary()["figures"].get("log_likelihood_error", 0) < 0.002


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_leaves_each_label_out_as_enumeration_does(arviz, tiny):
    flipped = LABELS ^ np.eye(len(LABELS), dtype=int)
    evidence = enumerated(np.vstack([LABELS, flipped]), **PRIOR)[0]
    exact = evidence[0] - np.logaddexp(evidence[0], evidence[1:])
    data = arviz.from_netcdf(tiny)
    estimates = arviz.loo(data, pointwise=True).loo_i.values
    assert estimates == pytest.approx(exact, abs=0.005)
    assert estimates[::-1] != pytest.approx(exact, abs=0.005)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:The inplace keyword")
def test_arviz_compares_files(arviz, models):
    table = arviz.compare({name: arviz.from_netcdf(models(name)) for name in ("dnn", "bknn", "pknn")})
    for row in knnbayes.compare([knnbayes.load(models(name)) for name in table.index]):
        assert table["elpd_loo"][row["model"]] / 250 == pytest.approx(row["log_score"], abs=0.02)


def test_too_many_conditionals_are_left_out_with_a_note(cli, monkeypatch):
    monkeypatch.setattr(conditional, "MOST_VALUES", 14 * 40 - 1)
    result = cli("fit", TINY, "--model", "pknn", "--draws", 10, "-o", "m.h5")
    with h5py.File("m.h5") as file:
        assert "log_likelihood" not in file and "log likelihood is not stored" in result.err


def test_reweighting_agrees_with_enumeration_under_the_moved_prior(tiny):
    (before,), _ = enumerated(LABELS[None], **PRIOR)
    moves = {(move["bound"], round(move["to"], 9)): move for move in knnbayes.load(tiny).summary()["prior_sensitivity"]}
    assert [key for key, move in moves.items() if move["unsound"]] == [("beta_max", 8), ("rho_min", 0.05)]
    for (bound, value), move in moves.items():
        (after,), beta = enumerated(LABELS[None], **PRIOR | {bound: value})
        if move["unsound"]:
            assert move["means"] is None and after - before > 0.05
        else:
            assert move["log_evidence_change"] == pytest.approx(after - before, abs=0.08)
            assert move["means"]["beta"] == pytest.approx(beta, abs=0.05)


def test_sensitivity_moves_only_the_bounds_that_there_are(cli, models):
    def moves(**options):
        found = fit(TINY, model="bknn", method="pseudo", beta_max=4, **options).summary()["prior_sensitivity"]
        assert all(move["log_evidence_change"] is None for move in found)
        return {(move["bound"], move["to"]): move["unsound"] for move in found if move["bound"] != "beta_max"}

    assert moves(k=3) == {}
    assert moves(k_max=13) == {("k_max", 7): None}
    assert moves(k_max=1) == {("k_max", 2): "the posterior reaches the bound"}
    cli("fit", TINY, "--model", "pknn", "--draws", 20, "-o", "few.h5")
    assert "refit: too few draws remain" in cli("summary", "few.h5").out
    assert cli("summary", models("knn"), "--format", "json").json["prior_sensitivity"] is None


def with_evidence(source, path, value, error):
    model = knnbayes.load(source)
    replace(model, diagnostics=replace(model.diagnostics, log_evidence=value, log_evidence_se=error)).save(path)
    return path


def test_several_files_get_a_row_each(cli, models):
    files = [with_evidence(models("dnn"), "a.h5", -90.0, 0.3), with_evidence(models("bknn"), "b.h5", -88.0, 0.4)]
    rows = cli("summary", *files, models("knn"), "--format", "json").json
    assert [(row["log_bayes_factor"], row["log_bayes_factor_se"]) for row in rows] == [(-2, 0.5), (0, 0), (None, None)]
    assert rows[0]["bayes_factor"] == pytest.approx(math.exp(-2))
    best = max(row["log_score"] for row in rows)
    for row in rows:
        assert row["log_score_gap"] == pytest.approx(row["log_score"] - best)
        assert row["log_score_gap_se"] < row["log_score_se"]
    result = cli("summary", *files, models("dnn"))
    assert "-90.00 ± 0.30" in result.out and "fit it with --evidence" in result.err


def test_the_paired_error_is_by_row_or_by_group(models):
    pair, groups = [knnbayes.load(models(name)) for name in ("dnn", "knn")], np.arange(250) // 10
    first, second = (np.log(model.scored.probabilities[np.arange(250), model.training.labels]) for model in pair)
    grouped = [replace(model, training=replace(model.training, groups=groups)) for model in pair]
    for stored, gaps in ((pair, first - second), (grouped, (first - second).reshape(25, 10).mean(axis=1))):
        error = max(row["log_score_gap_se"] for row in knnbayes.compare(stored))
        assert error == pytest.approx(gaps.std(ddof=1) / math.sqrt(len(gaps)))


def test_other_rows_are_refused_but_another_order_or_fewer_columns_are_not(cli, refused):
    points, names = blobs(40, features=3)
    tables = {
        "same": (points, names),
        "shuffled": (points[::-1], names[::-1]),
        "narrow": (points[:, :2], names),
        "fewer": (points[1:], names[1:]),
        "relabelled": (points, np.roll(names, 1)),
        "moved": (points + np.eye(40, 3), names),
    }
    for name, table in tables.items():
        cli("fit", write_table("t.csv", *table), "--model", "knn", "-o", name)
    rows = cli("summary", "same", "shuffled", "narrow", "--format", "json").json
    assert rows[0] == rows[1] | {"file": "same"} and rows[0]["log_score"] != rows[2]["log_score"]
    for name in ("fewer", "relabelled", "moved"):
        assert f"same and {name} were fitted to different rows" in refused("summary", "same", name)


@given(st.permutations(range(12)), st.sets(st.sampled_from("xyz"), min_size=1))
def test_paired_rows_have_the_same_content(order, names):
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=12), "y": np.array([1, 2, np.nan] * 4), "z": np.array(list("uuvw") * 3)}
    labels = np.array(list("ab") * 6)
    first = arrange(read_training(columns, labels=labels))
    second = arrange(read_training({name: columns[name][order] for name in names}, labels=labels[order]))
    places = pair_rows(first, second)
    assert sorted(places) == list(range(12))
    for column in (labels, *(columns[name] for name in names)):
        np.testing.assert_array_equal(column[first.row_numbers[places] - 1], column[order][second.row_numbers - 1])


@pytest.mark.parametrize("files", ["a.h5", ["a.h5", "b.h5"]])
def test_a_settings_file_names_one_model_file_or_several(cli, models, files):
    for name in ("a.h5", "b.h5"):
        Path(name).write_bytes(models("knn").read_bytes())
    settings = cli("summary", *np.ravel(files), "--format", "json", "--print-config").out
    assert yaml.safe_load(settings)["model-file"] == files
    Path("s.yaml").write_text(settings)
    assert isinstance(cli("summary", "--config", "s.yaml").json, dict if files == "a.h5" else list)


def test_a_summary_is_written_as_its_suffix_says(cli, refused, models):
    model = models("knn")
    text, facts = cli("summary", model).out, cli("summary", model, "--format", "json").json
    assert facts["model_id"] in text and facts["training_id"] in text
    for name in ("s.json", "s.JSON.gz", "s.gz", "s.txt"):
        cli("summary", model, "-o", name)
    assert (
        json.loads(Path("s.json").read_text()) == json.loads(gzip.decompress(Path("s.JSON.gz").read_bytes())) == facts
    )
    assert gzip.decompress(Path("s.gz").read_bytes()).decode() == Path("s.txt").read_text() == text
    for name in ("s.xlsx", "s.csv.gz", "s.parquet"):
        assert "use .json or .txt" in refused("summary", model, "-o", name) and not Path(name).exists()
    for name in ("two.csv", "two.xlsx"):
        cli("summary", model, models("dnn"), "-o", name)
    assert [row["model"] for row in read_rows(Path("two.csv").read_text())] == ["knn", "dnn"]
    assert Path("two.xlsx").read_bytes().startswith(b"PK")


def test_a_model_of_one_class_has_a_summary_and_no_comparison(cli, refused):
    cli("fit", write_table("t.csv", *blobs(40)), "--one-class", "a", "-o", "m.h5")
    assert "Classes: a (20)" in cli("summary", "m.h5").out
    assert "one-class" in refused("summary", "m.h5", "m.h5")
