"""The process: signals, errors and exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType

import typer

from knnbayes.cli.app import app
from knnbayes.cli.console import say
from knnbayes.findings import with_flags
from knnbayes.support import pool
from knnbayes.support.atomic import discard_unfinished
from knnbayes.support.errors import InputError
from knnbayes.support.workers import limit_blas_before_it_loads


def main() -> None:
    limit_blas_before_it_loads()
    if sys.platform == "linux":  # The system libraries of macOS do not survive a fork.
        pool.may_fork = True
        os.register_at_fork(after_in_child=_reopen_standard_error)
    # Start-up is mostly imports. Collecting garbage among them is wasted, and so is the coverage tool that numba
    # would load if it found it.
    gc.set_threshold(200_000)
    sys.modules.setdefault("coverage", None)  # type: ignore[arg-type]
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _end_by_signal)
    _stand_in_for_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
    # After an error, threads may be deep in compiled kernels, and an ordinary exit would wait for them.
    os._exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        return app(list(arguments), "knnbayes", standalone_mode=False) or 0
    except SystemExit as stop:
        # Typer exits like this when the reader of a pipe has seen enough, which is no failure.
        return 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    except InputError as error:
        return _fail(with_flags(str(error)), 2)
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        return _fail(" ".join(message.split()), 2) if arguments not in ([], ["simulate"]) else 2
    except MemoryError:
        return _fail("out of memory: use fewer --jobs, or a smaller table", 1)
    except OSError as error:
        return _fail(f"{error.filename or 'the output'}: {with_flags(str(error.strerror or error))}", 1)
    except Exception as error:
        if os.environ.get("KNNBAYES_DEBUG"):
            raise
        return _fail(f"unexpected {type(error).__name__}: {error} (set KNNBAYES_DEBUG=1 for the details)", 1)


def _stand_in_for_closed_streams() -> None:
    """Else notes would be printed among the results, and the next file to be opened would take the stream's number.

    Notes are then lost, while results fail to be written, as they should.
    """
    for name, access, mode in (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, errors="replace"))


def _reopen_standard_error() -> None:
    """At a fork, the thread that shows progress may hold the stream's lock, which the child could then never take."""
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def _fail(message: str, status: int) -> int:
    say(f"Error: {message}")
    return status


def _end_by_signal(number: int, frame: FrameType | None) -> None:
    discard_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
