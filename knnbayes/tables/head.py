"""The first rows of a table, and what they tell about any one of them: data, names or decoration."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from knnbayes.tables.delimited import Row
from knnbayes.tables.names import ID_NAMES, LABEL_NAMES, name_key
from knnbayes.tables.numbers import Gaps, any_number, is_number, is_number_gap, is_reading

_TELLING_NAMES = {*LABEL_NAMES, *ID_NAMES}
_CODE_FENCE = re.compile(r"(?:```|~~~)\w*")
_ROWS_COMPARED = 40
_CELLS_COMPARED = 200


@dataclass(frozen=True)
class Expected:
    """What a model knows of the table to predict. It tells a header from data even in a table of one row."""

    name_keys: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    gap_spellings: tuple[str, ...] = ()
    array_names: tuple[tuple[str, ...], ...] = ()
    """What the columns of a bare array may be, told apart by their number."""

    @property
    def is_training(self) -> bool:
        return not self.name_keys


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_decoration(cells: list[str], width: int) -> bool:
    """A comment, a ruled line or a code fence. A full row that starts with an id such as #12 is data."""
    first = cells[0]
    if first.startswith("#") and not is_number_gap(first):
        if len(cells) != width or first.startswith("# ") or (width > 1 and not any(cells[1:])):
            return True
        return not first.strip("#") and not any(map(is_number, cells[1:]))
    return any(cells) and all(_is_rule(cell) for cell in cells if cell)


def _is_rule(cell: str) -> bool:
    return (len(cell) >= 3 and not cell.strip("-=+:_ ") and bool(cell.strip("+"))) or bool(_CODE_FENCE.fullmatch(cell))


def has_telling_name(cells: list[str]) -> bool:
    return any(name_key(cell) in _TELLING_NAMES for cell in cells[:3] + cells[-3:])


def _usual_width(rows: list[list[str]]) -> int:
    """By a vote in which titles and footers, being short or wordy, count for less than rows of numbers."""
    rows = [cells for cells in rows if not cells[0].startswith("#")] or rows
    votes: Counter[int] = Counter()
    for cells in reversed(rows[len(rows) // 2 :][-_ROWS_COMPARED * 5 :] if len(rows) > 20 else rows):
        start = cells[:20]
        votes[len(cells)] += 1 + (len(cells) > 1) + (len(cells) > 1 and 2 * sum(map(is_number, start)) >= len(start))
    width = votes.most_common(1)[0][0]
    filled = [len(trimmed(cells)) for cells in rows[:2]]
    # A header and one row cannot outvote each other; the header is the one to believe.
    return len(rows[0]) if len(rows) == 2 and filled[0] > filled[1] else width


class Traits(NamedTuple):
    """How a row's cells compare with their columns. Every judgement of a row is made from these counts."""

    numbers: int
    """In columns of numbers, as are `words`."""
    words: int
    recurring: int
    """Texts that another row has too. Categories do; names do not."""
    names: int
    """Texts that stand alone where a name would stand out."""


class Sample:
    def __init__(self, rows: list[Row], expected: Expected) -> None:
        self.expected, self._is_gap = expected, Gaps(expected.gap_spellings).among_numbers
        self.width = _usual_width([cells for _, cells in rows])
        self.rows = [row for row in rows if not is_decoration(row[1], self.width)]
        self._full = [cells for _, cells in self.rows if len(cells) == self.width]
        self.used_width = max((len(trimmed(cells)) for cells in self._full), default=self.width)
        self.number_columns = frozenset(index for index in range(self.used_width) if self._holds_numbers(index))

    def _holds_numbers(self, index: int) -> bool:
        """Judged from the bottom up, so that titles, names and units have no say."""
        filled = (cells[index] for cells in reversed(self._full) if not self._is_gap(cells[index]))
        cells = list(islice(filled, _ROWS_COMPARED))
        cells = cells[: (len(cells) + 1) // 2]
        return any(map(is_number, cells)) and 2 * sum(map(is_reading, cells)) >= len(cells)

    def others(self, cells: list[str]) -> list[list[str]]:
        return [other for other in self._full if other != cells]

    def traits(self, cells: list[str]) -> Traits:
        others, numbers, words, recurring, names = self.others(cells), 0, 0, 0, 0
        for index, cell in enumerate(cells[: self.width]):
            among_numbers = index in self.number_columns
            if among_numbers and is_reading(cell):
                numbers += 1
            elif not self._is_gap(cell):
                recurs = any(other[index] == cell for other in others)
                words += among_numbers
                recurring += recurs or cell in self.expected.categories
                names += not recurs and not is_reading(cell) and (among_numbers or not self.number_columns)
        return Traits(numbers, words, recurring, names)

    def fits(self, cells: list[str]) -> bool:
        return len(trimmed(cells)) <= self.width and len(cells) >= self.used_width

    def has_expected_names(self, cells: list[str]) -> bool:
        keys = self.expected.name_keys
        return 0 < len(keys) <= len(cells) and keys <= set(map(name_key, set(cells) - self.expected.categories))

    def is_data(self, cells: list[str]) -> bool:
        numbers, words, recurring, _ = self.traits(cells)
        if not self.number_columns:
            return self.fits(cells) and 2 * recurring >= self.used_width
        is_likely = numbers >= max(words, 1) and (all(cells[: self.used_width]) or recurring > 0)
        return self.fits(cells) and (is_likely or 2 * numbers > len(self.number_columns))

    def could_be_header(self, cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        is_title = 2 * filled < self.used_width or (filled == 1 < self.used_width and bool(cells[0]))
        return not is_title and self.traits(cells).names > 0

    def could_be_units(self, cells: list[str]) -> bool:
        """In the columns of numbers no number, but mostly words or the dash for no unit."""
        numbers, words, recurring, _ = self.traits(cells)
        marks = [cell for index, cell in enumerate(cells) if index in self.number_columns]
        are_units = not numbers and not recurring and 0 < 2 * (words + marks.count("-")) >= len(marks)
        return are_units and (len(marks) > 1 or not all(cells))

    def is_axis(self, cells: list[str]) -> bool:
        """Whether a row's numbers run in an order that no other row has, as wavelengths or pandas' 0, 1, 2 do."""
        steps, others = _steps(cells), self.others(cells)[:_ROWS_COMPARED]
        if len(steps) < 2 or not others:
            return False
        if len(set(steps)) > 1:
            return len(steps) >= 9 and not any(map(_steps, others))
        is_alone_whole = len(others) >= 3 and _all_integers(cells) and not any(map(_all_integers, others))
        return (len(steps) >= 5 or is_alone_whole) and all(len(set(_steps(other))) != 1 for other in others)

    def has_lone_text(self, cells: list[str]) -> bool:
        """Whether a row's text is the only one that is not repeated, in every column of categories."""
        others, verdicts = self.others(cells), []
        for index in set(range(self.used_width)) - self.number_columns:
            counts = Counter(other[index] for other in others)
            if len(counts) > 1 and min(counts.values()) >= 3:
                verdicts.append(cells[index] not in counts and not self._is_gap(cells[index]))
        return bool(verdicts) and all(verdicts)


def _steps(cells: list[str]) -> list[float]:
    """The differences between a row's numbers if they only rise or only fall, else nothing."""
    numbers = [number for number in map(any_number, cells[:_CELLS_COMPARED]) if number is not None]
    steps = [round(after - before, 9) for before, after in pairwise(numbers)]
    return steps if all(step > 0 for step in steps) or all(step < 0 for step in steps) else []


def _all_integers(cells: list[str]) -> bool:
    return all(cell.lstrip("-").isdigit() for cell in cells[:_CELLS_COMPARED] if is_number(cell))
