"""The migration from format 1, which described its arrays in JSON and ended in a checksum of all its bytes."""

import hashlib
import json
from dataclasses import replace
from typing import Any, BinaryIO

import h5py
import numpy as np

from knnbayes.features.coordinates import no_limits
from knnbayes.features.spectra import find_spectrum
from knnbayes.model import Model
from knnbayes.store.contents import restore_schema
from knnbayes.store.migration import migrated
from knnbayes.store.records import ChecksumError
from knnbayes.support.arrays import Record

_SEAL_START = b"\nknnbayes sha256 "
_SEAL_BYTES = len(_SEAL_START) + 64
_CHUNK = 1 << 22


def read_format1(content: h5py.File, file: BinaryIO) -> tuple[Record, str]:
    """The record, and the file's checksum."""
    checksum = _checked_seal(file)
    return _plain(json.loads(content["/model/description/json"][()].tobytes()), content), checksum


def migrated_format1(old: Record) -> Model:
    training = old["training"]
    fitted = old["fitted"]
    settings = {name: value for name, value in old["settings"].items() if name != "type"}
    if settings["model"] == "auto":
        settings["metric"] = None  # It may have been given as learned, which changed nothing.
    parts = {
        "settings": settings | {"seed": old["seed"]},
        "findings": {"method": fitted["method"], **fitted["report"]},
        "columns": _columns(training),
        "training": training,
        "preparation": _preparation(fitted["preparation"]) | {"points": fitted["rows"]["points"]},
        "held_out": {
            "rows": old["held_out_rows"],
            "probabilities": np.zeros((len(old["held_out"]), len(training["class_codes"]))),
        },
        "novelty": {"distances": old["nearest_distances"]},
        **_CLASSIFIERS[fitted["classifier"]["type"]](fitted["classifier"]),
    }
    if fitted["learned_metric"]:
        parts["learned_metric"] = _metric(fitted["learned_metric"]) | {"points": fitted["mapped_points"]}
    parts["columns"]["spectrum"] = find_spectrum(restore_schema(parts["columns"]).features, training["values"])
    draws = {"posterior": parts.pop("posterior")} if "posterior" in parts else {}
    return _with_held_out(migrated({"model": parts} | draws), old["held_out"])


def _checked_seal(file: BinaryIO) -> str:
    left = file.seek(0, 2) - _SEAL_BYTES
    digest = hashlib.sha256()
    file.seek(0)
    while left > 0 and (chunk := file.read(min(left, _CHUNK))):
        digest.update(chunk)
        left -= len(chunk)
    if file.read() != _SEAL_START + digest.hexdigest().encode():
        raise ChecksumError
    return digest.hexdigest()


def _plain(described: Any, content: h5py.File) -> Any:
    """Nested dicts and tuples. An object's dict has its `type` beside its fields."""
    if isinstance(described, list):
        return tuple(_plain(item, content) for item in described)
    if not isinstance(described, dict):
        return described
    if "array" in described:
        dataset = content[described["array"]]
        if dataset.dtype.kind not in "biuf" or dataset.id.get_storage_size() != dataset.nbytes:
            raise ValueError(f"{dataset.name} is not a plain array of numbers")
        return np.asarray(dataset[()])
    fields = described["fields"] | {"type": described["type"]} if "fields" in described else described
    return {name: _plain(part, content) for name, part in fields.items()}


def _columns(training: Record) -> Record:
    schema = training["schema"]
    return {
        "features": tuple(feature["name"] for feature in schema["features"]),
        "categories": {str(place): feature["categories"] for place, feature in enumerate(schema["features"])},
        "feature_order": training["column_order"],
        "classes": tuple(schema["classes"][place] for place in np.argsort(training["class_codes"])),
        "class_order": training["class_codes"],
        "header": schema["columns"],
        **{name: schema[name] for name in ("label", "id", "has_header")},
    }


def _preparation(old: Record) -> Record:
    names = {"sources": "feature", "categories": "category", "fills": "fill", "centres": "centre", "factors": "factor"}
    added = {"limits": no_limits(len(old["sources"]))}
    return {names.get(name, name): value for name, value in old.items()} | added


def _metric(old: Record) -> Record:
    if old["type"] == "RankMetric":
        return old | {"kind": "ranks", "coordinates": old["columns"]}
    if old["type"] == "ClassMetric":
        return old | {"kind": "classwise", "whitening": _metric(old["pooled"])}
    return old | {"kind": "linear"}


def _graph(old: Record) -> Record:
    return old["graph"] | {"site_of_row": old["graph"]["group_of_row"], "list_length": old.get("listed")}


def _potts(old: Record) -> Record:
    draws = {name: values for name, values in old["posterior"].items() if isinstance(values, np.ndarray)}
    return {"posterior": draws, "graph": _graph(old)}


def _vote(old: Record) -> Record:
    return {"vote": old | {"error_by_k": old["errors"]}, "graph": _graph(old)}


def _auto(old: Record) -> Record:
    members = {}
    for place, view in enumerate(old["global_views"] + old["local_views"]):
        member = {"metric": _metric(view["metric"]), "reach": view["reaches"], "ridge": view["ridges"]}
        if "anchors" in view:
            member |= {"rows": view["anchors"], "coefficients": view["coefficients"]}
        else:
            member |= {"nearest": view["neighbour_count"]}
        members[str(place)] = member | {"slope": view["slopes"]}
    validation = {"validated_rows": old["judges"], "validated_probabilities": old["judged_probabilities"]}
    sizes = {"shares": old["view_shares"], "sample_size": old["anchor_count"]}
    return {"ensemble": old | {"members": members} | validation | sizes}


_CLASSIFIERS = {"FieldClassifier": _potts, "VoteClassifier": _vote, "AutoClassifier": _auto}


def _with_held_out(model: Model, own: np.ndarray) -> Model:
    """Format 1 kept the held-out probability of each row's own class alone. The classifier divides the rest."""
    chosen = model.scored.rows
    if len(validated := getattr(model.classifier, "validated_rows", ())):
        # An ensemble's other rows get their fitted values.
        probabilities = model.probabilities(model.training.values[chosen])
        probabilities[np.isin(chosen, validated)] = model.left_out(np.intersect1d(chosen, validated))
    else:
        probabilities = model.left_out(chosen)
    is_own = model.training.labels[chosen, None] == np.arange(model.training.class_count)
    others = np.where(is_own, 0, probabilities + 1e-300)
    rest = (1 - own[:, None]) * (others / others.sum(axis=1, keepdims=True))
    return replace(model, saved_scores=replace(model.scored, probabilities=np.where(is_own, own[:, None], rest)))
