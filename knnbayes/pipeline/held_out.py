"""The probabilities of training rows, made without their labels. The stated scores and the sets rest on them."""

from typing import Any

import numpy as np

from knnbayes import tuning
from knnbayes.features.splits import Splits, evenly_spaced
from knnbayes.model import Model, Scored
from knnbayes.pipeline.fit import fit_rows
from knnbayes.pipeline.results import losses
from knnbayes.uncertainty.estimates import Design

_QUICK = 300, 15_000
"""The most rows, and rows times coordinates, for which the whole fit is repeated."""
_FEW_ROWS = 120
"""Up to here each row teaches much, so a fold holds out a tenth of them, and beyond it a fifth."""


def held_out(model: Model) -> Scored:
    """A classifier's own held-out probabilities follow its tuning on the same rows, which flatters a small table."""
    training = model.training
    if not (splits := _outer_splits(model)):
        chosen = evenly_spaced(len(model.used), tuning.MOST_VALIDATED)
        method = model.classifier.held_out_by.format(unit=training.unit)
        method += ", in a metric that placed each row without its label" * bool(model.learned_metric)
        return Scored(model.used[chosen], model.left_out(chosen), method)
    probabilities = np.empty((len(training.labels), training.class_count))
    for fold in range(splits.folds):
        tested, trained = splits.rows(training, 0, fold)
        fitted = fit_rows(training, trained, model.settings, model.seed)
        probabilities[tested] = fitted.probabilities(training.values[tested])
    return Scored(model.used, probabilities, f"repeating the whole fit on {splits.folds} folds of the {training.unit}s")


def _outer_splits(model: Model) -> Splits | None:
    """A posterior has too few parameters to flatter itself, and is slow to find. A metric is held out already."""
    training, settings = model.training, model.settings
    rows = len(training.labels)
    is_quick = rows <= _QUICK[0] and model.rows.points.size <= _QUICK[1] and not settings.kind.methods
    is_quick &= not model.learned_metric
    splits = Splits(min(10 if rows <= _FEW_ROWS else 5, training.unit_count), 1)
    has_room = training.unit_count >= 4 and (settings.k or settings.k_max or 0) < rows / 2
    is_whole = len(model.used) == rows and training.class_count > 1
    return splits if is_quick and has_room and is_whole else None


def held_out_scores(model: Model) -> dict[str, Any] | None:
    """The key `held_out` of the summary."""
    if len(model.classes) == 1:
        return None
    cases = model.held_out
    design = Design(cases.units, np.zeros_like(cases.units), crossed=True, weights=cases.weights)
    wrong, squares, _ = losses(cases.probabilities, cases.labels).T
    error, brier = design.mean(wrong), design.mean(squares, high=2)
    shares = np.bincount(cases.labels, cases.weights) / cases.weights.sum()
    return {
        "error": error.value,
        "brier": brier.value,
        "chance_error": float(1 - shares.max()),
        "chance_brier": float(1 - shares @ shares),
        "rows": len(wrong),
        "method": model.scored.method,
        "error_lower": error.lower,
        "error_upper": error.upper,
        "brier_lower": brier.lower,
        "brier_upper": brier.upper,
    }


def held_out_sentences(scores: dict[str, Any] | None) -> list[str]:
    if scores is None:
        return []
    error = "{error:.1%} (95% interval {error_lower:.1%} to {error_upper:.1%}), where guessing gives {chance_error:.1%}"
    brier = "{brier:.3f} ({brier_lower:.3f} to {brier_upper:.3f}), where guessing gives {chance_brier:.3f}"
    return [f"Held-out error: {error}.".format(**scores), f"Held-out Brier score: {brier}.".format(**scores)]
