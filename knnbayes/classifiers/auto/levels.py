"""Random effects for categories with many levels, such as postcodes: each level adds its own logits, shrunk by a ridge.

The design matrix is sparse, so memory grows with the rows plus the levels, and not with their product.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from knnbayes.classifiers.auto.linear import posterior_mode
from knnbayes.classifiers.auto.member import Candidate, Member, TrainingSet, log_shares, vote_offsets
from knnbayes.features.rows import effective_sizes
from knnbayes.support.arrays import Floats, Ints, require_numbers, sparse_rows


@dataclass(frozen=True)
class LevelMember(Member):
    """A setting is a ridge. A level that training lacks, and a gap, add nothing."""

    starts: Ints
    """Where each category's levels start among the terms, after the intercept, and where the last one's end."""
    effects: Floats
    """(settings, terms, classes)."""
    variances: Floats
    """(settings,): the posterior variance of a row's summed effects, on average."""

    kind = "level effects"
    method = "random effects for categories with many levels"

    @classmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        rows = training.usable_rows()
        assert rows.levels is not None
        counts = np.nan_to_num(rows.levels).max(axis=0).clip(0).astype(np.int64) + 1
        starts = np.cumsum([1, *counts])
        design = _design(rows.levels, starts)
        sizes = effective_sizes(rows)
        targets = (rows.labels == np.arange(rows.class_count)[:, None]) * sizes
        shares = rows.class_shares()
        rows_of_term = design.T @ sizes

        coefficients = np.zeros((rows.class_count, starts[-1]))
        coefficients[:, 0] = log_shares(rows)
        effects = []
        variances = []
        for ridge in candidate.settings[:, 0]:
            precisions = np.append(1e-3, np.full(starts[-1] - 1, ridge))
            coefficients = posterior_mode(design, targets, precisions, coefficients)
            effects.append(coefficients.T.copy())
            effects[-1][0] -= vote_offsets(rows, training.rows)
            variances.append(rows_of_term @ (1 / (precisions + rows_of_term * (1 - shares @ shares))) / sizes.sum())
        return cls(rows, slopes, starts, np.array(effects), np.array(variances))

    def check(self, inducing: Ints) -> None:
        super().check(inducing)
        what = "the level effects"
        is_listed = self.rows.levels is not None and self.starts.shape == (self.rows.levels.shape[1] + 1,)
        if not (is_listed and self.starts[0] == 1 and (np.diff(self.starts) > 0).all()):
            raise ValueError(f"the categories of {what} do not fit the training rows")
        require_numbers(self.variances, self.slopes.shape, what)
        require_numbers(self.effects, (len(self.slopes), self.starts[-1], self.rows.class_count), what)

    def inputs(self, points: Floats, levels: Floats | None) -> Floats:
        return np.full((len(points), len(self.starts) - 1), np.nan) if levels is None else levels

    def votes(self, queries: Floats) -> Floats:
        design = _design(queries, self.starts)
        votes = np.array([design @ effects for effects in self.effects])
        return votes - votes.mean(axis=2, keepdims=True)

    def mean_variance(self, chosen: Ints) -> float:
        return float(self.slopes @ np.sqrt(self.variances)) ** 2


def _design(levels: Floats, starts: Ints) -> Any:
    """(rows, terms): the intercept, then an indicator for each level."""
    is_known = (levels >= 0) & (levels < np.diff(starts))
    terms = np.column_stack([np.zeros(len(levels)), np.where(is_known, levels, 0) + starts[:-1]]).astype(np.int64)
    return sparse_rows(np.column_stack([np.ones(len(levels)), is_known]), terms, starts[-1])
