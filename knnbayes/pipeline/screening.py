"""`--novelty` and `--reject`: each case's novelty against that of the held-out ones."""

import logging

import numpy as np

from knnbayes.classifiers.protocol import distance_of
from knnbayes.pipeline.batches import Cases
from knnbayes.pipeline.model import StoredModel
from knnbayes.pipeline.request import Request
from knnbayes.support.arrays import Floats
from knnbayes.support.workers import Workers
from knnbayes.uncertainty.conformal import least_usual
from knnbayes.uncertainty.novelty import MOST_REFERENCE_ROWS, LearnedNovelty, PlainNovelty
from knnbayes.uncertainty.pooling import mean_by_unit

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4_096


class Screen:
    """Unasked, it takes the plain distance, which is cheap and is enough to warn of a far row."""

    def __init__(self, model: StoredModel, request: Request, workers: Workers) -> None:
        self._fitted, rows, asked = model.fitted, model.fitted.rows, request.novelty or request.reject is not None
        self._learned = asked and model.learned_novelty
        self._novelty = (
            LearnedNovelty(rows, model.seed, workers)
            if self._learned
            else PlainNovelty(rows, distance_of(model.settings), model.nearest_distances)
        )
        scores, units = self._novelty.held_out, self._novelty.units
        if asked and len(scores) < len(rows.labels):
            reference = f", by distance to {MOST_REFERENCE_ROWS:,}" * (
                self._learned and len(rows.labels) > MOST_REFERENCE_ROWS
            )
            log.info(f"Novelty is a rank among a sample of {len(scores):,} training rows{reference}.")
        if request.per_group:
            scores = mean_by_unit(scores, np.unique(units, return_inverse=True)[1])
            units = np.arange(len(scores))
        self._usual, self.furthest = np.sort(scores), float(scores.max())
        self.limit = (
            -least_usual(-scores, units, np.ones(len(scores)), 1 - request.reject) if request.reject else self.furthest
        )
        """The greatest score that is not rejected."""
        if np.isinf(self.limit):
            self.limit = self.furthest
            log.warning(
                f"Too few rows were held out to show a rate of {request.reject:g}: all beyond them is rejected."
            )

    def scores(self, cases: Cases) -> Floats:
        # A median in a gap breaks the correlations that learned metrics watch, and would pass for novelty.
        points_of = self._fitted.completed_points if self._learned else self._fitted.preparation.apply
        return cases.means(lambda values: self._novelty.scores(points_of(values)), _ROWS_AT_ONCE)

    def ranks(self, scores: Floats) -> Floats:
        return np.searchsorted(self._usual, scores) / len(self._usual)
