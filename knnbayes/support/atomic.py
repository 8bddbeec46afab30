"""Files that appear whole or not at all."""

import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

_unfinished: dict[Path, io.FileIO | None] = {}
"""Each file that is being written, with its handle once it is open."""
_sources: dict[Path, list[os.stat_result]] = {}


def keep_as_private(path: Path, sources: Iterable[str | os.PathLike[str] | None]) -> None:
    """If `replacing` makes a new file at `path`, nobody can read it who cannot read all these files."""
    for source in sources:
        if source and Path(source).is_file():
            _sources.setdefault(path.resolve(), []).append(Path(source).stat())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only on success. A device or a pipe is simply written to."""
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    _unfinished[partial] = None
    try:
        with partial.open("xb") as file:
            _unfinished[partial] = cast(io.FileIO, file.raw)
            if target.exists():
                shutil.copymode(target, partial)
            else:
                _narrow(partial, _sources.pop(target, []))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)  # Once it is closed: Windows neither moves nor deletes an open file.
    except OSError as error:
        error.filename = str(path) if error.filename in (None, str(partial)) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)
        del _unfinished[partial]


def _narrow(path: Path, sources: list[os.stat_result]) -> None:
    """Another group than the source's gets only what the source allows everyone."""
    own = path.stat()
    mode = own.st_mode & 0o777
    for source in sources:
        to_others = source.st_mode & stat.S_IROTH
        to_group = source.st_mode & stat.S_IRGRP if source.st_gid == own.st_gid else to_others
        mode &= stat.S_IRWXU | stat.S_IRWXG * bool(to_group) | stat.S_IRWXO * bool(to_others)
    if mode != own.st_mode & 0o777:
        path.chmod(mode)


def is_stream(path: Path) -> bool:
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or str(path).startswith(("/dev/std", "/dev/fd/"))


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for partial, handle in list(_unfinished.items()):
        with suppress(OSError):
            if handle:
                handle.close()
        partial.unlink(missing_ok=True)
