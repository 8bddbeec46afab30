"""Any table as named columns, in blocks of rows. From here on, files and data frames share all code."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from knnbayes.support.arrays import Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted
from knnbayes.tables import limits

LABEL_NAMES = ("class", "label", "target")
ID_NAMES = frozenset({"id", "rowid", "rowname", "rownames", "unnamed:0", "indexlevel0"})
ID_ENDING = re.compile(r"[ _.\-](?i:id)$|[a-z](?:Id|ID)$|^(?i:id)[ _.\-]")
BLOCK_ROWS = 4096
BLOCK_CELLS = 500_000

Column = Sequence[str] | np.ndarray
"""Cells as text, or as an array of numbers or booleans where the source has types."""


def name_key(name: str) -> str:
    """The same for `Sepal.Length`, `sepal length` and `SepalLength`, and for `400` and `400.0`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    if re.fullmatch(r"-?[0-9]{1,15}([.,][0-9]+)?", name):
        return repr(float(name.replace(",", ".")))
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s._\-]+", "_", name))


def r_name(name: str) -> str:
    """What R's `make.names` makes of a name, as `read.csv` does unasked: `X2.h..mg.` of `2 h (mg)`."""
    return re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else "X" + name)


@dataclass(frozen=True)
class Origin:
    """Where a table comes from. In a refusal it prints as its name."""

    name: str
    is_training: bool = False

    def __str__(self) -> str:
        return self.name

    @property
    def prefix(self) -> str:
        """What a finding starts with. Those of a training table are stored in the model, so they name no file."""
        return "" if self.is_training else f"{self.name}: "


class Block(NamedTuple):
    lines: Ints
    columns: Sequence[Column] | np.ndarray

    def texts(self, column: int) -> Sequence[str]:
        return texts(self.columns[column])

    def cells(self, column: int | None) -> tuple[str, ...] | None:
        """The text of a column that the table may lack."""
        return None if column is None else tuple(self.texts(column))


@dataclass(frozen=True)
class Declared:
    """The roles that a source states for its columns, by index. The user's options come first."""

    label: int | None = None
    ids: tuple[int, ...] = ()
    dropped: frozenset[int] = frozenset()
    categorical: frozenset[int] = frozenset()
    features: frozenset[int] = frozenset()
    """Numbers or dates that are features whatever they look like."""
    factors: frozenset[int] = frozenset()
    """Columns that are text even if they hold numbers, as a data frame's categoricals are."""
    weight: int | None = None


@dataclass(frozen=True)
class Grid:
    source: Origin
    header: tuple[str, ...]
    """One entry for each column: "" if it has no name."""
    blocks: Iterator[Block]
    has_header: bool = True
    has_types: bool = False
    """Whether columns come as arrays. Such a source gives a training table as one block."""
    separator: str | None = None
    row_word: str = "row"
    """What `Block.lines` counts: lines, rows, or the columns of a transposed file."""
    declared: Declared = field(default_factory=Declared)
    passed: Mapping[int, Any] = field(default_factory=dict)
    """The columns that a program passed, by index and with their own types. A file has none."""
    units: tuple[str, ...] = ()
    """The cells of the header below its first row."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name or f"column_{position}" for position, name in enumerate(self.header, 1))

    def id_name(self, column: int) -> str:
        """The name of an id column in the output. R and pandas leave theirs unnamed."""
        return "id" if self.has_header and not self.header[column] and "id" not in self.header else self.names[column]

    def address(self, line: int, column: int) -> str:
        """Such as `line 3, column 'x'`."""
        name = quoted(self.header[column]) if self.header[column] else column + 1
        return f"{self.row_word} {line}, {'row' if self.row_word == 'column' else 'column'} {name}"

    def place(self, line: int, column: int) -> str:
        """The address with the table's name, for a refusal."""
        return f"{self.source}, {self.address(line, column)}"

    def find(self, wanted: str, option: str) -> int:
        """The index of the column that an option names: by its name, a loose spelling of it, or its position from 1."""
        wanted = unicodedata.normalize("NFC", str(wanted).strip())
        subject = f"{self.source}: {option} {quoted(wanted)}"
        position = int(wanted) if re.fullmatch(r"[0-9]{1,9}", wanted) else 0
        matches = [index for index, name in enumerate(self.names) if name == wanted]
        if not matches and 1 <= position <= len(self.names):
            return position - 1
        matches = matches or [index for index, name in enumerate(self.names) if name_key(name) == name_key(wanted)]
        if len(matches) > 1:
            raise InputError(f"{subject} fits several columns. Give the column's position, counting from 1")
        if matches:
            return matches[0]
        if nearest := difflib.get_close_matches(wanted, self.names, n=1):
            raise InputError(f"{subject} is not a column; did you mean {quoted(nearest[0])}?")
        raise InputError(f"{subject} is not a column; its {len(self.names):,} columns are {listed(self.names)}")

    def find_if_given(self, wanted: str | None, option: str) -> int | None:
        return None if wanted is None else self.find(wanted, option)

    def find_all(self, wanted: Sequence[str], option: str) -> list[int]:
        """Each entry is one column, or several with commas between them."""
        parts = [part for entry in wanted for part in ([entry] if entry in self.names else str(entry).split(","))]
        return list(dict.fromkeys(self.find(part, option) for part in parts))

    def kept_columns(self, keep: Sequence[str], id_column: int | None) -> dict[str, int]:
        """The columns that `keep` names, by their names in the output, where the id already stands."""
        everything = "all" in keep and "all" not in self.names
        kept: dict[str, int] = {}
        for index in range(len(self.names)) if everything else self.find_all(keep, "`keep`"):
            if index != id_column:
                name = self.names[index]
                kept[f"{name}_{index + 1}" if name in kept else name] = index
        return kept

    def whole(self) -> Block:
        """All rows. Text is held in one array, which takes a quarter of the memory of Python's strings."""
        blocks = []
        rows = 0
        for lines, columns in self.blocks:
            rows += len(lines)
            limits.check_size(rows, len(columns), self.source)
            blocks.append((lines, columns if self.has_types else np.array(columns, np.dtypes.StringDType())))
        if not rows:
            raise InputError(f"{self.source} has a header but no rows of data")
        if len(blocks) == 1:
            return Block(*blocks[0])
        all_lines, parts = zip(*blocks, strict=True)
        return Block(np.concatenate(all_lines), np.concatenate(parts, axis=1))


@dataclass(frozen=True)
class Locator:
    """Tells a user where a cell is, from its index among the cells of some columns laid end to end."""

    grid: Grid
    lines: Ints
    columns: Sequence[int]

    def address(self, cell: int) -> str:
        position, row = divmod(cell, len(self.lines))
        return self.grid.address(self.lines[row], self.columns[position])

    def place(self, cell: int) -> str:
        return f"{self.grid.source}, {self.address(cell)}"

    def name(self, cell: int) -> str:
        return self.grid.names[self.columns[cell // len(self.lines)]]


def block_rows(width: int) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(1, width)))


def is_typed(column: Column, kinds: str = "biuf") -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in kinds


def cell_text(value: object) -> str:
    """A typed value as a person would type it."""
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    return str(value)


def texts(column: Column) -> Sequence[str]:
    if not isinstance(column, np.ndarray):
        return column
    return list(map(cell_text, column.tolist())) if is_typed(column) else column.tolist()


def each_cell(read: Callable[[str], Any], cells: Sequence[str], kind: type = float) -> np.ndarray:
    """An array of what `read` makes of the cells. It is called once for each distinct one, in their order."""
    return np.fromiter(map(cache(read), cells), kind, len(cells))
