"""Names for the array types in signatures, ways to build and cut arrays, and checks of those from a file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Record = dict[str, Any]
"""What is saved of an object: arrays, tuples of text, single values and further records, by their names in the file."""


def block_slices(count: int, size: int) -> Iterator[slice]:
    """Cut `count` rows into runs of `size`, or of one row if that is 0, so that work on them needs little memory."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def sparse_rows(entries: Floats, columns: Ints, width: int) -> Any:
    """The CSR matrix of this width whose row i has `entries[i]` in `columns[i]`. Entries in one place add up."""
    from scipy.sparse import csr_array

    starts = np.arange(len(entries) + 1) * entries.shape[1]
    return csr_array((entries.ravel(), columns.ravel(), starts), (len(entries), width))


def are_indices(values: Ints, limit: int) -> bool:
    """Whether these are signed integers from 0 to below the limit."""
    return values.dtype.kind == "i" and 0 <= values.min() <= values.max() < limit


def require_numbers(values: Floats, shape: tuple[int | None, ...], what: str) -> None:
    """Raise ValueError unless the array is finite, not empty, and of this shape. None stands for any length."""
    fits = values.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, values.shape, strict=True))
    if not (fits and values.size and values.dtype.kind == "f" and np.isfinite(values).all()):
        raise ValueError(f"the numbers of {what} do not fit the training rows")


def require_indices(indices: Ints, limit: int, what: str) -> None:
    """Raise ValueError unless these are strictly rising indices below the limit."""
    listed = indices.ndim == 1 and len(indices) > 0 and indices.dtype.kind in "iu"
    if not (listed and indices[0] >= 0 and indices[-1] < limit and (indices[1:] > indices[:-1]).all()):
        raise ValueError(f"the indices of {what} do not fit the training rows")
