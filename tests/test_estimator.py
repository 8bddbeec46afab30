"""The estimator takes what scikit-learn's own estimators take."""

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

import knnbayes
from knnbayes.estimator import BayesianNeighborsClassifier
from tests.support import blobs

POINTS, LETTERS = blobs(40)
IS_B = LETTERS == "b"


def knn(**options):
    return BayesianNeighborsClassifier("knn", random_state=0, **options)


@pytest.mark.parametrize("labels", [IS_B, IS_B.astype(int), IS_B.astype(float)])
def test_costs_and_shares_are_keyed_by_the_classes_themselves(labels):
    estimator, lettered = knn().fit(POINTS, labels), knn().fit(POINTS, LETTERS)
    cautious = estimator.predict(POINTS, costs={0: {1: 5}})
    assert (cautious == (lettered.predict(POINTS, costs={"a": {"b": 5}}) == "b")).all()
    assert cautious.sum() != estimator.predict(POINTS).sum()
    expected = lettered.predict_proba(POINTS, prevalence={"a": 0.9, "b": 0.1})
    assert estimator.predict_proba(POINTS, prevalence={0: 0.9, 1: 0.1}) == pytest.approx(expected)


def test_numpy_scalars_are_parameters():
    estimator = knn(calibrate=np.False_, k=np.int64(3), n_jobs=np.int64(-1)).fit(POINTS, LETTERS)
    expected = knn(calibrate=False, k=3).fit(POINTS, LETTERS).predict_proba(POINTS)
    assert np.array_equal(estimator.predict_proba(POINTS, novelty=np.True_), expected)


def test_an_empty_label_is_a_class():
    estimator = knn().fit(POINTS, np.where(IS_B, "b", ""))
    assert estimator.classes_.tolist() == ["", "b"] and estimator.predict([[-2, -2], [4, 4]]).tolist() == ["", "b"]


def test_a_failed_fit_leaves_it_unfitted():
    for estimator in (knn(), knn().fit(POINTS, LETTERS)):
        with pytest.raises(ValueError, match="one class"):
            estimator.fit(POINTS, ["a"] * 40)
        with pytest.raises(NotFittedError):
            check_is_fitted(estimator)


def test_n_jobs_holds_when_predicting(monkeypatch):
    estimator, predict, jobs = knn().fit(POINTS, LETTERS), knnbayes.Model.predict, []
    monkeypatch.setattr(
        knnbayes.Model, "predict", lambda *arguments, **options: jobs.append(options["jobs"]) or predict(*arguments)
    )
    estimator.predict(POINTS)
    estimator.set_params(n_jobs=3).predict_proba(POINTS)
    assert jobs == [1, 3]


def test_options_are_routed_through_a_pipeline():
    costs, shares = {"a": {"b": 5}}, {"a": 0.9, "b": 0.1}
    plain = make_pipeline(StandardScaler(), knn()).fit(POINTS, LETTERS)
    calls, probabilities = plain.predict(POINTS, costs=costs), plain.predict_proba(POINTS, prevalence=shares)
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = knn().set_predict_request(costs=True).set_predict_proba_request(prevalence=True)
        routed = make_pipeline(StandardScaler(), estimator).fit(POINTS, LETTERS)
        assert np.array_equal(routed.predict(POINTS, costs=costs), calls)
        assert np.array_equal(routed.predict_proba(POINTS, prevalence=shares), probabilities)
    assert not np.array_equal(calls, plain.predict(POINTS))


@pytest.mark.parametrize(
    "classes", [(10, 9), (1.0, 0.0), (True, False), ("b", "a"), ("10", "9"), ("True", "False"), ("b", "")], ids=str
)
def test_a_loaded_estimators_classes_keep_their_type(tmp_path, classes):
    estimator = knn().fit(POINTS, np.where(IS_B, *classes))
    estimator.save(tmp_path / "m.h5")
    loaded = BayesianNeighborsClassifier.load(tmp_path / "m.h5")
    assert [(type(each), each) for each in loaded.classes_.tolist()] == [(type(each), each) for each in sorted(classes)]
    assert loaded.predict(POINTS).tolist() == estimator.predict(POINTS).tolist()
    assert np.array_equal(loaded.predict_proba(POINTS), estimator.predict_proba(POINTS))
