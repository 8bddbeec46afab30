"""Which training rows belong together: the groups that the user named, or else copies of one row."""

import logging
from dataclasses import replace

import numpy as np

from knnbayes.classifiers.protocol import Findings
from knnbayes.features.dataset import Training, arrange
from knnbayes.features.repeats import find_copies, is_clumped
from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, listed
from knnbayes.tables.schema import LabelledTable

log = logging.getLogger(__name__)

_FEWEST_GROUPS = 4
"""With fewer, a fold of a cross-validation has no groups left to hold out within it."""


def study_design(table: LabelledTable) -> tuple[Training, Findings]:
    """The table in its canonical order, with its groups, and what there is to say of them."""
    training, findings, rows = arrange(table), Findings(), len(table.labels)
    if training.groups is not None:
        _check_groups(training, training.groups, findings)
    elif (copies := find_copies(training)) is not None:
        training = replace(training, groups=copies)
        findings.warnings.append(
            f"{rows - copies.max() - 1:,} of the {rows:,} rows repeat others, far more than chance explains. "
            "Each is held out with its copies, and is not their neighbour. "
            "If they are separate cases, give --group a column that numbers the rows."
        )
    elif is_clumped(training):
        findings.warnings.append(
            "Many rows come in tight clumps of one class. If those are repeated measures of "
            "one sample or subject, name its column with --group, or every score will be too good."
        )
    return training, findings


def announce(findings: Findings) -> None:
    for note in findings.notes:
        log.info(note)
    for warning in findings.warnings:
        log.warning(warning)


def _check_groups(training: Training, groups: np.ndarray, findings: Findings) -> None:
    count, pairs = int(groups.max()) + 1, np.unique(groups * training.class_count + training.schema_labels)
    groups_by_class = np.bincount(pairs % training.class_count, minlength=training.class_count)
    if count < _FEWEST_GROUPS:
        raise InputError(
            f"--group gives {counted(count, 'group')}, and at least {_FEWEST_GROUPS} are needed to hold some out"
        )
    if groups_by_class.max() < 2:
        raise InputError("--group gives each class one group, so a class cannot be told from a group: more are needed")
    findings.notes.append(f"{counted(count, 'group')}, each held out whole.")
    if lone := [name for name, found in zip(training.schema.classes, groups_by_class, strict=True) if found == 1]:
        findings.warnings.append(
            f"Only one group has the class {listed(lone)}, so nothing can show that a new one is known."
        )
