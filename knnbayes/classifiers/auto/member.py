"""What each member of the ensemble offers: a rule that turns the training labels into logits."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import MatchingMetric, Metric
from knnbayes.support.arrays import Flags, Floats, Ints, sparse_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Covariance(NamedTuple):
    """The prior covariance of a class's logit. Each member adds that of the Gaussian process whose mean it is."""

    inducing: Ints
    """The rows of the subsample that are inducing points."""
    across: Floats
    """(queries, inducing points)."""
    own: Floats
    """(queries,)."""


class Candidate(NamedTuple):
    """A member that is yet to be fitted."""

    rule: type["Member"]
    settings: Floats
    learn: Callable[[Rows], Metric] | None = None
    """Makes its metric, again in every fold. None for a rule that learns from all the rows itself."""
    prior: float = 1.0
    """Its weight in the stack before the held-out rows have spoken, beside those of the others."""
    is_searchable: bool = False
    """Whether a local member can look for the nearest rows in its metric."""


@dataclass(frozen=True)
class TrainingSet:
    """The rows that train in one fold, or in the final fit."""

    rows: Rows
    """The whole table."""
    usable: Flags
    subsample: Ints
    """Of the usable rows, in an order whose every first part is a stratified sample."""
    class_places: Ints
    voters: Ints
    """Like the subsample, but from every fold: the rows among which a kernel member leaves out one unit at a time."""
    _metrics: dict[Callable[[Rows], Metric], Metric] = field(default_factory=dict)

    def usable_rows(self) -> Rows:
        return self.rows if self.usable.all() else self.rows.subset(np.flatnonzero(self.usable))

    def metric(self, learn: Callable[[Rows], Metric] | None) -> Metric:
        """Each is learned once."""
        assert learn is not None
        if learn not in self._metrics:
            self._metrics[learn] = learn(self.rows.subset(self.subsample))
        return self._metrics[learn]


@dataclass(frozen=True)
class Member(ABC):
    """It votes at each of a few settings. Its logits are the sum over those of slope times vote.

    A subclass's fields are all that is saved of it.
    """

    rows: Rows
    slopes: Floats

    kind: ClassVar[str]
    """Its name in the model file."""
    method: ClassVar[str]
    """What a paper would call it."""

    @classmethod
    @abstractmethod
    def fit(cls, training: TrainingSet, candidate: Candidate, slopes: Floats) -> Self:
        """With one slope for each of the candidate's settings."""

    @classmethod
    def held_out_votes(cls, candidate: Candidate, training: TrainingSet, scored: Ints) -> Floats:
        """(settings, scored, classes): the votes at some rows that are not usable, made without their units' labels."""
        member = cls.fit(training, candidate, np.ones(len(candidate.settings)))
        return member.votes(member.inputs_of(scored))

    @property
    def name(self) -> str:
        return self.kind

    @abstractmethod
    def votes(self, queries: Floats) -> Floats:
        """(settings, queries, classes), for queries as `inputs` gives them."""

    def inputs(self, points: Floats, levels: Floats) -> Floats:
        """What it reads of some rows, given their points and the codes of their many-level categories."""
        return points

    def inputs_of(self, chosen: Ints) -> Floats:
        """What it reads of some training rows."""
        points = self.rows.points[chosen]
        return self.inputs(points, points[:, :0] if self.rows.levels is None else self.rows.levels[chosen])

    def logits(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        """(queries, classes). It also adds its covariance, if it has one, to the `prior`."""
        return np.tensordot(self.slopes, self.votes(queries), 1)

    def row_weights(self, queries: Floats) -> "csr_array | None":
        """(queries, rows): the signed weight of each row's vote for its class, on the scale of the logits, if any."""
        return None

    def mean_variance(self, chosen: Ints) -> float:
        """For a member with no covariance: the sampling variance of a logit, on average at the chosen rows."""
        return 0.0

    def relevance(self) -> Floats | None:
        """How much each coordinate matters, in shares."""
        return None

    def spatial_metric(self) -> Metric | None:
        """Its metric, if that gives coordinates which can be searched and drawn."""
        return None


@dataclass(frozen=True)
class MetricMember(Member):
    """Training rows vote by their distance in one metric. A setting is a length scale and a ridge."""

    metric: Metric
    length_scales: Floats
    ridges: Floats

    @classmethod
    def fields_of(cls, training: TrainingSet, candidate: Candidate) -> tuple[Metric, Floats, Floats]:
        """The metric, the length scales and the ridges."""
        length_scales, ridges = candidate.settings.T.copy()
        return training.metric(candidate.learn), length_scales, ridges

    @property
    def name(self) -> str:
        return self.metric.name

    def inputs(self, points: Floats, levels: Floats) -> Floats:
        return np.hstack([points, levels]) if isinstance(self.metric, MatchingMetric) else points

    def relevance(self) -> Floats | None:
        """The plain and classwise metrics have no opinion."""
        return None if self.metric.name == "plain" else self.metric.relevance

    def spatial_metric(self) -> Metric | None:
        return self.metric if self.metric.is_spatial else None

    @cached_property
    def typical_prior(self) -> tuple[float, float]:
        """One length scale, and one prior variance of the logits, in place of those of the several settings.

        In a Gaussian process, ridge = noise variance / prior variance. The slope that turns a vote into a logit is
        the noise variance of a label on that scale, so the prior variance is slope / ridge.
        """
        logs = np.log([self.length_scales, self.ridges])
        length_scale, ridge = np.exp(np.average(logs, axis=1, weights=self.slopes))
        return float(length_scale), float(self.slopes.sum() / ridge)


@dataclass(frozen=True)
class SubsampleMember(MetricMember):
    """The rows of a subsample vote."""

    subsample: Ints
    """In rising order."""

    @cached_property
    def points(self) -> Floats:
        """The subsample, mapped by the metric."""
        return self.metric.apply(self.inputs_of(self.subsample))

    def among_all_rows(self, weights: Floats) -> "csr_array":
        """From (queries, subsample) to (queries, rows), with no work for the rows outside the subsample."""
        return sparse_rows(weights, np.tile(self.subsample, len(weights)), len(self.rows.labels))


def log_shares(rows: Rows) -> Floats:
    """Of the classes, with half a row for a class that has none, so that they are finite."""
    return np.log(np.where(rows.class_sizes() > 0, rows.class_shares(), 0.5 / rows.copies.sum()))


def vote_offsets(fitted: Rows, table: Rows) -> Floats:
    """What to take from logits that were `fitted` to a part of the `table`, to make them votes.

    They are moved from that part's class shares to the table's, since holding out a large group makes its class the
    rarer one. Half of the table's log shares then go too, as `Validation.offsets` supplies them.
    """
    return log_shares(fitted) - log_shares(table) / 2


class Opinion(ABC):
    """Probabilities that are made without the stack, and are averaged with it."""

    kind: ClassVar[str]
    weight: float
    """Its share of the prediction among the training rows."""

    @abstractmethod
    def moments(self, queries: Floats) -> tuple[Floats, Floats]:
        """The probabilities and their variances, each (queries, classes)."""

    @abstractmethod
    def weights(self, queries: Floats) -> Floats:
        """(queries, 1): its share of each prediction."""
