"""What `predict` has to say of single rows, counted over all the blocks of a table."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from knnbayes.findings import Finding, warning
from knnbayes.pipeline.reject import Screening
from knnbayes.requests import Predicting
from knnbayes.support.arrays import Flags
from knnbayes.support.messages import RowTally, counted
from knnbayes.tables.schema import QueryBlock


class RowFindings:
    def __init__(self, request: Predicting) -> None:
        self._request = request
        self._noun = "group" if request.per_group else "row"
        self._tallies: defaultdict[str, RowTally] = defaultdict(lambda: RowTally("line"))
        self._seen = 0

    def notice(self, block: QueryBlock, screening: Screening, sets: Flags | None) -> None:
        flags = {
            "far": screening.is_far,
            "beyond": screening.is_beyond,
            "rejected": screening.is_rejected & ~screening.is_too_empty,
            "too empty": screening.is_too_empty,
            "empty set": np.zeros(0, bool) if sets is None else ~sets.any(axis=1),
        }
        for name, chosen in flags.items():
            rows = np.flatnonzero(chosen)
            tally = self._tallies[name]
            if block.ids:
                tally.word = "group" if self._request.per_group else "id"
                tally.add([block.ids[row] for row in rows])
            else:
                tally.add(self._seen + rows + 1 if block.lines is None else block.lines[rows])
        self._seen += len(screening.ranks)

    def findings(self) -> Iterator[Finding]:
        request = self._request
        noun = self._noun
        tallies = self._tallies
        if request.reject is not None:
            rejected = tallies["rejected"]
            yield Finding(
                "rejected",
                f"Rejected {rejected.count:,} of {counted(self._seen, noun)} as unlike any class, where "
                f"{'at most ' * request.by_class}about {request.reject * self._seen:,.3g} ordinary ones would be"
                + f": {rejected.places}"
                * bool(rejected.count),
            )
        elif (beyond := tallies["beyond"]).count and (tallies["far"].count or request.novelty):
            yield warning(
                "far rows",
                f"{counted(beyond.count, f'{noun} lies', f'{noun}s lie')} beyond all that was seen "
                f"({beyond.places}): further from the training rows than any of those is from the rest. "
                "A confident prediction means little there.",
                remedy="`novelty` shows how far." * (not request.novelty),
            )
        if (rows := tallies["too empty"]).count:
            yield warning("no call", f"No call for {counted(rows.count, noun)} with too few values ({rows.places}).")
        if (rows := tallies["empty set"]).count:
            yield warning(
                "empty sets",
                f"The set is empty for {counted(rows.count, noun)} ({rows.places}). The model is right more often than "
                f"`level={request.level:g}` asks, so its least certain answers are the misses that the level allows.",
                remedy="Read an empty set as undecided, or raise `level`.",
            )
