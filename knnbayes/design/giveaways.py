"""Columns that give the label away: the label recoded, or a cell that only one class has."""

import numpy as np

from knnbayes.features.dataset import Training, missing_cells
from knnbayes.features.splits import evenly_spaced
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.messages import quoted

_FEWEST_UNITS = 20
_MOST_UNITS = 5_000
_UNITS_PER_CODE = 4
_SLIPS = 0.07
"""A copy of the label may make this share of the errors that guessing makes."""
_STRAY_GAPS = 0.03
"""The share of gaps in the other classes, over that in the one."""
_LEAST_MARKED = 0.25
"""The share of a class that its own gaps must reach."""
_LEAST_FILLED = 0.95
"""The share of a class that has a number in place of a blank."""
_MOST_LEVELS_OF_A_TRAIT = 10
"""One of a few levels may well mark a class: only insects have six legs."""
_FALSE_ALARMS = 1e-3
"""Over all the columns and classes."""


def giveaways(training: Training) -> dict[int, str]:
    """Each such feature, with its fault in words that follow "it"."""
    classes = training.schema.classes
    faults = dict.fromkeys(_label_copies(training), "is the label in another code")
    for column, label in _fillers_of_one_class(training):
        faults[column] = f"has one value throughout the class {quoted(classes[label])}, and in no other"
    for column, label, is_blank in _gaps_of_one_class(training):
        faults[column] = f"is {'blank' if is_blank else 'filled in'} only in the class {quoted(classes[label])}"
    return dict(sorted(faults.items()))


def _label_copies(training: Training) -> list[int]:
    """The features that are the label recoded, in one column of a few codes or in an indicator for each class."""
    values, labels = _independent_rows(training)
    if len(labels) < _FEWEST_UNITS:
        return []
    gaps = missing_cells(training.schema, values)
    cells = np.where(gaps, np.inf, values)
    ordered = np.sort(cells, axis=0)
    code_counts = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
    found = set(_class_indicators(cells, np.flatnonzero(code_counts == 2), labels))
    for column in np.flatnonzero(code_counts * _UNITS_PER_CODE <= len(labels)).tolist():
        is_number = not training.schema.features[column].categories
        known = ~gaps[:, column]
        # A gap may be one of the codes, or a row where the code was not written down.
        if _gives_the_class(cells[:, column], labels, is_number) or (
            0.5 <= known.mean() < 1 and _gives_the_class(cells[known, column], labels[known], is_number)
        ):
            found.add(column)
    return sorted(found)


def _gives_the_class(cells: Floats, labels: Ints, is_number: bool) -> bool:
    """Whether each code belongs to one class, so that the codes tell all the classes apart. A gap is infinite.

    A measurement may do so too. It varies within every class, and each class has one run of its values.
    """
    class_sizes = np.bincount(labels)
    guessing_errors = len(labels) - class_sizes.max()
    codes, places = np.unique(cells, return_inverse=True)
    counts = np.zeros((len(codes), len(class_sizes)), int)
    np.add.at(counts, (places, labels), 1)
    # A code that occurs once would be a guess if its row were held out.
    errors = len(labels) - counts.max(axis=1)[counts.sum(axis=1) > 1].sum()
    if guessing_errors < _UNITS_PER_CODE or errors > _SLIPS * guessing_errors:
        return False
    class_of_code = counts.argmax(axis=1)[np.isfinite(codes)]
    runs = 1 + np.count_nonzero(np.diff(class_of_code))
    codes_by_class = np.unique(class_of_code, return_counts=True)[1]
    is_measurement = is_number and runs == len(codes_by_class) and codes_by_class.min() > 1
    return not is_measurement


def _class_indicators(cells: Floats, two_valued: Ints, labels: Ints) -> list[int]:
    """The columns that each mark exactly one class, if every class but at most one has such a column.

    One alone is no leak: only birds have feathers.
    """
    classes, sizes = np.unique(labels, return_counts=True)
    if len(classes) < 3 or np.median(sizes) < _UNITS_PER_CODE:
        return []
    by_class = []
    for label in classes:
        own = labels == label
        is_marked = cells[:, two_valued] == cells[own.argmax(), two_valued]
        by_class.append(two_valued[(is_marked == own[:, None]).all(axis=0)])
    classes_without = sum(not len(columns) for columns in by_class)
    return np.concatenate(by_class).tolist() if classes_without <= 1 else []


def _gaps_of_one_class(training: Training) -> list[tuple[int, int, bool]]:
    """(feature, class, whether blank) where much of one class is blank, or filled in, and hardly any other row."""
    values, labels = _independent_rows(training)
    gaps = missing_cells(training.schema, values)
    tests = gaps.shape[1] * training.class_count
    found: dict[int, tuple[int, int, bool]] = {}
    for is_blank, cells in ((True, gaps), (False, ~gaps)):
        for label in np.unique(labels).tolist():
            for column in np.flatnonzero(_marks_out(cells, labels == label, tests)).tolist():
                found.setdefault(column, (column, label, is_blank))
    return sorted(found.values())


def _fillers_of_one_class(training: Training) -> list[tuple[int, int]]:
    """(feature, class) where a number of many values has one, such as 0 or -999, throughout that class alone.

    Such a value stands for "does not apply", as a blank would.
    """
    values, labels = _independent_rows(training)
    is_number = np.array([not feature.categories for feature in training.schema.features])
    value_counts = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1
    varied = np.flatnonzero(is_number & (value_counts > _MOST_LEVELS_OF_A_TRAIT))
    cells = values[:, varied]
    found = []
    for label in np.unique(labels).tolist():
        own = labels == label
        # Gaps sort last, so the middle row holds any value that most of the class has.
        is_filler = cells == np.sort(cells[own], axis=0)[own.sum() // 2]
        is_throughout = is_filler[own].mean(axis=0) >= _LEAST_FILLED
        is_marked = is_throughout & _marks_out(is_filler, own, values.shape[1] * training.class_count)
        found += [(column, label) for column in varied[is_marked].tolist()]
    return found


def _marks_out(cells: Flags, own: Flags, tests: int) -> Flags:
    """For each column, whether it marks many of the `own` rows and hardly any other, beyond chance.

    Were the marks placed at random, i of them among the c own rows and o among the r others would have the
    hypergeometric probability C(c, i) C(r, o) / C(c + r, i + o), which for so few o is about Fisher's p-value.
    """
    if own.all():
        return np.zeros(cells.shape[1], bool)
    log_factorials = np.cumsum(np.log(np.maximum(np.arange(len(own) + 1), 1)))

    def log_choose(total: int, chosen: Ints) -> Floats:
        return log_factorials[total] - log_factorials[chosen] - log_factorials[total - chosen]

    own_rows = int(own.sum())
    other_rows = len(own) - own_rows
    inside = cells[own].sum(axis=0)
    outside = cells[~own].sum(axis=0)
    log_chance = log_choose(own_rows, inside) + log_choose(other_rows, outside) - log_choose(len(own), inside + outside)
    is_marked = inside / own_rows >= _LEAST_MARKED
    is_exclusive = outside / other_rows <= _STRAY_GAPS * inside / own_rows
    return is_marked & is_exclusive & (log_chance < np.log(_FALSE_ALARMS / tests))


def _independent_rows(training: Training) -> tuple[Floats, Ints]:
    """One row for each class of each group, and a sample of many."""
    rows = np.arange(len(training.labels))
    if training.groups is not None:
        rows = np.unique(training.groups * training.class_count + training.labels, return_index=True)[1]
    rows = rows[evenly_spaced(len(rows), _MOST_UNITS)]
    return training.values[rows], training.labels[rows]
