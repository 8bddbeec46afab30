"""From a path or standard input to bytes, from bytes to lines of text, and from lines to rows of cells.

An open pipe may have nothing more to give for now. An empty line "", and then the row `PAUSE`, pass that on, so that
every step hands over what it holds.
"""

import codecs
import csv
import gzip
import io
import os
import re
import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, islice, repeat
from pathlib import Path
from select import select
from typing import Any, TypeVar

import chardet
import numpy as np

from knnbayes.findings import tell, warning
from knnbayes.support.errors import InputError
from knnbayes.tables import limits
from knnbayes.tables.columns.numbers import is_number
from knnbayes.tables.grid import Block, Origin, block_rows

HEAD_BYTES = 1 << 22
CHUNK_BYTES = 1 << 14
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
GZIP_SIGNATURE = b"\x1f\x8b"
FOREIGN_SIGNATURES = {
    rb"\x89HDF\r\n": "an HDF5 file, such as a model, not a table. Check the order of the arguments",
    rb"%PDF-": "a PDF file, not a table. Save the data as CSV",
    rb"\x89PNG|\xff\xd8\xff": "an image, not a table",
    rb"\x93NUMPY": "a NumPy array file. Save the data as CSV",
    rb"SQLite format 3": "an SQLite database. Export the table as CSV",
    rb"RD[AX][23]\n|X\n\0\0\0": "an R data file. Save the table with write.csv",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0": "a Stata file. Save the data as CSV",
    rb"\$FL[23]|.{40}ASCII SPSS PORT FILE": "an SPSS file. Save the data as CSV",
    rb"\0{12}\xc2\xea\x81[\x60\x63]|HEADER RECORD\*{7}LIB": "a SAS file. Save the data as CSV",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file. Save the data as CSV",
    rb"ARROW1\0|FEA1\0": "a Feather file. Save the data as CSV or Parquet",
    rb"\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd": "compressed with xz, bzip2 or zstd. Unpack it, or use gzip",
}
Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells without their padding."""
PAUSE: Row = (0, [])
Item = TypeVar("Item")

SAMPLE_ROWS = 1000
_FEWEST_SAMPLE_ROWS = 6
SAMPLE_CHARACTERS = 500_000
_SAMPLE_CELLS = 50_000
_SECONDS_FOR_A_HEAD = 0.05
_BATCH_LINES = 250
_BATCH_CHARACTERS = 100_000
_QUOTE_AND_PADDING = '" \t\v\f\x1c\x1d\x1e\x1f'
_WIDE_SPACE = "  "
"""The separator of aligned columns whose cells hold single spaces."""
_WIDE_GAP = re.compile(r"\s{2,}")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1e]")
_MARKUP = re.compile(r"(?i)\s*(?:(?P<HTML><!doctype|<html|<table)|(?P<XML><\?xml))")
_QUOTED_LINE = re.compile(r'"(?=.*[,;\t])(?:[^"]|"")*+"\s*|\s*')


@dataclass(frozen=True)
class Source:
    origin: Origin
    head: bytes
    """The first bytes, which `stream` still delivers."""
    stream: Any
    pipe: Any
    """The pipe that a table to predict comes through, if any."""


class _Replay(io.RawIOBase):
    """A stream that cannot seek, with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _is_idle(pipe: Any, seconds: float = 0) -> bool:
    return bool(pipe) and not select([pipe], [], [], seconds)[0]


def _peek(origin: Origin, stream: Any, may_seek: bool) -> Source:
    pipe = None if origin.is_training or stream.seekable() or os.name != "posix" else stream
    head = bytearray()
    while chunk := stream.read1(CHUNK_BYTES):
        head += chunk
        if len(head) >= HEAD_BYTES or (b"\n" in head and _is_idle(pipe, _SECONDS_FOR_A_HEAD)):
            break
    if may_seek and stream.seekable():
        stream.seek(0)
    else:
        stream = io.BufferedReader(_Replay(bytes(head), stream))
    return Source(origin, bytes(head), stream, pipe)


@contextmanager
def open_source(path: str, is_training: bool) -> Iterator[Source]:
    """Open a file or `-`, unpacking gzip. A failure to read, then or later, becomes an InputError."""
    piped = path == "-"
    origin = Origin("standard input" if piped else path, is_training)
    if piped and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("nothing is piped to standard input. Give the table's path in place of -")
    try:
        if not piped and Path(path).is_dir():
            raise InputError(f"{origin} is a folder, not a table. Name a file in it")
        with ExitStack() as stack:
            stream = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
            source = _peek(origin, stream, may_seek=not piped)
            if source.head.startswith(GZIP_SIGNATURE):
                unpacked = stack.enter_context(gzip.GzipFile(fileobj=source.stream, mode="rb"))
                source = _peek(origin, unpacked, may_seek=False)
            for signature, description in FOREIGN_SIGNATURES.items():
                if re.match(signature, source.head):
                    raise InputError(f"{origin} is {description}")
            yield source
    except FileNotFoundError:
        raise InputError(f"{origin}: no such file") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{origin} is a gzip file that is cut short or damaged. Copy or pack it again") from None
    except OSError as error:
        raise InputError(f"{origin} cannot be read: {error.strerror or error}") from None


def seekable_stream(source: Source) -> Any:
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
        raise InputError(f"{fault}. Write it again, or save it as CSV") from error


def _encoding(source: Source, usual: str | None) -> str:
    """`usual` is that of the training table. Text that is UTF-8 but for stray bytes is UTF-8, and they are faults."""
    head = source.head[: source.head.rfind(b"\n") + 1 or None]  # Half a character would count as a stray byte.
    guess = chardet.detect(head, include_encodings=ENCODINGS, compat_names=False)["encoding"] or ""
    if guess.startswith("utf-16"):
        return guess
    text = head.decode(errors="surrogateescape")
    strays = len(head) - len(text.encode(errors="ignore"))
    if 2 * strays <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    if usual:
        return usual
    line = re.split("[\udc80-\udcff]", text, maxsplit=1)[0].count("\n") + 1
    found = f"{source.origin.prefix}Line {line} is not UTF-8."
    remedy = "If letters look wrong, name the file's `encoding`."
    tell(warning("encoding", found, "The file is read as Windows-1252 (cp1252).", remedy))
    return "cp1252"


def clean_text(text: str) -> str:
    """Compose accents, and remove the invisible characters that exports leave."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return text.replace("\0", "").replace("\x1a", "")


def read_lines(source: Source, encoding: str | None, usual_encoding: str | None) -> Iterator[str]:
    encoding = encoding or _encoding(source, usual_encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    number = size = 0
    rest = ""
    for chunk in chain(iter(lambda: source.stream.read1(CHUNK_BYTES), b""), [b""]):
        try:
            text = rest + decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            number += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{source.origin}, line {number + 1} has a byte that is not {encoding} text. Correct it, or name "
                "the file's `encoding`, such as cp1252. If the file is binary, save the data as CSV"
            ) from None
        size += len(chunk)
        if source.origin.is_training:  # Only training tables are held whole.
            limits.TRAINING_TEXT.check(size, source.origin)
        if len(text) > limits.LINE_LENGTH.most:
            limits.LINE_LENGTH.check(max(map(len, text.split("\n"))), f"{source.origin} has a line that")
        end = text.rfind("\n") + 1 if chunk else len(text)
        rest = text[end:]
        lines = io.StringIO(clean_text(text[:end])).readlines()
        number += len(lines)
        yield from lines
        if chunk and _is_idle(source.pipe):
            yield ""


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


def guess_separator(sample: list[str], usual: str | None) -> str:
    """`usual` is that of the training table, which may be any character."""
    lines = [line for line in sample if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    fitness = {separator: _fitness(lines, separator) for separator in "\t;|, " + (usual or "")}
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


def take_sample(
    items: Iterator[Item],
    size_of: Callable[[Item], int],
    source: Origin,
    most_size: int = _SAMPLE_CELLS,
    fewest: int = 2,
) -> tuple[list[Item], Iterator[Item]]:
    """The first lines or rows, and the rest. A blank one has the size 0, and is not counted.

    The sample ends at a count, at a total size, or at a pause once it has the `fewest`: a header and a row.
    """
    sample: list[Item] = []
    filled = size = 0
    for item in items:
        if item in ("", PAUSE):
            if filled >= fewest:
                return sample, chain([item], items)
            continue
        sample.append(item)
        filled += size_of(item) > 0
        size += size_of(item)
        limits.BLANK_RUN.check(len(sample) - filled, source)
        if filled >= SAMPLE_ROWS or (size > most_size and filled >= _FEWEST_SAMPLE_ROWS):
            break
    return sample, items


def split_rows(
    lines: Iterator[str], separator: str | None, usual: str | None, source: Origin
) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows. A blank line is one empty cell."""
    sample, lines = take_sample(lines, lambda line: len(line.strip()), source, SAMPLE_CHARACTERS)
    _check_is_table(sample, source)
    if sample and (declared := _SEPARATOR_LINE.fullmatch(sample[0])):
        separator = separator or declared[1].replace('"', ",")
        sample[0] = "\n"
    separator = separator or guess_separator(sample, usual)
    return separator, chain.from_iterable(_batches(chain(sample, lines), separator, source))


def _check_is_table(sample: list[str], source: Origin) -> None:
    start = "".join(sample)[:10_000]
    if 50 * len(_CONTROL_CHARACTERS.findall(start)) > len(start):
        raise InputError(f"{source} is binary, not a table. Save the data as CSV")
    if other := _MARKUP.match(start):
        raise InputError(f"{source} looks like {other.lastgroup}, not a table. Save the data as CSV")
    if start.strip() and all(map(_QUOTED_LINE.fullmatch, sample)):
        raise InputError(
            f"{source} has quotes around each whole line, so every row is one cell. Remove those quotes, or split "
            "the cells with a spreadsheet's Text to Columns and save the file again"
        )


def _batches(lines: Iterator[str], separator: str, source: Origin) -> Iterator[Iterable[Row]]:
    """Lines without quotes or padding only need splitting, which takes half the time."""
    special = set(_QUOTE_AND_PADDING) - {separator}
    start = 1
    blanks = 0
    # `at_hand` has the lines after the first that come before the next pause.
    for first, at_hand in ((line, run) for _, run in groupby(lines, bool) for line in run):
        if not first:
            yield [PAUSE]
            continue
        batch = [first, *islice(at_hand, min(_BATCH_LINES, _BATCH_CHARACTERS // len(first)))]
        text = "".join(batch)
        blanks = blanks + len(batch) if text.isspace() else 0
        limits.BLANK_RUN.check(blanks, source)
        if separator.strip(" ") and text.isascii() and not any(character in text for character in special):
            yield enumerate(map(str.split, text.splitlines(), repeat(separator)), start)
            start += len(batch)
        else:
            whole = chain(batch, at_hand, filter(None, lines))  # A quoted cell may go on after a pause.
            rows, start = _parsed(whole, start, start + len(batch), separator, source)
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
            f"{csv.field_size_limit():,} characters. Correct the line, or name the `separator`"
        ) from None
    return rows, start


def _has_swallowed_rows(cells: list[str], separator: str) -> bool:
    """A cell may span lines. If those lines look like rows, an open quote has taken them in."""
    return any(
        len(pieces) >= max(2, len(cells)) and (separator != " " or any(map(is_number, pieces)))
        for cell in cells
        for pieces in (line.split(separator) for line in cell.split("\n")[1:])
    )


def blocks_of(rows: Iterator[Row], width: int) -> Iterator[Block]:
    """A pause ends a block. Each row's list is let go at once, as thousands would keep the garbage collector busy."""
    for first in filter(PAUSE.__ne__, rows):
        lines = [first[0]]
        cells = first[1].copy()
        for line, more in islice(rows, block_rows(width) - 1):
            if not more:
                break
            lines.append(line)
            cells += more
        yield Block(np.array(lines), [cells[index::width] for index in range(width)])
