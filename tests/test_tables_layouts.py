"""Tables that are laid out otherwise: transposed, with two header rows, or with declared types."""

import gzip
import re

import numpy as np
import pytest

from tests.support import SAMPLES
from tests.test_tables_support import CASES, CLEAN, ROWS, assert_clean, case, files_fixture, names, refusal  # noqa: F401


def test_samples_in_columns(cli, refused):
    table = CASES / "samples_in_columns.csv"
    assert "--transpose" in refused("fit", table)
    cli("fit", table, "--transpose", "--model", "knn", "--k", 1, "-o", "m.h5")
    assert "--transpose" in refused("predict", "m.h5", table)
    lines = cli("predict", "m.h5", table, "--transpose").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["Sample", "s1", "s2", "s3", "s4"]


MEASURES = "length,5.1,4.9,1200.5,6.5\nwidth,-0.25,3,3.25,2.5\n"
TRANSPOSED = {
    "labels last": MEASURES + "class,a,b,a,b\n",
    "labels as the header": "Label,a,b,a,b\n" + MEASURES,
    "numbers as labels": "sample,s1,s2,s3,s4\nclass,0,1,0,1\n" + MEASURES,
    "another name for the labels": "sample,s1,s2,s3,s4\n" + MEASURES + "diagnosis,a,b,a,b\n",
    "title and footer": "Run,7\n\n,s1,s2,s3,s4\n" + MEASURES + "class,a,b,a,b\n\nSource: the garden\n",
    "no corner, as R writes it": "s1,s2,s3,s4\n" + MEASURES + "class,a,b,a,b\n",
    "decimal commas": (MEASURES + "class,a,b,a,b\n").replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("content", TRANSPOSED.values(), ids=TRANSPOSED)
def test_a_transposed_table_reads_as_the_clean_one(files, content):
    table = files.train(content, transpose=True)
    assert_clean(table)
    assert_clean(files.blocks(content, table.schema, transpose=True)[0])
    assert names(table) == ["length", "width"] and "`transpose`" in refusal(files.train, content)


def test_a_fault_in_a_transposed_table_is_placed_as_in_the_file(files):
    content = TRANSPOSED["labels last"].replace("3.25", "oops")
    assert "column 4, row 'width': 'oops'" in refusal(files.train, content, transpose=True)
    assert "line 2 has 4 fields" in refusal(files.train, content.replace("oops,", ""), transpose=True)


@pytest.mark.parametrize(
    ("header", "features"),
    [
        ("left,left,outcome\nlen,wid,\n", ["left len", "left wid"]),
        ("left,,outcome\nlen,wid,\n", ["left len", "left wid"]),
        ("left,right,\nlen,len,class\n", ["left len", "right len"]),
        ("Flowers\n\nmass,mass,class\ng,kg,\n", ["mass g", "mass kg"]),
        ("left,right,outcome\nlen,len,\n", ["left", "right"]),
    ],
)
def test_two_header_rows_are_joined_when_one_is_not_enough(files, header, features):
    table = files.train(header + ROWS)
    assert_clean(table)
    assert names(table) == features
    assert_clean(files.blocks(header + ROWS, table.schema)[0])


def test_two_header_rows_without_the_label(files):
    schema = files.train((CASES / "two_header_rows.csv").read_bytes()).schema
    assert files.blocks("right,,left,\nwid,len,len,wid\n4,3,1,2\n", schema)[0].values.tolist() == [[1, 2, 3, 4]]


ORANGE_ROWS = "ant\tinsect\t6\t0.5\t7\nbat\tmammal\t2\t?\t8\ncat\tmammal\t4\t3.5\t9\n"


@pytest.mark.parametrize(
    "header",
    [
        "name\ttype\tlegs\tmass\tcage\nstring\td\td\tc\tc\nmeta\tclass\t\t\tignore\n",
        "name\ttype\tlegs\tmass\tcage\ns\tinsect mammal\t2 4 6\tcontinuous\t\nm\tc\t\t\tm\n",
        "mS#name\tcD#type\tD#legs\tmass\ti#cage\n",
    ],
)
def test_orange_declares_types_and_roles(files, header):
    table = files.train(header + ORANGE_ROWS)
    assert (table.schema.label, table.schema.classes, table.ids) == (
        "type",
        ("insect", "mammal"),
        ("ant", "bat", "cat"),
    )
    for values in (table.values, files.blocks(header + ORANGE_ROWS, table.schema)[0].values):
        np.testing.assert_array_equal(values, [[2, 0.5], [0, np.nan], [1, 3.5]])
    assert files.train(header + ORANGE_ROWS, label="legs").schema.classes == ("2", "4", "6")


@pytest.mark.parametrize("flags", [",,,,class\n", ",,,,\n", "\n"])
def test_iris_under_an_orange_header(files, flags):
    header, rows = (SAMPLES / "iris.csv").read_text().split("\n", 1)
    table = files.train(f"{header}\nc,c,c,c,d\n{flags}{rows}".replace(",", "\t"))
    assert table.values.shape == (150, 4) and len(table.schema.classes) == 3


def test_a_declared_category_may_still_turn_out_to_be_a_group(files):
    content = "type\tlegs\tmass\nd\td\tc\nclass\t\t\na\t2\t0.5\nb\t4\t1.5\n"
    assert files.train(content).undecided == {"legs", "mass"}
    assert files.train(content, categorical=["legs"]).undecided == {"mass"}


def test_orange_headers_without_a_class(files):
    assert files.query(case("orange_query.tab"), case("orange_train.tab")).values.tolist() == [
        [0.1, 0.2, 1],
        [1.1, -0.2, 0],
    ]
    table = files.train(case("orange_cat_noclass.tab"))
    assert (table.schema.classes, len(table.labels)) == (("a", "b"), 12)


def test_texts_with_spaces_above_a_blank_row_are_no_orange_header(files):
    assert len(files.train("town,class\nNew York,a b\n,\nSan Jose,c d\nNew York,a b\nSan Jose,c d\n").labels) == 4


def test_orange_prefixes_attributes_and_gaps(files):
    table = files.train(case("orange_prefix_role_only.csv"))
    assert (table.schema.label, names(table), table.schema.features[1].categories) == ("kind", ["x", "sex"], ("0", "1"))
    table = files.train(case("orange_attr_space.tab"))
    assert (table.schema.label, names(table), len(table.labels)) == ("kind", ["x", "y"], 12)
    table = files.train(case("orange_tilde_class.tab"))
    assert (table.schema.classes, table.schema.features[2].categories) == (("a", "b"), ("green", "red"))
    assert names(files.train(CLEAN.replace("length", "C#").replace("width", "S#1"))) == ["C#", "S#1"]


ARFF = """% Flowers, of which 50% are red
@RELATION flowers
@ATTRIBUTE name STRING
@attribute\t'petal length'\tinteger
@attribute petals {3, 5}
@attribute seen date "yyyy-MM-dd"
@attribute kind {'wild rose', é}
@data
k1,1.5,3,1970-01-02,'wild rose'
% checked
k2,?,5,1970-01-03,é
{0 k3, 1 2.5, 3 1970-01-04}
"""


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_arff_declares_names_and_types(files, pack):
    table = files.train(pack(ARFF.replace("\n", "\r\n").encode()), numeric=("seen",))
    assert (names(table), table.schema.classes) == (["petal length", "petals", "seen"], ("wild rose", "é"))
    for read in (table, files.blocks(None, table.schema)[0]):
        np.testing.assert_array_equal(read.values, [[1.5, 0, 1], [np.nan, 1, 2], [2.5, 0, 3]])
        assert read.ids == ("k1", "k2", "k3")


@pytest.mark.parametrize(
    ("old", "new"), [("?,5", "?,4"), ("?,5", "5%"), ("integer", "imaginary"), ("@data", "@attribute x")]
)
def test_broken_arff_is_refused(files, old, new):
    assert re.search(r"line \d+ cannot be read as ARFF", refusal(files.train, ARFF.replace(old, new)))


@pytest.mark.parametrize("name", ["arff_comment_data.arff", "arff_tabs.arff", "arff_nospace.arff"])
def test_arff_as_weka_allows_it(files, name):
    table = files.train(case(name))
    assert (table.values[0].tolist(), len(table.labels), table.schema.classes) == ([1.29, 1.45], 12, ("a", "b"))


def test_spaces_and_per_cent_signs_in_quotes_stay(files):
    content = ARFF.replace("wild rose", "5 % rose").replace("k1,1.5,3,", "k1 1.5 , 3\t")
    assert files.train(content).schema.classes == ("5 % rose", "é")


@pytest.mark.parametrize(
    ("pattern", "form"),
    [
        ("yy-MM-dd", "24-01-{}"),
        ("yyyyMMdd", "202401{}"),
        ("MM/dd/yyyy'T'HH:mm", "01/{}/2024T00:00"),
        ("d MMM yy", "'{} Jan 24'"),
    ],
)
def test_arff_dates_are_read_as_declared(files, pattern, form):
    content = re.sub(r"24-01-(\d\d)", lambda day: form.format(day[1]), case("arff_date_ymd.arff").decode())
    table = files.train(content.replace("yy-MM-dd", pattern), numeric=("y",))
    assert table.values[:, 1].tolist() == list(range(19732, 19744))
    assert "row 1, column 2" in refusal(files.train, content.replace("yy-MM-dd", "HH:mm"))


def test_the_first_line_that_is_not_utf_8_is_named(files):
    files.train(CLEAN.replace(",b\n", ",žąř\n").encode("cp1250"))
    assert "Line 3 is not UTF-8. The file is read as Windows-1252" in files.warnings and "`encoding`" in files.warnings


@pytest.mark.parametrize("word", ["Åland", "€", "花", "\x1b[31mred", "a"])
def test_utf_8_is_read_in_silence(files, word):
    assert names(files.train(CLEAN.replace("width", word) + "\x1a"))[1] == word and not files.warnings


def test_an_empty_row_has_no_level_and_is_no_training_row(files):
    content = "x,c,class\n1,u,a\n,,\n2,,b\n3,u,b\n"
    assert files.train(content).lines.tolist() == [2, 4, 5]
    np.testing.assert_array_equal(files.query(content, content).values, [[1, 1], [np.nan, np.nan], [2, 0], [3, 1]])
    np.testing.assert_array_equal(files.query("x\n1\n\n2\n\n", "x,class\n1,a\n5,b\n").values, [[1], [np.nan], [2]])


def test_a_row_of_bare_separators_keeps_its_place(cli, models, tmp_path):
    (tmp_path / "q.csv").write_text("x1,x2\n-0.7,0.3\n,\n\n0.4,0.7\n,\n")
    for model in ("knn", "auto"):
        result = cli("predict", models(model), "q.csv")
        assert result.numbers()[:, 0].round().tolist()[::2] == [1, 0] and result.numbers()[1] == pytest.approx(
            [123 / 250, 127 / 250]
        )
        assert "every feature is missing in 1 row (line 3)" in result.err
