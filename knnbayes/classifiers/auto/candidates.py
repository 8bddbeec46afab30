"""Try a way of learning a metric out of fold: no label helps to make the field that it judges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnbayes.classifiers.auto.folds import Plan, subset
from knnbayes.classifiers.auto.kriging import global_fields
from knnbayes.classifiers.auto.local import LocalView
from knnbayes.classifiers.auto.stacking import Blend, Judges, blend, calibrate
from knnbayes.features.rows import Rows
from knnbayes.metrics.maps import Metric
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
_JUDGES_FOR_SHORTLIST = 150
_SHORTLIST = 4


class Trial(NamedTuple):
    """One view's result."""

    metric: Metric
    """Learned from all the anchors."""
    local: bool
    settings: Floats
    """The (reach, ridge) of each field in the blend."""
    blend: Blend


def try_metric(learn: Callable[[Rows], Metric], rows: Rows, plan: Plan, judges: Judges) -> list[Trial]:
    """The global view, and the local view if some rows are not anchors.

    Once enough rows have been judged, only the best global settings go on to the remaining folds.
    """
    settings, needs_local = _GLOBAL_SETTINGS, len(plan.anchors) < len(rows.labels)
    fields = np.zeros((len(settings), len(plan.judges), rows.class_count))
    local_fields = np.zeros((len(_LOCAL_SETTINGS), *fields.shape[1:]))
    judge_folds = plan.folds[plan.judges]
    for fold in np.unique(judge_folds):
        teachers = subset(rows, plan.anchors[plan.folds[plan.anchors] != fold])
        if len(teachers.labels) == 0:
            continue
        metric, held_out = learn(teachers), judge_folds == fold
        queries = rows.points[plan.judges[held_out]]
        fields[:, held_out] = global_fields(teachers, metric, settings, queries)
        if needs_local:
            view = local_view(metric, _LOCAL_SETTINGS, np.ones(len(_LOCAL_SETTINGS)))
            local_fields[:, held_out] = view.fields(subset(rows, np.flatnonzero(plan.folds != fold)), queries)
        seen = judge_folds <= fold
        if len(settings) > _SHORTLIST and seen.sum() >= _JUDGES_FOR_SHORTLIST:
            _, losses = calibrate(fields[:, seen], Judges(judges.labels[seen], judges.weights[seen], judges.shares))
            best = np.sort(np.argsort(losses, kind="stable")[:_SHORTLIST])
            settings, fields = settings[best], fields[best]

    metric, blended = learn(subset(rows, plan.anchors)), blend(fields, judges)
    trials = [Trial(metric, False, settings[blended.chosen], blended)]
    if needs_local:
        blended = blend(local_fields, judges)
        trials.append(Trial(metric, True, _LOCAL_SETTINGS[blended.chosen], blended))
    return trials


def local_view(metric: Metric, settings: Floats, slopes: Floats) -> LocalView:
    return LocalView(metric, NEIGHBOUR_COUNT, settings[:, 0].copy(), settings[:, 1].copy(), slopes)
