"""A sheet of a workbook as rows of text."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from knnbayes.findings import Finding, tell
from knnbayes.support.errors import InputError, import_extra
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.columns.numbers import is_number
from knnbayes.tables.files.frames import plain_text
from knnbayes.tables.files.text import Row, Source, reader_faults, seekable_stream
from knnbayes.tables.grid import Origin

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CHUNK_BYTES = 1 << 22
_ADDRESS = rb""" r=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>"""
_CELL_WITH_VALUE = re.compile(_ADDRESS + rb"(?!\s*</)")
_ERROR_CELL = re.compile(rb"""c(?=[^>]* t=["']e["'])[^>]*%b(?:[^<]*<[^>]*>){1,3}?(?<=v>)(#[^<]+)<""" % _ADDRESS)
_FORMULA_CELL = rb"""c(?![^>]* t=["']str)[^>]*%b<f\b(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v>%b</v>)?</c>"""
_HIDDEN_ROW = re.compile(rb"""row [^>]*hidden=["'](?:1|true)[^>]*(?<!/)>""")


def workbook_rows(source: Source, wanted: str | None) -> Iterator[Row]:
    calamine = import_extra("python_calamine", "formats", f"reading the workbook {source.origin}")
    stream = seekable_stream(source)
    with reader_faults(f"{source.origin} is an archive to unpack, or a workbook that is damaged or locked"):
        archive = ZipFile(stream) if source.head.startswith(b"PK") else None
        limits.WORKBOOK_BYTES.check(sum(each.file_size for each in archive.infolist()) if archive else 0, source.origin)
        stream.seek(0)
        workbook = calamine.CalamineWorkbook.from_filelike(stream)
        names = [each.name for each in workbook.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
        names = names if wanted is None else [_named(workbook.sheet_names, wanted, source.origin)]
        members = archive.namelist() if archive else []
        xlsx = archive if "xl/workbook.xml" in members else None
        scans = {name: _scan(xlsx, name, source.origin) if xlsx else ([], 0) for name in names}
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells="content.xml" not in members) for name in names]
        # A cover or a page of notes has one column.
        tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
        if len(tables) > 1:
            found = f"has a table on each of the sheets {listed(sheet.name for sheet in tables)}"
            raise InputError(f"{source.origin} {found}. Name the one to read with `sheet`")
        if not (sheet := next((sheet for sheet in tables + sheets if sheet.height), None)):
            hint = ", but for other sheets. Name one with `sheet`" if names != workbook.sheet_names else ""
            raise InputError(f"{source.origin} is empty{hint}")
        errors, hidden_rows = scans[sheet.name]
        rows = _cells(sheet, errors, () if "content.xml" in members else sheet.merged_cell_ranges)
    if hidden_rows:
        found = f"{source.origin.prefix}The sheet has {counted(hidden_rows, 'hidden row')}."
        tell(Finding("hidden_rows", found, "Hidden rows are read too.", "Delete any that are unwanted."))
    for line, row in enumerate(rows, sheet.start[0] + 1):
        yield line, list(map(plain_text, row))


def _named(names: list[str], wanted: str, source: Origin) -> str:
    by_spelling = {str(position): name for position, name in enumerate(names, 1)}
    by_spelling |= {name.casefold(): name for name in names}
    if wanted.casefold() not in by_spelling:
        raise InputError(f"{source}: `sheet` {quoted(wanted)} is not one of its sheets, {listed(names)}")
    return by_spelling[wanted.casefold()]


def _cells(sheet: Any, errors: list[tuple[bytes, bytes, bytes]], merged: Any) -> list[list[Any]]:
    """A merged cell's value fills its range among the data. In a title or a header it stands once, as in CSV."""
    rows = sheet.to_python()
    top, left = sheet.start
    for letters, number, error in errors:
        rows[int(number) - 1 - top][_column_number(letters) - 1 - left] = error.decode()
    has_number = cache(lambda row: any(is_number(plain_text(cell)) for cell in rows[row]))
    is_all_text = not any(map(has_number, range(min(len(rows), 1000))))
    for start, end in merged:
        down = range(max(start[0] - top, 0), min(end[0] + 1 - top, sheet.height))
        across = range(max(start[1] - left, 0), min(end[1] + 1 - left, sheet.width))
        if any(map(has_number, down)) or (is_all_text and start[0] > top and len(across) == 1):
            for row, column in product(down, across):
                rows[row][column] = rows[down[0]][across[0]]
    return rows


def _sheet_xml(archive: ZipFile, name: str) -> Iterator[bytes]:
    """Some whole rows at a time."""
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    key = next(text for each in sheets for tag, text in each.items() if each.get("name") == name and "}id" in tag)
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    member = archive.open("xl/" + target.lstrip("/").removeprefix("xl/"))
    rest = b""
    while chunk := member.read(_CHUNK_BYTES):
        text = rest + chunk
        end = max(text.rfind(b"row>"), len(text) - _CHUNK_BYTES)
        yield text[:end]
        rest = text[end:]


def _scan(archive: ZipFile, name: str, source: Origin) -> tuple[list[tuple[bytes, bytes, bytes]], int]:
    """What calamine does not tell: each error cell's column, row and text, and the count of hidden rows.

    It loads the rectangle around a sheet's values, so one value far from the table could take all memory. That is
    found from the cells themselves: the size that a sheet declares takes in colours, and may be absent.

    A program that writes a formula gives it no result, or gives it 0 and asks for a calculation on loading.
    """
    placeholder = b"0?" if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else b""
    errors = []
    letters = {b"A"}
    last_row = filled = hidden_rows = 0
    for text in _sheet_xml(archive, name):
        if b"<f" in text and (formula := re.search(_FORMULA_CELL % (_ADDRESS, placeholder), text)):
            raise InputError(
                f"{source}: the formula in cell {b''.join(formula.groups()).decode()} of the sheet {quoted(name)} "
                "was never calculated. Open the workbook in a spreadsheet program, recalculate it and save it"
            )
        if cells := _CELL_WITH_VALUE.findall(text):
            letters.update(column for column, _ in cells)
            last_row = max(last_row, int(cells[-1][1]))
            filled += len(cells)
        errors += _ERROR_CELL.findall(text) if b">#" in text else []
        hidden_rows += len(_HIDDEN_ROW.findall(text)) if b"hidden" in text else 0
    limits.EMPTY_SHEET_CELLS.check(last_row * max(map(_column_number, letters)) - filled, f"{source}: a sheet")
    return errors, hidden_rows


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
