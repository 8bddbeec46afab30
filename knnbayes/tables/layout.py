"""Where a table starts: which of the first rows are titles, the header, units and data."""

import logging
from dataclasses import dataclass

from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, quoted
from knnbayes.tables.delimited import Row
from knnbayes.tables.head import Expected, Sample, has_telling_name, trimmed
from knnbayes.tables.names import name_key
from knnbayes.tables.numbers import is_number

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    """As wide as the table, with "" for an unnamed column."""
    header_cells: list[list[str]]
    """The header as it stands in the file, to know it when it is repeated."""
    first_line: int
    width: int
    used_width: int
    """Without the empty columns that trailing separators leave."""
    number_columns: frozenset[int]


def _find_header(sample: Sample, forced: bool, source: str) -> Row | None:
    candidates: list[Row] = []
    for row in sample.rows:
        line, cells = row
        if sample.has_expected_names(cells):
            return row
        if sample.is_data(cells):
            if (
                not candidates
                and sample.numbers_and_words(cells)[1]
                and not has_telling_name(cells)
                and sample.has_names_below(line)
            ):
                continue
            is_first = not any(sample.fits(names) or len(names) == sample.used_width - 1 for _, names in candidates)
            if is_first and (forced or _is_header_of_numbers(sample, row, source)):
                return row
            break
        if sample.could_be_header(cells):
            candidates.append(row)
            if not sample.number_columns and sample.fits(cells) and all(cells[1 : sample.used_width]):
                break
    lines = {line for line, _ in candidates}

    def merit(row: Row) -> tuple[bool, bool, int, bool]:
        """A title differs in width or stands apart; rows of group names or units repeat themselves."""
        line, cells = row
        return (
            sample.fits(cells) or len(cells) == sample.used_width - 1,
            has_telling_name(cells),
            len(set(cells) - {""}) + (not cells[0]),
            line + 1 in lines or line == max(lines),
        )

    return max(candidates, key=merit, default=None)


def _is_header_of_numbers(sample: Sample, row: Row, source: str) -> bool:
    line, cells = row
    if sample.recurring_texts(cells):
        return False
    if has_telling_name(cells):
        return True
    if sample.is_axis(cells):
        log.warning(f"{source}: line {line} is taken as a header of numbers; say so with --header, or give --no-header")
        return True
    if not sample.expected.name_keys and sample.has_lone_text(cells):
        raise InputError(
            f"{source}, line {line} may be a header of numbers or the first row of data: "
            "say which with --header or --no-header"
        )
    return False


def _commented_header(rows: list[Row], first_line: int, sample: Sample) -> Row | None:
    """The `# x,y,class` just above the data, as numpy.savetxt writes it."""
    for line, cells in rows:
        if line == first_line - 1 and cells[0].startswith("#"):
            first = cells[0].lstrip("# ")
            names = [first or "#", *cells[1:]] if first or len(cells) <= sample.width else cells[1:]
            is_known = sample.expected.name_keys <= set(map(name_key, names))
            if is_known and sample.fits(names) and sample.could_be_header(names):
                return line, names
    return None


def _first_data_line(sample: Sample, header: Row | None, source: str) -> int:
    if header is None:
        for line, cells in sample.rows:
            numbers, words = sample.numbers_and_words(cells)
            is_full_row = sample.fits(cells) and (any(cells[1:]) or len(cells) == 1)
            if is_full_row or numbers > words or is_number(cells[0]):
                return line
        return sample.rows[0][0]
    below = [row for row in sample.rows if row[0] > header[0]]
    if len(below) > 1 and sample.could_be_units(below[0][1]):
        line, cells = below[0]
        log.warning(f"{source}: skipped line {line}, which looks like units: {quoted(' '.join(cells).strip())}")
        return line + 1
    return header[0] + 1


def _header_names(header: Row, sample: Sample, first_line: int, source: str) -> list[str]:
    line, cells = header
    body = [row for number, row in sample.rows if number >= first_line and len(row) == sample.width and row != cells]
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


def find_layout(rows: list[Row], has_header: bool | None, expected: Expected, source: str) -> Layout:
    rows = [row for row in rows if any(row[1])]
    if not rows or not (sample := Sample(rows, expected)).rows:
        raise InputError(f"{source} is empty: it has neither a header nor rows")
    header = None if has_header is False else _find_header(sample, bool(has_header), source)
    first_line = _first_data_line(sample, header, source)
    if header is None and has_header is not False:
        header = _commented_header(rows, first_line, sample)
    if header is None and has_header:
        header, first_line = sample.rows[0], sample.rows[0][0] + 1
    if titles := [cells for line, cells in sample.rows if line < (header[0] if header else first_line)]:
        title = quoted(" ".join(titles[0]).strip())
        log.info(f"{source}: skipped {counted(len(titles), 'line')} above the table, from {title}")
    if header is None:
        return Layout(None, [], first_line, sample.width, sample.used_width, sample.number_columns)
    names = _header_names(header, sample, first_line, source)
    used_width = min(len(names), max(len(trimmed(names)), sample.used_width))
    return Layout(names, [header[1]], first_line, len(names), used_width, sample.number_columns)
