"""The one decorator that turns a function into a numba kernel."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops use vector instructions. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


whole = cast(Callable[[Any], int], np.int64)
"""A signed 64-bit integer, in a kernel. numba would compile a kernel once more for each bare constant passed."""


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL, and cache the result where a folder can be written.

    numba's cache notices edits to a function's own file only. The cache is looked up by name, so the name is
    given a checksum of the kernels imported from other files, and an edit to any of those recompiles this one.
    """
    function.__qualname__ += f"_{_imported_kernels_checksum(function):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    try:
        from knnbayes.support.compile_cache import CheckedCache

        compiled._cache = CheckedCache(function)
    except Exception:  # numba's private classes have changed, or no folder can be written.
        with suppress(RuntimeError):
            compiled = numba.njit(cache=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A small helper that is pasted into the kernels that call it, to spare a hot loop the call."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def _imported_kernels_checksum(function: Callable[..., Any]) -> int:
    kernels = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    imported = [other for other in kernels if other.__module__ != function.__module__]
    sources = [Path(name).read_bytes() for name in sorted({other.__code__.co_filename for other in imported})]
    return zlib.crc32(b"".join(sources + [other.__qualname__.encode() for other in imported]))
