"""Classes and categories: text that is kept as typed, and found again in another table."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from knnbayes.findings import tell, warning
from knnbayes.support.arrays import Flags, Floats, Ints
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted
from knnbayes.tables import limits
from knnbayes.tables.columns.numbers import DOT_GAPS, GAPS, SHEET_ERRORS, Gaps, any_number, is_number
from knnbayes.tables.grid import cell_text, each_cell
from knnbayes.tables.schema import Schema

UNSEEN = -1
_MOST_EXAMPLES = 100


def _plain_spelling(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".,;:!")


def _meaning(text: str) -> str | float:
    """The same for 01, 1 and 1.00, and for `TRUE`, `True` and `true.`"""
    number = any_number(text)
    if number is None and (number := any_number(plain := _plain_spelling(text))) is None:
        return plain or text
    return number


def _code_meaning(text: str) -> str:
    """0414 and 414, or 4.1 and 4.10, are different codes. But a data frame writes 414.0, and a spreadsheet 4,1."""
    return _plain_spelling(text.replace(",", ".").removesuffix(".0") if is_number(text) else text) or text


def _grouped(texts: Iterable[str], meaning: Callable[[str], str | float]) -> dict[str | float, list[str]]:
    groups: defaultdict[str | float, list[str]] = defaultdict(list)
    for text in texts:
        groups[meaning(text)].append(text)
    return groups


def warn_of_lookalikes(texts: Sequence[str], name: str) -> None:
    if alike := [text for group in _grouped(texts, _meaning).values() if len(group) > 1 for text in group]:
        found = f"In column {quoted(name)}, {listed(alike)} differ only by letter case or spelling."
        tell(warning("lookalikes", found, "They stay apart.", columns=(name,)))


class Codebook:
    """The position of each text in a list, or of the only one with the same meaning, or else UNSEEN.

    A gap has the position of "" if that is in the list, and is NaN otherwise.
    """

    def __init__(self, texts: Sequence[str], gaps: Gaps, are_classes: bool = False) -> None:
        self._codes = {text: float(code) for code, text in enumerate(texts)}
        self._gaps = gaps
        self._more_gaps = _no_labels(set(texts)) if are_classes else frozenset()
        self._meaning = _meaning if are_classes else _code_meaning
        self._by_meaning = _grouped(texts, self._meaning)
        self.unseen: dict[str, None] = {}
        self.respelt: dict[str, str] = {}

    def code(self, cell: str) -> float:
        if cell in self._codes:
            return self._codes[cell]
        if cell in self._gaps or cell in self._more_gaps:
            return self._codes.get("", math.nan)
        alike = self._by_meaning.get(self._meaning(cell), [])
        if len(self.unseen) + len(self.respelt) < _MOST_EXAMPLES:
            if len(alike) == 1:
                self.respelt[cell] = alike[0]
            else:
                self.unseen[cell] = None
        return self._codes[alike[0]] if len(alike) == 1 else UNSEEN

    def encode(self, cells: Sequence[str]) -> Floats:
        return each_cell(self.code, cells)


def class_place(schema: Schema, label: object, option: str) -> int:
    """The position in `schema.classes` of a class that a user names: exactly, or by the one with the same meaning.

    label: A text, or a value such as 1, 1.0 or True.
    option: The keyword under which it was given, without backticks.
    """
    name = cell_text(bool(label) if schema.label_type == "bool" and label in (0, 1) else label)
    alike = [name] if name in schema.classes else _grouped(schema.classes, _meaning)[_meaning(name)]
    if len(alike) != 1:
        raise InputError(f"`{option}` {quoted(name)} is not a class: the classes are {listed(schema.classes)}")
    return schema.classes.index(alike[0])


def _no_labels(labels: set[str]) -> frozenset[str]:
    """`NA` and `.` are gaps among labels that are numbers. Among text they are classes: NA may be North America."""
    others = labels - GAPS - DOT_GAPS - SHEET_ERRORS
    return SHEET_ERRORS | (GAPS | DOT_GAPS if others and all(map(is_number, others)) else {"", "?", "#N/A", "#NULL!"})


def has_label(cells: Sequence[str], gaps: Gaps, name: str, are_as_given: bool) -> Flags:
    subject = f"The label column {quoted(name)}"
    distinct = set(cells)
    absent = frozenset({""}) if are_as_given else _no_labels(distinct)
    if errors := sorted(distinct & absent & SHEET_ERRORS):
        found = f"{subject} has rows with a spreadsheet's error: {listed(errors)}."
        tell(warning("label_errors", found, "They are taken as unlabelled.", columns=(name,)))
    own = {cell for cell in distinct if gaps.is_own(cell)}
    if own and len(distinct - absent - own) > 1:  # With `na=0`, the classes 0 and 1 are still classes.
        found = f"{subject} has rows labelled {listed(sorted(own))}."
        tell(warning("label_gaps", found, "They are taken as unlabelled, as `na` says.", columns=(name,)))
        absent = absent | own
    if like_gaps := sorted((distinct & (GAPS | DOT_GAPS)) - absent):
        found = f"{subject} has {listed(like_gaps)}, which may stand for a missing value."
        remedy = "Empty the cell if a row has no label."
        tell(warning("class_like_gap", found, "Such a label is taken as a class.", remedy, (name,)))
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
            "pass each row's class as labels, as text if these values are classes"
            if is_in_memory
            else "name the column of classes with `label`, give this one to `categorical` if its values are classes, "
            "or give `transpose` if the samples are columns"
        )
        raise InputError(f"{subject} looks {kind}, with {count:,} different values in {rows:,} rows: {remedy}")


def encode_labels(cells: Sequence[str], subject: str) -> tuple[tuple[str, ...], Ints]:
    distinct = set(cells)
    limits.CLASSES.check(len(distinct), subject)
    classes = tuple(sorted(distinct))
    if all(map(is_number, classes)):
        classes = tuple(sorted(classes, key=lambda label: any_number(label) or 0.0))
    return classes, each_cell(classes.index, cells, np.int64)
