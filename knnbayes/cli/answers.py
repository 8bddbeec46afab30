"""What `predict` and `bootstrap` both do with their predictions."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from knnbayes.pipeline.results import Prediction, losses
from knnbayes.support.wording import counted
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS
from knnbayes.tables.schema import QueryBlock

log = logging.getLogger(__name__)


class Answers:
    """Puts ids and kept columns in front of predictions, and keeps the score if the table has labels."""

    def __init__(self) -> None:
        self._totals, self._scored = np.zeros(3), 0

    def columns(self, block: QueryBlock, prediction: Prediction) -> dict[str, Any]:
        if block.labels is not None:
            known = block.labels != NO_LABEL
            places = {name: place for place, name in enumerate(prediction.classes)}
            # A rejected row has no class, which is right if training never saw its own.
            predicted = np.array([places.get(name, UNSEEN_CLASS) for name in prediction.labels[known]], int)
            self._totals += losses(prediction.probabilities[known], block.labels[known], predicted).sum(axis=0)
            self._scored += int(known.sum())
        columns, name = replace(prediction, kept=block.kept).columns(), block.id_column
        if name is None:
            return columns
        return {f"id_{name}" if name in columns else name: block.ids} | columns

    def report(self, unit: str = "row") -> None:
        if self._scored:
            error, brier, log_loss = self._totals / self._scored
            rows = counted(self._scored, f"labelled {unit}")
            log.info(f"On {rows}: error {error:.4f}, Brier score {brier:.4f}, log loss {log_loss:.4f}")
