"""`auto` changes little when the table changes little, and no size of table or unrelated column is a cliff."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import gmean

import knnbayes
from knnbayes import tuning
from knnbayes.classifiers.auto.classifier import AutoClassifier
from knnbayes.features.gaps import COMPLETIONS
from knnbayes.features.inner_folds import inner_folds
from knnbayes.studies.scenarios import load_scenario
from knnbayes.support.fading import soft_top
from tests.rows import blobs, other_folds, rows_of


def patients(count, seed):
    """Measurements of several kinds, labels, and the true risks."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(55, 9, count).round(),
            "pressure": rng.normal(130, 17, count).round(1),
            "enzyme": rng.lognormal(3, 0.7, count).round(1),
            "weight": rng.normal(75, 12, count).round(1),
            "pain": rng.choice(["none", "mild", "sharp"], count),
        }
    )
    risks = expit((frame.age - 55) / 9 + np.log(frame.enzyme / 20) + 1.5 * (frame.pain == "sharp") - 0.5).to_numpy()
    return frame, np.where(rng.random(count) < risks, "ill", "healthy"), risks


def risks_of(frame, labels, queries):
    return knnbayes.fit(frame, labels, seed=1, jobs=1).predict(queries).probabilities[:, 1]


def rms(differences):
    return np.sqrt(np.mean(np.square(differences)))


def typical_moves(seeds):
    """For one cell, one row and other folds. Single moves differ tenfold, so each is a geometric mean over tables."""
    by_cell, by_row, by_folds = [], [], []
    for seed in seeds:
        frame, labels, _ = patients(160, seed)
        queries = patients(100, 1000 + seed)[0]
        before = risks_of(frame, labels, queries)
        for row in range(3):
            edited = frame.assign(pressure=frame.pressure + 2 * (frame.index == row))
            by_cell.append(rms(risks_of(edited, labels, queries) - before))
        by_row.append(rms(risks_of(frame[1:], labels[1:], queries) - before))
        with other_folds(1):
            by_folds.append(rms(risks_of(frame, labels, queries) - before))
    return gmean(by_cell), gmean(by_row), gmean(by_folds)


def test_one_cell_or_one_row_typically_moves_the_answers_little_and_other_folds_more_than_a_cell():
    by_cell, by_row, by_folds = typical_moves(range(6))
    assert 0 < by_cell < 0.005
    assert 0 < by_row < 0.025
    assert by_folds > 2 * by_cell


@given(st.integers(0, 10**6))
def test_an_edit_moves_few_rows_to_another_fold_or_out_of_a_sample(seed):
    points, labels = blobs(400, 4, seed=seed)
    edited = points.copy()
    edited[0, 1] += 0.1
    plans = []
    for each in (points, edited):
        plan = inner_folds(rows_of(each, labels), 0, 200, 200)
        plans.append((plan.folds, set(plan.sample)))
    assert np.mean(plans[0][0] != plans[1][0]) < 0.03
    assert len(plans[0][1] - plans[1][1]) <= 10
    assert np.bincount(plans[0][0]).min() > 50


@given(st.integers(0, 10**6))
def test_where_classes_overlap_they_are_held_out_together(seed):
    """Or a held-out row would lose its own class's neighbours, keep the other's, and make every vote look bad."""
    rng = np.random.default_rng(seed)
    positions = np.sort(rng.normal(size=400))
    labels = 1 * (rng.random(400) < expit(positions))
    folds = inner_folds(rows_of(positions[:, None], labels), 0, 400, 400).folds
    next_to_the_other_class = np.diff(labels) != 0
    assert np.mean(np.diff(folds)[next_to_the_other_class] == 0) > 0.8


@given(st.integers(0, 10**6), st.integers(5, 60), st.floats(0, 20))
def test_a_class_reaches_most_folds_however_small_or_far_from_the_rest(seed, size, distance):
    labels = 1 * (np.arange(400) < size)
    points = np.random.default_rng(seed).normal(size=(400, 2)) + distance * labels[:, None]
    rows = rows_of(points, labels)
    folds = inner_folds(rows, 0, 400, 400).folds
    assert np.bincount(folds[rows.labels == 1]).max() <= 0.7 * size


def test_identical_rows_are_spread_over_the_folds():
    levels = np.arange(200) // 5
    plan = inner_folds(rows_of(np.eye(40)[levels], levels % 2), 0, 200, 200)
    assert all(len(set(folds)) == 5 for folds in plan.folds.reshape(40, 5))


@given(st.lists(st.floats(-9, 9), min_size=2, max_size=9), st.integers(1, 4))
def test_a_soft_choice_keeps_the_best_and_is_continuous(scores, count):
    scores = np.array([10.0, *scores])
    weights = soft_top(scores, count)
    assert weights[0] == 1 and np.count_nonzero(weights) <= count
    assert soft_top(scores + 1e-4 * (np.arange(len(scores)) == 1), count) == pytest.approx(weights, abs=1e-3)


def wide_patients():
    frame, labels, _ = patients(360, 2)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(360, 6)), columns=list("uvwxyz"))
    frame = pd.concat([frame, noise], axis=1).assign(ward=[f"ward {row * 7 % 6}" for row in range(360)])
    return frame[:200], labels[:200], frame[200:]


THRESHOLDS = {
    "MOST_SUBSAMPLED": 200,
    "MOST_VALIDATED": 200,
    "MOST_INDUCING_POINTS": 200,
    "MOST_FOR_RELEVANCE": 200,
    "MOST_DIMENSIONS": 17,
    "MOST_INDICATORS": 6,
}
"""The least value of each that leaves `wide_patients` alone."""


def test_every_threshold_is_listed():
    sizes = {name for name, value in vars(tuning).items() if name.startswith("MOST_") and isinstance(value, int)}
    assert sizes == set(THRESHOLDS)


@pytest.mark.parametrize("name", THRESHOLDS)
def test_the_answers_on_the_two_sides_of_a_threshold_are_close(name, monkeypatch):
    size = THRESHOLDS[name]
    frame, labels, queries = wide_patients()
    sides = []
    for value in (size, size - 1):
        monkeypatch.setattr(tuning, name, value)
        got = knnbayes.fit(frame, labels, jobs=1).predict(queries, interval="confidence")
        sides.append(np.array([got.probabilities, got.lower, got.upper]))
    # Against half the interval's width, which is the error that the user is told to expect.
    assert rms(sides[0] - sides[1]) < 0.25 * np.mean(sides[0][2] - sides[0][1]) / 2


CHANGES = {
    "a 0/1 column": (lambda rng, points: np.c_[points, rng.integers(2, size=len(points))], 1.2),
    "a skewed scale": (lambda rng, points: np.exp(2 * points), 1.2),
    "five columns of noise": (lambda rng, points: np.c_[points, rng.normal(size=(len(points), 5))], 1.5),
}


@pytest.fixture(scope="module")
def error_after():
    scenario = load_scenario("ripley")
    queries = scenario.sample(np.random.default_rng(9), 300).values
    samples = [scenario.sample(np.random.default_rng(seed), 200) for seed in range(3)]

    def error(change):
        rng = np.random.default_rng(0)
        answers = [risks_of(change(rng, each.values), each.labels, change(rng, queries)) for each in samples]
        return rms(answers - scenario.truth(queries)[:, 1])

    unchanged = error(lambda rng, points: points)
    return lambda change: error(change) / unchanged


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_adds_no_information_costs_little(name, error_after):
    change, most = CHANGES[name]
    assert error_after(change) < most


@pytest.mark.parametrize("rare", [None, "burning"])
def test_the_one_row_with_a_blank_or_a_category_has_little_say(rare):
    frame, labels, _ = patients(150, 3)
    frame.loc[0, "pain"] = rare
    queries = patients(50, 4)[0]
    usual = risks_of(frame, labels, queries).mean()
    means = [risks_of(frame, [label, *labels[1:]], queries.assign(pain=rare)).mean() for label in ("ill", "healthy")]
    assert means == pytest.approx([usual, usual], abs=0.04)
    assert abs(means[0] - means[1]) < 0.025


def test_sets_complete_a_row_with_a_gap_and_a_rare_category_once_and_not_once_for_each(monkeypatch):
    frame, labels, _ = patients(150, 3)
    frame.loc[0, "pain"] = "burning"
    model = knnbayes.fit(frame, labels, jobs=1)
    model.summary()
    counts, probabilities = [], AutoClassifier.probabilities

    def counted(self, queries):
        counts.append(len(queries))
        return probabilities(self, queries)

    monkeypatch.setattr(AutoClassifier, "probabilities", counted)
    model.predict(frame[:20].assign(pain="burning", age=np.nan), sets=True, level=0.6)
    assert 20 * (1 + COMPLETIONS) < sum(counts) <= 20 * (1 + 2 * COMPLETIONS)


def test_a_few_rows_that_all_defy_the_rest_do_have_a_say():
    frame, labels, risks = patients(200, 3)
    safest = np.argsort(risks)[:20:4]
    frame.loc[safest, "pain"] = "burning"
    labels[safest] = "ill"
    queries = frame.loc[np.argsort(risks)[1:20:4]]
    assert (
        risks_of(frame, labels, queries.assign(pain="burning")).mean() > risks_of(frame, labels, queries).mean() + 0.2
    )


def postcodes(count, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(1100, size=count) // rng.choice([1, 20], count)
    frame = pd.DataFrame({"postcode": [f"zone {code}" for code in codes], "age": rng.normal(size=count)})
    risks = expit(np.random.default_rng(0).normal(0, 2, 1100)[codes] + frame.age.to_numpy())
    return frame, rng.random(count) < risks, risks


def test_a_category_with_many_levels_is_a_feature(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SUBSAMPLED", 200)
    monkeypatch.setattr(tuning, "BOOSTING_ROUNDS", (20,))
    frame, labels, _ = postcodes(2000, 1)
    queries, _, risks = postcodes(300, 2)
    model = knnbayes.fit(frame, labels, jobs=1)
    model.save(tmp_path / "model.h5")
    answers = model.predict(queries).probabilities[:, 1]
    assert model.rows.points.shape[1] <= 2 * tuning.MOST_INDICATORS + 1
    assert rms(answers - risks) < 0.8 * rms(expit(0.6 * queries.age.to_numpy()) - risks)
    again = knnbayes.load(tmp_path / "model.h5").predict(queries, interval="confidence", explain=2)
    np.testing.assert_allclose(again.probabilities[:, 1], answers, atol=1e-6)


def test_a_named_model_takes_thousands_of_levels_and_says_what_it_did():
    frame, labels, _ = postcodes(7000, 1)
    model = knnbayes.fit(frame, labels, knnbayes.Settings(model="knn", k=5), jobs=1)
    assert np.isfinite(model.predict(frame[:5]).probabilities).all()
    assert any("commonest levels of 'postcode'" in note for note in model.summary()["notes"])
