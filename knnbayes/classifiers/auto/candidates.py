"""Try a way of learning a metric out of fold: no label helps to make the field that is scored on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnbayes.classifiers.auto.kriging import global_fields
from knnbayes.classifiers.auto.local import LocalMember
from knnbayes.features.rows import Rows
from knnbayes.features.splits import InnerFolds
from knnbayes.metrics.maps import Metric
from knnbayes.metrics.stacking import Blend, Validation, blend, calibrate
from knnbayes.support.arrays import Floats

NEIGHBOUR_COUNT = 40
# The widest reach with a small ridge is nearly a linear rule, and the narrowest nearly a vote of the nearest few.
_RIDGES_BY_REACH = {
    50.0: (1e-5, 1e-4, 1e-3, 1e-2, 0.1),
    7.0: (1e-3, 1e-2, 0.1, 1.0),
    1.5: (0.02, 0.2, 2.0),
    0.3: (0.03, 0.3, 3.0),
    0.06: (0.1, 1.0),
}
_GLOBAL_SETTINGS = np.array([(reach, ridge) for reach, ridges in _RIDGES_BY_REACH.items() for ridge in ridges])
_LOCAL_SETTINGS = np.array([(2.0, 0.03), (1.0, 0.3), (1.0, 5.0)])
_ROWS_FOR_SHORTLIST = 150
_SHORTLIST = 4


class Candidate(NamedTuple):
    """One member's result."""

    metric: Metric
    """Learned from all the anchors."""
    local: bool
    settings: Floats
    """The (reach, ridge) of each field in the blend."""
    blend: Blend


def try_metric(
    learn: Callable[[Rows], Metric], rows: Rows, plan: InnerFolds, validation: Validation
) -> list[Candidate]:
    """The global member, and the local member if some rows are not anchors.

    Once enough rows have been scored, only the best global settings go on to the remaining folds.
    """
    settings, needs_local = _GLOBAL_SETTINGS, len(plan.sample) < len(rows.labels)
    fields = np.zeros((len(settings), len(plan.validated), rows.class_count))
    local_fields = np.zeros((len(_LOCAL_SETTINGS), *fields.shape[1:]))
    validated_folds = plan.folds[plan.validated]
    for fold in np.unique(validated_folds):
        training = rows.subset(plan.sample[plan.folds[plan.sample] != fold])
        if len(training.labels) == 0:
            continue
        metric, held_out = learn(training), validated_folds == fold
        queries = rows.points[plan.validated[held_out]]
        fields[:, held_out] = global_fields(training, metric, settings, queries)
        if needs_local:
            member = local_member(metric, _LOCAL_SETTINGS, np.ones(len(_LOCAL_SETTINGS)))
            local_fields[:, held_out] = member.fields(rows.subset(np.flatnonzero(plan.folds != fold)), queries)
        seen = validated_folds <= fold
        if len(settings) > _SHORTLIST and seen.sum() >= _ROWS_FOR_SHORTLIST:
            _, losses = calibrate(
                fields[:, seen], Validation(validation.labels[seen], validation.weights[seen], validation.shares)
            )
            best = np.sort(np.argsort(losses, kind="stable")[:_SHORTLIST])
            settings, fields = settings[best], fields[best]

    metric, blended = learn(rows.subset(plan.sample)), blend(fields, validation)
    candidates = [Candidate(metric, False, settings[blended.chosen], blended)]
    if needs_local:
        blended = blend(local_fields, validation)
        candidates.append(Candidate(metric, True, _LOCAL_SETTINGS[blended.chosen], blended))
    return candidates


def local_member(metric: Metric, settings: Floats, slopes: Floats) -> LocalMember:
    return LocalMember(metric, NEIGHBOUR_COUNT, settings[:, 0].copy(), settings[:, 1].copy(), slopes)
