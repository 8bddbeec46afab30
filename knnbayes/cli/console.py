"""Standard error: notes, warnings and progress, which is a bar on a terminal and plain lines in a batch job's log.

Users' text is never read as markup or as terminal controls.
"""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from knnbayes.findings import with_flags
from knnbayes.support.workers import Progress

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SILENT_SECONDS = 8.0
"""Work that ends sooner writes no lines."""
_SECONDS_BETWEEN_LINES = 30.0
_SECONDS_FOR_A_RATE = 4.0
"""A stage's first line waits this long for a finished task, so that it can give the time left."""
_SECONDS_BETWEEN_LOOKS = 0.5


def visible(text: str) -> str:
    """The text on one line, with its control characters spelt out."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str) -> None:
    # The work goes on when the reader of these notes has left, or their disk is full.
    with suppress(OSError):
        print(visible(text), file=sys.stderr, flush=True)


def note(text: str) -> None:
    """A line of the command line's own, which --quiet leaves out."""
    logging.getLogger("knnbayes").info(text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + with_flags(record.getMessage()))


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


def progress_display(quiet: bool) -> AbstractContextManager[Progress | None]:
    if quiet:
        return nullcontext()
    return _bar() if sys.stderr.isatty() else _lines()


class _Stage(NamedTuple):
    name: str
    done: int
    total: int
    started: float
    reported: float


class Log:
    """Decides when a line is due, and what it says. Times are seconds since the work began."""

    def __init__(self) -> None:
        self._stage = _Stage("Working", 0, 0, 0.0, 0.0)
        self._written_name = ""
        self._written_at = 0.0

    def note(self, name: str, done: int, total: int, now: float) -> None:
        last = self._stage
        is_same_stage = name == last.name and done >= last.done
        self._stage = _Stage(name, done, total, last.started if is_same_stage else now, now)

    def line(self, now: float) -> str | None:
        name, done, total, started, reported = self._stage
        is_new = name != self._written_name and (done or now - started >= _SECONDS_FOR_A_RATE)
        if now < _SILENT_SECONDS or not (is_new or now - self._written_at >= _SECONDS_BETWEEN_LINES):
            return None
        self._written_name = name
        self._written_at = now
        if not 0 < done < total:
            ending = ": done" if 0 < total == done else ""
            return f"[{_clock(now)}] {name}{ending}"
        projected_end = started + (reported - started) * total / done
        left = max(projected_end - now, 1)
        return f"[{_clock(now)}] {name}: {done / total:.0%}, about {_clock(left)} left in this stage"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


@contextmanager
def _lines() -> Iterator[Progress]:
    """A thread of their own writes them, so that they go on through one long task."""
    log = Log()
    start = time.monotonic()
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(_SECONDS_BETWEEN_LOOKS):
            if line := log.line(time.monotonic() - start):
                say(line)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda stage, done, total: log.note(stage, done, total, time.monotonic() - start)
    finally:
        finished.set()


@contextmanager
def _bar() -> Iterator[Progress]:
    """One bar that follows the current stage."""
    from numba.core.event import Listener, install_listener
    from rich import console, progress

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[aside]}"),
        console=console.Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("Working", total=None, aside="")
    owner = os.getpid()

    class CompileNotice(Listener):
        def on_start(self, event: Any) -> None:
            if os.getpid() == owner:  # In a forked worker, the bar's lock may be held for good.
                bar.update(task, aside="compiling, on the first run only")

        def on_end(self, event: Any) -> None:
            pass

    with bar, install_listener("numba:compile", CompileNotice()):
        # A signal ends the process without unwinding, so the cursor is never left hidden.
        bar.console.show_cursor(True)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total + 1e-9, aside=""
        )
