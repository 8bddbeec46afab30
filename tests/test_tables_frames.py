"""Tables in memory give what their files give."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import knnbayes
from knnbayes.estimator import BayesianNeighborsClassifier
from knnbayes.tables.queries import read_queries
from knnbayes.tables.training import read_training
from tests.support import blobs
from tests.test_tables_support import CASES, names, refusal

KNN = knnbayes.Settings(model="knn")
POINTS, CLASSES = blobs(30)
FRAME = pd.DataFrame(
    {
        "id": range(30),
        "serial": range(1001, 1031),
        "x": POINTS[:, 0].astype(np.float32),
        "count": pd.array([1, None, 4] * 10, dtype="Int64"),
        "member": [True, False] * 15,
        "smoker": ["yes", None, None] * 10,
        "site": pd.Categorical([" north", "south", "NA"] * 10),
        "seen": pd.date_range("2024-01-01 12:00", periods=30),
        "class": CLASSES,
    }
)


def test_a_path_a_frame_and_an_arrow_table_give_the_same_table(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    FRAME.to_parquet(tmp_path / "t.parquet")
    expected = read_training(tmp_path / "t.csv")
    assert (names(expected), expected.schema.id) == (["x", "count", "member", "smoker", "site"], "id")
    for data in (tmp_path / "t.parquet", FRAME, dict(FRAME.items()), pa.table(FRAME), pa.table(FRAME).to_batches()[0]):
        table, (block,) = read_training(data), read_queries(data, expected.schema)
        assert (replace(table.schema, label_type="str", separator=",", decimal="."), table.ids, block.ids) == (
            expected.schema,
            expected.ids,
            expected.ids,
        )
        np.testing.assert_array_equal(table.values, expected.values)
        np.testing.assert_array_equal(block.values, expected.values)


@pytest.mark.parametrize("index", ["serial", "seen", ["site", "serial"]])
def test_a_named_index_is_the_id(tmp_path, index):
    frame = FRAME.drop(columns="id").rename(columns={"class": "kind"}).set_index(index)
    frame.to_parquet(tmp_path / "t.parquet")
    tables = [read_training(data) for data in (frame, tmp_path / "t.parquet", pa.table(frame))]
    assert {(table.schema.id, table.schema.label) for table in tables} == {(frame.index.names[0], "kind")}
    assert len({table.ids for table in tables}) == 1


def test_every_column_of_an_array_is_a_feature():
    table = read_training(np.column_stack([np.arange(30), [1, np.nan] * 15]), labels=CLASSES)
    assert [(feature.name, feature.categories) for feature in table.schema.features] == [("x1", ()), ("x2", ())]
    assert read_training([[1, "u"], [2, "v"]], labels=["a", "b"]).values.tolist() == [[1, 0], [2, 1]]


def test_an_array_may_stand_for_the_features_or_for_the_whole_frame():
    frame = FRAME[["id", "x"]]
    model = knnbayes.fit(frame, CLASSES, KNN)
    for array in (frame.to_numpy(), frame[["x"]].to_numpy()):
        assert model.predict(array).probabilities == pytest.approx(model.predict(frame).probabilities)
    assert "shaped (rows, 1), not (30, 3)" in refusal(model.predict, np.ones((30, 3)))


@pytest.mark.parametrize(
    ("labels", "classes", "rows"),
    [
        (np.array([[0], [1], [0], [1]]), ("0", "1"), [1, 2, 3, 4]),
        (pd.DataFrame({"y": list("abab")}), ("a", "b"), [1, 2, 3, 4]),
        (["a", None, "?", np.nan], ("?", "a"), [1, 3]),
        (pd.array([10, 2, None, 2], dtype="Int64"), ("2", "10"), [1, 2, 4]),
        (np.ma.masked_equal([0, 1, 9, 1], 9), ("0", "1"), [1, 2, 4]),
        (pa.array(["a", "b", None, "a"]), ("a", "b"), [1, 2, 4]),
        (iter([0.0, 1.0, 1.0, 0.0]), ("0", "1"), [1, 2, 3, 4]),
    ],
)
def test_labels_are_flattened_and_may_be_absent(labels, classes, rows):
    table = read_training(POINTS[:4], labels=labels)
    assert (table.schema.classes, table.row_numbers.tolist()) == (classes, rows)


def test_masked_cells_are_gaps():
    masked = np.ma.masked_equal([[1, -9], [2, 3], [-9, 4]], -9)
    for data in (masked, {"x1": masked[:, 0], "x2": masked[:, 1]}):
        table = read_training(data, labels=list("aba"))
        for values in (table.values, next(read_queries(data, table.schema)).values):
            np.testing.assert_array_equal(values, [[1, np.nan], [2, 3], [np.nan, 4]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((POINTS, POINTS[:, 0]), "looks continuous, with 30 different values in 30 rows. Pass each row's class"),
        ((sparse.csr_array(POINTS), CLASSES), "toarray()"),
        ((POINTS, CLASSES, "dnn"), "Settings(model='dnn')"),
        ((POINTS,), "labels must be"),
        ((POINTS, 3), "labels must be"),
        ((POINTS, np.eye(30)), "not shaped (30, 30)"),
        ((POINTS[:, 0], CLASSES), "shaped (rows, features)"),
        ((None, CLASSES), "shaped (rows, features)"),
        ((FRAME, "kind"), "'kind' is not a column"),
        (({}, list("ab")), "no feature"),
        (({"x": [1, 2]}, list("aa")), "one class"),
        (({"x": [1, 2]}, list("abc")), "2 rows but 3 labels"),
        (({"x": [1, 2], "y": [1]}, list("ab")), "differ in length"),
        (({"x": [1, np.inf]}, list("ab")), "row 2, column 'x': inf"),
        (({"x": [1, 2, "oops"]}, list("aba")), "row 3, column 'x': 'oops'"),
        (({"x": np.array([1j, 2])}, list("ab")), "real number"),
    ],
)
def test_wrong_arguments_are_refused_with_what_to_pass(arguments, cause):
    assert cause in refusal(knnbayes.fit, *arguments)


def test_the_options_for_tables_are_keywords(cli):
    table = CASES / "code_for_missing.csv"
    cli("fit", table, "--model", "knn", "--label", "class", "--na", "-9999", "--seed", 1, "-o", "m.h5")
    model = knnbayes.fit(pd.read_csv(table), "class", knnbayes.Settings(model="knn", na=-9999), seed=1)
    assert model.settings == knnbayes.load("m.h5").settings
    assert model.predict(table).probabilities == pytest.approx(cli("predict", "m.h5", table).numbers())
    gap, coded = model.predict([[0, np.nan]]), model.predict([[0], [77]], na=[77], transpose=True, keep="x2")
    assert np.array_equal(gap.probabilities, coded.probabilities) and next(iter(coded.columns().items())) == (
        "x2",
        ["77"],
    )
    assert "seen" in knnbayes.fit(FRAME, "class", knnbayes.Settings(model="knn", numeric=["seen"])).features
    turned = knnbayes.Settings(model="knn", k=1, transpose=True)
    for data in (CASES / "samples_in_columns.csv", pd.read_csv(CASES / "samples_in_columns.csv", index_col=0)):
        assert knnbayes.fit(data, settings=turned).features == ("m1", "m2", "m3")


def test_groups_are_a_column_or_its_name():
    frame = pd.DataFrame({"x": POINTS[:, 0], "oil": np.arange(30) % 10})
    named = knnbayes.crossval(frame, CLASSES, [KNN], groups="oil", folds=5, seed=1)
    beside = knnbayes.crossval(frame[["x"]], CLASSES, [KNN], groups=frame["oil"], folds=5, seed=1)
    assert (
        named["brier"] == beside["brier"] != knnbayes.crossval(frame[["x"]], CLASSES, [KNN], folds=5, seed=1)["brier"]
    )
    estimator = BayesianNeighborsClassifier("knn").fit(frame, CLASSES, groups="oil")
    assert estimator.model_.features == ("x",) and len(estimator.model_.predict(frame, per_group=True).labels) == 10
    assert "30 rows but 2 groups" in refusal(estimator.model_.predict, frame, groups=[1, 2])
    assert "row 1, column 'group': the group is missing" in refusal(knnbayes.fit, POINTS, CLASSES, groups=[None] * 30)


THREADS_IN_EACH_CALL = """
import numpy as np, threadpoolctl, knnbayes
from knnbayes.features.coordinates import Preparation

def spy(*arguments, apply=Preparation.apply, **options):
    import scipy.linalg
    seen.update(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
    return apply(*arguments, **options)

Preparation.apply, points, seen = spy, np.random.default_rng(0).random((20, 2)), set()
model = knnbayes.fit(points, [0, 1] * 10, knnbayes.Settings(model="knn"), jobs=1)
print(seen)
seen = set()
model.predict(points)
print(seen)
"""


def test_the_library_keeps_blas_to_one_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    done = subprocess.run([sys.executable, "-c", THREADS_IN_EACH_CALL], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["{1}", "{1}"]
