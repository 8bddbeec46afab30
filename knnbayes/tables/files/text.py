"""From a path or standard input to bytes, from bytes to lines of text, and from lines to rows of cells."""

import csv
import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import chardet

from knnbayes.findings import tell, warning
from knnbayes.support.errors import InputError
from knnbayes.tables import limits
from knnbayes.tables.columns.numbers import is_number
from knnbayes.tables.grid import Origin

HEAD_BYTES = 1 << 22
CHUNK_CHARACTERS = 1 << 14
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
GZIP_SIGNATURE = b"\x1f\x8b"
FOREIGN_SIGNATURES = {
    rb"\x89HDF\r\n": "an HDF5 file, such as a model, not a table: check the order of the arguments",
    rb"%PDF-": "a PDF file, not a table: save the data as CSV",
    rb"\x89PNG|\xff\xd8\xff": "an image, not a table",
    rb"\x93NUMPY": "a NumPy array file: save the data as CSV",
    rb"SQLite format 3": "an SQLite database: export the table as CSV",
    rb"RD[AX][23]\n|X\n\0\0\0": "an R data file: save the table with write.csv",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0": "a Stata file: save the data as CSV",
    rb"\$FL[23]|.{40}ASCII SPSS PORT FILE": "an SPSS file: save the data as CSV",
    rb"\0{12}\xc2\xea\x81[\x60\x63]|HEADER RECORD\*{7}LIB": "a SAS file: save the data as CSV",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file: save the data as CSV",
    rb"ARROW1\0|FEA1\0": "a Feather file: save the data as CSV or Parquet",
    rb"\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd": "compressed with xz, bzip2 or zstd: unpack it, or use gzip",
}
Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells without their padding."""
Item = TypeVar("Item")

SAMPLE_ROWS = 1000
_FEWEST_SAMPLE_ROWS = 6
SAMPLE_CHARACTERS = 500_000
_BATCH_LINES = 250
_BATCH_CHARACTERS = 100_000
_QUOTE_AND_PADDING = '" \t\v\f\x1c\x1d\x1e\x1f'
_WIDE_SPACE = "  "
"""The separator of aligned columns whose cells hold single spaces."""
_WIDE_GAP = re.compile(r"\s{2,}")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1e]")
_OTHER_FORMATS = re.compile(r'(?i)\s*(?:(?P<JSON>\{\s*"|\[\s*[\[{])|(?P<HTML><!doctype|<html|<table)|(?P<XML><\?xml))')


@dataclass(frozen=True)
class Source:
    origin: Origin
    head: bytes
    """The first bytes, which `stream` still delivers."""
    stream: BinaryIO


class _Replay(io.RawIOBase):
    """A stream that cannot seek, with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _peek(origin: Origin, stream: BinaryIO, may_seek: bool) -> Source:
    head = stream.read(HEAD_BYTES) + stream.readline(HEAD_BYTES)  # Half a character would mislead chardet.
    if may_seek and stream.seekable():
        stream.seek(0)
        return Source(origin, head, stream)
    return Source(origin, head, cast(BinaryIO, io.BufferedReader(_Replay(head, stream), 1 << 16)))


@contextmanager
def open_source(path: str, is_training: bool) -> Iterator[Source]:
    """Open a file or `-`, unpacking gzip. A failure to read, then or later, becomes an InputError."""
    piped = path == "-"
    origin = Origin("standard input" if piped else path, is_training)
    if piped and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("nothing is piped to standard input: give the table's path in place of -")
    try:
        if not piped and Path(path).is_dir():
            raise InputError(f"{origin} is a folder, not a table: name a file in it")
        with ExitStack() as stack:
            stream = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
            source = _peek(origin, stream, may_seek=not piped)
            if source.head.startswith(GZIP_SIGNATURE):
                unpacked = stack.enter_context(gzip.GzipFile(fileobj=source.stream, mode="rb"))
                source = _peek(origin, cast(BinaryIO, unpacked), may_seek=False)
            for signature, description in FOREIGN_SIGNATURES.items():
                if re.match(signature, source.head):
                    raise InputError(f"{origin} is {description}")
            yield source
    except FileNotFoundError:
        raise InputError(f"{origin}: no such file") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{origin} is a gzip file that is cut short or damaged: copy or pack it again") from None
    except OSError as error:
        raise InputError(f"{origin} cannot be read: {error.strerror or error}") from None


def seekable_stream(source: Source) -> BinaryIO:
    """For the formats that keep their index at the end."""
    if source.stream.seekable():
        return source.stream
    data = io.BytesIO()
    while chunk := source.stream.read(HEAD_BYTES):
        data.write(chunk)
        limits.PIPED_BYTES.check(data.tell(), source.origin)
    data.seek(0)
    return data


@contextmanager
def reader_faults(fault: str) -> Iterator[None]:
    """Whatever a library raises on a file, be it a panic of its compiled code, is a fault of the file."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        raise InputError(f"{fault}: write it again, or save it as CSV") from error


def _encoding(source: Source) -> str:
    guess = chardet.detect(source.head, include_encodings=ENCODINGS, max_bytes=2 * HEAD_BYTES, compat_names=False)
    encoding = guess["encoding"] or "utf-8"
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        return "utf-8"
    found = f"{source.origin.prefix}The file is not UTF-8."
    action = f"It is read as {'Windows-1252 (cp1252)' if encoding == 'cp1252' else encoding}."
    tell(warning("encoding", found, action, "If letters look wrong, name its `encoding`."))
    return encoding


def clean_text(text: str) -> str:
    """Compose accents, and remove the invisible characters that exports leave."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return text.replace("\0", "").replace("\x1a", "")


def read_lines(source: Source, encoding: str | None) -> Iterator[str]:
    encoding = encoding or _encoding(source)
    text = io.TextIOWrapper(source.stream, encoding=encoding, newline=None)
    number = 0
    size = 0
    try:
        while chunk := text.read(CHUNK_CHARACTERS) + text.readline(limits.LINE_LENGTH.most + 1):
            size += len(chunk)
            if source.origin.is_training:  # Only training tables are held whole.
                limits.TRAINING_TEXT.check(size, source.origin)
            if len(chunk) > limits.LINE_LENGTH.most:
                for line_number, line in enumerate(chunk.split("\n"), number + 1):
                    limits.LINE_LENGTH.check(len(line), f"{source.origin}, line {line_number}")
            lines = io.StringIO(clean_text(chunk)).readlines()
            number += len(lines)
            yield from lines
    except UnicodeError:
        raise InputError(
            f"{source.origin} is binary, or is not {encoding} text at or after line {number + 1}: "
            "name its `encoding`, such as cp1252"
        ) from None
    finally:
        if not text.closed:
            text.detach()  # The stream is its owner's to close.


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == _WIDE_SPACE:
        lines = (_WIDE_GAP.sub("\t", line.strip()) + "\n" for line in lines)
        separator = "\t"
    elif separator == " ":
        lines = (line.replace("\t", " ").replace("\xa0", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fitness(lines: list[str], separator: str) -> float:
    """From 0 to 2: high when the separator gives rows of one width, and cells that are numbers."""
    try:
        rows = [row for line in lines for row in _reader([line], separator)]
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    later_rows = rows[len(rows) // 2 :]
    if 2 * sum(len(row) > 1 for row in later_rows) < len(later_rows):
        return 0
    width, count = widths.most_common(1)[0]
    cells = [cell.strip() for row in [row for row in rows if len(row) == width][-20:] for cell in row[:100]]
    if separator == " " and 4 * sum(cell.endswith((",", ";")) for cell in cells) > len(cells):
        return 0
    return count / len(rows) * (1 + sum(not cell or is_number(cell) for cell in cells) / len(cells))


def guess_separator(sample: list[str]) -> str:
    lines = [line for line in sample if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    fitness = {separator: _fitness(lines, separator) for separator in "\t;|, "}
    # Spaces also occur inside cells, and then may split rows evenly by chance. So a rival wins easily, unless it
    # leaves some rows unsplit and finds few numbers.
    rival = max(fitness["\t"], fitness[";"], fitness["|"])
    if rival > fitness[" "] / (3 if rival >= 1 else 2):
        del fitness[" "]
    best = max(fitness, key=fitness.__getitem__) if any(fitness.values()) else ","
    return _WIDE_SPACE if best == " " and _only_wide_gaps_separate(lines) else best


def _only_wide_gaps_separate(lines: list[str]) -> bool:
    widths = {len(_WIDE_GAP.split(line.strip())) for line in lines}
    return len(widths) == 1 and widths != {1} and len({len(line.split()) for line in lines}) > 1


def take_sample(items: Iterator[Item], size_of: Callable[[Item], int], most_size: int, source: Origin) -> list[Item]:
    """The first lines or rows, up to a count or a total size. A blank one has the size 0, and is not counted."""
    sample = []
    filled = 0
    size = 0
    for item in items:
        sample.append(item)
        filled += size_of(item) > 0
        size += size_of(item)
        limits.BLANK_RUN.check(len(sample) - filled, source)
        if filled >= SAMPLE_ROWS or (size > most_size and filled >= _FEWEST_SAMPLE_ROWS):
            break
    return sample


def split_rows(lines: Iterator[str], separator: str | None, source: Origin) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows. A blank line is one empty cell."""
    sample = take_sample(lines, lambda line: len(line.strip()), SAMPLE_CHARACTERS, source)
    _check_is_table("".join(sample)[:10_000], source)
    if sample and (declared := _SEPARATOR_LINE.fullmatch(sample[0])):
        separator = separator or declared[1].replace('"', ",")
        sample[0] = "\n"
    separator = separator or guess_separator(sample)
    return separator, chain.from_iterable(_batches(chain(sample, lines), separator, source))


def _check_is_table(start: str, source: Origin) -> None:
    if 50 * len(_CONTROL_CHARACTERS.findall(start)) > len(start):
        raise InputError(f"{source} is binary, not a table: save the data as CSV")
    if other := _OTHER_FORMATS.match(start):
        raise InputError(f"{source} looks like {other.lastgroup}, not a table: save the data as CSV")


def _batches(lines: Iterator[str], separator: str, source: Origin) -> Iterator[Iterable[Row]]:
    """Lines without quotes or padding only need splitting, which takes half the time."""
    special = set(_QUOTE_AND_PADDING) - {separator}
    start = 1
    blanks = 0
    for first in lines:
        batch = [first, *islice(lines, min(_BATCH_LINES, _BATCH_CHARACTERS // len(first)))]
        text = "".join(batch)
        blanks = blanks + len(batch) if text.isspace() else 0
        limits.BLANK_RUN.check(blanks, source)
        if separator.strip(" ") and text.isascii() and not any(character in text for character in special):
            yield enumerate(map(str.split, text.splitlines(), repeat(separator)), start)
            start += len(batch)
        else:
            rows, start = _parsed(chain(batch, lines), start, start + len(batch), separator, source)
            yield rows


def _parsed(lines: Iterable[str], start: int, end: int, separator: str, source: Origin) -> tuple[list[Row], int]:
    """The rows that begin before line `end`, and the line after them."""
    reader = _reader(lines, separator)
    first_line = start
    rows = []
    try:
        while start < end:
            cells = next(reader)
            after = first_line + reader.line_num
            if after > start + 1 and _has_swallowed_rows(cells, separator):
                raise csv.Error
            rows.append((start, list(map(str.strip, cells)) or [""]))
            start = after
    except csv.Error:
        raise InputError(
            f'{source}, line {start}: a quote (") is not closed, or a cell has more than '
            f"{csv.field_size_limit():,} characters: correct the line, or name the `separator`"
        ) from None
    return rows, start


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """A cell may span lines. If those lines look like rows, an open quote has taken them in."""
    return any(
        len(pieces) >= max(2, len(cells)) and (separator != " " or any(map(is_number, pieces)))
        for cell in cells
        for pieces in (line.split(separator) for line in cell.split("\n")[1:])
    )
