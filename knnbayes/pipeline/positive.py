"""`--positive`: the class that curves, thresholds and contributions are about."""

import re

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.tables.columns.categories import class_place

_NO_EVENT = re.compile(
    r"no|false|none|(.+[-_ ])?neg(ative)?|(healthy )?controls?|ctrl|well|healthy|normal|benign|absent|alive"
    r"|(not?|non)[-_ ].+"
)
"""Beside a class of such a name, the other class is the event, whatever it is called."""
_OPPOSITES = {"y": "n", "t": "f", "+": "-", "1": "0", "1.0": "0.0"}
"""Each short name for the event, with its opposite. Alone they could mean anything."""


def positive_class(training: Training, named: object = None) -> int:
    """Its position in the schema: the `named` class, or of two the one whose name means the event, or the rarest."""
    if named is not None:
        return class_place(training.schema, named, "positive")
    words = [name.strip().casefold() for name in training.schema.classes]
    for event, other in (words, words[::-1]) if len(words) == 2 else ():
        if _OPPOSITES.get(event) == other or (_NO_EVENT.fullmatch(other) and not _NO_EVENT.fullmatch(event)):
            return words.index(event)
    sizes = training.class_sizes
    return int(np.flatnonzero(sizes == sizes.min())[-1])
