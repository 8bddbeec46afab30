"""The members that `auto` tries. Each is a way to learn a metric, and a rule by which the labels vote in it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnbayes.classifiers.auto.kriging import GlobalMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.classifiers.auto.logistic import LogisticMember
from knnbayes.classifiers.auto.member import Member
from knnbayes.features.rows import Rows
from knnbayes.metrics import learners
from knnbayes.metrics.forest import forest_metric
from knnbayes.metrics.maps import Metric
from knnbayes.support.arrays import Floats


def _settings(ridges_by_reach: dict[float, tuple[float, ...]]) -> Floats:
    return np.array([(reach, ridge) for reach, ridges in ridges_by_reach.items() for ridge in ridges])


GLOBAL_SETTINGS = _settings(
    {
        50.0: (1e-5, 1e-4, 1e-3, 1e-2, 0.1),
        7.0: (1e-3, 1e-2, 0.1, 1.0),
        1.5: (0.02, 0.2, 2.0),
        0.3: (0.03, 0.3, 3.0),
        0.06: (0.1, 1.0),
    }
)
"""The widest reach with a small ridge is nearly a linear rule, and the narrowest nearly a vote of the nearest few."""
LOGISTIC_SETTINGS = _settings({1.0: (1.0, 0.15, 0.025, 3e-3, 3e-4)})
FOREST_SETTINGS = _settings({7.0: (0.03, 0.15, 0.7)})
"""The trees have already set the size of a neighbourhood."""
_LOCAL_SETTINGS = _settings({2.0: (0.03,), 1.0: (0.3, 5.0)})


class Candidate(NamedTuple):
    learn: Callable[[Rows], Metric]
    """It is given rows in random order, and is called again in every fold."""
    rule: type[Member] = GlobalMember
    settings: Floats = GLOBAL_SETTINGS
    """The (reach, ridge) of each field."""
    prior: float = 1.0
    """Its weight in the stack before the held-out rows have spoken, beside those of the others."""
    is_searchable: bool = True
    """Whether a local member can look for the nearest rows in its metric."""


def usual_candidates(rows: Rows) -> list[Candidate]:
    return [
        Candidate(learners.plain_metric),
        Candidate(learners.weighted_metric),
        Candidate(learners.rank_metric),
        Candidate(learners.whitened_metric),
        Candidate(learners.class_metric),
        Candidate(forest_metric, settings=FOREST_SETTINGS, is_searchable=False),
        # The one linear rule stands against six that bend, and is the likeliest to be right when rows are few.
        Candidate(learners.plain_metric, LogisticMember, LOGISTIC_SETTINGS, prior=3.0),
    ]


def local_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """For a table with more rows than anchors: the nearest of all the rows, in each metric that can be searched."""
    searchable = [each for each in candidates if each.rule is GlobalMember and each.is_searchable]
    return [Candidate(each.learn, LocalMember, _LOCAL_SETTINGS) for each in searchable]
