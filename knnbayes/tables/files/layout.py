"""Which rows are the header, which are data, and which are titles, units, comments or a footer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from knnbayes.findings import Finding, tell
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.columns.numbers import Gaps, any_number, is_number, is_number_gap, is_reading
from knnbayes.tables.files.text import PAUSE, Row
from knnbayes.tables.grid import ID_NAMES, LABEL_NAMES, Origin, name_key

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "avg", "median", "count"})
_STATISTIC = re.compile(
    r"sd|std|std? ?dev|sem?|cv|n|(min|max)(imum)?|(standard|std) (deviation|error)|variance|range|iqr"
)
"""The names of rows that sum up a table, like `_TOTALS`. But these may as well name a person or a place."""
_NOTE = re.compile(r"\(.*\)$|.*[:=] |(\S+ ){3}")
_TELLING_NAMES = {*LABEL_NAMES, *ID_NAMES}
_CODE_FENCE = re.compile(r"(?:```|~~~)\w*")
_ROWS_COMPARED = 40
_CELLS_COMPARED = 200
_MOST_DETAILS = 40
_MOST_FOOTER_LINES = 50


@dataclass(frozen=True)
class Expected:
    """What a model knows of the table to predict. It tells a header from data even in a table of one row."""

    name_keys: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    gap_spellings: tuple[str, ...] = ()
    array_names: tuple[tuple[str, ...], ...] = ()
    """What the columns of a bare array may be, told apart by their number."""
    encoding: str | None = None
    separator: str | None = None
    units: tuple[str, ...] = ()

    @property
    def is_training(self) -> bool:
        return not self.name_keys


def _filled_width(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return end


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
    filled = [_filled_width(cells) for cells in rows[:2]]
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
    def __init__(self, rows: list[Row], expected: Expected, source: Origin) -> None:
        self.expected = expected
        self.source = source
        self._is_gap = Gaps(expected.gap_spellings).among_numbers
        self.width = _usual_width([cells for _, cells in rows])
        self.rows = [row for row in rows if not is_decoration(row[1], self.width)]
        self._full = [cells for _, cells in self.rows if len(cells) == self.width]
        self.used_width = max((_filled_width(cells) for cells in self._full), default=self.width)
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
        others = self.others(cells)
        numbers = 0
        words = 0
        recurring = 0
        names = 0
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
        return _filled_width(cells) <= self.width and len(cells) >= self.used_width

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
        steps = _steps(cells)
        others = self.others(cells)[:_ROWS_COMPARED]
        if len(steps) < 2 or not others:
            return False
        if len(set(steps)) > 1:
            return len(steps) >= 9 and not any(map(_steps, others))
        is_alone_whole = len(others) >= 3 and _all_integers(cells) and not any(map(_all_integers, others))
        return (len(steps) >= 5 or is_alone_whole) and all(len(set(_steps(other))) != 1 for other in others)

    def has_lone_text(self, cells: list[str]) -> bool:
        """Whether a row's text is the only one that is not repeated, in every column of categories."""
        others = self.others(cells)
        verdicts = []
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


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    """As wide as the table, with "" for an unnamed column."""
    header_rows: list[list[str]]
    """The header and its units as they stand in the file, to know them when they are repeated."""
    first_line: int
    width: int
    used_width: int
    """Without the empty columns that trailing separators leave."""
    number_columns: frozenset[int]


def find_layout(rows: list[Row], has_header: bool | None, expected: Expected, source: Origin) -> Layout:
    rows = [row for row in rows if any(row[1])]
    if not rows or not (sample := Sample(rows, expected, source)).rows:
        raise InputError(f"{source} is empty: it has neither a header nor rows")
    if has_header is None:
        _check_not_transposed(sample)
    header = None if has_header is False else _find_header(sample, bool(has_header))
    first_line = next((line for line, cells in sample.rows if _starts_data(sample, cells)), sample.rows[0][0])
    if has_header is not False:
        header = header or _commented_header(rows, first_line, sample) or (sample.rows[0] if has_header else None)
    heading, names = ([], []) if header is None else _heading(header, sample)
    if titles := [cells for line, cells in sample.rows if line < (heading[0][0] if heading else first_line)]:
        found = f"There is text in {counted(len(titles), 'line')} above the table, from {_shown(titles[0])}."
        tell(Finding("title", source.prefix + found, "It is skipped."))
    if not heading:
        return Layout(None, [], first_line, sample.width, sample.used_width, sample.number_columns)
    names = _fitted_names(names, heading, sample)
    used_width = min(len(names), max(_filled_width(names), sample.used_width))
    heading_cells = [cells for _, cells in heading]
    return Layout(names, heading_cells, heading[-1][0] + 1, len(names), used_width, sample.number_columns)


def _shown(cells: list[str]) -> str:
    return quoted(" ".join(cells).strip())


def _check_not_transposed(sample: Sample) -> None:
    """A row that begins with `class` and then repeats a few values holds the labels, if no row's name repeats."""
    starts = [cells[0] for _, cells in sample.rows]
    if 0 not in sample.number_columns and len(set(starts)) == len(starts):
        for line, (name, *cells) in sample.rows[:3] + sample.rows[-1:]:
            if name_key(name) in LABEL_NAMES and 2 <= len(set(cells) - {""}) <= sum(map(bool, cells)) / 2:
                raise InputError(
                    f"{sample.source}, line {line} holds the labels. If the samples are columns, give `transpose`"
                )


def _starts_data(sample: Sample, cells: list[str]) -> bool:
    """In a table without a header, all that is not clearly a title."""
    is_full = sample.fits(cells) and (any(cells[1:]) or len(cells) == 1)
    return is_full or is_reading(cells[0]) or sample.traits(cells).numbers > sample.traits(cells).words


def _find_header(sample: Sample, forced: bool) -> Row | None:
    def is_as_wide(cells: list[str]) -> bool:
        return sample.fits(cells) or len(cells) == sample.used_width - 1

    candidates: dict[int, list[str]] = {}
    for place, (line, cells) in enumerate(sample.rows):
        if sample.has_expected_names(cells):
            return line, cells
        below = sample.rows[place + 1 : place + 1 + _MOST_DETAILS]
        if below and _numbers_the_columns(sample, cells, below[0][1]):
            continue
        if not sample.is_data(cells):
            if sample.could_be_header(cells):
                candidates[line] = cells
                if not sample.number_columns and sample.fits(cells) and all(cells[1 : sample.used_width]):
                    break
        elif candidates or not _is_detail(sample, cells, below):
            if not any(map(is_as_wide, candidates.values())) and (forced or _is_header_of_numbers(sample, line, cells)):
                return line, cells
            break

    def merit(row: Row) -> tuple[bool, bool, int, bool]:
        """A title differs in width or stands apart; rows of group names or units repeat themselves."""
        line, cells = row
        is_near = line + 1 in candidates or line == max(candidates)
        return is_as_wide(cells), has_telling_name(cells), len(set(cells) - {""}) + (not cells[0]), is_near

    return max(candidates.items(), key=merit, default=None)


def _is_detail(sample: Sample, cells: list[str], below: list[Row]) -> bool:
    """Such as `Runs,4`: a word where a number belongs, with a row of names alone still to come."""
    headers = (names for _, names in below if sample.fits(names) and not any(map(is_number, names)))
    return sample.traits(cells).words > 0 and not has_telling_name(cells) and any(map(sample.could_be_header, headers))


def _numbers_the_columns(sample: Sample, cells: list[str], names: list[str]) -> bool:
    """Such as 1, 2, 3 or V1, V2, V3 above a full row of different names."""
    filled = [cell for cell in cells if cell]
    prefix = filled[0].rstrip("012")
    counts = ([f"{prefix}{number}" for number in range(start, start + len(filled))] for start in (0, 1, 2))
    are_names = len(set(names[: sample.used_width])) == sample.used_width and not sample.is_data(names)
    return len(filled) > 1 and filled in counts and are_names and sample.could_be_header(names)


def _is_header_of_numbers(sample: Sample, line: int, cells: list[str]) -> bool:
    if sample.traits(cells).recurring:
        return False
    if has_telling_name(cells):
        return True
    if sample.is_axis(cells):
        found = f"{sample.source.prefix}The numbers in line {line} run in an order that no other row has."
        remedy = "If it is a row of data, give `header=False`."
        tell(Finding("header_of_numbers", found, "The line is read as the names of the columns.", remedy))
        return True
    if sample.expected.is_training and sample.has_lone_text(cells):
        ambiguity = f"{sample.source}, line {line} may be a header of numbers or the first row of data"
        raise InputError(f"{ambiguity}. Say which with `header` or `header=False`")
    return False


def _commented_header(rows: list[Row], first_line: int, sample: Sample) -> Row | None:
    """The `# x,y,class` just above the data, as numpy.savetxt writes it."""
    cells = dict(rows).get(first_line - 1, [""])
    first = cells[0].lstrip("# ")
    names = [first or "#", *cells[1:]] if first or len(cells) <= sample.width else cells[1:]
    is_known = cells[0].startswith("#") and sample.expected.name_keys <= set(map(name_key, names))
    return (first_line - 1, names) if is_known and sample.fits(names) and sample.could_be_header(names) else None


def _heading(header: Row, sample: Sample) -> tuple[list[Row], list[str]]:
    """The header with the row that belongs to it, and the names: the two rows' together if one is not enough."""
    line, names = header
    below = [row for row in sample.rows if row[0] > line][:2]
    units = [row for row in below[:-1] if sample.could_be_units(row[1])]
    expected = sample.expected
    skipped = [row for row in units if expected.is_training or {*row[1]} <= {"", *expected.units}]
    second = [row for row in below[:1] if row in units or (sample.could_be_header(row[1]) and not all(row[1]))]
    above = [row for row in sample.rows if row[0] == line - 1 and any(row[1][1:])]
    if not _are_enough(names, sample):
        for pair in [[header, row] for row in second if not sample.is_data(row[1])] + [[row, header] for row in above]:
            both = _joined(pair[0][1], pair[1][1])
            if all(sample.fits(cells) for _, cells in pair) and _are_enough(both, sample):
                found = f"{sample.source.prefix}One line of the header is not enough to name the columns."
                action = f"Lines {pair[0][0]} and {pair[1][0]} are joined into the columns' names."
                tell(Finding("two_header_rows", found, action))
                return pair + [row for row in skipped if row not in pair], both
    if units != skipped and {*units[0][1]} <= {"", "-"}:
        raise InputError(
            f"{sample.source}, line {units[0][0]} has only dashes, which may be units or missing values. "
            "Delete the line if it holds units, and empty its cells if it is a row to predict"
        )
    for number, cells in skipped:
        found = f"{sample.source.prefix}Line {number} looks like units or a second header row: {_shown(cells)}."
        tell(Finding("units_row", found, "It is skipped."))
    return [header, *skipped], names


def _are_enough(names: list[str], sample: Sample) -> bool:
    """To tell the columns apart, where the first needs no name, or to find the model's columns."""
    used = names[: sample.used_width]
    are_distinct = all(used[1:]) and len(set(used)) == len(used)
    return are_distinct if sample.expected.is_training else sample.has_expected_names(names)


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A name in the upper row may be merged over several columns, and is then written once."""
    spread: Iterator[str] = accumulate(upper, lambda before, name: name or before)
    return [
        below if has_telling_name([below]) else f"{over} {below}".strip() if below else own
        for own, over, below in zip(upper, spread, lower, strict=False)
    ]


def _fitted_names(cells: list[str], heading: list[Row], sample: Sample) -> list[str]:
    line, first = heading[0]
    body = [row for number, row in sample.rows if number > heading[-1][0] and len(row) == sample.width and row != first]
    used_width = max((_filled_width(row) for row in body), default=0)
    names = [" ".join(cell.split()) for cell in cells]
    if names[0][:1] == "#" and names[0][1:2].isalpha():
        names[0] = names[0][1:]
    if 2 <= len(names) == used_width - 1 and len({row[0] for row in body}) == len(body):
        names = ["", *names]
        found = f"{sample.source.prefix}The header is one name short, as R writes it above row names."
        tell(Finding("short_header", found, "The first column is read as the names of the rows."))
    if body and (_filled_width(names) > sample.width or len(names) < used_width):
        raise InputError(
            f"{sample.source}, line {line}: the header has {counted(_filled_width(names), 'name')} but the rows have "
            f"{counted(used_width, 'field')}. Quote the cells that hold the separator, or give `separator` or "
            "`header=False`"
        )
    width = max(_filled_width(names), sample.width if body else 0)
    return (names + [""] * width)[:width]


def data_rows(
    rows: Iterable[Row], layout: Layout, separator: str | None, source: Origin, expected: Expected
) -> Iterator[Row]:
    """Leave out blank lines, comments, repeats of the header and a footer, and refuse a ragged row.

    In a table to predict, a row of bare separators is data if more data follows, so that answers line up with rows.
    What is held back in case the table ends there is data if the input pauses instead.
    """
    width = layout.width
    header = layout.header_rows
    first_line = layout.first_line
    held: list[Row] = []  # Empty rows and a footer, unless more data follows.
    values_seen = set(expected.categories)
    repeats = comments = empty = footer_lines = 0
    for row in rows:
        line, cells = row
        if line < first_line and line:
            continue
        first = cells[0] if line else ""
        if cells in header:
            repeats += cells == header[0]
        elif len(cells) == width and first[-1:].isdigit() and cells[-1] and first[0] != "#" and not held:
            yield row  # Nearly every row, so it is tested first and cheaply.
        elif line and not any(cells):
            if len(cells) > 1 or width == 1:
                held.append((line, []))
                limits.BLANK_RUN.check(len(held), source)
        elif line and first[:1] in "#-=+:_`~" and is_decoration(cells, width) and not _may_be_id(cells, layout, source):
            comments += first.startswith("#")
        elif (
            line
            and footer_lines < _MOST_FOOTER_LINES
            and _may_be_footer(cells, layout, values_seen, footer_lines > 0, source)
        ):
            held.append(row)
            footer_lines += 1
        else:
            for earlier in held:
                if earlier[1] or not expected.is_training:
                    yield _fitted((earlier[0], earlier[1] or [""] * width), layout, separator, source)
                else:
                    empty += 1
            held = []
            footer_lines = 0
            yield row if len(cells) == width or row == PAUSE else _fitted(row, layout, separator, source)
    empty += 0 if expected.is_training else len(held) - footer_lines
    for count, noun in ((repeats, "repeated header"), (comments, "comment line"), (empty, "empty row")):
        if count:
            found = f"{source.prefix}The table has {counted(count, noun)}."
            tell(Finding("skipped_lines", found, "Such lines are skipped."))
    if footer := [row for row in held if row[1]]:
        starts = listed(" ".join(cells).strip() for _, cells in footer)
        found = f"{source.prefix}There is a footer of {counted(len(footer), 'row')} from line {footer[0][0]}: {starts}."
        tell(Finding("footer", found, "It is skipped."))


def _may_be_id(cells: list[str], layout: Layout, source: Origin) -> bool:
    """Whether what starts like a comment is a row to predict, with an id such as `# 12`."""
    is_full = len(cells) == layout.width and any(map(is_number, cells[1:]))
    return is_full and not source.is_training and 0 not in layout.number_columns


def _may_be_footer(cells: list[str], layout: Layout, values_seen: set[str], is_in_footer: bool, source: Origin) -> bool:
    """A note, or a row of statistics. A word such as Total is a value if another row, or the model, has it too."""
    first = cells[0]
    if len(cells) >= layout.used_width and any(cells[1:]):
        name = first or next(filter(None, cells))
        word = name.lower().replace(".", "").rstrip(":")
        if word not in _TOTALS and not _STATISTIC.fullmatch(word):
            return False
        is_new = name not in values_seen
        values_seen.add(name)
        is_only_text = sum(not is_number(cell) and not is_number_gap(cell) for cell in cells) == 1
        return cells.index(name) in layout.number_columns or (
            is_new and is_only_text and (is_in_footer or word in _TOTALS)
        )
    if layout.used_width == 1 or is_reading(first) or is_number_gap(first):
        return False
    if any(is_reading(cell) for index, cell in enumerate(cells) if index in layout.number_columns):
        return False
    # A row to predict that was cut short, or has words for numbers, is told from a note by its first cell alone.
    is_short = len(cells) < layout.used_width
    return bool(_NOTE.match(first)) or (source.is_training and (is_short or 0 in layout.number_columns))


def _fitted(row: Row, layout: Layout, separator: str | None, source: Origin) -> Row:
    line, cells = row
    if separator == "\t" and _filled_width(cells) > layout.width == sum(map(bool, cells)):
        return line, [cell for cell in cells if cell]  # Tabs doubled to align the columns.
    if len(cells) < layout.used_width or _filled_width(cells) > layout.width:
        raise InputError(
            f"{source}, line {line} has {counted(len(cells), 'field')} where the table has {layout.used_width:,}. "
            "Correct the line, quote the cells that hold the separator, or name the `separator`"
        )
    return line, (cells + [""] * layout.width)[: layout.width]


def transposed(rows: Iterable[Row], separator: str | None, source: Origin) -> Iterator[Row]:
    """The columns of a table as rows, without its titles, comments and footer."""
    filled = []
    for row in rows:
        if any(row[1]):
            filled.append(row)
            limits.CELLS.check(len(filled) * len(row[1]), source)
    if not filled:
        return
    sample = Sample(filled, Expected(), source)
    # A title or a detail has a cell or two. R leaves the corner out of the row of names.
    fewest = min(sample.used_width - 1, max(2, sample.used_width // 2 + 1)) if sample.used_width > 2 else 2
    line, first = next((row for row in sample.rows if _filled_width(row[1]) >= fewest), filled[0])
    first = [""] * (len(first) == sample.used_width - 1) + first
    layout = Layout(None, [], line, sample.width, sample.used_width, sample.number_columns)
    table = [(line, first), *(row for row in filled if row[0] > line)]
    cells = [row[1] for row in data_rows(table, layout, separator, source, Expected())]
    yield from enumerate(map(list, zip(*cells, strict=True)), 1)
