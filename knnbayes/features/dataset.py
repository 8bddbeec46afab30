"""A labelled table in a canonical order, so that no result depends on how the user arranged it."""

from dataclasses import dataclass, replace

import numpy as np

from knnbayes.features.rows import site_of_each_row
from knnbayes.features.spectra import find_spectrum
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.tables.schema import LabelledTable, Schema


@dataclass(frozen=True)
class Training:
    """The rows are sorted by their content. Columns and classes are as in the schema, with such an order for each."""

    schema: Schema
    values: Floats
    """(rows, features): the rows sorted, the columns as in the schema."""
    labels: Ints
    """Each row's class, by its position in the schema."""
    class_codes: Ints
    """The number by which a classifier knows each class. It follows from the class's rows, and not from its name."""
    column_order: Ints
    row_numbers: Ints
    ids: tuple[str, ...] | None
    groups: Ints | None = None
    """A number for each row's group."""
    group_names: tuple[str, ...] = ()
    """The name of each of those numbers, if the table names its groups. Any more are groups that lie within them."""
    weights: Floats | None = None
    """Sampling weights, with a mean of 1."""
    times: Floats | None = None
    """Each row's time, if the groups are blocks of it. They are then numbered in its order."""
    parent_id: str | None = None
    """The id of the model that `update` took the older rows from."""

    def groups_of(self, rows: Ints) -> Ints | None:
        return None if self.groups is None else self.groups[rows]

    def weights_of(self, rows: Ints) -> Floats:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    @property
    def class_count(self) -> int:
        return len(self.class_codes)

    @property
    def strata(self) -> Ints:
        """Each row's class by its code, for whatever must not change when the classes are renamed."""
        return self.class_codes[self.labels]

    @property
    def class_sizes(self) -> Ints:
        return np.bincount(self.labels, minlength=self.class_count)

    @property
    def units(self) -> Ints:
        """Each row's group, or without groups its own number."""
        return np.arange(len(self.labels)) if self.groups is None else self.groups

    @property
    def unit(self) -> str:
        """What is independent, in a word."""
        return "row" if self.groups is None else "group" if self.times is None else "block"

    @property
    def unit_count(self) -> int:
        return int(self.units.max()) + 1

    def row_names(self, rows: Ints) -> list[str]:
        """What the user calls these rows: their ids, or else their places in the file."""
        return [self.ids[row] if self.ids else str(self.row_numbers[row]) for row in rows]

    def check(self) -> None:
        """Raise ValueError unless the parts fit one another."""
        rows = len(self.labels)
        features = len(self.schema.features)
        if not (
            self.values.shape == (rows, features)
            and self.labels.shape == self.row_numbers.shape == (rows,)
            and self.labels.dtype.kind == self.class_codes.dtype.kind == self.column_order.dtype.kind == "i"
            and all(each is None or each.shape == (rows,) for each in (self.weights, self.times))
            and (self.ids is None or len(self.ids) == rows)
            and (self.groups is None or (self.groups.shape == (rows,) and np.isin(self.groups, np.arange(rows)).all()))
            and np.array_equal(np.sort(self.class_codes), np.arange(len(self.schema.classes)))
            and np.array_equal(np.sort(self.column_order), np.arange(features))
            and set(self.schema.spectrum) <= set(range(features))
            and 0 <= self.labels.min() <= self.labels.max() < self.class_count
        ):
            raise ValueError("its training rows do not fit their description")


def arrange(table: LabelledTable) -> Training:
    values = np.asarray(table.values, dtype=np.float64) + 0.0  # turns -0.0 into 0.0
    features = table.schema.features
    class_count = len(table.schema.classes)
    contents = np.sort(np.nan_to_num(values.T, nan=np.inf), axis=1)
    column_order = np.array(sorted(range(len(features)), key=lambda c: (contents[c].tobytes(), features[c].name)))

    by_value = np.lexsort(values[:, column_order[::-1]].T)
    site = site_of_each_row(np.nan_to_num(values[by_value], nan=np.inf))
    labels = table.labels[by_value]
    class_order = sorted(range(class_count), key=lambda label: site[labels == label].tobytes())
    class_codes = np.argsort(class_order)

    kinds = site * class_count + class_codes[labels]
    names = np.array(table.groups or [""] * len(kinds), object)[by_value]
    groups = None if table.groups is None else _group_codes(names, kinds)
    extras = [each[by_value] for each in (table.weights, table.times) if each is not None]
    within = np.lexsort([*extras, *([] if groups is None else [groups]), kinds])
    order = by_value[within]
    values = values[order]
    return Training(
        schema=replace(table.schema, spectrum=find_spectrum(features, values)),
        values=values,
        labels=table.labels[order],
        class_codes=class_codes,
        column_order=column_order,
        row_numbers=table.row_numbers[order],
        ids=tuple(table.ids[row] for row in order) if table.ids else None,
        groups=None if groups is None else groups[within],
        group_names=() if groups is None else tuple(names[np.unique(groups, return_index=True)[1]]),
        weights=None if table.weights is None else table.weights[order] / table.weights[order].mean(),
        times=None if table.times is None else table.times[order],
    )


def _group_codes(names: np.ndarray, kinds: Ints) -> Ints:
    """Number the groups by the rows that they hold, so that their names do not matter."""
    groups = np.unique(names.astype(np.dtypes.StringDType()), return_inverse=True)[1]
    order = np.lexsort((kinds, groups))
    contents = [part.tolist() for part in np.split(kinds[order], np.cumsum(np.bincount(groups))[:-1])]
    return np.argsort(sorted(range(len(contents)), key=contents.__getitem__))[groups]


def missing_cells(schema: Schema, values: Floats) -> Flags:
    """Gaps, and blanks among categories, which have a level of their own. A blank among ticks means no."""
    has_blank_level = np.array([each.categories[:1] == ("",) and not each.is_ticks for each in schema.features])
    return np.isnan(values) | (has_blank_level & (values == 0))
