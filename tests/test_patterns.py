"""Easy truths that `auto` must see as `knn` does, and `logistic` as a plain baseline."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import knnbayes
from knnbayes import tuning
from knnbayes.classifiers.auto.classifier import LogisticClassifier
from knnbayes.classifiers.protocol import Job
from tests.rows import rows_of


def risks_of(frame, labels, queries, model="auto", groups=None):
    fit = knnbayes.fit(frame, labels, knnbayes.Settings(model=model), groups=groups, seed=1, jobs=1)
    return fit.predict(queries, extrapolate=True).probabilities[:, 1]


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("most_subsampled", [2000, 60])
def test_a_fine_pattern_along_one_column_is_seen(grouped, most_subsampled, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SUBSAMPLED", most_subsampled)
    rng = np.random.default_rng(0)
    owners = np.arange(360) // (2 if grouped else 1)
    times = 9 * rng.random(360)[owners] + rng.normal(0, 0.002, 360)
    queries = np.arange(0.25, 9, 0.5)
    risks = risks_of(times[:, None], times % 1 < 0.5, queries[:, None], groups=owners if grouped else None)
    assert np.abs(risks - (queries % 1 < 0.5)).mean() < 0.1


@pytest.mark.parametrize(("levels", "indicators"), [(33, 33), (70, 1)])
def test_a_category_counts_when_all_its_levels_tie(levels, indicators):
    shops = np.arange(6 * levels) % levels
    sizes = np.random.default_rng(0).normal(0, 0.2, len(shops)) + np.arange(len(shops)) // levels % 2 * 2 - 1
    frame = pd.DataFrame({"shop": [f"shop {each}" for each in shops], "size": sizes})
    labels = (sizes > 0) == (shops % 2 == 0)
    fit = knnbayes.fit(frame, labels, knnbayes.Settings(categorical=("shop",), independent=True), seed=1, jobs=1)
    assert fit.rows.points.shape[1] == indicators + 1
    risks = fit.predict(frame.assign(size=-sizes)).probabilities[:, 1]
    assert np.mean((risks > 0.5) == labels) < 0.05


@pytest.mark.parametrize("model", ["auto", "logistic"])
def test_a_trend_goes_on_through_a_long_tail(model):
    for rng in map(np.random.default_rng, range(3)):
        doses = rng.lognormal(0, 1.2, 120)
        queries = doses.max() * np.array([0.5, 1, 2, 5])
        assert risks_of(doses[:, None], rng.random(120) < expit(2 * doses - 3), queries[:, None], model).min() > 0.9


def test_logistic_is_ridge_logistic_regression_with_every_level():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=400), "ward": rng.integers(80, size=400)})
    labels = rng.random(400) < expit(frame.dose + rng.normal(0, 1.5, 80)[frame.ward])
    rows = rows_of(frame[["dose"]], 1 * labels)
    rows = replace(rows, levels=frame.sort_values("dose")[["ward"]].to_numpy(float))
    model = LogisticClassifier.fit(Job(rows, knnbayes.Settings(), 0))[0]
    design = np.c_[rows.points / rows.points.std(), np.eye(80)[rows.levels[:, 0].astype(int)]]
    risks = model.probabilities(np.c_[rows.points, rows.levels])[:, 1]

    def gap(inverse_penalty):
        slow = LogisticRegression(C=inverse_penalty, tol=1e-8).fit(design, rows.labels)
        return np.abs(slow.predict_proba(design)[:, 1] - risks).max()

    (ridge,) = model.members[0].ridges
    assert gap(1 / ridge) < 0.01 < gap(2 / ridge)


def test_logistic_on_twenty_rows_is_as_good_as_the_usual_default_and_never_turns_back():
    errors = []
    for rng in map(np.random.default_rng, range(12)):
        points, queries = rng.normal(size=(20, 3)), rng.normal(size=(200, 3))
        labels = 1 * (rng.random(20) < expit(points @ [1.5, -1, 0]))
        model = LogisticClassifier.fit(Job(rows_of(points, labels), knnbayes.Settings(), 0))[0]
        answers = model.probabilities(queries), LogisticRegression().fit(points, labels).predict_proba(queries)
        errors.append([np.mean((each[:, 1] - expit(queries @ [1.5, -1, 0])) ** 2) for each in answers])
        steps = np.diff(model.probabilities(np.outer(np.geomspace(0.1, 1e4, 30), [1, 0, 0]))[:, 1])
        assert steps.any() and ((steps >= 0).all() or (steps <= 0).all())
    own, usual = np.mean(errors, axis=0)
    assert own < 1.2 * usual
