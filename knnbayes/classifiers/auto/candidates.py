"""The members that `auto` tries, and the settings at which it tries them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from knnbayes import tuning
from knnbayes.classifiers.auto.boosting import BoostedMember, boosted_metric
from knnbayes.classifiers.auto.kernel import KernelMember
from knnbayes.classifiers.auto.levels import LevelMember
from knnbayes.classifiers.auto.linear import LinearMember
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.features.rows import Rows, independence
from knnbayes.metrics import learners
from knnbayes.metrics.forest import forest_metric
from knnbayes.metrics.maps import Metric
from knnbayes.metrics.sparse import sparse_metric, unskewed_metric
from knnbayes.support.arrays import Floats
from knnbayes.support.fading import ramp


def _settings(ridges_by_length_scale: Mapping[float, tuple[float, ...]]) -> Floats:
    return np.array([(scale, ridge) for scale, ridges in ridges_by_length_scale.items() for ridge in ridges])


KERNEL_SETTINGS = _settings(tuning.KERNEL_RIDGES)
LINEAR_SETTINGS = _settings({1.0: tuning.LINEAR_RIDGES})
FOREST_SETTINGS = _settings(tuning.FOREST_RIDGES)


class Candidate(NamedTuple):
    learn: Callable[[Rows], Metric] | None
    """Makes its metric from a subsample, again in every fold. None for a rule that learns from all the rows itself."""
    rule: Any = KernelMember
    """A subclass of `Member`."""
    settings: Floats = KERNEL_SETTINGS
    prior: float = 1.0
    """Its weight in the stack before the held-out rows have spoken, beside those of the others."""
    is_searchable: bool = True
    """Whether a local member can look for the nearest rows in its metric."""
    setting_priors: Floats | float = 1.0
    """What a pilot has left of each setting's weight."""


def usual_candidates(rows: Rows) -> list[Candidate]:
    """Trees come in gradually with the size of the table, since a small one gains nothing from them."""
    largeness = float(ramp(rows.copies @ independence(rows), *tuning.BOOSTING_ROWS))
    rounds = np.array(tuning.BOOSTING_ROUNDS, float)[:, None]
    candidates = [
        Candidate(learners.plain_metric),
        Candidate(sparse_metric),
        Candidate(learners.rank_metric),
        Candidate(learners.whitened_metric),
        Candidate(learners.class_metric),
        Candidate(forest_metric, settings=FOREST_SETTINGS, is_searchable=False),
        Candidate(boosted_metric, prior=largeness),
        Candidate(None, BoostedMember, rounds, tuning.BOOSTING_PRIOR * largeness),
        Candidate(unskewed_metric, LinearMember, LINEAR_SETTINGS),
        *logistic_candidates(rows),
    ]
    return [each for each in candidates if each.prior > 0]


def logistic_candidates(rows: Rows) -> list[Candidate]:
    """The one plain linear rule stands against many that bend, and is the likeliest to be right when rows are few."""
    candidates = [Candidate(learners.plain_metric, LinearMember, LINEAR_SETTINGS, tuning.STRONG_PRIOR)]
    if rows.levels is not None:
        candidates.append(Candidate(None, LevelMember, np.array(tuning.LEVEL_RIDGES)[:, None], tuning.STRONG_PRIOR))
    return candidates


def local_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """For a table with more rows than the subsample: the nearest of them all, in each metric that can be searched."""
    searchable = [each for each in candidates if each.rule is KernelMember and each.is_searchable]
    return [Candidate(each.learn, LocalMember, _settings(tuning.LOCAL_RIDGES)) for each in searchable]
