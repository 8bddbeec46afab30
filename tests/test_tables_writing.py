"""The formats of results."""

import csv
import gzip
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest

from knnbayes.pipeline.results import Prediction
from knnbayes.tables.writing import delimited_text, write_table
from tests.test_tables_support import lower_limit, refusal


def written(*blocks, verbatim=False):
    return "".join(delimited_text(blocks, verbatim))


def test_one_header_then_rows():
    first = {"p": np.array([1 / 3, np.nan, -0.0]), "n": np.array([1, -2, 10**12]), "t": ["a,b", None, 'say "x"']}
    second = {"p": [1e-20], "n": [float("nan")], "t": np.array(["z"])}
    assert written(first, second) == 'p,n,t\n0.3333333333,1,"a,b"\n,-2,\n0,1000000000000,"say ""x"""\n1e-20,,z\n'


def test_an_empty_block_gives_the_header():
    assert written({"p": np.empty(0), "t": ()}) == "p,t\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "-x"])
def test_formulas_are_escaped(text):
    assert written({text: [text]}) == f"'{text}\n'{text}\n"
    assert written({text: [text]}, verbatim=True) == f"{text}\n{text}\n"


@pytest.mark.parametrize("text", ["-1", "+1", "-1.5e-3", "-", "+", "01", "[red]x", "a/b", "$x$", "a=b"])
def test_other_text_is_untouched(text):
    assert written({"t": [text]}) == f"t\n{text}\n"


def test_blocks_must_agree():
    with pytest.raises(ValueError, match="header"):
        written({"a": [1]}, {"b": [1]})
    with pytest.raises(ValueError, match="shorter"):
        written({"a": [1, 2], "b": [1]})


TEXTS = ["=1+1", "007", "<r>a&b</r>", "a\tb,é", 'say "x"\n', "http://x.example", None]
BLOCKS = [
    {"=t": [text], "p": np.array([p]), "n": np.array([1])}
    for text, p in zip(TEXTS[::-1], [np.nan, 1, 2, 3, 4, 5, 0.5], strict=True)
]


def read_back(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    kind = path.name.lower().split(".")[1]
    if kind == "xlsx":
        sheet = openpyxl.load_workbook(io.BytesIO(content)).active
        assert not any(cell.data_type == "f" or cell.hyperlink for row in sheet for cell in row)
        header, *rows = sheet.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if kind == "parquet":
        return pq.read_table(io.BytesIO(content)).to_pylist()
    if kind.startswith("json"):
        return json.loads(content) if kind == "json" else list(map(json.loads, content.splitlines()))
    rows = csv.DictReader(io.StringIO(content.decode(), newline=""), delimiter="\t" if kind == "tsv" else ",")
    return [
        {name: (cell or None) and (cell if name == "=t" else float(cell)) for name, cell in row.items()} for row in rows
    ]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "XLSX", "txt", "tsv.gz", "json.gz", "gz"])
def test_every_format_gives_the_text_and_the_numbers_back(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_table(BLOCKS, path, verbatim=True)
    first, expected = path.read_bytes(), zip(TEXTS[::-1], [None, 1, 2, 3, 4, 5, 0.5], strict=True)
    assert read_back(path) == [{"=t": text, "p": p, "n": 1} for text, p in expected]
    with pytest.raises(ValueError, match="header"):
        write_table([*BLOCKS, {"other": [1]}], path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == first
    write_table([{"=t": (), "p": np.empty(0)}], path)
    assert read_back(path) == []


def test_a_workbook_that_cannot_hold_the_table_is_refused(tmp_path, monkeypatch):
    assert "too long for a cell" in refusal(write_table, [{"t": ["x" * 40_000]}], tmp_path / "out.xlsx")
    lower_limit(monkeypatch, "SHEET_ROWS", 5)
    assert "more than 5 rows" in refusal(write_table, BLOCKS, tmp_path / "out.xlsx")


def test_commands_write_the_format_of_the_suffix(cli, refused, monkeypatch):
    cli("simulate", "data", "--rows", 40, "-o", "t.parquet")
    cli("crossval", "t.parquet", "--model", "knn", "-o", "scores.json", "--predictions", "p.xlsx", "--keep", "x2")
    assert read_back(Path("scores.json"))[0]["model"] == "knn"
    assert [float(row["x2"]) for row in read_back(Path("p.xlsx"))] == [
        row["x2"] for row in read_back(Path("t.parquet"))
    ]
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "'formats' extra" in refused("crossval", "absent.csv", "-o", "scores.xlsx")


def test_kept_columns_follow_the_id(cli, refused, models):
    Path("q.csv").write_text("note,x1,x2,prediction,id\n=1+1,0.50,1,old,007\n")
    for command in (["predict"], ["bootstrap", "--replicates", 2]):
        out = cli(*command, models("knn"), "q.csv", "--keep", "x1", "--keep", "Note").out
        assert out.startswith("id,x1,note,prediction,p_0") and "\n007,0.50,'=1+1," in out
    assert cli("predict", models("knn"), "q.csv", "--keep", "all").out.startswith(
        "id,note,x1,x2,input_prediction,prediction,"
    )
    assert "did you mean 'note'" in refused("predict", models("knn"), "q.csv", "--keep", "nose")


def test_a_set_can_be_split_again():
    classes = ("a\\", "b|c", "\\|")
    prediction = Prediction(
        classes=classes, labels=np.array(["b|c"]), probabilities=np.ones((1, 3)), sets=np.ones((1, 3), bool)
    )
    members = re.findall(r"(?:\\.|[^|\\])+", prediction.columns()["set"][0])
    assert tuple(re.sub(r"\\(.)", r"\1", member) for member in members) == classes
