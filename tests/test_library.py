"""The library interface and the scikit-learn estimator."""

import html
import inspect
import logging
import pickle
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import knnbayes
from knnbayes.estimator import BayesianNeighborsClassifier
from knnbayes.findings import flag, with_flags
from tests.support import SAMPLES, blobs

IRIS = SAMPLES / "iris.csv"
KNN = knnbayes.Settings(model="knn")
FLAG = re.compile("--[a-z]")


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
    by_design = {"check_sample_weight_equivalence_on_dense_data": "A row is one case, whatever its sampling weight."}
    estimator = BayesianNeighborsClassifier(**options)
    results = check_estimator(estimator, expected_failed_checks=by_design, on_skip=None, on_fail=None)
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
    assert list(loaded.predict(frame[["colour", "size"]])) == list(estimator.predict(frame))


def table_of(rows=60):
    points, labels = blobs(rows)
    return pd.DataFrame(points, columns=["x1", "x2"]).assign(y=1.0 * (labels == "b"))


def test_a_float_columns_classes_are_named_alike_however_they_are_given():
    frame = table_of()
    features = frame.drop(columns="y")
    ways = [
        (frame, "y"),
        (frame, None),
        (features, frame["y"]),
        (features, frame["y"].to_numpy()),
        (features, frame["y"].tolist()),
    ]
    fitted = [knnbayes.fit(data, labels, KNN, seed=1) for data, labels in ways]
    assert [model.classes for model in fitted] == [("0", "1")] * len(ways)
    for model in fitted:
        assert np.array_equal(model.predict(features).columns()["p_1"], fitted[0].predict(frame).probabilities[:, 1])


@pytest.mark.parametrize("kind", [int, float])
def test_costs_may_be_keyed_by_numbers(kind):
    frame = table_of().astype({"y": kind})
    prediction = knnbayes.fit(frame, "y", KNN, seed=1).predict(frame, costs={1: {0: 5}})
    p = prediction.probabilities[:, 1]
    assert ((p > 1 / 6) & (p < 0.5)).any()
    assert prediction.labels.tolist() == np.where(p > 1 / 6, "1", "0").tolist()
    assert prediction.expected_cost == pytest.approx(np.minimum(5 * p, 1 - p))
    by_number, by_name = (
        knnbayes.crossval(frame, "y", KNN, folds=2, seed=1, costs=costs) for costs in ({1: {0: 5}}, {"1": {"0": 5}})
    )
    assert by_number["cost"] == by_name["cost"] != by_number["error"]


WROTE = "Wrote m.h5, which holds a copy of the training rows."


def troubled_table(leak="code"):
    """With a copy of the label, a code for a gap, and a real gap."""
    frame = table_of()
    frame.insert(0, leak, np.where(frame["y"], "I", "W"))
    frame.loc[7, "x1"] = -9999
    frame.loc[9, "x2"] = np.nan
    frame.to_csv("t.csv", index=False)
    return "t.csv"


def text_of(page):
    return html.unescape(re.sub("<style.*?</style>|<.*?>", "", Path(page).read_text(), flags=re.DOTALL))


def test_the_terminal_the_summary_the_report_and_the_library_show_the_same_findings(cli):
    said = cli("fit", troubled_table(), "--model", "knn", "--rho-max", 2, "--seed", 1, "-o", "m.h5").err
    model = knnbayes.fit("t.csv", settings=knnbayes.Settings(model="knn", rho_max=2), seed=1)
    assert knnbayes.load("m.h5").findings == model.findings
    notes, warnings = ([each.message for each in model.findings if each.is_warning == kind] for kind in (False, True))
    assert len(notes) >= 2 and len(warnings) >= 1
    assert (model.summary()["notes"], model.summary()["warnings"]) == (notes, warnings)

    lines = ["Warning: " * each.is_warning + with_flags(each.message) for each in model.findings]
    assert [line for line in said.splitlines() if line != "Seed: 1"] == [*lines, *model.headlines(), WROTE]
    notes, warnings = list(map(with_flags, notes)), list(map(with_flags, warnings))
    facts = cli("summary", "m.h5", "--format", "json").json
    assert (facts["notes"], facts["warnings"]) == (notes, warnings)
    assert sorted(cli("summary", "m.h5").out.splitlines()[-len(lines) :]) == sorted(lines)
    cli("report", "m.h5", "--seed", 1)
    assert [message for message in notes + warnings if message not in text_of("m.html")] == []


def test_findings_name_keywords_in_the_library_and_flags_on_the_command_line(cli, caplog):
    with caplog.at_level(logging.INFO, "knnbayes"):
        model = knnbayes.fit(troubled_table(), settings=knnbayes.Settings(model="knn", rho_max=2), seed=1)
        prediction = model.predict("t.csv", positive=1)
    for told in ("\n".join(each.message for each in model.findings + prediction.findings), caplog.text):
        assert all(word in told for word in ("`missing=drop`", "`rho_max`", "`model=knn`", "`contributions`"))
        assert not FLAG.search(told)

    said = cli("fit", "t.csv", "--model", "knn", "--rho-max", 2, "-o", "m.h5").err
    reported = cli("report", "m.h5", "--seed", 1).err
    summaries = [cli("summary", "m.h5", "--format", kind).out for kind in ("table", "json")]
    for shown in (said, reported, text_of("m.html"), *summaries, cli("crossval", "m.h5", "--folds", 2).err):
        assert all(word in shown for word in ("--rho-max", "--model knn")) and "`" not in shown
    said = cli("predict", "m.h5", "t.csv", "--positive", 1).err
    assert "without --contributions" in said and "`" not in said


@pytest.mark.parametrize(
    ("command", "options", "keywords", "flags"),
    [
        ("fit", {"k": 3, "k_max": 5}, "`k_max`", "--k-max"),
        ("fit", {"model": "knn", "k": 999}, "`k=999`", "--k 999"),
        ("fit", {"calibrate": False}, "`calibrate=False` is for `model` knn", "--no-calibrate is for --model knn"),
        ("fit", {"label": "absent"}, "`label`", "--label"),
        ("fit", {"chains": 0}, "`chains`", "--chains"),
        ("predict", {"by_class": True}, "add `sets` or `reject`", "add --sets or --reject"),
        ("predict", {"interval": "posterior"}, "`interval=posterior`", "--interval posterior"),
        ("predict", {"per_group": True}, "`per_group`", "--per-group"),
        ("crossval", {"folds": 1}, "`folds", "--folds"),
        ("crossval", {"subgroup": "absent"}, "`subgroup`", "--subgroup"),
    ],
)
def test_errors_name_keywords_in_the_library_and_flags_on_the_command_line(
    refused, models, command, options, keywords, flags
):
    table = SAMPLES / "train.csv"
    calls = {
        "fit": lambda: knnbayes.fit(table, settings=knnbayes.Settings(**options)),
        "predict": lambda: knnbayes.load(models("knn")).predict(table, **options),
        "crossval": lambda: knnbayes.crossval(table, **options),
    }
    with pytest.raises(knnbayes.InputError, match=keywords) as raised:
        calls[command]()
    assert not FLAG.search(str(raised.value))
    files = [models("knn"), table] if command == "predict" else [table]
    shown = refused(command, *files, *(word for name, value in options.items() for word in flag(name, value).split()))
    assert flags in shown and "`" not in shown


@pytest.mark.parametrize("name", ["`k_max`", "`model=dnn`"])
def test_a_column_whose_name_looks_like_a_keyword_stays_text(cli, refused, name):
    said = cli("fit", troubled_table(leak=name), "--model", "knn", "-o", "m.h5").err
    (leak,) = (each for each in knnbayes.load("m.h5").findings if each.kind == "giveaway")
    assert leak.columns == (name,) and "`categorical`" in leak.message
    cli("report", "m.h5", "--seed", 1)
    for shown in (said, cli("summary", "m.h5").out, text_of("m.html"), refused("fit", "t.csv", "--label", "absent")):
        assert name.strip("`") in shown and with_flags(name) not in shown


MODEL_METHODS = "predict predict_blocks check bootstrap suggest suggestions report plot simulate_labels save summary"
ESTIMATOR_METHODS = "fit predict predict_proba predict_interval save load"
PUBLIC = [
    *(name for name in knnbayes.__all__ if name[0].islower()),
    "Settings",
    "Prediction.columns",
    *(f"Model.{name}" for name in MODEL_METHODS.split()),
    *(f"estimator.BayesianNeighborsClassifier.{name}" for name in ESTIMATOR_METHODS.split()),
]


@pytest.mark.parametrize("path", PUBLIC)
def test_a_public_functions_docstring_names_each_argument(path):
    function = attrgetter(path)(knnbayes)
    docstring = inspect.getdoc(function)
    assert docstring
    names = [
        name
        for name, part in inspect.signature(function).parameters.items()
        if name != "self" and part.kind != part.VAR_KEYWORD
    ]
    assert [
        name for name in names if not re.search(rf"(?m)^(\w+, )*{name}(, \w+)*: \S|`{name}`|\b{name}\.", docstring)
    ] == []
