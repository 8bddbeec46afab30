"""Keeping the warnings that the library logs, so that a model file or a report can repeat them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from sys import maxsize
from threading import get_ident


@contextmanager
def captured_warnings() -> Iterator[list[str]]:
    """A list that, on leaving, holds this thread's warnings. They are shown as they would have been."""
    library = logging.getLogger("knnbayes")
    warnings: list[str] = []
    handler = BufferingHandler(maxsize)
    handler.setLevel(logging.WARNING)
    # Python falls back on printing warnings only while a logger has no handler at all.
    added = [handler] + ([logging.lastResort] if logging.lastResort and not library.hasHandlers() else [])
    for each in added:
        library.addHandler(each)
    try:
        yield warnings
    finally:
        for each in added:
            library.removeHandler(each)
        warnings += [record.getMessage() for record in handler.buffer if record.thread == get_ident()]
