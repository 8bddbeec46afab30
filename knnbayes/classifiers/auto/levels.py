"""Random effects for categories with many levels, such as postcodes: each level adds its own logits, shrunk by a ridge.

The design matrix is sparse, so memory grows with the rows plus the levels, and not with their product.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from knnbayes.classifiers.auto.linear import ridge_path
from knnbayes.classifiers.auto.member import Candidate, Member, TrainingSet
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints, sparse_rows


@dataclass(frozen=True)
class LevelMember(Member):
    """A setting is a ridge. A level that training lacks, and a gap, add nothing."""

    starts: Ints
    """Where each category's levels start among the terms, after the intercept, and where the last one's end."""
    effects: Floats
    """(settings, terms, classes)."""

    kind = "level effects"
    method = "random effects for categories with many levels"

    @classmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        rows = training.usable_rows()
        starts, design = level_design(rows)
        return cls(training.rows, slopes, starts, ridge_path(design, candidate.settings[:, 0], rows, training.rows))

    def inputs(self, points: Floats, levels: Floats) -> Floats:
        return levels

    def votes(self, queries: Floats) -> Floats:
        design = _design(queries, self.starts)
        votes = np.array([design @ effects for effects in self.effects])
        return votes - votes.mean(axis=2, keepdims=True)


def level_design(rows: Rows) -> tuple[Ints, Any]:
    """Where each category's terms start, and the design of these rows."""
    assert rows.levels is not None
    starts = np.cumsum([1, *np.nan_to_num(rows.levels).max(axis=0).clip(0).astype(np.int64) + 1])
    return starts, _design(rows.levels, starts)


def _design(levels: Floats, starts: Ints) -> Any:
    """(rows, terms): the intercept, then an indicator for each level."""
    is_known = (levels >= 0) & (levels < np.diff(starts))
    terms = np.column_stack([np.zeros(len(levels)), np.where(is_known, levels, 0) + starts[:-1]]).astype(np.int64)
    design = sparse_rows(np.column_stack([np.ones(len(levels)), is_known]), terms, starts[-1])
    design.check_format()
    return design
