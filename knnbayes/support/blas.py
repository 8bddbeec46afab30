"""Threads belong to `jobs`. One for BLAS also makes its sums the same on any number of cores."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    # Only libraries that are loaded can be limited, and SciPy has a BLAS of its own beside NumPy's.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Sets the limit at once, and lifts it at the end of a `with` block."""
    return _controller().limit(limits=1)
