"""The roles of a training table's columns, its gaps and its labels."""

from pathlib import Path

import numpy as np
import pytest

from knnbayes.tables.training import read_training
from tests.test_tables_support import CLEAN, ROWS, assert_clean, files_fixture, names, refusal, with_first_column  # noqa: F401


def with_labels(*labels):
    return "x,class\n" + "".join(f"{n * 7 % 5}.5,{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(("name", "shape"), [("iris", (150, 4)), ("wine", (178, 13))])
def test_sample_data(name, shape):
    table = read_training(Path(__file__).parents[1] / "sample_data" / f"{name}.csv")
    assert table.values.shape == shape and len(table.schema.classes) == 3 and table.schema.id is None


def test_the_label_is_named_so_or_last(files):
    assert files.train("Target,x,y\na,1,7\nb,5,8\n").schema.label == "Target"
    assert files.train("x,kind,id\n1.5,a,7\n5,b,8\n").schema.label == "kind"
    assert "`label`" in refusal(files.train, "label,x,class\na,1,c\nb,5,d\n")


@pytest.mark.parametrize("label", ["Plant kind", "plant_kind", "1"])
def test_roles_by_name_or_position(files, label):
    table = files.train("Plant kind,code,x,y,z\na,7,1,2,3\nb,9,4,5,6\n", label=label, id="2", drop=("x,5",))
    assert (table.schema.label, table.ids, names(table)) == ("Plant kind", ("7", "9"), ["y"])
    assert table.schema.columns == ("Plant kind", "code", "x", "y", "z")
    assert table.schema.ignored == ("x", "z")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label": "clas"}, "did you mean 'class'?"),
        ({"drop": ("9",)}, "its 3 columns"),
        ({"label": "3", "id": "class"}, "both `label` and `id`"),
        ({"drop": ("1", "2")}, "no feature columns"),
        ({"missing": "guess"}, "`missing`"),
    ],
)
def test_wrong_roles(files, options, cause):
    assert cause in refusal(files.train, CLEAN, **options)


@pytest.mark.parametrize(
    ("name", "cells", "id_name"),
    [
        ('""', range(1, 5), "id"),
        ("Id", range(1, 5), "Id"),
        ("Unnamed: 0", range(4), "Unnamed: 0"),
        ("PassengerId", [7, 3, 9, 4], "PassengerId"),
        ("row", range(1, 5), "row"),
        ("specimen", ["k1", "k2", "m1", "007"], "specimen"),
        (None, range(1, 31), "column_1"),
    ],
)
def test_an_id_is_never_a_feature(files, name, cells, id_name):
    table = files.train(with_first_column(name, cells))
    assert (table.schema.id, table.ids, table.values.shape[1]) == (id_name, tuple(map(str, cells)), 1)


@pytest.mark.parametrize("name", ["dose", "acid", None])
def test_a_short_column_that_happens_to_count_is_a_feature(files, name):
    table = files.train(with_first_column(name, range(1, 7)))
    assert table.schema.id is None and table.values[:, 0].tolist() == [1, 2, 3, 4, 5, 6] and not files.warnings


def test_further_ids_are_left_out(files):
    table = files.train(",id,name,x,class\n1,70,Ann,0.5,a\n2,80,Bo,1.5,b\n")
    assert (table.ids, names(table)) == (("70", "80"), ["x"])


def test_text_columns_are_categories(files):
    table = files.train(with_first_column("colour", ["red", "None", "NA", "red"]))
    assert table.schema.features[0].categories == ("", "None", "red")
    np.testing.assert_array_equal(table.values[:, 0], [2, 1, 0, 2])


def test_categorical_makes_categories_of_anything(files):
    content = with_first_column("doors", ["2", "3", "4", "5more"])
    assert "`categorical`" in refusal(files.train, content)
    assert files.train(content, categorical=("doors",)).schema.features[0].categories == ("2", "3", "4", "5more")


@pytest.mark.parametrize("word", ["oops", "#DIV/0!", "<LOD", "1_000", "4..9", "10²"])
def test_a_stray_word_among_numbers_is_refused(files, word):
    assert f"line 3, column 'length': {word!r} is not a number" in refusal(files.train, CLEAN.replace("4.9", word))


def test_a_stray_word_in_the_first_row_is_neither_header_nor_units(files):
    assert "line 1, column 1: 'oops'" in refusal(files.train, ROWS.replace("5.1", "oops"))
    assert "line 2, column 'length': 'oops'" in refusal(files.train, CLEAN.replace("5.1", "oops"))


@pytest.mark.parametrize("cells", [["1.5 cm", "2 cm", "3 cm", "2 cm"], ["low", "low", "low", "0.5", "0.7"]])
def test_measurements_do_not_become_categories(files, cells):
    assert "is not a number" in refusal(files.train, with_first_column("size", cells))


@pytest.mark.parametrize("gap", ["", "NA", "?", "NaN", "n/a", "#N/A", "null", "-"])
def test_gaps(files, gap):
    content = CLEAN.replace("4.9", gap)
    assert np.isnan(files.train(content).values).tolist() == [[False] * 2, [True, False], [False] * 2, [False] * 2]
    assert "1 missing value in 1 row" in files.notes
    assert files.train(content, missing="drop").row_numbers.tolist() == [1, 3, 4]
    assert "1 row with missing values (line 3). Such rows are left out." in files.notes
    assert "line 3, column 'length': a value is missing" in refusal(files.train, content, missing="error")


def test_dropped_rows_take_their_classes_and_categories_along(files):
    table = files.train("c,x,class\nblue,,a\nred,1,b\nred,7,c\nwhite,3,c\n", missing="drop")
    assert (table.schema.classes, table.schema.features[0].categories) == (("b", "c"), ("red", "white"))
    assert table.values.tolist() == [[0, 1], [0, 7], [1, 3]]


def test_a_column_without_values_is_left_out(files):
    assert names(files.train(with_first_column("note", ["", "NA", ""]))) == ["x"]
    assert "'note'" in files.notes


def test_unlabelled_rows_are_left_out(files):
    table = files.train(CLEAN.replace("4.9", "7,7,\n8,8,?\n4.9"))
    assert_clean(table)
    assert table.row_numbers.tolist() == [1, 4, 5, 6]
    assert "2 rows without a label (lines 3, 4). Such rows are left out." in files.notes
    assert files.train(with_labels(0, 1, "NA", 1)).schema.classes == ("0", "1")


@pytest.mark.parametrize(
    "classes",
    [
        ("-1", "1"),
        ("2", "10"),
        ("None", "Some"),
        ("+", "-"),
        ("A+", "A-"),
        ("1-2", "12"),
        ("<=50K", ">50K"),
        ("hId", "hid"),
        ("$x$", "=1+1", "[red]x", "a/b"),
    ],
)
def test_labels_are_text_as_typed(files, classes):
    table = files.train(with_labels(*reversed(classes), *classes))
    assert table.schema.classes == classes
    assert [classes[code] for code in table.labels] == [*reversed(classes), *classes]
    assert not files.warnings


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("ill", "Ill"),
        ("1", "1.0"),
        ("1", "01"),
        ("rich", "rich."),
        ("AA", "Aa"),
        ("non-smoker", "Non smoker"),
        ("yes", "TRUE"),
    ],
)
def test_spellings_of_one_class_are_refused_or_merged(files, usual, other):
    labels = [usual, other, usual, "z", "z"]
    content = with_labels(*labels)
    message = refusal(files.train, content)
    assert "`merge_spellings`" in message and "`categorical`" in message
    table = files.train(content, merge_spellings=True)
    assert (table.schema.classes, table.labels.tolist()) == ((usual, "z"), [0, 0, 0, 1, 1])
    assert files.blocks(content, table.schema)[0].labels.tolist() == [0, 0, 0, 1, 1]
    assert len(files.train(content, categorical=["class"]).schema.classes) == 3
    assert len(read_training({"x": [0.5, 1, 3, 2, 7]}, labels=labels).schema.classes) == 3


@pytest.mark.parametrize("word", ["NA", "NULL", "n/a", "unknown", "Missing", "not known", "-999"])
def test_a_label_that_may_mean_none_is_refused(files, word):
    content = with_labels("ill", word, "well", "ill")
    assert f"give `na={word}`. If it is a class, give the column to `categorical`" in refusal(files.train, content)
    for spelling in (word, f"class={word}"):
        table = files.train(content, na=[spelling])
        assert (table.schema.classes, table.row_numbers.tolist()) == (("ill", "well"), [1, 3, 4])
        assert files.blocks(content, table.schema)[0].labels.tolist() == [0, -1, 1, 0]
    assert word in files.train(content, categorical=["class"]).schema.classes


def with_last_column(first, last, cells):
    return f"{first},x,{last}\n" + "".join(f"{'ab'[n % 2]},{n * 7 % 5}.5,{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("first", "last", "cells"),
    [
        ("diagnosis", "sex", "FFMMFM"),
        ("Species", "island", "uuvvuv"),
        ("kind", "Sampling year", [2021, 2021, 2022] * 2),
        ("kind", "seen by", ["", "", "Kim", "", "Bo", ""]),
    ],
)
def test_a_doubtful_last_column_is_not_taken_for_the_label(files, first, last, cells):
    content = with_last_column(first, last, cells)
    assert f"Use `label` to name the column of classes, such as {first!r}" in refusal(files.train, content)
    assert files.train(content, label=last).schema.label == last
    assert files.train(content, label=first).schema.classes == ("a", "b")


def test_any_other_last_column_is_the_label(files):
    assert files.train(with_last_column("sex", "wind", "uuvvuv")).schema.label == "wind"
    assert files.train(with_last_column("diagnosis", "class", "uuvvuv")).schema.label == "class"
    assert files.train("x,y,sex\n1.5,2.5,F\n2.5,0.5,M\n1.5,2.5,F\n4.5,0.5,M\n").schema.label == "sex"


def test_counts_weights_and_times_are_read(files):
    content = "smoker,Freq,class\nyes,3,ill\nyes,1,well\nno,0,ill\nno,2,well\n"
    assert "Give it to `count`" in refusal(files.train, content)
    assert files.train(content, count="Freq").labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert files.train(content, weight="Freq").weights.tolist() == [3, 1, 2]
    assert names(files.train(content, numeric=["Freq"])) == ["smoker", "Freq"]
    table = files.train(with_first_column("day", ["1970-01-03", "1970-01-02"]), time="day")
    assert (table.times.tolist(), names(table)) == ([2, 1], ["x"])


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([0.3, 1.7, 2.2, 0.9], "looks continuous"),
        (range(100, 400, 10), "looks continuous"),
        ([f"name{n}" for n in range(20)], "looks like an id"),
        (["", ""], "is empty"),
    ],
)
def test_labels_that_are_no_classes(files, labels, cause):
    message = refusal(files.train, with_labels(*labels))
    assert cause in message and "`label`" in message


def test_one_class_is_read_and_left_to_the_model_to_refuse(files, refused):
    assert files.train(with_labels("a", "a", "a")).schema.classes == ("a",)
    assert "one class" in refused("fit", files.path)


def test_categorical_accepts_a_label_that_looks_continuous(files):
    assert len(files.train(with_labels(0.3, 1.7, 2.2, 0.9), categorical=("class",)).schema.classes) == 4


def test_the_smallest_tables(files):
    assert files.train("-1,a\n1,b\n").values.tolist() == [[-1], [1]]
    assert "no rows" in refusal(files.train, "x,y,class\n")


def test_a_category_may_have_thousands_of_levels(files):
    content = with_first_column("postcode", [f"N{n % 3000}" for n in range(6000)])
    table = files.train(content)
    categories = table.schema.features[0].categories
    assert (len(categories), table.values.shape, table.ids) == (3000, (6000, 2), None)
    assert categories[int(table.values[-1, 0])] == "N2999"
