"""Intervals for the class probabilities from one fitted model."""

from collections.abc import Callable

import numpy as np

from knnbayes.classifiers.potts.conditional import FieldPredictor
from knnbayes.pipeline.fitted import Fitted
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError

POSTERIOR_CAVEAT = (
    "Posterior intervals show only the uncertainty in beta and the reach. They leave out the sampling noise in the "
    "training rows, and hold the true probability far less often than their level. Use --interval confidence for that."
)

Bounds = Callable[[Floats], Floats]
"""From prepared points to the lower and upper ends, (2, points, classes)."""


def posterior_bounds(fitted: Fitted, level: float) -> Bounds:
    predictor = fitted.predictor
    if not isinstance(predictor, FieldPredictor):
        raise InputError("only dnn, bknn and pknn have a posterior: use --interval confidence, or knnbayes bootstrap")
    return lambda points: predictor.quantiles(fitted.map(points), [(1 - level) / 2, (1 + level) / 2])


def confidence_bounds(fitted: Fitted, level: float) -> tuple[Bounds, list[str]]:
    """Also gives a sentence for each shortcut taken. A learned metric is not used, as it has seen the labels."""
    from knnbayes.uncertainty.confidence import fit_confidence

    band = fit_confidence(fitted.rows)
    return lambda points: np.array(band.bounds(points, level)), band.notes()


def enclosing(bounds: Floats, probabilities: Floats) -> Floats:
    """Widen each interval, if need be, to hold the model's own estimate."""
    return np.array([np.minimum(bounds[0], probabilities), np.maximum(bounds[1], probabilities)])
