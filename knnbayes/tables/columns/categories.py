"""Classes and categories: text that is kept as typed, and found again in another table."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.messages import listed, quoted
from knnbayes.tables.columns.numbers import DOT_GAPS, GAPS, SHEET_ERRORS, Gaps, any_number, is_number
from knnbayes.tables.grid import cell_text, each_cell
from knnbayes.tables.schema import Schema

UNSEEN = -1
_MOST_EXAMPLES = 100
_MOST_ANSWERS = 4
"""Yes, no, unsure and a blank."""
_TRUTHS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_INITIALS = {"y": 1.0, "n": 0.0}
_JOINERS = re.compile(r"(?<=[^\W\d])[-_.']+(?=\w)")
"""As in non-smoker and type_1. The signs in A+, A-, 1-2 and 1.5 mean something."""


def _plain_spelling(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".,;:!")


def _meaning(text: str) -> str | float:
    """The same for 01, 1.00, `yes` and `True.`, and for `Non-smoker` and `non smoker`."""
    number = any_number(text)
    if number is None and (number := any_number(plain := _plain_spelling(text))) is None:
        return _TRUTHS.get(plain, _JOINERS.sub("", plain) or text)
    return number


def truth(text: str) -> float | None:
    """1 for yes, y, true and 1, and 0 for their opposites."""
    meaning = _INITIALS.get(text.lower(), _meaning(text))
    return float(meaning) if meaning in (0, 1) else None


def _code_meaning(text: str) -> str:
    """0414 and 414, or 4.1 and 4.10, are different codes. But a data frame writes 414.0, and a spreadsheet 4,1."""
    return _plain_spelling(text.replace(",", ".").removesuffix(".0") if is_number(text) else text) or text


def _grouped(texts: Iterable[str], meaning: Callable[[str], Any]) -> dict[Any, list[str]]:
    groups: defaultdict[Any, list[str]] = defaultdict(list)
    for text in texts:
        groups[meaning(text)].append(text)
    return groups


def lookalikes(texts: Iterable[str]) -> list[list[str]]:
    """Each set of texts that differ only in their spelling."""
    return [group for group in _grouped(texts, _meaning).values() if len(group) > 1]


class Codebook:
    """The position of each text in a list, or of the only one with the same meaning, or else UNSEEN.

    A gap has the position of "" if that is in the list, and is NaN otherwise. Among a few texts, yes, true and 1
    match one another. Among ticks, no is the blank.
    """

    def __init__(self, texts: Sequence[str], gaps: Gaps, are_classes: bool = False) -> None:
        self.texts = texts
        self._codes = {text: float(code) for code, text in enumerate(texts)}
        self._gaps = gaps
        self._more_gaps = no_labels(set(texts)) if are_classes else frozenset()
        self._meaning = _meaning if are_classes else _code_meaning
        self._by_meaning = _grouped(texts, self._meaning)
        self._by_truth = _grouped(texts if len(texts) <= _MOST_ANSWERS else (), truth)
        self._by_truth[None] = []
        if len(texts) == 2 and not texts[0] and truth(texts[1]):
            self._by_truth[0] = [""]
        self.unseen: dict[str, None] = {}
        self.respelt: dict[str, str] = {}

    def code(self, cell: str) -> float:
        if cell in self._codes:
            return self._codes[cell]
        if cell in self._gaps or cell in self._more_gaps:
            return self._codes.get("", math.nan)
        alike = self._by_meaning.get(self._meaning(cell)) or self._by_truth.get(truth(cell), [])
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


def no_labels(labels: set[str]) -> frozenset[str]:
    """`NA` and `.` are gaps among labels that are numbers. Among text, NA may be North America."""
    others = labels - GAPS - DOT_GAPS - SHEET_ERRORS
    return SHEET_ERRORS | (GAPS | DOT_GAPS if others and all(map(is_number, others)) else {"", "?", "#N/A", "#NULL!"})
