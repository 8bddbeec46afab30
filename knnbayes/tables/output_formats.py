"""The formats that results are written in. The command line imports this, so it imports no numerical package."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from knnbayes.support.atomic import replacing
from knnbayes.support.errors import import_extra

_WRITERS = {"parquet": "pyarrow.parquet", "xlsx": "xlsxwriter"}


def output_format(path: Path) -> str:
    """The suffix that names a file's format, before any .gz, and without its dot."""
    return Path(path.name.lower().removesuffix(".gz")).suffix[1:]


@contextmanager
def output_stream(path: Path) -> Iterator[Any]:
    """The file appears whole or not at all. It is gzipped if its name asks, and then holds no name or time."""
    is_packed = path.suffix.lower() == ".gz"
    with replacing(path) as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) if is_packed else nullcontext(raw) as file:
        yield file


def writer_for(path: Path) -> ModuleType | None:
    """The library that a format needs, if any."""
    module = _WRITERS.get(output_format(path))
    return import_extra(module, "formats", f"writing {path}") if module else None
