"""The score of `predict` and `bootstrap` on a table that has labels."""

import numpy as np

from knnbayes.findings import Finding, tell
from knnbayes.pipeline.results import Prediction, losses
from knnbayes.support.arrays import Ints
from knnbayes.support.messages import counted
from knnbayes.tables.queries import NO_LABEL, UNSEEN_CLASS


class Scorecard:
    def __init__(self) -> None:
        self._losses = np.zeros(3)
        self._scored = 0
        self._labelled = np.zeros(2, int)
        """Rows of the model's classes, and of others."""
        self._refused: np.ndarray | None = None
        """Of those, under --reject."""

    def add(self, truth: Ints | None, prediction: Prediction) -> None:
        if truth is None:
            return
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
                    tell(
                        Finding(
                            "score", f"Refused {refused:,} of {counted(count, noun)} of {kind} ({refused / count:.1%})"
                        )
                    )
        if self._scored:
            error, brier, log_loss = self._losses / self._scored
            rows = counted(self._scored, noun) + " not refused" * (self._refused is not None)
            tell(Finding("score", f"On {rows}: error {error:.4f}, Brier score {brier:.4f}, log loss {log_loss:.4f}"))
