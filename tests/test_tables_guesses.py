"""Guesses that drop a row or a column, or merge two values, are rare and say what they did."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import knnbayes
from knnbayes.tables.queries import read_queries
from knnbayes.tables.training import read_training
from tests.test_tables_support import (  # noqa: F401
    CLEAN,
    HEADER,
    ROWS,
    assert_clean,
    case,
    files_fixture,
    names,
    refusal,
    with_first_column,
)


def test_a_category_named_total_is_data(files):
    table = files.train(case("total.csv"))
    assert len(table.labels) == len(files.blocks(None, table.schema)[0].values) == 70 and not files.warnings
    assert len(files.blocks("resection,age,hours\nPartial,1,2\nTotal,3,4\n", table.schema)[0].values) == 2


@pytest.mark.parametrize(
    "content",
    [
        "kind,x,class\nPart,1.5,0\nPart,2.5,1\nTotal,3.5,0\nTotal,4.5,1\n",
        "kind,x,class\nTotal,1.5,0\nPart,2.5,1\nPart,3.5,0\nTotal,4.5,1\n",
        "kind,x,class\nPart,1.5,a\nPart,2.5,b\nPart,3.5,a\nTotal,4.5,b\n",
        "state,x,class\nND,1.5,0\nOH,2.5,1\nSC,3.5,0\nSD,4.5,1\n",
    ],
)
def test_last_rows_that_may_be_data_are_kept(files, content):
    assert files.train(content).values[:, -1].tolist() == [1.5, 2.5, 3.5, 4.5]


def test_rows_of_statistics_are_skipped_by_name(files):
    table = files.train(case("summary_rows.csv"))
    assert (table.schema.classes, len(table.labels)) == (("ill", "well"), 40)
    assert "a footer of 2 rows from line 42: 'Mean 11.44 5.08 -0.15', 'SD 1.7" in files.notes


@pytest.mark.parametrize("footer", ["AVERAGE,2,\nmin,1,\nMax:,3,\n", "\nStd. Dev.,1,\n", ",Total,\n", "Total,7,all\n"])
def test_other_rows_of_statistics(files, footer):
    assert_clean(files.train(CLEAN + footer))
    assert "a footer of" in files.notes and "It is skipped." in files.notes


@pytest.mark.parametrize("summary", ["5.5,2.5,Mean\n0.5,1.5,SEM\n", "5.5,2.5,a (mean)\n", "5.5,2.5,TOTAL\n"])
def test_rows_that_sum_up_each_class_are_refused(files, summary):
    content = HEADER + (ROWS * 4 + summary) * 2
    assert "line 18, column 'class': the row named" in refusal(files.train, content)
    assert len(files.train(content, categorical=["class"]).labels) == content.count("\n") - 1


def test_such_rows_are_found_by_their_ids_too(files):
    ids = [*(f"k{n}" for n in range(9)), "Mean", *(f"m{n}" for n in range(9))]
    assert "line 11, column 'id': the row named 'Mean'" in refusal(files.train, with_first_column("id", ids))


def test_a_class_named_average_is_data(files):
    assert files.train(HEADER + (ROWS + "1,2,Average\n") * 4).schema.classes == ("Average", "a", "b")


@pytest.mark.parametrize("code", [".", ".a", ".Z", "#NULL!", "#REF!"])
def test_codes_for_no_label(files, code):
    table = files.train(case("dot_label.csv").replace(b",.\n", f",{code}\n".encode()))
    assert (table.schema.classes, len(table.labels)) == (("0", "1"), 54) and "6 rows without a label" in files.notes
    assert files.blocks(None, table.schema)[0].labels.tolist().count(-1) == 6 and "never saw" not in files.warnings


@pytest.mark.parametrize("code", [".a", "#NULL!"])
def test_those_codes_are_gaps_among_numbers(files, code):
    assert np.isnan(files.train(CLEAN.replace("4.9", code)).values[1, 0])


def test_several_numbers_in_a_cell_are_no_id(files):
    table = files.train(case("pressure.csv"))
    assert (table.ids, names(table)) == (None, ["age", "bmi"])
    assert "several numbers in a cell, as in 120/80: 'bp'. They are left out. Split" in files.warnings
    assert files.train(None, id="bp").ids[0] == "113/83" and not files.warnings


@pytest.mark.parametrize("form", ["21:{:02}", "9:{:02}:30 PM", "5.{} ± 0.2", "{}x40 mm"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_other_such_cells_get_the_warning(files, form, repeats):
    rows = (f"{number % 5}.5,{form.format(number)},{'ab'[number % 2]}\n" for number in [*range(24)] * repeats)
    assert names(files.train("x,onset,class\n" + "".join(rows))) == ["x"]
    assert "several numbers in a cell, as in 120/80: 'onset'" in files.warnings


def test_a_few_fractions_are_just_categories(files):
    assert names(files.train(with_first_column("size", ["1/2", "3/4"] * 9))) == ["size", "x"] and not files.warnings


def test_codes_that_are_equal_as_numbers_stay_apart(files):
    schema = files.train(case("codes.csv"), categorical=("icd9",)).schema
    code = schema.features[1].categories.index
    assert files.blocks(case("codes_new.csv"), schema)[0].values[:, 1].tolist() == [
        -1,
        -1,
        code("414"),
        code("0389"),
        -1,
    ]
    assert "never saw in 3 rows: '0414', '389', '9999'" in files.warnings
    block = files.query("c\n4.10\n1e3\n7.0\n", "c,class\n4.1,a\n1000,b\n7,a\n", {"categorical": ("c",)})
    assert block.values[:, 0].tolist() == [-1, -1, 2] and "'7.0' as '7'" in files.notes


def test_names_as_r_rewrites_them(files):
    for trained, query in (("r_names.csv", "r_names_new.csv"), ("r_names_new.csv", "r_names.csv")):
        np.testing.assert_array_equal(files.query(case(query), case(trained)).values, files.train(case(query)).values)
    assert files.query("X..fat,X400,X2.h\n1,2,3\n", "2 h,400,% fat,class\n1,2,7,a\n5,4,3,b\n").values.tolist() == [
        [3, 2, 1]
    ]


@pytest.mark.parametrize(("trained", "query"), [("CD4+ %,x", "CD4- %,x"), ("CD4+ %,CD4- %", "CD4...,CD4....1")])
def test_names_that_r_would_confuse_are_not_matched(files, trained, query):
    assert "lacks" in refusal(files.query, f"{query}\n1,2\n", f"{trained},class\n1,2,a\n5,4,b\n")


def test_column_numbers_above_the_names(files):
    table = files.train(case("numbered_header.csv"), label="outcome")
    assert (names(table)[0], table.schema.id, table.values.shape) == ("m_a", "id", (50, 6))
    for numbers in ("1,2,3", "0,1,2", "V1,V2,V3", "Column1,Column2,Column3"):
        table = files.train(f"{numbers}\nlength,width,kind\n{ROWS}")
        assert_clean(table)
        assert names(table) == ["length", "width"]


def test_a_categorical_of_integers_is_categories(files):
    assert len(files.train(case("category.parquet")).schema.features[0].categories) == 39
    frame = pd.DataFrame(
        {"site": pd.Categorical([10, 20, None, 10] * 2), "x": np.arange(8) / 3, "class": list("ab") * 4}
    )
    arrow = pa.table({**frame, "site": pa.array([10, 20, None, 10] * 2).dictionary_encode()})
    for data in (frame, dict(frame.items()), arrow):
        schema = read_training(data).schema
        assert schema.features[0].categories == ("", "10", "20")
        assert next(read_queries({"site": [20, 15], "x": [1, 2]}, schema)).values[:, 0].tolist() == [2, -1]


def test_categorical_is_a_setting(cli):
    table = pd.DataFrame({"site": [10, 20, 30] * 4, "class": list("ab") * 6})
    table.to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--model", "knn", "--categorical", "site", "--seed", 1, "-o", "m.h5")
    model = knnbayes.fit(table, settings=knnbayes.Settings(model="knn", categorical=["site"]), seed=1)
    assert model.settings == knnbayes.load("m.h5").settings
    assert model.predict({"site": [11]}).probabilities == pytest.approx(model.predict({"site": [29]}).probabilities)


def test_serial_numbers_with_a_check_digit_are_left_out(files):
    assert "Sample Bar Code" not in names(files.train(case("barcode.csv")))
    rng = np.random.default_rng(0)
    assert names(files.train(with_first_column("tube", 10 * rng.permutation(60) + rng.integers(0, 10, 60)))) == ["x"]


def test_the_counts_of_a_spectrum_are_no_serial_numbers():
    counts = np.random.default_rng(0).normal(5e6, 5e3, (30, 40)).round()
    table = read_training(pd.DataFrame(counts).add_prefix("nm"), labels=list("ab") * 15)
    assert table.values.shape == (30, 40) and not table.findings


SHUFFLED = np.random.default_rng(0).permutation(np.cumsum(np.random.default_rng(0).integers(1, 3000, 60)))


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [("tube", SHUFFLED + 502_000_000, False), ("barcode", SHUFFLED, False), ("mass", SHUFFLED, True)],
)
def test_serial_numbers_with_gaps_are_left_out(files, name, cells, is_feature):
    assert (name in names(files.train(with_first_column(name, cells)))) == is_feature


def test_free_text_is_neither_id_nor_feature(files):
    content = with_first_column("message", [f"the pump in room {n} leaks" for n in range(24)])
    table = files.train(content)
    assert (names(table), table.ids) == (["x"], None) and "free text, which is not read: 'message'" in files.warnings
    assert files.blocks(content, table.schema)[0].ids is None
    assert (
        names(files.train(with_first_column("view", ["I do not agree at all", "I agree with all of it"] * 12)))[0]
        == "view"
    )


@pytest.mark.parametrize(("separator", "quote"), [(",", '"'), (";", "")])
def test_several_ticks_in_a_cell_are_no_decimal_number(files, separator, quote):
    def table(cells):
        return f"ticks{separator}class\n" + "".join(
            f"{quote}{cell}{quote}{separator}{'ab'[n % 2]}\n" for n, cell in enumerate(cells)
        )

    content = table(["2,11", "3", "1,6", "6,10", "2,7", "4,12"])
    assert "line 2, column 'ticks': '2,11' may be a list of choices" in refusal(files.train, content)
    assert files.train(content, decimal="comma").values[0, 0] == 2.11
    assert len(files.train(content, categorical=["ticks"]).schema.features[0].categories) == 6
    for numbers in (
        ["1,5", "2,5", "3,5", "4,5", "5,5"],
        ["1,2", "1,3", "1,4", "1,5", "1,6"],
        ["2,11", "1,6", "6,1", "2,7", "4,9"],
    ):
        assert files.train(table(numbers)).values[:, 0].tolist() == [float(each.replace(",", ".")) for each in numbers]


def test_gaps_among_categories_count_as_missing_values(files):
    files.query("x,c,tick\n,,\n1,,\n,u,y\n2,v,\n", "x,c,tick,class\n1,u,y,a\n5,,,b\n2,v,,a\n")
    assert "2 missing values in 2 rows" in files.notes and "every feature is missing in 1 row" in files.warnings
