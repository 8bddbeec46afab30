"""`--positive`: the class that curves, thresholds and contributions are about."""

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.tables.columns.categories import class_place

_AFFIRMATIVE = {"yes": "no", "y": "n", "true": "false", "t": "f", "1": "0", "1.0": "0.0"}
"""Each word that people mean as the event, with its opposite."""


def positive_class(training: Training, named: object = None) -> int:
    """Its position in the schema: the `named` class, or yes, true or 1 beside its opposite, or else the rarest."""
    classes = training.schema.classes
    if named is not None:
        return class_place(training.schema, named, "positive")
    words = [name.strip().casefold() for name in classes]
    for event, opposite in _AFFIRMATIVE.items():
        if sorted(words) == sorted([event, opposite]):
            return words.index(event)
    sizes = training.class_sizes
    return int(np.flatnonzero(sizes == sizes.min())[-1])
