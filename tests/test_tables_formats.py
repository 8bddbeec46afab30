"""A table gives the clean file's result however it was saved, or a message that names the cause."""

import gzip
import io
import sys

import numpy as np
import pytest

from knnbayes.settings import Reading
from knnbayes.tables.files import text
from knnbayes.tables.training import read_training
from tests.test_tables_support import CLEAN, HEADER, ROWS, assert_clean, case, files_fixture, names, refusal  # noqa: F401

LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(pattern, lines=LINES):
    return "".join(pattern.format(*line.split(","), line=line, n=n) + "\n" for n, line in enumerate(lines))


WITH_HEADER = {
    "commas": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and thousands": EUROPEAN.replace("1200,5", "1.200,5"),
    "narrow space in thousands": EUROPEAN.replace("1200,5", "1\u202f200,5"),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "swiss thousands": CLEAN.replace("1200.5", "1'200.5"),
    "currency and per cent": CLEAN.replace("5.1", "$5.1").replace("-0.25", "-25%"),
    "unicode minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("1200.5", "1.2005E+03").replace("-0.25", "-.25"),
    "tabs": CLEAN.replace(",", "\t"),
    "doubled tabs": CLEAN.replace(",", "\t").replace("4.9\t", "4.9\t\t"),
    "aligned spaces": each_line("{:>10}{:>8}   {}"),
    "padded cells": each_line(" {:<8}, {} ,{}\xa0"),
    "markdown": each_line("| {} | {} | {} |").replace("|\n", "|\n|---|---:|---|\n", 1),
    "code fence": f"```csv\n{CLEAN}```\n",
    "all quoted": each_line('"{}","{}","{}"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "blank rows": "\n" + CLEAN.replace("a\n", "a\n\n  \n") + ",,\n",
    "title": "Flowers\n\n" + CLEAN,
    "title with commas": "Flowers, measured in May, 2024\n\n" + CLEAN,
    "padded title": "Flowers,,\n,,\n" + CLEAN,
    "title above spaces": "Flowers of May\n\n" + CLEAN.replace(",", " "),
    "export details": "Instrument,XR 7\nRuns,4\nOperator,Kim\n\n" + CLEAN,
    "group names": "size,size,kind\n" + CLEAN,
    "qualtrics": HEADER + "How long?,How wide?,Which?\n" + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n" + ROWS,
    "sep line": "sep=;\n" + EUROPEAN,
    "comments": "# made by hand, in May, 2024\n" + CLEAN.replace("b\n", "b\n# 1.5,2.5,checked\n"),
    "commented header": "# " + CLEAN,
    "commented header and spaces": "# " + CLEAN.replace(",", " "),
    "trailing separators": each_line("{line},"),
    "trailing separator in the header": CLEAN.replace("class", "class,"),
    "trailing separator in the rows": HEADER + ROWS.replace("\n", ",\n"),
    "empty first column": each_line(",{line}"),
    "write.table": '"length" "width" "class"\n' + each_line('"{n}" {} {} "{}"', LINES[1:]),
    "write.table with commas": HEADER + each_line("r{n},{line}", LINES[1:]),
    "footer": CLEAN + "\n(4 rows)\nSource: the garden\n",
    "padded footer": CLEAN + "Source: the garden,,\n",
    "totals": CLEAN + "Total,8.5,\n",
    "repeated header": CLEAN.replace("1200.5", HEADER + "1200.5"),
}
WITHOUT_HEADER = {
    "commas": ROWS,
    "decimal commas": EUROPEAN.split("\n", 1)[1],
    "spaces": ROWS.replace(",", "  "),
    "title": "Flowers\n" + ROWS,
    "trailing separators": ROWS.replace("\n", ",\n"),
}


@pytest.mark.parametrize("content", WITH_HEADER.values(), ids=WITH_HEADER)
def test_a_saved_table_reads_as_the_clean_one(files, content):
    table = files.train(content)
    assert_clean(table)
    assert (names(table), table.schema.label, table.schema.classes) == (["length", "width"], "class", ("a", "b"))
    assert_clean(files.query(content))


@pytest.mark.parametrize(("units", "separator"), [("cm,mm,\n", ","), ("cm,mm\n", " "), ("-,-,-\n", ",")])
def test_the_units_of_the_training_table_are_skipped(files, units, separator):
    content = (HEADER + units + ROWS).replace(",", separator)
    assert_clean(files.train(content))
    assert_clean(files.query(content, content))


@pytest.mark.parametrize("content", WITHOUT_HEADER.values(), ids=WITHOUT_HEADER)
def test_a_table_without_a_header_keeps_its_first_row(files, content):
    table = files.train(content)
    assert_clean(table)
    assert names(table) == ["column_1", "column_2"] and not table.schema.has_header
    assert_clean(files.query(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["Gewürztraminer", "é", "5 µm ±", "Côte d\u2019Or"])
def test_accents_survive(files, encoding, word):
    assert word in files.train(CLEAN.replace(",a\n", f",{word}\n").encode(encoding)).schema.classes


def test_other_encodings_are_named(files):
    assert "роза" in files.train(CLEAN.replace(",a\n", ",роза\n").encode("cp1251"), encoding="cp1251").schema.classes
    assert "`encoding`" in refusal(files.train, CLEAN.replace(",a\n", ",é\n").encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("head", range(100, 106))
def test_the_sampled_bytes_may_end_inside_a_character(files, monkeypatch, encoding, head):
    monkeypatch.setattr(text, "HEAD_BYTES", head)
    assert "ééé" in files.train((HEADER + ROWS * 5).replace(",a\n", ",ééé\n").encode(encoding)).schema.classes


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["żółć łąka", "роза"])
def test_utf_16_needs_no_mark(files, encoding, word):
    assert word in files.train(CLEAN.replace(",a\n", f",{word}\n").encode(encoding)).schema.classes


@pytest.mark.parametrize("letter", ["é", "€"])
@pytest.mark.parametrize("beyond", range(5))
def test_the_first_accent_may_lie_across_the_end_of_the_sampled_bytes(files, monkeypatch, letter, beyond):
    start = HEADER + ROWS * 5 + "1,2,"
    monkeypatch.setattr(text, "HEAD_BYTES", len(start) + beyond)
    assert letter in files.train(f"{start}{letter}\n").schema.classes and not files.warnings


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CLEAN.encode()))))
    assert_clean(read_training("-"))


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [('x,class\n"1,234",a\n7,b\n', 1234, 1.234), ("x;class\n1.234;a\n7;b\n", 1.234, 1234)],
)
def test_an_ambiguous_mark_needs_the_option(files, content, point, comma):
    message = refusal(files.train, content)
    assert "line 2, column 'x'" in message and "`decimal" in message
    assert files.train(content, decimal="point").values[0, 0] == point
    assert files.train(content, decimal="comma").values[0, 0] == comma
    assert "`decimal" in refusal(files.query, content, "x,class\n1,a\n5,b\n")


def test_other_cells_settle_an_ambiguous_mark(files):
    assert files.train("x;y;class\n1.234;0,5;a\n7;1;b\n").values[0].tolist() == [1234, 0.5]
    assert files.train("x;y;class\n1.234;0.5;a\n7;1;b\n").values[0].tolist() == [1.234, 0.5]
    assert files.train("x\tclass\n1.234\ta\n7\tb\n").values[0, 0] == 1.234
    assert "`decimal=comma`" in files.notes


def test_mixed_marks_are_refused(files):
    message = refusal(files.train, "x;y;z;class\n0.5;1.5;2,5;a\n0.25;2.5;2,5;b\n")
    assert "line 2, column 'z'" in message and "`decimal" in message


def spectra(header, label):
    rows = np.random.default_rng(0).random((8, len(header))).round(4)
    return (
        ",".join([*header, label])
        + "\n"
        + "".join(f"{','.join(map(str, row))},{'ab'[n % 2]}\n" for n, row in enumerate(rows))
    )


@pytest.mark.parametrize(
    ("header", "label"),
    [(["400", "402"], "class"), (["0", "1", "2"], "3"), ([f"{400 + n * n / 7:.2f}" for n in range(12)], "oil")],
)
def test_a_header_of_numbers(files, header, label):
    content = spectra(header, label)
    table = files.train(content)
    assert names(table) == header and len(table.labels) == 8
    assert len(files.query(content, content).values) == 8


def test_a_first_row_that_may_be_either_needs_the_option(files):
    content = spectra(["650", "420"], "oil")
    assert "`header` or `header=False`" in refusal(files.train, content)
    assert len(files.train(content, header=True).labels) == 8
    assert len(files.train(content, header=False).labels) == 9


def test_tables_of_text_alone(files):
    rows = "red,big,a\nred,small,b\nblue,big,a\nblue,small,b\n"
    assert len(files.train(rows).labels) == 4
    assert names(files.train("colour,size,kind\n" + rows)) == ["colour", "size"]
    assert files.query("red,small\n", rows).values.tolist() == [[1, 1]]


def test_an_id_with_a_hash_is_no_comment(files):
    assert files.train("name,x,class\n#1,5,a\n#2,NA,b\n").ids == ("#1", "#2")


def test_spaces_inside_cells_do_not_separate(files):
    assert files.train("plot 1\t0.5\ta\nplot 2\t1.5\tb\n").ids == ("plot 1", "plot 2")


def test_aligned_columns_may_hold_single_spaces(files):
    table = files.train("sepal length  class\n1.5   wild rose\n2.5   tulip\n")
    assert (names(table), table.schema.classes) == (["sepal length"], ("tulip", "wild rose"))


def test_details_as_wide_as_the_table_are_skipped(files):
    assert files.train("Runs,4\nx,class\n1.5,0\n2.5,1\n3.5,1\n").values.tolist() == [[1.5], [2.5], [3.5]]


def test_a_short_header_above_odd_row_names_is_told(files):
    files.train("x,y,class\n7,5,2,a\n9,5,3,b\n")
    assert "one name short" in files.notes


def test_a_cell_may_span_lines(files):
    assert "b\nnew" in files.train(CLEAN.replace(",b", ',"b\nnew"')).schema.classes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "1.5,2\n", "line 6 has 2 fields where the table has 3"),
        (CLEAN + "1.", "line 6 has 1 field"),
        (CLEAN.replace("4.9", "4,9"), "line 3 has 4 fields"),
        ("5.1,2\n" + ROWS, "line 1 has 2 fields"),
        (CLEAN.replace("4.9", "second batch\n4.9"), "line 3 has 1 field"),
        ("length,width,depth,class\n" + ROWS, "the header has 4 names but the rows have 3 fields"),
        ("length,width,class\n5,1,0,2,a\n4,9,3,5,b\n", "the header has 3 names but the rows have 5 fields"),
        (CLEAN.replace("3,b", '3,"b'), 'line 3: a quote (") is not closed'),
        (CLEAN.replace("width", "length"), "columns 1 and 2 are both named 'length'"),
        (CLEAN.replace("4.9", "inf"), "line 3, column 'length': inf is not a finite number"),
        (CLEAN.replace("4.9", "-1e101"), "line 3, column 'length': -1e+101"),
        ("", "is empty"),
        ("# nothing\n", "is empty"),
        ('[{"length": 5.1}', "not valid JSON"),
        ('{"length": {"0": 5.1}}', "row 1 of the JSON must be an object with one value for each column"),
        (each_line('"{line}"'), "quotes around each whole line"),
        (CLEAN.replace(",a\n", ",é\n").encode() + b"1,2,\xe9\n", "line 6 has a byte that is not utf-8"),
        (b"\x89HDF\r\n\x1a\n" + bytes(100), "HDF5"),
        (case("stata.dta"), "a Stata file. Save the data as CSV"),
        (b"\x72\x02\x01\0\x03\0" + bytes(100), "a Stata file"),
        (b"$FL2@(#) IBM SPSS" + bytes(100), "an SPSS file"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(100), "a SAS file"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "a SAS file"),
        (bytes(range(256)) * 4, "binary"),
        (bytes(range(1, 9)) * 40, "binary"),
        (gzip.compress(CLEAN.encode())[:-12], "gzip file that is cut short"),
        (b"PK\x03\x04" + bytes(50), "damaged"),
        (b"PAR1\x15" + bytes(50), "damaged"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(files, content, cause):
    for message in (refusal(files.train, content), refusal(files.query, content)):
        assert cause in message and str(files.path) in message


def test_paths_that_are_no_files(tmp_path):
    assert "no such file" in refusal(read_training, tmp_path / "absent.csv")
    assert "is a folder" in refusal(read_training, tmp_path)


def test_format_options(files):
    assert [Reading(separator=word).separator for word in ("tab", "Space", "comma", "semicolon")] == list("\t ,;")
    assert_clean(files.train(CLEAN.replace(",", ":"), separator=":"))
    assert "`separator`" in refusal(files.train, CLEAN.replace(",", ":"))
    for option, value in (("separator", "::"), ("separator", ""), ("decimal", ";"), ("encoding", "zip")):
        assert f"`{option}`" in refusal(Reading, **{option: value})
