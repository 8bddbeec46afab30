"""What each member of the ensemble offers: a rule that turns the training labels into logits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import Metric, metric_record, restore_metric
from knnbayes.support.arrays import Floats, Ints, Record, require_numbers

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


@dataclass(frozen=True)
class Member(ABC):
    """It votes at each of a few settings. Its logits are the sum over those of slope times vote."""

    slopes: Floats

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def votes(self, queries: Floats) -> Floats:
        """(settings, queries, classes), for queries as `inputs` gives them."""

    @abstractmethod
    def record(self) -> Record: ...

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, rows: Rows) -> Self:
        """The reverse of `record`."""

    def inputs(self, points: Floats, levels: Floats | None) -> Floats:
        """What it reads of some rows, given their points and the codes of their many-level categories."""
        return points

    def logits(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        """(queries, classes). It also adds its covariance, if it has one, to the `prior`."""
        return np.tensordot(self.slopes, self.votes(queries), 1)

    def row_weights(self, rows: Rows, queries: Floats) -> "csr_array | None":
        """(queries, rows): the signed weight of each row's vote for its class, on the scale of the logits, if any."""
        return None

    def mean_variance(self, rows: Rows, chosen: Ints) -> float:
        """For a member with no covariance: the sampling variance of a logit, on average at the chosen rows."""
        return 0.0

    def relevance(self) -> Floats | None:
        """How much each coordinate matters, in shares."""
        return None


@dataclass(frozen=True)
class MetricMember(Member):
    """Training rows vote by their distance in one metric. A setting is a length scale and a ridge."""

    metric: Metric
    length_scales: Floats
    ridges: Floats

    @classmethod
    @abstractmethod
    def fit(cls, rows: Rows, subsample: Ints, metric: Metric, settings: Floats, slopes: Floats) -> Self:
        """Systems are solved on the `subsample`, which is in rising order. `settings` is (settings, 2)."""

    @property
    def name(self) -> str:
        return self.metric.name

    def relevance(self) -> Floats | None:
        """The plain and classwise metrics have no opinion."""
        return None if self.metric.name == "plain" else getattr(self.metric, "relevance", None)

    def record(self) -> Record:
        settings = {"reach": self.length_scales, "ridge": self.ridges, "slope": self.slopes}
        return {"metric": metric_record(self.metric), **settings}

    @cached_property
    def typical_prior(self) -> tuple[float, float]:
        """One length scale, and one prior variance of the logits, in place of those of the several settings.

        In a Gaussian process, ridge = noise variance / prior variance. The slope that turns a vote into a logit is
        the noise variance of a label on that scale, so the prior variance is slope / ridge.
        """
        logs = np.log([self.length_scales, self.ridges])
        length_scale, ridge = np.exp(np.average(logs, axis=1, weights=self.slopes))
        return float(length_scale), float(self.slopes.sum() / ridge)


def among_all_rows(weights: Floats, subsample: Ints, row_count: int) -> "csr_array":
    """From (queries, subsample) to (queries, rows), with no work for the rows outside the subsample."""
    from scipy.sparse import csr_array

    offsets = np.arange(len(weights) + 1) * len(subsample)
    return csr_array((weights.ravel(), np.tile(subsample, len(weights)), offsets), (len(weights), row_count))


def stored_fields(record: Record, rows: Rows) -> tuple[Floats, Metric, Floats, Floats]:
    """The fields of a `MetricMember`, once they have been checked."""
    metric = restore_metric(record["metric"])
    metric.check(rows.points.shape[1])
    require_numbers(record["slope"], (None,), "a member")
    for name in ("slope", "reach", "ridge"):
        require_numbers(record[name], record["slope"].shape, "a member")
        if record[name].min() <= 0:
            raise ValueError("a setting of a member is not positive")
    return record["slope"], metric, record["reach"], record["ridge"]
