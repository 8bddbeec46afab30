"""Open a table as a grid, from a file of any format or from memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from typing import Any

import numpy as np

from knnbayes.settings import Reading
from knnbayes.tables import limits
from knnbayes.tables.files.declarations import ORANGE_GAPS, arff_grid, orange_prefixes, orange_rows
from knnbayes.tables.files.frames import PARQUET_SIGNATURE, memory_grid, parquet_grid
from knnbayes.tables.files.layout import Expected, data_rows, find_layout, transposed
from knnbayes.tables.files.records import as_columns, json_grid
from knnbayes.tables.files.text import (
    SAMPLE_ROWS,
    Row,
    Source,
    blocks_of,
    open_source,
    read_lines,
    split_rows,
    take_sample,
)
from knnbayes.tables.files.workbooks import WORKBOOK_SIGNATURES, workbook_rows
from knnbayes.tables.grid import Declared, Grid, Origin

_JSON_START = re.compile(r'\[\s*([\[{]|\]?$)|\{\s*("|\}?$)')


@contextmanager
def open_grid(table: str | PathLike[str] | Any, reading: Reading, expected: Expected) -> Iterator[Grid]:
    if isinstance(table, str | PathLike):
        with open_source(os.fspath(table), expected.is_training) as source:
            yield _grid(source, reading, expected)
    elif reading.transpose and isinstance(table, np.ndarray | list):
        array = table if isinstance(table, np.ndarray) else np.array(table, object)
        yield memory_grid(array.T, expected)
    else:
        yield _oriented(memory_grid(as_columns(table), expected), reading, expected)


def _grid(source: Source, reading: Reading, expected: Expected) -> Grid:
    if source.head.startswith(PARQUET_SIGNATURE):
        return _oriented(parquet_grid(source), reading, expected)
    if source.head.startswith(WORKBOOK_SIGNATURES):
        return _laid_out(workbook_rows(source, reading.sheet), None, source.origin, reading, expected)
    lines = read_lines(source, reading.encoding, expected.encoding)
    start = []
    first = ""
    for line in islice(lines, 10 * SAMPLE_ROWS):
        start.append(line)
        if (first := line.strip()) and not first.startswith("%"):
            break
    lines = chain(start, lines)
    if first.lower().startswith("@relation"):
        return _oriented(arff_grid(lines, source.origin), reading, expected)
    if _JSON_START.match(first):
        return _oriented(json_grid(lines, first.endswith("}") and first[0] == "{", source.origin), reading, expected)
    separator, rows = split_rows(lines, reading.separator, expected.separator, source.origin)
    return _laid_out(rows, separator, source.origin, reading, expected)


def _oriented(grid: Grid, reading: Reading, expected: Expected) -> Grid:
    """A source with types and names, transposed if the user says so."""
    if not reading.transpose:
        return grid
    order = sorted(range(len(grid.header)), key=lambda index: index not in grid.declared.ids)
    rows = [[grid.header[index] for index in order]]
    for block in grid.blocks:
        rows += map(list, zip(*(block.texts(index) for index in order), strict=True))
    return _laid_out(enumerate(rows, 1), None, grid.source, reading, expected)


def _laid_out(rows: Iterator[Row], separator: str | None, source: Origin, reading: Reading, expected: Expected) -> Grid:
    row_word = "line" if separator else "row"
    if reading.transpose:
        rows = transposed(rows, separator, source)
        row_word = "column"
    sample, rows = take_sample(rows, lambda row: len(row[1]) * any(row[1]), source)
    if len(sample) > 2 and sample[2][1][0].startswith('{"ImportId"'):
        del sample[1:3]  # Below the names, Qualtrics writes the questions and its own ids for them.
    limits.COLUMNS.check(max((len(cells) for _, cells in sample), default=0), source)
    has_header = reading.header
    has_own_prefixes = any("#" in key for key in expected.name_keys)
    orange = has_header is not False and (orange_rows(sample) or (not has_own_prefixes and orange_prefixes(sample)))
    sample, declared = orange or (sample, Declared())
    has_header = bool(orange) or has_header
    gap_spellings = tuple(spelling.rpartition("=")[2] for spelling in reading.na or ())
    layout = find_layout(sample, has_header, replace(expected, gap_spellings=gap_spellings), source)
    data = data_rows(chain(sample, rows), layout, separator, source, expected)
    if orange:
        data = ((line, ["" if cell in ORANGE_GAPS else cell for cell in cells]) for line, cells in data)
    return Grid(
        source,
        tuple(layout.header or [""] * layout.width),
        blocks_of(data, layout.width),
        has_header=layout.header is not None,
        separator=separator,
        row_word=row_word,
        declared=declared,
        units=tuple(chain(*layout.header_rows[1:])),
    )
