"""`crossval`, and the held-out scores of `fit` and `summary`."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from tests.support import blobs, write_table


def test_fit_and_summary_give_held_out_scores_beside_guessing(cli):
    points, labels = (part[5:] for part in blobs(46, classes=3))
    options = ["--model", "knn", "--k", 1, "--no-calibrate", "--scale", "none"]
    said = cli("fit", write_table("t.csv", points, labels), *options).err
    scores = cli("summary", "t.knn.h5", "--format", "json").json["held_out"]
    error = np.mean(cross_val_predict(KNeighborsClassifier(1), points, labels, cv=LeaveOneOut()) != labels)
    expected = [error, 2 * error, 27 / 41, 1 - (2 * 14**2 + 13**2) / 41**2]
    assert [scores[key] for key in ("error", "brier", "chance_error", "chance_brier")] == pytest.approx(expected)
    for text in (said, cli("summary", "t.knn.h5").out):
        assert f"error {error:.1%}" in text and "guessing gives 65.9%" in text and "one row at a time" in text
    assert "whole fit on 5 folds" in cli("fit", "t.csv", "--model", "knn", "--metric", "learned").err
