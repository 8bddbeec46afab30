"""The finished replicates of a study, in an SQLite file, so that a killed run can go on."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import Any
from zipfile import BadZipFile

import numpy as np

from knnbayes.support.errors import InputError
from knnbayes.version import __version__

Outcome = dict[str, np.ndarray]
_SECONDS_BETWEEN_COMMITS = 0.25
_SECONDS_FOR_READERS = 60
_EDITION = 4
"""Raised when tasks come to give other results, so that old and new ones are never mixed."""


class Checkpoint:
    """A thread commits what has finished a few times a second, since a commit can take longer than a task."""

    def __init__(self, database: sqlite3.Connection, pool: ThreadPoolExecutor) -> None:
        stored = database.execute("SELECT number, outcome FROM replicates")
        self._finished = {number: dict(np.load(io.BytesIO(outcome))) for number, outcome in stored}
        self._database = database
        self._closing = Event()
        self._waiting: SimpleQueue[tuple[int, bytes]] = SimpleQueue()
        self._writer = pool.submit(self._write_until_closed)

    def finished(self) -> dict[int, Outcome]:
        return self._finished

    def add(self, number: int, outcome: dict[str, Any]) -> None:
        if self._writer.done():
            self._writer.result()  # Raises what stopped it, such as a full disk.
        content = io.BytesIO()
        np.savez(content, **outcome)
        self._waiting.put((number, content.getvalue()))

    def close(self) -> None:
        self._closing.set()
        self._writer.result()

    def _write_until_closed(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(_SECONDS_BETWEEN_COMMITS)
            if rows := [self._waiting.get() for _ in range(self._waiting.qsize())]:
                self._database.executemany("INSERT OR REPLACE INTO replicates VALUES (?, ?)", rows)
                _commit_and_hold(self._database)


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
    fingerprint = hashlib.sha256(json.dumps([__version__, study], default=_as_json).encode()).hexdigest()
    with _connected(path) as database:
        database.executescript("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE")
        database.execute(f"PRAGMA busy_timeout = {1000 * _SECONDS_FOR_READERS}")
        earlier = _study(database, path)
        if earlier is None:
            database.execute(f"PRAGMA user_version = {_EDITION}")
            database.execute("CREATE TABLE study (fingerprint TEXT, seed TEXT)")
            database.execute("CREATE TABLE replicates (number INTEGER PRIMARY KEY, outcome BLOB)")
            database.execute("INSERT INTO study VALUES (?, ?)", (fingerprint, str(seed)))
            _commit_and_hold(database)
        elif earlier[0] != fingerprint:
            raise InputError(
                f"{path} is a checkpoint from other data, settings, seed or version: delete it, or name another file"
            )
        with ThreadPoolExecutor(1) as pool, closing(Checkpoint(database, pool)) as checkpoint:
            yield checkpoint


def _commit_and_hold(database: sqlite3.Connection) -> None:
    """A job always has a transaction open, which keeps other jobs out and lets readers in."""
    database.commit()
    database.execute("BEGIN IMMEDIATE")


def _as_json(value: Any) -> Any:
    """An array as its shape and checksum, and a dataclass as its fields."""
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return {part.name: getattr(value, part.name) for part in fields(value)}


def _study(database: sqlite3.Connection, path: Path) -> tuple[str, str] | None:
    """The stored fingerprint and seed, or None in a new file."""
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if tables not in (set(), {"study", "replicates"}):
        raise InputError(f"{path} is not a knnbayes checkpoint: name another file")
    if tables and database.execute("PRAGMA user_version").fetchone()[0] != _EDITION:
        raise InputError(
            f"{path} is a checkpoint from another version of knnbayes, whose results differ: "
            "finish it with that version, or name another file"
        )
    return database.execute("SELECT fingerprint, seed FROM study").fetchone() if tables else None


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as database:
            yield database
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(
                f"{path} is in use by another job: wait for it, or give each its own `checkpoint`"
            ) from error
        raise OSError(0, f"the checkpoint cannot be used: {error}", str(path)) from error
    except (sqlite3.DatabaseError, BadZipFile) as error:
        raise InputError(f"{path} is not a knnbayes checkpoint, or is damaged: name another file") from error
