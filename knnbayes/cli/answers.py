"""What `predict` and `bootstrap` both do with their predictions."""

import logging
from typing import Any

import numpy as np

from knnbayes.pipeline.results import Prediction, losses
from knnbayes.support.wording import counted
from knnbayes.tables.schema import QueryBlock

log = logging.getLogger(__name__)

_NO_LABEL = -1


class Answers:
    """Puts ids in front of predictions, and keeps the score if the table has labels."""

    def __init__(self) -> None:
        self._totals, self._scored = np.zeros(3), 0

    def columns(self, block: QueryBlock, prediction: Prediction) -> dict[str, Any]:
        if block.labels is not None:
            known = block.labels != _NO_LABEL
            places = {name: place for place, name in enumerate(prediction.classes)}
            predicted = np.array([places[name] for name in prediction.labels[known]], int)
            self._totals += losses(prediction.probabilities[known], block.labels[known], predicted).sum(axis=0)
            self._scored += int(known.sum())
        columns, name = prediction.columns(), block.id_column
        if name is None:
            return columns
        return {f"id_{name}" if name in columns else name: block.ids} | columns

    def report(self) -> None:
        if self._scored:
            error, brier, log_loss = self._totals / self._scored
            rows = counted(self._scored, "labelled row")
            log.info(f"On {rows}: error {error:.4f}, Brier score {brier:.4f}, log loss {log_loss:.4f}")
