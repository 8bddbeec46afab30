"""`--positive`: the class that curves, thresholds and contributions are about."""

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.support.errors import InputError
from knnbayes.support.wording import listed, quoted

_AFFIRMATIVE = {"yes": "no", "y": "n", "true": "false", "t": "f", "1": "0", "1.0": "0.0"}
"""Each word that people mean as the event, with its opposite."""


def positive_class(training: Training, named: object = None) -> int:
    """Its position in the schema: the `named` class, or yes, true or 1 beside its opposite, or else the rarest."""
    classes = training.schema.classes
    if named is not None:
        if str(named) not in classes:
            raise InputError(f"--positive {quoted(str(named))} is not a class: the classes are {listed(classes)}")
        return classes.index(str(named))
    words = [name.strip().casefold() for name in classes]
    for event, opposite in _AFFIRMATIVE.items():
        if sorted(words) == sorted([event, opposite]):
            return words.index(event)
    sizes = np.bincount(training.schema_labels, minlength=len(classes))
    return int(np.flatnonzero(sizes == sizes.min())[-1])
