"""Workbooks, Parquet files and the limits."""

import gzip
import io
import re
import subprocess
import sys
import zipfile
from datetime import time, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from knnbayes.tables import limits
from knnbayes.tables.training import read_training
from tests.test_tables_support import (  # noqa: F401
    CASES,
    CLEAN,
    LABELS,
    VALUES,
    assert_clean,
    case,
    files_fixture,
    lower_limit,
    refusal,
)


def save_workbook(path, merged=(), has_other=False, **cells):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Flowers"
    for row in ([None, "Flowers"], [], [None, "length", "width", "class"]):
        workbook.active.append(row)
    for values, label in zip(VALUES, LABELS, strict=True):
        workbook.active.append([None, *values, label])
    for address, value in cells.items():
        workbook.active[address] = value
    for addresses in merged:
        workbook.active.merge_cells(addresses)
    other = workbook.create_sheet("Other")
    for row in (["x", "class"], [1.234, "p"], [7, "q"]) * has_other:
        other.append(row)
    workbook.create_sheet("Notes")["A1"] = "Measured in May"
    workbook.move_sheet("Notes", -2)
    workbook.save(path)


def test_workbook(files):
    save_workbook(files.path)
    table = files.train(None)
    assert_clean(table)
    assert table.schema.classes == ("0", "1")
    assert_clean(files.blocks(None, table.schema)[0])
    assert_clean(files.train(gzip.compress(files.path.read_bytes())))
    save_workbook(files.path, has_other=True)
    assert "sheets 'Flowers', 'Other'. Name the one to read with `sheet`" in refusal(files.train, None)
    for sheet in ("other", "3"):
        assert files.train(None, sheet=sheet).values.tolist() == [[1.234], [7]]
    assert "'Flowers', 'Other'" in refusal(files.train, None, sheet="Trees")


def test_an_open_document_sheet(files):
    rows = "".join(
        "<table:table-row>"
        + "".join(
            f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p></table:table-cell>'
            for cell in line.split(",")
        )
        + "</table:table-row>"
        for line in CLEAN.splitlines()
    )
    with zipfile.ZipFile(files.path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<office:body><table:table table:name="Flowers">{rows}</table:table></office:body>'
        )
    assert_clean(files.train(None))


def test_a_formula_that_was_never_calculated_is_refused(files):
    save_workbook(files.path, C5="=1+2")
    assert "cell C5 of the sheet 'Flowers' was never calculated" in refusal(files.train, None)

    def save(result):
        with xlsxwriter.Workbook(files.path) as workbook:
            sheet = workbook.add_worksheet()
            for place, row in enumerate([["x", "class"], [1.5, "a"], [2.5, "b"]]):
                sheet.write_row(place, 0, row)
            sheet.write_formula("A3", "=1+2", None, result)

    save(0)
    assert "cell A3" in refusal(files.train, None)
    save(3)
    assert files.train(None).values.tolist() == [[1.5], [3]]


def test_faults_in_a_workbook(files, monkeypatch):
    save_workbook(files.path, B5="oops")
    assert "row 5, column 'length': 'oops'" in refusal(files.train, None)
    save_workbook(files.path, XFD1000000="stray")
    assert "Delete the rows and columns beyond the table" in refusal(files.train, None)
    lower_limit(monkeypatch, "WORKBOOK_BYTES", 1000)
    assert "1,000 bytes once unpacked" in refusal(files.train, None)


def test_error_cells_are_named_as_in_csv(files):
    assert "row 6, column 'bmi': '#NAME?' is not a number" in refusal(files.train, case("error_cells.xlsx"))
    assert np.isnan(files.train(None, na=("#NAME?", "#REF!")).values[4, 1])
    save_workbook(files.path, C6="#N/A", E3="site", E4="u", E5="u", E6="#REF!", E7="u")
    assert "row 6, column 'site': '#REF!' is a spreadsheet's error" in refusal(files.train, None)
    assert np.isnan(files.train(None, na=["#REF!"]).values[2, 1])


def test_the_error_of_a_formula_is_named(files):
    with xlsxwriter.Workbook(files.path) as workbook:
        sheet = workbook.add_worksheet()
        for place, row in enumerate([["x", "class"], [1.5, "a"], [2.5, "b"], [3.5, "a"]]):
            sheet.write_row(place, 0, row)
        sheet.write_formula("A3", "=1/0", None, "#DIV/0!")
    assert "row 3, column 'x': '#DIV/0!'" in refusal(files.train, None)


def test_a_merged_cell_fills_its_range(files):
    table = files.train(case("merged.xlsx"))
    assert (
        "" not in table.schema.features[0].categories and np.ptp(table.values[:, 0].reshape(20, 5), axis=1).max() == 0
    )
    save_workbook(files.path, merged=["B1:D1", "B4:C4", "D5:D6", "B9:D9"], B9="Source: the garden")
    table = files.train(None)
    assert (table.values[0].tolist(), table.labels.tolist(), table.schema.label) == ([5.1, 5.1], [0, 1, 1, 1], "class")


def test_hidden_rows_are_counted_and_durations_are_days(files):
    assert len(files.train(case("hidden_rows.xlsx")).labels) == 90 and "30 hidden rows" in files.notes
    assert files.train(case("xl_duration.xlsx")).values[:5, 1] * 24 == pytest.approx([7, 14, 21, 28, 35])
    save_workbook(files.path, C4=time(6), C5=time(18), C6=timedelta(hours=36))
    assert files.train(None).values[:, 1].tolist() == [0.25, 0.75, 1.5, 2.5]


def test_parquet(files):
    colours = pa.array(["red", None, "red"]).dictionary_encode()
    columns = {"id": [7, 8, 9], "x": [1 / 3, None, np.nan], "colour": colours, "class": [True, False, True]}
    pq.write_table(pa.table(columns), files.path)
    table = files.train(None)
    assert (table.ids, table.schema.classes) == (("7", "8", "9"), ("False", "True"))
    for values, blank in ((table.values, 0), (files.blocks(None, table.schema)[0].values, np.nan)):
        np.testing.assert_array_equal(values, [[1 / 3, 1], [np.nan, blank], [np.nan, 1]])


def test_a_missing_extra_is_named(files, monkeypatch):
    save_workbook(files.path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "'formats' extra" in refusal(files.train, None)


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("ROWS", 3),
        ("COLUMNS", 2),
        ("CELLS", 8),
        ("CLASSES", 1),
        ("LINE_LENGTH", 10),
        ("BLANK_RUN", 2),
        ("TRAINING_TEXT", 30),
    ],
)
def test_limits(files, monkeypatch, name, most):
    lower_limit(monkeypatch, name, most)
    limit = getattr(limits, name)
    message = refusal(files.train, gzip.compress((CLEAN + "\n" * 9).encode()))
    assert f"more than {most} {limit.unit}. {limit.remedy}" in message


def test_a_table_to_predict_may_have_any_length(files, monkeypatch):
    schema = files.train(CLEAN).schema
    for name in ("ROWS", "CELLS", "TRAINING_TEXT"):
        lower_limit(monkeypatch, name, 1)
    assert_clean(files.blocks(CLEAN, schema)[0])


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "tables.md").read_text(encoding="utf-8")
    for limit in vars(limits).values():
        assert not isinstance(limit, limits.Limit) or f"{limit.most:,} {limit.unit}" in page


def test_imports_stay_light():
    script = (
        "import sys, knnbayes.tables.output_formats; assert 'numpy' not in sys.modules;"
        "import knnbayes.tables.training, knnbayes.tables.queries, knnbayes.tables.files.frames;"
        "assert not {'pandas', 'pyarrow', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "label", "id_name"),
    [
        ("hidden_sheet.xlsx", "class", None),
        ("styled_far_cell.xlsx", "class", None),
        ("named_index.parquet", "species", "patient"),
    ],
)
def test_files_as_other_programs_save_them(name, label, id_name):
    table = read_training(CASES / name)
    assert (table.values.shape, table.schema.label, table.schema.id) == ((40, 2), label, id_name)


@pytest.mark.parametrize("size", [b"", b'<dimension ref="A1"/>'])
def test_a_far_value_is_refused_whatever_size_the_sheet_declares(files, size):
    save_workbook(saved := io.BytesIO(), XFD1000000=1)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(files.path, "w") as new:
        for member in old.namelist():
            new.writestr(member, re.sub(rb"<dimension [^>]*>", size, old.read(member)))
    assert "Delete the rows and columns beyond the table" in refusal(files.train, None)


def test_times_in_nanoseconds_need_no_pandas(tmp_path):
    times = {"id": pa.array([1, 2], pa.time64("ns")), "wait": pa.array([1, None], pa.duration("ns")), "class": [0, 1]}
    pq.write_table(pa.table(times | {"seen": pa.array([1, 2], pa.timestamp("ns", "UTC"))}), tmp_path / "t.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    script = (
        "import sys; from knnbayes.tables.training import *; print(*(len(read_training(a).ids) for a in sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, CASES / "nanosecond_id.parquet", "t.parquet"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "40 2\n"


def test_a_panic_of_a_reader_is_a_fault_of_the_file(files, monkeypatch):
    class PanicException(BaseException):
        pass

    def panic(*arguments, **options):
        raise PanicException

    monkeypatch.setattr("python_calamine.CalamineWorkbook", SimpleNamespace(from_filelike=panic))
    monkeypatch.setattr(pq.ParquetFile, "read", panic)
    for name in ("hidden_sheet.xlsx", "named_index.parquet"):
        assert name in refusal(read_training, CASES / name)
