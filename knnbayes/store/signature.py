"""Telling a model file from other files. The command line imports this, so it imports no numerical package."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

FORMAT_NAME = "knnbayes model"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAD_BYTES = 2048


def is_hdf5(path: Path) -> bool:
    return _head(path).startswith(HDF5_SIGNATURE)


def is_model(path: Path) -> bool:
    """True also of a model that is damaged past its first bytes, and of one that another program has repacked."""
    if is_hdf5(path) and FORMAT_NAME.encode() not in _head(path):
        import h5py

        with suppress(OSError), h5py.File(path, locking=False) as file:
            return FORMAT_NAME in str(file.attrs.get("format"))
        return False
    return is_hdf5(path)


def origin(table: Path, model: Path) -> str:
    """A digest of where the table lies as seen from the model, which survives a move of both and gives no path away."""
    return hashlib.sha256(os.fsencode(os.path.relpath(table.absolute(), model.absolute().parent))).hexdigest()[:16]


def is_of_another_table(model: Path, table: Path, label: str | None, one_class: str | None) -> bool:
    """Whether the model file says that it was fitted to another file, or to learn something else from it."""
    import h5py

    with suppress(OSError, KeyError), h5py.File(model, locking=False) as file:
        texts = {**file.attrs, **file["model/settings"].attrs, "column": file["model/columns"].attrs["label"]}
        said = {key: text.decode(errors="replace") for key, text in texts.items() if isinstance(text, bytes)}
        is_same = label in (said.get("label"), said["column"]) and one_class == said.get("one_class")
        return not is_same or said.get("origin") not in (None, origin(table, model))
    return False


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
