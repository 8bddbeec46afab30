"""Which training rows belong together, and whether the table gives its labels away."""

import logging
from dataclasses import replace

import numpy as np

from knnbayes.classifiers.protocol import Findings
from knnbayes.features import leaks
from knnbayes.features.dataset import Training, arrange
from knnbayes.features.leaks import find_copies, is_clumped
from knnbayes.support.errors import InputError
from knnbayes.support.messages import counted, listed, quoted
from knnbayes.tables.schema import LabelledTable

log = logging.getLogger(__name__)

_FEWEST_GROUPS = 4
"""With fewer, a fold of a cross-validation has no groups left to hold out within it."""


def study_design(table: LabelledTable) -> tuple[Training, Findings]:
    """The table in its canonical order, with its groups, and what there is to say of them."""
    training = arrange(table)
    findings = Findings()
    rows = len(table.labels)
    if training.groups is not None:
        _check_groups(training, training.groups, findings)
    elif (copies := find_copies(training)) is not None:
        training = replace(training, groups=copies)
        findings.warnings.append(
            f"{rows - copies.max() - 1:,} of the {rows:,} rows repeat others, far more than chance explains. "
            "Each is held out with its copies, and is not their neighbour. "
            "If they are separate cases, give `group` a column that numbers the rows."
        )
    findings.warnings.extend(leak_warnings(training))
    if pairs := leaks.lookalike_names(table.groups or ()):
        first, second = map(quoted, pairs[0])
        more = f" ({len(pairs):,} such pairs)" * (len(pairs) > 1)
        findings.warnings.append(
            f"The groups {first} and {second} differ only in spelling{more}, and count as different groups. "
            "If they are the same, spell them alike, or every score will be too good."
        )
    return training, findings


def leak_warnings(training: Training) -> list[str]:
    """Those that the training rows alone can show."""
    warnings = []
    if training.groups is None and is_clumped(training):
        warnings.append(
            "Many rows come in tight clumps of one class. If those are repeated measures of "
            "one sample or subject, name its column with `group`, or every score will be too good."
        )
    names = [feature.name for feature in training.schema.features]
    remedy = "If that is not known before the class is, leave it out with `drop`, or every score will be too good."
    marks = {column: (code, "one and the same value") for column, code in leaks.fillers_of_one_class(training)}
    for column, code, is_blank in leaks.gaps_of_one_class(training):
        marks[column] = code, "gaps" if is_blank else "values"
    if copies := set(leaks.label_copies(training)) - set(marks):
        columns = _columns([names[column] for column in sorted(copies)])
        warnings.append(f"The label seems to be recoded in {columns}. {remedy}")
    by_mark: dict[tuple[int, str], list[str]] = {}
    for column, mark in sorted(marks.items()):
        by_mark.setdefault(mark, []).append(names[column])
    for (code, what), alike in by_mark.items():
        label = quoted(training.schema.classes[training.class_codes.tolist().index(code)])
        warnings.append(f"Only the class {label} has {what} in {_columns(alike)}. {remedy}")
    return warnings


def _columns(names: list[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} {listed(names)}"


def announce(findings: Findings) -> None:
    for note in findings.notes:
        log.info(note)
    for warning in findings.warnings:
        log.warning(warning)


def _check_groups(training: Training, groups: np.ndarray, findings: Findings) -> None:
    count = int(groups.max()) + 1
    pairs = np.unique(groups * training.class_count + training.schema_labels)
    groups_by_class = np.bincount(pairs % training.class_count, minlength=training.class_count)
    if count < _FEWEST_GROUPS:
        raise InputError(
            f"`group` gives {counted(count, 'group')}, and at least {_FEWEST_GROUPS} are needed to hold some out"
        )
    if groups_by_class.max() < 2:
        raise InputError("`group` gives each class one group, so a class cannot be told from a group: more are needed")
    findings.notes.append(f"{counted(count, 'group')}, each held out whole.")
    if lone := [name for name, found in zip(training.schema.classes, groups_by_class, strict=True) if found == 1]:
        findings.warnings.append(
            f"Only one group has the class {listed(lone)}, so nothing can show that a new one is known."
        )
