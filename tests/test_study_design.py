"""With no options, the design of the study is found and the stated score is honest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import knnbayes
from knnbayes.design.agreement import agreement
from knnbayes.design.names import stems
from knnbayes.estimator import BayesianNeighborsClassifier
from knnbayes.findings import collected
from knnbayes.studies.performance import Performance
from knnbayes.uncertainty import estimates
from tests.support import ROOT, blobs

CASES = ROOT / "tests" / "cases" / "design"
KNN = {"model": "knn"}


def summary_of(table, labels=None, **options):
    return knnbayes.fit(table, labels, knnbayes.Settings(**KNN | options), seed=1).summary()


def visits(subjects=40, each=4, noise=0.6, seed=0):
    """The class belongs to the subject, and has nothing to do with the measurements."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(subjects), each))
    points = rng.normal(size=(subjects, 5))[who] + rng.normal(0, noise, (len(who), 5))
    return pd.DataFrame(points, columns=[*"abcde"]), np.array(["case", "control"])[who % 2], who


@pytest.mark.parametrize(
    ("case", "group"),
    [("subjects", "patient"), ("mrn", "mrn"), ("replicate_names", "the stem of 'sample'"), ("batch", "plate")],
)
def test_subjects_and_batches_are_held_out_and_are_no_feature(case, group):
    found = summary_of(CASES / f"{case}.csv")
    assert found["design"]["group"] == group and group not in found["features"]
    assert found["held_out"]["error_lower"] < 0.5 < found["held_out"]["error_upper"]
    overruled = summary_of(CASES / f"{case}.csv", independent=True)
    assert overruled["design"]["group"] is None and overruled["held_out"]["error_upper"] < 0.5


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Vogel", lambda who, visit: 7 * who + 3),
        ("farm", lambda who, visit: "".join(chr(97 + int(digit)) for digit in f"{who:02}")),
        ("patient", lambda who, visit: "207a" if who == 7 else str(200 + who)),
        ("file", lambda who, visit: f"scan{visit}_X{who}.dx"),
        ("tube", lambda who, visit: f"{who}{chr(97 + visit)}"),
    ],
)
def test_subjects_are_found_under_other_names_and_in_any_order(name, cell):
    table, labels, who = visits()
    table[name] = [cell(*pair) for pair in zip(who, pd.Series(who).groupby(who).cumcount(), strict=True)]
    model, backwards = (
        knnbayes.fit(table[::step], labels[::step], knnbayes.Settings(**KNN), seed=1) for step in (1, -1)
    )
    assert model.training.unit_count == 40 and name not in model.features
    assert model.summary()["held_out"] == backwards.summary()["held_out"]


def test_traits_and_measurements_that_bear_on_the_class_are_no_subjects():
    rng = np.random.default_rng(0)
    trade, age = rng.integers(20, size=600), rng.integers(20, 80, size=600)
    labels = rng.random(600) < np.where(trade % 2, 0.7, 0.05) + 0.25 * (age > 50)
    table = pd.DataFrame({"trade": [chr(97 + each) * 3 for each in trade], "age": age, "x": rng.normal(size=600)})
    for column in (labels, age > 50):
        assert summary_of(table, column ^ (np.arange(600) < 60))["design"] == {
            "group": None,
            "time": None,
            "left_out": [],
        }


def test_a_repeated_id_is_the_group_in_a_table_that_is_sorted_by_it():
    table = pd.DataFrame({"id": np.arange(300) // 15, "x": np.random.default_rng(0).normal(size=300)})
    assert summary_of(table, np.arange(300) % 2)["design"]["group"] == "id"


def test_years_of_school_that_decide_the_class_and_a_class_on_a_line_are_left_alone():
    points, labels = blobs(400, 3)
    years = np.random.default_rng(0).choice(np.arange(4, 19), 400, p=np.r_[[0.02] * 7, 0.2, 0.54, [0.02] * 6])
    assert summary_of(pd.DataFrame({"school": years, "x": points[:, 0]}), years < 12)["design"]["group"] is None
    points[::2] = points[::2, :1]
    assert summary_of(points, labels)["design"]["group"] is None


def test_a_suspected_column_stays_a_feature_if_the_user_says_so():
    assert "plate" in summary_of(CASES / "batch.csv", categorical="plate")["features"]
    assert "icd" in summary_of(CASES / "label_copy.csv", categorical="icd")["features"]


def test_spellings_of_one_group_are_one_group():
    model = knnbayes.fit(CASES / "spelt_groups.csv", settings=knnbayes.Settings(**KNN), groups="patient", seed=1)
    assert model.training.unit_count == 30 and model.summary()["held_out"]["error_upper"] > 0.5


def test_new_rows_get_their_groups_from_the_same_stems():
    model = knnbayes.fit(CASES / "replicate_names.csv", settings=knnbayes.Settings(**KNN), seed=1)
    assert len(model.predict(CASES / "replicate_names.csv", per_group=True).groups) == 40
    assert stems(["P01_rep2", "7", "a-b c"], "0:-2") == ("P01", "7", "a")


def test_few_groups_do_not_score_below_chance(cli):
    (scores,) = cli("crossval", CASES / "few_groups.csv", "--group", "animal", "--model", "logistic").rows
    assert float(scores["error_lower"]) < 0.5 < float(scores["error_upper"]) and 0.3 <= float(scores["auc"]) <= 0.7
    errors = []
    for seed in range(12):
        table, labels, who = visits(8, 6, noise=3, seed=seed)
        errors += [*knnbayes.crossval(table, labels, [knnbayes.Settings(**KNN)], groups=who, seed=1)["error"]]
    assert np.mean(errors) == pytest.approx(0.5, abs=0.1)


def test_near_copies_are_held_out_together_and_smote_is_refused(refused):
    table, labels, _ = visits(noise=0.1)
    found = summary_of(table, labels)
    assert found["design"]["group"] == "clumps of near copies" and found["held_out"]["error"] > 0.3
    points, labels = blobs(240, 6, apart=0)
    points[::2] = points[:40:2].repeat(6, axis=0) + 0.05 * points[::2]
    assert knnbayes.crossval(points, labels, [knnbayes.Settings(**KNN)], seed=1)["auc"][0] < 0.65
    assert "SMOTE" in refused("fit", CASES / "oversampled.csv")


def test_drift_in_time_is_held_out_in_blocks_and_validated_forward(cli, refused):
    found = summary_of(CASES / "time_order.csv")
    assert found["design"]["time"] == "date" and found["held_out"]["error"] >= 0.35
    assert summary_of(CASES / "time_order.csv", independent=True)["held_out"]["error"] < 0.25
    table = pd.read_csv(CASES / "time_order.csv").drop(columns="date")
    table.insert(0, "day", np.arange(240) / 2)

    def predictions(rows):
        rows.to_csv("t.csv", index=False)
        cli("crossval", "t.csv", "--time", "day", "--model", "knn", "--seed", 1, "--predictions", "p.csv")
        return pd.read_csv("p.csv")

    first = predictions(table)
    assert first["id"].min() == 73 and first["fold"].is_monotonic_increasing and first["fold"].max() == 7
    table.loc[200:, "class"] = table["class"][0]
    is_earlier = first["fold"] < 7
    assert predictions(table)[is_earlier].filter(like="p_").equals(first[is_earlier].filter(like="p_"))
    assert "--independent" in refused("crossval", "t.csv", "--time", "day", "--repeats", 3)


def test_a_learning_curve_thins_the_earlier_blocks_of_time():
    curve = knnbayes.crossval(CASES / "time_order.csv", None, [knnbayes.Settings(**KNN)], learning_curve=True, seed=1)
    assert list(curve["rows"]) == [36, 72, 108, 144] and min(curve["error"]) > 0.3


def test_dates_that_say_nothing_of_the_class_are_left_alone():
    table = pd.read_csv(CASES / "time_order.csv")
    assert summary_of(table.assign(date=np.random.default_rng(0).permutation(table["date"])))["design"]["time"] is None


def test_sets_at_the_usual_level_say_something_with_ten_blocks_of_time():
    points, labels = blobs(1000, apart=3)
    table = pd.DataFrame(points, columns=["a", "b"]).assign(t=np.arange(1000.0))
    got = knnbayes.fit(table[:500], labels[:500], knnbayes.Settings(**KNN, time="t")).predict(table[500:], sets=True)
    assert got.sets.sum(axis=1).mean() < 1.3 and got.sets[np.arange(500), np.arange(500) % 2].mean() >= 0.95


def test_the_stated_error_on_noise_is_that_of_guessing():
    rng = np.random.default_rng(0)
    stated = [summary_of(rng.normal(size=(30, 5)), np.arange(30) % 2)["held_out"] for _ in range(40)]
    assert np.mean([each["error"] for each in stated]) >= 0.48
    assert np.mean([each["error_lower"] <= 0.5 <= each["error_upper"] for each in stated]) >= 0.88


@pytest.mark.parametrize(("case", "column"), [("label_copy", "icd"), ("barcode", "barcode")])
def test_a_column_that_gives_the_label_away_is_left_out(case, column):
    model = knnbayes.fit(CASES / f"{case}.csv", settings=knnbayes.Settings(model="logistic"))
    new = pd.read_csv(CASES / f"{case}_new.csv")
    assert model.summary()["design"]["left_out"] == [column]
    assert np.mean(model.predict(new, extrapolate=True).labels != new["class"]) < 0.33


def test_counts_are_refused_until_they_are_named(cli, refused):
    assert "--count" in refused("fit", CASES / "weights.csv")
    cli("fit", CASES / "weights.csv", "--count", "Freq", "--model", "logistic", "-o", "m.h5")
    risks = cli("predict", "m.h5", CASES / "weights_new.csv").numbers("p_ill")[:, 0]
    assert risks == pytest.approx([0.8, 0.1], abs=0.03) and knnbayes.load("m.h5").summary()["rows"] == 1200


def test_sampling_weights_give_the_populations_risks_and_scores():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    ill = rng.random(20_000) < 1 / (1 + np.exp(2.5 - x))
    weights = np.where(ill, 4.0, 40.0)
    taken = rng.random(20_000) < 1 / weights
    sample = pd.DataFrame({"x": x, "body_weight": x[::-1], "sampling_weight": weights})[taken]
    with pytest.raises(knnbayes.InputError, match="`weight`"):
        knnbayes.fit(sample, ill[taken])
    with pytest.raises(knnbayes.InputError, match="auto or logistic"):
        summary_of(sample, ill[taken], weight="sampling_weight")
    settings = knnbayes.Settings(model="logistic", weight="sampling_weight")
    model = knnbayes.fit(sample, ill[taken], settings)
    population = pd.DataFrame({"x": x, "body_weight": x[::-1]})[:3000]
    assert model.features == ("x", "body_weight")
    assert model.predict(population).probabilities[:, 1].mean() == pytest.approx(ill.mean(), abs=0.02)
    assert model.summary()["held_out"]["error"] == pytest.approx(ill.mean(), abs=0.02)
    assert knnbayes.crossval(sample, ill[taken], [settings], seed=1)["error"] == pytest.approx(ill.mean(), abs=0.02)
    estimator = BayesianNeighborsClassifier("logistic").fit(
        sample.iloc[:, :2], ill[taken], sample_weight=weights[taken]
    )
    assert estimator.predict_proba(population) == pytest.approx(
        model.predict(population, extrapolate=True).probabilities
    )


@given(st.integers(0, 10**6))
def test_a_whole_weight_scores_as_so_many_rows(seed):
    rng = np.random.default_rng(seed)
    truth, weights, second = np.arange(20) % 2, rng.integers(1, 4, 20), rng.random(20).round(1).clip(0.1, 0.9)
    weighted = Performance(truth, np.c_[1 - second, second], estimates.tested_once(np.arange(20), weights * 1.0))
    rows = np.repeat(np.arange(20), weights)
    repeated = Performance(truth[rows], weighted.probabilities[rows], estimates.tested_once(rows))
    for score in ("error", "brier", "balanced_error", "auc", "calibration_error", "calibration_intercept"):
        assert getattr(weighted, score)().value == pytest.approx(getattr(repeated, score)().value, abs=1e-5)
    assert weighted.auc().value == pytest.approx(roc_auc_score(truth, second, sample_weight=weights))


def test_a_test_table_is_scored_on_its_new_rows_alone():
    model = knnbayes.fit(CASES / "overlap.csv", settings=knnbayes.Settings(**KNN), seed=1)
    scores = []
    for name in ("overlap_test", "overlap_test_clean"):
        with collected() as told:
            model.predict(CASES / f"{name}.csv")
        scores += [each.found.split(": ") for each in told if each.kind == "score"]
    assert scores[0][1] == scores[1][1] and scores[0][0] == "On 100 labelled rows that training did not have"


def test_repeatable_options_add_to_those_of_the_settings_file(cli):
    Path("drop.yaml").write_text("drop: [bmi]\n")
    cli("fit", CASES / "label_copy.csv", "--config", "drop.yaml", "--drop", "age", "--model", "knn", "-o", "m.h5")
    assert knnbayes.load("m.h5").features == ("glucose",)


def test_the_estimator_guesses_no_roles():
    table = pd.read_csv(CASES / "rank.csv")
    labels = table.pop("y")
    as_frame, as_array = (
        BayesianNeighborsClassifier("knn", random_state=1).fit(x, labels) for x in (table, table.values)
    )
    assert as_frame.score(table, labels) == as_array.score(table.values, labels) > 0.9


def test_agreement_is_kappa_with_the_spread_of_shuffling():
    rng = np.random.default_rng(0)
    levels, labels = rng.integers(60, size=300), rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    shared = np.flatnonzero(np.bincount(levels)[levels] > 1)
    slow = np.mean([np.mean(labels[(levels == levels[i]) & (np.arange(300) != i)] == labels[i]) for i in shared])
    chance = np.square(np.bincount(labels[shared]) / len(shared)).sum()
    assert agreement(levels, labels).kappa == pytest.approx((slow - chance) / (1 - chance))
    scores = [agreement(levels, rng.permutation(labels)).z for _ in range(400)]
    assert abs(np.mean(scores)) < 0.25 and np.std(scores) == pytest.approx(1, abs=0.15)
    assert agreement(levels, levels % 3).reaches(0.99)
