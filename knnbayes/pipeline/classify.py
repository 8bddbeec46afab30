"""`predict`, from top to bottom: answer a request about new rows, one block of rows at a time."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnbayes.classifiers.protocol import distance_of
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.results import Explanation, Prediction, first_best, plain_prediction
from knnbayes.settings import check_choice, check_number, check_posterior, check_share
from knnbayes.support.arrays import Floats
from knnbayes.support.errors import InputError
from knnbayes.support.wording import counted, listed
from knnbayes.uncertainty.conformal import thresholds
from knnbayes.uncertainty.costs import cost_matrix
from knnbayes.uncertainty.intervals import POSTERIOR_CAVEAT, Bounds, confidence_bounds, enclosing, posterior_bounds
from knnbayes.uncertainty.novelty import Novelty

log = logging.getLogger(__name__)

_WEIGHTS_PER_BLOCK = 2_000_000
_FAR = 2.0


@dataclass(frozen=True)
class Request:
    interval: str | None = None
    level: float = 0.95
    sets: bool = False
    by_class: bool = False
    novelty: bool = False
    explain: int = 0
    costs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.interval is not None:
            check_choice("--interval", self.interval, ("confidence", "posterior"))
        check_share("--level", self.level)
        check_number("--explain", self.explain, int, 0, 1_000)
        if self.by_class and not self.sets:
            raise InputError("--by-class is for prediction sets: add --sets")


class Forecaster:
    def __init__(self, model: StoredModel, request: Request) -> None:
        self._model, self._request, self._codes = model, request, model.training.class_codes
        self._classes = model.training.schema.classes
        self._costs = None if request.costs is None else cost_matrix(request.costs, self._classes)
        if request.explain > len(model.training.labels):
            raise InputError(f"--explain {request.explain} is more than the {len(model.training.labels)} training rows")
        self._bounds = self._interval_maker()
        self._thresholds = self._set_thresholds() if request.sets else None
        self._novelty = Novelty(model.fitted.rows, distance_of(model.settings), model.nearest_distances)
        self._beyond = self._far_beyond = 0
        if request.novelty and len(model.nearest_distances) < len(model.training.labels):
            log.info(f"Novelty is a rank among a sample of {len(model.nearest_distances):,} training rows.")

    def predict(self, values: Floats) -> Prediction:
        fitted = self._model.fitted
        points = fitted.preparation.apply(values)
        by_code = fitted.predictor.probabilities(fitted.map(points))
        bounds = enclosing(self._bounds(points), by_code)[..., self._codes] if self._bounds else None
        prediction = plain_prediction(self._classes, by_code[:, self._codes], bounds)

        ranks, excesses = self._novelty.measure(points)
        self._beyond += int((excesses > 1).sum())
        self._far_beyond += int((excesses > _FAR).sum())
        extras: dict[str, Any] = {"novelty": ranks} if self._request.novelty else {}
        if self._thresholds is not None:
            extras["sets"] = prediction.probabilities >= self._thresholds
        if self._costs is not None:
            expected = prediction.probabilities @ self._costs
            extras["labels"] = np.array(self._classes, object)[first_best(-expected)]
            extras["expected_cost"] = expected.min(axis=1)
        if self._request.explain:
            extras["explanation"] = self._explain(fitted.map(points))
        return replace(prediction, **extras)

    def warn_of_outliers(self) -> None:
        """One row in n + 1 lies beyond the n training rows by chance, so unasked it takes twice that distance."""
        if self._far_beyond or (self._beyond and self._request.novelty):
            log.warning(
                f"{counted(self._beyond, 'row lies', 'rows lie')} beyond all that was seen: further from the training "
                "rows than any of those is from the rest. A confident prediction means little there."
                + " --novelty marks them with 1."
                * (not self._request.novelty)
            )

    def _interval_maker(self) -> Bounds | None:
        if self._request.interval is None:
            return None
        if self._request.interval == "posterior":
            check_posterior(self._model.settings.model, "--interval posterior")
            log.warning(POSTERIOR_CAVEAT)
            return posterior_bounds(self._model.fitted, self._request.level)
        bounds, notes = confidence_bounds(self._model.fitted, self._request.level)
        for note in notes:
            log.info(note)
        return bounds

    def _set_thresholds(self) -> Floats:
        level, labels = self._request.level, self._model.training.schema_labels[self._model.held_out_rows]
        if len(labels) < len(self._model.training.labels):
            log.info(f"The sets are calibrated on a sample of {len(labels):,} training rows.")
        own = self._model.held_out[np.arange(len(labels)), self._codes[labels]]
        least = thresholds(own, labels, len(self._classes), level, self._request.by_class)
        if always := [name for name, threshold in zip(self._classes, least, strict=True) if threshold == 0]:
            log.warning(
                f"The training rows cannot rule out {listed(always)} at level {level:g}, so every set has them."
            )
        return least

    def _explain(self, points: Floats) -> Explanation:
        training, count = self._model.training, self._request.explain
        rows, weights = np.empty((len(points), count), np.int64), np.empty((len(points), count))
        step = max(_WEIGHTS_PER_BLOCK // len(training.labels), 1)
        for block in (slice(start, start + step) for start in range(0, len(points), step)):
            shares = self._model.fitted.predictor.influence(points[block])
            rows[block] = np.argsort(-shares.round(12), axis=1, kind="stable")[:, :count]
            weights[block] = np.take_along_axis(shares, rows[block], 1)
        ids = np.array(training.row_names(rows.ravel()), object).reshape(rows.shape)
        classes = np.array(self._classes, object)[training.schema_labels[rows]]
        ids[weights == 0] = classes[weights == 0] = None
        return Explanation(ids=ids, classes=classes, weights=weights)
