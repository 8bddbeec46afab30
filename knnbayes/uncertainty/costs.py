"""The costs of wrong predictions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.tables.columns.categories import class_place
from knnbayes.tables.schema import Schema

_LAYOUT = "for each true class, the cost of predicting each class, as in  ill: {healthy: 10}"


def cost_matrix(costs: Any, schema: Schema) -> Floats:
    """(true, predicted), from nested dicts or a YAML file. A pair that is not given costs 0 if right, and else 1."""
    if isinstance(costs, str | Path):
        from knnbayes.support.yamlfile import read_mapping

        costs = read_mapping(Path(costs), _LAYOUT)
    if not (isinstance(costs, Mapping) and all(isinstance(row, Mapping) for row in costs.values())):
        raise InputError(f"`costs` should give, {_LAYOUT}")
    matrix = 1 - np.eye(len(schema.classes))
    for truth, row in costs.items():
        true_place = class_place(schema, truth, "costs")
        for predicted, cost in row.items():
            try:
                value = float(cost)
            except (TypeError, ValueError):
                value = np.nan
            if not abs(value) <= 1e100:
                raise InputError(
                    f"the cost of predicting {quoted(str(predicted))} for {quoted(str(truth))} is not a number"
                )
            matrix[true_place, class_place(schema, predicted, "costs")] = value
    return matrix
