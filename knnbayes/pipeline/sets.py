"""`--sets`: the classes whose probability reaches a conformal threshold."""

from collections.abc import Iterator

import numpy as np

from knnbayes.findings import Finding, warning
from knnbayes.model import Model
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.messages import listed, quoted
from knnbayes.uncertainty.conformal import HeldOut, classes_in_error

_MOST_NAMED = 5


def set_members(model: Model, values: Floats, probabilities: Floats, thresholds: Floats) -> Flags:
    """(rows, classes): which classes are in each row's set. Several lines of `thresholds` add a first axis.

    The thresholds t suit whole rows. A row with gaps has flatter probabilities, which would too often miss them. So it
    also gets class g if, were g its class, it would more likely than not have got it when whole:

        sum over completions j of p_j(g) [p_j(g) >= t_g]  >=  half the sum of p_j(g).
    """
    members = probabilities >= thresholds[..., None, :]
    lacks_a_class = np.flatnonzero((probabilities < np.atleast_2d(thresholds).max(axis=0)).any(axis=1))
    for places, each in model.probabilities_by_completion(model.preparation.preprocessed(values[lacks_a_class])):
        rows = lacks_a_class[places]
        # The row's own probabilities may also follow other class shares.
        each = (each + 1e-100) * (probabilities[rows] + 1e-100)[:, None] / (each + 1e-100).mean(axis=1, keepdims=True)
        when_whole = each / each.sum(axis=2, keepdims=True) >= thresholds[..., None, None, :]
        members[..., rows, :] |= (each * when_whole).sum(axis=-2) >= each.sum(axis=1) / 2
    return members


def weak_sets(model: Model, held_out: HeldOut, thresholds: Floats, level: float) -> Iterator[Finding]:
    classes = np.array(model.classes, object)
    if (count := len(model.scored.rows)) < len(model.training.labels):
        yield Finding("approximation", f"The sets are calibrated on a sample of {count:,} training rows.")
    if always := classes[thresholds == 0].tolist():
        found = f"The training rows cannot rule out {listed(always)} at level {level:g}, so every set has them."
        yield warning("full sets", found)
    missed = held_out.own() < thresholds[held_out.labels]
    if misses := classes_in_error(missed, held_out.labels, held_out.units, held_out.weights, 1 - level):
        seldom = [f"{quoted(classes[label])} for {1 - share:.0%}" for label, share in misses.items()]
        yield warning(
            "uneven sets",
            f"The sets reach their level over all classes together. Of a class's own held-out rows, they hold "
            f"{', '.join(seldom[:_MOST_NAMED])}.",
            remedy="`by_class` reaches it for each class.",
        )
