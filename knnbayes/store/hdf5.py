"""Saving and opening the model file. docs/model-file.md describes it."""

import io
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from knnbayes.pipeline.model import StoredModel
from knnbayes.store.contents import DRAW_GROUPS, model_record, restore_model
from knnbayes.store.format1 import migrate, read_format1
from knnbayes.store.kinds import FORMAT_NAME, HDF5_SIGNATURE
from knnbayes.store.records import ChecksumError, read_record, write_record
from knnbayes.support.atomic import replacing
from knnbayes.support.errors import InputError
from knnbayes.version import __version__

FORMAT_VERSION = 3
_FAULTS = (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError)


def save_model(model: StoredModel, path: Path) -> None:
    # The file is built in memory, so that a full disk is an ordinary write error and not one inside HDF5.
    # From version 1.8, HDF5 checks its own structure against checksums before it follows it.
    content = io.BytesIO()
    with h5py.File(content, "w", libver=("v108", "v108")) as file:
        file.attrs["format"], file.attrs["format_version"] = np.bytes_(FORMAT_NAME), FORMAT_VERSION
        file.attrs["written_by"] = np.bytes_(f"knnbayes {__version__}")
        write_record(file, model_record(model))
        for name in filter(file.__contains__, DRAW_GROUPS):
            _name_dimensions(file[name])
    with replacing(path) as output, content.getbuffer() as view:
        output.write(view)


def _name_dimensions(group: h5py.Group) -> None:
    """netCDF readers, and so ArviZ, find the axes through dimension scales."""
    parameters = list(group.values())
    for axis, name in enumerate(("chain", "draw", "row")[: parameters[0].ndim]):
        group[name] = np.arange(parameters[0].shape[axis])
        group[name].make_scale(name)
        for draws in parameters:
            draws.dims[axis].attach_scale(group[name])


def load_model(path: Path) -> StoredModel:
    """One open file serves the checksum and the reading, so a model that is replaced meanwhile does no harm."""
    try:
        with path.open("rb") as file:
            return _read(file if file.seekable() else io.BytesIO(file.read()), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _read(file: BinaryIO, path: Path) -> StoredModel:
    if file.read(len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
        raise InputError(f"{path} is not a model file: it is not HDF5. Give the .h5 file that knnbayes fit wrote")
    try:
        with h5py.File(file, "r") as content:
            is_ours = content.attrs.get("format") in (FORMAT_NAME, FORMAT_NAME.encode())
            version = int(content.attrs["format_version"]) if is_ours else None
            record = (
                read_record(content) if version in (2, 3) else read_format1(content, file) if version == 1 else None
            )
    except ChecksumError as error:
        raise InputError(
            f"{path} is damaged or was edited: its checksum does not match. Fit the model again"
        ) from error
    except _FAULTS as error:
        raise InputError(f"{path} is cut short or damaged: copy it again, or fit the model again") from error
    if version is None:
        raise InputError(f"{path} is an HDF5 file, but not a knnbayes model")
    if record is None:
        raise InputError(
            f"{path} has the newer format version {version}, and this knnbayes reads up to {FORMAT_VERSION}: upgrade it"
        )
    try:
        return migrate(record) if version == 1 else restore_model(record)
    except _FAULTS as error:
        raise InputError(f"{path} is not a sound model file: {error}") from error
