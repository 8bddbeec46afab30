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
from knnbayes.tables.columns.categories import UNSEEN, Codebook, truth
from knnbayes.tables.columns.dates import day_comes_first, read_dates
from knnbayes.tables.columns.matching import match_columns
from knnbayes.tables.columns.missing import NO_LIMITS, are_codes, blanked, codes_finding, column_spellings, emptied
from knnbayes.tables.columns.numbers import CellReader
from knnbayes.tables.files.frames import check_length, given_column
from knnbayes.tables.files.layout import Expected
from knnbayes.tables.files.opening import open_grid
from knnbayes.tables.grid import Block, Column, Grid, Locator, cell_text, is_typed, name_key, texts
from knnbayes.tables.schema import QueryBlock, Schema

NO_LABEL = -1
UNSEEN_CLASS = -2
_ROWS_TO_REFUSE_A_COLUMN = 10
"""Fewer may all have a new category by chance."""


def read_queries(
    source: str | PathLike[str] | Any,
    schema: Schema,
    reading: Reading = Reading(),  # noqa: B008
    *,
    groups: Any = None,
    keep: Sequence[str] = (),
    subgroup: str | None = None,
    extrapolate: bool = False,
    may_refuse: bool = True,
) -> Iterator[QueryBlock]:
    """Every row of a table, in order. A table without rows gives one empty block. A block ends where a pipe pauses.

    source: A file, `-` for standard input, or a table in memory.
    schema: That of the training table, whose columns are looked for.
    reading: How to read it.
    groups: Each row's group, or the name of their column. Either overrules `reading.group`. A wrong number of
        values is refused when the table ends.
    keep: The columns to copy to the output.
    subgroup: One more column whose cells are wanted.
    extrapolate: Whether every value is taken as it stands, even -999.
    may_refuse: Whether, without that, a column is refused if its first block has no category of the training table.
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
        encoding=schema.encoding,
        separator=schema.separator,
        units=schema.units,
    )
    with open_grid(source, reading, expected) as grid:
        first = next(grid.blocks, Block(np.empty(0, np.int64), [()] * len(grid.header)))
        reader = _BlockReader(grid, schema, reading, first, keep, subgroup, extrapolate)
        start = reader.read(first)
        if may_refuse and not extrapolate:
            reader.check_categories(start.values)
        blocks = chain([start], map(reader.read, grid.blocks))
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
        self,
        grid: Grid,
        schema: Schema,
        reading: Reading,
        first: Block,
        keep: Sequence[str],
        subgroup: str | None,
        extrapolate: bool,
    ) -> None:
        self._grid = grid
        self._cells = cells = CellReader(grid, reading, schema.decimal if grid.separator == schema.separator else None)
        self._match = match = match_columns(grid, schema, reading, first)
        self._names = [grid.names[index] for index in match.features]
        places = dict.fromkeys(schema.columns) | {schema.label: match.label, schema.group: match.group}
        places |= {feature.name: index for feature, index in zip(schema.features, match.features, strict=True)}
        self._spellings = [
            (places[name] if name in places else grid.find(name, "`na`"), value)
            for name, value in column_spellings(reading.na or ())
        ]
        self._missing = reading.missing
        self._kept = grid.kept_columns(keep, match.id)
        self._subgroup = grid.find_if_given(subgroup, "`subgroup`")
        features = dict(enumerate(schema.features))
        self._classes = Codebook(schema.classes, cells.gaps, are_classes=True)
        self._codebooks = {at: Codebook(one.categories, cells.gaps) for at, one in features.items() if one.categories}
        self._day_first = {at: each.day_first for at, each in features.items() if each.is_date}
        self._numeric = [at for at, each in features.items() if each.is_number]
        self._binary = [index for name in schema.binary if (index := places[name]) is not None]
        self._levels = [at for at, each in features.items() if each.categories[:1] == ("",)]
        self._ticks = [at for at, each in features.items() if each.is_ticks]
        self._spectrum = list(schema.spectrum)
        limits = (
            {}
            if extrapolate or schema.code_limits is None
            else dict(zip(schema.columns, schema.code_limits.tolist(), strict=True))
        )
        self._limits = np.array([limits.get(each.name, NO_LIMITS) for each in schema.features]).T
        self._code_examples: dict[str, float] = {}
        self._gaps = np.zeros(len(features), np.int64)
        self._rows_with_gaps = RowTally(grid.row_word)
        self._empty_rows = RowTally(grid.row_word)
        self._unseen = {book: RowTally(grid.row_word) for book in (*self._codebooks.values(), self._classes)}

    def check_categories(self, values: Floats) -> None:
        for position, codebook in self._codebooks.items():
            codes = values[:, position]
            counts_from_one = "1" in codebook.respelt and "2" in codebook.unseen  # Then 1 may as well be no.
            is_known = (codes >= (position in self._levels)).any() and not counts_from_one
            if not is_known and np.count_nonzero(codes == UNSEEN) >= _ROWS_TO_REFUSE_A_COLUMN:
                raise InputError(
                    f"{self._grid.source}: column {quoted(self._names[position])} has {listed(codebook.unseen)}, and "
                    f"none of the training table's categories, {listed(filter(None, codebook.texts))}. "
                    "Write them as they were in training, or give `extrapolate` if they are all new"
                )

    def read(self, original: Block) -> QueryBlock:
        match = self._match
        lines, columns = block = self._with_truths(blanked(original, self._spellings))
        values = np.zeros((len(lines), len(match.features)))
        values[:, self._numeric] = self._numbers(block, [match.features[position] for position in self._numeric])
        codes = are_codes(values, *self._limits)
        for position in np.flatnonzero(codes.any(axis=0)).tolist():
            self._code_examples[self._names[position]] = values[codes[:, position], position][0]
        values[codes] = np.nan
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
        if match.label is not None:
            if match.weight is not None:
                weights = np.nan_to_num(self._numbers(block, [match.weight])[:, 0], nan=1.0).clip(0)
            found = self._codes(self._classes, columns[match.label], lines)
            labels = np.nan_to_num(np.where(found == UNSEEN, UNSEEN_CLASS, found), nan=NO_LABEL).astype(np.int64)
        if groups := block.cells(match.group):
            groups = tuple(emptied(groups, self._cells.gaps.found_in(groups)))
        kept = {name: list(original.texts(index)) for name, index in self._kept.items()}
        id_column = None if match.id is None else self._grid.id_name(match.id)
        return QueryBlock(
            values, id_column, block.cells(match.id), labels, groups, lines, kept, block.cells(self._subgroup), weights
        )

    def _with_truths(self, block: Block) -> Block:
        """With 1 and 0 for yes and no, in the columns that had only those numbers in training."""
        columns = list(block.columns)
        for index in self._binary:
            if not is_typed(columns[index]) and (words := set(columns[index]) - {"0", "1"}):
                numbers = {word: cell_text(truth(word)) for word in words if word.isalpha() and truth(word) is not None}
                columns[index] = [numbers.get(cell, cell) for cell in columns[index]]
        return Block(block.lines, columns)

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
            remedy = "Correct it, or give it to `na` if it stands for a missing value. Delete a line that is not data"
            numbers = self._cells.numbers(cells, locator, remedy)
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
            raise InputError(f"{place}: a value is missing. Fill it in, or give `missing=impute`")
        gaps[is_empty] = False
        self._gaps += gaps.sum(axis=0)
        self._rows_with_gaps.add(lines[gaps.any(axis=1)])
        self._empty_rows.add(lines[is_empty])

    def report(self) -> None:
        prefix = self._grid.source.prefix
        names = self._names
        self._cells.report()
        if self._code_examples:
            tell(codes_finding(self._code_examples, prefix, "If they are real values, give `extrapolate`."))
        if (rows := self._rows_with_gaps).count:
            found = (
                f"{prefix}The table has {counted(self._gaps.sum(), 'missing value')} in {rows.counted} ({rows.places})."
            )
            action = "They are filled in from the training rows."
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
        if (rows := self._unseen[codebook]).count and (codebook is not self._classes or len(codebook.texts) > 1):
            examples = f"{listed(codebook.unseen)} ({rows.places})"
            found = f"{subject} has a {noun} that training never saw in {rows.counted}: {examples}."
            tell(warning(f"unseen_{noun}", found, columns=(name,)))
