"""Which training rows belong together, and whether the table gives its labels away."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knnbayes.features import leaks
from knnbayes.features.dataset import Training, arrange
from knnbayes.findings import Finding, tell, warning
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables.schema import LabelledTable

LEAK = "leak"
"""The kind of a finding that makes every score too good."""
_FEWEST_GROUPS = 4
"""With fewer, a fold of a cross-validation has no groups left to hold out within it."""


def study_design(table: LabelledTable) -> Training:
    """The table in its canonical order, with its groups. What there is to say of them is told."""
    training = arrange(table)
    rows = len(table.labels)
    if training.groups is not None:
        _check_groups(training)
    elif (copies := leaks.find_copies(training)) is not None:
        training = replace(training, groups=copies)
        found = f"{rows - copies.max() - 1:,} of the {rows:,} rows repeat others, far more than chance explains."
        action = "Each is held out with its copies, and is not their neighbour."
        tell(
            warning("copies", found, action, "If they are separate cases, give `group` a column that numbers the rows.")
        )
    tell(*leak_findings(training))
    if pairs := leaks.lookalike_names(table.groups or ()):
        first, second = map(quoted, pairs[0])
        more = f" ({len(pairs):,} such pairs)" * (len(pairs) > 1)
        found = f"The groups {first} and {second} differ only in spelling{more}, and count as different groups."
        remedy = "If they are the same, spell them alike, or every score will be too good."
        tell(warning("group spelling", found, remedy=remedy))
    return training


def leak_findings(training: Training) -> Iterator[Finding]:
    """Those that the training rows alone can show."""
    if training.groups is None and leaks.is_clumped(training):
        yield warning(
            LEAK,
            "Many rows come in tight clumps of one class.",
            remedy="If those are repeated measures of one sample or subject, name its column with `group`, "
            "or every score will be too good.",
        )
    names = [feature.name for feature in training.schema.features]
    remedy = "If that is not known before the class is, leave it out with `drop`, or every score will be too good."
    marks = {column: (label, "one and the same value") for column, label in leaks.fillers_of_one_class(training)}
    for column, label, is_blank in leaks.gaps_of_one_class(training):
        marks[column] = label, "gaps" if is_blank else "values"
    columns_of = {"The label seems to be recoded": sorted(set(leaks.label_copies(training)) - set(marks))}
    for column, (label, what) in sorted(marks.items()):
        columns_of.setdefault(f"Only the class {quoted(training.schema.classes[label])} has {what}", []).append(column)
    for fault, places in columns_of.items():
        if columns := tuple(names[place] for place in places):
            found = f"{fault} in the column{'s' * (len(columns) > 1)} {listed(columns)}."
            yield warning(LEAK, found, remedy=remedy, columns=columns)


def _check_groups(training: Training) -> None:
    count = training.unit_count
    pairs = np.unique(training.units * training.class_count + training.labels)
    groups_by_class = np.bincount(pairs % training.class_count, minlength=training.class_count)
    if count < _FEWEST_GROUPS:
        raise InputError(
            f"`group` gives {counted(count, 'group')}, and at least {_FEWEST_GROUPS} are needed to hold some out"
        )
    if groups_by_class.max() < 2:
        raise InputError("`group` gives each class one group, so a class cannot be told from a group: more are needed")
    tell(Finding("groups", f"{counted(count, 'group')}, each held out whole."))
    if lone := [name for name, found in zip(training.schema.classes, groups_by_class, strict=True) if found == 1]:
        found = f"Only one group has the class {listed(lone)}, so nothing can show that a new one is known."
        tell(warning("lone group", found))
