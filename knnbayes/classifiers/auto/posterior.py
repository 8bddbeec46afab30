"""The one distribution behind `auto`'s probabilities and intervals. docs/intervals.md has the formulas."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from knnbayes.classifiers.auto.dirichlet import DRAW_COUNT, LEAST_SHAPE, dirichlet_draws
from knnbayes.classifiers.auto.doubt import Doubt
from knnbayes.classifiers.auto.member import Covariance, Member
from knnbayes.classifiers.auto.mixture import Mixture
from knnbayes.features.rows import Rows
from knnbayes.support.arrays import Floats, Ints, Record

_MOST_ROWS_AT_A_POINT = 1 / 3
"""No point's probabilities are known better than by counting the labels of this share of all the rows."""
_TINY = 1e-100


@dataclass(frozen=True)
class Posterior:
    doubt: Doubt
    mixture: Mixture | None
    generators: Ints
    """Each class's generator in the lattice of draws, which stands in for random numbers."""

    def record(self) -> Record:
        return {
            "doubt": self.doubt.record(),
            "mixture": self.mixture and self.mixture.record(),
            "lattice": self.generators,
        }

    @classmethod
    def restore(cls, record: Record, members: tuple[Member, ...], rows: Rows) -> "Posterior":
        generators = record["lattice"]
        listed = generators.shape == (rows.class_count,) and generators.dtype.kind == "i"
        if not (listed and 0 < generators.min() <= generators.max() < DRAW_COUNT):
            raise ValueError("the lattice of draws does not fit the classes")
        mixture = Mixture.restore(record["mixture"], rows) if "mixture" in record else None
        return cls(Doubt.restore(record["doubt"], members, rows), mixture, generators)


@dataclass(frozen=True)
class AutoPredictor:
    rows: Rows
    intercepts: Floats
    members: tuple[Member, ...]
    posterior: Posterior | None

    def probabilities(self, queries: Floats) -> Floats:
        """The posterior's mean, which needs no draws."""
        means = self._stack(queries)[1]
        if self.posterior is None:
            return means
        if mixture := self.posterior.mixture:
            means += mixture.weights(queries) * (mixture.moments(queries)[0] - means)
        return smoothed(means, self.rows, self.posterior.doubt.row_count)

    def draws(self, queries: Floats) -> Floats:
        """Each class's variance is found as a share of p (1 - p), which is 1 / (n + 1) after counting n labels."""
        if self.posterior is None:
            return self.probabilities(queries)[..., None]
        doubt, mixture = self.posterior.doubt, self.posterior.mixture
        prior = doubt.blank_prior(len(queries))
        logits, means = self._stack(queries, prior)
        own = smoothed(means, self.rows, doubt.row_count)
        rivals = ((own**2).sum(axis=1, keepdims=True) - own**2) / np.maximum(1 - own, _TINY) ** 2
        odds_variances = doubt.variances(prior, logits, own)[:, None] * (1 + np.clip(rivals, 0, 1))
        inverse_counts = odds_variances * own * (1 - own) + 1 / (_MOST_ROWS_AT_A_POINT * doubt.row_count)
        unknown = inverse_counts / (1 + inverse_counts)
        if mixture:
            weights, (other, variances) = mixture.weights(queries), mixture.moments(queries)
            means += weights * (other - means)
            other = smoothed(other, self.rows, doubt.row_count)
            within = variances / np.maximum(other * (1 - other), _TINY)
            own = smoothed(means, self.rows, doubt.row_count)
            unknown += weights * (within - unknown)
        counts = 1 / np.clip(unknown, 1 / (1 + doubt.row_count), 1) - 1
        return dirichlet_draws(own, counts * own + LEAST_SHAPE, self.posterior.generators)

    def row_weights(self, queries: Floats) -> Floats:
        """(queries, rows): the signed weight of each row's vote for its class, in units of the stack's logits."""
        weights = np.zeros((len(queries), len(self.rows.labels)))
        for member in self.members:
            weights += member.row_weights(self.rows, queries)
        return weights

    def influence(self, queries: Floats) -> Floats:
        """(queries, rows): each row's share of the positive weights. With none, every row counts alike."""
        weights = np.maximum(self.row_weights(queries), 0)
        weights[weights.sum(axis=1) == 0] = self.rows.copies
        return weights / weights.sum(axis=1, keepdims=True)

    def _stack(self, queries: Floats, prior: Covariance | None = None) -> tuple[Floats, Floats]:
        """Each member's logits, and the probabilities of their sum."""
        logits = np.empty((len(self.members), len(queries), len(self.intercepts)))
        for place, member in enumerate(self.members):
            logits[place] = member.logits(queries, prior)
        return logits, softmax(self.intercepts + logits.sum(axis=0), axis=1)


def smoothed(probabilities: Floats, rows: Rows, row_count: float) -> Floats:
    """With one more row's worth of the class shares: n rows cannot show that a class is much rarer than 1 / n."""
    return (row_count * probabilities + rows.class_shares()) / (row_count + 1)
