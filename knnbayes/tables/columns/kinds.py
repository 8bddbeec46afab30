"""What each column of a training table turns out to be: numbers, dates, categories, an id, or nothing of use."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.wording import listed, quoted
from knnbayes.tables.columns.categories import Codebook, warn_of_lookalikes
from knnbayes.tables.columns.dates import are_dates, day_comes_first, read_dates
from knnbayes.tables.columns.numbers import GAPS, CellReader, Locate, Readings, is_number
from knnbayes.tables.columns.roles import Assignment
from knnbayes.tables.grid import COUNTER_NAMES, ID_ENDING, ID_NAMES, Block, Column, is_typed, name_key, texts
from knnbayes.tables.schema import Feature

log = logging.getLogger(__name__)


MANY_CATEGORIES = 30
_MEASUREMENT = re.compile(r"[(<>~≈]? ?[+-]?\d+([.,]\d+)? ?(?P<unit>[^\d\s][^\d]{0,8})")


@dataclass
class Sorter:
    """Takes the candidates for features one by one. Columns are known by their index."""

    reader: CellReader
    assignment: Assignment
    table: Block
    features: dict[int, tuple[Feature, Floats]] = field(default_factory=dict)
    ids: list[int] = field(default_factory=list)
    empty: list[int] = field(default_factory=list)
    dates: list[int] = field(default_factory=list)
    serials: dict[int, Floats] = field(default_factory=dict)

    def sort(self) -> None:
        grid = self.reader.grid
        for index in self.assignment.candidates:
            self._take(index)
        if self.serials and not self.features:  # Then they are all that the user can have meant.
            self.features = {index: (Feature(grid.names[index]), values) for index, values in self.serials.items()}
            self.serials = {}
        for indices, reason in (
            (self.empty, "left out for having no values: {}"),
            (self.serials, "left out as serial numbers, which may give the class away: {}; --numeric keeps one"),
            (self.dates, "dates are no features unless they are given to --numeric, which reads them as days: {}"),
        ):
            if indices:
                log.warning(f"{grid.source}: {reason.format(listed(grid.names[index] for index in indices))}")
        if not self.features:
            raise InputError(
                f"{grid.source} has no feature columns beside the label, ids and columns left out: "
                "check --drop and --separator, or keep a column with --categorical or --numeric"
            )

    def _take(self, index: int) -> None:
        def locate(row: int) -> str:
            return self.reader.grid.place(self.table.lines[row], index)

        column, is_numeric = self.table.columns[index], index in self.assignment.numeric
        if index in self.assignment.categorical or (is_typed(column, "b") and not is_numeric):
            return self._take_text(index, texts(column), locate)
        column = column if is_typed(column, "biuf") else texts(column)
        readings = self.reader.read(column, locate)
        if (readings.words | readings.bounds).any() and _is_text(column, readings, is_numeric):
            return self._take_text(index, texts(column), locate)
        values = self.reader.accept(readings, column, locate, self._remedy(index, readings))
        if not is_numeric and are_ticks(values):
            return self._take_text(index, texts(values), locate)
        return self._take_numbers(index, values)

    def _remedy(self, index: int, readings: Readings) -> str:
        remedy = (
            f"correct it, give it to --na if it is a gap, or give column {index + 1} to --categorical, --id or --drop"
        )
        if readings.words[0] and not self.reader.grid.has_header:
            return remedy + ", or give --header if this line holds the names"
        return remedy + "; if the samples are columns, give --transpose" * self._is_row_of_words(readings)

    def _is_row_of_words(self, readings: Readings) -> bool:
        if not readings.words.any():
            return False
        row = int(readings.words.argmax())
        return not any(is_number(texts(column[row : row + 1])[0]) for column in self.table.columns)

    def _take_numbers(self, index: int, values: Floats) -> None:
        grid, distinct = self.reader.grid, distinct_values(values)
        name, rows = grid.header[index], int(np.count_nonzero(~np.isnan(values)))
        if not rows:
            return self.empty.append(index)
        if index not in self.assignment.numeric:
            if is_row_counter(name, index == 0, values):
                return self.ids.append(index)
            if is_serial(name, distinct, rows):
                return self.serials.update({index: values})
            if may_be_id(name, index == 0, distinct, rows):
                log.warning(
                    f"{grid.source}: column {quoted(grid.names[index])} is used as a feature but looks like an id; "
                    f"if it is one, give --id {index + 1}"
                )
        low, high = plausible_range(values, distinct)
        self.reader.note_wild((values < low) | (values > high), values, self.table.lines, index)
        self.features[index] = Feature(grid.names[index]), values

    def _take_text(self, index: int, cells: Sequence[str], locate: Locate) -> None:
        grid, gaps, assignment = self.reader.grid, self.reader.gaps, self.assignment
        name, spellings = grid.names[index], dict.fromkeys(cells)
        distinct = gaps.others(spellings)
        if not distinct:
            return self.empty.append(index)
        if index not in assignment.categorical:
            has_dates = are_dates(distinct)
            if has_dates and index in assignment.numeric:
                day_first = day_comes_first(distinct)
                days = read_dates(cells, day_first, gaps, locate)
                return self.features.update({index: (Feature(name, is_date=True, day_first=day_first), days)})
            if index in assignment.demanded:
                self.reader.accept(self.reader.read(cells, locate), cells, locate, "correct it, or leave out --numeric")
            if index not in assignment.numeric:
                self.dates += [index] * has_dates
                if is_text_id(len(distinct), len(cells)):
                    return self.ids.append(index)
                if has_dates:
                    return None
        subject = f"{grid.source}: column {quoted(name)}"
        warn_of_lookalikes(sorted(distinct), subject)
        if len(distinct) > MANY_CATEGORIES:
            log.warning(f"{subject} is text with {len(distinct)} categories; if it is no feature, --drop it")
        categories = ("",) * (len(distinct) < len(spellings)) + tuple(sorted(distinct))
        self.features[index] = Feature(name, categories), Codebook(categories, gaps).encode(cells)


def _is_text(cells: Column, readings: Readings, is_numeric: bool) -> bool:
    """False for numbers with stray words among them, which are then refused. Limits alone, as `<30`, are text."""
    odd = readings.words if is_numeric else readings.words | readings.bounds
    numbers = readings.values[~odd & ~np.isnan(readings.values)]
    words = Counter(cells[row] for row in np.flatnonzero(readings.words).tolist())
    if not words:
        return not len(numbers)
    return not (
        len(numbers) >= words.total()
        or len(np.unique(numbers)) > len(words)
        or all(map(is_number, words))
        or _are_measurements(list(words))
    )


def _are_measurements(words: Sequence[str]) -> bool:
    """Numbers that all carry one unit, such as `5.1 cm`, and are too varied to be the levels of a factor."""
    matches = [_MEASUREMENT.fullmatch(word) for word in words[:1000]]
    units = {match and match["unit"] for match in matches}
    return len(units) == 1 and None not in units and (len(words) > 10 or any(match and match[1] for match in matches))


ROWS_TO_RULE_OUT_CHANCE = 20
_NEARLY_ALL = 0.9
_SUBJECT = re.compile(
    r"(subj(ect)?|patient|sample|specimen|participant|person|individual|donor|animal|mouse|rat|batch)"
    r"(id|no|nr|num(ber)?|name|code)?"
)
_FEWEST_GROUPS = 4
_FEWEST_UNNAMED_GROUPS = 10
"""Fewer texts than this are ordinary categories, unless the column's name says otherwise."""
_MOST_REPEATS = 30
_WILD_FACTOR = 5
"""Among normal values a wild one is some 15 standard deviations out, and the tail of a skewed column is seldom one."""
_FEWEST_ROWS_TO_JUDGE = 10


def is_text_id(distinct: int, rows: int) -> bool:
    """Text that differs on every row, or in a longer table on nearly every row."""
    return distinct == rows or (rows >= ROWS_TO_RULE_OUT_CHANCE and distinct > _NEARLY_ALL * rows)


def are_ticks(values: Floats) -> bool:
    """Ones and blanks. To fill the blanks would leave nothing."""
    ones = np.count_nonzero(values == 1)
    return bool(0 < ones < len(values) == ones + np.count_nonzero(np.isnan(values)))


def is_row_counter(name: str, is_first: bool, values: Floats) -> bool:
    """Whether a column counts the rows, and its name or place says that it is meant to."""
    is_meant = name_key(name) in COUNTER_NAMES if name else is_first and len(values) >= ROWS_TO_RULE_OUT_CHANCE
    return is_meant and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_serial(name: str, distinct: Floats, rows: int) -> bool:
    """Whole numbers that do not repeat, although they lie so close together that measurements would.

    Of n measurements at a median step of s units, none repeats with a chance of about exp(-n / 3s).
    """
    if not _NEARLY_ALL * rows < len(distinct) > _FEWEST_GROUPS or not (distinct == np.round(distinct)).all():
        return False
    if _names_a_subject(name):
        return True
    steps = np.diff(distinct)
    unit = np.gcd.reduce(steps.astype(np.int64)) if steps.max() < 2**53 else 1
    repeats = rows - len(distinct)
    return bool((1 + repeats) * ROWS_TO_RULE_OUT_CHANCE * np.median(steps) <= rows * unit)


def may_be_id(name: str, is_first: bool, distinct: Floats, rows: int) -> bool:
    """Numbers that are too scattered to be called serial, but are named or placed as an id is."""
    are_codes = len(distinct) > _NEARLY_ALL * rows and bool((distinct == np.round(distinct)).all())
    return rows >= ROWS_TO_RULE_OUT_CHANCE and bool(ID_ENDING.search(name) or (is_first and not name and are_codes))


def _names_a_subject(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(name_key(name)))


def is_named_as_group(name: str) -> bool:
    return _names_a_subject(name) or name_key(name) in ID_NAMES or bool(ID_ENDING.search(name))


def may_be_group(name: str, cells: Sequence[str]) -> bool:
    """Values that repeat under a name such as `patient`, or many texts that each come a few times."""
    if len(set(cells)) > _NEARLY_ALL * len(cells):
        return False
    sizes = sorted(size for cell, size in Counter(cells).items() if cell not in GAPS)
    if len(sizes) < _FEWEST_GROUPS or len(sizes) > _NEARLY_ALL * sum(sizes):
        return False
    usual = sizes[len(sizes) // 2]
    is_even = 2 <= usual <= _MOST_REPEATS and sizes[int(_NEARLY_ALL * len(sizes))] <= 2.5 * usual
    return is_named_as_group(name) or (len(sizes) >= _FEWEST_UNNAMED_GROUPS and is_even)


def plausible_range(values: Floats, distinct: Floats) -> tuple[float, float]:
    """A cell is wild if it is several times as far from the middle as any ordinary cell.

    Only distinct values count, so a code such as -9999 is found however often it occurs.
    """
    if len(distinct) < 2 or len(values) < _FEWEST_ROWS_TO_JUDGE:
        return -np.inf, np.inf
    middle = distinct[len(distinct) // 2]
    distances = np.sort(np.abs(distinct - middle))
    outer = distances[max(2, 3 * len(distances) // 4) - 1 :]
    jumps = np.flatnonzero(outer[1:] > _WILD_FACTOR * outer[:-1])
    reach = _WILD_FACTOR * outer[jumps[0] if len(jumps) else -1]
    # A few levels that each hold many rows, such as doses of 0, 1 and 10, are a design.
    if len(distinct) < _FEWEST_ROWS_TO_JUDGE and np.mean(np.abs(values - middle) > reach) > 1 / (2 * len(distinct)):
        reach = _WILD_FACTOR * outer[-1]
    return middle - reach, middle + reach


def distinct_values(values: Floats) -> Floats:
    ordered = np.sort(values[~np.isnan(values)])
    return ordered[np.diff(ordered, prepend=-np.inf) > 0]
