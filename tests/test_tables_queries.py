"""Tables to predict: their columns are found, and their rows stream."""

import gzip
import tracemalloc

import numpy as np
import pytest

from knnbayes.tables import grid
from knnbayes.tables.files import text
from knnbayes.tables.queries import read_queries
from tests.test_tables_support import CLEAN, HEADER, ROWS, files_fixture, refusal, with_first_column  # noqa: F401

WITH_ID = "id,x,note,colour,class\n7,0.5,u,red,a\n8,1.5,u,red,b\n9,2.5,v,blue,b\n"


@pytest.mark.parametrize(
    "content",
    ["width,length\n2,1\n", "LENGTH, Width\n1,2\n", "note,width,note,length\nhi,2,ho,1\n", "1,2\n", "1,2,\n", "1 2"],
)
def test_columns_are_found(files, content):
    assert files.query(content).values.tolist() == [[1, 2]]


def test_names_may_be_respelt(files):
    trained_on = "Sepal.Length,400,class\n1,2,a\n5,4,b\n"
    assert files.query("400.0,sepal length\n2,1\n", trained_on).values.tolist() == [[1, 2]]


def test_names_that_differ_by_case_are_not_confused(files):
    trained_on = "x,X,class\n1,2,a\n5,4,b\n"
    assert files.query("X,x\n2,1\n", trained_on).values.tolist() == [[1, 2]]
    assert "needs: 'x'" in refusal(files.query, "X,y\n2,1\n", trained_on, {"drop": ("X",)})


def test_a_missing_column_is_named(files):
    assert "lacks 1 column that the model needs: 'width'" in refusal(files.query, "length,depth\n1,2\n")


@pytest.mark.parametrize(
    ("content", "ids", "labels"),
    [
        ("k,3.5,u,red,b", ("k",), [1]),
        ("k,3.5,u,red", ("k",), None),
        ("k,3.5,red,b", ("k",), [1]),
        ("k,3.5,red", ("k",), None),
        ("3.5,red,b", None, [1]),
        ("3.5,red", None, None),
    ],
)
def test_columns_by_position(files, content, ids, labels):
    block = files.query(content, WITH_ID, {"drop": ("note",)})
    assert block.values.tolist() == [[3.5, 1]] and block.ids == ids
    assert (None if block.labels is None else block.labels.tolist()) == labels


def test_a_model_without_names_matches_a_header_by_position(files):
    assert files.query("a1,a2\n1,2\n", ROWS).values.tolist() == [[1, 2]]


def test_an_unclear_order_is_refused(files):
    assert "`id`" in refusal(files.query, "7,1.5,2.5\n8,1.5,3.5\n")
    assert files.query("7,1.5,2.5\n", id="1").values.tolist() == [[1.5, 2.5]]
    assert "`id`" in refusal(files.query, "9,1\n", "id,x,class\n7,0.5,0\n8,1.5,1\n")
    assert "has 5 columns" in refusal(files.query, "1,2,7,4,5\n")


def test_one_feature(files):
    trained_on = "x,class\n0.5,a\n1.5,b\n"
    for content in ("x\n1\n2.5\n", "1\n2.5\n", 'x\n"1"\n"2,5"\n', "Some title\nx\n1\n2.5\n"):
        assert files.query(content, trained_on).values.tolist() == [[1], [2.5]]
    assert "`separator`" in refusal(files.query, "x\n1,5\n2,5\n", trained_on)


@pytest.mark.parametrize(("name", "option", "written"), [("ID", None, "ID"), ("", None, "id"), ("who", "who", "who")])
def test_ids_pass_through(files, name, option, written):
    block = files.query(f"{name},length,width\n007,1,2\n=1+1,3,4\n", id=option)
    assert (block.id_column, block.ids) == (written, ("007", "=1+1"))


def test_row_names_are_found_anywhere(files):
    assert files.query("width,length,\n2,1,r1\n").ids == ("r1",)
    assert files.query(",width,length,\n,2,1,\n").ids is None


def test_labels_are_coded(files):
    assert files.query(HEADER + "1,2,b\n1,2,\n1,2,z\n1,2,NA\n").labels.tolist() == [1, -1, -2, -1]
    assert "'z'" in files.warnings
    assert files.query("x,class\n3,1.0\n4,0.0\n", "x,class\n1,0\n5,1\n").labels.tolist() == [1, 0]


def test_gaps_and_unseen_categories_are_counted_once(files, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_ROWS", 2)
    schema = files.train(WITH_ID, drop=("note",)).schema
    content = "x,colour\n" + "NA,red\n1,green\n" * 3
    values = np.vstack([block.values for block in files.blocks(content, schema)])
    np.testing.assert_array_equal(values, [[np.nan, 1], [1, -1]] * 3)
    assert files.notes.count("3 missing values in 3 rows") == 1
    assert files.warnings.count("never saw in 3 rows: 'green'") == 1
    assert "line 2, column 'x': a value is missing" in refusal(files.blocks, content, schema, missing="error")


def test_a_row_of_gaps_keeps_its_place(files):
    block = files.query("id,length,width\nk,,\nm,1,2\nn,,\n")
    assert block.ids == ("k", "m", "n") and "every feature is missing in 2 rows" in files.warnings


def test_a_stray_word_is_refused(files):
    assert "line 3, column 'width': 'wide'" in refusal(files.query, "length,width\n1,2\n3,wide\n")


WORDS = "id,colour,shape,class\n" + "k,red,flat,a\nm,blue,round,b\n" * 2


@pytest.mark.parametrize(
    ("trained_on", "content", "cause"),
    [
        (WORDS, "id,colour,shape\nk,red,flat\nm,red,flat\nn,red\n", "line 4 has 2 fields"),
        (WORDS, "id,colour,shape\nk,red,flat\nm,red,flat\nn\n", "line 4 has 1 field"),
        (CLEAN, "id,length,width\nk,refused,pending\nm,1,2\nn,3,4\n", "line 2, column 'length': 'refused'"),
        (CLEAN, "length,width\nrefused,pending\n1,2\n3,4\n", "line 2, column 'length': 'refused'"),
        (CLEAN, "length,width\n-,-\n1,2\n3,4\n", "line 2 has only dashes"),
        (CLEAN, "length,width\n1,2\n3,4\n5,6\npending,\n", "line 5, column 'length': 'pending'"),
    ],
)
def test_a_row_that_could_be_data_is_not_skipped(files, trained_on, content, cause):
    assert cause in refusal(files.query, content, trained_on)


def test_odd_rows_keep_their_places(files):
    block = files.query("id,length,width\nk,-,-\n# 2,1,2\nn,3,4\np,5,6\n")
    assert block.ids == ("k", "# 2", "n", "p")


ANSWERS = [("Yes", "No"), ("TRUE", "FALSE"), ("1", "0"), ("1.0", "0.0"), ("y", "n")]


@pytest.mark.parametrize("trained", ANSWERS)
@pytest.mark.parametrize("new", ANSWERS)
def test_yes_true_and_one_match(files, trained, new):
    def table(yes, no):
        return f"smoker,class\n{yes},{no}\n{no},{yes}\n{yes},{yes}\n"

    training = files.train(table(*trained))
    (block,) = files.blocks(table(*new), training.schema)
    assert (block.values.tolist(), block.labels.tolist()) == ([[1], [0], [1]], [0, 1, 1]) and not files.warnings


def test_they_match_within_a_training_column_and_among_ticks(files):
    table = files.train(with_first_column("smoker", ["Yes", "0", "TRUE", "No", "1", "0"]))
    assert (table.schema.features[0].categories, table.values[:, 0].tolist()) == (("No", "Yes"), [1, 0] * 3)
    block = files.query("smoker,x\n1,1\n0,1\nNo,1\n", with_first_column("smoker", ["yes", ""] * 2))
    assert block.values[:, 0].tolist() == [1, 0, 0]


def test_one_is_not_yes_beside_two(files):
    trained_on = with_first_column("smoker", ["Yes", "No"] * 2)
    assert "column 'smoker' has '2'" in refusal(files.query, with_first_column("smoker", [1, 2] * 10), trained_on)


def test_yes_is_no_measurement(files):
    assert "'yes' is not a number" in refusal(files.query, "length,width\n1,2\n3,yes\n")


def test_a_column_with_no_known_category_is_refused(files):
    schema = files.train(with_first_column("sex", "MFMF")).schema
    content = with_first_column("sex", ["male", "female"] * 5)
    assert "column 'sex' has 'male', 'female', and none of" in refusal(files.blocks, content, schema)
    assert files.blocks(content, schema, extrapolate=True)[0].values[:, 0].tolist() == [-1] * 10
    assert files.blocks(content + "F,1,a\n", schema)[0].values[-1, 0] == 0
    assert files.blocks(with_first_column("sex", "XXX"), schema)[0].values[:, 0].tolist() == [-1] * 3


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
@pytest.mark.parametrize("separator", ",;")
def test_the_encoding_of_training_is_remembered_unless_a_table_shows_another(files, encoding, separator):
    content = with_first_column("city", ["Москва", "Омск"] * 2)
    schema = files.train(content.encode("cp1251"), encoding="cp1251").schema
    (block,) = files.blocks(content.replace(",", separator).encode(encoding), schema)
    assert block.values[:, 0].tolist() == [0, 1, 0, 1] and not files.warnings


def test_so_are_the_separator_and_the_decimal_mark(files):
    schema = files.train("x:y:class\n0,5:1:a\n1,5:7:b\n", separator=":").schema
    for content, values in (
        ("x:y\n1,234:1.234\n", [1.234, 1234]),
        ("x:y\n0.5:1.234\n", [0.5, 1.234]),
        ("x,y\n1.234,2\n", [1.234, 2]),
    ):
        assert files.blocks(content, schema)[0].values.tolist() == [values]


def test_a_header_alone_gives_one_empty_block(files):
    block = files.query("id,length,width\n")
    assert (block.values.shape, block.id_column, block.ids) == ((0, 2), "id", ())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_memory_does_not_grow_with_the_rows(files, monkeypatch, pack):
    monkeypatch.setattr(text, "HEAD_BYTES", 4096)
    monkeypatch.setattr(grid, "BLOCK_ROWS", 100)
    monkeypatch.setattr(text, "SAMPLE_ROWS", 20)
    schema = files.train(CLEAN).schema

    def peak(repeats):
        files.path.write_bytes(pack((HEADER + ROWS * repeats).encode()))
        tracemalloc.start()
        try:
            assert sum(len(block.values) for block in read_queries(files.path, schema)) == 4 * repeats
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) * 1.3 > peak(4000)
