"""Blocks of rows to predict, joined into one table or gathered into their groups."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from knnbayes.design.names import numbered
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.memory import check_memory
from knnbayes.support.messages import RowTally
from knnbayes.tables.queries import NO_LABEL
from knnbayes.tables.schema import QueryBlock


def joined(blocks: Iterable[QueryBlock], bytes_per_row: float, work: str, remedy: str) -> QueryBlock:
    """For work that needs all the rows together. Too many are refused as they come."""
    parts = []
    rows = 0
    for block in blocks:
        parts.append(block)
        rows += len(block.values)
        check_memory(rows * (bytes_per_row + 16 * block.values.shape[1]), f"{work} of {rows:,} rows", remedy)

    def arrays(name: str) -> np.ndarray | None:
        return None if getattr(parts[0], name) is None else np.concatenate([getattr(part, name) for part in parts])

    def texts(name: str) -> tuple[str, ...] | None:
        return None if getattr(parts[0], name) is None else tuple(chain(*(getattr(part, name) for part in parts)))

    return QueryBlock(
        values=np.concatenate([part.values for part in parts]),
        id_column=parts[0].id_column,
        ids=texts("ids"),
        labels=arrays("labels"),
        groups=texts("groups"),
        lines=arrays("lines"),
        subgroup=texts("subgroup"),
        weights=arrays("weights"),
        kept={name: [cell for part in parts for cell in part.kept[name]] for name in parts[0].kept},
    )


@dataclass(frozen=True)
class Cases:
    """What gets an answer: single rows, or groups, whose rows lie together in `values`."""

    values: Floats
    sizes: Ints

    def means(self, function: Callable[[Floats], Floats], most_rows: int) -> Floats:
        """The mean of a function of the rows within each case. It is never given more than `most_rows` at once."""
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        first = function(self.values[:most_rows])
        later = (function(self.values[start : start + most_rows]) for start in range(most_rows, len(owners), most_rows))
        if len(owners) == len(self.sizes):
            return np.concatenate([first, *later])
        totals = np.zeros((len(self.sizes), *first.shape[1:]))
        for number, results in enumerate(chain([first], later)):
            np.add.at(totals, owners[number * most_rows : (number + 1) * most_rows], results)
        return (totals.T / self.sizes).T

    def parts(self, most_cases: int) -> Iterator["Cases"]:
        starts = np.concatenate([[0], np.cumsum(self.sizes)])
        for first in range(0, max(len(self.sizes), 1), most_cases):
            last = min(first + most_cases, len(self.sizes))
            yield Cases(self.values[starts[first] : starts[last]], self.sizes[first:last])


def single_rows(values: Floats) -> Cases:
    return Cases(values, np.ones(len(values), np.int64))


def by_group(block: QueryBlock, column: str) -> tuple[QueryBlock, Cases]:
    """A row for each group, named by it, with the label and the kept cells that all its rows share."""
    if block.groups and block.lines is not None and "" in block.groups:
        raise InputError(
            f"line {block.lines[block.groups.index('')]} has no group, which `per_group` needs: fill it in"
        )
    names = tuple(dict.fromkeys(block.groups or ()))
    units = numbered(block.groups or ())
    firsts = np.unique(units, return_index=True)[1]

    def common(cells: np.ndarray, otherwise: object) -> np.ndarray:
        return np.where(np.bincount(units, cells != cells[firsts][units]) > 0, np.array(otherwise), cells[firsts])

    labels = None if block.labels is None else common(block.labels, NO_LABEL)
    kept = {name: common(np.array(cells, object), "").tolist() for name, cells in block.kept.items() if name != column}
    rows = QueryBlock(block.values[firsts], column, names, labels, names, kept=kept)
    return rows, Cases(block.values[np.argsort(units, kind="stable")], np.bincount(units))


def add_rows(tally: RowTally, block: QueryBlock, chosen: Flags, rows_before: int) -> None:
    """By their ids if they have any, and else by their lines."""
    rows = np.flatnonzero(chosen)
    if block.ids:
        tally.word = "group" if block.ids is block.groups else "id"
        tally.add([block.ids[row] for row in rows])
    else:
        tally.add(rows_before + rows + 1 if block.lines is None else block.lines[rows])
