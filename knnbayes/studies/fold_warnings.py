"""The warnings of the many fits of a study, told once for each kind."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from knnbayes.features.dataset import Training
from knnbayes.findings import Finding, tell, warning
from knnbayes.store.checkpoint import Outcome
from knnbayes.support.messages import listed


def warnings_outcome(findings: Iterable[Finding]) -> Outcome:
    """One warning of each kind, in the form in which a task returns them."""
    by_kind = {each.kind: (each.kind, each.found, each.action, each.remedy) for each in findings if each.is_warning}
    return {"warnings": np.array(list(by_kind.values()), str)}


def relay_warnings(outcomes: Sequence[Outcome], subject: str) -> None:
    warnings = [warning(*parts) for outcome in outcomes for parts in outcome["warnings"].tolist()]
    for kind, count in Counter(each.kind for each in warnings).items():
        example = next(each for each in warnings if each.kind == kind)
        found = f"{count:,} of {len(outcomes):,} {subject} had a warning like this one: {example.found}"
        tell(warning(kind, found, example.action, example.remedy))


def warn_of_lone_rows(training: Training) -> None:
    if lone := [name for name, size in zip(training.schema.classes, training.class_sizes, strict=True) if size == 1]:
        found = f"Only one row has the class {listed(lone)}, so the fits that lack that row cannot learn it."
        tell(warning("lone row", found, remedy="Add rows of that class, or merge it with another."))
