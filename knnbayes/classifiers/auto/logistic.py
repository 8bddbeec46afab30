"""`--model logistic`: ridge logistic regression on all the coordinates and levels, with one penalty."""

import numpy as np
from scipy.special import log_softmax, softmax

from knnbayes.classifiers.auto.cross_validation import Plan
from knnbayes.classifiers.auto.levels import LevelMember, level_design
from knnbayes.classifiers.auto.linear import LinearMember, ridge_path
from knnbayes.classifiers.auto.member import Member, TrainingSet
from knnbayes.metrics.learners import plain_metric, principal_axes
from knnbayes.support.arrays import Floats, Ints

_LOG_PENALTIES = np.linspace(-7.5, 7.5, 11)
"""A penalty of 1 gives each standardised coefficient a standard normal prior."""
_PRIOR_DEVIATION = 1.0
"""Of the log penalty, about 0. A few dozen held-out rows say little about it."""


def fit_logistic(plan: Plan) -> tuple[tuple[Member, ...], Floats]:
    """The regression, and its logits for the validated rows when they are held out.

    The log penalty is its posterior mean, with the held-out likelihood in place of the evidence.
    """
    logs = log_softmax(_held_out_logits(plan, _LOG_PENALTIES), axis=2)
    log_posterior = np.tensordot(logs, plan.validation.counts()) - (_LOG_PENALTIES / _PRIOR_DEVIATION) ** 2 / 2
    chosen = softmax(log_posterior)[None] @ _LOG_PENALTIES
    return _regression(plan.whole, chosen), _held_out_logits(plan, chosen)[0]


def _held_out_logits(plan: Plan, log_penalties: Floats) -> Floats:
    """(penalties, validated, classes)."""

    def votes(training: TrainingSet, scored: Ints) -> Floats:
        return np.sum([each.votes(each.inputs_of(scored)) for each in _regression(training, log_penalties)], axis=0)

    return plan.validation.offsets() + plan.out_of_fold(votes, len(log_penalties))


def _regression(training: TrainingSet, log_penalties: Floats) -> tuple[Member, ...]:
    """One fit for each penalty: its terms for the coordinates, and then any for the levels of large categories."""
    from scipy.sparse import hstack

    subsample = np.sort(training.subsample)
    sample = training.rows.subset(subsample)
    metric = plain_metric(sample)
    points = metric.apply(sample.points)
    axes = principal_axes(points)
    design = np.column_stack([np.ones(len(points)), points @ axes])
    width = design.shape[1]
    # The metric shares a variance of 1/2 among the coordinates. Each of two classes has half of a coefficient.
    unit = np.sqrt(0.5 / (np.count_nonzero(metric.scales) or 1))
    ridges = 2 * unit**2 * np.exp(log_penalties)
    if sample.levels is not None:
        starts, indicators = level_design(sample)
        design = hstack([design, unit * indicators], "csr")
    path = ridge_path(design, ridges, sample, training.rows)
    ones = np.ones(len(ridges))
    gradients = np.concatenate([path[:, :1], axes @ path[:, 1:width]], axis=1)
    linear = LinearMember(training.rows, ones, metric, ones, ridges, subsample, gradients)
    if sample.levels is None:
        return (linear,)
    return linear, LevelMember(training.rows, ones, starts, unit * path[:, width:])
