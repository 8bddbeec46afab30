"""Intervals for the class probabilities from one fitted model. docs/intervals.md has the method."""

import numpy as np

from knnbayes.classifiers.fitted import Fitted
from knnbayes.classifiers.protocol import Findings, Job, classifier_of
from knnbayes.features.coordinates import fit_preparation
from knnbayes.settings import Settings
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import INLINE, Workers

POSTERIOR_CAVEAT = (
    "Posterior intervals show only the uncertainty in beta and the reach. They leave out the sampling noise in the "
    "training rows, and hold the true probability far less often than their level. Use `interval=confidence` for that."
)

_CELLS_PER_BLOCK = 1_000


def interval_model(fitted: Fitted, interval: str, workers: Workers = INLINE) -> Fitted:
    """The model whose `draws` give a "posterior" or a "confidence" interval.

    Confidence comes from `auto`. Any other model gets one now, fitted to its training rows as the table has them: the
    truth does not depend on a model's scale or metric, which may have dropped what matters.
    """
    if fitted.classifier.has_confidence_draws() or (interval == "posterior" and fitted.settings.model != "auto"):
        return fitted
    settings = Settings(model="auto", preprocess=fitted.settings.preprocess)
    findings = Findings()
    copies = np.bincount(fitted.used, fitted.rows.copies, len(fitted.training.labels)).astype(np.int64)
    preparation = fit_preparation(fitted.training, copies, settings)
    rows = preparation.rows(fitted.training, copies)
    classifier = classifier_of(settings).fit(
        Job(rows, settings, 0, workers, findings=findings, spectrum=preparation.spectrum())
    )
    return Fitted(preparation, rows, None, rows, classifier, findings, settings, fitted.training, fitted.used)


def interval_ends(draws: Floats, level: float) -> Floats:
    """(2, rows, classes): the central quantiles. Each draw stands at the middle of its share of the distribution."""
    ordered = np.sort(draws, axis=2)
    count = draws.shape[2]
    place = max((1 - level) / 2 * count - 0.5, 0.0)
    outer = int(place)
    inner = min(outer + 1, count - 1)
    fraction = place % 1
    ends = (1 - fraction) * ordered[..., [outer, -1 - outer]] + fraction * ordered[..., [inner, -1 - inner]]
    return np.moveaxis(ends, 2, 0)


def interval_bounds(model: Fitted, values: Floats, level: float) -> Floats:
    """`interval_ends` for any number of rows, from a model that `interval_model` gave."""
    blocks = np.array_split(values, len(values) * model.rows.class_count // _CELLS_PER_BLOCK + 1)
    return np.concatenate([interval_ends(model.draws(block), level) for block in blocks], axis=1)


def enclosing(bounds: Floats, probabilities: Floats) -> Floats:
    """Widen each interval, if need be, to hold the model's own estimate."""
    return np.array([np.minimum(bounds[0], probabilities), np.maximum(bounds[1], probabilities)])
