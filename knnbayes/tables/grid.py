"""Any table file as a header and blocks of equally wide rows of text. Both readers start here."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, quoted
from knnbayes.tables import limits
from knnbayes.tables.binary_formats import PARQUET_SIGNATURE, WORKBOOK_SIGNATURES, parquet_rows, workbook_rows
from knnbayes.tables.delimited import Row, split_rows
from knnbayes.tables.head import Expected, is_decoration, trimmed
from knnbayes.tables.hints import TableFormat
from knnbayes.tables.layout import Layout, find_layout
from knnbayes.tables.names import complete_names
from knnbayes.tables.numbers import NumberReader, is_number, is_number_gap
from knnbayes.tables.sources import open_source, read_lines

log = logging.getLogger(__name__)

BLOCK_ROWS = 4096
BLOCK_CELLS = 500_000
SAMPLE_ROWS = 1000
SAMPLE_CELLS = 50_000
MOST_FOOTER_LINES = 50
_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Grand total"})


@dataclass(frozen=True)
class Grid:
    source: str
    header: tuple[str, ...]
    """One entry for each column: "" if it has no name."""
    has_header: bool
    rows: Iterator[Row]
    numbers: NumberReader
    row_word: str = "line"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return complete_names(self.header)

    def id_name(self, column: int) -> str:
        """The name of an id column in the output. R and pandas leave theirs unnamed."""
        return "id" if self.has_header and not self.header[column] and "id" not in self.header else self.names[column]

    def blocks(self) -> Iterator[tuple[tuple[int, ...], tuple[list[str], ...]]]:
        """The line numbers and the cells of a few thousand rows at a time."""
        size = max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(1, len(self.header))))
        while block := list(islice(self.rows, size)):
            lines, cells = zip(*block, strict=True)
            yield lines, cells

    def place(self, line: int, column: int) -> str:
        name = quoted(self.header[column]) if self.header[column] else column + 1
        return f"{self.source}, {self.row_word} {line}, column {name}"


@contextmanager
def open_grid(path: str | Path, table_format: TableFormat, expected: Expected) -> Iterator[Grid]:
    is_training = not expected.name_keys  # Only training tables are held whole, so only their size is limited.
    with open_source(path) as source:
        if source.head.startswith(PARQUET_SIGNATURE):
            rows = parquet_rows(source, is_training)
            header = tuple(next(rows)[1])
            limits.COLUMNS.check(len(header), source.name)
            yield Grid(source.name, header, True, rows, NumberReader(".", None), "row")
            return
        if source.head.startswith(WORKBOOK_SIGNATURES):
            separator, rows = None, workbook_rows(source, table_format.sheet)
        else:
            lines = read_lines(source, table_format.encoding, limits.TRAINING_TEXT if is_training else None)
            separator, rows = split_rows(lines, table_format.separator, source.name)
        sample = _take_sample(rows, source.name)
        layout = find_layout(sample, table_format.header, expected, source.name)
        yield Grid(
            source.name,
            tuple(layout.header or [""] * layout.width),
            layout.header is not None,
            _data_rows(chain(sample, rows), layout, separator, source.name),
            NumberReader(table_format.decimal, separator),
            "line" if separator else "row",
        )


def _take_sample(rows: Iterator[Row], source: str) -> list[Row]:
    sample: list[Row] = []
    cells = 0
    for row in rows:
        limits.COLUMNS.check(len(row[1]), source)
        sample.append(row)
        cells += len(row[1])
        if len(sample) >= SAMPLE_ROWS or (cells > SAMPLE_CELLS and len(sample) >= 6):
            break
    return sample


def _data_rows(rows: Iterable[Row], layout: Layout, separator: str | None, source: str) -> Iterator[Row]:
    """Leave out blank rows, comments, repeats of the header and a footer, and refuse a ragged row."""
    width, header = layout.width, layout.header_cells
    held: list[Row] = []  # A footer, unless more data follows.
    repeats = comments = blanks = inner_blanks = 0
    for row in rows:
        line, cells = row
        if line < layout.first_line:
            continue
        first = cells[0]
        if cells == header:
            repeats += 1
        elif len(cells) == width and first[-1:].isdigit() and cells[-1] and first[0] != "#" and not (held or blanks):
            yield row  # Nearly every row, so it is tested first and cheaply.
        elif not any(cells):
            blanks += 1
        elif first[:1] in "#-=+:_`~" and is_decoration(cells, width):
            comments += first.startswith("#")
        elif _may_be_footer(cells, layout) and len(held) < MOST_FOOTER_LINES:
            held.append(row)
        else:
            for earlier in held:
                yield _fitted(earlier, layout, separator, source)
            held, inner_blanks, blanks = [], inner_blanks + blanks, 0
            yield row if len(cells) == width else _fitted(row, layout, separator, source)
    for count, kind in ((repeats, "repeated header"), (comments, "comment line"), (inner_blanks, "empty row")):
        if count:
            log.info(f"{source}: skipped {counted(count, kind)}")
    if held:
        line, cells = held[0]
        log.warning(f"{source}: skipped a footer from line {line}: {quoted(' '.join(cells).strip())}")


def _may_be_footer(cells: list[str], layout: Layout) -> bool:
    first = cells[0]
    if len(cells) >= layout.used_width and any(cells[1:]):
        return first in _TOTALS
    if layout.used_width == 1 or is_number(first) or is_number_gap(first):
        return False
    if len(cells) < layout.used_width:
        return not any(is_number(cell) for index, cell in enumerate(cells) if index in layout.number_columns)
    return 0 in layout.number_columns or ": " in first or first.count(" ") > 2


def _fitted(row: Row, layout: Layout, separator: str | None, source: str) -> Row:
    line, cells = row
    if separator == "\t" and len(trimmed(cells)) > layout.width == sum(map(bool, cells)):
        return line, [cell for cell in cells if cell]  # Tabs doubled to align the columns.
    if len(cells) < layout.used_width or len(trimmed(cells)) > layout.width:
        raise InputError(
            f"{source}, line {line} has {counted(len(cells), 'field')} where the table has {layout.used_width:,}: "
            "correct the line, quote the cells that hold the separator, or name the --separator"
        )
    return line, (cells + [""] * layout.width)[: layout.width]
