"""Classes and categories: text that is kept as typed, and found again in another table."""

import logging
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.wording import listed
from knnbayes.tables.numbers import Gaps, any_number

log = logging.getLogger(__name__)

UNSEEN = -1
MOST_EXAMPLES = 100


def sorted_classes(labels: Iterable[str]) -> tuple[str, ...]:
    """In numerical order when all are numbers, else as text."""
    numbers = {label: any_number(label) for label in set(labels)}
    if None in numbers.values():
        return tuple(sorted(numbers))
    return tuple(sorted(numbers, key=lambda label: (numbers[label], label)))


def _plain_spelling(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".,;:!")


def _meaning(text: str) -> str | float:
    """The same for 1 and 1.0, and for `TRUE`, `True` and `true.`: spreadsheets and data frames rewrite such cells."""
    number = any_number(text)
    if number is None and (number := any_number(plain := _plain_spelling(text))) is None:
        return plain or text
    return number


def _by_meaning(texts: Iterable[str]) -> dict[str | float, list[str]]:
    groups: defaultdict[str | float, list[str]] = defaultdict(list)
    for text in texts:
        groups[_meaning(text)].append(text)
    return groups


def warn_of_lookalikes(texts: Sequence[str], subject: str) -> None:
    if alike := [text for group in _by_meaning(texts).values() if len(group) > 1 for text in group]:
        log.warning(f"{subject}: {listed(alike)} differ only by letter case or spelling, and stay apart")


class Codebook:
    """The position of each text in a list, or of the only one with the same meaning, or else UNSEEN.

    A gap has the position of "" if that is in the list, and is NaN otherwise.
    """

    def __init__(self, texts: Sequence[str], gaps: Gaps) -> None:
        self._codes, self._gaps = {text: float(code) for code, text in enumerate(texts)}, gaps
        self._by_meaning = _by_meaning(texts)
        self.unseen: dict[str, None] = {}
        self.respelt: dict[str, str] = {}

    def code(self, cell: str) -> float:
        if cell in self._codes:
            return self._codes[cell]
        if cell in self._gaps:
            return self._codes.get("", math.nan)
        alike = self._by_meaning.get(_meaning(cell), [])
        if len(self.unseen) + len(self.respelt) < MOST_EXAMPLES:
            if len(alike) == 1:
                self.respelt[cell] = alike[0]
            else:
                self.unseen[cell] = None
        return self._codes[alike[0]] if len(alike) == 1 else UNSEEN

    def encode(self, cells: Sequence[str]) -> Floats:
        known = {cell: self.code(cell) for cell in dict.fromkeys(cells)}
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))
