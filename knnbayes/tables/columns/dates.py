"""Dates and times, as days since 1970."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.wording import quoted
from knnbayes.tables.columns.numbers import Gaps, Locate

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_IN_A_DAY = 86_400
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?: (?P<year_first> \d{{4}} (?: -\d\d(?=$) | [-/.]\d\d?[-/.]\d\d? ))
           | (?P<first>\d\d?) (?P<mark>[-/.]) (?P<second>\d\d?) (?P=mark) (?:\d\d|\d{{4}})
           | \d\d?[-. ]*{_MONTH}[-, ]*(?:\d\d|\d{{4}}) | {_MONTH}[- ](?:\d\d?,?[- ])?\d{{4}} )
         (?: ,?[ T]\d\d?:\d\d.* )?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def are_dates(cells: Collection[str]) -> bool:
    """Whether most of these distinct cells are. The others are then faults, as stray words among numbers are."""
    some = [cell for cell, _ in zip(cells, range(20), strict=False)]
    return 2 * sum(_days(cell, True) is not None for cell in some) > len(some)


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """What the first cell that can show it says, such as 31/01/2024. Dates with dots begin with the day."""
    for match in map(_DATE.fullmatch, cells):
        if match and match["first"] and (match["mark"] == "." or max(int(match["first"]), int(match["second"])) > 12):
            return int(match["second"]) <= 12
    return None


def read_dates(cells: Sequence[str], day_first: bool | None, gaps: Gaps, locate: Locate) -> Floats:
    days: dict[str, float] = {}
    for cell in dict.fromkeys(cells):
        value = math.nan if gaps.among_numbers(cell) else _days(cell, bool(day_first))
        other = None if value is None or value != value else _days(cell, not day_first)
        if value is None or (other not in (None, value) and day_first is None) or _contradicts(cell, day_first):
            cause = "is not a date" if value is None else "may begin with the day or the month"
            raise InputError(f"{locate(cells.index(cell))}: {quoted(cell)} {cause}: write dates as in 2024-01-31")
        days[cell] = value
    return np.fromiter(map(days.__getitem__, cells), np.float64, len(cells))


def _contradicts(cell: str, day_first: bool | None) -> bool:
    return day_first is not None and day_comes_first([cell]) == (not day_first)


def _days(cell: str, day_first: bool) -> float | None:
    if not (match := _DATE.fullmatch(cell)):
        return None
    moment = None
    with suppress(ValueError):
        moment = datetime.fromisoformat(cell)
    if moment is None:
        from dateutil.parser import parse

        try:
            moment = parse(cell, default=_EPOCH, dayfirst=day_first and not match["year_first"])
        except (ValueError, OverflowError):
            return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / _SECONDS_IN_A_DAY
