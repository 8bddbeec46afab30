"""Read a table to train on."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.categories import Codebook, sorted_categories, warn_of_lookalikes
from knnbayes.tables.grid import BLOCK_CELLS, Grid, open_grid
from knnbayes.tables.head import Expected
from knnbayes.tables.hints import ColumnRoles, TableFormat
from knnbayes.tables.label_column import check_not_continuous, encode_labels, has_label
from knnbayes.tables.numbers import check_magnitudes, is_number
from knnbayes.tables.roles import Assignment, assign_roles, is_row_counter, is_text_id
from knnbayes.tables.schema import Feature, LabelledTable, Schema

log = logging.getLogger(__name__)

MANY_CATEGORIES = 30
_MEASUREMENT = re.compile(r"[(<>~≈]? ?[+-]?\d+([.,]\d+)? ?(?P<unit>[^\d\s][^\d]{0,8})")


@dataclass
class _Columns:
    """The candidate columns, sorted by what their cells turn out to be."""

    features: dict[int, Feature] = field(default_factory=dict)
    values: list[Floats] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    empty: list[int] = field(default_factory=list)


def read_training(
    source: str | Path,
    table_format: TableFormat = TableFormat(),  # noqa: B008
    roles: ColumnRoles = ColumnRoles(),  # noqa: B008
    missing: str = "impute",
) -> LabelledTable:
    """Read a file, or `-` for standard input. With `missing="impute"`, gaps stay NaN for the caller to fill."""
    if missing not in ("impute", "drop", "error"):
        raise InputError(f"--missing must be impute, drop or error, not {missing!r}")
    with open_grid(source, table_format, Expected()) as grid:
        lines, cells = _load(grid)
    assignment = assign_roles(grid, roles, lambda index: cells[:, index].tolist())
    label_name = grid.names[assignment.label]
    subject = f"{grid.source}: the label column {quoted(label_name)}"
    labelled = has_label(cells[:, assignment.label].tolist(), subject)
    rows = np.flatnonzero(labelled)
    if len(rows) < len(lines):
        log.info(f"{grid.source}: left out {counted(len(lines) - len(rows), 'row')} without a label")
    labels = _column(cells, assignment.label, rows)
    if labels and assignment.label not in assignment.categorical:
        check_not_continuous(labels, subject)
    if not labels:
        raise InputError(f"{subject} is empty: name the column of classes with --label")

    columns = _read_columns(grid, assignment, cells, rows, lines)
    values = np.stack(columns.values, axis=1)
    complete = _rows_to_keep(grid, values, list(columns.features), lines[rows], missing)
    if not complete.all():
        rows = rows[complete]
        labels = _column(cells, assignment.label, rows)
        values = values[complete]
        _forget_unused_categories(columns.features, values)
    classes, codes = encode_labels(labels, subject)
    ids = assignment.ids + columns.ids
    schema = Schema(
        features=tuple(columns.features.values()),
        classes=classes,
        label=label_name,
        id=grid.id_name(ids[0]) if ids else None,
        columns=tuple(
            grid.id_name(index) if ids[:1] == [index] else name
            for index, name in enumerate(grid.names)
            if index not in assignment.blank
        ),
        has_header=grid.has_header,
    )
    _describe(grid, schema, len(rows), sorted({*assignment.dropped, *ids[1:], *columns.empty}))
    return LabelledTable(schema, values, codes, rows + 1, tuple(_column(cells, ids[0], rows)) if ids else None)


def _load(grid: Grid) -> tuple[Ints, np.ndarray]:
    """All cells, in an array that takes a quarter of the memory of Python's strings."""
    line_blocks, cell_blocks, count = [], [], 0
    for lines, cells in grid.blocks():
        count += len(lines)
        limits.ROWS.check(count, grid.source)
        limits.CELLS.check(count * len(grid.header), grid.source)
        line_blocks.append(np.array(lines))
        cell_blocks.append(np.array(cells, dtype=np.dtypes.StringDType()))
    if len(grid.header) == 1:
        raise InputError(f"{grid.source} has one column, but needs features and a label: is it the right --separator?")
    if not count:
        raise InputError(f"{grid.source} has a header but no rows of data")
    return np.concatenate(line_blocks), np.concatenate(cell_blocks)


def _column(cells: np.ndarray, index: int, rows: Ints) -> list[str]:
    column = cells[:, index].tolist()
    return column if len(rows) == len(column) else [column[row] for row in rows.tolist()]


def _read_columns(grid: Grid, assignment: Assignment, cells: np.ndarray, rows: Ints, lines: Ints) -> _Columns:
    plain = [index for index in assignment.candidates if index not in assignment.categorical]
    step = max(1, BLOCK_CELLS // 10 // cells.shape[1])
    for start in range(0, len(cells), step):
        if grid.numbers.decimal is None:
            grid.numbers.learn_decimal([row[index] for row in cells[start : start + step].tolist() for index in plain])
    columns, lines = _Columns(), lines[rows]
    for index in assignment.candidates:
        column = _column(cells, index, rows)
        numbers = None if index in assignment.categorical else _read_numbers(grid, index, column, lines)
        if index not in assignment.categorical and (
            is_text_id(column) if numbers is None else is_row_counter(grid, index, numbers)
        ):
            columns.ids.append(index)
            continue
        feature, values = (
            (Feature(grid.names[index]), numbers) if numbers is not None else _read_text(grid, index, column)
        )
        if np.isnan(values).all():
            columns.empty.append(index)
        else:
            columns.features[index] = feature
            columns.values.append(values)
    if columns.empty:
        log.warning(f"{grid.source}: left out for having no values: {listed(grid.names[i] for i in columns.empty)}")
    if not columns.features:
        raise InputError(
            f"{grid.source} has no feature columns beside the label, ids and columns left out: "
            "check --drop and --separator, or keep a text column with --categorical"
        )
    return columns


def _read_numbers(grid: Grid, index: int, cells: list[str], lines: Ints) -> Floats | None:
    """The values of a column of numbers, or None for a column of text. A mixture is refused."""

    def locate(row: int) -> str:
        return grid.place(lines[row], index)

    values, is_word = grid.numbers.read(cells, locate)
    if not is_word.any():
        check_magnitudes(values, locate)
        return values
    words = Counter(cells[row] for row in np.flatnonzero(is_word).tolist())
    numbers = values[np.isfinite(values)]
    if (
        len(numbers) >= words.total()
        or len(np.unique(numbers)) > len(words)
        or all(map(is_number, words))
        or _are_measurements(list(words))
    ):
        row = int(is_word.argmax())
        remedy = f"correct it, or give the column to --categorical, --id or --drop (it is column {index + 1})"
        if row == 0 and not grid.has_header:
            remedy += ", or give --header if this line holds the names"
        raise grid.numbers.refusal(cells[row], locate(row), remedy)
    return None


def _are_measurements(words: Sequence[str]) -> bool:
    """Numbers that all carry one unit, such as `5.1 cm`, and are too varied to be the levels of a factor."""
    matches = [_MEASUREMENT.fullmatch(word) for word in words[:1000]]
    units = {match and match["unit"] for match in matches}
    return len(units) == 1 and None not in units and (len(words) > 10 or any(match and match[1] for match in matches))


def _read_text(grid: Grid, index: int, cells: list[str]) -> tuple[Feature, Floats]:
    subject = f"{grid.source}: column {quoted(grid.names[index])}"
    categories = sorted_categories(cells, subject)
    warn_of_lookalikes(categories, subject)
    if len(categories) > MANY_CATEGORIES:
        log.warning(f"{subject} is text with {len(categories)} categories; if it is no feature, --drop it")
    return Feature(grid.names[index], categories), Codebook(categories).encode(cells)


def _rows_to_keep(grid: Grid, values: Floats, positions: list[int], lines: Ints, missing: str) -> Flags:
    gaps = np.isnan(values)
    complete = np.count_nonzero(gaps, axis=1) == 0
    if complete.all():
        return complete
    rows = counted(int((~complete).sum()), "row")
    if missing == "error":
        row, feature = divmod(int(gaps.argmax()), gaps.shape[1])
        raise InputError(
            f"{grid.place(lines[row], positions[feature])}: a value is missing ({rows} with gaps in all): "
            "fill it in, or give --missing impute or --missing drop"
        )
    if missing == "drop":
        if not complete.any():
            raise InputError(
                f"{grid.source}: every row has a gap: give --missing impute, or --drop the emptiest column"
            )
        log.info(f"{grid.source}: left out {rows} with missing values")
        return complete
    count = counted(int(gaps.sum()), "missing value")
    log.info(f"{grid.source}: {count} in {rows} will be filled from the training rows")
    return np.ones(len(values), dtype=bool)


def _forget_unused_categories(features: dict[int, Feature], values: Floats) -> None:
    for position, (index, feature) in enumerate(features.items()):
        if feature.categories:
            used, values[:, position] = np.unique(values[:, position], return_inverse=True)
            features[index] = Feature(feature.name, tuple(feature.categories[int(code)] for code in used))


def _describe(grid: Grid, schema: Schema, rows: int, left_out: list[int]) -> None:
    parts = [
        counted(rows, "row") + ("" if grid.has_header else ", no header"),
        f"label {quoted(schema.label)} with {len(schema.classes)} classes",
        f"id {quoted(schema.id)}" if schema.id else "no id",
        f"{counted(len(schema.features), 'feature')}: {listed(feature.name for feature in schema.features)}",
    ]
    if as_categories := [feature.name for feature in schema.features if feature.categories]:
        parts.append(f"as categories: {listed(as_categories)}")
    if left_out:
        parts.append(f"left out: {listed(grid.names[index] for index in left_out)}")
    log.info(f"{grid.source}: {'; '.join(parts)}")
