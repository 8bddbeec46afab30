"""Threads belong to `jobs`. One for BLAS also makes its sums the same on any number of cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    # Only libraries that are loaded can be limited, and SciPy has a BLAS of its own beside NumPy's.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _controller().limit(limits=1):
        yield
