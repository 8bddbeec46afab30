"""Any part of a model as a record, and back. A part is a dataclass, and its fields are what is stored.

A class that can stand in for others has a `kind`, which is stored with it. Fields that hold a part which lies elsewhere
in the file, such as the training rows, are left out, and are given again on decoding.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from knnbayes.classifiers.posterior import Posterior
from knnbayes.features.rows import Rows
from knnbayes.neighbours.graph import Graph
from knnbayes.settings import Settings

_ELSEWHERE = (Rows, Settings, Graph, Posterior)
_STORED_AS = {
    "Schema": {"columns": "header"},
    "Preparation": {
        "sources": "feature",
        "categories": "category",
        "fills": "fill",
        "centres": "centre",
        "factors": "factor",
        "credibilities": "credibility",
    },
    "Preprocessing": {"columns": "features"},
    "Ensemble": {"variance": "doubt", "mixture": "normals"},
    "Member": {"slopes": "slope", "length_scales": "reach", "ridges": "ridge", "subsample": "rows"},
    "LocalMember": {"neighbour_count": "nearest"},
    "BoostedMember": {"columns": "coordinates", "gains": "relevance"},
    "LogitVariance": {"inducing": "landmarks", "effective_size": "row_count"},
    "RankMetric": {"columns": "coordinates"},
    "ForestMetric": {"columns": "coordinates"},
    "ClassMetric": {"pooled": "whitening"},
    "SpectralMetric": {"filters": "lens"},
    "FilterBank": {"takes_snv": "snv"},
}
"""The names in the file are the format, so they stay when a field is renamed. These differ, by class or base class."""


def encode(part: Any, *left_out: str) -> Any:
    if isinstance(part, tuple) and all(map(is_dataclass, part)):
        return {str(place): encode(each) for place, each in enumerate(part)}
    if not is_dataclass(part):
        return part
    record = {"kind": getattr(part, "kind", None)}
    for name, stored in _names(type(part)).items():
        if name not in left_out and not isinstance(getattr(part, name), _ELSEWHERE):
            record[stored] = encode(getattr(part, name))
    return record


def decode(annotation: Any, record: Any, *elsewhere: Any, **given: Any) -> Any:
    """The part of this type that a record stands for. `given` has the values of fields that were left out."""
    if get_origin(annotation) is tuple and not isinstance(record, tuple):
        return tuple(
            decode(get_args(annotation)[0], record[str(place)], *elsewhere) for place in range(len(record or ()))
        )
    if not isinstance(record, dict):
        return record
    classes = list(_classes(annotation))
    cls = next((each for each in classes if getattr(each, "kind", None) == record.get("kind")), classes[0])
    shared = {type(part): part for part in elsewhere}
    annotations = get_type_hints(cls)
    for name, stored in _names(cls).items():
        if name not in given:
            kind = annotations[name]
            given[name] = shared[kind] if kind in _ELSEWHERE else decode(kind, record.get(stored), *elsewhere)
    return cls(**given)


def _names(cls: type) -> dict[str, str]:
    """Each field's name in the file."""
    renamed = {name: stored for base in cls.__mro__ for name, stored in _STORED_AS.get(base.__name__, {}).items()}
    return {part.name: renamed.get(part.name, part.name) for part in fields(cls)}


def _classes(annotation: Any) -> Iterator[Any]:
    """Those that a value of this type may have: each class of a union, with all its subclasses."""
    for cls in get_args(annotation) or [annotation]:
        yield cls
        for subclass in cls.__subclasses__():
            yield from _classes(subclass)
