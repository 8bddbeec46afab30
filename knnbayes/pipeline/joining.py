"""For `update`: a model's training rows and the rows of a new table, as one table."""

from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.design.copies import row_hashes
from knnbayes.design.names import spelling_key, spelt_alike
from knnbayes.findings import Finding, tell
from knnbayes.model import Model
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, quoted
from knnbayes.tables.columns.categories import UNSEEN, Codebook
from knnbayes.tables.columns.numbers import Gaps
from knnbayes.tables.files.frames import given_column
from knnbayes.tables.grid import name_key
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import LabelledTable, QueryBlock


def with_new_rows(model: Model, block: QueryBlock, given_labels: Any, has_repeats: bool) -> LabelledTable:
    """The new rows are numbered on from the old, count as later in time, and may have NO_LABEL.

    Every row has a group, and a row with a training row's id is in that row's group.
    """
    old, schema = model.training, model.training.schema
    count, last = len(block.values), old.row_numbers.max()
    numbers = np.arange(count) + last + 1
    values = block.values.copy()
    labels = np.full(count, NO_LABEL) if block.labels is None else block.labels.copy()
    if given_labels is not None:
        cells = given_column(given_labels, count, "label")
        codes = Codebook(schema.classes, Gaps(()), are_classes=True).encode(cells.tolist())
        labels = np.nan_to_num(np.where(codes == UNSEEN, UNSEEN_CLASS, codes), nan=NO_LABEL).astype(int)
        block = replace(block, kept=block.kept | {schema.label: cells.tolist()})
    features = tuple(
        replace(each, categories=each.categories and _extended(each.categories, codes, UNSEEN, block, each.name))
        for each, codes in zip(schema.features, values.T, strict=True)
    )
    if old.class_count > 1:
        schema = replace(schema, classes=_extended(schema.classes, labels, UNSEEN_CLASS, block, schema.label))

    if len(old.group_names) == old.unit_count:
        groups = [old.group_names[unit] for unit in old.units]
    else:
        groups = [f"unnamed {last} {unit}" for unit in (old.units if old.times is None else old.times)]
    blanks = ("",) * count
    ids = block.ids or blanks
    group_of_id = {spelling_key(name): groups[row] for row, name in enumerate(old.ids or ()) if name}
    for name, group, number in zip(ids, block.groups or blanks, numbers, strict=True):
        groups.append(group_of_id.get(spelling_key(name)) or group or f"unnamed {number}")

    weights = np.ones(count) if block.weights is None else block.weights
    copies = (labels != UNSEEN_CLASS) * (weights.astype(int) if model.settings.count else weights > 0)
    if has_repeats:
        is_repeat = np.isin(row_hashes(block.values), row_hashes(old.values))
        copies[is_repeat] = 0
        found = f"The model already has {counted(is_repeat.sum(), 'row')} of this table."
        tell(Finding("repeats", found, "They are left out.", "To correct a label, edit the first table and fit again."))
    table = LabelledTable(
        replace(schema, features=features),
        np.vstack([old.values, values]),
        np.append(old.labels, labels),
        np.append(old.row_numbers, numbers),
        old.ids and old.ids + ids,
        spelt_alike(groups),
        weights=None if old.weights is None else np.append(old.weights, weights / (weights.mean() or 1)),
        times=None if old.times is None else np.append(old.times, np.full(count, old.times.max() + 1)),
    )
    # In order of content, so that no sum depends on the order of the file.
    order = np.lexsort(table.values.T)
    return table.subset(order.repeat(np.append(np.ones_like(old.labels), copies)[order]))


def _extended(known: tuple[str, ...], codes: np.ndarray, unseen: int, block: QueryBlock, name: str) -> tuple[str, ...]:
    """The classes or categories of a column, followed by any new ones, whose `codes` are set in place."""
    rows = np.flatnonzero(codes == unseen)
    if not len(rows):
        return known
    for column, cells in block.kept.items():
        if name_key(column) == name_key(name):
            added, places = np.unique(np.take(cells, rows), return_inverse=True)
            codes[rows] = len(known) + places
            return (*known, *added.tolist())
    raise InputError(f"to add new values of {quoted(name)} to the model, the table needs a header with that name")
