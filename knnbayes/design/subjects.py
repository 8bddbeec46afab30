"""Find the column, or the stem of the ids, that says which rows come from one subject or batch.

Every column of text or whole numbers is a candidate. The evidence is that the rows of a level agree in their class.
A name or a look of codes only lowers how much of it is needed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnbayes.design.agreement import agreement, likeness
from knnbayes.design.names import STEMS, numbered, stems
from knnbayes.features.splits import evenly_spaced
from knnbayes.support.arrays import Floats, Ints
from knnbayes.tables.columns.roles import BATCH_NAME, SUBJECT_NAME
from knnbayes.tables.grid import ID_ENDING, ID_NAMES, name_key
from knnbayes.tables.schema import LabelledTable

FEWEST_GROUPS = 4
"""With fewer, a fold of a cross-validation has no groups left to hold out within it."""
_CODE = re.compile(r"\D{0,12}\d[\w\-./ ]*")
_ROWS_TO_A_LEVEL = 1.1, 1.8
"""The least, on average, for a column that is named as an id and for any other."""
_USUAL_UNEVENNESS = 0.4
"""The coefficient of variation of the sizes of subjects. The levels of a trait are mostly far more uneven."""
_PURE = 0.85
_ALIKE = 0.3
_MOST_SINGLES = 0.25
"""A measurement has many values that come once."""
_MOST_WHOLE_COLUMNS = 100
"""More of them are counts, such as those of genes."""
_IDS_TRIED = 5_000
_MOST_SPACES = 4


class _Rule(NamedTuple):
    """What a candidate must show. The rules stand in falling order of trust."""

    fewest_levels: int
    least_kappa: float
    """For levels of like size. It rises with their unevenness."""


_SUBJECT, _BATCH, _STEM, _CODES, _PLAIN = _RULES = [
    _Rule(4, -1),
    _Rule(4, 0.15),
    _Rule(5, 0.2),
    _Rule(6, 0.3),
    _Rule(12, 0.25),
]


@dataclass(frozen=True, eq=False)
class Grouping:
    column: str
    cells: Sequence[str] | Floats
    rule: _Rule
    stem: str | None = None

    @cached_property
    def levels(self) -> Ints:
        """From 0, and for numbers in rising order. A row with a gap has a level of its own."""
        if isinstance(self.cells, np.ndarray):
            return np.unique(self.cells, return_inverse=True, equal_nan=False)[1]
        return numbered(self.cells)

    @property
    def count(self) -> int:
        return int(self.levels.max()) + 1

    def names(self) -> tuple[str, ...]:
        return tuple(_text(cell) or f"(row {row})" for row, cell in enumerate(self.cells, 1))


def _text(cell: str | float) -> str:
    return cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.0f}"


def find_subjects(table: LabelledTable) -> tuple[Grouping | None, list[str]]:
    """The grouping to hold out by, and every column that names a subject or a batch."""
    found = [each for each in _candidates(table) if _is_grouping(each, table)]
    if not found:
        return None, []
    # Of the stems of ids the coarsest is the subject, and the finer ones are its visits.
    best = min(found, key=lambda each: (_RULES.index(each.rule), _coarseness(each, table.labels), each.column))
    named = [each for each in found if each.rule in (_SUBJECT, _BATCH) or _lies_within(each, best)]
    one_row_each = np.unique(best.levels, return_index=True)[1]
    for batch in named:
        # The subjects of a batch may agree with one another too.
        is_batch = batch.count < best.count and _lies_within(best, batch)
        if is_batch and agreement(batch.levels[one_row_each], table.labels[one_row_each]).reaches(_BATCH.least_kappa):
            best = batch
    is_measured = {each.column for each in named if each.rule == _PLAIN and isinstance(each.cells, np.ndarray)}
    return best, sorted({each.column for each in named if not each.stem} - is_measured | {best.column})


def _coarseness(grouping: Grouping, labels: Ints) -> float:
    return -agreement(grouping.levels, labels).kappa if grouping.rule == _PLAIN else grouping.count


def _lies_within(fine: Grouping, coarse: Grouping) -> bool:
    return len(np.unique(fine.levels * coarse.count + coarse.levels)) == fine.count


def _candidates(table: LabelledTable) -> Iterator[Grouping]:
    features = table.schema.features
    undecided = [place for place, each in enumerate(features) if each.name in table.undecided]
    whole = [place for place in undecided if not (table.values[:, place] % 1 > 0).any()]
    for place in whole:
        feature, column = features[place], table.values[:, place]
        rule = _rule_for(feature.name, feature.categories)
        if feature.categories:
            yield Grouping(feature.name, np.array(feature.categories, object)[column.astype(int)].tolist(), rule)
        elif rule != _PLAIN or len(whole) <= _MOST_WHOLE_COLUMNS:
            yield Grouping(feature.name, column, rule)
    for name, cells in table.unused.items():
        is_id = name == table.schema.id
        distinct = sorted(set(cells))
        rule = _rule_for(name, distinct[:_IDS_TRIED])
        yield Grouping(name, cells, _BATCH if is_id and rule in (_CODES, _PLAIN) else rule)
        # Most ids have no stem that repeats, as a sample of them shows at little cost.
        some = distinct[:_IDS_TRIED] if is_id else ()
        for stem in STEMS if some and max(name.count(" ") for name in some) <= _MOST_SPACES else ():
            if 1 < len(set(stems(some, stem))) <= len(some) / _ROWS_TO_A_LEVEL[0]:
                yield Grouping(name, stems(cells, stem), _STEM, stem)


def _rule_for(name: str, texts: Sequence[str]) -> _Rule:
    key = name_key(name)
    are_codes = bool(texts) and all(_CODE.fullmatch(text) and not text[0].isdigit() for text in texts if text)
    if key in ID_NAMES or SUBJECT_NAME.fullmatch(key):
        # A few words under such a name are kinds of sample, or subjects at school.
        are_few_words = 0 < len(texts) < _PLAIN.fewest_levels and not any(map(_CODE.fullmatch, texts))
        return _CODES if are_few_words else _SUBJECT
    return _BATCH if BATCH_NAME.fullmatch(key) or ID_ENDING.search(name) else _CODES if are_codes else _PLAIN


def _is_grouping(candidate: Grouping, table: LabelledTable) -> bool:
    rule, levels, labels = candidate.rule, candidate.levels, table.labels
    sizes = np.bincount(levels)
    if len(sizes) < rule.fewest_levels or sizes.mean() < _ROWS_TO_A_LEVEL[_RULES.index(rule) > _RULES.index(_STEM)]:
        return False
    if len(sizes) <= len(table.schema.classes) or 2 * sizes.max() > len(levels):
        return False
    if rule == _SUBJECT:
        return True
    unevenness = sizes.std() / sizes.mean()
    within = agreement(levels, labels)
    if not within.reaches(min(rule.least_kappa * (1 + 2 * max(unevenness - _USUAL_UNEVENNESS, 0)), _PURE)):
        return False
    if rule != _PLAIN:
        return True
    if isinstance(candidate.cells, np.ndarray):
        # The rows of the next value of a measurement agree nearly as well. Subjects may be numbered class by class.
        if within.kappa >= _PURE and unevenness <= _USUAL_UNEVENNESS and np.bincount(sizes).max() > len(sizes) / 2:
            return True
        is_spread_as_a_measurement = np.mean(sizes == 1) > _MOST_SINGLES or unevenness > 2 * _USUAL_UNEVENNESS
        if is_spread_as_a_measurement or within.kappa - _kappa_of_next_levels(levels, labels) < _ALIKE:
            return False
    # A trait with many levels, such as a trade, may bear on the class. A subject shows in the measurements as well.
    features = table.schema.features
    others = [place for place, each in enumerate(features) if not each.categories and each.name != candidate.column]
    others.sort(key=lambda place: features[place].name)
    measured = table.values[:, np.array(others, int)[evenly_spaced(len(others), _MOST_WHOLE_COLUMNS)]]
    return within.kappa >= _PURE or likeness(levels, measured) >= _ALIKE


def _kappa_of_next_levels(levels: Ints, labels: Ints) -> float:
    counts = np.zeros((levels.max() + 1, labels.max() + 1))
    np.add.at(counts, (levels, labels), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    chance = np.square(counts.sum(axis=0) / len(labels)).sum()
    sizes = counts.sum(axis=1)
    return (np.average((shares[1:] * shares[:-1]).sum(axis=1), weights=sizes[1:] + sizes[:-1]) - chance) / (1 - chance)
