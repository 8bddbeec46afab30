"""`auto`'s probabilities, and the spread about them that gives its intervals. docs/intervals.md has the formulas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.auto.dirichlet import DRAW_COUNT, LEAST_SHAPE, dirichlet_draws
from knnbayes.classifiers.auto.format2 import SampledMixture
from knnbayes.classifiers.auto.member import Covariance, Member
from knnbayes.classifiers.auto.mixture import Mixture
from knnbayes.classifiers.auto.variance import LogitVariance
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints, Record

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TINY = 1e-100


@dataclass(frozen=True)
class Spread:
    """All that `auto` has beyond its stack."""

    variance: LogitVariance
    mixture: Mixture | SampledMixture | None
    generators: Ints
    """Each class's generator in the lattice of draws, which stands in for random numbers."""

    def record(self) -> Record:
        mixture_name = "mixture" if isinstance(self.mixture, SampledMixture) else "normals"
        return {
            "doubt": self.variance.record(),
            mixture_name: self.mixture and self.mixture.record(),
            "lattice": self.generators,
        }

    @classmethod
    def restore(cls, record: Record, members: tuple[Member, ...], rows: Rows) -> "Spread":
        generators = record["lattice"]
        listed = generators.shape == (rows.class_count,) and generators.dtype.kind == "i"
        if not (listed and 0 < generators.min() <= generators.max() < DRAW_COUNT):
            raise ValueError("the lattice of draws does not fit the classes")
        mixture: Mixture | SampledMixture | None = None
        if "normals" in record:
            mixture = Mixture.restore(record["normals"], rows)
        elif "mixture" in record:
            mixture = SampledMixture.restore(record["mixture"], rows)
        return cls(LogitVariance.restore(record["doubt"], members, rows), mixture, generators)


@dataclass(frozen=True)
class AutoPredictor:
    """A query is a point, followed by the codes of any categories that have many levels."""

    rows: Rows
    intercepts: Floats
    members: tuple[Member, ...]
    spread: Spread | None

    def probabilities(self, queries: Floats) -> Floats:
        """The mean of the draws, which needs none."""
        means = self._stack(queries)[1]
        if self.spread is None:
            return means
        if mixture := self.spread.mixture:
            points = self._points(queries)
            means += mixture.weights(points) * (mixture.moments(points)[0] - means)
        return smoothed(means, self.rows, self.spread.variance.effective_size)

    def draws(self, queries: Floats) -> Floats:
        """A probability p with the variance v is as well known as from counting p (1 - p) / v - 1 labels."""
        if self.spread is None:
            return self.probabilities(queries)[..., None]
        means, variances = self.moments(queries)
        counts = means * (1 - means) / np.maximum(variances, _TINY) - 1
        counts = np.clip(counts, 0, self.spread.variance.effective_size)
        return dirichlet_draws(means, counts * means + LEAST_SHAPE, self.spread.generators)

    def moments(self, queries: Floats) -> tuple[Floats, Floats]:
        """The probabilities and their variances, each (queries, classes).

        With the weight w on the mixture of normals, whose probability q has the variance u, and the rest on the
        stack's p and v, the variance is (1 - w) v + w u + w (1 - w) (p - q)^2.
        """
        assert self.spread is not None
        size = self.spread.variance.effective_size
        prior = self.spread.variance.blank_prior(len(queries))
        logits, means = self._stack(queries, prior)
        means = smoothed(means, self.rows, size)
        variances = probability_variances(means, self.spread.variance.at(prior, logits, means), size)
        if mixture := self.spread.mixture:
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
            if (own := member.row_weights(self.rows, self._points(queries))) is not None:
                weights += own
        weights = weights.maximum(0)
        weights.eliminate_zeros()
        if (has_none := np.diff(weights.indptr) == 0).any():
            weights += csr_array(np.outer(has_none, self.rows.copies))
        weights.data /= np.repeat(weights @ np.ones(weights.shape[1]), np.diff(weights.indptr))
        return weights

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
