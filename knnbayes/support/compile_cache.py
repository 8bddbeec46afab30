"""A cache of compiled code that survives damage. It rests on numba's private classes, so importing it may fail."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class _Checksummed(CompileResultCacheImpl):
    """Damaged machine code would load, and then crash or give wrong answers."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        content = dumps(super().reduce(result))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
        if zlib.crc32(stored[1]) != stored[0]:
            raise ValueError("the compiled code is damaged")
        return super().rebuild(context, pickle.loads(stored[1]))


class CheckedCache(FunctionCache):
    """What cannot be read is compiled again, and what cannot be written is not kept."""

    _impl_class = _Checksummed
    # Named here, so that a numba without them fails on import and not in a fit.
    _load = FunctionCache._load_overload
    _save = FunctionCache._save_overload
    _initialize = rtsys.initialize

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load its whole compiler, which takes a third of a second. Compiled code needs only this.
        self._initialize(context)
        try:
            result = self._load(signature, context)
            # Processes that fill one cache at the same time can give two signatures the same file.
            return result if result and result.signature.args == tuple(signature) else None
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            self._save(signature, result)
