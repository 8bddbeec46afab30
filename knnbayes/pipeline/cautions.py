"""What `predict` says on standard error about particular rows, once it has seen them all."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from knnbayes.pipeline.novelty import Screening
from knnbayes.pipeline.request import Request
from knnbayes.support.arrays import Flags
from knnbayes.support.wording import RowTally, counted
from knnbayes.tables.schema import QueryBlock

log = logging.getLogger(__name__)


class Cautions:
    def __init__(self, request: Request, completes_gaps: bool) -> None:
        self._request = request
        self._noun = "group" if request.per_group else "row"
        self._beyond = RowTally("line")
        self._empty_sets = RowTally("line")
        self._rejected = RowTally("line")
        self._too_empty = RowTally("line")
        self._unmended_gaps = RowTally("line")
        self._minds_gaps = not completes_gaps and (request.sets or (request.novelty and request.reject is None))
        self._seen = 0
        self._any_far = False

    def notice(self, block: QueryBlock, screening: Screening, sets: Flags | None) -> None:
        self._any_far |= bool(screening.is_far.any())
        self._count(self._beyond, block, screening.is_beyond)
        self._count(self._rejected, block, screening.is_rejected & ~screening.is_too_empty)
        self._count(self._too_empty, block, screening.is_too_empty)
        if sets is not None:
            self._count(self._empty_sets, block, np.count_nonzero(sets, axis=1) == 0)
        if self._minds_gaps:
            self._count(self._unmended_gaps, block, np.count_nonzero(np.isnan(block.values), axis=1) > 0)
        self._seen += len(screening.ranks)

    def _count(self, tally: RowTally, block: QueryBlock, chosen: Flags) -> None:
        rows = np.flatnonzero(chosen)
        names: Sequence[Any] | np.ndarray
        if block.ids:
            tally.word = "group" if self._request.per_group else "id"
            names = [block.ids[row] for row in rows]
        elif block.lines is None:
            tally.word = self._noun
            names = self._seen + rows + 1
        else:
            names = block.lines[rows]
        tally.add(names)

    def report(self) -> None:
        request = self._request
        noun = self._noun
        if request.reject is not None:
            names = f": {self._rejected.places}" * bool(self._rejected.count)
            log.info(
                f"Rejected {self._rejected.count:,} of {counted(self._seen, noun)} as unlike any class, where "
                f"{'at most ' * request.by_class}about {request.reject * self._seen:,.3g} ordinary ones would be{names}"
            )
        elif self._beyond.count and (self._any_far or request.novelty):
            log.warning(
                f"{counted(self._beyond.count, f'{noun} lies', f'{noun}s lie')} beyond all that was seen "
                f"({self._beyond.places}): further from the training rows than any of those is from the rest. "
                "A confident prediction means little there." + " --novelty shows how far." * (not request.novelty)
            )
        if self._unmended_gaps.count:
            log.warning(
                "In a model file of format 1 or 2, sets and novelty do not hold their rates for rows with gaps "
                f"({self._unmended_gaps.places}). Fit the model again to mend that."
            )
        if self._too_empty.count:
            log.warning(
                f"No call for {counted(self._too_empty.count, noun)} with too few values ({self._too_empty.places})."
            )
        if self._empty_sets.count:
            log.warning(
                f"The set is empty for {counted(self._empty_sets.count, noun)} ({self._empty_sets.places}). The model "
                f"is right more often than --level {request.level:g} asks, so its least certain answers are the misses "
                "that the level allows. Read an empty set as undecided, or raise --level."
            )
