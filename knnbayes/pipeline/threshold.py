"""`--threshold` and `--sensitivity`: predict the positive class whenever its probability reaches a threshold."""

import numpy as np

from knnbayes.findings import Finding, warning
from knnbayes.model import Model
from knnbayes.pipeline.positive import positive_class
from knnbayes.pipeline.results import first_best
from knnbayes.requests import Thresholding
from knnbayes.support.arrays import Floats, Ints
from knnbayes.support.messages import quoted
from knnbayes.uncertainty.conformal import HeldOut, least_usual


def threshold_for(model: Model, request: Thresholding, held_out: HeldOut | None = None) -> tuple[float, Finding]:
    """The threshold, and what to say of it. A new case of the class reaches it with the chance `sensitivity`.

    `held_out` takes the place of the model's own held-out rows, where the cases are groups or have other class shares.
    """
    positive = positive_class(model.training, request.positive)
    name = quoted(model.classes[positive])
    threshold = request.threshold or 0.0
    is_assured = True
    if request.sensitivity:
        cases = held_out or model.held_out
        own = cases.subset(cases.labels == positive)
        least = least_usual(own.own(), own.units, own.weights, request.sensitivity)
        threshold = max(least, min(own.own(), default=0.0))
        is_assured = np.isfinite(least)
    rule = f"The class {name} is predicted when its probability is at least {threshold:.4g}."
    if is_assured:
        return threshold, Finding("threshold", rule)
    found = f"There are too few independent cases of {name} to ensure a sensitivity of {request.sensitivity}."
    return threshold, warning("threshold", found, rule, "Add cases of that class, or lower `sensitivity`.")


def calls(probabilities: Floats, positive: int, thresholds: Floats | float) -> Ints:
    """The positive class if it reaches the threshold, or misses it only by rounding, and else the likeliest other."""
    scores = probabilities.copy()
    scores[:, positive] = np.where(scores[:, positive] >= thresholds - 1e-12, 2, -1)
    return first_best(scores)
