"""The HDF5 model file. docs/model-file.md describes it.

The names of the stored dataclasses and of their fields are part of the format. To change one, raise FORMAT_VERSION
and rewrite older descriptions in `load_model`.
"""

import io
import json
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from knnbayes.pipeline.model import StoredModel
from knnbayes.store.codec import decode, encode
from knnbayes.store.signature import FORMAT_NAME, is_sealed, seal, starts_as_hdf5
from knnbayes.support.atomic import replacing
from knnbayes.support.errors import InputError
from knnbayes.version import __version__

FORMAT_VERSION = 1
_DESCRIPTION = "/model/description/json"
# ArviZ reads the datasets of every top-level group, so all but the draws lie one level further down.
_PLACES = {
    "/fitted/classifier/posterior/": "/posterior/",
    "/fitted/classifier/graph/": "/model/graph/",
    "/fitted/": "/model/fitted/",
    "/training/": "/model/training/",
    "/": "/model/yardsticks/",
}


def save_model(model: StoredModel, path: Path) -> None:
    # The file is built in memory, so that a full disk is an ordinary write error and not one inside HDF5.
    content = io.BytesIO()
    with h5py.File(content, "w", libver=("v108", "v108")) as file:
        file.attrs["format"], file.attrs["format_version"] = np.bytes_(FORMAT_NAME), FORMAT_VERSION
        file.attrs["written_by"] = np.bytes_(f"knnbayes {__version__}")

        def keep(name: str, array: np.ndarray) -> str:
            name = next(place + name.removeprefix(start) for start, place in _PLACES.items() if name.startswith(start))
            file.create_dataset(name, data=array)
            return name

        file[_DESCRIPTION] = np.frombuffer(json.dumps(encode(model, "", keep)).encode(), np.uint8)
        if "posterior" in file:
            _name_dimensions(file["posterior"])
    with replacing(path) as output, content.getbuffer() as view:
        output.write(view)
        output.write(seal(view))


def _name_dimensions(group: h5py.Group) -> None:
    """netCDF readers, and so ArviZ, find the axes through dimension scales."""
    parameters = list(group.values())
    for axis, name in enumerate(("chain", "draw")):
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
    if not starts_as_hdf5(file):
        raise InputError(f"{path} is not a model file: it is not HDF5. Give the .h5 file that knnbayes fit wrote")
    sealed = is_sealed(file)
    try:
        with h5py.File(file, "r") as content:
            _check_format(content, path)
            if not sealed:
                raise InputError(f"{path} is damaged or was edited: its checksum does not match. Fit the model again")
            description = json.loads(content[_DESCRIPTION][()].tobytes())
            model: StoredModel = decode(StoredModel, description, lambda name: _array(content[name]))
        model.check()
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path} is not a sound model file: {error}") from error
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError) as error:
        if sealed:
            raise InputError(f"{path} is not a sound model file: {error}") from error
        raise InputError(f"{path} is cut short or damaged: copy it again, or fit the model again") from error
    return model


def _check_format(content: h5py.File, path: Path) -> None:
    if content.attrs.get("format") not in (FORMAT_NAME, FORMAT_NAME.encode()):
        raise InputError(f"{path} is an HDF5 file, but not a knnbayes model")
    version = int(content.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {version}, and this knnbayes reads up to {FORMAT_VERSION}: upgrade it"
        )


def _array(dataset: h5py.Dataset) -> np.ndarray:
    if dataset.dtype.kind not in "biuf" or dataset.id.get_storage_size() != dataset.nbytes:
        raise ValueError(f"{dataset.name} is not a plain array of numbers")
    return np.asarray(dataset[()])
