"""Standard error: notes and warnings. Users' text is never read as markup or as terminal controls."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    """The text on one line, with its control characters spelt out."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str) -> None:
    # The work goes on when the reader of these notes has left, or their disk is full.
    with suppress(OSError):
        print(visible(text), file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Show what the library logs."""
    logger = logging.getLogger("knnbayes")
    handler = _Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
