"""The finished replicates of a study, in an SQLite file, so that a killed run can go on."""

import hashlib
import io
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from knnbayes.support.errors import InputError
from knnbayes.version import __version__

Outcome = dict[str, np.ndarray]
_SECONDS_BETWEEN_COMMITS = 0.25


class Checkpoint:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._committed = database, 0.0

    def finished(self) -> dict[int, Outcome]:
        stored = self._database.execute("SELECT number, outcome FROM replicates")
        return {number: dict(np.load(io.BytesIO(outcome))) for number, outcome in stored}

    def add(self, number: int, outcome: dict[str, Any]) -> None:
        content = io.BytesIO()
        np.savez(content, **outcome)
        self._database.execute("INSERT OR REPLACE INTO replicates VALUES (?, ?)", (number, content.getvalue()))
        if time.monotonic() > self._committed + _SECONDS_BETWEEN_COMMITS:
            self._database.commit()
            self._committed = time.monotonic()


def stored_seed(path: Path) -> int | None:
    """The seed of the run that made this checkpoint, if there is one yet."""
    if not path.is_file():
        return None
    with _connected(path) as database:
        study = _study(database, path)
    return int(study[1]) if study else None


@contextmanager
def open_checkpoint(path: Path, study: Any, seed: int) -> Iterator[Checkpoint]:
    """`study` holds all the data and settings of the run, in dataclasses, tuples and arrays."""
    fingerprint = hashlib.sha256(json.dumps([__version__, study], default=_described).encode()).hexdigest()
    with _connected(path) as database:
        earlier = _study(database, path)
        if earlier is None:
            database.execute("BEGIN")
            database.execute("CREATE TABLE study (fingerprint TEXT, seed TEXT)")
            database.execute("CREATE TABLE replicates (number INTEGER PRIMARY KEY, outcome BLOB)")
            database.execute("INSERT INTO study VALUES (?, ?)", (fingerprint, str(seed)))
            database.commit()
        elif earlier[0] != fingerprint:
            raise InputError(
                f"{path} is a checkpoint from other data, settings, seed or version: delete it, or name another file"
            )
        try:
            yield Checkpoint(database)
        finally:
            database.commit()


def _described(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return {part.name: getattr(value, part.name) for part in fields(value)}


def _study(database: sqlite3.Connection, path: Path) -> tuple[str, str] | None:
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if tables not in (set(), {"study", "replicates"}):
        raise InputError(f"{path} is not a knnbayes checkpoint: name another file")
    return database.execute("SELECT fingerprint, seed FROM study").fetchone() if tables else None


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise OSError(0, f"the checkpoint cannot be used: {error}", str(path)) from error
    except (sqlite3.DatabaseError, BadZipFile) as error:
        raise InputError(f"{path} is not a knnbayes checkpoint, or is damaged: name another file") from error
