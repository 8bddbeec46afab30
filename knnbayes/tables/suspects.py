"""Columns and cells that are probably not what they seem: ids, serial numbers, subjects' names and codes for a gap."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.tables.names import COUNTER_NAMES, ID_ENDING, ID_NAMES, name_key
from knnbayes.tables.numbers import GAPS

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
