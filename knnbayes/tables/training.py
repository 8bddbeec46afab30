"""Read a table to train on."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from os import PathLike
from typing import Any

import numpy as np

from knnbayes.findings import Finding, collected, tell
from knnbayes.settings import TrainingReading
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import RowTally, counted, listed, quoted
from knnbayes.tables.columns.dates import are_dates, day_comes_first, read_dates
from knnbayes.tables.columns.labels import check_classes, check_not_continuous, encode_labels, has_label, merged
from knnbayes.tables.columns.missing import (
    NO_LIMITS,
    are_codes,
    blanked,
    code_limits,
    codes_finding,
    column_spellings,
    emptied,
)
from knnbayes.tables.columns.numbers import CellReader
from knnbayes.tables.columns.roles import Assignment, FeatureFinder, assign_roles
from knnbayes.tables.files.frames import IN_MEMORY, given_column, given_values, type_of_labels
from knnbayes.tables.files.layout import Expected
from knnbayes.tables.files.opening import open_grid
from knnbayes.tables.files.records import as_columns
from knnbayes.tables.grid import BLOCK_CELLS, Block, Grid, Locator, is_typed
from knnbayes.tables.limits import check_size
from knnbayes.tables.schema import Feature, LabelledTable, Schema

_SUMMARY_NAME = re.compile(r"(?i)(.*[ _(])?mean([ _):].*)?|(average|avg|median|sum|(sub|grand )?total):?")
_SUMMARY_WORDS = ("mean", "av", "median", "sum", "total")
"""Each such name holds one of these, which are far quicker to look for."""
_FEWEST_ROWS_TO_SUM_UP = 3


def read_training(
    source: str | PathLike[str] | Any,
    reading: TrainingReading = TrainingReading(),  # noqa: B008
    *,
    labels: Any = None,
    groups: Any = None,
    keep: Sequence[str] = (),
    subgroup: str | None = None,
    guess_roles: bool = True,
) -> LabelledTable:
    """Read a table to train on. With `missing=impute`, gaps among numbers stay NaN for the caller to fill.

    source: A file, `-` for standard input, or a table in memory.
    reading: How to read it.
    labels: Each row's class, or the name of their column. Either overrules `reading.label`.
    groups: Each row's group, or the name of their column. Either overrules `reading.group`.
    keep: The columns to copy to the output.
    subgroup: One more column whose cells are wanted.
    guess_roles: Whether a column may be taken for an id or the like. If not, all that have no role are features,
        and a value such as -999 is a number.
    """
    if isinstance(labels, str):
        reading = replace(reading, label=labels)
        labels = None
    if isinstance(groups, str):
        reading = replace(reading, group=groups)
        groups = None
    if labels is None and reading.label is None and isinstance(as_columns(source), np.ndarray | list):
        raise InputError("labels must be given as each row's class, since an array has only features")
    with collected() as findings:
        with open_grid(source, reading, Expected()) as grid:
            table = grid.whole()
        if len(grid.header) == 1 and labels is None:
            raise InputError(f"{grid.source} has one column, but needs features and a label. Check the `separator`")
        own_columns = table.columns
        spellings = [(grid.find(name, "`na`"), value) for name, value in column_spellings(reading.na or ())]
        table = blanked(table, spellings)
        # A later table may have a column in another place, so the model keeps its name.
        everywhere = [spelling for spelling in reading.na or () if not any(column_spellings([spelling]))]
        reading = replace(reading, na=(*everywhere, *(f"{grid.names[index]}={value}" for index, value in spellings)))
        if not guess_roles:
            features = frozenset(range(len(grid.header))) - grid.declared.factors
            grid = replace(grid, declared=replace(grid.declared, features=features, categorical=grid.declared.factors))
        grid, table, reading = _with_columns(grid, table, reading, labels, groups)
        reader = CellReader(grid, reading)
        assignment = assign_roles(grid, reading, table)
        if not guess_roles:
            assignment = replace(assignment, decided=set(assignment.candidates))
        if not grid.has_types:
            _learn_decimal(reader, assignment, own_columns)
        labelled = _labelled(reader, assignment, table, reading, keep, subgroup, labels is not None, guess_roles)
    return replace(labelled, findings=tuple(findings))


def _labelled(
    reader: CellReader,
    assignment: Assignment,
    table: Block,
    reading: TrainingReading,
    keep: Sequence[str],
    subgroup: str | None,
    are_labels_given: bool,
    finds_codes: bool,
) -> LabelledTable:
    grid = reader.grid
    subject = f"{grid.source}: the label column {quoted(grid.names[assignment.label])}"
    rows = _labelled_rows(reader, assignment, table, subject, are_labels_given)
    table = _rows_of(table, rows)
    if assignment.group is not None:
        _check_groups(reader, table, assignment.group)
    labels = table.texts(assignment.label)
    if not are_labels_given:
        _refuse_summaries(grid, table, {0, assignment.label} - assignment.categorical, len(set(labels)))
        if reading.merge_spellings:
            labels = merged(labels, grid.names[assignment.label])
        if assignment.label not in assignment.categorical:
            check_classes(labels, subject)

    finder = FeatureFinder(reader, assignment, table)
    finder.find()
    reader.report()
    numbers = {index: values for index, (feature, values) in finder.features.items() if feature.is_number}
    limits = _blank_codes(
        grid, {index: numbers[index] for index in numbers if finds_codes and index not in assignment.demanded}
    )
    features = [feature for feature, _ in finder.features.values()]
    values = np.stack([column for _, column in finder.features.values()], axis=1)
    complete = _rows_to_keep(grid, features, values, list(finder.features), table.lines, reading.missing)
    if not complete.all():
        rows = rows[complete]
        labels = list(compress(labels, complete))
        values = values[complete]
        table = _rows_of(table, np.flatnonzero(complete))
        features = [_without_unused(feature, column) for feature, column in zip(features, values.T, strict=True)]
    classes, codes = encode_labels(labels, subject)

    id_column = next(iter(assignment.ids + finder.ids), None)
    names: dict[int | None, str] = {
        index: grid.id_name(index) if index == id_column else name for index, name in enumerate(grid.names)
    }
    columns = [index for index in range(len(names)) if index not in assignment.blank]
    schema = Schema(
        features=tuple(features),
        classes=classes,
        label=names[assignment.label],
        id=names.get(id_column),
        columns=tuple(names[index] for index in columns),
        has_header=grid.has_header,
        group=names.get(assignment.group),
        time=names.get(assignment.time),
        weight=names.get(assignment.weight),
        gap_spellings=reading.na or (),
        label_type=type_of_labels(grid.passed.get(assignment.label, ())),
        encoding=reading.encoding,
        separator=grid.separator,
        decimal=reader.decimal,
        units=grid.units,
        binary=tuple(names[index] for index, column in numbers.items() if np.isin(np.nan_to_num(column), (0, 1)).all()),
        code_limits=np.array([limits.get(index, NO_LIMITS) for index in columns]),
    )
    kept = {name: table.texts(index) for name, index in grid.kept_columns(keep, id_column).items()}
    unused = {}
    dates = {}
    for index in sorted({*assignment.ids, *finder.ids, *assignment.dropped} - {*finder.dates}):
        cells = table.texts(index)
        unused[names[index]] = emptied(cells, reader.gaps.found_in(cells))
    for index in *finder.dates, *assignment.dropped:
        with suppress(InputError):
            if (days := _days(reader, table, index)) is not None:
                dates[names[index]] = days
    labelled = LabelledTable(
        schema,
        values,
        codes,
        rows + 1,
        table.cells(id_column),
        table.cells(assignment.group),
        table.lines,
        kept,
        table.cells(grid.find_if_given(subgroup, "`subgroup`")),
        weights=_amounts(reader, table, assignment.weight),
        times=_amounts(reader, table, assignment.time),
        undecided=frozenset(names[index] for index in finder.features if index not in assignment.decided),
        unused=unused,
        dates=dates,
    )
    return _counted(labelled, reading, f"{grid.source}: column {quoted(schema.weight or '')}")


def _blank_codes(grid: Grid, columns: dict[int, Floats]) -> dict[int, tuple[float, float]]:
    """Make gaps of the codes in these columns, in place, and give each column's limits for codes."""
    limits = {index: code_limits(values[~np.isnan(values)], len(columns)) for index, values in columns.items()}
    examples = {}
    for index, values in columns.items():
        if (codes := are_codes(values, *limits[index])).any():
            examples[grid.names[index]] = values[codes][0]
            values[codes] = np.nan
    if examples:
        tell(codes_finding(examples, "", "If they are real values, give the column to `numeric`."))
    return limits


def _amounts(reader: CellReader, table: Block, index: int | None) -> Floats | None:
    """A column of numbers, or of dates as days, that has no gaps."""
    if index is None:
        return None
    locator = Locator(reader.grid, table.lines, [index])
    if (values := _days(reader, table, index)) is None:
        values = reader.numbers(table.texts(index), locator, "A number or a date is needed here")
    if np.isnan(values).any():
        raise InputError(f"{locator.place(int(np.isnan(values).argmax()))}: the value is missing. Fill it in")
    return values


def _days(reader: CellReader, table: Block, index: int) -> Floats | None:
    """Of a column that holds dates."""
    cells = table.texts(index)
    if not are_dates(distinct := reader.gaps.others(dict.fromkeys(cells))):
        return None
    return read_dates(cells, day_comes_first(distinct), reader.gaps, Locator(reader.grid, table.lines, [index]))


def _counted(table: LabelledTable, reading: TrainingReading, subject: str) -> LabelledTable:
    """With each row written out as often as `count` says, and without the rows of no weight."""
    if (amounts := table.weights) is None:
        return table
    if amounts.min() < 0 or not amounts.any() or (reading.count and (amounts % 1).any()):
        raise InputError(f"{subject} must hold {'whole ' * bool(reading.count)}numbers from 0 up, and not all 0")
    if not reading.count:
        return table.subset(np.flatnonzero(amounts))
    check_size(int(amounts.sum()), table.values.shape[1], f"{subject}, once its counts are written out,")
    return replace(table, weights=None).subset(np.repeat(np.arange(len(amounts)), amounts.astype(np.int64)))


def _labelled_rows(reader: CellReader, assignment: Assignment, table: Block, subject: str, are_as_given: bool) -> Ints:
    grid = reader.grid
    cells = table.texts(assignment.label)
    labelled = has_label(cells, reader.gaps, are_as_given)
    if not labelled.any():
        raise InputError(f"{subject} is empty. Name the column of classes with `label`")
    if not labelled.all():
        unlabelled = RowTally(grid.row_word, table.lines[~labelled])
        cells = list(compress(cells, labelled))
        found = f"The table has {unlabelled.counted} without a label ({unlabelled.places})."
        tell(Finding("unlabelled_rows", found, "Such rows are left out.", columns=(grid.names[assignment.label],)))
    if assignment.label not in assignment.categorical:
        check_not_continuous(cells, subject, grid.source.name == IN_MEMORY)
    return np.flatnonzero(labelled)


def _refuse_summaries(grid: Grid, table: Block, columns: set[int], class_count: int) -> None:
    """Rows named Mean or the like, at most one for each class. A category such as Total has more."""
    for index in columns:
        cells = () if is_typed(table.columns[index]) else table.texts(index)
        text = "".join(cells).lower()
        if not any(word in text for word in _SUMMARY_WORDS):
            continue
        names = set(filter(_SUMMARY_NAME.fullmatch, set(cells)))
        rows = [row for row, cell in enumerate(cells) if cell in names]
        if 0 < len(rows) <= class_count and len(cells) > _FEWEST_ROWS_TO_SUM_UP * (class_count + len(rows)):
            raise InputError(
                f"{grid.place(table.lines[rows[0]], index)}: the row named {quoted(cells[rows[0]])} seems to sum up "
                "other rows. Delete such rows, with any SD or SEM below them. If they are data, give the column to "
                "`categorical`"
            )


def _with_columns(
    grid: Grid, table: Block, reading: TrainingReading, labels: Any, groups: Any
) -> tuple[Grid, Block, TrainingReading]:
    """Add the labels and groups that come beside the table, under names that it does not use."""
    for role, name, values in (("label", "class", labels), ("group", "group", groups)):
        if values is not None:
            while name in grid.names:
                name += "_"
            values = given_values(values, role)
            column = given_column(values, len(table.lines), role)
            if role == "label" and all(isinstance(value, str) for value in values):
                reading = replace(reading, categorical=(*(reading.categorical or ()), name))
            grid = replace(grid, header=(*grid.header, name), passed={**grid.passed, len(grid.header): values})
            table = Block(table.lines, [*table.columns, column])
            reading = replace(reading, **{role: name})  # type: ignore[arg-type]
    return grid, table, reading


def _rows_of(table: Block, rows: Ints) -> Block:
    if len(rows) == len(table.lines):
        return table
    return Block(table.lines[rows], [np.asarray(column)[rows] for column in table.columns])


def _learn_decimal(reader: CellReader, assignment: Assignment, columns: Any) -> None:
    """From whole rows, so that no one column decides."""
    plain = [index for index in assignment.candidates if index not in assignment.categorical]
    cells = np.asarray(columns)
    step = max(1, BLOCK_CELLS // 10 // len(cells))
    for start in range(0, cells.shape[1], step):
        if not reader.is_settled:
            reader.learn_decimal(cells[:, start : start + step][plain].T.ravel().tolist())


def _check_groups(reader: CellReader, table: Block, index: int) -> None:
    """Refuse a row without a group."""
    cells = table.texts(index)
    if gaps := reader.gaps.found_in(cells):
        place = reader.grid.place(table.lines[min(map(cells.index, gaps))], index)
        raise InputError(f"{place}: the group is missing. Fill it in, and give a lone row a name of its own")


def _rows_to_keep(
    grid: Grid, features: list[Feature], values: Floats, indices: list[int], lines: Ints, missing: str
) -> Flags:
    gaps = np.isnan(values)
    levels = [position for position, feature in enumerate(features) if feature.categories[:1] == ("",)]
    if missing != "impute":
        not_ticks = [position for position in levels if not features[position].is_ticks]
        gaps[:, not_ticks] = values[:, not_ticks] == 0
    elif levels:
        names = tuple(features[position].name for position in levels)
        cells = counted(int((values[:, levels] == 0).sum()), "missing value")
        found = f"The table has {cells} among categories: {listed(names)}."
        tell(
            Finding("missing_categories", found, "Missing values there will be a category of their own.", columns=names)
        )
    complete = np.count_nonzero(gaps, axis=1) == 0
    if complete.all():
        return complete
    rows = RowTally(grid.row_word, lines[~complete])
    if missing == "error":
        row, position = divmod(int(gaps.argmax()), gaps.shape[1])
        raise InputError(
            f"{grid.place(lines[row], indices[position])}: a value is missing. "
            f"The table has {rows.counted} with missing values. "
            "Fill them in, or give `missing=impute` or `missing=drop`"
        )
    names = tuple(features[position].name for position in np.flatnonzero(gaps.any(axis=0)))
    if missing == "drop":
        if not complete.any():
            raise InputError(f"{grid.source}: every row has a missing value. Give `missing=impute`, or `drop` a column")
        found = f"The table has {rows.counted} with missing values ({rows.places})."
        tell(
            Finding("incomplete_rows", found, "Such rows are left out.", "To keep them, give `missing=impute`.", names)
        )
        return complete
    found = f"The table has {counted(int(gaps.sum()), 'missing value')} in {rows.counted} ({rows.places})."
    action = "Missing values will be filled from the training rows."
    tell(Finding("missing_values", found, action, "To leave such rows out, give `missing=drop`.", names))
    return np.ones(len(values), dtype=bool)


def _without_unused(feature: Feature, column: Floats) -> Feature:
    """Forget the categories that went with the dropped rows, and number the column's anew in place."""
    if not feature.categories:
        return feature
    used, column[:] = np.unique(column, return_inverse=True)
    return replace(feature, categories=tuple(feature.categories[int(code)] for code in used))
