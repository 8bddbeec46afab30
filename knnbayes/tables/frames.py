"""Tables that are already in memory, as a mapping from names to columns."""

import logging
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.categories import Codebook, sorted_classes
from knnbayes.tables.matching import locate_names
from knnbayes.tables.numbers import check_magnitudes, is_number_gap, parse_number
from knnbayes.tables.schema import Feature, LabelledTable, Schema

log = logging.getLogger(__name__)

Column = Sequence[Any] | np.ndarray


def table_from_columns(
    columns: Mapping[str, Column], labels: Sequence[str], classes: Sequence[str] | None = None
) -> LabelledTable:
    """Every column becomes a feature: numbers stay numbers, text becomes categories, NaN and None are gaps."""
    arrays = _arrays(columns)
    if not arrays:
        raise InputError("the table has no feature columns")
    rows = len(next(iter(arrays.values())))
    if len(labels) != rows:
        raise InputError(f"the table has {counted(rows, 'row')} but {counted(len(labels), 'label')}")
    limits.ROWS.check(rows, "the table")
    limits.COLUMNS.check(len(arrays), "the table")
    limits.CELLS.check(rows * len(arrays), "the table")
    if any(map(_is_gap, labels)):
        raise InputError("some labels are missing: leave those rows out")
    texts = [str(label) for label in labels]
    limits.CLASSES.check(len(set(texts if classes is None else classes)), "the table")
    class_list = sorted_classes(texts) if classes is None else tuple(map(str, classes))
    positions = {label: position for position, label in enumerate(class_list)}
    if len(positions) < len(class_list):
        raise InputError(f"the classes {listed(class_list)} are not all different")
    if unknown := set(texts) - set(positions):
        raise InputError(f"the labels {listed(sorted(unknown))} are not among the classes {listed(class_list)}")
    if len(class_list) < 2 or not rows:
        raise InputError(f"training needs two classes or more, but the labels have {'one class' if rows else 'none'}")
    label = "class"
    while label in arrays:
        label += "_"
    features = tuple(_feature(name, array) for name, array in arrays.items())
    schema = Schema(features, class_list, label, columns=(*arrays, label))
    values = np.stack([_values(feature, arrays[feature.name]) for feature in features], axis=1)
    return LabelledTable(schema, values, np.array([positions[text] for text in texts]), np.arange(1, rows + 1))


def values_from_columns(columns: Mapping[str, Column], schema: Schema) -> Floats:
    """The schema's features, found by name and coded as in `QueryBlock.values`."""
    keys = list(columns)
    names = [feature.name for feature in schema.features]
    found = locate_names(names, [str(key) for key in keys], schema.columns, "the table")
    if absent := [name for name in names if name not in found]:
        raise InputError(f"the table lacks {counted(len(absent), 'column')} that the model needs: {listed(absent)}")
    arrays = _arrays({name: columns[keys[found[name]]] for name in names})
    return np.stack([_values(feature, arrays[feature.name]) for feature in schema.features], axis=1)


def _arrays(columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
    arrays = {}
    for name in columns:
        column = columns[name]
        array = np.asarray(column, dtype=None if hasattr(column, "dtype") else object)
        if array.ndim != 1 or array.dtype.kind in "cmMV":
            raise InputError(f"column {quoted(str(name))} must hold one real number or one text for each row")
        arrays[str(name)] = array
    if len({len(array) for array in arrays.values()}) > 1:
        raise InputError("the columns of the table differ in length")
    return arrays


def _is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    return value is None or type(value).__name__ == "NAType" or value != value


def _is_real(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def _texts(array: np.ndarray) -> list[str]:
    return ["" if _is_gap(value) else str(value) for value in array.tolist()]


def _feature(name: str, array: np.ndarray) -> Feature:
    if array.dtype.kind in "biuf":
        return Feature(name)
    filled = [value for value in array.tolist() if not _is_gap(value)]
    if 2 * sum(map(_is_real, filled)) >= len(filled):
        return Feature(name)
    categories = set(map(str, filled))
    limits.CATEGORIES.check(len(categories), f"column {quoted(name)}")
    return Feature(name, tuple(sorted(categories)))


def _values(feature: Feature, array: np.ndarray) -> Floats:
    def locate(row: int) -> str:
        return f"row {row + 1}, column {quoted(feature.name)}"

    if feature.categories:
        codebook = Codebook(feature.categories)
        codes = codebook.encode(_texts(array))
        if codebook.unseen_count:
            log.warning(
                f"column {quoted(feature.name)} has a category that training never saw in "
                f"{counted(codebook.unseen_count, 'row')}: {listed(codebook.unseen_examples)}"
            )
        return codes
    if array.dtype.kind in "biuf":
        values = array.astype(np.float64)
    else:
        numbers = [_number(value) for value in array.tolist()]
        if None in numbers:
            row = numbers.index(None)
            raise InputError(f"{locate(row)}: {quoted(str(array[row]))} is not a number: correct it, or make it NaN")
        values = np.array(numbers, dtype=np.float64)
    check_magnitudes(values, locate)
    return values


def _number(value: Any) -> float | None:
    if _is_gap(value) or (isinstance(value, str) and is_number_gap(value)):
        return np.nan
    if _is_real(value):
        return float(value)
    return parse_number(value.strip(), ".") if isinstance(value, str) and "," not in value else None
