"""Signs that a table gives its labels away: a copy of the label, gaps that follow it, and a group under two names."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.features.splits import evenly_spaced
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.tables.schema import Schema

_FEWEST_UNITS = 20
_MOST_UNITS = 5_000
_UNITS_PER_CODE = 4
_SLIPS = 0.07
"""A copy of the label may make this share of the errors that guessing makes."""
_STRAY_GAPS = 0.03
"""The share of gaps in the other classes, over that in the one."""
_FALSE_ALARMS = 1e-4
_PARTS_OF_A_NAME = re.compile(r"(\d+)(?:\.0+$)?|([^\W\d_]+|^-|[+*'#])")


def missing_cells(schema: Schema, values: Floats) -> Flags:
    """Gaps, and blanks among categories, which have a level of their own. A blank among ticks means no."""
    has_blank_level = np.array([each.categories[:1] == ("",) and not each.is_ticks for each in schema.features])
    return np.isnan(values) | (has_blank_level & (values == 0))


def label_copies(training: Training) -> list[int]:
    """The features that are the label recoded: a few codes, each of one class, which tell all the classes apart.

    A measurement that separates the classes has more values than there are classes, and each class has one run of them.
    """
    values, labels = _independent_rows(training)
    guessing_errors = len(labels) - np.bincount(labels).max()
    if len(labels) < _FEWEST_UNITS or guessing_errors < _UNITS_PER_CODE:
        return []
    cells = np.nan_to_num(values, nan=np.inf)
    ordered = np.sort(cells, axis=0)
    code_counts = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
    found = []
    for column in np.flatnonzero(code_counts * _UNITS_PER_CODE <= len(labels)).tolist():
        codes, places = np.unique(cells[:, column], return_inverse=True)
        counts = np.zeros((len(codes), training.class_count), int)
        np.add.at(counts, (places, labels), 1)
        # A code that occurs once would be a guess if its row were held out.
        errors = len(labels) - counts.max(axis=1)[counts.sum(axis=1) > 1].sum()
        classes = counts.argmax(axis=1)[np.isfinite(codes)]
        runs = 1 + np.count_nonzero(np.diff(classes))
        is_measurement = runs <= training.class_count < len(classes) and not training.schema.features[column].categories
        if errors <= _SLIPS * guessing_errors and not is_measurement:
            found.append(column)
    return found


def gaps_of_one_class(training: Training) -> list[tuple[int, int, bool]]:
    """(feature, class code, whether blank) where most of one class is blank, or filled in, and hardly any other row."""
    values, labels = _independent_rows(training)
    gaps = missing_cells(training.schema, values)
    found: dict[int, tuple[int, int, bool]] = {}
    for is_blank, cells in ((True, gaps), (False, ~gaps)):
        for label in np.unique(labels).tolist():
            for column in np.flatnonzero(_marks_out(cells, labels == label)).tolist():
                found.setdefault(column, (column, label, is_blank))
    return sorted(found.values())


def _marks_out(cells: Flags, own: Flags) -> Flags:
    """For each column, whether it marks at least half of the `own` rows and hardly any other."""
    if own.all():
        return np.zeros(cells.shape[1], bool)
    inside = cells[own].mean(axis=0)
    outside = cells[~own].mean(axis=0)
    # By chance, m marks all fall in a class of share s with probability s^m, and u unmarked cells all outside it
    # with (1 - s)^u. The second counts only if every cell of the class is marked.
    log_chance_of_marks = cells[own].sum(axis=0) * np.log(own.mean())
    log_chance_of_the_rest = (inside == 1) * (~own).sum() * np.log(1 - own.mean())
    is_significant = np.minimum(log_chance_of_marks, log_chance_of_the_rest) < np.log(_FALSE_ALARMS / cells.shape[1])
    return (inside >= 0.5) & (outside <= _STRAY_GAPS * inside) & is_significant


def _independent_rows(training: Training) -> tuple[Floats, Ints]:
    """One row for each class of each group, and a sample of many."""
    rows = np.arange(len(training.labels))
    if training.groups is not None:
        rows = np.unique(training.groups * training.class_count + training.labels, return_index=True)[1]
    rows = rows[evenly_spaced(len(rows), _MOST_UNITS)]
    return training.values[rows], training.labels[rows]


def spelling_key(name: str) -> str:
    """The same for P01, p01 and P-1, and for 7, 007 and 7.0."""
    parts = _PARTS_OF_A_NAME.findall(unicodedata.normalize("NFKC", name).casefold())
    return " ".join(word or digits.lstrip("0") or "0" for digits, word in parts) or name


def lookalike_names(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of different names with one `spelling_key`."""
    firsts: dict[str, str] = {}
    pairs = ((firsts.setdefault(spelling_key(name), name), name) for name in dict.fromkeys(names))
    return [(first, name) for first, name in pairs if first != name]
