"""From cells to numbers, in the same way for training and for prediction, and what the user should hear of it."""

import logging
from collections.abc import Sequence

import numpy as np

from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.wording import RowTally, counted, quoted
from knnbayes.tables.grid import Column, Grid, is_typed, texts
from knnbayes.tables.hints import TableFormat
from knnbayes.tables.numbers import Gaps, Locate, NumberReader, Readings, check_magnitudes

log = logging.getLogger(__name__)

_MOST_WILD_COLUMNS = 3


class CellReader:
    def __init__(self, grid: Grid, table_format: TableFormat) -> None:
        self.grid, self.gaps = grid, Gaps(table_format.na)
        self.numbers = NumberReader(
            table_format.decimal or ("." if grid.has_types else None), grid.separator, self.gaps
        )
        self._bounds, self._first_bound = 0, ""
        self._wild: dict[int, tuple[str, RowTally]] = {}

    def read(self, column: Column, locate: Locate) -> Readings:
        if is_typed(column, "biuf"):
            return self.numbers.readings(np.array(column, np.float64))
        return self.numbers.read(texts(column), locate)

    def accept(self, readings: Readings, column: Column, locate: Locate, remedy: str) -> Floats:
        """The values of cells that must all be numbers."""
        if readings.words.any():
            index = int(readings.words.argmax())
            raise self.numbers.refusal(column[index], locate(index), remedy)
        check_magnitudes(readings.values, locate)
        if readings.bounds.any():
            index = int(readings.bounds.argmax())
            self._bounds += int(readings.bounds.sum())
            self._first_bound = self._first_bound or f"{locate(index)}: {quoted(column[index])}"
        return readings.values

    def note_wild(self, wild: Flags, values: Floats, lines: Ints, column: int) -> None:
        if wild.any():
            if column not in self._wild:
                value, place = f"{values[wild][0]:.15g}", self.grid.place(lines[wild][0], column)
                message = (
                    f"{place}: {value} is far outside the rest of its column; if it stands for a gap, give --na {value}"
                )
                self._wild[column] = message, RowTally(self.grid.row_word)
            self._wild[column][1].add(lines[wild])

    def report(self) -> None:
        if self._bounds:
            log.warning(
                f"{self._first_bound} is a limit ({counted(self._bounds, 'such cell')} in all): "
                "<x is read as half the limit, and >x as the limit"
            )
        wild: Sequence[tuple[str, RowTally]] = list(self._wild.values())
        for message, rows in wild[:_MOST_WILD_COLUMNS]:
            log.warning(message + f" ({rows.counted}: {rows.places})" * (rows.count > 1))
        if others := len(wild[_MOST_WILD_COLUMNS:]):
            log.warning(f"{self.grid.source}: cells lie far outside the rest in {counted(others, 'more column')}")
