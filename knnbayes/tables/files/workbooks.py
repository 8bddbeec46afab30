"""A sheet of a workbook as rows of text."""

import logging
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.wording import listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.files.text import Row, Source, reader_faults, seekable_stream
from knnbayes.tables.frames import plain_text

log = logging.getLogger(__name__)


WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CHUNK_BYTES = 1 << 22
_CELL_WITH_VALUE = re.compile(rb""" r=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>(?!\s*</)""")


def workbook_rows(source: Source, sheet: str | None) -> Iterator[Row]:
    calamine = import_extra("python_calamine", "formats", f"reading the workbook {source.name}")
    stream = seekable_stream(source)
    with reader_faults(f"{source.name} is an archive to unpack, or a workbook that is damaged or locked"):
        if source.head.startswith(b"PK"):
            with zipfile.ZipFile(stream) as archive:
                _check_size(archive, source.name)
            stream.seek(0)
        workbook = calamine.CalamineWorkbook.from_filelike(stream)
        visible = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        cells = _first_table(workbook, visible, source.name) if sheet is None else _named(workbook, sheet, source.name)
        rows = cells.to_python()
    for number, row in enumerate(rows, cells.start[0] + 1 if rows else 1):
        yield number, list(map(plain_text, row))


def _check_size(archive: zipfile.ZipFile, source: str) -> None:
    """A sheet is loaded as the rectangle around its values, so one value far from the table could take all memory."""
    limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                limits.EMPTY_SHEET_CELLS.check(_empty_cells(sheet), f"{source}: a sheet")


def _empty_cells(sheet: IO[bytes]) -> int:
    """Counted from the cells themselves: the size that a sheet declares takes in colours, and may be absent."""
    letters, last_row, filled, rest = {b"A"}, 0, 0, b""
    while chunk := sheet.read(_CHUNK_BYTES):
        text = rest + chunk
        end = max(text.rfind(b"row>"), len(text) - _CHUNK_BYTES)
        if cells := _CELL_WITH_VALUE.findall(text, 0, end):
            letters.update(column for column, _ in cells)
            last_row, filled = max(last_row, int(cells[-1][1])), filled + len(cells)
        rest = text[end:]
    widest = max(letters, key=lambda column: (len(column), column))
    return last_row * sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(widest[::-1])) - filled


def _named(workbook: Any, wanted: str, source: str) -> Any:
    names = workbook.sheet_names
    by_spelling = {str(position): name for position, name in enumerate(names, 1)}
    by_spelling |= {name.casefold(): name for name in names}
    if wanted.casefold() not in by_spelling:
        raise InputError(f"{source}: --sheet {quoted(wanted)} is not one of its sheets, {listed(names)}")
    return workbook.get_sheet_by_name(by_spelling[wanted.casefold()])


def _first_table(workbook: Any, names: list[str], source: str) -> Any:
    chosen = None
    for sheet in map(workbook.get_sheet_by_name, names):
        if sheet.height > 1 and sheet.width > 1:  # A cover or a page of notes has one column.
            chosen = sheet
            break
        if sheet.height and chosen is None:
            chosen = sheet
    if chosen is None:
        raise InputError(
            f"{source} is empty" + ", but for hidden sheets: name one with --sheet" * (names != workbook.sheet_names)
        )
    if len(names) > 1:
        log.warning(f"{source}: reading the sheet {quoted(chosen.name)} of {listed(names)}; --sheet chooses another")
    return chosen
