"""Which columns of a training table are the label, the group, the id and the candidates for features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from knnbayes.support.errors import InputError
from knnbayes.support.wording import listed, quoted
from knnbayes.tables.grid import (
    ID_ENDING,
    ID_NAMES,
    LABEL_NAMES,
    Block,
    Grid,
    find_column,
    find_columns,
    name_key,
    texts,
)
from knnbayes.tables.hints import ColumnRoles


@dataclass(frozen=True)
class Assignment:
    label: int
    group: int | None
    ids: list[int]
    """The columns that the user, the source or their names make ids. The first is the one that is written out."""
    candidates: list[int]
    categorical: set[int]
    numeric: set[int]
    """Features whatever they look like."""
    demanded: set[int]
    """Those of them that the user says are numbers or dates."""
    dropped: set[int]
    blank: set[int]
    """Columns with neither name nor values, as stray separators leave."""


def assign_roles(grid: Grid, roles: ColumnRoles, table: Block) -> Assignment:
    names, source, declared = grid.names, grid.source, grid.declared
    single = {"--label": roles.label, "--id": roles.id, "--group": roles.group}
    several = {"--drop": roles.drop, "--numeric": roles.numeric, "--categorical": roles.categorical}
    given = {
        option: set() if name is None else {find_column(names, name, option, source)} for option, name in single.items()
    }
    given |= {option: set(find_columns(names, wanted, option, source)) for option, wanted in several.items()}
    for first, second in combinations(given, 2):
        if (both := given[first] & given[second]) and (second != "--categorical" or first == "--numeric"):
            raise InputError(f"{source}: column {quoted(names[min(both)])} is given to both {first} and {second}")
    label, given_id, group = (min(given[option], default=None) for option in single)
    spoken_for = set().union(*given.values())
    if label is None and declared.label not in spoken_for - given["--categorical"]:
        label = declared.label

    dropped = given["--drop"] | (declared.dropped - spoken_for)
    blank = {index for index, name in enumerate(grid.header) if not name and not any(texts(table.columns[index]))}
    _check_distinct_names(grid, dropped | blank)
    taken = dropped | blank | {label, given_id, group}
    free = [index for index in range(len(names)) if index not in taken]
    numeric = given["--numeric"] | (declared.features - spoken_for)
    ids = [index for index in declared.ids if index in free and index not in spoken_for]
    undecided = (index for index in free if not (index in spoken_for or index in numeric or index in ids))
    ids += sorted(
        (index for index in undecided if _is_named_as_id(grid, index, table)),
        key=lambda index: name_key(names[index]) != "id",
    )
    free = [index for index in free if index not in ids]
    if label is None:
        label = _default_label(grid, [index for index in free if index not in given["--numeric"]])
    return Assignment(
        label,
        group,
        ids if given_id is None else [given_id, *ids],
        [index for index in free if index != label],
        given["--categorical"] | (declared.categorical - spoken_for),
        numeric,
        given["--numeric"],
        dropped,
        blank,
    )


def _check_distinct_names(grid: Grid, ignored: set[int]) -> None:
    counts = Counter(name for index, name in enumerate(grid.names) if index not in ignored)
    for name, count in counts.items():
        if count > 1:
            first, second, *_ = (position for position, other in enumerate(grid.names, 1) if other == name)
            raise InputError(
                f"{grid.source}: columns {first} and {second} are both named {quoted(name)}: rename one, leave one out "
                f"with --drop {second}, give --no-header if the first row is data, "
                "or give --transpose if the samples are columns"
            )


def _is_named_as_id(grid: Grid, index: int, table: Block) -> bool:
    name = grid.header[index]
    if name_key(name) in ID_NAMES or (grid.has_header and index == 0 and not name):
        return True
    if ID_ENDING.search(name) or (grid.has_header and not name):
        cells = texts(table.columns[index])
        return len(set(cells)) > 0.9 * len(cells) and not any("." in cell or "," in cell for cell in cells)
    return False


def _default_label(grid: Grid, free: Sequence[int]) -> int:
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
