"""What a user can say about a table. The command line imports this, so it imports no numerical package."""

from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from knnbayes.support.errors import InputError, import_extra

SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
DECIMAL_WORDS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_OUTPUT_FORMATS = ("tsv", "json", "jsonl", "parquet", "xlsx")
_WRITERS = {"parquet": "pyarrow.parquet", "xlsx": "xlsxwriter"}


def output_format(path: Path) -> tuple[str, bool]:
    """The format that a file's name asks for, and whether it is gzipped."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix[1:]
    return suffix if suffix in _OUTPUT_FORMATS else "csv", name.endswith(".gz")


def writer_for(path: Path) -> ModuleType | None:
    """The library that a format needs, if any."""
    module = _WRITERS.get(output_format(path)[0])
    return import_extra(module, "formats", f"writing {path}") if module else None


@dataclass(frozen=True)
class TableFormat:
    """How a file is written. What is None is worked out from the file."""

    separator: str | None = None
    """One character, or its name. A space stands for any run of spaces and tabs."""
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    """A workbook's sheet, by name or by position from 1."""
    transpose: bool = False
    na: tuple[str, ...] = ()
    """More spellings of a gap."""

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = SEPARATOR_WORDS.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator.isalnum() or separator in '"\r\n\0':
                raise InputError(f"`separator` must be tab, space or a character such as ;, not {self.separator!r}")
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            if self.decimal.lower() not in DECIMAL_WORDS:
                raise InputError(f"`decimal` must be point or comma, not {self.decimal!r}")
            object.__setattr__(self, "decimal", DECIMAL_WORDS[self.decimal.lower()])
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(f"`encoding` {self.encoding!r} is unknown: try utf-8, utf-16 or cp1252") from None


@dataclass(frozen=True)
class ColumnRoles:
    """Columns by name or by position from 1. What is not given is worked out from the table."""

    label: str | None = None
    id: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    numeric: tuple[str, ...] = ()
