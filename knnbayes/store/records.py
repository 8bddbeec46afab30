"""A record as HDF5: arrays and lists of text are datasets, single values attributes, and records groups.

The checksum covers the names and values that were written, and not the file's bytes, so it survives what other programs
add or rearrange. Text has a fixed width, as HDF5 keeps variable-length text in a heap whose damage can hang a reader.
For R's readers, true and false are 8-bit integers, and an empty list is only named, in `/model/checksum/empty`.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from knnbayes.support.arrays import Record
from knnbayes.support.memory import check_memory

_CHECKSUM = "/model/checksum"


class ChecksumError(ValueError):
    """The content is not what was written."""


def write_record(file: h5py.File, record: Record) -> None:
    items = dict(_flattened(record, ""))
    empty = {path: array for path, array in items.items() if not array.size}
    listing = {
        "paths": tuple(items),
        "sha256": _digest(items),
        "empty": tuple(" ".join([path, array.dtype.str, *map(str, array.shape)]) for path, array in empty.items()),
    }
    for path, array in (items | dict(_flattened(listing, _CHECKSUM))).items():
        group, _, name = path.rpartition("/")
        if not array.ndim:
            file.require_group(group).attrs[name] = array
        elif array.size:  # R cannot read an empty attribute, and h5repack cannot compress an empty dataset.
            file.create_dataset(path, data=array)


def checksum_of(record: Record) -> str:
    """That which `write_record` would store."""
    return _digest(dict(_flattened(record, "")))


def read_record(file: h5py.File) -> tuple[Record, str]:
    """The record, and its checksum."""
    empty = _empty_arrays(file)
    paths = _value(_read(file, f"{_CHECKSUM}/paths"))
    items = {path: empty[path] if path in empty else _read(file, path) for path in paths}
    checksum = _digest(items)
    if checksum != _value(_read(file, f"{_CHECKSUM}/sha256")):
        raise ChecksumError
    record: Record = {}
    for path, array in items.items():
        *groups, name = path.split("/")[1:]
        place = record
        for group in groups:
            place = place.setdefault(group, {})
        place[name] = _value(array)
    return record, checksum


def _empty_arrays(file: h5py.File) -> dict[str, np.ndarray]:
    """Each line has a path, a NumPy type and a shape. Format 2 has no such list, and stores them as attributes."""
    arrays = {}
    for line in _value(_read(file, f"{_CHECKSUM}/empty")) if "empty" in file[_CHECKSUM] else ():
        path, kind, *shape = line.split(" ")
        if "0" not in shape or not re.fullmatch(r"[<>|][biufS]\d", kind):
            raise ChecksumError
        arrays[path] = np.empty(tuple(map(int, shape)), kind)
    return arrays


def _flattened(record: Record, path: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{path}/{name}")
        elif value is not None:
            yield f"{path}/{name}", _array(value)


def _array(value: Any) -> np.ndarray:
    if isinstance(value, bool | np.bool_):
        return np.asarray(value, np.int8)
    if not isinstance(value, str | tuple):
        return np.asarray(value)
    texts = [text.encode(errors="surrogatepass") for text in ([value] if isinstance(value, str) else value)]
    width = max([1, *map(len, texts)])
    check_memory(3 * width * len(texts), f"{len(texts):,} names of up to {width:,} bytes", "shorten the longest id")
    return np.array(texts[0] if isinstance(value, str) else texts, h5py.string_dtype("utf-8", width))


def _value(array: np.ndarray) -> Any:
    if array.dtype == np.int8 and not array.ndim:
        return bool(array)
    if array.dtype.kind != "S":
        return array if array.ndim else array.item()
    texts = tuple(text.decode(errors="surrogatepass") for text in array.ravel().tolist())
    return texts if array.ndim else texts[0]


def _read(file: h5py.File, path: str) -> np.ndarray:
    group, _, name = path.rpartition("/")
    attributes = file[group].attrs
    stored = attributes.get_id(name) if name in attributes else file[path]
    if stored.dtype.kind not in "biufS" or getattr(stored, "external", None) or getattr(stored, "is_virtual", False):
        raise ChecksumError
    check_memory(np.prod(stored.shape, dtype=float) * stored.dtype.itemsize, path, "it is damaged, or too large")
    return np.asarray(attributes[name] if name in attributes else stored[()], stored.dtype.newbyteorder("="))


def _digest(items: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for path, array in items.items():
        digest.update(f"{path} {array.dtype.kind}{array.dtype.itemsize} {list(array.shape)}\n".encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
