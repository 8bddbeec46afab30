"""The label of a training table: which column it is, which rows have one, and which spellings are one class."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.support.arrays import Flags, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.columns.categories import lookalikes, no_labels
from knnbayes.tables.columns.numbers import Gaps, any_number, is_number, is_number_gap
from knnbayes.tables.grid import LABEL_NAMES, Block, Grid, each_cell, name_key

_MOST_LIKELY_CLASSES = 30
_LIKELY_NAME = re.compile(
    r".*(diagnos[ie]s|species|outcome).*|(class|label|target)(es|s|name|label|id|code)"
    r"|dx|y|disease|diseasestatus|cultivar|variety|phenotype|genus|survived"
)
_UNLIKELY_NAME = re.compile(
    r"(.*[ _.])?(year|yr|month|date|sex|gender|age|comments?|notes?|remarks?|batch|plate|run|rep|replicate|operator)"
)
_PLACEHOLDER = re.compile(
    r"(?i)unk(nown)?|missing|unlabell?ed|pending|tbd|n\.a|n[/.]d\.?|not (known|available|recorded)|\?+|-99+|9999+"
)


def default_label(grid: Grid, table: Block, free: Sequence[int]) -> int:
    """The column named class, label or target, or else the last, unless another is as likely."""
    if not free:
        raise InputError(f"{grid.source} has no column left for the label. Name it with `label`")
    keys = {index: name_key(grid.names[index]) for index in free}
    named = [index for index in free if keys[index] in LABEL_NAMES]
    if len(named) == 1:
        return named[0]
    *others, last = free
    cells = table.texts(last)
    is_blank = 2 * len(Gaps().others(cells)) < len(cells)
    likely = [index for index in others if _LIKELY_NAME.fullmatch(keys[index])]
    if is_blank or _UNLIKELY_NAME.fullmatch(grid.names[last].lower()):
        likely = likely or others
    rivals = named or [index for index in likely if _may_hold_classes(table.texts(index))]
    if rivals or is_blank:
        doubt = "is mostly empty" if is_blank else "may not be the label"
        hint = f", such as {listed(grid.names[index] for index in rivals)}" * bool(rivals)
        raise InputError(
            f"{grid.source}: the last column, {quoted(grid.names[last])}, {doubt}. "
            f"Use `label` to name the column of classes{hint}"
        )
    return last


def _may_hold_classes(cells: Sequence[str]) -> bool:
    distinct = set(cells)
    return 1 < len(distinct) <= min(_MOST_LIKELY_CLASSES, len(cells) / 2) and not any(
        (any_number(cell) or 0) % 1 for cell in distinct
    )


def has_label(cells: Sequence[str], gaps: Gaps, are_as_given: bool) -> Flags:
    distinct = set(cells)
    absent = frozenset({""}) if are_as_given else no_labels(distinct)
    own = set(filter(gaps.is_own, distinct))
    if len(distinct - absent - own) > 1:  # With `na=0`, the classes 0 and 1 are still classes.
        absent |= own
    return ~each_cell(absent.__contains__, cells, bool)


def check_not_continuous(cells: Sequence[str], subject: str, is_in_memory: bool) -> None:
    distinct = set(cells)
    rows = len(cells)
    count = len(distinct)
    if all(map(is_number, distinct)):
        kind = "continuous"
        if all((any_number(cell) or 0.0).is_integer() for cell in distinct):
            is_unlikely = count == rows >= 5 or (count > 10 and 2 * count > rows) or (count > 20 and 4 * count > rows)
        else:
            is_unlikely = count > 20 or (count > 2 and 2 * count > rows) or (count > 10 and 10 * count > rows)
    else:
        kind = "like an id"
        is_unlikely = count >= 10 and count > 0.9 * rows
    if is_unlikely:
        remedy = (
            "Pass each row's class as labels, and pass them as text if these values are classes"
            if is_in_memory
            else "Name the column of classes with `label`, give this one to `categorical` if its values are classes, "
            "or give `transpose` if the samples are columns"
        )
        raise InputError(f"{subject} looks {kind}, with {count:,} different values in {rows:,} rows. {remedy}")


def check_classes(cells: Sequence[str], subject: str) -> None:
    """Refuse labels that may mean no label, or be one class. None and - are often real classes."""
    distinct = sorted(set(cells))
    for label in distinct:
        if _PLACEHOLDER.fullmatch(label) or (is_number_gap(label) and label.lower() not in ("none", "-")):
            raise InputError(
                f"{subject} has {quoted(label)}, which may stand for a missing label. To leave those rows out, "
                f"give `na={label}`. If it is a class, give the column to `categorical`"
            )
    for spellings in lookalikes(distinct):
        # Nobody types hId for hid by accident: such capitals are part of a code.
        if not any(re.fullmatch(r"[a-z][A-Z][a-z]?", spelling) for spelling in spellings):
            raise InputError(
                f"{subject} has {listed(spellings)}, which may be spellings of one class. If they are, give "
                "`merge_spellings`. If they are different classes, give the column to `categorical`"
            )


def merged(cells: Sequence[str], name: str) -> list[str]:
    """With each class in its commonest spelling."""
    counts = Counter(cells)
    groups = lookalikes(sorted(counts))
    usual = {spelling: max(group, key=counts.__getitem__) for group in groups for spelling in group}
    if usual:
        found = f"The labels {listed(usual)} are merged into {listed(dict.fromkeys(usual.values()))}."
        tell(Finding("merged_spellings", found, columns=(name,)))
    return [usual.get(cell, cell) for cell in cells]


def encode_labels(cells: Sequence[str], subject: str) -> tuple[tuple[str, ...], Ints]:
    classes = sorted(set(cells))
    limits.CLASSES.check(len(classes), subject)
    if all(map(is_number, classes)):
        classes.sort(key=lambda label: any_number(label) or 0.0)
    return tuple(classes), each_cell(classes.index, cells, np.int64)
