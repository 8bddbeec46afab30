"""Codes for missing values, such as -999, and the spellings that `na` gives for one column."""

import numpy as np
import pytest

import knnbayes
from knnbayes.tables.training import read_training
from tests.test_tables_support import files_fixture, refusal, with_first_column  # noqa: F401

GLUCOSE = np.random.default_rng(0).normal(110, 15, 60).round().tolist()
AGES = list(range(20, 80, 3)) * 2
SPARSE_COUNTS = [0] * 200 + [1, 2, 5, 20]


@pytest.mark.parametrize("count", [1, 90])
@pytest.mark.parametrize(
    ("others", "code"),
    [*((GLUCOSE, code) for code in (-999, -99, 999, 9999, -999.9, 1e30)), ([0, 1] * 9, 99), ([1, 2, 3, 4, 5] * 4, -9)],
)
def test_a_code_is_missing_however_often_it_occurs(files, others, code, count):
    content = with_first_column("glucose", [*others, *[code] * count])
    table = files.train(content)
    assert "They are read as missing" in files.notes and "`numeric`" in files.notes and not files.warnings
    for values in (table.values, files.blocks(content, table.schema)[0].values):
        np.testing.assert_array_equal(values[:, 0], [*others, *[np.nan] * count])


@pytest.mark.parametrize(
    ("others", "value"),
    [
        (GLUCOSE, 99),
        (AGES, 99),
        ([10 * age for age in AGES], 999),
        (SPARSE_COUNTS, 99),
        ([0, 1] * 9, 20),
        ([0, 1] * 9, -1),
        ([0] * 18, 99),
        ([age - 50 for age in AGES], -99),
    ],
)
def test_a_real_value_is_no_code(files, others, value):
    assert files.train(with_first_column("v", [*others, value])).values[-1, 0] == value
    assert files.query(f"v,x\n{value},1\n", with_first_column("v", others)).values[0, 0] == value


def test_among_hundreds_of_columns_a_lone_99_is_chance():
    counts = np.random.default_rng(0).poisson(3, (30, 300)) * 1.0
    counts[0, :2] = 99, -999
    np.testing.assert_array_equal(read_training(counts, labels=list("ab") * 15).values[0, :2], [99, np.nan])


def test_a_new_row_is_judged_by_the_model_file_alone(files, tmp_path):
    data = {"glucose": GLUCOSE, "class": ["ill" if value > 110 else "well" for value in GLUCOSE]}
    knnbayes.fit(data, settings=knnbayes.Settings(model="knn", independent=True), seed=1).save(tmp_path / "m.h5")
    model = knnbayes.load(tmp_path / "m.h5")
    for others in ([], [-5000, -1000, -998.5]):
        content = "glucose\n" + "".join(f"{value}\n" for value in [-999, *others])
        np.testing.assert_array_equal(files.blocks(content, model.training.schema)[0].values[:, 0], [np.nan, *others])
    answers = model.predict({"glucose": [-999, None]}).probabilities
    assert answers[0].tolist() == answers[1].tolist()


def test_options_keep_a_code_as_a_number(files):
    content = with_first_column("glucose", [*GLUCOSE, -999])
    assert files.train(content, numeric=["glucose"]).values[-1, 0] == -999
    assert files.query(content, content, {"numeric": ["glucose"]}).values[-1, 0] == -999
    assert files.query(content, content, extrapolate=True).values[-1, 0] == -999
    assert read_training(files.path, guess_roles=False).values[-1, 0] == -999


@pytest.mark.parametrize("column", ["glucose", "Glucose", "1"])
def test_a_spelling_for_one_column(files, column):
    content = "glucose,children,class\n0,0,a\n90,2,b\n0.0,1,a\n120,0,b\n"
    table = files.train(content, na=[f"{column}=0"])
    np.testing.assert_array_equal(table.values, [[np.nan, 0], [90, 2], [np.nan, 1], [120, 0]])
    for new in ("children,glucose\n0,0\n2,2\n", "0,0\n2,2\n"):
        np.testing.assert_array_equal(files.blocks(new, table.schema)[0].values, [[np.nan, 0], [2, 2]])
    (block,) = files.blocks("children,glucose\n2,2\n", table.schema, na=["children=2"], keep=["children"])
    np.testing.assert_array_equal(block.values, [[2, np.nan]])
    assert block.kept == {"children": ["2"]}


def test_only_a_name_before_the_sign_is_a_column(files):
    content = with_first_column("dose", ["<=5", 7, 9, 8])
    assert np.isnan(files.train(content, na=["<=5"]).values[0, 0])
    assert "`na` 'doze' is not a column" in refusal(files.train, content, na=["doze=7"])
