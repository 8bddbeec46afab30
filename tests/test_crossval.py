"""`crossval`, and the held-out scores of `fit` and `summary`."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knnbayes
from knnbayes.classifiers.leave_one_out import shared_lists, vote_without
from knnbayes.features.dataset import arrange
from knnbayes.features.splits import Splits
from knnbayes.findings import flag
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.positive import positive_class
from knnbayes.studies.performance import Performance
from knnbayes.tables.training import read_training
from knnbayes.uncertainty import estimates
from tests.support import SAMPLES, Result, blobs, write_table

TRAIN = SAMPLES / "train.csv"


def written(path):
    return Result(Path(path).read_text(), "")


def test_leave_one_out_agrees_with_scikit_learn(cli):
    points, labels = blobs(40, 3)
    points *= [1, 100, 0.01]
    files = ["--predictions", "p.csv", "--confusion", "c.csv", "--k-curve", "k.csv"]
    result = cli(
        "crossval",
        write_table("t.csv", points, labels),
        "--model",
        "knn",
        "--k",
        5,
        "--no-calibrate",
        "--folds",
        "loo",
        *files,
    )
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(5))
    expected = cross_val_predict(peer, points, labels, cv=LeaveOneOut(), method="predict_proba")
    wrong, (row,) = expected.argmax(axis=1) != (labels == "b"), result.rows
    assert written("p.csv").numbers() == pytest.approx(expected)
    assert list(row)[:6] == ["model", "method", "error", "error_se", "brier", "log_loss"]
    assert float(row["error"]) == wrong.mean() == pytest.approx(written("k.csv").numbers("error")[4, 0])
    assert float(row["error_se"]) == pytest.approx(wrong.std(ddof=1) / 40**0.5)
    assert float(row["brier"]) == pytest.approx(2 * ((expected[:, 1] - (labels == "b")) ** 2).mean())
    assert np.trace(written("c.csv").numbers("predicted_")) == 40 - wrong.sum()


@pytest.mark.parametrize(
    "options", [{}, {"scale": "robust", "metric": "manhattan", "k": 7}, {"k_max": 5, "calibrate": False}]
)
def test_leave_one_out_equals_fitting_without_each_row(cli, options):
    points, labels = blobs(24, 3, 3)
    points[0, 0] = 20  # While this row is in the table, the first feature counts for much less.
    flags = [word for name, value in options.items() for word in flag(name, value).split()]
    table = write_table("t.csv", points, labels)
    cli("crossval", table, "--model", "knn", *flags, "--folds", "loo", "--seed", 1, "--predictions", "p.csv")
    chosen = knnbayes.Settings(model="knn", **options)
    expected = [
        knnbayes.fit(points[~left], labels[~left], chosen, seed=1)
        .predict(points[left], extrapolate=True)
        .probabilities[0]
        for left in np.eye(24, dtype=bool)
    ]
    assert written("p.csv").numbers() == pytest.approx(np.array(expected), abs=1e-7)


@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(8, 90), st.integers(1, 4), st.integers(2, 4), st.integers(0, 99)),
    decimals=st.sampled_from([0, 1, 9]),
    group_size=st.sampled_from([None, 2]),
    scale=st.sampled_from(["standard", "robust", "none"]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    votes=st.sampled_from([{}, {"k": 7}, {"k_max": 5, "calibrate": False}]),
)
def test_shared_lists_change_no_fold(shape, decimals, group_size, scale, metric, votes):
    points, labels = blobs(*shape)
    points[3, 0] = np.nan
    groups = group_size and tuple(str(row // group_size) for row in range(len(labels)))
    training = arrange(read_training(points.round(decimals), labels=labels, groups=groups))
    options = knnbayes.Settings(model="knn", scale=scale, metric=metric, **votes)
    splits = Splits(training.unit_count, 1)
    shared = shared_lists(training, options, splits)
    folds = [splits.tested(training, 1, fold) for fold in range(min(6, splits.folds))]
    served = [(tested, found) for tested in folds if (found := vote_without(training, options, tested, shared))]
    assert served
    for tested, (probabilities, diagnostics) in served:
        fitted = fit_rows(training, ~tested, options, 1)
        assert probabilities == pytest.approx(fitted.probabilities(training.values[tested]), abs=1e-7)
        assert diagnostics.findings == fitted.findings


def test_a_fold_that_reorders_the_neighbours_is_fitted_from_nothing():
    points, labels = blobs(200, apart=0)
    points[0, 0] = 20
    training, options = arrange(read_training(points, labels=labels)), knnbayes.Settings(model="knn")
    shared = shared_lists(training, options, Splits(200, 1))
    assert vote_without(training, options, training.row_numbers == 1, shared) is None
    assert vote_without(training, options, training.row_numbers == 2, shared) is not None


def test_a_models_score_depends_on_neither_its_company_nor_the_threads(cli, models):
    options = ["--train-fraction", 0.3, "--repeats", 3, "--seed", 4]
    together = cli("crossval", TRAIN, "--model", "knn", "--model", "dnn:pseudo", *options, "--jobs", 2).rows
    (alone,) = cli("crossval", models("dnn"), *options, "--jobs", 1).rows
    assert [name for name in alone if alone[name] != together[1][name] and "gap" not in name] == []
    assert [row["method"] for row in together] == ["loo", "pseudo"]


def test_fit_and_summary_give_held_out_scores_beside_guessing(cli):
    points, labels = (part[5:] for part in blobs(46, classes=3))
    options = ["--model", "knn", "--k", 1, "--no-calibrate", "--scale", "none"]
    said = cli("fit", write_table("t.csv", points, labels), *options).err
    scores = cli("summary", "t.knn.h5", "--format", "json").json["held_out"]
    training = knnbayes.load("t.knn.h5").training
    in_file = np.argsort(training.row_numbers)
    tested = [Splits(10, 1).tested(training, 0, fold)[in_file] for fold in range(10)]
    folds = [(np.flatnonzero(~each), np.flatnonzero(each)) for each in tested]
    error = np.mean(cross_val_predict(KNeighborsClassifier(1), points, labels, cv=folds) != labels)
    expected = [error, 2 * error, 27 / 41, 1 - (2 * 14**2 + 13**2) / 41**2]
    assert [scores[key] for key in ("error", "brier", "chance_error", "chance_brier")] == pytest.approx(expected)
    for text in (said, cli("summary", "t.knn.h5").out):
        assert f"error: {error:.1%}" in text and "guessing gives 65.9%" in text
    assert "whole fit on 10 folds" in scores["method"]


def apart(count):
    """Independent test rows."""
    return estimates.tested_once(np.arange(count))


def peer_figures(truth, said, probabilities, classes):
    """From scikit-learn, on one model's out-of-fold predictions."""
    guess = DummyClassifier().fit(probabilities, truth)
    members = truth[:, None] == classes
    if len(classes) == 2:
        stated, happened = probabilities[:, 1], members[:, 1]
    else:
        stated, happened = probabilities.max(axis=1), classes[probabilities.argmax(axis=1)] == truth
    observed, mean = calibration_curve(happened, stated, n_bins=10)
    counts = np.histogram(stated, 10, (0, 1))[0]
    return {
        "error": 1 - metrics.accuracy_score(truth, said),
        "average_precision": metrics.average_precision_score(truth == "b", probabilities[:, 1]),
        "log_loss": metrics.log_loss(truth, probabilities),
        "auc": metrics.roc_auc_score(members, probabilities),
        "balanced_error": 1 - metrics.balanced_accuracy_score(truth, said),
        "calibration_error": np.average(abs(observed - mean), weights=counts[counts > 0]),
        "chance_error": 1 - guess.score(probabilities, truth),
        "chance_brier": len(classes) * metrics.mean_squared_error(members, guess.predict_proba(probabilities)),
        "brier": len(classes) * metrics.mean_squared_error(members, probabilities),
    }


@pytest.mark.parametrize("class_count", [2, 3])
def test_every_figure_agrees_with_scikit_learn(cli, class_count):
    points, labels = blobs(120, 2, class_count, apart=0.9)
    kept = (labels != "b") | (np.arange(120) < 70)
    table, classes = write_table("t.csv", points[kept], labels[kept]), np.unique(labels)
    Path("costs.yaml").write_text("b: {a: 4}")
    options = ["--model", "knn", "--model", "pknn", "--folds", 3, "--repeats", 2, "--seed", 1, "--costs", "costs.yaml"]
    cli("crossval", table, *options, "--predictions", "p.csv", "--per-class", "c.csv", "-o", "s.csv")
    scores, cases, by_class = (pd.read_csv(name, index_col="model") for name in ("s.csv", "p.csv", "c.csv"))
    costs = 1 - np.eye(class_count)
    costs[1, 0] = 4
    for model, row in scores.iterrows():
        truth, said = (cases.loc[model, column].to_numpy(str) for column in ("truth", "prediction"))
        probabilities = cases.loc[model].filter(like="p_").to_numpy()
        assert (said == classes[(probabilities @ costs).argmin(axis=1)]).all()
        expected = peer_figures(truth, said, probabilities, classes)
        expected["cost"] = (metrics.confusion_matrix(truth, said) * costs).sum() / len(truth)
        expected["brier_gap"] = expected["brier"] - scores["brier"].min()
        assert dict(row[list(expected)]) == pytest.approx(expected, abs=1e-6)
        assert all(row[f"{name}_lower"] <= row[name] <= row[f"{name}_upper"] for name in expected)
        precision, recall, _, support = metrics.precision_recall_fscore_support(truth, said)
        specificity = [metrics.recall_score(truth != name, said != name) for name in classes]
        areas = metrics.roc_auc_score(truth[:, None] == classes, probabilities, average=None)
        own = by_class.loc[model, ["rows", "sensitivity", "specificity", "precision", "auc"]].to_numpy().T
        assert own == pytest.approx(np.array([support / 2, recall, specificity, precision, areas]))

    entrants = [knnbayes.Settings(model=model) for model in scores.index]
    same = {"folds": 3, "repeats": 2, "seed": 1, "costs": {"b": {"a": 4}}}
    assert knnbayes.crossval(table, None, entrants, **same)["cost"] == pytest.approx(scores["cost"])
    assert knnbayes.crossval(table, None, entrants, per_class=True, **same)["auc"] == pytest.approx(by_class["auc"])


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 8)), max_size=40))
def test_curves_and_their_area_agree_with_scikit_learn_under_ties(cases):
    truth, votes = np.transpose([*cases, (0, 3), (1, 3)])
    performance = Performance(truth, np.column_stack([8 - votes, votes]) / 8, apart(len(truth)))
    curves, area = performance.curves(1), performance.auc()
    false_alarms, sensitivity, _ = metrics.roc_curve(truth, votes, drop_intermediate=False)
    assert np.allclose([curves.false_alarms, curves.sensitivity], [false_alarms[1:], sensitivity[1:]])
    assert performance.average_precision().value == pytest.approx(metrics.average_precision_score(truth, votes))
    assert curves.precision == pytest.approx(metrics.precision_recall_curve(truth, votes)[0][-2::-1])
    assert 0 <= area.lower <= area.value <= area.upper <= 1
    assert area.value == pytest.approx(metrics.roc_auc_score(truth, votes))


@given(st.lists(st.booleans(), min_size=2, max_size=60), st.integers(1, 4))
def test_a_share_has_the_exact_interval_however_often_its_units_are_copied(hits, copies):
    units = np.tile(np.arange(len(hits)), copies)
    estimate = estimates.tested_once(units).mean(np.array(hits)[units])
    assert estimate[2:] == pytest.approx(tuple(binomtest(sum(hits), len(hits)).proportion_ci()), abs=1e-8)


def simulated(rng, groups, size, design):
    """Two equally good and overconfident models, on groups whose rows resemble one another."""
    truth = np.repeat(rng.random(groups) < 0.35, size).astype(int)
    noise = 0.9 * np.repeat(rng.normal(size=(2, groups)), size, axis=1) + 0.19**0.5 * rng.normal(size=(2, len(truth)))
    chances = 1 / (1 + np.exp(-2.5 * (1.5 * truth - 0.75 + noise)))
    return [Performance(truth, np.column_stack([1 - chance, chance]), design) for chance in chances]


@pytest.mark.parametrize(("size", "respected"), [(1, True), (8, True), (8, False)])
def test_intervals_cover_only_if_groups_are_respected(size, respected):
    def figures(first, second):
        names = "error", "brier", "log_loss", "auc", "balanced_error", "calibration_error", "average_precision"
        return [*(getattr(first, name)() for name in names), *first.by_class[1].values(), first.brier_gap(second)]

    rng, units = np.random.default_rng(0), np.arange(60 * size) // (size if respected else 1)
    truth = np.array(figures(*simulated(rng, 100_000, 1, apart(100_000))))[:, 0]
    design = estimates.tested_once(units)
    found = np.array([figures(*simulated(rng, 60, size, design)) for _ in range(150)])
    coverage = ((found[..., 2] <= truth) & (truth <= found[..., 3])).mean(axis=0)
    assert coverage.min() >= 0.9 if respected else np.median(coverage) < 0.75


@pytest.mark.parametrize("width", [50, 80, 200])
def test_a_terminal_gets_tables_that_fit_and_a_verdict(cli, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = cli("crossval", TRAIN, "--model", "knn", "--model", "pknn", "--folds", 2, "--seed", 1)
    lines = re.sub("\x1b.*?m", "", result.out).splitlines()
    assert max(map(len, lines)) <= width and len(re.findall(r"\d \(-?\d\.\d{3}, \d\.\d{3}\)", result.out)) == 24
    assert "guessing" in result.out and "is not clearly better than" in result.err


def test_a_lone_model_is_judged_against_guessing(cli):
    assert "knn is clearly better than guessing" in cli("crossval", TRAIN, "--model", "knn", "--folds", 2).err
    noise = write_table("t.csv", *blobs(60, apart=0))
    assert "knn is not clearly better than guessing" in cli("crossval", noise, "--model", "knn", "--seed", 1).err


def test_wrong_costs_are_refused(refused):
    Path("costs.yaml").write_text("ill: {well: 4}")
    assert "'ill'" in refused("crossval", TRAIN, "--costs", "costs.yaml")
    assert "is an input" in refused("crossval", TRAIN, "--costs", "costs.yaml", "--per-class", "costs.yaml")


@pytest.fixture
def clinic(cli):
    """A table with a feature, sex, and a column to drop, site. Its commoner class is yes, and one row has no label."""
    rng = np.random.default_rng(0)
    age = rng.integers(30, 80, 160)
    columns = {"sex": rng.choice(["f", "m"], 160), "site": rng.choice(["10", "9", "NA"], 160), "age": age}
    table = pd.DataFrame(columns | {"ill": np.where(age + rng.normal(0, 12, 160) > 48, "yes", "no")})
    table.loc[5, "ill"] = None
    table.to_csv("t.csv", index=False)
    return table


QUICK = "--model", "knn", "--folds", 4, "--seed", 1


def test_calibration_columns_keep_their_places_and_are_about_the_positive_class(cli, refused, clinic):
    (usual,) = cli("crossval", "t.csv", *QUICK, "--predictions", "p.csv").rows
    (other,) = cli("crossval", "t.csv", *QUICK, "--positive", "No").rows
    names = ["calibration_slope", "calibration_intercept", "observed_over_expected"]
    assert list(usual)[-13:-3] == [
        "brier_gap_upper",
        *names,
        *(f"{n}_{end}" for n in names for end in ("lower", "upper")),
    ]
    cases = pd.read_csv("p.csv")
    for scores, event in ((usual, "yes"), (other, "no")):
        assert float(scores[names[2]]) == pytest.approx((cases["truth"] == event).sum() / cases[f"p_{event}"].sum())
    assert float(usual[names[1]]) == pytest.approx(-float(other[names[1]]), abs=1e-5)
    assert "is not a class" in refused("crossval", "t.csv", "--positive", "maybe")


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        *[("0 1 1", "1"), ("TRUE TRUE FALSE", "TRUE"), ("N Y Y", "Y"), ("ill ill well", "ill")],
        *[("positive positive negative", "positive"), ("Case Case Control", "Case"), ("AD AD healthy", "AD")],
        *[("HIV-pos HIV-pos HIV-neg", "HIV-pos"), ("spam spam not_spam", "spam")],
        *[("f m m", "f"), ("1 1 2", "2"), ("north south south", "north"), ("normal normal benign", "benign")],
    ],
)
def test_the_positive_class_is_the_one_people_mean_or_else_the_rarer(classes, expected):
    training = arrange(read_training(np.arange(3.0)[:, None], labels=classes.split()))
    assert training.schema.classes[positive_class(training)] == expected


@pytest.mark.parametrize(("column", "names"), [("sex", ["f", "m"]), ("site", ["9", "10", "(missing)"])])
def test_subgroups_have_the_scores_of_their_own_rows(cli, clinic, column, names):
    options = (
        "--drop",
        "site",
        "--repeats",
        2,
        "--subgroup",
        column,
        "--per-subgroup",
        "s.csv",
        "--predictions",
        "p.csv",
    )
    (whole,) = cli("crossval", "t.csv", *QUICK, *options).rows
    found = written("s.csv").rows
    cases = pd.read_csv("p.csv", keep_default_na=False)
    assert list(found[0]) == ["model", "method", "subgroup", "rows", *list(whole)[2:]]
    assert [line["subgroup"] for line in found] == names
    for line in found:
        own = cases[clinic[column].replace("NA", "(missing)").to_numpy()[cases["id"] - 1] == line["subgroup"]]
        assert int(line["rows"]) == len(own) / 2
        assert float(line["brier"]) == pytest.approx(2 * metrics.brier_score_loss(own["truth"] == "yes", own["p_yes"]))

    same = {"folds": 4, "repeats": 2, "seed": 1, "per_subgroup": True}
    subgroup = "sex" if column == "sex" else clinic["site"]
    library = knnbayes.crossval(
        clinic.drop(columns="site"), "ill", knnbayes.Settings(model="knn"), subgroup=subgroup, **same
    )
    assert library["auc"] == pytest.approx([float(line["auc"]) for line in found])


def test_a_measurement_is_cut_at_its_quartiles_and_wrong_subgroups_are_refused(cli, refused, clinic):
    cli("fit", "t.csv", "--model", "knn", "--drop", "site")
    result = cli("crossval", "t.knn.h5", "--folds", 2, "--subgroup", "age")
    sizes = re.findall(r"where age is \d\d to \d\d \(n = (\d+)\)", result.err)
    assert len(result.rows) == 1 and len(sizes) == 4 and sum(map(int, sizes)) == 159
    assert "does not hold its values" in refused("crossval", "t.knn.h5", "--subgroup", "site")
    assert "--subgroup 'sight' is not a column" in refused("crossval", "t.csv", "--subgroup", "sight")
    assert "add --subgroup" in refused("crossval", "t.csv", "--per-subgroup", "s.csv")


def test_a_date_is_cut_at_its_quartiles(cli, clinic):
    days = pd.date_range("2024-01-01", periods=160)
    clinic.assign(seen=days.strftime("%d/%m/%Y")).dropna()[["seen", "age", "ill"]].to_csv("t.csv", index=False)
    cli("crossval", "t.csv", *QUICK, "--independent", "--subgroup", "seen", "--per-subgroup", "s.csv")
    found = [(line["subgroup"], line["rows"]) for line in written("s.csv").rows]
    assert len(found) == 4 and found[0] == ("2024-01-01 to 2024-02-10", "40")


def test_the_standard_error_of_average_precision_is_that_of_the_jackknife():
    rng = np.random.default_rng(0)
    performance = simulated(rng, 400, 1, apart(400))[0]
    others = [performance.subset(np.arange(400) != row).average_precision().value for row in range(400)]
    assert performance.average_precision().se == pytest.approx(np.std(others) * 399**0.5, rel=0.05)


def test_a_learning_curve_rises_to_the_usual_scores_and_leaves_them_alone(cli, refused):
    table = write_table("t.csv", *blobs(320, 8, apart=0.8))
    options = *QUICK, "--model", "logistic"
    scores = cli("crossval", table, *options, "--learning-curve", "l.csv", "--checkpoint", "c.db")
    curve = pd.read_csv("l.csv")
    assert scores.out == cli("crossval", table, *options).out
    assert list(curve)[:7] == ["model", "method", "rows", "error", "brier", "error_lower", "error_upper"]
    assert curve["rows"].tolist() == [30, 60, 120, 180, 240] * 2
    assert curve["brier"][[4, 9]].tolist() == pytest.approx([float(line["brier"]) for line in scores.rows])
    assert curve["brier"][0] > curve["brier"][4]
    library = knnbayes.crossval(table, None, knnbayes.Settings(model="knn"), folds=4, seed=1, learning_curve=True)
    assert library["brier"] == pytest.approx(curve["brier"][:5])
    assert "too few" in refused("crossval", write_table("s.csv", *blobs(12)), *QUICK, "--learning-curve", "l.csv")


def test_options_that_cannot_be_met_are_refused_by_their_cause(refused, models):
    assert "--train-size is given twice" in refused("crossval", TRAIN, "--train-size", 50, "--train-size", 150)
    assert "--folds is given twice" in refused("crossval", TRAIN, "--folds", 3, "--folds", 5)
    assert "a model does not hold" in refused("crossval", models("knn"), "--predictions", "p.csv", "--keep", "x1")
    assert "is a model file" in refused("crossval", models("knn"), "--drop", "x1")
    assert "name that file too" in refused("crossval", TRAIN, "--keep", "x1")


@pytest.mark.parametrize("method", ["auto", "path"])
def test_intercepts_can_be_tried_on_a_model_that_was_fitted_with_evidence(cli, method):
    table = write_table("t.csv", *blobs(20))
    model = "--model", "bknn", "--k-max", 3, "--chains", 1, "--draws", 20
    splits = "--folds", 2, "--seed", 1
    cli("fit", table, *model, "--method", method, "--evidence", "--seed", 1, "-o", "m.h5")
    tried = cli("crossval", "m.h5", "--intercepts", *splits).rows
    assert tried == cli("crossval", table, *model, "--intercepts", *splits).rows
    assert tried[0]["brier"] != cli("crossval", "m.h5", *splits).rows[0]["brier"]


@pytest.mark.parametrize("table", ["k_curve", "per_subgroup"])
def test_a_table_that_was_not_measured_names_its_option(table):
    study = knnbayes.validate(*blobs(30), knnbayes.Settings(model="knn"), folds=2, seed=1, jobs=1)
    with pytest.raises(knnbayes.InputError, match=table):
        getattr(study, table)()
