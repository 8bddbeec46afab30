"""Numbers and gaps, as people write them."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.settings import Reading
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, quoted
from knnbayes.tables.grid import Column, Grid, Locator, each_cell, is_typed, texts
from knnbayes.tables.limits import LARGEST_MAGNITUDE

GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "#NULL!", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
DOT_GAPS = frozenset({".", "._", *(f".{letter}" for letter in string.ascii_letters)})
"""Those of Stata, SAS and SPSS."""
NUMBER_GAPS = DOT_GAPS | {gap.lower() for gap in GAPS} | {"none", "n.a.", "-nan", "-", "--", "\u2013", "\u2014"}
"""Among numbers these are gaps too, in any letter case. Among text, `None` and `-` are categories."""
SHEET_ERRORS = frozenset({"#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"})

_MARK_NAMES = {".": "point", ",": "comma"}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u221e": "inf"})
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_BOUND = re.compile(r"(?:(?P<below><=?|≤)|>=?|≥) *(?P<limit>.+)")
_EITHER_MARK = re.compile(r"[^\d.,]*[1-9]\d{0,2}([.,])\d{3}[^\d.,]*")


def _grammar(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+|[1-9]\d?(?:[{grouping}]\d\d)+[{grouping}]\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+|D[+-]\d+)?", re.ASCII)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("D", "e", ",' "), ",": str.maketrans("D,", "e.", ".' ")}


def parse_number(cell: str, decimal: str) -> float | None:
    """The value of a cell under one decimal mark, or None if it is not a number there."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell) if not re.search("[²³¹\u2070-\u209f]", cell) else cell
        cell = cell.translate(_SIGNS)
    divisor = 100 if cell.endswith("%") else 1
    cell = _CURRENCY.sub(r"\1", cell.removesuffix("%").rstrip())
    if _GRAMMARS[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal])) / divisor
    return float(cell) if _INFINITY.fullmatch(cell) else None


def any_number(cell: str) -> float | None:
    """The value of a cell under whichever decimal mark fits."""
    value = parse_number(cell, ".")
    return parse_number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    return _GRAMMARS["."].fullmatch(cell) is not None or any_number(cell) is not None


def parse_bound(cell: str, decimal: str) -> float | None:
    """What stands in for a reading beyond a limit of detection: half the limit below it, and the limit above it."""
    match = _BOUND.fullmatch(cell)
    limit = parse_number(match["limit"], decimal) if match else None
    return limit / 2 if match and match["below"] and limit and limit > 0 else limit


def _without_bound(cell: str) -> str:
    return cell.lstrip("<>=≤≥ ") if cell.startswith(("<", ">", "≤", "≥")) else cell


def is_reading(cell: str) -> bool:
    """A number, or a limit such as <0.05."""
    return is_number(_without_bound(cell))


def is_number_gap(cell: str) -> bool:
    return cell.lower() in NUMBER_GAPS


class Gaps:
    """The spellings of a gap, with the user's own. Theirs match in any letter case, and -999 matches -999.0."""

    def __init__(self, spellings: Sequence[str] = ()) -> None:
        self.numbers = [number for number in map(any_number, map(str.strip, spellings)) if number is not None]
        self._texts = {spelling.strip().casefold() for spelling in spellings}

    def __contains__(self, cell: str) -> bool:
        return cell in GAPS or self.is_own(cell)

    def others(self, cells: Iterable[str]) -> list[str]:
        """The cells that are no gaps."""
        return list(filterfalse((self if self._texts else GAPS).__contains__, cells))

    def found_in(self, cells: Iterable[str]) -> Set[str]:
        """The gaps among the cells."""
        return set(filter(self.__contains__, set(cells))) if self._texts else GAPS.intersection(cells)

    def is_own(self, cell: str) -> bool:
        return cell.casefold() in self._texts or bool(self.numbers and any_number(cell) in self.numbers)

    def among_numbers(self, cell: str) -> bool:
        return is_number_gap(cell) or self.is_own(cell)


class Readings(NamedTuple):
    values: Floats
    """NaN for gaps and words."""
    words: Flags
    bounds: Flags
    """The cells such as <0.05."""


class CellReader:
    """Reads the numbers of one table, which has one decimal mark: the given one, or the one its cells show.

    Until they show it, it is the `usual` one of the training table.
    """

    def __init__(self, grid: Grid, reading: Reading, usual: str | None = None) -> None:
        self.grid = grid
        self.gaps = Gaps(reading.na or ())
        self.is_mark_given = self.is_settled = bool(reading.decimal or grid.has_types)
        self.decimal = reading.decimal or ("." if grid.has_types else usual)
        self._has_told = False
        self._bounds: Counter[str] = Counter()
        self._first_bound = ""

    def learn_decimal(self, cells: Sequence[str]) -> None:
        """Settle the mark by the cells that are numbers under one mark only, such as 1,5 or 0.25."""
        if self.is_settled:
            return
        text = "".join(cells)
        has_commas = "," in text
        lead_of_point = 0
        for cell in cells if has_commas or "." in text else ():
            if "." in cell or "," in cell:
                cell = _without_bound(cell)
                lead_of_point += (parse_number(cell, ",") is None) - (parse_number(cell, ".") is None)
                if abs(lead_of_point) >= (1000 if has_commas else 1):
                    break
        if lead_of_point:
            self.decimal = "." if lead_of_point > 0 else ","
            self.is_settled = True

    def read(self, column: Column, locator: Locator) -> Readings:
        cells = () if is_typed(column) else texts(column)
        plain = self._read_plain(cells) if cells else np.array(column, np.float64)
        if plain is not None:
            if self.gaps.numbers:
                plain[np.isin(plain, self.gaps.numbers)] = np.nan
            return Readings(plain, *np.zeros((2, len(plain)), dtype=bool))
        mark = self.decimal or "."
        is_gap = self.gaps.among_numbers
        meanings = {cell: math.nan if is_gap(cell) else parse_number(cell, mark) for cell in dict.fromkeys(cells)}
        odd = {cell: parse_bound(cell, mark) for cell, value in meanings.items() if value is None}
        values = each_cell((meanings | odd).get, cells)  # NumPy turns a word's None into NaN.
        is_odd = each_cell(odd.__contains__, cells, bool)
        if self.decimal is None:
            self._check_unambiguous(cells, locator)
        return Readings(values, is_odd & np.isnan(values), is_odd & ~np.isnan(values))

    def _read_plain(self, cells: Sequence[str]) -> Floats | None:
        """The fast path, for cells that `float` reads as a person would."""
        text = "".join(cells)
        may_group_by_points = self.decimal == "," or (self.decimal is None and self.grid.separator in (";", "\t"))
        if "_" in text or ("." in text and may_group_by_points):
            return None
        if self.decimal == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
        with suppress(ValueError):
            return np.array([math.nan if cell in GAPS else float(cell) for cell in cells])
        return None

    def _check_unambiguous(self, cells: Sequence[str], locator: Locator) -> None:
        for cell in dict.fromkeys(cells):
            match = _EITHER_MARK.fullmatch(cell)
            if not match or (self._has_told and match[1] == ".") or not is_reading(cell):
                continue
            index = cells.index(cell)
            ambiguity = f"{quoted(cell)} may hold a decimal mark or a thousands separator"
            if match[1] == "," or self.grid.separator == ";":
                raise InputError(
                    f"{locator.place(index)}: {ambiguity}. "
                    "Name the decimal mark with `decimal=point` or `decimal=comma`"
                )
            if self.grid.separator == "\t":
                found = f"{self.grid.source.prefix}In {locator.address(index)}, {ambiguity}."
                remedy = "If it separates thousands, give `decimal=comma`."
                tell(Finding("decimal_mark", found, "It is read as a decimal point.", remedy, (locator.name(index),)))
            self._has_told = True

    def numbers(self, column: Column, locator: Locator, remedy: str, readings: Readings | None = None) -> Floats:
        """The values of cells that must all be numbers. `readings` spares reading them again."""
        readings = readings or self.read(column, locator)
        if readings.words.any():
            index = int(readings.words.argmax())
            cause = f"is not a number. {remedy}"
            if is_reading(column[index]):
                cause = f"is not a number with a decimal {_MARK_NAMES[self.decimal or '.']}. "
                cause += "Use one decimal mark throughout the table, and name it with `decimal`"
            raise InputError(f"{locator.place(index)}: {quoted(column[index])} {cause}")
        if (too_large := np.abs(readings.values) > LARGEST_MAGNITUDE).any():
            index = int(too_large.argmax())
            raise InputError(
                f"{locator.place(index)}: {readings.values[index]:g} is not a finite number within "
                f"{LARGEST_MAGNITUDE:g} of zero. Correct it, rescale the column, or leave the cell empty"
            )
        if bounds := np.flatnonzero(readings.bounds).tolist():
            self._bounds.update(map(locator.name, bounds))
            self._first_bound = self._first_bound or f"In {locator.address(bounds[0])}, {quoted(column[bounds[0]])}"
        return readings.values

    def report(self) -> None:
        if self._bounds:
            found = f"{self._first_bound} is a limit ({counted(self._bounds.total(), 'such cell')} in all)."
            action = "A cell <x is read as half the limit, and >x as the limit."
            tell(Finding("detection_limits", self.grid.source.prefix + found, action, columns=tuple(self._bounds)))
