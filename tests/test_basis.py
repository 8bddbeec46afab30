"""No answer is given that knnbayes knows to be wrong, and files are no more open than their sources."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import knnbayes
from knnbayes.estimator import BayesianNeighborsClassifier
from knnbayes.uncertainty.fences import fit_fences
from tests.support import ROOT, SAMPLES, blobs, write_table

CASES = ROOT / "tests" / "cases" / "new_rows"
LOGISTIC = knnbayes.Settings(model="logistic")


def test_a_table_in_other_units_is_refused_before_any_row_is_written(cli):
    cli("fit", CASES / "units.csv", "--model", "logistic", "-o", "m.h5")
    for command in (["predict"], ["bootstrap", "--replicates", 2]):
        result = cli(*command, "m.h5", CASES / "units_new.csv", status=2)
        assert result.out == "" and "'glucose'" in result.err and "--extrapolate" in result.err
    assert {row["prediction"] for row in cli("predict", "m.h5", CASES / "units_new.csv", "--extrapolate").rows} == {
        "well"
    }
    asked_how_strange = cli("predict", "m.h5", CASES / "units_new.csv", "--novelty")
    assert {row["prediction"] for row in asked_how_strange.rows} == {""} and asked_how_strange.numbers(
        "novelty"
    ).min() > 0.9


def test_a_column_that_is_held_at_one_small_value_is_answered(models):
    grid = {"x1": np.linspace(-1, 1, 50), "x2": np.full(50, 0.05)}
    assert not pd.isna(knnbayes.load(models("knn")).predict(grid).labels).any()


def test_one_such_row_gets_no_call(cli):
    cli("fit", CASES / "units.csv", "--model", "logistic", "-o", "m.h5")
    result = cli("predict", "m.h5", CASES / "units_one.csv")
    assert result.rows[0]["prediction"] == "" and result.numbers().max() < 0.8 and "no call" in result.err
    assert cli("predict", "m.h5", CASES / "units_one.csv", "--strict", status=3).out == result.out


def test_a_zero_for_a_missing_value_is_treated_as_one_whatever_the_other_rows():
    model = knnbayes.fit(CASES / "zero_gap.csv", settings=LOGISTIC)
    new = pd.read_csv(CASES / "zero_gap_new.csv")
    got = model.predict(new)
    assert np.array_equal(pd.isna(got.labels), new["glucose"] == 0)
    assert got.probabilities == pytest.approx(model.predict(CASES / "zero_gap_ref_new.csv").probabilities)
    for row in range(3, 7):
        alone = model.predict(new[row : row + 1])
        assert alone.labels[0] == got.labels[row] and alone.probabilities[0] == pytest.approx(got.probabilities[row])


def test_the_estimator_answers_every_row_and_warns(caplog):
    table, new = pd.read_csv(CASES / "units.csv"), pd.read_csv(CASES / "units_new.csv").drop(columns="class")
    estimator = BayesianNeighborsClassifier("knn").fit(table.drop(columns="class"), table["class"])
    assert set(estimator.predict(new)) <= {"ill", "well"} and "no basis" in caplog.text


def test_a_scan_from_another_instrument_gets_no_call_although_each_value_is_ordinary():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 80)
    scans = 5 + rng.normal(size=(100, 3)) @ np.cos(np.outer([0, 2, 5], grid)) + rng.normal(0, 0.01, (100, 80))
    names = [str(900 + 2 * place) for place in range(80)]
    model = knnbayes.fit(pd.DataFrame(scans[:60], columns=names), np.arange(60) % 2, knnbayes.Settings(model="knn"))
    assert not pd.isna(model.predict(pd.DataFrame(scans[60:], columns=names)).labels).any()
    other = model.predict(pd.DataFrame(scans[60:] + 0.1 * np.sin(30 * grid), columns=names), sets=True)
    assert pd.isna(other.labels).all() and not other.sets.any()


@pytest.mark.parametrize("rows", [30, 300])
def test_long_tails_counts_and_rare_levels_stay_within_the_fences(rows):
    rng = np.random.default_rng(0)
    size = rows + 200, 50
    for values in (
        rng.normal(size=size),
        rng.lognormal(0, 1.5, size),
        rng.exponential(size=size),
        rng.poisson(3, size) * 1.0,
    ):
        assert fit_fences(values[:rows], np.ones(50, bool)).crossed_by(values[rows:]).mean() < 0.003
    values = rng.lognormal(4, 0.25, size)
    fences = fit_fences(values[:rows], np.ones(50, bool))
    assert fences.crossed_by(18 * values).mean() > 0.99 and fences.crossed_by(values / 100).mean() > 0.99


def test_sets_hold_a_rare_class_and_are_never_empty():
    model, new = knnbayes.fit(CASES / "rare.csv", settings=LOGISTIC), pd.read_csv(CASES / "rare_new.csv")
    own, pooled = (
        model.predict(new, sets=True, by_class=by_class, extrapolate=True).sets for by_class in (None, False)
    )
    is_ill = new["class"] == "ill"
    assert own[is_ill, 0].mean() >= 0.85 > pooled[is_ill, 0].mean() and own[~is_ill, 1].mean() >= 0.9
    assert own.any(axis=1).all() and pooled.any(axis=1).all()


def test_rejection_spares_a_rare_and_scattered_class():
    model, new = knnbayes.fit(CASES / "scattered.csv", settings=LOGISTIC), pd.read_csv(CASES / "scattered_new.csv")
    rare = new[new["class"] != "common"]
    assert model.predict(rare, reject=0.05).novel.mean() <= 0.15
    assert model.predict(rare, reject=0.05, by_class=False).novel.mean() > 0.5


@pytest.mark.parametrize("model", ["logistic", "knn"])
def test_rows_with_gaps_among_correlated_columns_are_rejected_at_the_stated_rate(model):
    rng = np.random.default_rng(0)
    points = np.exp(0.3 * rng.normal(size=(500, 40)).cumsum(axis=1).cumsum(axis=1) / 40 + rng.normal(0, 0.3, (500, 1)))
    fitted = knnbayes.fit(points[:150], np.arange(150) % 2, knnbayes.Settings(model=model), seed=1)
    gappy = np.where(rng.random((350, 40)) < 0.1, np.nan, points[150:])
    assert fitted.predict(gappy, reject=0.05).novel.mean() == pytest.approx(0.05, abs=0.04)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_file_with_training_rows_is_no_more_readable_than_its_source(cli, mode):
    Path(shutil.copy(SAMPLES / "iris.csv", "t.csv")).chmod(mode)
    mask = os.umask(0o022)
    try:
        assert "holds a copy of the training rows" in cli("fit", "t.csv", "--model", "knn").err
        cli("crossval", "t.knn.h5", "--predictions", "p.csv", "--folds", 2)
        knnbayes.load("t.knn.h5").save("again.h5")
        knnbayes.fit("t.csv", settings=knnbayes.Settings(model="knn")).save("library.h5")
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path().iterdir()} == {mode}


def test_one_tables_model_does_not_replace_anothers(cli, refused):
    for site in "ab":
        Path(site).mkdir()
        write_table(f"{site}/train.csv", np.c_[blobs(40)[0], np.arange(40) // 20], blobs(40)[1])
    cli("fit", "a/train.csv", "--model", "knn")
    first = Path("train.knn.h5").read_bytes()
    assert "another table" in refused("fit", "b/train.csv", "--model", "knn")
    assert "another table or label" in refused("fit", "a/train.csv", "--model", "knn", "--label", "x3")
    assert Path("train.knn.h5").read_bytes() == first
    write_table("a/train.csv", *blobs(30, seed=1))
    cli("fit", Path("a/train.csv").absolute(), "--model", "knn", "--label", "class")
    assert knnbayes.load("train.knn.h5").summary()["rows"] == 30
    cli("fit", "b/train.csv", "--model", "knn", "-o", "train.knn.h5")


def test_a_threshold_is_scored_by_its_sensitivity_and_specificity(cli):
    cli("fit", CASES / "rare.csv", "--model", "logistic", "-o", "m.h5")
    result = cli("predict", "m.h5", CASES / "rare_new.csv", "--threshold", 0.08, "--extrapolate")
    is_ill = pd.read_csv(CASES / "rare_new.csv")["class"].to_numpy() == "ill"
    called = result.numbers("p_ill")[:, 0] >= 0.08
    assert (
        f"sensitivity is {called[is_ill].mean():.1%} and the specificity {1 - called[~is_ill].mean():.1%}" in result.err
    )
