"""`auto`'s probabilities, and the spread about them that gives its intervals. docs/intervals.md has the formulas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.auto.dirichlet import DRAW_COUNT, LEAST_SHAPE, dirichlet_draws
from knnbayes.classifiers.auto.member import Covariance, Member, Opinion
from knnbayes.classifiers.auto.variance import LogitVariance
from knnbayes.classifiers.protocol import Classifier
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import Metric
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
        rows = self.rows
        require_numbers(self.intercepts, (rows.class_count,), "the intercepts")
        require_numbers(self.relevance, (rows.points.shape[1],), "the features' relevance")
        require_indices(self.validated_rows, len(rows.labels), "the held-out rows")
        require_numbers(self.validated_probabilities, (len(self.validated_rows), rows.class_count), "the held-out rows")
        weight = self.mixture.weight if self.mixture else 0.0
        if not (self.shares.shape == (len(self.members),) and (self.shares >= 0).all() and 0 <= weight <= 1):
            raise ValueError("the shares of the members do not fit their number")
        for member in self.members:
            member.check(self.variance.inducing if self.variance else np.empty(0, np.int64))
        if self.mixture:
            self.mixture.check(rows)
        if self.variance:
            self.variance.check(len(self.members), rows)
            lattice = np.asarray(self.lattice)
            if not (lattice.shape == (rows.class_count,) and np.isin(lattice, np.arange(1, DRAW_COUNT)).all()):
                raise ValueError("the lattice of draws does not fit the classes")

    def _points(self, queries: Floats) -> Floats:
        return queries[:, : self.rows.points.shape[1]]

    def _stack(self, queries: Floats, prior: Covariance | None = None) -> tuple[Floats, Floats]:
        """Each member's logits, and the probabilities of their sum."""
        points = self._points(queries)
        levels = queries[:, points.shape[1] :] if queries.shape[1] > points.shape[1] else None
        logits = np.empty((len(self.members), len(queries), len(self.intercepts)))
        for place, member in enumerate(self.members):
            logits[place] = member.logits(member.inputs(points, levels), prior)
        return logits, softmax(self.intercepts + logits.sum(axis=0), axis=1)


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
