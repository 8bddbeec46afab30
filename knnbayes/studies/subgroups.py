"""`--subgroup`: the rows, divided by the values of one column."""

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.findings import Finding, tell
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import quoted
from knnbayes.tables.columns.dates import are_dates, day_comes_first, read_dates
from knnbayes.tables.columns.numbers import Gaps, any_number
from knnbayes.tables.files.frames import given_column
from knnbayes.tables.grid import Grid, Locator, Origin
from knnbayes.tables.schema import Feature, LabelledTable, Schema

_MISSING = "(missing)"
_UNSEEN = "(not in training)"
_MOST_NUMBERS = 20
"""A column with more different numbers is a measurement, and is cut at its quartiles."""
_MOST_SUBGROUPS = 200


class Subgroups(NamedTuple):
    column: str
    names: Sequence[str]
    codes: Ints
    """Each row's place in `names`."""


def training_subgroups(training: Training, subgroup: Any, table: LabelledTable | None = None) -> Subgroups:
    """`subgroup` is a column or each row's value. `table` has the column's cells, and a model only its own columns."""
    schema = training.schema
    if not isinstance(subgroup, str):
        # Rows without a label were left out. Only then can the table go on past its last labelled row.
        last = int(training.row_numbers.max())
        rows = max(last, len(subgroup)) if last > len(training.labels) and isinstance(subgroup, Sized) else last
        return of_cells("subgroup", given_column(subgroup, rows, "subgroup")[training.row_numbers - 1].tolist(), schema)
    if table and table.subgroup and not is_feature_or_label(schema, subgroup):
        cells = [table.subgroup[place] for place in table.row_numbers.searchsorted(training.row_numbers)]
        return of_cells(_column_name(schema, subgroup), cells, schema)
    return of_feature_or_label(schema, subgroup, training.values, training.labels)


def _column_name(schema: Schema, column: str) -> str:
    header = Grid(Origin("the training table", is_training=True), schema.columns, iter(()))
    return header.names[header.find(column, "`subgroup`")]


def is_feature_or_label(schema: Schema, column: str) -> bool:
    try:
        name = _column_name(schema, column)
    except InputError:
        return False
    return name in (schema.label, *(feature.name for feature in schema.features))


def of_cells(column: str, cells: Sequence[str], schema: Schema) -> Subgroups:
    """From each row's text."""
    gaps = Gaps(schema.gap_spellings)
    cells = [cell.strip() for cell in cells]
    numbers = {text: any_number(text) for text in gaps.others(sorted(set(cells)))}
    if None in numbers.values() and are_dates(numbers):
        rows = Locator(Grid(Origin("`subgroup`"), (column,), iter(())), np.arange(len(cells)) + 1, [0])
        days = read_dates(cells, day_comes_first(numbers), gaps, rows)
        return _of_numbers(Feature(column, is_date=True), days)
    if None in numbers.values():
        return _of_levels(column, list(numbers), cells)
    if len(numbers) <= _MOST_NUMBERS or column == schema.group:
        return _of_levels(column, sorted(numbers, key=lambda text: numbers[text] or 0.0), cells)
    return _of_numbers(Feature(column), np.array([numbers.get(cell, np.nan) for cell in cells]))


def of_feature_or_label(schema: Schema, column: str, values: Floats, labels: Ints) -> Subgroups:
    name = _column_name(schema, column)
    if name == schema.label:
        return _of_levels(name, schema.classes, [schema.classes[label] for label in labels])
    for feature, own in zip(schema.features, values.T, strict=True):
        if feature.name == name:
            return _of_categories(feature, own) if feature.categories else _of_numbers(feature, own)
    raise InputError(
        f"`subgroup` {quoted(name)} is not a feature, so the model does not hold its values: "
        "give crossval the table itself, or report a `test` table"
    )


def _of_categories(feature: Feature, codes: Floats) -> Subgroups:
    levels = [*feature.categories, _UNSEEN]  # The code of an unseen category is -1.
    cells = ["" if np.isnan(code) else levels[int(code)] for code in codes]
    return _of_levels(feature.name, list(filter(None, levels)), cells)


def _of_numbers(feature: Feature, values: Floats) -> Subgroups:
    known = values[~np.isnan(values)]
    tops = np.unique(known)
    bottoms = tops
    if len(tops) > _MOST_NUMBERS:
        found = f"`subgroup` {quoted(feature.name)} has {len(tops):,} values."
        tell(Finding("subgroups", found, "It is cut at its quartiles.", columns=(feature.name,)))
        tops = np.unique(np.quantile(known, [0.25, 0.5, 0.75, 1], method="inverted_cdf"))
        bottoms = np.array([known[known > below].min() for below in (-np.inf, *tops[:-1])])
    names = [
        value_text(feature, top) if bottom == top else f"{value_text(feature, bottom)} to {value_text(feature, top)}"
        for bottom, top in zip(bottoms, tops, strict=True)
    ]
    return _used(feature.name, [*names, _MISSING], np.searchsorted(tops, values))  # NaN sorts last.


def _of_levels(column: str, levels: Sequence[str], cells: Sequence[str]) -> Subgroups:
    """A cell that is none of the levels is a gap."""
    places = {level.strip(): place for place, level in enumerate(levels)}
    return _used(column, [*levels, _MISSING], np.array([places.get(cell.strip(), len(levels)) for cell in cells]))


def _used(column: str, names: list[str], codes: Ints) -> Subgroups:
    used, codes = np.unique(codes, return_inverse=True)
    if len(used) > _MOST_SUBGROUPS:
        raise InputError(
            f"`subgroup` {quoted(column)} has {len(used):,} values, and at most {_MOST_SUBGROUPS} can be scored: "
            "name a column such as a site or a sex"
        )
    return Subgroups(column, [names[code] for code in used], codes)


def value_text(feature: Feature, value: float) -> str:
    """A number, or the date that it stands for."""
    if feature.is_date:
        return str(np.datetime_as_string(np.datetime64(round(86_400 * value), "s"), "auto"))
    return f"{value:.15g}"
