"""The first rows of a table, and what they tell about any one of them: data, names or decoration."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from knnbayes.tables.delimited import Row
from knnbayes.tables.names import ID_NAMES, LABEL_NAMES, name_key
from knnbayes.tables.numbers import any_number, is_number, is_number_gap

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


class Sample:
    def __init__(self, rows: list[Row], expected: Expected) -> None:
        self.expected = expected
        self.width = _usual_width([cells for _, cells in rows])
        self.rows = [row for row in rows if not is_decoration(row[1], self.width)]
        self._full = [cells for _, cells in self.rows if len(cells) == self.width]
        self.used_width = max((len(trimmed(cells)) for cells in self._full), default=self.width)
        self.number_columns = frozenset(index for index in range(self.used_width) if self._holds_numbers(index))

    def _holds_numbers(self, index: int) -> bool:
        """Judged from the bottom up, so that titles, names and units have no say."""
        filled = (cells[index] for cells in reversed(self._full) if not is_number_gap(cells[index]))
        cells = list(islice(filled, _ROWS_COMPARED))
        cells = cells[: (len(cells) + 1) // 2]
        return 0 < 2 * sum(map(is_number, cells)) >= len(cells)

    def fits(self, cells: list[str]) -> bool:
        return len(trimmed(cells)) <= self.width and len(cells) >= self.used_width

    def numbers_and_words(self, cells: list[str]) -> tuple[int, int]:
        """How many of each a row has in the columns of numbers."""
        filled = [cell for index, cell in enumerate(cells) if index in self.number_columns and not is_number_gap(cell)]
        numbers = sum(map(is_number, filled))
        return numbers, len(filled) - numbers

    def recurring_texts(self, cells: list[str]) -> int:
        """How many of a row's texts occur in another row. Categories do; names do not."""
        others = self._others(cells)
        return sum(
            cell in self.expected.categories or any(other[index] == cell for other in others)
            for index, cell in enumerate(cells[: self.width])
            if not is_number_gap(cell) and not (index in self.number_columns and is_number(cell))
        )

    def has_expected_names(self, cells: list[str]) -> bool:
        keys = self.expected.name_keys
        return 0 < len(keys) <= len(cells) and keys <= set(map(name_key, set(cells) - self.expected.categories))

    def is_data(self, cells: list[str]) -> bool:
        if not self.fits(cells):
            return False
        if not self.number_columns:
            return 2 * self.recurring_texts(cells) >= self.used_width
        numbers, words = self.numbers_and_words(cells)
        if 2 * numbers > len(self.number_columns):
            return True
        return numbers >= max(words, 1) and (all(cells[: self.used_width]) or self.recurring_texts(cells) > 0)

    def has_names_below(self, line: int) -> bool:
        """Whether a row of words alone follows soon, as the header follows details such as `Runs,4`."""
        below = [cells for number, cells in self.rows if number > line][:_ROWS_COMPARED]
        return any(
            self.fits(cells) and self.could_be_header(cells) and not any(map(is_number, cells)) for cells in below
        )

    def could_be_header(self, cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        if 2 * filled < self.used_width or (filled == 1 and self.used_width > 1 and cells[0]):
            return False
        others = self._others(cells)
        return any(
            not is_number_gap(cell) and not is_number(cell) and not any(other[index] == cell for other in others)
            for index, cell in enumerate(cells[: self.width])
            if index in self.number_columns or not self.number_columns
        )

    def could_be_units(self, cells: list[str]) -> bool:
        """No number, and in the columns of numbers mostly words or the dash for no unit."""
        marks = [cell for index, cell in enumerate(cells) if index in self.number_columns]
        units = sum(cell == "-" or not is_number_gap(cell) for cell in marks)
        if any(map(is_number, marks)) or not 0 < 2 * units >= len(marks) or self.recurring_texts(cells):
            return False
        return len(marks) > 1 or not all(cells)

    def is_axis(self, cells: list[str]) -> bool:
        """Whether a row's numbers run in an order that no other row has, as wavelengths or pandas' 0, 1, 2 do."""
        steps, others = _steps(cells), self._others(cells)[:_ROWS_COMPARED]
        if len(steps) < 2 or not others:
            return False
        other_steps = [_steps(other) for other in others]
        if len(set(steps)) > 1:
            return len(steps) >= 9 and not any(other_steps)
        if any(len(set(other)) == 1 for other in other_steps):
            return False
        return len(steps) >= 5 or (len(others) >= 3 and _all_integers(cells) and not any(map(_all_integers, others)))

    def has_lone_text(self, cells: list[str]) -> bool:
        """Whether a row's text is the only one that is not repeated, in every column of categories."""
        others, verdicts = self._others(cells), []
        for index in set(range(self.used_width)) - self.number_columns:
            counts = Counter(other[index] for other in others)
            if len(counts) > 1 and min(counts.values()) >= 3:
                verdicts.append(cells[index] not in counts and not is_number_gap(cells[index]))
        return bool(verdicts) and all(verdicts)

    def _others(self, cells: list[str]) -> list[list[str]]:
        return [other for other in self._full if other != cells]


def _steps(cells: list[str]) -> list[float]:
    """The differences between a row's numbers if they only rise or only fall, else nothing."""
    numbers = [number for number in map(any_number, cells[:_CELLS_COMPARED]) if number is not None]
    steps = [round(after - before, 9) for before, after in pairwise(numbers)]
    return steps if all(step > 0 for step in steps) or all(step < 0 for step in steps) else []


def _all_integers(cells: list[str]) -> bool:
    return all(cell.lstrip("-").isdigit() for cell in cells[:_CELLS_COMPARED] if is_number(cell))
