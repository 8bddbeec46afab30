"""`--sets`: the classes whose probability reaches a conformal threshold."""

import logging

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.messages import listed, quoted
from knnbayes.uncertainty.conformal import HeldOut, classes_in_error

log = logging.getLogger(__name__)

_MOST_NAMED = 5


def set_members(fitted: Fitted, values: Floats, probabilities: Floats, thresholds: Floats) -> Flags:
    """(rows, class codes): which classes are in each row's set. Several lines of `thresholds` add a first axis.

    The thresholds t suit whole rows. A row with gaps has flatter probabilities, which would too often miss them. So it
    also gets class g if, were g its class, it would more likely than not have got it when whole:

        sum over completions j of p_j(g) [p_j(g) >= t_g]  >=  half the sum of p_j(g).
    """
    members = probabilities >= thresholds[..., None, :]
    lacks_a_class = np.flatnonzero((probabilities < np.atleast_2d(thresholds).max(axis=0)).any(axis=1))
    for places, each in fitted.probabilities_by_completion(fitted.preparation.preprocessed(values[lacks_a_class])):
        rows = lacks_a_class[places]
        # The row's own probabilities may also follow other class shares.
        each = (each + 1e-100) * (probabilities[rows] + 1e-100)[:, None] / (each + 1e-100).mean(axis=1, keepdims=True)
        when_whole = each / each.sum(axis=2, keepdims=True) >= thresholds[..., None, None, :]
        members[..., rows, :] |= (each * when_whole).sum(axis=-2) >= each.sum(axis=1) / 2
    return members


def warn_of_weak_sets(held_out: HeldOut, thresholds: Floats, classes: np.ndarray, level: float) -> None:
    """`classes` are the names of the class codes."""
    if always := classes[thresholds == 0].tolist():
        log.warning(f"The training rows cannot rule out {listed(always)} at level {level:g}, so every set has them.")
    missed = held_out.own() < thresholds[held_out.labels]
    if misses := classes_in_error(missed, held_out.labels, held_out.units, held_out.weights, 1 - level):
        seldom = [f"{quoted(classes[label])} for {1 - share:.0%}" for label, share in misses.items()]
        log.warning(
            f"The sets reach their level over all classes together. Of a class's own held-out rows, they hold "
            f"{', '.join(seldom[:_MOST_NAMED])}. `by_class` reaches it for each class."
        )
