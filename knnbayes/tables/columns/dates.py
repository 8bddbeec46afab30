"""Dates and times, as days since 1970. No value depends on the machine's time zone or on today's date."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.tables.columns.numbers import Gaps
from knnbayes.tables.grid import Locator, each_cell

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_UNCLEAR_YEARS = range(30, 50)
"""Of two digits, these are as likely to be births in the last century as dates to come."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?: (?P<year_first> \d{{4}} (?: -\d\d(?=$) | [-/.]\d\d?[-/.]\d\d? )) | {_MONTH}[- ](?:\d\d?,?[- ])?\d{{4}}
           | (?: (?P<first>\d\d?) (?P<mark>[-/.]) (?P<second>\d\d?) (?P=mark) | \d\d?[-. ]*{_MONTH}[-, ]* )
             (?: \d{{4}} | (?P<short_year>\d\d) ) )
         (?: ,?[ T]\d\d?:\d\d (?::\d\d(?:[.,]\d+)?)? (?:\ ?[ap]\.?m\.?)? \ ?(?P<zone>.*) )?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_ZONE = re.compile(r"(?i:Z|UTC?|GMT)? ?(?:(?P<hours>[+-](?:[01]?\d|2[0-3])):?(?P<minutes>[0-5]\d)?(?: [(A-Z].*)?)?")


def full_year(two_digits: int) -> int:
    return two_digits + (1900 if two_digits >= 50 else 2000)


def are_dates(cells: Collection[str]) -> bool:
    """Whether most of these distinct cells are. The others are then faults, as stray words among numbers are."""
    matches = [_DATE.fullmatch(cell) for cell in islice(cells, 20)]
    return 2 * sum(bool(match and _local_time(match, day_first=True)) for match in matches) > len(matches)


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """What the first cell that can show it says, such as 31/01/2024."""
    for match in map(_DATE.fullmatch, cells):
        if match and match["first"] and max(int(match["first"]), int(match["second"])) > 12:
            return int(match["second"]) <= 12
    return None


def read_dates(cells: Sequence[str], day_first: bool | None, gaps: Gaps, locator: Locator) -> Floats:
    def days(cell: str) -> float:
        try:
            return math.nan if gaps.among_numbers(cell) else (_moment(cell, day_first) - _EPOCH) / _DAY
        except ValueError as fault:
            advice = "Write dates as in 2024-01-31 or 2024-01-31 12:00+03:00"
            raise InputError(f"{locator.place(cells.index(cell))}: {quoted(cell)} {fault}. {advice}") from None

    return each_cell(days, cells)


def _moment(cell: str, day_first: bool | None) -> datetime:
    """In UTC unless the cell has an offset. Raises ValueError with the cause."""
    match = _DATE.fullmatch(cell)
    if match and match["first"]:
        shown = day_comes_first([cell])
        if shown is None and day_first is None and int(match["first"]) != int(match["second"]):
            raise ValueError("may begin with the day or the month")
        if shown is not None and day_first not in (None, shown):
            raise ValueError(f"has its day {'first' if shown else 'second'}, unlike the training or earlier rows")
        day_first = day_first if shown is None else shown
    if not match or not (time := _local_time(match, bool(day_first))):
        raise ValueError("is not a date")
    if int(match["short_year"] or 0) in _UNCLEAR_YEARS:
        raise ValueError("has a year of two digits that may be in either century")
    if not (zone := _ZONE.fullmatch(match["zone"] or "")):
        raise ValueError("has a time zone that is neither UTC nor an offset from it")
    hours = zone["hours"] or "+0"
    offset = timedelta(hours=int(hours), minutes=int(hours[0] + (zone["minutes"] or "0")))
    return time.replace(tzinfo=timezone(offset))


def _local_time(match: re.Match[str], day_first: bool) -> datetime | None:
    """dateutil is given neither zone nor short year: it would read them by the machine's own zone and calendar."""
    text = match.string[: match.start("zone")] if match["zone"] else match.string
    if match["short_year"]:
        start, end = match.span("short_year")
        text = f"{text[:start]}{full_year(int(match['short_year']))}{text[end:]}"
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil.parser import parse

    with suppress(ValueError, OverflowError):
        return parse(text, default=_EPOCH, dayfirst=day_first and not match["year_first"])
    return None
