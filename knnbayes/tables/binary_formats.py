"""Workbooks and Parquet files as rows of text, so that the same rules hold for every format."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.wording import listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.delimited import Row
from knnbayes.tables.sources import Source, clean_text, seekable_stream

log = logging.getLogger(__name__)

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_SIGNATURE = b"PAR1\x15"
BATCH_CELLS = 100_000
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return clean_text(str(value)).strip()


def workbook_rows(source: Source, sheet: str | None) -> Iterator[Row]:
    calamine = import_extra("python_calamine", "formats", f"reading the workbook {source.name}")
    stream = seekable_stream(source)
    try:
        if source.head.startswith(b"PK"):
            with zipfile.ZipFile(stream) as archive:
                _check_size(archive, source.name)
            stream.seek(0)
        workbook = calamine.CalamineWorkbook.from_filelike(stream)
        cells = _choose_sheet(workbook, sheet, source.name)
        for number, row in enumerate(cells.to_python(skip_empty_area=False), 1):
            yield number, [_text(value) for value in row[cells.start[1] :]]
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, OSError):
        raise InputError(
            f"{source.name} is an archive, or a workbook that is damaged or locked: unpack it, or save it as CSV"
        ) from None


def _check_size(archive: zipfile.ZipFile, source: str) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far from the table could take all memory."""
    limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                last = _LAST_CELL.search(sheet.read(4096))
            if last:
                columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last[1])))
                limits.SHEET_CELLS.check(columns * int(last[2]), f"{source}: a sheet")


def _choose_sheet(workbook: Any, wanted: str | None, source: str) -> Any:
    names = workbook.sheet_names
    if wanted is not None:
        by_spelling = {str(position): name for position, name in enumerate(names, 1)}
        by_spelling |= {name.casefold(): name for name in names}
        if wanted.casefold() not in by_spelling:
            raise InputError(f"{source}: --sheet {quoted(wanted)} is not one of its sheets, {listed(names)}")
        return workbook.get_sheet_by_name(by_spelling[wanted.casefold()])
    chosen = None
    for name in names:
        sheet = workbook.get_sheet_by_name(name)
        if sheet.height > 1 and sheet.width > 1:  # A cover or a page of notes has one column.
            chosen = sheet
            break
        if sheet.height and chosen is None:
            chosen = sheet
    if chosen is None:
        raise InputError(f"{source} is empty")
    if len(names) > 1:
        log.warning(f"{source}: reading the sheet {quoted(chosen.name)} of {listed(names)}; --sheet chooses another")
    return chosen


def parquet_rows(source: Source, is_training: bool) -> Iterator[Row]:
    """The column names as row 0, and then the rows."""
    arrow = import_extra("pyarrow", "formats", f"reading the Parquet file {source.name}")
    parquet = import_extra("pyarrow.parquet", "formats", f"reading the Parquet file {source.name}")
    try:
        file = parquet.ParquetFile(seekable_stream(source), buffer_size=1 << 16, pre_buffer=False)
        names = [_text(name) for name in file.schema_arrow.names]
        if is_training:
            limits.ROWS.check(file.metadata.num_rows, source.name)
            limits.CELLS.check(file.metadata.num_rows * len(names), source.name)
        yield 0, names
        number = 1
        for batch in file.iter_batches(batch_size=max(64, BATCH_CELLS // max(1, len(names))), use_threads=False):
            columns = [_parquet_texts(arrow, column) for column in batch.columns]
            yield from enumerate(map(list, zip(*columns, strict=True)), number)
            number += batch.num_rows
    except (arrow.ArrowException, OSError, UnicodeError):
        raise InputError(f"{source.name} is a Parquet file that is cut short or damaged: write it again") from None


def _parquet_texts(arrow: Any, column: Any) -> list[str]:
    if arrow.types.is_floating(column.type) or arrow.types.is_integer(column.type):
        return column.cast(arrow.string()).fill_null("").to_pylist()
    return [_text(value) for value in column.to_pylist()]
