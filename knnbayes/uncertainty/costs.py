"""The costs of wrong predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted

COSTS_LAYOUT = "for each true class, the cost of predicting each class, as in  ill: {healthy: 10}"


def cost_matrix(costs: Mapping[str, Any], classes: Sequence[str]) -> Floats:
    """(true, predicted). A pair that is not given costs 0 if right and 1 if wrong."""
    matrix = 1 - np.eye(len(classes))

    def place(name: str) -> int:
        if name not in classes:
            raise InputError(f"the costs name the class {quoted(str(name))}, and the model has {listed(classes)}")
        return classes.index(name)

    for truth, row in costs.items():
        true_place = place(truth)
        if not isinstance(row, Mapping):
            raise InputError(f"the costs should give, {COSTS_LAYOUT}")
        for predicted, cost in row.items():
            try:
                value = float(cost)
            except (TypeError, ValueError):
                value = np.nan
            if not abs(value) <= 1e100:
                raise InputError(f"the cost of predicting {quoted(predicted)} for {quoted(truth)} is not a number")
            matrix[true_place, place(predicted)] = value
    return matrix
