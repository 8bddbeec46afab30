"""What each column of a training table is: the label, the group, an id, a feature of some kind, or nothing of use."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.settings import TrainingReading
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted
from knnbayes.tables.columns.categories import Codebook, lookalikes, truth
from knnbayes.tables.columns.dates import are_dates, day_comes_first, read_dates
from knnbayes.tables.columns.labels import default_label
from knnbayes.tables.columns.numbers import SHEET_ERRORS, CellReader, Readings, is_number
from knnbayes.tables.grid import ID_ENDING, ID_NAMES, Block, Column, Grid, Locator, is_typed, name_key, texts
from knnbayes.tables.schema import Feature

_ROWS_TO_RULE_OUT_CHANCE = 20
_NEARLY_ALL = 0.9
_MOST_LEVELS = 10
"""So few different cells are the levels of a factor, whatever they look like."""
_FEWEST_GROUPS = 4
_COUNTER_NAMES = frozenset({"#", "index", "idx", "row", "no", "nr", "number", "obs", "case", "sample"})
_CODE_NAME = re.compile(r"(?i)(code|serial|accession)$")
_SUBJECTS = "subj|subject|patient|sample|specimen|participant|person|individual|donor|animal|mouse|rat|pat|pt"
_SUBJECTS += "|respondent|volunteer|speaker|customer|user|mrn"
SUBJECT_NAME = re.compile(f"({_SUBJECTS})(id|no|nr|nbr|num|number|name|code)?")
_BATCHES = "batch|plate|run|lot|slide|chip|litter|cage|tank|session|family|household|cluster|flowcell|gel|experiment"
BATCH_NAME = re.compile(f"({_BATCHES})(id|no|nr|num|number|name|code)?")
_WEIGHT_NAME = re.compile(r"(sampl(e|ing)|survey|case|design|person|final|freq(uency)?|ip|p|f)(weights?|wgt|wt)|ipt?w")
_COUNT_NAMES = frozenset({"freq", "frequency", "count", "counts", "n", "weights"})
_SEVERAL_NUMBERS = re.compile(r"(?i)[+-]?\d+([.,]\d+)?( ?[/:x\xd7±] ?\d+([.,]\d+)?){1,2}( ?[a-z]{1,4})?")
_SENTENCE = re.compile(r"(?s)(\S+\s+){3}.+")
_TICKED_BOXES = re.compile(r"[1-3]?[0-9](?<!^0)(,[1-3][0-9]|,[1-9])+")
_FEWEST_LISTS = 5
_MEASUREMENT = re.compile(r"[(<>~≈]? ?[+-]?\d+([.,]\d+)? ?(?P<unit>[^\d\s][^\d]{0,8})")
_LEFT_OUT = {
    "empty_columns": ("have no values", "", False),
    "serial_numbers": ("look like serial numbers", "To keep one, give it to `numeric`.", False),
    "free_text": ("hold free text, which is not read", "Turn it into columns of numbers, or give it to `drop`.", True),
    "several_numbers": (
        "have several numbers in a cell, as in 120/80",
        "Split each into columns of numbers, or give it to `categorical`, `id` or `drop`.",
        True,
    ),
}
"""For each kind of finding about columns that are left out: the cause, the remedy, and whether it is a warning."""


@dataclass(frozen=True)
class Assignment:
    label: int
    group: int | None
    time: int | None
    weight: int | None
    """The column of sampling weights, or of counts."""
    ids: list[int]
    """The columns that the user, the source or their names make ids. The first is the one that is written out."""
    candidates: list[int]
    categorical: set[int]
    numeric: set[int]
    """Features whatever they look like."""
    demanded: set[int]
    """Those of them that the user says are numbers or dates."""
    decided: set[int]
    """The columns that are features or classes by the word of the user, or as those of an array are."""
    dropped: set[int]
    blank: set[int]
    """Columns with neither name nor values, as stray separators leave."""


def assign_roles(grid: Grid, reading: TrainingReading, table: Block) -> Assignment:
    names = grid.names
    declared = grid.declared
    single = {"`label`": reading.label, "`id`": reading.id, "`group`": reading.group, "`time`": reading.time}
    single |= {"`count`": reading.count} if reading.count else {"`weight`": reading.weight}
    several = {"`drop`": reading.drop, "`numeric`": reading.numeric, "`categorical`": reading.categorical}
    given = {option: set() if name is None else {grid.find(name, option)} for option, name in single.items()}
    given |= {option: set(grid.find_all(wanted or (), option)) for option, wanted in several.items()}
    for first, second in combinations(given, 2):
        if (both := given[first] & given[second]) and (second != "`categorical`" or first == "`numeric`"):
            if (first, second) == ("`id`", "`time`"):
                continue
            fault = f"column {quoted(names[min(both)])} is given to both {first} and {second}"
            raise InputError(f"{grid.source}: {fault}. Give it to only one of these options")
    label, given_id, group, time, weight = (min(given[option], default=None) for option in single)
    spoken_for = set().union(*given.values())
    if label is None and declared.label not in spoken_for - given["`categorical`"]:
        label = declared.label
    if weight is None and declared.weight not in spoken_for:
        weight = declared.weight

    dropped = given["`drop`"] | (declared.dropped - spoken_for)
    blank = {index for index, name in enumerate(grid.header) if not name and not any(table.texts(index))}
    _check_distinct_names(grid, dropped | blank)
    taken = dropped | blank | {label, given_id, group, time, weight}
    free = [index for index in range(len(names)) if index not in taken]
    numeric = given["`numeric`"] | (declared.features - spoken_for)
    ids = [index for index in declared.ids if index in free and index not in spoken_for]
    undecided = (index for index in free if not (index in spoken_for or index in numeric or index in ids))
    named_ids = [index for index in undecided if _is_named_as_id(grid, index, table)]
    ids += sorted(named_ids, key=lambda index: name_key(names[index]) != "id")
    free = [index for index in free if index not in ids]
    if label is None:
        label = default_label(grid, table, [index for index in free if index not in given["`numeric`"]])
    ids = ids if given_id is None else [given_id, *ids]
    candidates = [index for index in free if index != label]
    categorical = given["`categorical`"] | (declared.categorical - spoken_for)
    _refuse_weights(grid, table, candidates, numeric | categorical)
    demanded = given["`numeric`"]
    decided = numeric | given["`categorical`"]
    return Assignment(
        label, group, time, weight, ids, candidates, categorical, numeric, demanded, decided, dropped, blank
    )


def _refuse_weights(grid: Grid, table: Block, candidates: list[int], decided: set[int]) -> None:
    """A name such as `count` may be a measurement's too, unless the other columns make a contingency table."""
    for index in set(candidates) - decided:
        key = name_key(grid.header[index])
        others = (table.texts(other) for other in candidates if other != index)
        are_counts = key in _COUNT_NAMES and all(len(set(cells)) <= 2 * _MOST_LEVELS for cells in others)
        if (are_counts or _WEIGHT_NAME.fullmatch(key)) and is_number(texts(table.columns[index][:1])[0]):
            raise InputError(
                f"{grid.source}: column {quoted(grid.names[index])} seems to say how much each row counts. Give it to "
                "`count` if a row stands for so many cases, to `weight` if it holds sampling weights, or to `numeric` "
                "if it is a measurement"
            )


def _check_distinct_names(grid: Grid, ignored: set[int]) -> None:
    counts = Counter(name for index, name in enumerate(grid.names) if index not in ignored)
    for name, count in counts.items():
        if count > 1:
            first, second, *_ = (position for position, other in enumerate(grid.names, 1) if other == name)
            raise InputError(
                f"{grid.source}: columns {first} and {second} are both named {quoted(name)}. Rename one, leave one out "
                f"with `drop={second}`, give `header=False` if the first row is data, "
                "or give `transpose` if the samples are columns"
            )


def _is_named_as_id(grid: Grid, index: int, table: Block) -> bool:
    name = grid.header[index]
    if name_key(name) in ID_NAMES or (grid.has_header and index == 0 and not name):
        return True
    if ID_ENDING.search(name) or (grid.has_header and not name):
        cells = table.texts(index)
        return len(set(cells)) > _NEARLY_ALL * len(cells) and not any("." in cell or "," in cell for cell in cells)
    return False


class FeatureFinder:
    """Reads the candidates for features one by one. Columns are known by their index."""

    def __init__(self, reader: CellReader, assignment: Assignment, table: Block) -> None:
        self.reader = reader
        self.assignment = assignment
        self.table = table
        self.grid = reader.grid
        self.features: dict[int, tuple[Feature, Floats]] = {}
        self.ids: list[int] = []
        self.dates: list[int] = []
        self._serials: dict[int, tuple[Feature, Floats]] = {}
        self._noted: defaultdict[str, list[int]] = defaultdict(list)

    def find(self) -> None:
        for index in self.assignment.candidates:
            self._take(index)
        if len(patterned := self._noted["patterned"]) <= 2:  # More of them are measurements, as in a spectrum.
            self._serials |= {index: self.features.pop(index) for index in patterned}
        self._noted["serial_numbers"] = list(self._serials) if self.features else []
        self.features = self.features or self._serials  # Then they are all that the user can have meant.
        for kind, (cause, remedy, is_warning) in _LEFT_OUT.items():
            if names := tuple(self.grid.names[index] for index in self._noted[kind]):
                found = f"These columns {cause}: {listed(names)}."
                tell(Finding(kind, found, "They are left out.", remedy, names, is_warning))
        if not self.features:
            raise InputError(
                f"{self.grid.source} has no feature columns beside the label, ids and columns left out. "
                "Check `drop` and `separator`, or keep a column with `categorical` or `numeric`"
            )

    def _take(self, index: int) -> None:
        locator = Locator(self.grid, self.table.lines, [index])
        column = self.table.columns[index]
        is_numeric = index in self.assignment.numeric
        is_factor = is_typed(column, "b") or index in self.grid.declared.factors
        if index in self.assignment.categorical or (is_factor and not is_numeric):
            return self._take_text(index, texts(column), locator)
        column = column if is_typed(column) else texts(column)
        readings = self.reader.read(column, locator)
        name = self.grid.header[index]  # The names of subjects may be 206, 207a and 208.
        are_names = not is_numeric and (_names_subjects(name) or BATCH_NAME.fullmatch(name_key(name)))
        if self.reader.decimal == "," and not self.reader.is_mark_given:
            _refuse_lists(texts(column), locator)
        if (readings.words | readings.bounds).any() and (
            are_names or _is_text(column, readings, is_numeric) or _are_answers(self.reader.gaps.others(set(column)))
        ):
            return self._take_text(index, texts(column), locator)
        remedy = self._remedy(index, int(readings.words.argmax())) if readings.words.any() else ""
        values = self.reader.numbers(column, locator, remedy, readings)
        ones = np.count_nonzero(values == 1)
        blanks = np.count_nonzero(np.isnan(values))
        if not is_numeric and ones and blanks and ones + blanks == len(values):
            return self._take_text(index, texts(values), locator)  # Ticks: to fill the blanks would leave nothing.
        return self._take_numbers(index, values)

    def _remedy(self, index: int, row: int) -> str:
        """For a word among numbers."""
        remedy = "Correct it, give it to `na` if it stands for a missing value, "
        remedy += f"or give column {index + 1} to `categorical`, `id` or `drop`"
        if row == 0 and not self.grid.has_header:
            return remedy + ", or give `header` if this line holds the names"
        has_numbers = any(is_number(texts(column[row : row + 1])[0]) for column in self.table.columns)
        return remedy if has_numbers else remedy + ". If the samples are columns, give `transpose`"

    def _take_numbers(self, index: int, values: Floats) -> None:
        name = self.grid.header[index]
        known = values[~np.isnan(values)]
        if not len(known):
            return self._noted["empty_columns"].append(index)
        if index not in self.assignment.numeric:
            is_long = len(known) >= _ROWS_TO_RULE_OUT_CHANCE
            is_placed_as_id = index == 0 and not name and is_long
            counts_rows = values[0] in (0, 1) and (np.diff(values) == 1).all()
            if counts_rows and (is_placed_as_id or name_key(name) in _COUNTER_NAMES):
                return self.ids.append(index)
            are_codes = _are_codes(known)
            is_named = is_long and (is_placed_as_id or _CODE_NAME.search(name))
            if are_codes and (is_named or _names_subjects(name) or is_serial(known)):
                return self._serials.update({index: (Feature(self.grid.names[index]), values)})
            if is_long and are_codes and _is_patterned(known):
                self._noted["patterned"].append(index)
        self.features[index] = Feature(self.grid.names[index]), values

    def _take_text(self, index: int, cells: Sequence[str], locator: Locator) -> None:
        name = self.grid.names[index]
        spellings = dict.fromkeys(cells)
        if not (distinct := self.reader.gaps.others(spellings)):
            return self._noted["empty_columns"].append(index)
        if index in self.assignment.numeric and are_dates(distinct):
            day_first = day_comes_first(distinct)
            days = read_dates(cells, day_first, self.reader.gaps, locator)
            return self.features.update({index: (Feature(name, is_date=True, day_first=day_first), days)})
        if index in self.assignment.demanded:
            self.reader.numbers(cells, locator, "Correct it, or leave out `numeric`")
        is_undecided = index not in self.assignment.categorical and index not in self.assignment.numeric
        if is_undecided and not self._are_categories(index, distinct, cells):
            return None
        if errors := SHEET_ERRORS.intersection(distinct):
            raise InputError(
                f"{locator.place(cells.index(min(errors)))}: {quoted(min(errors))} is a spreadsheet's error. "
                "Correct it, or give it to `na` to read it as a missing value"
            )
        levels = sorted(distinct)
        if _are_answers(levels):
            levels = sorted({truth(level): level for level in levels}.values())
        elif alike := lookalikes(levels):
            found = f"In column {quoted(name)}, {listed(alike[0])} differ only in their spelling."
            remedy = "If they are one category, spell them alike."
            tell(Finding("lookalikes", found, "They are read as different categories.", remedy, (name,)))
        categories = ("",) * (len(distinct) < len(spellings)) + tuple(levels)
        self.features[index] = Feature(name, categories), Codebook(categories, self.reader.gaps).encode(cells)

    def _are_categories(self, index: int, distinct: list[str], cells: Sequence[str]) -> bool:
        """Dates and sentences are not, nor is text that differs on every row, or in a longer table on nearly all."""
        rows = len(cells)
        is_id = len(distinct) == rows or (rows >= _ROWS_TO_RULE_OUT_CHANCE and len(distinct) > _NEARLY_ALL * rows)
        is_varied = len(distinct) > _MOST_LEVELS
        if has_dates := are_dates(distinct):
            self.dates.append(index)
        elif is_varied and _mostly(_SENTENCE, distinct) and 2 * len(distinct) > len(self.reader.gaps.others(cells)):
            self._noted["free_text"].append(index)
            return False
        elif (is_varied or is_id) and _mostly(_SEVERAL_NUMBERS, distinct) and not (is_id and index == 0):
            self._noted["several_numbers"].append(index)
            return False
        if is_id:
            self.ids.append(index)
        return not is_id and not has_dates


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells[:100]) > len(cells[:100])


def _are_answers(cells: Iterable[str]) -> bool:
    """Yes and no, in any of their spellings."""
    return all(truth(cell) is not None for cell in cells)


def _refuse_lists(cells: Sequence[str], locator: Locator) -> None:
    """The boxes that were ticked, as in 2,11, are small whole numbers in rising order. Decimals seldom all are."""
    lists = [cell for cell in dict.fromkeys(cells) if "," in cell]
    if len(lists) >= _FEWEST_LISTS and all(map(_TICKED_BOXES.fullmatch, lists)):
        firsts, seconds = np.array([cell.split(",")[:2] for cell in lists], int).T
        if (firsts < seconds).all() and np.ptp(firsts) and np.ptp(seconds):
            raise InputError(
                f"{locator.place(cells.index(lists[0]))}: {quoted(lists[0])} may be a list of choices or a decimal "
                "number. Give each choice a column of its own, or give the column to `categorical` or `drop`. "
                "If the cells are numbers, give `decimal=comma`"
            )


def _names_subjects(name: str) -> bool:
    return bool(SUBJECT_NAME.fullmatch(name_key(name)) or ID_ENDING.search(name))


def _is_text(cells: Column, readings: Readings, is_numeric: bool) -> bool:
    """False for numbers with stray words among them, which are then refused. Limits alone, as `<30`, are text."""
    odd = readings.words if is_numeric else readings.words | readings.bounds
    numbers = readings.values[~odd & ~np.isnan(readings.values)]
    words = Counter(cells[row] for row in np.flatnonzero(readings.words).tolist())
    if not words:
        return not len(numbers)
    are_stray = len(numbers) >= words.total() or len(np.unique(numbers)) > len(words)
    return not (are_stray or all(map(is_number, words)) or _are_measurements(list(words)))


def _are_measurements(words: Sequence[str]) -> bool:
    """Numbers that all carry one unit, such as `5.1 cm`, and are too varied to be the levels of a factor."""
    matches = [_MEASUREMENT.fullmatch(word) for word in words[:1000]]
    units = {match and match["unit"] for match in matches}
    has_fractions = any(match and match[1] for match in matches)
    return len(units) == 1 and None not in units and (len(words) > _MOST_LEVELS or has_fractions)


def _are_codes(values: Floats) -> bool:
    """Whole numbers that nearly all differ."""
    are_whole = bool((values == values.round()).all())
    return are_whole and len(np.unique(values)) > max(_NEARLY_ALL * len(values), _FEWEST_GROUPS)


def is_serial(codes: Floats) -> bool:
    """Whether whole numbers do not repeat, although they lie so close together that measurements would.

    Of n measurements at a median step of s units, none repeats with a chance of about exp(-n / 3s).
    """
    steps = np.diff(np.unique(codes))
    unit = np.gcd.reduce(steps.astype(np.int64)) if steps.max() < 2**53 else 1
    repeats = len(codes) - len(steps) - 1
    return bool((1 + repeats) * _ROWS_TO_RULE_OUT_CHANCE * np.median(steps) <= len(codes) * unit)


def _is_patterned(codes: Floats) -> bool:
    """Alike in their first digits, or consecutive but for one or two check digits."""
    has_check_digit = any(np.mean(np.diff(np.sort(codes // power)) == 1) > _NEARLY_ALL for power in (10, 100))
    return has_check_digit or bool(300 * np.ptp(codes) < codes.min())
