"""`--threshold` and `--sensitivity`, in `predict` and `crossval`."""

import numpy as np
import pandas as pd
import pytest

import knnbayes
from knnbayes.features.splits import Splits
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.threshold import calls
from tests.support import SAMPLES, blobs, write_table

KNN = knnbayes.Settings(model="knn", k=25)


def screening(rng, subjects, size=1):
    """A fifth of the subjects are ill, and each is measured `size` times."""
    is_ill = np.repeat(np.arange(subjects) % 5 == 0, size)
    marker = np.repeat(rng.normal(0, 0.6, subjects), size) + rng.normal(0, 0.8, len(is_ill)) + 1.5 * is_ill
    return marker[:, None], np.where(is_ill, "ill", "well"), np.repeat(np.arange(subjects), size)


def test_below_the_threshold_the_likeliest_other_class_is_predicted():
    probabilities = np.array([[0.1, 0.6, 0.3], [0.7, 0.1, 0.2], [0.1 + 0.2, 0.3, 0.4]])
    assert calls(probabilities, 0, 0.3).tolist() == [1, 0, 0]
    assert calls(probabilities, 0, 0.8).tolist() == [1, 2, 2]


def test_a_threshold_changes_the_predictions_and_not_the_probabilities(cli, models):
    command = "predict", models("knn"), SAMPLES / "test.csv"
    plain, result = cli(*command), cli(*command, "--threshold", 0.1, "--positive", 0)
    assert [row["prediction"] == "0" for row in result.rows] == (plain.numbers()[:, 0] >= 0.1).tolist()
    assert np.array_equal(result.numbers(), plain.numbers()) and "'0' is predicted when" in result.err


@pytest.mark.parametrize("options", [{}, {"prevalence": {"ill": 0.01}}, {"per_group": True}])
def test_a_sensitivity_is_reached_in_new_rows(options):
    rng = np.random.default_rng(0)
    size = 4 if "per_group" in options else 1
    found = []
    for _ in range(6):
        points, labels, groups = screening(rng, 300, size)
        model = knnbayes.fit(points, labels, KNN, groups=groups, seed=1, jobs=1)
        points, labels, groups = screening(rng, 500, size)
        answers = [
            model.predict(points, groups=groups + 300, sensitivity=wanted, jobs=1, **options) for wanted in (0.9, None)
        ]
        found.append([np.mean(each.labels[labels[::size] == "ill"] == "ill") for each in answers])
    asked, unasked = np.mean(found, axis=0)
    assert 0.86 <= asked <= 0.95 and unasked < 0.8


def test_each_fold_takes_its_threshold_from_its_own_training_rows():
    points, labels, _ = screening(np.random.default_rng(0), 300)
    study = knnbayes.validate(points, labels, KNN, sensitivity=0.8, folds=3, seed=1, jobs=1)
    (performance,) = study.performances
    for fold in range(3):
        trained = ~Splits(3, 1).tested(study.training, 1, fold)
        cases = fit_rows(study.training, trained, KNN, 1).held_out
        # Of 41 exchangeable scores, a given one is below the eighth smallest of the others with chance 8 / 41.
        expected = np.sort(cases.own()[cases.labels == 0])[7]
        assert performance.thresholds[study.split_numbers == fold] == pytest.approx(expected)
    cases, scores = pd.DataFrame(study.predictions()), study.scores()
    assert scores["sensitivity"] == pytest.approx([np.mean(cases["prediction"][cases["truth"] == "ill"] == "ill")])
    assert scores["chance_error"] == pytest.approx([0.2])


def test_too_few_cases_are_warned_of_and_rival_rules_are_refused(cli, refused, models):
    cli("fit", write_table("t.csv", *blobs(12)), "--model", "knn", "-o", "m.h5")
    assert "too few independent cases" in cli("predict", "m.h5", "t.csv", "--sensitivity", 0.99).err
    for command in (["predict", "m.h5", "t.csv"], ["crossval", "m.h5"]):
        assert "only one" in refused(*command, "--sensitivity", 0.9, "--costs", "costs.yaml")
    assert "only one" in refused("report", "m.h5", "--sensitivity", 0.9, "--threshold", 0.2)
    assert "--joint" in refused("predict", models("dnn"), "t.csv", "--sensitivity", 0.9, "--joint")
