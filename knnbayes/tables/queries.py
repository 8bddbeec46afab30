"""Read a table to predict, a block at a time."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, listed, quoted
from knnbayes.tables.categories import UNSEEN, Codebook
from knnbayes.tables.grid import Grid, open_grid
from knnbayes.tables.head import Expected
from knnbayes.tables.hints import TableFormat
from knnbayes.tables.matching import Match, match_columns
from knnbayes.tables.names import name_key
from knnbayes.tables.numbers import check_magnitudes
from knnbayes.tables.schema import QueryBlock, Schema

log = logging.getLogger(__name__)

NO_LABEL = -1
UNSEEN_CLASS = -2


def read_queries(
    source: str | Path,
    schema: Schema,
    table_format: TableFormat = TableFormat(),  # noqa: B008
    id_column: str | None = None,
    missing: str = "impute",
) -> Iterator[QueryBlock]:
    """Every row of a file, or of `-` for standard input, in order. A table without rows gives one empty block."""
    if missing not in ("impute", "error"):
        raise InputError(f"--missing must be impute or error here, as every row gets a prediction, not {missing!r}")
    expected = Expected(
        name_keys=frozenset(name_key(feature.name) for feature in schema.features),
        categories=frozenset(chain(schema.classes, *(feature.categories for feature in schema.features))),
    )
    with open_grid(source, table_format, expected) as grid:
        blocks = grid.blocks()
        first = next(blocks, ((), ()))
        reader = _BlockReader(grid, schema, match_columns(grid, schema, id_column, first[1]), missing)
        for lines, rows in chain([first], blocks):
            yield reader.read(lines, rows)
    reader.report()


class _BlockReader:
    def __init__(self, grid: Grid, schema: Schema, match: Match, missing: str) -> None:
        self._grid, self._match, self._missing = grid, match, missing
        self._classes = Codebook(schema.classes)
        self._codebooks = {
            position: Codebook(feature.categories)
            for position, feature in enumerate(schema.features)
            if feature.categories
        }
        self._numeric = [position for position in range(len(schema.features)) if position not in self._codebooks]
        self._gaps = self._rows_with_gaps = self._rows_without_values = 0

    def read(self, lines: Sequence[int], rows: Sequence[list[str]]) -> QueryBlock:
        match = self._match
        values = np.empty((len(rows), len(match.features)))
        values[:, self._numeric] = self._numbers(lines, rows)
        for position, codebook in self._codebooks.items():
            values[:, position] = codebook.encode([row[match.features[position]] for row in rows])
        self._count_gaps(values, lines)
        labels = None if match.label is None else self._labels([row[match.label] for row in rows])
        if match.id is None:
            return QueryBlock(values, labels=labels)
        return QueryBlock(values, self._grid.id_name(match.id), tuple(row[match.id] for row in rows), labels)

    def _numbers(self, lines: Sequence[int], rows: Sequence[list[str]]) -> Floats:
        columns = [self._match.features[position] for position in self._numeric]
        cells = [row[column] for row in rows for column in columns]

        def locate(index: int) -> str:
            row, position = divmod(index, len(columns))
            return self._grid.place(lines[row], columns[position])

        numbers = self._grid.numbers
        numbers.learn_decimal(cells)
        values, is_word = numbers.read(cells, locate)
        if is_word.any():
            index = int(is_word.argmax())
            raise numbers.refusal(cells[index], locate(index), "correct it, or leave the cell empty")
        check_magnitudes(values, locate)
        return values.reshape(len(rows), len(columns))

    def _labels(self, cells: list[str]) -> Ints:
        codes = self._classes.encode(cells)
        return np.where(np.isnan(codes), NO_LABEL, np.where(codes == UNSEEN, UNSEEN_CLASS, codes)).astype(np.int64)

    def _count_gaps(self, values: Floats, lines: Sequence[int]) -> None:
        gaps = np.isnan(values)
        if self._missing == "error" and gaps.any():
            row, position = divmod(int(gaps.argmax()), gaps.shape[1])
            place = self._grid.place(lines[row], self._match.features[position])
            raise InputError(f"{place}: a value is missing: fill it in, or give --missing impute")
        self._gaps += int(gaps.sum())
        self._rows_with_gaps += int(gaps.any(axis=1).sum())
        self._rows_without_values += int(gaps.all(axis=1).sum())

    def report(self) -> None:
        source = self._grid.source
        if self._gaps:
            count, rows = counted(self._gaps, "missing value"), counted(self._rows_with_gaps, "row")
            log.info(f"{source}: {count} in {rows} filled from the training rows")
        if self._rows_without_values:
            log.warning(f"{source}: every feature is missing in {counted(self._rows_without_values, 'row')}")
        for position, codebook in self._codebooks.items():
            if codebook.unseen_count:
                log.warning(
                    f"{source}: column {quoted(self._grid.names[self._match.features[position]])} has a category that "
                    f"training never saw in {counted(codebook.unseen_count, 'row')}: {listed(codebook.unseen_examples)}"
                )
        if self._classes.unseen_count:
            log.warning(
                f"{source}: the label is a class that training never saw in "
                f"{counted(self._classes.unseen_count, 'row')}: {listed(self._classes.unseen_examples)}"
            )
