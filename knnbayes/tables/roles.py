"""Which columns of a training table are the label, the id and the candidates for features."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.wording import listed, quoted
from knnbayes.tables.grid import Grid
from knnbayes.tables.hints import ColumnRoles
from knnbayes.tables.names import COUNTER_NAMES, ID_ENDING, ID_NAMES, LABEL_NAMES, find_column, name_key
from knnbayes.tables.numbers import GAPS

log = logging.getLogger(__name__)

ROWS_TO_RULE_OUT_CHANCE = 20


@dataclass(frozen=True)
class Assignment:
    label: int
    ids: list[int]
    """The columns that the user or their names make ids. The first is the one that is written out."""
    candidates: list[int]
    categorical: set[int]
    dropped: set[int]
    blank: set[int]
    """Columns with neither name nor values, as stray separators leave."""


def _find_all(grid: Grid, wanted: Sequence[str], option: str) -> set[int]:
    """Each entry is one column, or several with commas between them."""
    parts = [part for entry in wanted for part in ([entry] if entry in grid.names else str(entry).split(","))]
    return {find_column(grid.names, part, option, grid.source) for part in parts}


def assign_roles(grid: Grid, roles: ColumnRoles, column: Callable[[int], list[str]]) -> Assignment:
    names, source = grid.names, grid.source
    label = None if roles.label is None else find_column(names, roles.label, "--label", source)
    given_id = None if roles.id is None else find_column(names, roles.id, "--id", source)
    dropped = _find_all(grid, roles.drop, "--drop")
    categorical = _find_all(grid, roles.categorical, "--categorical")
    for index, option in ((label, "--label"), (given_id, "--id")):
        if index is not None and (index in dropped or label == given_id):
            other = "--drop" if index in dropped else "--id"
            raise InputError(f"{source}: column {quoted(names[index])} is given to both {option} and {other}")

    blank = {index for index, name in enumerate(grid.header) if not name and not any(column(index))}
    taken = dropped | blank | {label, given_id}
    free = [index for index in range(len(names)) if index not in taken]
    _check_distinct_names(grid, dropped | blank)
    named_ids = [index for index in free if index not in categorical and _is_named_as_id(grid, index, column)]
    named_ids.sort(key=lambda index: name_key(names[index]) != "id")
    free = [index for index in free if index not in named_ids]
    if label is None:
        label = _default_label(grid, free)
    ids = named_ids if given_id is None else [given_id, *named_ids]
    return Assignment(label, ids, [index for index in free if index != label], categorical, dropped, blank)


def _check_distinct_names(grid: Grid, ignored: set[int]) -> None:
    counts = Counter(name for index, name in enumerate(grid.names) if index not in ignored)
    for name, count in counts.items():
        if count > 1:
            first, second, *_ = (position for position, other in enumerate(grid.names, 1) if other == name)
            raise InputError(
                f"{grid.source}: columns {first} and {second} are both named {quoted(name)}: rename one, "
                f"leave one out with --drop {second}, or give --no-header if the first row is data"
            )


def _is_named_as_id(grid: Grid, index: int, column: Callable[[int], list[str]]) -> bool:
    name = grid.header[index]
    if name_key(name) in ID_NAMES or (grid.has_header and index == 0 and not name):
        return True
    if ID_ENDING.search(name) or (grid.has_header and not name):
        cells = column(index)
        return len(set(cells)) > 0.9 * len(cells) and not any("." in cell or "," in cell for cell in cells)
    return False


def _default_label(grid: Grid, free: list[int]) -> int:
    if not free:
        raise InputError(f"{grid.source} has no column left for the label: name it with --label")
    keys = {index: name_key(grid.names[index]) for index in free}
    named = [index for wanted in LABEL_NAMES for index in free if keys[index] == wanted]
    if len(named) > 1:
        raise InputError(
            f"{grid.source}: any of {listed(grid.names[index] for index in named)} could be the label: "
            "name it with --label"
        )
    return named[0] if named else free[-1]


def is_text_id(cells: Sequence[str]) -> bool:
    """Text that differs on every row, or in a longer table on nearly every row."""
    count = len(set(cells) - GAPS)
    return count == len(cells) or (len(cells) >= ROWS_TO_RULE_OUT_CHANCE and count > 0.9 * len(cells))


def is_row_counter(grid: Grid, index: int, values: Floats) -> bool:
    """Whether a column of numbers is an id. Counting up is not enough, as a dose or a day may do that."""
    name = grid.header[index]
    is_long = len(values) >= ROWS_TO_RULE_OUT_CHANCE
    counts_up = values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    if counts_up and (name_key(name) in COUNTER_NAMES if name else is_long and index == 0):
        return True
    if is_long and (counts_up or ID_ENDING.search(name) or (index == 0 and not name and _are_serials(values))):
        log.warning(
            f"{grid.source}: column {quoted(grid.names[index])} is used as a feature but looks like an id; "
            f"if it is one, give --id {index + 1}"
        )
    return False


def _are_serials(values: Floats) -> bool:
    return bool((values == np.round(values)).all()) and len(np.unique(values)) > 0.9 * len(values)
