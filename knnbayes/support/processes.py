"""A pool of worker processes that needs no main guard, and never outlives the process that started it."""

import gc
import logging
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

from knnbayes.support.workers import ONE_BLAS_THREAD

_FRESH_ENVIRONMENT = ONE_BLAS_THREAD | {
    # A user's random.py in the working folder must not stand in for Python's.
    "PYTHONSAFEPATH": "1",
    # After a kill, loky's tracker removes the pool's semaphores, which is nothing to warn of.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}
_ENVIRONMENT_LOCK = threading.Lock()
_logged_in_worker: SimpleQueue[logging.LogRecord] = SimpleQueue()


class ProcessPool:
    """Empty until it is started. Its workers end when it is closed or collected."""

    may_fork = False
    """A fork starts in milliseconds, where a fresh interpreter takes a second. But it copies the locks that other
    threads hold, so only a program that knows all its threads may set this, as the command line does on Linux."""

    def __init__(self) -> None:
        self.size = 0
        self._executor: Any = None
        self._stop: Callable[[], Any] = lambda: None

    def start(self, size: int, fork: bool) -> None:
        """Returns before the workers are ready. Raises BrokenExecutor where processes cannot be started."""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        if multiprocessing.current_process().daemon:
            raise BrokenExecutor("a daemon may start no processes")
        try:
            with _start_method(fork) as context:
                # Nothing is sent down this pipe. It closes when this process ends, in whatever way.
                reader, writer = multiprocessing.Pipe(duplex=False)
                self._executor = ProcessPoolExecutor(size, context, _prepare, (reader, writer if fork else None))
                self._stop = weakref.finalize(self, _kill, self._executor, writer)
                self.size = size
                for _ in range(size):
                    self._executor.submit(int)  # Each call that finds no idle worker starts one.
        except (OSError, ImportError, NotImplementedError) as error:
            raise BrokenExecutor(error) from error

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The future is to be read by `result`."""
        return self._executor.submit(_with_log_records, function, *arguments)

    @staticmethod
    def result(future: Future[Any]) -> Any:
        """What the function returned. What it logged is logged here."""
        value, records = future.result()
        for record in records:
            record.thread = None  # It was no thread of this process.
            logger = logging.getLogger(record.name)
            if logger.isEnabledFor(record.levelno):
                logger.handle(record)
        return value

    def close(self) -> None:
        """Ends the workers at once, even in the middle of a call. The pool can be started again."""
        self._stop()
        self.size = 0


@contextmanager
def _start_method(fork: bool) -> Iterator[Any]:
    """The multiprocessing context, with what the processes started inside the block must inherit."""
    import multiprocessing

    if fork:
        yield multiprocessing.get_context("fork")
        return

    # Unlike the standard "spawn", loky's method does not run the user's script again in each worker.
    from loky.backend import get_context

    with _environment(_FRESH_ENVIRONMENT), _interrupts_blocked():
        yield get_context("loky")


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    with _ENVIRONMENT_LOCK:
        before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name in variables:
                del os.environ[name]
            os.environ.update(before)


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C goes to the workers too, and one that was still importing would print a traceback."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    from loky.backend import resource_tracker as loky_tracker

    # Starting a tracker unblocks the signal, so both are started first.
    resource_tracker.ensure_running()
    loky_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _kill(executor: Any, lifeline: Any) -> None:
    """The executor has no public way to do this before Python 3.14."""
    for process in list(executor._processes.values()):
        process.terminate()
    lifeline.close()
    # Else the executor would wait for ever for the rest of a result that a worker was sending.
    executor._result_queue._writer.close()
    with suppress(RuntimeError):  # Garbage was collected in the executor's own thread, which cannot wait for itself.
        executor.shutdown()


def _prepare(lifeline: Any, inherited_end: Any) -> None:
    """Runs first in each worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # Collecting the parent's objects would copy the memory that a fork shares.
    if inherited_end:
        inherited_end.close()
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    library = logging.getLogger("knnbayes")
    library.handlers = [QueueHandler(_logged_in_worker)]
    library.propagate = False
    library.setLevel(logging.DEBUG)


def _exit_with_parent(lifeline: Any) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)


def _with_log_records(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[logging.LogRecord]]:
    value = function(*arguments)
    return value, [_logged_in_worker.get() for _ in range(_logged_in_worker.qsize())]
