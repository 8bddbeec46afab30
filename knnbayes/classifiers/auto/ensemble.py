"""`auto`'s probabilities, and the spread about them that gives its intervals. docs/intervals.md has the formulas."""

from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import softmax

from knnbayes import tuning
from knnbayes.classifiers.auto.cross_validation import Plan
from knnbayes.classifiers.auto.dirichlet import DRAW_COUNT, LEAST_SHAPE, dirichlet_draws
from knnbayes.classifiers.auto.member import Covariance, Member, Opinion
from knnbayes.classifiers.auto.variance import LogitVariance
from knnbayes.classifiers.protocol import Classifier, Job
from knnbayes.features.rows import Rows
from knnbayes.metrics.learners import normalised
from knnbayes.metrics.maps import Metric
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats, Ints, require_indices, require_numbers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TINY = 1e-100


@dataclass(frozen=True)
class Ensemble(Classifier):
    """The stack gives class g a probability proportional to exp(intercepts[g] + the sum of the members' logits)."""

    intercepts: Floats
    members: tuple[Member, ...]
    """Empty when the labels show no sign of depending on the features."""
    shares: Floats
    """Of the members."""
    sample_size: int
    validated_rows: Ints
    """The rows that were predicted out of fold: all of them, unless the table is large."""
    validated_probabilities: Floats
    relevance: Floats
    """How much each coordinate matters: non-negative, and summing to 1."""
    variance: LogitVariance | None = None
    """Without one the stack stands alone, and gives no intervals."""
    mixture: Opinion | None = None
    lattice: Ints | None = None
    """Each class's generator in the lattice of draws, which stands in for random numbers."""

    stored_as = "ensemble"

    @classmethod
    def of_members(
        cls, job: Job, plan: Plan, intercepts: Floats, members: tuple[Member, ...], held_out: Floats
    ) -> Self:
        """`held_out` has the logits of the validated rows. A member's share is that of the spread of its own logits."""
        sample = plan.whole.subsample[: tuning.MOST_INDUCING_POINTS]
        spreads = np.array([each.logits(each.inputs_of(sample)).std(axis=0).sum() for each in members])
        relevance = np.zeros(job.rows.points.shape[1])
        for member, spread in zip(members, spreads, strict=True):
            if (own := member.relevance()) is not None:
                relevance += spread * own
        return cls(
            rows=job.rows,
            settings=job.settings,
            intercepts=intercepts,
            members=members,
            shares=normalised(spreads) if members else spreads,
            sample_size=len(plan.whole.subsample),
            validated_rows=plan.validated,
            validated_probabilities=softmax(held_out, axis=1),
            relevance=normalised(relevance),
        )

    def probabilities(self, queries: Floats) -> Floats:
        """The mean of the draws, which needs none."""
        means = self._stack(queries)[1]
        if self.variance is None:
            return means
        if mixture := self.mixture:
            points = self._points(queries)
            means += mixture.weights(points) * (mixture.moments(points)[0] - means)
        return smoothed(means, self.rows, self.variance.effective_size)

    def draws(self, queries: Floats) -> Floats:
        """A probability p with the variance v is as well known as from counting p (1 - p) / v - 1 labels."""
        if self.variance is None or self.lattice is None:
            return super().draws(queries)
        means, variances = self.moments(queries)
        counts = means * (1 - means) / np.maximum(variances, _TINY) - 1
        counts = np.clip(counts, 0, self.variance.effective_size)
        return dirichlet_draws(means, counts * means + LEAST_SHAPE, self.lattice)

    def moments(self, queries: Floats) -> tuple[Floats, Floats]:
        """The probabilities and their variances, each (queries, classes).

        With the weight w on the mixture of normals, whose probability q has the variance u, and the rest on the
        stack's p and v, the variance is (1 - w) v + w u + w (1 - w) (p - q)^2.
        """
        assert self.variance is not None
        size = self.variance.effective_size
        prior = self.variance.blank_prior(len(queries))
        logits, means = self._stack(queries, prior)
        means = smoothed(means, self.rows, size)
        variances = probability_variances(means, self.variance.at(prior, logits, means), size)
        if mixture := self.mixture:
            points = self._points(queries)
            weights = mixture.weights(points)
            others, other_variances = mixture.moments(points)
            gaps = smoothed(others, self.rows, size) - means
            means += weights * gaps
            variances += weights * (other_variances - variances) + weights * (1 - weights) * gaps**2
        return means, variances

    def influence(self, queries: Floats) -> "csr_array":
        """(queries, rows): each row's share of the positive weights. With none, every row counts alike."""
        from scipy.sparse import csr_array

        weights = csr_array((len(queries), len(self.rows.labels)))
        for member in self.members:
            if (own := member.row_weights(self._points(queries))) is not None:
                weights += own
        weights = weights.maximum(0)
        weights.eliminate_zeros()
        if (has_none := np.diff(weights.indptr) == 0).any():
            weights += csr_array(np.outer(has_none, self.rows.weighted_copies()))
        weights.data /= np.repeat(weights @ np.ones(weights.shape[1]), np.diff(weights.indptr))
        return weights

    def has_confidence_draws(self) -> bool:
        return self.variance is not None

    def held_out(self, chosen: Ints) -> Floats:
        """A fit validates all the rows that a model asks for."""
        return self.validated_probabilities[self.validated_rows.searchsorted(chosen)]

    def coordinate_relevance(self) -> Floats:
        return self.relevance

    def learned_metrics(self) -> list[tuple[float, Metric]]:
        pairs = zip(self.shares.tolist(), self.members, strict=True)
        spatial = [(share, metric) for share, member in pairs if (metric := member.spatial_metric())]
        total = sum(share for share, _ in spatial)
        return [(share / total, metric) for share, metric in spatial]

    def summary(self, class_codes: Ints) -> dict[str, Any]:
        """The share of the weight of each member, and of the mixture of normals, largest first."""
        weight = self.mixture.weight if self.mixture else 0.0
        shares = dict(zip((each.name for each in self.members), ((1 - weight) * self.shares).tolist(), strict=True))
        if weight:
            shares["normals"] = weight
        return {"metric_shares": dict(sorted(shares.items(), key=lambda item: -item[1]))}

    def check(self) -> None:
        """All its numbers must be finite, and it must be able to predict. Each part guards its own compiled code."""
        rows = self.rows
        require_indices(self.validated_rows, len(rows.labels), "the held-out rows")
        require_numbers(self.validated_probabilities, (len(self.validated_rows), rows.class_count), "the held-out rows")
        require_numbers(self.relevance, (rows.points.shape[1],), "the features' relevance")
        query = rows.points[:1] if rows.levels is None else np.hstack([rows.points[:1], rows.levels[:1]])
        try:
            fits = _is_finite(self) and self.probabilities(query).shape == (1, rows.class_count)
            if self.variance:
                self.moments(query)
                fits &= bool(np.isin(np.asarray(self.lattice).reshape(rows.class_count), range(1, DRAW_COUNT)).all())
        except (IndexError, ValueError):
            fits = False
        if not (fits and len(self.shares) == len(self.members)):
            raise ValueError("the members of the model do not fit the training rows")

    def _sample(self) -> str:
        """For a description."""
        return f" (with a sample of {self.sample_size:,} rows)" * (self.sample_size < len(self.rows.labels))

    def _points(self, queries: Floats) -> Floats:
        return queries[:, : self.rows.points.shape[1]]

    def _stack(self, queries: Floats, prior: Covariance | None = None) -> tuple[Floats, Floats]:
        """Each member's logits, and the probabilities of their sum."""
        logits = np.empty((len(self.members), len(queries), len(self.intercepts)))
        for place, member in enumerate(self.members):
            logits[place] = member.logits(member.inputs(*np.hsplit(queries, [self.rows.points.shape[1]])), prior)
        return logits, softmax(self.intercepts + logits.sum(axis=0), axis=1)


def _is_finite(part: Any) -> bool:
    """Whether every number in a part of the model is. The training rows are checked elsewhere."""
    if is_dataclass(part) and not isinstance(part, Rows | Settings):
        return all(_is_finite(getattr(part, field.name)) for field in fields(part))
    if isinstance(part, tuple):
        return all(map(_is_finite, part))
    return not isinstance(part, np.ndarray | float) or bool(np.isfinite(part).all())


def probability_variances(means: Floats, logit_variances: Floats, size: float) -> Floats:
    """(queries, classes): p (1 - p) / (m + 1), where 1 / m = s (1 + the sum of q^2) p (1 - p) + 3 / size.

    s is each logit's variance, and q are the other classes' shares of 1 - p. The first term is the delta method's.
    By the second, no point is known better than by counting the labels of a third of all the rows.
    """
    rivals = ((means**2).sum(axis=1, keepdims=True) - means**2) / np.maximum(1 - means, _TINY) ** 2
    label_variances = means * (1 - means)
    inverse_counts = logit_variances[:, None] * (1 + np.clip(rivals, 0, 1)) * label_variances + 3 / size
    return label_variances * inverse_counts / (1 + inverse_counts)


def smoothed(probabilities: Floats, rows: Rows, size: float) -> Floats:
    """With one more row's worth of the class shares: n rows cannot show that a class is much rarer than 1 / n."""
    return (size * probabilities + rows.class_shares()) / (size + 1)
