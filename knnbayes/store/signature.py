"""Telling a model file from other files. The command line imports this, so it imports no numerical package."""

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


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
