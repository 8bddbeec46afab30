"""Intervals for the class probabilities from one fitted model."""

from collections.abc import Callable

import numpy as np

from knnbayes.classifiers.bundle import Fitted
from knnbayes.support.arrays import Floats

POSTERIOR_CAVEAT = (
    "Posterior intervals show only the uncertainty in beta and the reach. They leave out the sampling noise in the "
    "training rows, and hold the true probability far less often than their level. Use --interval confidence for that."
)

_CELLS_PER_BLOCK = 1_000

Bounds = Callable[[Floats], Floats]
"""From prepared points to the lower and upper ends, (2, points, classes)."""


def posterior_bounds(fitted: Fitted, level: float) -> Bounds:
    def bounds(points: Floats) -> Floats:
        blocks = np.array_split(fitted.map(points), len(points) * fitted.rows.class_count // _CELLS_PER_BLOCK + 1)
        shares = [(1 - level) / 2, (1 + level) / 2]
        return np.concatenate([np.quantile(fitted.predictor.draws(block), shares, axis=2) for block in blocks], axis=1)

    return bounds


def confidence_bounds(fitted: Fitted, level: float) -> tuple[Bounds, list[str]]:
    """Also gives a sentence for each shortcut taken. A learned metric is not used, as it has seen the labels."""
    from knnbayes.uncertainty.confidence import fit_confidence

    band = fit_confidence(fitted.rows)
    return lambda points: np.array(band.bounds(points, level)), band.notes()


def enclosing(bounds: Floats, probabilities: Floats) -> Floats:
    """Widen each interval, if need be, to hold the model's own estimate."""
    return np.array([np.minimum(bounds[0], probabilities), np.maximum(bounds[1], probabilities)])
