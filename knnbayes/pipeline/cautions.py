"""What `predict` explains on standard error about its own answers."""

import logging

import numpy as np

from knnbayes.pipeline.request import Request
from knnbayes.pipeline.results import Prediction
from knnbayes.support.arrays import Floats
from knnbayes.support.wording import RowTally, counted, listed, quoted
from knnbayes.tables.schema import QueryBlock
from knnbayes.uncertainty.conformal import HeldOut

log = logging.getLogger(__name__)

_FAR = 2.0
"""One row in n + 1 lies beyond the n training rows by chance, so unasked it takes twice that distance to warn."""
_MOST_NAMED = 5
_CLEAR_SHORTFALL, _STANDARD_ERRORS = 0.15, 3.0


class Cautions:
    def __init__(self, request: Request) -> None:
        self._request, self._noun = request, "group" if request.per_group else "row"
        self._beyond, self._empty, self._rejected = (RowTally("line") for _ in range(3))
        self._seen, self._any_far = 0, False

    def notice(self, block: QueryBlock, prediction: Prediction, novelty: Floats, furthest: float) -> None:
        self._any_far |= bool((novelty > _FAR * furthest).any())
        empty = None if prediction.sets is None else ~prediction.sets.any(axis=1)
        word = self._noun if self._request.per_group or block.lines is None else "line"
        for tally, hits in (
            (self._beyond, novelty > furthest),
            (self._empty, empty),
            (self._rejected, prediction.novel),
        ):
            rows = np.flatnonzero([] if hits is None else hits)
            tally.word = "id" if block.ids and word != "group" else word
            tally.add(
                [block.ids[row] for row in rows]
                if block.ids
                else self._seen + rows + 1
                if block.lines is None
                else block.lines[rows]
            )
        self._seen += len(novelty)

    def report(self) -> None:
        request, noun = self._request, self._noun
        if request.reject is not None:
            names = f": {self._rejected.places}" * bool(self._rejected.count)
            log.info(
                f"Rejected {self._rejected.count:,} of {counted(self._seen, noun)} as unlike any class, where about "
                f"{request.reject * self._seen:,.3g} ordinary ones would be{names}"
            )
        elif self._beyond.count and (self._any_far or request.novelty):
            log.warning(
                f"{counted(self._beyond.count, f'{noun} lies', f'{noun}s lie')} beyond all that was seen "
                f"({self._beyond.places}): further from the training rows than any of those is from the rest. "
                "A confident prediction means little there." + " --novelty shows how far." * (not request.novelty)
            )
        if self._empty.count:
            log.warning(
                f"The set is empty for {counted(self._empty.count, noun)} ({self._empty.places}). The model is right "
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
