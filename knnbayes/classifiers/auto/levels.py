"""Random effects for categories with many levels, such as postcodes: each level adds its own logits, shrunk by a ridge.

The design matrix is sparse, so memory grows with the rows plus the levels, and not with their product.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knnbayes.classifiers.auto.linear import posterior_mode
from knnbayes.classifiers.auto.member import Member
from knnbayes.features.rows import Rows, independence
from knnbayes.support.arrays import Floats, Ints, Record, require_numbers


@dataclass(frozen=True)
class LevelMember(Member):
    """A setting is a ridge. A level that training lacks, and a gap, add nothing."""

    starts: Ints
    """Where each category's levels start among the terms, after the intercept, and where the last one's end."""
    effects: Floats
    """(settings, terms, classes)."""
    variances: Floats
    """(settings,): the posterior variance of a row's summed effects, on average."""

    @classmethod
    def fit(cls, rows: Rows, class_places: Ints, settings: Floats, slopes: Floats) -> "LevelMember":
        assert rows.levels is not None
        counts = np.nan_to_num(rows.levels).max(axis=0).clip(0).astype(np.int64) + 1
        starts = np.cumsum([1, *counts])
        design = _design(rows.levels, starts)
        sizes = rows.copies * independence(rows)
        targets = (rows.labels == np.arange(rows.class_count)[:, None]) * sizes
        shares = np.maximum(rows.class_shares(), 0.5 / rows.copies.sum())
        rows_of_term = design.T @ sizes

        coefficients = np.zeros((rows.class_count, starts[-1]))
        coefficients[:, 0] = np.log(shares)
        effects = []
        variances = []
        for ridge in settings[:, 0]:
            precisions = np.append(1e-3, np.full(starts[-1] - 1, ridge))
            coefficients = posterior_mode(design, targets, precisions, coefficients)
            effects.append(coefficients.T.copy())
            effects[-1][0] -= np.log(shares) / 2
            variances.append(rows_of_term @ (1 / (precisions + rows_of_term * (1 - shares @ shares))) / sizes.sum())
        return cls(slopes, starts, np.array(effects), np.array(variances))

    @classmethod
    def restore(cls, record: Record, rows: Rows) -> "LevelMember":
        member = cls(record["slope"], record["starts"], record["effects"], record["variances"])
        what = "the level effects"
        is_listed = rows.levels is not None and member.starts.shape == (rows.levels.shape[1] + 1,)
        if not (is_listed and member.starts[0] == 1 and (np.diff(member.starts) > 0).all()):
            raise ValueError(f"the categories of {what} do not fit the training rows")
        require_numbers(member.slopes, (None,), what)
        require_numbers(member.variances, member.slopes.shape, what)
        require_numbers(member.effects, (len(member.slopes), member.starts[-1], rows.class_count), what)
        return member

    def record(self) -> Record:
        return {"slope": self.slopes, "starts": self.starts, "effects": self.effects, "variances": self.variances}

    @property
    def name(self) -> str:
        return "level effects"

    def inputs(self, points: Floats, levels: Floats | None) -> Floats:
        return np.full((len(points), len(self.starts) - 1), np.nan) if levels is None else levels

    def votes(self, queries: Floats) -> Floats:
        design = _design(queries, self.starts)
        votes = np.array([design @ effects for effects in self.effects])
        return votes - votes.mean(axis=2, keepdims=True)

    def mean_variance(self, rows: Rows, chosen: Ints) -> float:
        return float(self.slopes @ np.sqrt(self.variances)) ** 2


def _design(levels: Floats, starts: Ints) -> Any:
    """(rows, terms): the intercept, then an indicator for each level."""
    from scipy.sparse import csr_array

    is_known = (levels >= 0) & (levels < np.diff(starts))
    terms = np.column_stack([np.zeros(len(levels)), np.where(is_known, levels, 0) + starts[:-1]]).astype(np.int64)
    entries = np.column_stack([np.ones(len(levels)), is_known])
    row_starts = np.arange(len(levels) + 1) * len(starts)
    return csr_array((entries.ravel(), terms.ravel(), row_starts), (len(levels), starts[-1]))
