"""Results as CSV, TSV, JSON, JSON Lines, Parquet or a workbook, a block at a time. Users' text stays text in each."""

import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import IO, Any

import numpy as np

from knnbayes.support.errors import InputError
from knnbayes.tables import limits
from knnbayes.tables.output_formats import output_format, output_stream, writer_for

_Cells = Sequence[Any] | np.ndarray
Columns = Mapping[str, _Cells]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_HARMLESS = re.compile(r"[+-](?:(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d+)?)?", re.ASCII)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_ROW_GROUP_CELLS = 2_000_000
_TRUNCATED = -2
"""What XlsxWriter returns for a text that is too long for a cell."""


def write_table(blocks: Iterable[Columns], path: Path, verbatim: bool = False) -> None:
    """In the format that the suffix names, or else as CSV. The file is the same for the same rows."""
    kind = output_format(path)
    blocks = _agreeing(blocks)
    with output_stream(path) as file:
        if kind == "parquet":
            _write_parquet(blocks, file, writer_for(path))
        elif kind == "xlsx":
            file.write(_workbook(blocks, writer_for(path), str(path)))
        elif kind in ("json", "jsonl"):
            write_flushed(map(str.encode, _json(blocks, kind == "jsonl")), file)
        else:
            write_flushed(map(str.encode, delimited_text(blocks, verbatim, kind == "tsv")), file)


def write_flushed(blocks: Iterable[Any], stream: Any) -> None:
    """So that a program at the other end of a pipe has each block's rows before it sends more."""
    for block in blocks:
        stream.write(block)
        stream.flush()


def _agreeing(blocks: Iterable[Columns]) -> Iterator[Columns]:
    names = None
    for block in blocks:
        names = names or list(block)
        if list(block) != names:
            raise ValueError(f"the columns {list(block)} are not those of the header, {names}")
        yield block


def delimited_text(blocks: Iterable[Columns], verbatim: bool = False, has_tabs: bool = False) -> Iterator[str]:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, unless `verbatim` is set."""
    separator = "\t" if has_tabs else ","
    for number, block in enumerate(_agreeing(blocks)):
        lines = [] if number else [separator.join(_field(name, verbatim) for name in block)]
        lines += map(separator.join, zip(*(_fields(column, verbatim) for column in block.values()), strict=True))
        # A row of one empty field is quoted, or readers would skip it as a blank line.
        yield "".join([line + "\n" if line else '""\n' for line in lines])


def _fields(column: _Cells, verbatim: bool) -> list[str]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return [f"{value:.10g}" if value == value else "" for value in (column + 0.0).tolist()]
    values = column.tolist() if isinstance(column, np.ndarray) else column
    return list(map(lru_cache(None, typed=True)(_field), values, repeat(verbatim)))


def _field(value: Any, verbatim: bool) -> str:
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.10g}" if value == value else ""
    text = "" if value is None else str(value)
    if not verbatim and _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _plain(column: _Cells) -> list[Any]:
    """Python's own values, with None for a number that is undefined or infinite."""
    values = column.tolist() if isinstance(column, np.ndarray) else column
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    return [None if isinstance(value, float) and not math.isfinite(value) else value for value in values]


def _rows(block: Columns) -> Iterator[tuple[Any, ...]]:
    return zip(*map(_plain, block.values()), strict=True)


def _json(blocks: Iterable[Columns], as_lines: bool) -> Iterator[str]:
    """An object for each row: in an array, or one on each line."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    lead = "["
    for block in blocks:
        records = [encode(dict(zip(block, row, strict=True))) for row in _rows(block)]
        if as_lines:
            yield "".join(record + "\n" for record in records)
        elif records:
            yield lead + "\n" + ",\n".join(records)
            lead = ","
    if not as_lines:
        yield "[]\n" if lead == "[" else "\n]\n"


def _write_parquet(blocks: Iterable[Columns], file: IO[bytes], parquet: Any) -> None:
    import pyarrow as arrow

    def array(column: _Cells) -> Any:
        is_numbers = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
        made = arrow.array(column if is_numbers else _plain(column), from_pandas=True)
        return made.cast(arrow.string()) if arrow.types.is_null(made.type) else made

    tables = (arrow.table({name: array(column) for name, column in block.items()}) for block in blocks)
    waiting = [next(tables)]
    with parquet.ParquetWriter(file, waiting[0].schema) as writer:
        for table in tables:
            if len(waiting) * table.num_rows * table.num_columns > _ROW_GROUP_CELLS:
                writer.write_table(arrow.concat_tables(waiting))
                waiting = []
            waiting.append(table.cast(writer.schema))
        writer.write_table(arrow.concat_tables(waiting))


def _workbook(blocks: Iterable[Columns], xlsxwriter: Any, name: str) -> bytes:
    """Made in memory, so that a killed job leaves no temporary files."""
    content = io.BytesIO()
    workbook = xlsxwriter.Workbook(content, {"in_memory": True})
    workbook.set_properties({"created": datetime(2000, 1, 1)})
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    place = 0
    for block in blocks:
        limits.SHEET_COLUMNS.check(len(block), name)
        for row in [tuple(block)] * (place == 0) + list(_rows(block)):
            limits.SHEET_ROWS.check(place, name)
            for index, value in enumerate(row):
                if not isinstance(value, str):
                    sheet.write(place, index, value)
                elif value and sheet.write_string(place, index, value) == _TRUNCATED:
                    raise InputError(f"{name}, row {place + 1}: a text is too long for a cell. Write CSV or Parquet")
            place += 1
    workbook.close()
    return content.getvalue()
