"""What `predict` explains on standard error about its own answers."""

import logging

import numpy as np

from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Prediction
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.wording import counted, listed, quoted
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut

log = logging.getLogger(__name__)

_FAR = 2.0
"""One row in n + 1 lies beyond the n training rows by chance, so unasked it takes twice that distance to warn."""
_MOST_NAMED = 5
_CLEAR_SHORTFALL, _STANDARD_ERRORS = 0.15, 3.0


class _Tally:
    """How many rows something befell, and the first few by id or line."""

    def __init__(self) -> None:
        self.count, self._names = 0, list[str]()

    def add(self, block: QueryBlock, hits: Flags, rows_before: int) -> None:
        for row in np.flatnonzero(hits)[: _MOST_NAMED - len(self._names)]:
            place = f"row {rows_before + row + 1}" if block.lines is None else f"line {block.lines[row]}"
            self._names.append(quoted(block.ids[row]) if block.ids else place)
        self.count += int(hits.sum())

    def names(self) -> str:
        return ", ".join(self._names + ["..."] * (self.count > len(self._names)))


class Cautions:
    def __init__(self, request: Request) -> None:
        self._request, self._noun = request, "group" if request.per_group else "row"
        self._beyond, self._empty, self._rejected = _Tally(), _Tally(), _Tally()
        self._seen, self._any_far = 0, False

    def notice(self, block: QueryBlock, prediction: Prediction, novelty: Floats, furthest: float) -> None:
        self._beyond.add(block, novelty > furthest, self._seen)
        self._any_far |= bool((novelty > _FAR * furthest).any())
        if prediction.sets is not None:
            self._empty.add(block, np.count_nonzero(prediction.sets, axis=1) == 0, self._seen)
        if prediction.novel is not None:
            self._rejected.add(block, prediction.novel, self._seen)
        self._seen += len(novelty)

    def report(self) -> None:
        request, noun = self._request, self._noun
        if request.reject is not None:
            names = f": {self._rejected.names()}" * bool(self._rejected.count)
            log.info(
                f"Rejected {self._rejected.count:,} of {counted(self._seen, noun)} as unlike any class, where about "
                f"{request.reject * self._seen:,.3g} ordinary ones would be{names}"
            )
        elif self._beyond.count and (self._any_far or request.novelty):
            log.warning(
                f"{counted(self._beyond.count, f'{noun} lies', f'{noun}s lie')} beyond all that was seen "
                f"({self._beyond.names()}): further from the training rows than any of those is from the rest. "
                "A confident prediction means little there." + " --novelty shows how far." * (not request.novelty)
            )
        if self._empty.count:
            log.warning(
                f"The set is empty for {counted(self._empty.count, noun)} ({self._empty.names()}). The model is right "
                f"more often than --level {request.level:g} asks, so its least certain answers are the misses that the "
                "level allows. Read an empty set as undecided, or raise --level."
            )


def warn_of_weak_sets(held_out: HeldOut, thresholds: Floats, classes: np.ndarray, level: float) -> None:
    if always := classes[thresholds == 0].tolist():
        log.warning(f"The training rows cannot rule out {listed(always)} at level {level:g}, so every set has them.")
    covered, seldom = held_out.own() >= thresholds[held_out.labels], []
    for label in np.unique(held_out.labels):
        own = held_out.labels == label
        coverage = np.average(covered[own], weights=held_out.weights[own])
        error = np.sqrt(level * (1 - level) / len(np.unique(held_out.units[own])))
        if level - coverage > max(_CLEAR_SHORTFALL, _STANDARD_ERRORS * error):
            seldom.append(f"{quoted(classes[label])} for {coverage:.0%}")
    if seldom:
        log.warning(
            f"The sets reach their level over all classes together. Of a class's own held-out rows, they hold "
            f"{', '.join(seldom[:_MOST_NAMED])}. --by-class reaches it for each class."
        )
