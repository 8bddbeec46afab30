"""Classes and categories: text that is kept as typed, and found again in another table."""

import logging
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from knnbayes.support.arrays import Floats
from knnbayes.support.wording import listed
from knnbayes.tables import limits
from knnbayes.tables.numbers import GAPS, any_number

log = logging.getLogger(__name__)

UNSEEN = -1
MOST_EXAMPLES = 100


def sorted_classes(labels: Iterable[str]) -> tuple[str, ...]:
    """In numerical order when all are numbers, else as text."""
    numbers = {label: any_number(label) for label in set(labels)}
    if None in numbers.values():
        return tuple(sorted(numbers))
    return tuple(sorted(numbers, key=lambda label: (numbers[label], label)))


def sorted_categories(cells: Iterable[str], subject: str) -> tuple[str, ...]:
    categories = set(cells) - GAPS
    limits.CATEGORIES.check(len(categories), subject)
    return tuple(sorted(categories))


def _plain_spelling(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".,;")


def warn_of_lookalikes(texts: Sequence[str], subject: str) -> None:
    groups: defaultdict[str | float, list[str]] = defaultdict(list)
    for text in texts:
        number = any_number(text)
        groups[_plain_spelling(text) if number is None else number].append(text)
    if alike := [text for group in groups.values() if len(group) > 1 for text in group]:
        log.warning(f"{subject}: {listed(alike)} differ only by letter case or spelling, and stay apart")


class Codebook:
    """The position of each text in a list: NaN for a gap, and UNSEEN for a text that is not there.

    A number finds its equal (1.0 finds 1), because spreadsheets and data frames rewrite numbers.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._codes = dict.fromkeys(GAPS, math.nan) | {text: float(code) for code, text in enumerate(texts)}
        numbers = [any_number(text) for text in texts]
        counts = Counter(numbers)
        self._by_number = {
            number: code for code, number in enumerate(numbers) if number is not None and counts[number] == 1
        }
        self.unseen_count = 0
        self.unseen_examples: dict[str, None] = {}

    def code(self, cell: str) -> float:
        if cell in self._codes:
            return self._codes[cell]
        number = any_number(cell) if self._by_number else None
        return UNSEEN if number is None else self._by_number.get(number, UNSEEN)

    def encode(self, cells: Sequence[str]) -> Floats:
        known = {cell: self.code(cell) for cell in dict.fromkeys(cells)}
        codes = np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))
        self.unseen_count += int((codes == UNSEEN).sum())
        if len(self.unseen_examples) < MOST_EXAMPLES:
            self.unseen_examples |= {cell: None for cell, code in known.items() if code == UNSEEN}
        return codes
