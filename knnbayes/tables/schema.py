"""What a table holds, once its columns have been given their roles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from knnbayes.findings import Finding
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.messages import RowTally


@dataclass(frozen=True)
class Feature:
    name: str
    categories: tuple[str, ...] = ()
    """The values of a text column, sorted, with "" first if gaps are a level. A column of numbers has none."""
    is_date: bool = False
    """Whether the cells are dates or times, and the values days since 1970."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February, if the training table showed it."""

    @property
    def is_number(self) -> bool:
        return not (self.categories or self.is_date)

    @property
    def is_ticks(self) -> bool:
        """Whether the column has one mark and blanks, so that a blank means no."""
        return len(self.categories) == 2 and not self.categories[0]


@dataclass(frozen=True)
class Schema:
    """All that is needed to find a model's columns in another table. It is stored in the model file."""

    features: tuple[Feature, ...]
    classes: tuple[str, ...]
    """The labels as they were typed, in the order of the output columns."""
    label: str
    id: str | None = None
    columns: tuple[str, ...] = ()
    """Every column of the training file in its order, the dropped ones too."""
    has_header: bool = True
    group: str | None = None
    """The column that says which rows come from one sample, subject or batch."""
    gap_spellings: tuple[str, ...] = ()
    """The user's own spellings of a gap, such as -999."""
    spectrum: tuple[int, ...] = ()
    """The places of the features that make up a spectrum, in rising order of wavelength. `arrange` finds them."""
    label_type: str = "str"
    """str, int, float or bool: the type of labels that a program passed as values, or in a table in memory."""
    time: str | None = None
    weight: str | None = None
    """The column of sampling weights, or of counts."""
    group_rule: str | None = None
    """What the groups are, in words, if no column names them."""
    stem: str | None = None
    """The part of an id that names its group, if one does."""

    # How the training table was read, for a later table that does not show it.
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    units: tuple[str, ...] = ()
    """The cells of a row of units below the header. In a table to predict, any other such row could be data."""
    binary: tuple[str, ...] = ()
    """The features that are numbers, all of them 0 or 1, so that no and yes can stand for them."""
    code_limits: Floats | None = field(default=None, compare=False)
    """(columns, 2): for each of `columns`, the limits beyond which a value such as -999 is a code for a gap."""

    @property
    def ignored(self) -> tuple[str, ...]:
        """The columns that have no role."""
        used = {self.label, self.id, self.group, self.time, self.weight, *(feature.name for feature in self.features)}
        return tuple(name for name in self.columns if name not in used)


@dataclass(frozen=True)
class LabelledTable:
    schema: Schema
    values: Floats
    """(rows, features): a number, or the position of a category in its list. A gap is NaN."""
    labels: Ints
    """Positions in `schema.classes`."""
    row_numbers: Ints
    """Each row's place among the data rows of the file, from 1. Rows that were left out leave holes."""
    ids: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None
    """Each row's group, never empty."""
    lines: Ints | None = None
    """Each row's line in its file, or its row in a sheet or data frame, from 1."""
    kept: dict[str, Sequence[str]] = field(default_factory=dict)
    """The cells of the columns that are copied to the output."""
    subgroup: tuple[str, ...] | None = None
    """The cells of the column that `subgroup` names."""
    findings: tuple[Finding, ...] = ()
    """All that reading it told, notes too. None of them names the file."""
    weights: Floats | None = None
    times: Floats | None = None

    # What the design of the study may be found in.
    undecided: frozenset[str] = frozenset()
    """The features that neither the user nor the source has said are features."""
    unused: dict[str, Sequence[str]] = field(default_factory=dict)
    """The cells of the ids, and of the columns that were dropped. A gap is empty."""
    dates: dict[str, Floats] = field(default_factory=dict)
    """The columns of dates that are no features, as days."""

    def subset(self, rows: Ints) -> "LabelledTable":
        def taken(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: taken(cells) for name, cells in part.items()}
            return part[rows] if isinstance(part, np.ndarray) else part and tuple(part[row] for row in rows)

        whole = ("schema", "findings", "undecided")
        return replace(self, **{name: taken(part) for name, part in vars(self).items() if name not in whole})

    def without(self, names: Collection[str]) -> "LabelledTable":
        """With no feature of these names."""
        places = [place for place, feature in enumerate(self.schema.features) if feature.name not in names]
        schema = replace(self.schema, features=tuple(self.schema.features[place] for place in places))
        return replace(self, schema=schema, values=self.values[:, places])


@dataclass(frozen=True)
class QueryBlock:
    """Consecutive rows of a table to predict."""

    values: Floats
    """As in `LabelledTable`, in the order of the schema's features. A category that training never saw is -1."""
    id_column: str | None = None
    ids: tuple[str, ...] | None = None
    labels: Ints | None = None
    """Only if the table has the label column: -1 for an empty label, -2 for a class that training never saw."""
    groups: tuple[str, ...] | None = None
    """Only if the table has the group column, or groups came beside it: "" for a gap."""
    lines: Ints | None = None
    """As in `LabelledTable`."""
    kept: dict[str, list[str]] = field(default_factory=dict)
    """The cells of the columns that are copied to the output."""
    subgroup: tuple[str, ...] | None = None
    """The cells of the column that `subgroup` names."""
    weights: Floats | None = None
    """Only if the table has both the label and the column of weights or counts."""

    def tally(self, chosen: Flags) -> RowTally:
        """Some of the rows, to be named in a message."""
        if self.ids is not None:
            return RowTally("id", [self.ids[row] for row in chosen.nonzero()[0]])
        return RowTally("row", chosen.nonzero()[0] + 1) if self.lines is None else RowTally("line", self.lines[chosen])
