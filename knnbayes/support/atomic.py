"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_unfinished: set[Path] = set()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only on success. A device or a pipe is simply written to."""
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    _unfinished.add(partial)
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename = str(path) if error.filename in (None, str(partial)) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)
        _unfinished.discard(partial)


def is_stream(path: Path) -> bool:
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or str(path).startswith(("/dev/std", "/dev/fd/"))


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for partial in list(_unfinished):
        partial.unlink(missing_ok=True)
