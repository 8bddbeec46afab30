"""The rows below the header: which of them are data."""

import logging
from collections.abc import Iterable, Iterator

from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, quoted
from knnbayes.tables import limits
from knnbayes.tables.delimited import Row
from knnbayes.tables.head import Expected, Sample, is_decoration, trimmed
from knnbayes.tables.layout import Layout
from knnbayes.tables.numbers import is_number_gap, is_reading

log = logging.getLogger(__name__)

MOST_FOOTER_LINES = 50
_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Grand total"})


def data_rows(
    rows: Iterable[Row], layout: Layout, separator: str | None, source: str, keeps_empty_rows: bool
) -> Iterator[Row]:
    """Leave out blank lines, comments, repeats of the header and a footer, and refuse a ragged row.

    With `keeps_empty_rows`, a row of bare separators is data if more data follows, so that answers line up with rows.
    """
    width, header, first_line = layout.width, layout.header_rows, layout.first_line
    held: list[Row] = []  # Empty rows and a footer, unless more data follows.
    repeats = comments = empty = footer_lines = 0
    for row in rows:
        line, cells = row
        if line < first_line:
            continue
        first = cells[0]
        if cells in header:
            repeats += cells == header[0]
        elif len(cells) == width and first[-1:].isdigit() and cells[-1] and first[0] != "#" and not held:
            yield row  # Nearly every row, so it is tested first and cheaply.
        elif not any(cells):
            if len(cells) > 1 or width == 1:
                held.append((line, []))
                limits.BLANK_RUN.check(len(held), source)
        elif first[:1] in "#-=+:_`~" and is_decoration(cells, width):
            comments += first.startswith("#")
        elif _may_be_footer(cells, layout) and footer_lines < MOST_FOOTER_LINES:
            held.append(row)
            footer_lines += 1
        else:
            for earlier in held:
                if earlier[1] or keeps_empty_rows:
                    yield _fitted((earlier[0], earlier[1] or [""] * width), layout, separator, source)
                else:
                    empty += 1
            held, footer_lines = [], 0
            yield row if len(cells) == width else _fitted(row, layout, separator, source)
    empty += (len(held) - footer_lines) * keeps_empty_rows
    for count, kind in ((repeats, "repeated header"), (comments, "comment line"), (empty, "empty row")):
        if count:
            log.info(f"{source}: skipped {counted(count, kind)}")
    if footer_lines:
        line, cells = next(row for row in held if row[1])
        log.warning(f"{source}: skipped a footer from line {line}: {quoted(' '.join(cells).strip())}")


def _may_be_footer(cells: list[str], layout: Layout) -> bool:
    first = cells[0]
    if len(cells) >= layout.used_width and any(cells[1:]):
        return first in _TOTALS
    if layout.used_width == 1 or is_reading(first) or is_number_gap(first):
        return False
    if len(cells) < layout.used_width:
        return not any(is_reading(cell) for index, cell in enumerate(cells) if index in layout.number_columns)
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


def transposed(rows: Iterable[Row], separator: str | None, source: str) -> Iterator[Row]:
    """The columns of a table as rows, without its titles, comments and footer."""
    filled = []
    for row in rows:
        if any(row[1]):
            filled.append(row)
            limits.CELLS.check(len(filled) * len(row[1]), source)
    if not filled:
        return
    sample = Sample(filled, Expected())
    # A title or a detail has a cell or two. R leaves the corner out of the row of names.
    fewest = min(sample.used_width - 1, max(2, sample.used_width // 2 + 1)) if sample.used_width > 2 else 2
    line, first = next((row for row in sample.rows if len(trimmed(row[1])) >= fewest), filled[0])
    first = [""] * (len(first) == sample.used_width - 1) + first
    layout = Layout(None, [], line, sample.width, sample.used_width, sample.number_columns)
    table = [(line, first), *(row for row in filled if row[0] > line)]
    cells = [row[1] for row in data_rows(table, layout, separator, source, keeps_empty_rows=False)]
    yield from enumerate(map(list, zip(*cells, strict=True)), 1)
