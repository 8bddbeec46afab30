"""JSON, records, and rows that arrive one at a time on an open pipe."""

import io
import json
import os
import select
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnbayes.tables.queries import read_queries
from knnbayes.tables.training import read_training
from knnbayes.tables.writing import write_table
from tests.test_tables_support import CLEAN, VALUES, assert_clean, files_fixture  # noqa: F401

RECORDS = [{"length": length, "width": width, "class": "ab"[n % 2]} for n, (length, width) in enumerate(VALUES)]
PATIENCE = 30


@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "t.jsonl.gz"])
def test_json_is_read_as_it_is_written(tmp_path, name):
    columns = {"id": ["007", "=1", "é"], "x": np.array([1 / 3, np.nan, 1e-9]), "class": ["01", "b", "b"]}
    write_table([columns], tmp_path / name)
    table = read_training(tmp_path / name)
    assert (table.ids, table.schema.classes) == (("007", "=1", "é"), ("01", "b"))
    for values in (table.values, next(read_queries(tmp_path / name, table.schema)).values):
        np.testing.assert_array_equal(values[:, 0], columns["x"])


@pytest.mark.parametrize("indent", [None, 2])
def test_json_of_other_programs(files, indent):
    assert_clean(files.train(json.dumps(RECORDS, indent=indent)))
    assert files.query(json.dumps({"width": 2, "length": 1}, indent=indent)).values.tolist() == [[1, 2]]
    np.testing.assert_array_equal(files.query('{"length": 1}\n\n{"width": 2}\n').values, [[1, np.nan], [np.nan, 2]])


def test_a_title_in_brackets_is_no_json(files):
    assert_clean(files.train("[Data]\n" + CLEAN))


def test_the_library_takes_records():
    table = read_training(RECORDS)
    assert_clean(table)
    assert_clean(next(read_queries(RECORDS, table.schema)))
    np.testing.assert_array_equal(next(read_queries({"width": 2, "length": None}, table.schema)).values, [[np.nan, 2]])


@pytest.fixture(name="pipe")
def pipe_fixture(files, monkeypatch):
    """Sends text to an open standard input, and gives the block that it leads to."""
    reading, writing = os.pipe()
    blocks = read_queries("-", files.train(CLEAN).schema)
    with os.fdopen(reading) as stdin, ThreadPoolExecutor(1) as thread, os.fdopen(writing, "wb", buffering=0) as sender:
        monkeypatch.setattr(sys, "stdin", stdin)

        def send(text):
            sender.write(text.encode())
            return thread.submit(next, blocks).result(PATIENCE)

        yield send


@pytest.mark.parametrize(
    "messages",
    [
        ["id,length,width\nk,1,2\n", "Total,3,4\n", ",,\n"],
        ["id;length;width\r\nk;1;2\r\nTot", "al;3;4\r\n", ";;\r\n"],
        ['"id","length","width"\n"k",1,2\n', '"Total",3,4\n', '"",,\n'],
        ['{"id": "k", "length": 1, "width": 2}\n', '{"width": 4, "length": 3, "id": "Total"}\n', "{}\n"],
    ],
)
def test_each_row_of_an_open_pipe_is_read_as_it_arrives(pipe, messages):
    blocks = list(map(pipe, messages))
    assert [block.ids for block in blocks] == [("k",), ("Total",), ("",)]
    np.testing.assert_array_equal([block.values[0] for block in blocks], [[1, 2], [3, 4], [np.nan, np.nan]])


def test_pauses_anywhere_give_the_rows_of_the_file(files, monkeypatch):
    class Trickle(io.BytesIO):
        def seekable(self):
            return False

        def read1(self, size=-1):
            return super().read1(3)

    content = 'Flowers\n\nid,length,width\nk,1,2\n"two\nlinés",3,4\n# checked\n,,\nn,5.5,6'
    expected = files.query(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle(content.encode())))
    monkeypatch.setattr("knnbayes.tables.files.text.select", lambda *_: [[]])
    blocks = list(read_queries("-", files.train(CLEAN).schema))
    assert len(blocks) > 2 and sum((block.ids for block in blocks), ()) == expected.ids
    np.testing.assert_array_equal(np.vstack([block.values for block in blocks]), expected.values)


@pytest.mark.parametrize(("name", "text"), [("out.csv", b"p\n0.5\n"), ("out.jsonl", b'{"p": 0.5}\n')])
def test_each_block_is_flushed(tmp_path, name, text):
    os.mkfifo(path := tmp_path / name)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as receiver:

        def blocks():
            yield {"p": [0.5]}
            assert select.select([receiver], [], [], 0)[0] and receiver.read() == text

        write_table(blocks(), path)
