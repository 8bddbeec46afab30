"""Independent tasks, run on threads, and the limit of one thread on BLAS that leaves the cores to them.

Some BLAS libraries keep one limit for the process, and others, such as those built on OpenMP, one for each thread.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, its tasks done and its tasks in all."""

ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""For the environment of a process that has not loaded NumPy yet. Cores belong to `jobs`, and one thread also makes
BLAS's sums the same on any number of cores."""


def available_cores() -> int:
    """The cores that this process may use, which under a batch scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Each task carries its own random stream, so results never depend on `jobs`."""

    jobs: int = 0
    """Threads to use. With none, tasks run in the calling thread, as they do inside a larger task."""
    progress: Progress | None = None

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], stage: str) -> Iterator[Result]:
        """Yield `task(item)` for each item, in order."""
        self.report(stage, 0, len(items))
        with threads_for(self.jobs) if self.jobs else nullcontext() as threads:
            results = threads.map(task, items) if threads else map(task, items)
            for done, result in enumerate(results, start=1):
                self.report(stage, done, len(items))
                yield result

    def report(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)


INLINE = Workers()


@contextmanager
def threads_for(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Even one job gets a thread, and none is waited for on leaving: inside a kernel it could not answer Ctrl-C."""
    threads = ThreadPoolExecutor(jobs, initializer=_limit_this_thread)
    try:
        yield threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@cache
def _controller() -> ThreadpoolController:
    # Only libraries that are loaded can be limited, and SciPy has a BLAS of its own beside NumPy's.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


class _ProcessLimit:
    """Set by the first of the calls that overlap, and lifted by the last."""

    def __init__(self) -> None:
        self.is_needed = True
        self.callers = 0
        self._lock = threading.Lock()
        self._limiter: Any = None

    def __enter__(self) -> None:
        controller = _controller()
        with self._lock:
            if not self.callers:
                self._limiter = _in_new_thread(lambda: controller.limit(limits=1))
            self.callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self.callers -= 1
            if not self.callers:
                _in_new_thread(self._limiter.restore_original_limits)


def _in_new_thread(action: Callable[[], Any]) -> Any:
    """No caller's own limits change. And while a thread that set a limit lives, threadpoolctl lets no other lift it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


_process_limit = _ProcessLimit()


def limit_blas_before_it_loads() -> None:
    """For a whole program. That spares it loading SciPy's BLAS only to limit it."""
    os.environ.update(ONE_BLAS_THREAD)
    _process_limit.is_needed = "numpy" in sys.modules


def one_blas_thread() -> AbstractContextManager[object]:
    """Sets the limit at once, and lifts it at the end of a `with` block."""
    if not _process_limit.is_needed:
        return nullcontext()
    limits = ExitStack()
    limits.enter_context(_process_limit)
    limits.enter_context(_limit_this_thread())
    return limits


def _limit_this_thread() -> AbstractContextManager[object]:
    """For a worker thread as it starts: extend a limit that is in force to the libraries that keep one per thread."""
    if not _process_limit.callers:
        return nullcontext()
    unlimited = [library["filepath"] for library in _controller().info() if library["num_threads"] != 1]
    return _controller().select(filepath=unlimited).limit(limits=1)
