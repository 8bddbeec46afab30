"""What each member of the ensemble offers: a rule that turns the training labels into logits, in one metric."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import Metric, metric_record
from knnbayes.support.arrays import Floats, Ints, Record
from knnbayes.support.checks import require_numbers


class Covariance(NamedTuple):
    """The prior covariance of a class's logit. Each member adds that of the Gaussian process whose mean it is."""

    landmarks: Ints
    """Some of the anchors."""
    across: Floats
    """(queries, landmarks)."""
    own: Floats
    """(queries,)."""


@dataclass(frozen=True)
class Member(ABC):
    """Its logits are the sum, over a few settings of reach and ridge, of slope times field."""

    metric: Metric
    reaches: Floats
    ridges: Floats
    slopes: Floats

    @classmethod
    @abstractmethod
    def fit(cls, rows: Rows, anchors: Ints, metric: Metric, settings: Floats, slopes: Floats) -> Self:
        """`anchors` are the rows that systems are solved on, in rising order. `settings` has a (reach, ridge) a row."""

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, rows: Rows, metric: Metric) -> Self:
        """The reverse of `record`, once the metric and the settings have been checked."""

    @abstractmethod
    def fields(self, queries: Floats) -> Floats:
        """(settings, queries, classes)."""

    @abstractmethod
    def row_weights(self, rows: Rows, queries: Floats) -> Floats:
        """(queries, rows): the signed weight of each row's vote for its class, in units of the logits."""

    def vote_noise(self, rows: Rows, chosen: Ints) -> float:
        """For a member with no covariance: the sum of its squared row weights, on average at the chosen rows."""
        return 0.0

    def logits(self, queries: Floats, prior: Covariance | None = None) -> Floats:
        """(queries, classes). It also adds its covariance, if it has one, to the `prior`."""
        return np.tensordot(self.slopes, self.fields(queries), 1)

    def left_out_logits(self, rows: Rows, chosen: Ints) -> Floats:
        """The logits at training rows that are not anchors, without their own votes."""
        return self.logits(rows.points[chosen])

    @property
    def name(self) -> str:
        return self.metric.name

    def relevance(self) -> Floats | None:
        """How much each coordinate matters, in shares. The plain and classwise metrics have no opinion."""
        return None if self.metric.name == "plain" else getattr(self.metric, "relevance", None)

    def record(self) -> Record:
        return {"metric": metric_record(self.metric), "reach": self.reaches, "ridge": self.ridges, "slope": self.slopes}

    @cached_property
    def typical_prior(self) -> tuple[float, float]:
        """One reach, and one prior variance of the logits, in place of those of the several settings.

        A slope turns a share of votes into a logit, as the inverse of a label's precision does, and the ridge is the
        ratio of that inverse to the prior variance.
        """
        reach, ridge = np.exp(np.average(np.log([self.reaches, self.ridges]), axis=1, weights=self.slopes))
        return float(reach), float(self.slopes.sum() / ridge)


def stored_settings(record: Record) -> tuple[Floats, Floats, Floats]:
    settings = record["reach"], record["ridge"], record["slope"]
    require_numbers(settings[0], (None,), "a member")
    for values in settings:
        require_numbers(values, settings[0].shape, "a member")
        if values.min() <= 0:
            raise ValueError("a setting of a member is not positive")
    return settings
