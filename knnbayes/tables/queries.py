"""Read a table to predict, a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from os import PathLike
from typing import Any

import numpy as np

from knnbayes.findings import Finding, tell, warning
from knnbayes.settings import Reading
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import RowTally, counted, listed, quoted
from knnbayes.tables.columns.categories import UNSEEN, Codebook
from knnbayes.tables.columns.dates import day_comes_first, read_dates
from knnbayes.tables.columns.matching import match_columns
from knnbayes.tables.columns.numbers import CellReader, plausible_range
from knnbayes.tables.files.frames import check_length, given_column
from knnbayes.tables.files.layout import Expected
from knnbayes.tables.files.opening import open_grid
from knnbayes.tables.grid import Block, Column, Grid, Locator, is_typed, name_key, texts
from knnbayes.tables.schema import QueryBlock, Schema

NO_LABEL = -1
UNSEEN_CLASS = -2
_ROWS_FOR_RANGES = 10_000
_MOST_WILD_IN_A_SPECTRUM = 0.1


def read_queries(
    source: str | PathLike[str] | Any,
    schema: Schema,
    reading: Reading = Reading(),  # noqa: B008
    *,
    groups: Any = None,
    keep: Sequence[str] = (),
    subgroup: str | None = None,
    training_values: Floats | None = None,
) -> Iterator[QueryBlock]:
    """Every row of a table, in order. A table without rows gives one empty block.

    source: A file, `-` for standard input, or a table in memory.
    schema: That of the training table, whose columns are looked for.
    reading: How to read it.
    groups: Each row's group, or the name of their column. Either overrules `reading.group`. A wrong number of
        values is refused when the table ends.
    keep: The columns to copy to the output.
    subgroup: One more column whose cells are wanted.
    training_values: If they are given, cells far outside them get a warning.
    """
    if reading.missing == "drop":
        raise InputError("`missing` must be impute or error here, as every row gets a prediction, not 'drop'")
    if isinstance(groups, str):
        reading = replace(reading, group=groups)
        groups = None
    elif groups is not None:
        reading = replace(reading, group=None)
    reading = replace(reading, na=schema.gap_spellings + (reading.na or ()))
    features = tuple(feature.name for feature in schema.features)
    expected = Expected(
        name_keys=frozenset(map(name_key, features)),
        categories=frozenset(chain(schema.classes, *(feature.categories for feature in schema.features))) - {""},
        array_names=(features, tuple(name for name in schema.columns if name not in (schema.label, schema.group))),
    )
    with open_grid(source, reading, expected) as grid:
        first = next(grid.blocks, Block(np.empty(0, np.int64), [()] * len(grid.header)))
        reader = _BlockReader(grid, schema, reading, first, keep, subgroup)
        if training_values is not None:
            reader.expect(training_values)
        blocks = map(reader.read, chain([first], grid.blocks))
        yield from blocks if groups is None else _with_groups(blocks, given_column(groups, None, "group"))
    reader.report()


def _with_groups(blocks: Iterator[QueryBlock], groups: np.ndarray) -> Iterator[QueryBlock]:
    """Rows beyond the last group are only counted, for the refusal."""
    rows = 0
    for block in blocks:
        start = rows
        rows += len(block.values)
        if rows <= len(groups):
            yield replace(block, groups=tuple(groups[start:rows]))
    check_length(groups, rows, "group")


class _BlockReader:
    def __init__(
        self, grid: Grid, schema: Schema, reading: Reading, first: Block, keep: Sequence[str], subgroup: str | None
    ) -> None:
        self._grid = grid
        self._cells = cells = CellReader(grid, reading)
        self._match = match_columns(grid, schema, reading, first)
        self._missing = reading.missing
        self._kept = grid.kept_columns(keep, self._match.id)
        self._subgroup = grid.find_if_given(subgroup, "`subgroup`")
        features = dict(enumerate(schema.features))
        self._classes = Codebook(schema.classes, cells.gaps, are_classes=True)
        self._codebooks = {at: Codebook(one.categories, cells.gaps) for at, one in features.items() if one.categories}
        self._day_first = {at: each.day_first for at, each in features.items() if each.is_date}
        self._numeric = [at for at, each in features.items() if not (each.categories or each.is_date)]
        self._levels = [at for at, each in features.items() if each.categories[:1] == ("",)]
        self._ticks = [at for at, each in features.items() if each.is_ticks]
        self._has_several_classes = len(schema.classes) > 1
        self._spectrum = list(schema.spectrum)
        self._ranges = np.array([[-np.inf], [np.inf]])
        self._gaps = np.zeros(len(features), np.int64)
        self._rows_with_gaps = RowTally(grid.row_word)
        self._empty_rows = RowTally(grid.row_word)
        self._unseen = {book: RowTally(grid.row_word) for book in (*self._codebooks.values(), self._classes)}

    def expect(self, training_values: Floats) -> None:
        columns = training_values[:: 1 + len(training_values) // _ROWS_FOR_RANGES, self._numeric].T
        self._ranges = np.reshape([plausible_range(column) for column in columns], (-1, 2)).T

    def read(self, block: Block) -> QueryBlock:
        match = self._match
        lines, columns = block
        values = np.empty((len(lines), len(match.features)))
        numeric = [match.features[position] for position in self._numeric]
        numbers = self._numbers(block, numeric)
        values[:, self._numeric] = numbers
        wild = (numbers < self._ranges[0]) | (numbers > self._ranges[1])
        # A whole spectrum that lies far out has an offset or a gain, and no code for a gap.
        in_spectrum = np.isin(self._numeric, self._spectrum)
        wild[np.ix_(wild @ (1.0 * in_spectrum) > _MOST_WILD_IN_A_SPECTRUM * len(self._spectrum), in_spectrum)] = False
        for position in np.flatnonzero(wild.any(axis=0)).tolist():
            self._cells.note_wild(wild[:, position], numbers[:, position], lines, numeric[position])
        if match.regridding:
            values[:, self._spectrum] = match.regridding.apply(self._numbers(block, match.regridding.columns.tolist()))
        for position, codebook in self._codebooks.items():
            values[:, position] = self._codes(codebook, columns[match.features[position]], lines)
        for position in self._day_first:
            cells = texts(columns[match.features[position]])
            if self._day_first[position] is None:
                self._day_first[position] = day_comes_first(cells)
            locator = Locator(self._grid, lines, [match.features[position]])
            values[:, position] = read_dates(cells, self._day_first[position], self._cells.gaps, locator)
        self._count_gaps(values, lines)
        labels = weights = None
        if match.label is not None and match.weight is not None:
            weights = np.nan_to_num(self._numbers(block, [match.weight])[:, 0], nan=1.0).clip(0)
        if match.label is not None:
            codes = self._codes(self._classes, columns[match.label], lines)
            labels = np.select([np.isnan(codes), codes == UNSEEN], [NO_LABEL, UNSEEN_CLASS], codes).astype(np.int64)
        groups = block.cells(match.group)
        if groups is not None:
            groups = tuple("" if group in self._cells.gaps else group for group in groups)
        kept = {name: list(texts(columns[index])) for name, index in self._kept.items()}
        id_column = None if match.id is None else self._grid.id_name(match.id)
        return QueryBlock(
            values, id_column, block.cells(match.id), labels, groups, lines, kept, block.cells(self._subgroup), weights
        )

    def _numbers(self, block: Block, indices: list[int]) -> Floats:
        """All columns are read at once, so that a wide table costs no more than a long one."""
        values = np.empty((len(block.lines), len(indices)))
        typed = [is_typed(block.columns[index]) for index in indices]
        for are_typed in set(typed):
            positions = [position for position, kind in enumerate(typed) if kind == are_typed]
            chosen = [indices[position] for position in positions]
            columns: list[Any] = [block.columns[index] for index in chosen]
            cells = np.concatenate(columns, dtype=np.float64) if are_typed else list(chain.from_iterable(columns))
            locator = Locator(self._grid, block.lines, chosen)
            if not are_typed:
                self._cells.learn_decimal(texts(cells))
            remedy = "correct it, leave the cell empty, or give it to `na`"
            numbers = self._cells.accept(self._cells.read(cells, locator), cells, locator, remedy)
            values[:, positions] = numbers.reshape(len(positions), -1).T
        return values

    def _codes(self, codebook: Codebook, column: Column, lines: Ints) -> Floats:
        codes = codebook.encode(texts(column))
        self._unseen[codebook].add(lines[codes == UNSEEN])
        return codes

    def _count_gaps(self, values: Floats, lines: Ints) -> None:
        """A row with nothing in it has no level either, unless blanks are all that the features can say."""
        gaps = np.isnan(values)
        gaps[:, self._levels] = values[:, self._levels] == 0
        is_empty = gaps.all(axis=1) & (len(self._ticks) < values.shape[1])
        values[is_empty] = np.nan
        gaps[:, self._ticks] = False
        if self._missing == "error" and gaps.any():
            row, position = divmod(int(gaps.argmax()), gaps.shape[1])
            place = self._grid.place(lines[row], self._match.features[position])
            raise InputError(f"{place}: a value is missing: fill it in, or give `missing=impute`")
        gaps[is_empty] = False
        self._gaps += gaps.sum(axis=0)
        self._rows_with_gaps.add(lines[gaps.any(axis=1)])
        self._empty_rows.add(lines[is_empty])

    def report(self) -> None:
        prefix = self._grid.source.prefix
        names = [self._grid.names[index] for index in self._match.features]
        self._cells.report()
        if (rows := self._rows_with_gaps).count:
            found = (
                f"{prefix}The table has {counted(self._gaps.sum(), 'missing value')} in {rows.counted} ({rows.places})."
            )
            action = "Missing values are taken from what the training rows suggest."
            remedy = "To refuse them, give `missing=error`."
            tell(Finding("missing_values", found, action, remedy, tuple(compress(names, self._gaps))))
        if (rows := self._empty_rows).count:
            found = f"{prefix}In this table every feature is missing in {rows.counted} ({rows.places})."
            tell(warning("empty_rows", found, "The answer there rests on the training rows alone."))
        for position, codebook in self._codebooks.items():
            name = names[position]
            self._report_texts(codebook, name, f"{prefix}Column {quoted(name)}", "category")
        if self._match.label is not None:
            self._report_texts(self._classes, self._grid.names[self._match.label], f"{prefix}The label", "class")

    def _report_texts(self, codebook: Codebook, name: str, subject: str, noun: str) -> None:
        if codebook.respelt:
            pairs = [f"{quoted(cell)} as {quoted(known)}" for cell, known in list(codebook.respelt.items())[:4]]
            found = f"{subject} differs from training in case or spelling."
            tell(Finding("respelt", found, f"The model reads {', '.join(pairs)}.", columns=(name,)))
        # A one-class model is there to be shown other classes.
        if (rows := self._unseen[codebook]).count and (codebook is not self._classes or self._has_several_classes):
            examples = f"{listed(codebook.unseen)} ({rows.places})"
            found = f"{subject} has a {noun} that training never saw in {rows.counted}: {examples}."
            tell(warning(f"unseen_{noun}", found, columns=(name,)))
