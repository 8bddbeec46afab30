"""Pictures are drawn for every kind of model, with their axes named."""

import sys
from pathlib import Path

import numpy as np
import pytest

from knnbayes.plots.canvas import look
from knnbayes.plots.plane import plane_of
from knnbayes.store.hdf5 import load_model
from tests.support import SAMPLES, blobs, write_table


def texts_in(path):
    return {line.strip()[5:-4] for line in Path(path).read_text().splitlines() if line.strip().startswith("<!-- ")}


@pytest.mark.parametrize(("model", "axis"), [("dnn", "rho"), ("knn", "Leave-one-out error"), ("auto", "Relevance")])
def test_model_pictures(cli, models, model, axis):
    cli("plot", models(model), "-o", "m.svg")
    assert {axis, "x1", "x2", "Probability of 1", "Width of its 95% confidence interval"} <= texts_in("m.svg")


def test_the_map_is_in_the_units_of_the_table(models):
    model = load_model(models("dnn"))
    plane = plane_of(model)
    assert np.allclose(plane.origin + plane.places @ plane.axes, model.fitted.rows.points)


@pytest.mark.parametrize("features", [1, 5])
def test_other_numbers_of_features_are_projected(cli, features):
    cli("fit", write_table("t.csv", *blobs(30, features, 3)), "--model", "knn")
    cli("plot", "t.knn.h5", "-o", "m.svg")
    assert "Principal component 1" in texts_in("m.svg")


def test_26_classes_all_look_different():
    assert len({tuple(look(number).values()) for number in range(26)}) == 26


def test_study_pictures(cli):
    cli("crossval", SAMPLES / "iris.csv", "--model", "knn", "--folds", 2, "--plot", "c.svg")
    assert {"Error against k", "Reliability", "knn (loo)"} <= texts_in("c.svg")
    cli("simulate", "coverage", "--repeats", 2, "--replicates", 3, "--plot", "s.pdf")
    assert Path("s.pdf").read_bytes().startswith(b"%PDF")


def test_a_missing_extra_or_a_wrong_ending_is_refused_before_the_work(refused, monkeypatch):
    assert ".png, .svg or .pdf" in refused("crossval", "absent.csv", "--plot", "c.bmp")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in refused("plot", "absent.h5")
