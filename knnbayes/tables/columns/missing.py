"""Missing values that hold in one column only: codes such as -999, and what `na` spells as COL=VALUE."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import numpy as np

from knnbayes.findings import Finding
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.messages import listed
from knnbayes.tables.columns.numbers import Gaps
from knnbayes.tables.grid import Block, cell_text, texts

NO_LIMITS = (-np.inf, np.inf)
_NINES = [10**digits - less for digits in range(2, 11) for less in (1, 2, 3)] + [99.9, 99.99, 999.9, 999.99, 9999.9]
_CODES = np.sort([*np.outer([-1, 1], [*_NINES, 777, 888, 7777, 8888, 1e30, 1e99]).flat, -1, -9, -77, -88, -999.25])
_BELOW_ZERO = -98.5
_RANGES_AWAY = 2
_USUAL_RANGE = 7
"""In standard deviations: that of some thousands of normal values."""
_FEWEST_VALUES = 8
_MANY_COLUMNS = 200


def _look_like_codes(values: Floats) -> Flags:
    return _CODES.take(_CODES.searchsorted(values), mode="clip") == values


def code_limits(values: Floats, columns: int) -> tuple[float, float]:
    """The limits beyond which a value such as -999 or 9999 is a code, from a training column's known values.

    They lie twice the range of the other values beyond its ends, so that 99 in a column's tail is a real value, and
    further if a few values make up most of that range, as among sparse counts. If none of the other values is negative,
    -99 and below are codes however wide the range is. In a table of many `columns`, some have a lone 99 by chance.
    """
    real = values[~_look_like_codes(values)]
    if len(real) < _FEWEST_VALUES or not (spread := real.std()):
        return NO_LIMITS
    low, high = real.min(), real.max()
    reach = _RANGES_AWAY * (high - low) * max(1, (high - low) / spread / _USUAL_RANGE) ** 2
    if columns > _MANY_COLUMNS:
        return min(low - reach, -100), max(high + reach, 100)
    return max(low - reach, _BELOW_ZERO if low >= 0 else -np.inf), high + reach


def are_codes(values: Floats, low: Floats | float, high: Floats | float) -> Flags:
    codes = (values < low) | (values > high)
    codes[codes] = _look_like_codes(values[codes])
    return codes


def codes_finding(codes: Mapping[str, float], prefix: str, remedy: str) -> Finding:
    """`codes` has an example for each column that has any."""
    found = f"{prefix}Codes such as {cell_text(next(iter(codes.values())))} lie far from the other values"
    return Finding("missing_codes", f"{found} of {listed(codes)}.", "They are read as missing.", remedy, tuple(codes))


def column_spellings(spellings: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The column and the value of each COL=VALUE. A spelling such as <=5 names no column."""
    return ((match[1], match[2]) for each in spellings if (match := re.fullmatch(r"(.*\w.*)=(.*)", each)))


def blanked(block: Block, spellings: Iterable[tuple[int | None, str]]) -> Block:
    """With the cells emptied that have these spellings, each in its own column, which the table may lack."""
    columns = block.columns
    for index, spelling in spellings:
        if index is not None:
            columns = list(columns)
            cells = texts(columns[index])
            columns[index] = emptied(cells, set(filter(Gaps([spelling]).is_own, set(cells))))
    return Block(block.lines, columns)


def emptied(cells: Sequence[str], gaps: Container[str]) -> Sequence[str]:
    return ["" if cell in gaps else cell for cell in cells] if gaps else cells
