"""From the arguments of the library to the objects that the pipeline takes."""

from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.settings import Settings, check_number
from knnbayes.support.errors import InputError
from knnbayes.support.workers import Workers, available_cores
from knnbayes.tables.options import ColumnRoles, TableFormat
from knnbayes.tables.schema import LabelledTable
from knnbayes.tables.training import read_training

Data = Any
"""The path of a table, a data frame, an Arrow table, a dict of columns, or a two-dimensional array."""


def workers_for(jobs: int | None) -> Workers:
    return Workers(available_cores() if jobs is None else check_number("jobs", jobs, int, 1, 1_024))


def checked_settings(settings: Any) -> Settings:
    if not isinstance(settings, Settings):
        example = settings if isinstance(settings, str) else "dnn"
        raise InputError(
            f"pass a knnbayes.Settings, such as Settings(model={example!r}), not {type(settings).__name__}"
        )
    return settings


def name_or_values(column: Any) -> tuple[str | None, Any]:
    return (column, None) if isinstance(column, str) else (None, column)


def labelled_table(data: Data, labels: Any, groups: Any, settings: Settings) -> LabelledTable:
    if labels is None and isinstance(data, np.ndarray | list):
        raise InputError("labels must be each row's class: an array has only features")
    (label, labels) = name_or_values(labels)
    (group, groups) = name_or_values(groups)
    table_format = TableFormat(transpose=settings.transpose, na=settings.na or ())
    roles = ColumnRoles(label, categorical=settings.categorical or (), group=group, numeric=settings.numeric or ())
    table = read_training(data, table_format, roles, labels=labels, groups=groups)
    if label and hasattr(data, "keys") and label in data and np.asarray(data[label]).dtype.kind == "f":
        # Classes are named as Python prints them, 1.0 and not 1, whether their column is named or passed as `labels`.
        return replace(table, schema=replace(table.schema, classes=tuple(str(float(c)) for c in table.schema.classes)))
    return table
