"""Standard error: notes, warnings and progress. Users' text is never read as markup or as terminal controls."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from knnbayes.support.workers import Progress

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
    logger, handler = logging.getLogger("knnbayes"), _Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Progress | None]:
    """One bar that follows the current stage, on a terminal only."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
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

    class CompileNotice(Listener):
        def on_start(self, event: Any) -> None:
            bar.update(task, aside="compiling, on the first run only")

        def on_end(self, event: Any) -> None:
            pass

    with bar, install_listener("numba:compile", CompileNotice()):
        # A signal ends the process without unwinding, so the cursor is never left hidden.
        bar.console.show_cursor(True)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total + 1e-9, aside=""
        )
