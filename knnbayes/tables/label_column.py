"""The label column of a training table: which rows have a label, and whether the labels are classes."""

import logging
from collections.abc import Sequence

import numpy as np

from knnbayes.support.arrays import Flags, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.wording import listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.categories import sorted_classes, warn_of_lookalikes
from knnbayes.tables.numbers import GAPS, Gaps, any_number, is_number

log = logging.getLogger(__name__)

NO_LABEL = frozenset({"", "?"})


def has_label(cells: Sequence[str], gaps: Gaps, subject: str, are_as_given: bool) -> Flags:
    """`NA` is a gap among labels that are numbers. Among text it is a class, as it may stand for North America."""
    distinct = set(cells)
    others = distinct - GAPS
    absent = {""} if are_as_given else GAPS if others and all(map(is_number, others)) else NO_LABEL
    own = {cell for cell in distinct if gaps.is_own(cell)}
    if own and len(distinct - absent - own) > 1:  # With --na 0, the classes 0 and 1 are still classes.
        log.warning(f"{subject}: rows labelled {listed(sorted(own))} are taken as unlabelled, as --na says")
        absent = absent | own
    if doubtful := sorted((distinct & GAPS) - absent):
        log.warning(f"{subject}: {listed(doubtful)} is taken as a class; empty the cell if a row has no label")
    if distinct.isdisjoint(absent):
        return np.ones(len(cells), dtype=bool)
    return np.array([cell not in absent for cell in cells], dtype=bool)


def check_not_continuous(cells: Sequence[str], subject: str, is_in_memory: bool) -> None:
    distinct, rows = set(cells), len(cells)
    count = len(distinct)
    if all(map(is_number, distinct)):
        kind = "continuous"
        if all((any_number(cell) or 0.0).is_integer() for cell in distinct):
            is_unlikely = count == rows >= 5 or (count > 10 and 2 * count > rows) or (count > 20 and 4 * count > rows)
        else:
            is_unlikely = count > 20 or (count > 2 and 2 * count > rows) or (count > 10 and 10 * count > rows)
    else:
        kind, is_unlikely = "like an id", count >= 10 and count > 0.9 * rows
    if is_unlikely:
        remedy = (
            "pass each row's class as labels, as text if these values are classes"
            if is_in_memory
            else "name the column of classes with --label, give this one to --categorical if its values are classes, "
            "or give --transpose if the samples are columns"
        )
        raise InputError(f"{subject} looks {kind}, with {count:,} different values in {rows:,} rows: {remedy}")


def encode_labels(cells: Sequence[str], subject: str) -> tuple[tuple[str, ...], Ints]:
    distinct = set(cells)
    limits.CLASSES.check(len(distinct), subject)
    classes = sorted_classes(distinct)
    if len(classes) < 2:
        holding = f"only one class, {quoted(classes[0])}" if classes else "no labels"
        raise InputError(f"{subject} has {holding}: training needs two classes or more; is it the right --label?")
    warn_of_lookalikes(classes, subject)
    positions = {label: position for position, label in enumerate(classes)}
    return classes, np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))
