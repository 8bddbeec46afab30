"""`--positive`: the class that curves, thresholds and contributions are about."""

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted
from knnbayes.tables.columns.numbers import any_number

_AFFIRMATIVE = {"yes": "no", "y": "n", "true": "false", "t": "f", "1": "0", "1.0": "0.0"}
"""Each word that people mean as the event, with its opposite."""


def positive_class(training: Training, named: object = None) -> int:
    """Its position in the schema: the `named` class, or yes, true or 1 beside its opposite, or else the rarest."""
    classes = training.schema.classes
    if named is not None:
        return _place_of(str(named), classes)
    words = [name.strip().casefold() for name in classes]
    for event, opposite in _AFFIRMATIVE.items():
        if sorted(words) == sorted([event, opposite]):
            return words.index(event)
    sizes = np.bincount(training.schema_labels, minlength=len(classes))
    return int(np.flatnonzero(sizes == sizes.min())[-1])


def _place_of(name: str, classes: tuple[str, ...]) -> int:
    """The name as typed, or else the one class that differs from it only in case, or as 1.0 does from 1."""
    if name in classes:
        return classes.index(name)
    alike = [place for place, each in enumerate(classes) if _meaning(each) == _meaning(name)]
    if len(alike) != 1:
        raise InputError(f"`positive` {quoted(name)} is not a class: the classes are {listed(classes)}")
    return alike[0]


def _meaning(name: str) -> str | float:
    number = any_number(name)
    return name.strip().casefold() if number is None else number
