"""What `reject` has to say of single rows, counted over all the blocks of a table."""

from collections.abc import Iterator

from knnbayes.findings import Finding, warning
from knnbayes.pipeline.cases import add_rows
from knnbayes.pipeline.reject import Screening
from knnbayes.support.messages import RowTally, counted
from knnbayes.tables.schema import QueryBlock


class Rejections:
    def __init__(self, rate: float | None, noun: str) -> None:
        self._rate = rate
        self._noun = noun
        self._rejected = RowTally("line")
        self._too_empty = RowTally("line")
        self._seen = 0

    def notice(self, block: QueryBlock, screening: Screening) -> None:
        add_rows(self._rejected, block, screening.is_rejected & ~screening.is_too_empty, self._seen)
        add_rows(self._too_empty, block, screening.is_too_empty, self._seen)
        self._seen += len(screening.ranks)

    def findings(self) -> Iterator[Finding]:
        if self._rate is not None:
            rows = self._rejected
            found = f"Rejected {rows.count:,} of {counted(self._seen, self._noun)} as unlike any class"
            expected = f"Of so many ordinary ones, about {self._rate * self._seen:,.3g} would be rejected."
            yield Finding("rejected", found + f" ({rows.places})" * bool(rows.count) + ".", expected)
        if (rows := self._too_empty).count:
            found = f"There is no call for {counted(rows.count, self._noun)} with too few values ({rows.places})."
            yield warning("too few values", found)
