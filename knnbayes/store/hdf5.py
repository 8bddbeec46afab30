"""Saving and opening the model file. docs/model-file.md describes it."""

import io
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from knnbayes.model import Model
from knnbayes.store.contents import DRAW_GROUPS, model_record, restore_model
from knnbayes.store.format1 import migrated_format1, read_format1
from knnbayes.store.migration import migrated
from knnbayes.store.records import ChecksumError, checksum_of, read_record, write_record
from knnbayes.store.signature import FORMAT_NAME, HDF5_SIGNATURE, origin
from knnbayes.support.atomic import keep_as_private, replacing
from knnbayes.support.errors import InputError
from knnbayes.version import __version__

FORMAT_VERSION = 4
_KNOWN_VERSIONS = range(1, FORMAT_VERSION + 1)
_ID_DIGITS = 16
_FAULTS = (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError)


def content_id(model: Model) -> str:
    """The start of the checksum that its file would have."""
    return checksum_of(model_record(model))[:_ID_DIGITS]


def save(model: Model, path: Path) -> None:
    record = model_record(model)
    # A file of an earlier format gets another checksum when it is saved again, but is still the same model.
    if model.saved_id and not checksum_of(record).startswith(model.saved_id):
        record["model"]["model_id"] = model.saved_id
    # The file is built in memory, so that a full disk is an ordinary write error and not one inside HDF5.
    # From version 1.8, HDF5 checks its own structure against checksums before it follows it.
    content = io.BytesIO()
    with h5py.File(content, "w", libver=("v108", "v108")) as file:
        file.attrs["format"] = np.bytes_(FORMAT_NAME)
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["written_by"] = np.bytes_(f"knnbayes {__version__}")
        if model.sources:
            file.attrs["origin"] = np.bytes_(origin(model.sources[0], path))
        write_record(file, record)
        for name in filter(file.__contains__, DRAW_GROUPS):
            _name_dimensions(file[name])
    keep_as_private(path, [*model.sources, model.path])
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


def load(path: str | PathLike[str]) -> Model:
    """Open a model file of this or any earlier release.

    path: The file that `knnbayes fit` or `Model.save` wrote.
    """
    path = Path(path)
    # One open file serves the checksum and the reading, so a model that is replaced meanwhile does no harm.
    try:
        with path.open("rb") as file:
            return _read(file if file.seekable() else io.BytesIO(file.read()), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _read(file: BinaryIO, path: Path) -> Model:
    if file.read(len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
        raise InputError(f"{path} is not a model file: it is not HDF5. Give the .h5 file that knnbayes fit wrote")
    try:
        with h5py.File(file, "r") as content:
            is_ours = content.attrs.get("format") in (FORMAT_NAME, FORMAT_NAME.encode())
            version = int(content.attrs["format_version"]) if is_ours else None
            if version == 1:
                record, checksum = read_format1(content, file)
            elif version in _KNOWN_VERSIONS:
                record, checksum = read_record(content)
    except ChecksumError as error:
        raise InputError(
            f"{path} is damaged or was edited: its checksum does not match. Fit the model again"
        ) from error
    except _FAULTS as error:
        raise InputError(f"{path} is cut short or damaged: copy it again, or fit the model again") from error
    if version is None:
        raise InputError(f"{path} is an HDF5 file, but not a knnbayes model")
    if version not in _KNOWN_VERSIONS:
        raise InputError(
            f"{path} has the newer format version {version}, and this knnbayes reads up to {FORMAT_VERSION}: upgrade it"
        )
    try:
        model = {1: migrated_format1, FORMAT_VERSION: restore_model}.get(version, migrated)(record)
        return replace(model, path=path, saved_id=str(record.get("model", {}).get("model_id", checksum[:_ID_DIGITS])))
    except _FAULTS as error:
        raise InputError(f"{path} is not a sound model file: {error}") from error
