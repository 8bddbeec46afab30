"""What callers pass to the readers and get back: labels, groups, subgroups and findings."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from knnbayes import tables
from knnbayes.findings import collected, with_flags
from knnbayes.settings import Reading, TrainingReading
from knnbayes.tables import grid
from knnbayes.tables.columns.categories import class_place
from knnbayes.tables.queries import read_queries
from knnbayes.tables.schema import Schema
from knnbayes.tables.training import read_training
from tests.test_tables_support import (  # noqa: F401
    CLEAN,
    HEADER,
    ROWS,
    case,
    files_fixture,
    names,
    refusal,
    with_first_column,
)

X = [0.5, 2.5, 1.5, 7.5]
SITES = "id,x,site,class\nk,0.5,u,a\nm,2.5,v,\nn,1.5,,b\np,7.5,v,b\n"


def test_a_name_stands_for_the_option():
    data = {"kind": list("abab"), "oil": list("uuvv"), "x": X}
    expected = read_training(data, TrainingReading(label="kind", group="oil"))
    table = read_training(data, TrainingReading(label="x", group="x"), labels="kind", groups="oil")
    assert (table.schema, table.groups, names(table)) == (expected.schema, tuple("uuvv"), ["x"])
    (block,) = read_queries({"x": X, "batch": list("ppqq")}, table.schema, groups="batch")
    assert block.groups == tuple("ppqq")


@pytest.mark.parametrize("array", [np.ones((4, 2)), [[1, 2], [3, 4]]])
def test_an_array_needs_labels(array):
    assert "an array has only features" in refusal(read_training, array)


def test_groups_of_queries_run_across_blocks(files, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_ROWS", 3)
    schema = files.train(CLEAN).schema
    blocks = files.blocks(CLEAN, schema, groups=iter([1.0, None, 2.5, 1]), group="absent")
    assert [block.groups for block in blocks] == [("1", "", "2.5"), ("1",)]
    for count in (0, 2, 3, 5):
        assert f"4 rows but {count} groups" in refusal(files.blocks, CLEAN, schema, groups=["u"] * count)


def test_rows_to_predict_cannot_be_dropped(files):
    assert "`missing` must be impute or error" in refusal(files.query, CLEAN, missing="drop")


@pytest.mark.parametrize(
    ("column", "cells"), [("id", "k,m,n,p"), ("Site", "u,v,,v"), ("2", "0.5,2.5,1.5,7.5"), ("class", "a,,b,b")]
)
def test_any_column_may_be_the_subgroup(files, column, cells):
    first, unlabelled, *rest = cells.split(",")
    table = files.train(SITES, subgroup=column, keep=["x"])
    assert (table.subgroup, list(table.kept)) == ((first, *rest), ["x"])
    (block,) = files.blocks(SITES, table.schema, subgroup=column)
    assert (block.subgroup, block.kept) == ((first, unlabelled, *rest), {})


def test_a_wrong_subgroup_is_refused_by_its_own_name(files):
    for read in (files.train, files.query):
        assert read(CLEAN).subgroup is None
        assert "`subgroup` 'widht' is not a column" in refusal(read, CLEAN, subgroup="widht")
        assert "`keep` 'widht' is not a column" in refusal(read, CLEAN, subgroup="width", keep=["widht"])


GAPPY = CLEAN.replace("4.9", "")
FINDINGS = [
    ("title", (), "Flowers\n\n" + CLEAN, {}),
    ("units_row", (), HEADER + "cm,mm,\n" + ROWS, {}),
    ("two_header_rows", (), "left,left,outcome\nlen,wid,\n" + ROWS, {}),
    ("short_header", (), "x,y,class\n7,5,2,a\n9,5,3,b\n", {}),
    ("header_of_numbers", (), "0,1,2,3\n" + "0.5,0.1,0.7,a\n0.2,0.9,0.3,b\n" * 2, {}),
    ("skipped_lines", (), CLEAN + "# checked\n", {}),
    ("footer", (), CLEAN + "Total,8.5,\n", {}),
    ("encoding", (), CLEAN.replace("a\n", "é\n").encode("cp1252"), {}),
    ("missing_codes", ("smoker",), with_first_column("smoker", [0, 1] * 9 + [99]), {}),
    ("lookalikes", ("sex",), with_first_column("sex", "MmFF"), {}),
    ("merged_spellings", ("class",), CLEAN + "1,2,A\n", {"merge_spellings": True}),
    ("free_text", ("note",), with_first_column("note", [f"seen on ward {n}" for n in range(12)]), {}),
    ("hidden_rows", (), case("hidden_rows.xlsx"), {}),
    ("decimal_mark", ("x",), "x\tclass\n1.234\ta\n7\tb\n", {}),
    ("detection_limits", ("length", "width"), CLEAN.replace("4.9,3", "<1,>3"), {}),
    ("missing_values", ("length",), GAPPY, {}),
    ("incomplete_rows", ("length",), GAPPY, {"missing": "drop"}),
    ("missing_categories", ("site",), SITES, {}),
    ("unlabelled_rows", ("class",), SITES, {}),
    ("empty_columns", ("note",), with_first_column("note", ["", "NA", ""]), {}),
    ("serial_numbers", ("tube",), with_first_column("tube", range(100, 140)), {}),
    ("several_numbers", ("bp",), case("pressure.csv"), {}),
]


def assert_sentences(finding, prefix=""):
    assert finding.found.startswith(prefix)
    for part in filter(None, (finding.found.removeprefix(prefix), finding.action, finding.remedy)):
        assert re.fullmatch(r"[A-Z`].*\.", part) and "--" not in part and "`" not in with_flags(part)


@pytest.mark.parametrize(("kind", "columns", "content", "options"), FINDINGS, ids=[each[0] for each in FINDINGS])
def test_a_training_table_keeps_its_findings_whatever_its_name(files, kind, columns, content, options):
    with collected() as told:
        table = files.train(content, **options)
    assert table.findings == tuple(told)
    assert [finding.columns for finding in told if finding.kind == kind] == [columns]
    for finding in told:
        assert_sentences(finding)
    files.path = files.path.rename(files.path.with_name("another name"))
    assert files.train(None, **options).findings == table.findings


def test_findings_about_a_table_to_predict_name_it(files):
    schema = files.train(SITES).schema
    with collected() as told:
        files.blocks("Title\n\nx,site,class\n<1,U,a\n,u,z\n,,\n3,w,b\n", schema)
        files.blocks("0.5,u\n1.5,v\n", schema)
    assert [(finding.kind, finding.columns, finding.is_warning) for finding in told] == [
        ("title", (), False),
        ("detection_limits", ("x",), False),
        ("missing_values", ("x",), False),
        ("empty_rows", (), True),
        ("respelt", ("site",), False),
        ("unseen_category", ("site",), True),
        ("unseen_class", ("class",), True),
        ("by_position", (), False),
    ]
    for finding in told:
        assert_sentences(finding, f"{files.path}: ")


def test_the_source_names_only_options_that_exist_and_no_flag():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(tables.__file__).parent.rglob("*.py"))
    code = re.sub(r'(?s)""".*?"""|  # [^\n]*', "", source)
    assert not re.search(r"--[a-z]", source)
    assert set(re.findall(r"`([a-z_]+)[`=]", code)) <= {
        *TrainingReading.declarations(),
        "keep",
        "subgroup",
        "extrapolate",
    }


@pytest.mark.parametrize(
    ("labels", "classes", "label_type"),
    [
        ([1.0, 1.0, 1.5, np.nan], ("1", "1.5"), "float"),
        ([0, 1, 1.0, 0], ("0", "1"), "float"),
        (np.float32([0.1, 1, 0.1, 1]), ("0.1", "1"), "float"),
        (pd.Series([0.1, 1, 0.1, 1], dtype="float32"), ("0.1", "1"), "float"),
        (pa.array([0.1, 1, None, 1], pa.float32()), ("0.1", "1"), "float"),
        ([2, 10, None, 2], ("2", "10"), "int"),
        (np.uint8([2, 10, 2, 2]), ("2", "10"), "int"),
        (pd.array([2, 10, None, 2], dtype="Int64"), ("2", "10"), "int"),
        (pd.Categorical([2, 10, 2, 2]), ("2", "10"), "int"),
        (pa.array([2, 10, None, 2]), ("2", "10"), "int"),
        (np.array([True, False] * 2), ("False", "True"), "bool"),
        ([True, False, None, True], ("False", "True"), "bool"),
        (["1.0", "2.0"] * 2, ("1.0", "2.0"), "str"),
        ([1.0, "a"] * 2, ("1", "a"), "str"),
    ],
)
def test_one_rule_names_classes(labels, classes, label_type):
    for table in (read_training({"x": X}, labels=labels), read_training({"x": X, "y": labels}, labels="y")):
        assert (table.schema.classes, table.schema.label_type) == (classes, label_type)


def test_only_a_program_gives_labels_a_type(tmp_path):
    frame = pd.DataFrame({"x": X, "class": [0, 1, 0, 1]})
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert [read_training(data).schema.label_type for data in (frame, pa.table(frame), path)] == ["int", "int", "str"]
    assert read_training(path, labels=[True, False] * 2).schema.label_type == "bool"


def test_groups_are_named_as_classes_are():
    table = read_training({"x": X}, labels=list("abab"), groups=np.array([1.0, 1.0, 2.5, 3.0]))
    assert table.groups == ("1", "1", "2.5", "3")
    assert next(read_queries({"x": X}, table.schema, Reading(), groups=[1, 1.0, 2.5, 3.0])).groups == table.groups


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (("0", "1"), [1, 1.0, "1", "1.0", np.int64(1), np.float32(1)]),
        (("0.0", "1.0"), [1, 1.0, "1"]),
        (("FALSE", "TRUE"), [True, np.True_, "true"]),
        (("01", "1"), [1, 1.0, "1"]),
        (("EU", "NA"), ["NA", "na"]),
    ],
)
def test_a_class_is_found_by_text_or_value(classes, labels):
    assert {class_place(Schema((), classes, "y"), label, "positive") for label in labels} == {1}


@pytest.mark.parametrize("label", ["ILL", "well", ""])
def test_an_unknown_or_unclear_class_is_refused(label):
    message = refusal(class_place, Schema((), ("Ill", "ill"), "y"), label, "costs")
    assert message == f"`costs` {label!r} is not a class: the classes are 'Ill', 'ill'"
