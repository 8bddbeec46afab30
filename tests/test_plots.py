"""Pictures are drawn for every kind of model, with their axes named."""

import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import knnbayes
from knnbayes.plots.canvas import look
from knnbayes.plots.feature_figure import axis_title, draw_spectrum
from knnbayes.plots.model_figure import draw_rows, plane_of
from knnbayes.plots.validation_figure import draw_reliability
from knnbayes.studies.performance import Performance
from knnbayes.tables.schema import Feature, Schema
from knnbayes.uncertainty import estimates
from tests.support import ROOT, SAMPLES, blobs, write_table
from tests.test_checks import spectra


def texts_in(path):
    return {line.strip()[5:-4] for line in Path(path).read_text().splitlines() if line.strip().startswith("<!-- ")}


@pytest.mark.parametrize(("model", "axis"), [("dnn", "rho"), ("knn", "Leave-one-out error"), ("auto", "Relevance")])
def test_model_pictures(cli, models, model, axis):
    cli("plot", models(model), "-o", "m.svg")
    assert {axis, "x1", "x2", "Width of its 95% confidence interval"} <= texts_in("m.svg")
    assert "Probability of 1, and the worst mistakes" in texts_in("m.svg")


def test_the_map_is_in_the_units_of_the_table(models):
    model = knnbayes.load(models("dnn"))
    plane = plane_of(model)
    assert plane.is_whole_space and np.array_equal(plane.places, model.training.values)


@pytest.mark.parametrize("options", [["--model", "knn", "--metric", "learned"], ["--model", "auto"]])
def test_many_features_are_drawn_in_the_learned_metric(cli, options):
    # The classes differ only across a long thin cloud, which the table's own principal components run along.
    points, labels = blobs(90, 6, apart=0)
    points[:, :3] += 8 * np.random.default_rng(1).normal(size=(90, 1))
    points[:, 3:] += 8 * np.random.default_rng(2).normal(size=(90, 1))
    points[:, 0] += 6 * (labels == "b")

    def agreement(*options):
        cli("fit", write_table("t.csv", points, labels), *options, "--seed", 1, "-o", "m.h5")
        plane = plane_of(knnbayes.load("m.h5"))
        assert (
            np.mean(plane.predicted != plane.truth)
            == cli("summary", "m.h5", "--format", "json").json["held_out"]["error"]
        )
        return cross_val_score(KNeighborsClassifier(), plane.places, plane.truth).mean()

    assert agreement(*options) > 0.9 > 0.75 > agreement("--model", "knn")


def test_the_reliability_of_two_classes_is_about_one_with_counts_and_intervals():
    chances, truth = np.repeat([0.25, 0.75, 0.95], [30, 5, 5]), np.arange(40) >= 27
    design = estimates.tested_once(np.arange(40))
    performance = Performance(truth.astype(int), np.column_stack([1 - chances, chances]), design)
    diagram = draw_reliability(figure := Figure(), [performance], ("well", "ill"))
    ((marks, _, (reaches,)),), counts = diagram.containers, figure.axes[1]
    assert marks.get_xydata() == pytest.approx(np.array([[0.25, 0.1], [0.85, 1]]))
    assert reaches.get_segments()[1][:, 1] == pytest.approx([0.025**0.1, 1])
    assert [bar.get_height() for bar in counts.patches] == [30, 10] and counts.get_xlabel() == "Probability of ill"


@pytest.mark.parametrize("features", [1, 5])
def test_other_numbers_of_features_are_projected(cli, features):
    cli("fit", write_table("t.csv", *blobs(30, features, 3)), "--model", "knn")
    cli("plot", "t.knn.h5", "-o", "m.svg")
    assert "Principal component 1" in texts_in("m.svg")


def test_rows_have_the_colour_of_their_true_class_and_the_worst_mistake_is_named():
    points, labels = blobs(40, 3, apart=6)
    labels[7] = "a"
    table = {"id": [f"s{row}" for row in range(40)], **dict(zip("uvw", points.T, strict=True))}
    plane = plane_of(knnbayes.fit(table, labels, knnbayes.Settings(model="knn", k=5), seed=1))
    draw_rows(figure := Figure(), axes := figure.subplots(), plane, ("a", "b"))
    assert [len(marks.get_offsets()) for marks in axes.collections] == [21, 19, 1]
    assert [text.get_text() for text in axes.texts] == ["s7"]


def test_a_spectrum_is_drawn_as_each_class_less_the_mean():
    table, labels = spectra(40, 0)
    model = knnbayes.fit(table, labels, knnbayes.Settings(model="knn"), seed=1)
    draw_spectrum(figure := Figure(), model.summary(), model.training.schema)
    for line, name in zip(figure.axes[1].lines[1:], model.classes, strict=True):
        assert line.get_ydata() == pytest.approx((table[labels == int(name)].mean() - table.mean()).to_numpy())


@pytest.mark.parametrize(
    ("name", "first", "step", "title"),
    [
        *[("nm{}", 3_000, 2, "Wavelength (nm)"), ("{} cm-1", 900, 2, "Wavenumber"), ("{}", 4_000, 4, "Wavenumber")],
        *[("{:.3f}", 800, 1.9287, "Wavenumber"), ("{}", 800, 2, "Position"), ("gene{}", 4_000, 1, "Position")],
    ],
)
def test_the_axis_of_a_spectrum_claims_only_the_unit_that_its_columns_show(name, first, step, title):
    features = tuple(Feature(name.format(first + step * place)) for place in range(30))
    assert axis_title(Schema(features, ("a", "b"), "class", spectrum=tuple(range(30)))).startswith(title)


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


def test_letters_that_the_font_lacks_are_warned_of_or_left_to_the_viewer(cli):
    cli("fit", ROOT / "tests/cases/cjk.csv", "--model", "knn", "-o", "m.h5")
    warned = cli("crossval", "m.h5", "--folds", 2, "--positive", "猫", "--plot", "c.png").err
    assert "lacks letters" in warned and "猫" in warned and ".svg" in warned
    assert "lacks letters" not in cli("plot", "m.h5", "-o", "m.svg").err
    assert ">猫</text>" in Path("m.svg").read_text()
