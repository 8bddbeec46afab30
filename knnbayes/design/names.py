"""The names of subjects as people type them, alone or as the stem of a row's id."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from knnbayes.support.arrays import Ints

_LETTER = r"[^\W\d_]|[\u0900-\u1cff]"
"""With the vowel signs of the scripts of South and Southeast Asia, which are no letters to `re`."""
_PARTS_OF_A_NAME = re.compile(rf"(\d+)(?:\.0+$)?|((?:{_LETTER})+|^-|[+*'#])")
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")
STEMS = ("0:1", "0:2", "0:3", "0:-3", "0:-2", "0:-1", "0:4", "2:", "1:")
"""The runs of an id's words and numbers that may name a subject, as slices. 0:-2 takes P01 from P01_rep2."""


def spelling_key(name: str) -> str:
    """The same for P01, p01 and P-1, for 7, 007 and 7.0, and for Mc Lean and McLéan."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", name)).casefold()
    parts = _PARTS_OF_A_NAME.findall(unicodedata.normalize("NFKC", plain))
    # Numbers are kept apart, so that 1-11 is not 11-1.
    return "".join(word or f"({digits.lstrip('0')})" for digits, word in parts) or name


def spelt_alike(names: Iterable[str]) -> tuple[str, ...]:
    """Each name in the spelling that sorts first among those with its `spelling_key`."""
    names = tuple(names)
    firsts: dict[str, str] = {}
    spellings = {name: firsts.setdefault(spelling_key(name), name) for name in sorted(set(names))}
    return tuple(map(spellings.__getitem__, names))


def stems(ids: Iterable[str], rule: str) -> tuple[str, ...]:
    """By one of `STEMS`. An id that is too short for it is its own stem."""
    part = slice(*(int(end) if end else None for end in rule.split(":")))
    runs = ((name, [*_TOKEN.finditer(name)][part]) for name in ids)
    return tuple(name[run[0].start() : run[-1].end()] if run else name for name, run in runs)


def numbered(names: Sequence[str]) -> Ints:
    """From 0, in the order of first appearance. A row with no group is one of its own."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(names)], np.int64)
