"""The largest tables that are read. docs/tables.md lists the same figures."""

from dataclasses import dataclass

from knnbayes.support.errors import InputError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    remedy: str

    def check(self, amount: int, subject: object) -> None:
        if amount > self.most:
            raise InputError(f"{subject} has more than {self.most:,} {self.unit}. {self.remedy}")


ROWS = Limit(10_000_000, "rows", "Train on a sample of them")
COLUMNS = Limit(200_000, "columns", "Each row must be one case, so give `transpose` or keep fewer columns")
CELLS = Limit(100_000_000, "cells", "Train on fewer rows or columns")
CLASSES = Limit(1_000, "classes", "Merge rare classes, or name another column with `label`")
LINE_LENGTH = Limit(16_000_000, "characters", "Check that the file is a table with one row on each line")
BLANK_RUN = Limit(2_000_000, "blank lines in a row", "Remove them")
TRAINING_TEXT = Limit(2_000_000_000, "bytes of text once unpacked", "Train on fewer rows or columns")
WORKBOOK_BYTES = Limit(1_000_000_000, "bytes once unpacked", "Save the sheet as CSV")
EMPTY_SHEET_CELLS = Limit(10_000_000, "empty cells", "Delete the rows and columns beyond the table, or save it as CSV")
PIPED_BYTES = Limit(1_000_000_000, "bytes", "Give a workbook or a Parquet file by its path, not piped or gzipped")
SHEET_ROWS = Limit(1_048_575, "rows", "A workbook holds no more, so write CSV or Parquet")
SHEET_COLUMNS = Limit(16_384, "columns", "A workbook holds no more, so write CSV or Parquet")

LARGEST_MAGNITUDE = 1e100
"""Squares of larger numbers, and sums of them, come close to overflow."""


def check_size(rows: int, columns: int, subject: object) -> None:
    ROWS.check(rows, subject)
    COLUMNS.check(columns, subject)
    CELLS.check(rows * columns, subject)
