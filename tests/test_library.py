"""The library interface and the scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import knnbayes
from knnbayes.estimator import BayesianNeighborsClassifier
from tests.support import SAMPLES, blobs

IRIS = SAMPLES / "iris.csv"


def test_paths_frames_arrays_and_the_command_line_agree(cli):
    frame = pd.read_csv(IRIS)
    cli("fit", IRIS, "--seed", 3)
    expected, array = cli("predict", "iris.auto.h5", IRIS).numbers(), frame.iloc[:, :4].to_numpy()
    for data, labels in ((IRIS, None), (frame, "class"), (array, frame["class"])):
        assert knnbayes.fit(data, labels, seed=3).predict(data).probabilities == pytest.approx(expected, abs=1e-9)
    scores = knnbayes.crossval(frame, "class", [knnbayes.Settings(model="knn")], seed=1)
    assert scores["brier"] == pytest.approx(cli("crossval", IRIS, "--model", "knn", "--seed", 1).numbers("brier")[0, 0])
    booted = knnbayes.load("iris.auto.h5").bootstrap(frame, replicates=3, seed=1)
    assert booted.lower == pytest.approx(
        cli("bootstrap", "iris.auto.h5", IRIS, "--replicates", 3, "--seed", 1).numbers("lower_")
    )


@pytest.mark.parametrize("options", [{}, {"model": "knn"}, {"model": "dnn", "method": "pseudo", "draws": 100}])
def test_check_estimator(options):
    results = check_estimator(BayesianNeighborsClassifier(**options), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"} == {}


def test_pipeline_and_grid_search():
    points, labels = blobs(90, classes=3, apart=3)
    pipeline = make_pipeline(StandardScaler(), BayesianNeighborsClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"bayesianneighborsclassifier__model": ["knn", "pknn"]}, cv=3).fit(points, labels)
    assert search.best_score_ > 0.9


def test_frames_with_text_intervals_and_model_files(cli):
    points, labels = blobs(60, apart=3)
    frame = pd.DataFrame({"size": points[:, 0], "colour": np.where(points[:, 1] > 1.5, "red", "blue")})
    frame.loc[0, "size"] = np.nan
    estimator = BayesianNeighborsClassifier("pknn", random_state=1).fit(frame, np.where(labels == "a", 10, 9))
    p, (lower, upper) = estimator.predict_proba(frame), estimator.predict_interval(frame)
    assert list(estimator.classes_) == [9, 10] and (lower <= p).all() and (p <= upper).all()
    assert np.array_equal(pickle.loads(pickle.dumps(estimator)).predict_proba(frame), p)
    estimator.save("m.h5")
    frame.to_csv("q.csv", index=False)
    assert cli("predict", "m.h5", "q.csv").numbers() == pytest.approx(p, abs=1e-9)
    loaded = BayesianNeighborsClassifier.load("m.h5")
    assert list(loaded.predict(frame[["colour", "size"]])) == [str(label) for label in estimator.predict(frame)]
