"""`--sets`: the classes whose probability reaches a conformal threshold."""

from collections.abc import Iterator

import numpy as np

from knnbayes.findings import Finding, warning
from knnbayes.model import Model
from knnbayes.support.arrays import Flags, Floats
from knnbayes.support.messages import listed
from knnbayes.uncertainty.conformal import with_likeliest


def set_members(model: Model, values: Floats, probabilities: Floats, thresholds: Floats) -> Flags:
    """(rows, classes): which classes are in each row's set. Several lines of `thresholds` add a first axis.

    The thresholds t suit whole rows. A row with gaps has flatter probabilities, which would too often miss them. So it
    also gets class g if, were g its class, it would more likely than not have got it when whole:

        sum over completions j of p_j(g) [p_j(g) >= t_g]  >=  half the sum of p_j(g).
    """
    members = with_likeliest(probabilities >= thresholds[..., None, :], probabilities)
    lacks_a_class = np.flatnonzero((probabilities < np.atleast_2d(thresholds).max(axis=0)).any(axis=1))
    for places, each in model.probabilities_by_completion(model.preparation.preprocessed(values[lacks_a_class])):
        rows = lacks_a_class[places]
        # The row's own probabilities may also follow other class shares.
        each = (each + 1e-100) * (probabilities[rows] + 1e-100)[:, None] / (each + 1e-100).mean(axis=1, keepdims=True)
        when_whole = each / each.sum(axis=2, keepdims=True) >= thresholds[..., None, None, :]
        members[..., rows, :] |= (each * when_whole).sum(axis=-2) >= each.sum(axis=1) / 2
    return members


def weak_sets(model: Model, thresholds: Floats, level: float) -> Iterator[Finding]:
    classes = np.array(model.classes, object)
    if (count := len(model.scored.rows)) < len(model.training.labels):
        yield Finding("approximation", f"The sets are calibrated on a sample of {count:,} training rows.")
    if always := classes[thresholds == 0].tolist():
        found = f"There are too few training {model.training.unit}s to rule out {listed(always)} at level {level:g}."
        yield warning("full sets", found, "Every set has them.", "A lower `level` gives smaller sets.")
