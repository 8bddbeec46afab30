"""What a table holds, once its columns have been given their roles."""

from dataclasses import dataclass

from knnbayes.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Feature:
    name: str
    categories: tuple[str, ...] = ()
    """The values of a text column, sorted. A column of numbers has none."""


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


@dataclass(frozen=True)
class QueryBlock:
    """Consecutive rows of a table to predict."""

    values: Floats
    """As in `LabelledTable`, in the order of the schema's features. A category that training never saw is -1."""
    id_column: str | None = None
    ids: tuple[str, ...] | None = None
    labels: Ints | None = None
    """Only if the table has the label column: -1 for an empty label, -2 for a class that training never saw."""
