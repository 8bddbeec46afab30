"""What `predict` and `bootstrap` both do with their predictions."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.pipeline.results import Prediction, losses, unused_name
from knnbayes.support.arrays import Ints
from knnbayes.support.messages import counted
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import QueryBlock

log = logging.getLogger(__name__)


class Answers:
    """Puts ids and kept columns in front of predictions, and keeps the score if the table has labels."""

    def __init__(self, stamp: dict[str, str] | None = None) -> None:
        self._stamp = stamp
        self._losses = np.zeros(3)
        self._scored = 0
        self._labelled = np.zeros(2, int)
        """Rows of the model's classes, and of others."""
        self._refused: np.ndarray | None = None
        """Of those, under --reject."""

    def columns(self, block: QueryBlock, prediction: Prediction) -> dict[str, Any]:
        if block.labels is not None:
            self._score(block.labels, prediction)
        columns = replace(prediction, kept=block.kept, stamp=self._stamp).columns()
        if block.id_column is None:
            return columns
        return {unused_name(block.id_column, "id_", columns): block.ids} | columns

    def _score(self, truth: Ints, prediction: Prediction) -> None:
        scored = truth != NO_LABEL
        kinds = np.array([truth >= 0, truth == UNSEEN_CLASS])
        self._labelled += kinds.sum(axis=1)
        if prediction.novel is not None:
            self._refused = (kinds & prediction.novel).sum(axis=1) + (0 if self._refused is None else self._refused)
            scored &= ~prediction.novel
        if len(prediction.classes) > 1:
            places = {name: place for place, name in enumerate(prediction.classes)}
            predicted = np.array([places[name] for name in prediction.labels[scored]], int)
            self._losses += losses(prediction.probabilities[scored], truth[scored], predicted).sum(axis=0)
            self._scored += int(scored.sum())

    def report(self, unit: str = "row") -> None:
        noun = f"labelled {unit}"
        if self._refused is not None:
            kinds = "the model's classes", "other classes"
            for refused, count, kind in zip(self._refused.tolist(), self._labelled.tolist(), kinds, strict=True):
                if count:
                    log.info(f"Refused {refused:,} of {counted(count, noun)} of {kind} ({refused / count:.1%})")
        if self._scored:
            error, brier, log_loss = self._losses / self._scored
            rows = counted(self._scored, noun) + " not refused" * (self._refused is not None)
            log.info(f"On {rows}: error {error:.4f}, Brier score {brier:.4f}, log loss {log_loss:.4f}")
