"""Threads belong to `jobs`. One for BLAS also makes its sums the same on any number of cores.

Some libraries keep one limit for the process, and others, such as those built on OpenMP, one for each thread.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    # Only libraries that are loaded can be limited, and SciPy has a BLAS of its own beside NumPy's.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


class _ProcessLimit:
    """Set by the first of the calls that overlap, and lifted by the last."""

    def __init__(self) -> None:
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


def one_blas_thread() -> AbstractContextManager[object]:
    """Sets the limit at once, and lifts it at the end of a `with` block."""
    limits = ExitStack()
    limits.enter_context(_process_limit)
    limits.enter_context(limit_this_thread())
    return limits


def limit_this_thread() -> AbstractContextManager[object]:
    """For a worker thread as it starts: extend a limit that is in force to the libraries that keep one per thread."""
    if not _process_limit.callers:
        return nullcontext()
    unlimited = [library["filepath"] for library in _controller().info() if library["num_threads"] != 1]
    return _controller().select(filepath=unlimited).limit(limits=1)
