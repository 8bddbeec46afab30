"""From a path or standard input to bytes, and from bytes to lines of text."""

import gzip
import io
import logging
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import chardet

from knnbayes.support.errors import InputError
from knnbayes.tables import limits

log = logging.getLogger(__name__)

HEAD_BYTES = 1 << 22
CHUNK_CHARACTERS = 1 << 14
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_CONTROL_BYTES = bytes([*range(1, 9), 11, 12, *range(14, 32), 127])
"""They tell nothing of the encoding, and exports leave them in text."""
GZIP_SIGNATURE = b"\x1f\x8b"
FOREIGN_SIGNATURES = {
    b"\x89HDF\r\n": "an HDF5 file, such as a model, not a table: check the order of the arguments",
    b"%PDF-": "a PDF file, not a table: save the data as CSV",
    b"\x89PNG": "an image, not a table",
    b"\xff\xd8\xff": "an image, not a table",
    b"\x93NUMPY": "a NumPy array file: save the data as CSV",
    b"SQLite format 3": "an SQLite database: export the table as CSV",
    b"RDX3\n": "an R data file: save the table with write.csv",
    b"X\n\0\0\0": "an R data file: save the table with write.csv",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
}


@dataclass(frozen=True)
class Source:
    name: str
    head: bytes
    """The first bytes, which `stream` still delivers."""
    stream: BinaryIO


class _Replay(io.RawIOBase):
    """A stream that cannot seek, with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _peek(name: str, stream: BinaryIO, may_seek: bool) -> Source:
    head = stream.read(HEAD_BYTES)
    if may_seek and stream.seekable():
        stream.seek(0)
        return Source(name, head, stream)
    return Source(name, head, cast(BinaryIO, io.BufferedReader(_Replay(head, stream), 1 << 16)))


@contextmanager
def open_source(path: str | Path) -> Iterator[Source]:
    """Open a file or `-`, unpacking gzip. A failure to read, then or later, becomes an InputError."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if piped and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("nothing is piped to standard input: give the table's path in place of -")
    try:
        if not piped and Path(path).is_dir():
            raise InputError(f"{name} is a folder, not a table: name a file in it")
        with ExitStack() as stack:
            stream = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
            source = _peek(name, stream, may_seek=not piped)
            if source.head.startswith(GZIP_SIGNATURE):
                unpacked = stack.enter_context(gzip.GzipFile(fileobj=source.stream, mode="rb"))
                source = _peek(name, cast(BinaryIO, unpacked), may_seek=False)
            for signature, description in FOREIGN_SIGNATURES.items():
                if source.head.startswith(signature):
                    raise InputError(f"{name} is {description}")
            yield source
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{name} is a gzip file that is cut short or damaged: copy or pack it again") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}") from None


def seekable_stream(source: Source) -> BinaryIO:
    """For the formats that keep their index at the end."""
    if source.stream.seekable():
        return source.stream
    data = io.BytesIO()
    while chunk := source.stream.read(HEAD_BYTES):
        data.write(chunk)
        limits.PIPED_BYTES.check(data.tell(), source.name)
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
    found = chardet.detect(
        source.head.translate(None, _CONTROL_BYTES),
        include_encodings=ENCODINGS,
        max_bytes=HEAD_BYTES,
        compat_names=False,
    )
    if found["encoding"] in (None, "ascii", "utf-8", "utf-8-sig"):
        return "utf-8"
    name = "Windows-1252 (cp1252)" if found["encoding"] == "cp1252" else found["encoding"]
    log.warning(f"{source.name} is not UTF-8, and is read as {name}; if letters look wrong, name its --encoding")
    return str(found["encoding"])


def clean_text(text: str) -> str:
    """Compose accents, and remove the invisible characters that exports leave."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return text.replace("\0", "").replace("\x1a", "")


def read_lines(source: Source, encoding: str | None, size_limit: limits.Limit | None) -> Iterator[str]:
    encoding = encoding or _encoding(source)
    text = io.TextIOWrapper(source.stream, encoding=encoding, newline=None)
    longest, number, size = limits.LINE_LENGTH.most, 0, 0
    try:
        while chunk := text.read(CHUNK_CHARACTERS) + text.readline(longest + 1):
            size += len(chunk)
            if size_limit:
                size_limit.check(size, source.name)
            if len(chunk) > longest:
                for line_number, line in enumerate(chunk.split("\n"), number + 1):
                    limits.LINE_LENGTH.check(len(line), f"{source.name}, line {line_number}")
            lines = io.StringIO(clean_text(chunk)).readlines()
            number += len(lines)
            yield from lines
    except UnicodeError:
        raise InputError(
            f"{source.name} is binary, or is not {encoding} text at or after line {number + 1}: "
            "name its --encoding, such as cp1252"
        ) from None
    finally:
        if not text.closed:
            text.detach()  # The stream is its owner's to close.
