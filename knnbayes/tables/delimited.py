"""From lines of text to rows of cells: which separator a file has, and splitting by it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from knnbayes.support.errors import InputError
from knnbayes.tables import limits
from knnbayes.tables.numbers import is_number

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells without their padding."""

SAMPLE_LINES = 1000
SAMPLE_CHARACTERS = 500_000
_BATCH_LINES, _BATCH_CHARACTERS = 250, 100_000
_QUOTE_AND_PADDING = '" \t\v\f\x1c\x1d\x1e\x1f'
_WIDE_SPACE = "  "
"""The separator of aligned columns whose cells hold single spaces."""
_WIDE_GAP = re.compile(r"\s{2,}")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1e]")
_OTHER_FORMATS = re.compile(
    r'\s*(?:(?P<JSON>\{\s*"|\[\s*[\[{])|(?P<HTML><!doctype|<html|<table)|(?P<XML><\?xml))',
    re.IGNORECASE,
)


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == _WIDE_SPACE:
        lines, separator = (_WIDE_GAP.sub("\t", line.strip()) + "\n" for line in lines), "\t"
    elif separator == " ":
        lines = (line.replace("\t", " ").replace("\xa0", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fitness(lines: list[str], separator: str) -> float:
    """From 0 to 2: high when the separator gives rows of one width, and cells that are numbers."""
    try:
        rows = [row for line in lines for row in _reader([line], separator)]
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    later_rows = rows[len(rows) // 2 :]
    if 2 * sum(len(row) > 1 for row in later_rows) < len(later_rows):
        return 0
    width, count = widths.most_common(1)[0]
    cells = [cell.strip() for row in [row for row in rows if len(row) == width][-20:] for cell in row[:100]]
    if separator == " " and 4 * sum(cell.endswith((",", ";")) for cell in cells) > len(cells):
        return 0
    return count / len(rows) * (1 + sum(not cell or is_number(cell) for cell in cells) / len(cells))


def guess_separator(sample: list[str]) -> str:
    lines = [line for line in sample if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    fitness = {separator: _fitness(lines, separator) for separator in "\t;|, "}
    # Spaces also occur inside cells, and then may split rows evenly by chance. So a rival wins easily, unless it
    # leaves some rows unsplit and finds few numbers.
    rival = max(fitness["\t"], fitness[";"], fitness["|"])
    if rival > fitness[" "] / (3 if rival >= 1 else 2):
        del fitness[" "]
    best = max(fitness, key=fitness.__getitem__) if any(fitness.values()) else ","
    return _WIDE_SPACE if best == " " and _only_wide_gaps_separate(lines) else best


def _only_wide_gaps_separate(lines: list[str]) -> bool:
    widths = {len(_WIDE_GAP.split(line.strip())) for line in lines}
    return len(widths) == 1 and widths != {1} and len({len(line.split()) for line in lines}) > 1


def split_rows(lines: Iterator[str], separator: str | None, source: str) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows. A blank line is one empty cell."""
    sample: list[str] = []
    size = filled = 0
    for line in lines:
        sample.append(line)
        size += len(line)
        filled += not line.isspace()
        limits.BLANK_RUN.check(len(sample) - filled, source)
        if filled >= SAMPLE_LINES or (size > SAMPLE_CHARACTERS and filled >= 4):
            break
    _check_is_table("".join(sample)[:10_000], source)
    if sample and (declared := _SEPARATOR_LINE.fullmatch(sample[0])):
        separator, sample[0] = separator or declared[1].replace('"', ","), "\n"
    separator = separator or guess_separator(sample)
    return separator, chain.from_iterable(_batches(chain(sample, lines), separator, source))


def _check_is_table(start: str, source: str) -> None:
    if 50 * len(_CONTROL_CHARACTERS.findall(start)) > len(start):
        raise InputError(f"{source} is binary, not a table: save the data as CSV")
    if other := _OTHER_FORMATS.match(start):
        raise InputError(f"{source} looks like {other.lastgroup}, not a table: save the data as CSV")


def _batches(lines: Iterator[str], separator: str, source: str) -> Iterator[Iterable[Row]]:
    """Lines without quotes or padding only need splitting, which takes half the time."""
    special, start, blanks = set(_QUOTE_AND_PADDING) - {separator}, 1, 0
    for first in lines:
        batch = [first, *islice(lines, min(_BATCH_LINES, _BATCH_CHARACTERS // len(first)))]
        text = "".join(batch)
        blanks = blanks + len(batch) if text.isspace() else 0
        limits.BLANK_RUN.check(blanks, source)
        if separator.strip(" ") and text.isascii() and not any(character in text for character in special):
            yield enumerate(map(str.split, text.splitlines(), repeat(separator)), start)
            start += len(batch)
        else:
            rows, start = _parsed(chain(batch, lines), start, start + len(batch), separator, source)
            yield rows


def _parsed(lines: Iterable[str], start: int, end: int, separator: str, source: str) -> tuple[list[Row], int]:
    """The rows that begin before line `end`, and the line after them."""
    reader, before, rows = _reader(lines, separator), start - 1, []
    try:
        while start < end:
            cells = next(reader)
            after = before + reader.line_num + 1
            if after > start + 1 and _has_swallowed_rows(cells, separator):
                raise csv.Error
            rows.append((start, list(map(str.strip, cells)) or [""]))
            start = after
    except csv.Error:
        raise InputError(
            f'{source}, line {start}: a quote (") is not closed, or a cell has more than '
            f"{csv.field_size_limit():,} characters: correct the line, or name the --separator"
        ) from None
    return rows, start


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """A cell may span lines. If those lines look like rows, an open quote has taken them in."""
    return any(
        len(pieces) >= max(2, len(cells)) and (separator != " " or any(map(is_number, pieces)))
        for cell in cells
        for pieces in (line.split(separator) for line in cell.split("\n")[1:])
    )
