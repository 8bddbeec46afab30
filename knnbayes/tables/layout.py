"""Where a table starts. Of the rows above the first row of data, the best is the header, and the rest are titles."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, quoted
from knnbayes.tables.delimited import Row
from knnbayes.tables.head import Expected, Sample, has_telling_name, trimmed
from knnbayes.tables.names import LABEL_NAMES, name_key
from knnbayes.tables.numbers import is_number, is_reading

log = logging.getLogger(__name__)

_MOST_DETAILS = 40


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


def find_layout(rows: list[Row], has_header: bool | None, expected: Expected, source: str) -> Layout:
    rows = [row for row in rows if any(row[1])]
    if not rows or not (sample := Sample(rows, expected)).rows:
        raise InputError(f"{source} is empty: it has neither a header nor rows")
    if has_header is None:
        _check_not_transposed(sample, source)
    header = None if has_header is False else _find_header(sample, bool(has_header), source)
    first_line = next((line for line, cells in sample.rows if _starts_data(sample, cells)), sample.rows[0][0])
    if has_header is not False:
        header = header or _commented_header(rows, first_line, sample) or (sample.rows[0] if has_header else None)
    heading, names = ([], []) if header is None else _heading(header, sample, source)
    if titles := [cells for line, cells in sample.rows if line < (heading[0][0] if heading else first_line)]:
        log.info(f"{source}: skipped {counted(len(titles), 'line')} above the table, from {_shown(titles[0])}")
    if not heading:
        return Layout(None, [], first_line, sample.width, sample.used_width, sample.number_columns)
    names = _fitted_names(names, heading, sample, source)
    used_width = min(len(names), max(len(trimmed(names)), sample.used_width))
    heading_cells = [cells for _, cells in heading]
    return Layout(names, heading_cells, heading[-1][0] + 1, len(names), used_width, sample.number_columns)


def _shown(cells: list[str]) -> str:
    return quoted(" ".join(cells).strip())


def _check_not_transposed(sample: Sample, source: str) -> None:
    """A row that begins with `class` and then repeats a few values holds the labels, if no row's name repeats."""
    starts = [cells[0] for _, cells in sample.rows]
    if 0 not in sample.number_columns and len(set(starts)) == len(starts):
        for line, (name, *cells) in sample.rows[:3] + sample.rows[-1:]:
            if name_key(name) in LABEL_NAMES and 2 <= len(set(cells) - {""}) <= sum(map(bool, cells)) / 2:
                raise InputError(
                    f"{source}, line {line} holds the labels, so the samples are columns: give --transpose"
                )


def _starts_data(sample: Sample, cells: list[str]) -> bool:
    """In a table without a header, all that is not clearly a title."""
    is_full = sample.fits(cells) and (any(cells[1:]) or len(cells) == 1)
    return is_full or is_reading(cells[0]) or sample.traits(cells).numbers > sample.traits(cells).words


def _find_header(sample: Sample, forced: bool, source: str) -> Row | None:
    def is_as_wide(cells: list[str]) -> bool:
        return sample.fits(cells) or len(cells) == sample.used_width - 1

    candidates: dict[int, list[str]] = {}
    for place, (line, cells) in enumerate(sample.rows):
        if sample.has_expected_names(cells):
            return line, cells
        if not sample.is_data(cells):
            if sample.could_be_header(cells):
                candidates[line] = cells
                if not sample.number_columns and sample.fits(cells) and all(cells[1 : sample.used_width]):
                    break
        elif candidates or not _is_detail(sample, cells, sample.rows[place + 1 : place + 1 + _MOST_DETAILS]):
            if not any(map(is_as_wide, candidates.values())) and (
                forced or _is_header_of_numbers(sample, line, cells, source)
            ):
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


def _is_header_of_numbers(sample: Sample, line: int, cells: list[str], source: str) -> bool:
    if sample.traits(cells).recurring:
        return False
    if has_telling_name(cells):
        return True
    if sample.is_axis(cells):
        log.warning(f"{source}: line {line} is taken as a header of numbers; say so with --header, or give --no-header")
        return True
    if sample.expected.is_training and sample.has_lone_text(cells):
        raise InputError(
            f"{source}, line {line} may be a header of numbers or the first row of data: "
            "say which with --header or --no-header"
        )
    return False


def _commented_header(rows: list[Row], first_line: int, sample: Sample) -> Row | None:
    """The `# x,y,class` just above the data, as numpy.savetxt writes it."""
    cells = dict(rows).get(first_line - 1, [""])
    first = cells[0].lstrip("# ")
    names = [first or "#", *cells[1:]] if first or len(cells) <= sample.width else cells[1:]
    is_known = cells[0].startswith("#") and sample.expected.name_keys <= set(map(name_key, names))
    return (first_line - 1, names) if is_known and sample.fits(names) and sample.could_be_header(names) else None


def _heading(header: Row, sample: Sample, source: str) -> tuple[list[Row], list[str]]:
    """The header with the row that belongs to it, and the names: the two rows' together if one is not enough."""
    line, names = header
    below = [row for row in sample.rows if row[0] > line][:2]
    units = [row for row in below[:-1] if sample.could_be_units(row[1])]
    second = [row for row in below[:1] if row in units or (sample.could_be_header(row[1]) and not all(row[1]))]
    above = [row for row in sample.rows if row[0] == line - 1 and any(row[1][1:])]
    if not _are_enough(names, sample):
        for pair in [[header, row] for row in second if not sample.is_data(row[1])] + [[row, header] for row in above]:
            if all(sample.fits(cells) for _, cells in pair) and _are_enough(
                both := _joined(pair[0][1], pair[1][1]), sample
            ):
                log.info(f"{source}: lines {pair[0][0]} and {pair[1][0]} are joined into the columns' names")
                return pair + [row for row in units if row not in pair], both
    for number, cells in units:
        log.warning(f"{source}: skipped line {number}, which looks like units or a second header row: {_shown(cells)}")
    return [header, *units], names


def _are_enough(names: list[str], sample: Sample) -> bool:
    """To tell the columns apart, where the first needs no name, or to find the model's columns."""
    used = names[: sample.used_width]
    return sample.has_expected_names(names) or (
        sample.expected.is_training and all(used[1:]) and len(set(used)) == len(used)
    )


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A name in the upper row may be merged over several columns, and is then written once."""
    spread: Iterator[str] = accumulate(upper, lambda before, name: name or before)
    return [
        below if has_telling_name([below]) else f"{over} {below}".strip() if below else own
        for own, over, below in zip(upper, spread, lower, strict=False)
    ]


def _fitted_names(cells: list[str], heading: list[Row], sample: Sample, source: str) -> list[str]:
    (line, first), last_line = heading[0], heading[-1][0]
    body = [row for number, row in sample.rows if number > last_line and len(row) == sample.width and row != first]
    used_width = max((len(trimmed(row)) for row in body), default=0)
    names = [" ".join(cell.split()) for cell in cells]
    if names[0][:1] == "#" and names[0][1:2].isalpha():
        names[0] = names[0][1:]
    row_names = {row[0] for row in body}
    if 2 <= len(names) == used_width - 1 and len(row_names) == len(body):
        names = ["", *names]  # R's write.table gives the row names no field in the header.
        if all(map(str.isdigit, row_names)) and row_names != {str(number + 1) for number in range(len(body))}:
            log.warning(f"{source}: the header is one name short, so the first column is taken as row names")
    if body and (len(trimmed(names)) > sample.width or len(names) < used_width):
        raise InputError(
            f"{source}, line {line}: the header has {counted(len(trimmed(names)), 'name')} but the rows have "
            f"{counted(used_width, 'field')}: quote the cells that hold the separator, or give --separator or "
            "--no-header"
        )
    width = max(len(trimmed(names)), sample.width if body else 0)
    return (names + [""] * width)[:width]
